from libc.stdint cimport int32_t, int64_t, uint32_t

cdef extern from "runtime/kernel.h" nogil:
    enum:
        RT_ABI_VERSION
        RT_OK
        RT_ZERO_DIVISION
        RT_BAD_INDEX
        RT_BAD_VALUE
        RT_NO_MEMORY
        RT_BASELINE
        RT_AVX2
        RT_AVX512
        RT_PRODUCT_WORKSPACE

    ctypedef int (*rt_loop)(char** data, int64_t count, const int64_t* strides, void* context) noexcept

    ctypedef struct rt_kernel:
        uint32_t size
        const char* signature
        rt_loop loops[3]
        const char* expression

    ctypedef struct rt_kernels:
        uint32_t size
        uint32_t abi_version
        uint32_t count
        const rt_kernel* kernels

    ctypedef struct rt_product:
        uint32_t size
        int32_t terms
        int32_t accumulate
        int64_t m, n, k
        int64_t a_m, a_k, b_k, b_n, c_m, c_n
        char* workspace

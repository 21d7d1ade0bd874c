/* The kernel ABI: all that a compiled plugin and the runtime must agree on.
 *
 * Plain C, with no Python.h. Structs begin with their own size and only ever grow, so a plugin
 * built against an older version keeps loading. loops.h turns a scalar expression into these.
 */
#ifndef RUNTIME_KERNEL_H
#define RUNTIME_KERNEL_H

#include <stdint.h>

#define RT_ABI_VERSION 1

/* What a loop returns. The runtime raises the matching Python exception and names the op. */
enum { RT_OK = 0, RT_ZERO_DIVISION = 1, RT_BAD_INDEX = 2, RT_BAD_VALUE = 3, RT_NO_MEMORY = 4 };

/* Instruction sets. The runtime takes the highest one that the CPU and the kernel both have. */
enum { RT_BASELINE = 0, RT_AVX2 = 1, RT_AVX512 = 2, RT_ISA_COUNT = 3 };

/* One strided run of `count` elements. `data` and `strides` (in bytes) list the inputs, then the
 * outputs. An output is either disjoint from an input or identical to it. Loops run on any thread,
 * without the GIL.
 *
 * Elementwise calls pass each operand contiguous, or an input with stride 0. A reduction calls a
 * binary loop with data = {total, run, total} and strides = {0, itemsize, 0}.
 *
 * `context` points at the op's attributes, as doubles in the order that the op declares them.
 */
typedef int (*rt_loop)(char **data, int64_t count, const int64_t *strides, void *context);

/* The loops of one op for one combination of dtypes. */
typedef struct {
    uint32_t size; /* sizeof(rt_kernel) */
    /* One letter per operand, as in "ff->f": ? bool; b h i l signed and B H I L unsigned integers
     * of 8 to 64 bits; e float16; E bfloat16; f d float32 and float64; F D their complex forms. */
    const char *signature;
    rt_loop loops[RT_ISA_COUNT]; /* NULL where there is no variant; the baseline is required */
    const char *expression;      /* the scalar expression, for other devices; may be NULL */
} rt_kernel;

/* All kernels of one op. A library exports one under the symbol rt_kernels_NAME. */
typedef struct {
    uint32_t size;        /* sizeof(rt_kernels) */
    uint32_t abi_version; /* RT_ABI_VERSION */
    uint32_t count;
    const rt_kernel *kernels; /* narrower dtypes first */
} rt_kernels;

/* The context of a matrix-product loop: C (+)= sum over terms of A_t B_t, `count` times over.
 * data = {A_0, B_0, A_1, B_1, ..., C}, and `strides` steps each of them from product to product.
 * All terms share the strides below, which are in elements and may be zero or negative.
 */
typedef struct {
    uint32_t size; /* sizeof(rt_product) */
    int32_t terms;
    int32_t accumulate; /* add to C instead of overwriting it */
    int64_t m, n, k;
    int64_t a_m, a_k, b_k, b_n, c_m, c_n;
    char *workspace; /* RT_PRODUCT_WORKSPACE bytes for packing, aligned to 64 */
} rt_product;

#define RT_PRODUCT_WORKSPACE (256 * 1024)

#endif

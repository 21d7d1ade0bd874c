# The SIMD primitives of vector.h. Each takes its vectors by address, and the first is the result.
# They are macros over any one vector type, which Cython can only declare as variadic.

cdef extern from "runtime/vector.h" nogil:
    ctypedef struct rt_f32x4:
        pass
    ctypedef struct rt_f64x2:
        pass
    ctypedef struct rt_f32x8:
        pass
    ctypedef struct rt_f64x4:
        pass
    ctypedef struct rt_f32x16:
        pass
    ctypedef struct rt_f64x8:
        pass

    int itemsize "rt_itemsize"(...)  # (v); this and `lanes` read only the type
    int lanes "rt_lanes"(...)  # (v)
    void load "rt_load"(...)  # (v, address)
    void store "rt_store"(...)  # (v, address)
    void load_first "rt_load_first"(...)  # (v, address, n), for 1 <= n <= lanes; the rest become 0
    void store_first "rt_store_first"(...)  # (v, address, n)
    void splat "rt_splat"(...)  # (v, address): one element in every lane
    void pin "rt_pin"(...)  # (v): keep it in a register, where the compiler might load it at each use
    void clear "rt_clear"(...)  # (v)
    void negate "rt_negate"(...)  # (v)
    void add "rt_add"(...)  # (v, a, b)
    void subtract "rt_subtract"(...)  # (v, a, b)
    void multiply "rt_multiply"(...)  # (v, a, b)
    void divide "rt_divide"(...)  # (v, a, b)
    void fma "rt_fma"(...)  # (v, a, b): v += a * b, rounded once where the instruction set can
    void unzip "rt_unzip"(...)  # (v, w, a, b): the even and the odd lanes, first of a and then of b
    void fold "rt_fold"(...)  # (v, a, b): the sums of neighbouring lanes, first of a and then of b

# RT_VECTOR_LOOPS relies on this order.
ctypedef fused vector:
    rt_f32x4
    rt_f64x2
    rt_f32x8
    rt_f64x4
    rt_f32x16
    rt_f64x8

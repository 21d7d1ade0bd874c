/* SIMD primitives, for kernels that are written once in Cython over any vector type.
 *
 * runtime/core/vector.pxd declares them. Vectors are passed by address: by value, their calling
 * convention would depend on the instruction set. Memory needs only its elements' alignment.
 */
#ifndef RUNTIME_VECTOR_H
#define RUNTIME_VECTOR_H

#include "isa.h"
#include "kernel.h"

typedef int32_t rt_float_index;
typedef int64_t rt_double_index;
typedef int32_t rt_float_bits __attribute__((may_alias));
typedef int64_t rt_double_bits __attribute__((may_alias));

#ifdef __clang__
#define RT_SHUFFLE(V, ...) __builtin_shufflevector(*a, *b, __VA_ARGS__)
#else
#define RT_SHUFFLE(V, ...) __builtin_shuffle(*a, *b, (V##_indices){__VA_ARGS__})
#endif
#define RT_ALTERNATE_2(i) i, i + 2
#define RT_ALTERNATE_4(i) RT_ALTERNATE_2(i), RT_ALTERNATE_2(i + 4)
#define RT_ALTERNATE_8(i) RT_ALTERNATE_4(i), RT_ALTERNATE_4(i + 8)
#define RT_ALTERNATE_16(i) RT_ALTERNATE_8(i), RT_ALTERNATE_8(i + 16)

#if RT_HAS_ISA_VARIANTS
#define RT_PIN __asm__("" : "+v"(*v))
#else
#define RT_PIN (void)v
#endif

/* Broadcasts and shuffles keep every bit, so they also move integers. */
#define RT_VECTOR(V, T, LANES, TARGET, FMA, LOAD_FIRST, STORE_FIRST)                               \
    typedef T V __attribute__((vector_size(LANES * sizeof(T))));                                   \
    typedef rt_##T##_index V##_indices __attribute__((vector_size(sizeof(V))));                    \
    typedef V V##_memory __attribute__((aligned(sizeof(T)), may_alias));                           \
    TARGET static inline void V##_load(V *v, const void *p) { *v = *(const V##_memory *)p; }       \
    TARGET static inline void V##_store(const V *v, void *p) { *(V##_memory *)p = *v; }            \
    TARGET static inline void V##_load_first(V *v, const T *p, int n) { LOAD_FIRST; }              \
    TARGET static inline void V##_store_first(const V *v, T *p, int n) { STORE_FIRST; }            \
    TARGET static inline void V##_splat(V *v, const void *p) {                                     \
        *v = (V)(*(const rt_##T##_bits *)p + (V##_indices){0});                                    \
    }                                                                                              \
    TARGET static inline void V##_pin(V *v) { RT_PIN; }                                            \
    TARGET static inline void V##_fma(V *v, const V *a, const V *b) { *v = FMA(*a, *b, *v); }      \
    TARGET static inline void V##_unzip(V *evens, V *odds, const V *a, const V *b) {               \
        *evens = RT_SHUFFLE(V, RT_ALTERNATE_##LANES(0));                                           \
        *odds = RT_SHUFFLE(V, RT_ALTERNATE_##LANES(1));                                            \
    }                                                                                              \
    TARGET static inline void V##_fold(V *v, const V *a, const V *b) {                             \
        V evens, odds;                                                                             \
        V##_unzip(&evens, &odds, a, b);                                                            \
        *v = evens + odds;                                                                         \
    }

#define RT_UNFUSED(a, b, c) ((a) * (b) + (c))
#define RT_LANE(i) (n > i ? p[i] : 0)
#define RT_STORE_LANES(LANES) for (int i = 0; i < LANES; i++) if (i < n) p[i] = (*v)[i]
/* Without a cheap mask, a whole vector is worth its own branch. */
#define RT_VECTOR_UNMASKED(V, T, LANES, TARGET, FMA, LOAD_FIRST, STORE_FIRST)                      \
    RT_VECTOR(V, T, LANES, TARGET, FMA, if (n == LANES) V##_load(v, p); else *v = LOAD_FIRST,      \
              if (n == LANES) V##_store(v, p); else STORE_FIRST)

RT_VECTOR_UNMASKED(rt_f32x4, float, 4, , RT_UNFUSED, ((rt_f32x4){p[0], RT_LANE(1), RT_LANE(2)}),
                   RT_STORE_LANES(3))
RT_VECTOR_UNMASKED(rt_f64x2, double, 2, , RT_UNFUSED, ((rt_f64x2){p[0]}), RT_STORE_LANES(1))

#if RT_HAS_ISA_VARIANTS

#include <immintrin.h>

#define RT_FIRST_32 _mm256_cmpgt_epi32(_mm256_set1_epi32(n), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
#define RT_FIRST_64 _mm256_cmpgt_epi64(_mm256_set1_epi64x(n), _mm256_setr_epi64x(0, 1, 2, 3))
#define RT_FIRST _bzhi_u32(~0u, n)

RT_VECTOR_UNMASKED(rt_f32x8, float, 8, RT_TARGET_AVX2, _mm256_fmadd_ps,
                   _mm256_maskload_ps(p, RT_FIRST_32), _mm256_maskstore_ps(p, RT_FIRST_32, *v))
RT_VECTOR_UNMASKED(rt_f64x4, double, 4, RT_TARGET_AVX2, _mm256_fmadd_pd,
                   _mm256_maskload_pd(p, RT_FIRST_64), _mm256_maskstore_pd(p, RT_FIRST_64, *v))
RT_VECTOR(rt_f32x16, float, 16, RT_TARGET_AVX512, _mm512_fmadd_ps,
          *v = _mm512_maskz_loadu_ps(RT_FIRST, p), _mm512_mask_storeu_ps(p, RT_FIRST, *v))
RT_VECTOR(rt_f64x8, double, 8, RT_TARGET_AVX512, _mm512_fmadd_pd,
          *v = _mm512_maskz_loadu_pd(RT_FIRST, p), _mm512_mask_storeu_pd(p, RT_FIRST, *v))

#else /* The wide types still have to compile, though nothing runs them. */

#define RT_VECTOR_UNUSED(V, T, LANES) RT_VECTOR(V, T, LANES, , RT_UNFUSED, __builtin_trap(), __builtin_trap())
RT_VECTOR_UNUSED(rt_f32x8, float, 8)
RT_VECTOR_UNUSED(rt_f64x4, double, 4)
RT_VECTOR_UNUSED(rt_f32x16, float, 16)
RT_VECTOR_UNUSED(rt_f64x8, double, 8)

#endif

/* PREFIX, the name of the type that `v` points at, and SUFFIX, as one identifier. */
#define RT_FOR_TYPE(v, PREFIX, SUFFIX)                                                             \
    _Generic(*(v), rt_f32x4: PREFIX##rt_f32x4##SUFFIX, rt_f64x2: PREFIX##rt_f64x2##SUFFIX,         \
             rt_f32x8: PREFIX##rt_f32x8##SUFFIX, rt_f64x4: PREFIX##rt_f64x4##SUFFIX,               \
             rt_f32x16: PREFIX##rt_f32x16##SUFFIX, rt_f64x8: PREFIX##rt_f64x8##SUFFIX)

#define rt_itemsize(v) ((int)sizeof((*(v))[0]))
#define rt_lanes(v) ((int)sizeof(*(v)) / rt_itemsize(v))
#define rt_load(v, p) RT_FOR_TYPE(v, , _load)(v, p)
#define rt_store(v, p) RT_FOR_TYPE(v, , _store)(v, p)
#define rt_load_first(v, p, n) RT_FOR_TYPE(v, , _load_first)(v, (const void *)(p), n)
#define rt_store_first(v, p, n) RT_FOR_TYPE(v, , _store_first)(v, (void *)(p), n)
#define rt_splat(v, p) RT_FOR_TYPE(v, , _splat)(v, p)
#define rt_pin(v) RT_FOR_TYPE(v, , _pin)(v)
#define rt_fma(v, a, b) RT_FOR_TYPE(v, , _fma)(v, a, b)
#define rt_fold(v, a, b) RT_FOR_TYPE(v, , _fold)(v, a, b)
#define rt_unzip(v, w, a, b) RT_FOR_TYPE(v, , _unzip)(v, w, a, b)
#define rt_clear(v) (*(v) = (__typeof__(*(v))){0})
#define rt_negate(v) (*(v) = -*(v))
#define rt_add(v, a, b) (*(v) = *(a) + *(b))
#define rt_subtract(v, a, b) (*(v) = *(a) - *(b))
#define rt_multiply(v, a, b) (*(v) = *(a) * *(b))
#define rt_divide(v, a, b) (*(v) = *(a) / *(b))

/* Clang's `flatten` goes only one call deep. */
#if defined(__clang__) && defined(CYTHON_INLINE)
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline, unused))
#endif

/* Compile a fused Cython function `int NAME(vector* tag, <the arguments of an rt_loop>)`, and all
 * that it calls, into one rt_loop per vector type. Cython numbers its specialisations in the order
 * of the fused type.
 */
#define RT_VECTOR_LOOP(NAME, INDEX, V, TARGET)                                                     \
    static int __pyx_fuse_##INDEX##NAME(V *, char **, int64_t, const int64_t *, void *);           \
    TARGET __attribute__((flatten, noinline)) static int NAME##V(                                  \
        char **data, int64_t count, const int64_t *strides, void *context) {                       \
        return __pyx_fuse_##INDEX##NAME((V *)0, data, count, strides, context);                    \
    }
#define RT_VECTOR_LOOPS(NAME)                                                                      \
    RT_VECTOR_LOOP(NAME, 0, rt_f32x4, )                                                            \
    RT_VECTOR_LOOP(NAME, 1, rt_f64x2, )                                                            \
    RT_VECTOR_LOOP(NAME, 2, rt_f32x8, RT_TARGET_AVX2)                                              \
    RT_VECTOR_LOOP(NAME, 3, rt_f64x4, RT_TARGET_AVX2)                                              \
    RT_VECTOR_LOOP(NAME, 4, rt_f32x16, RT_TARGET_AVX512)                                           \
    RT_VECTOR_LOOP(NAME, 5, rt_f64x8, RT_TARGET_AVX512)

/* The same, exported as rt_kernels_NAME. */
#define RT_VECTOR_KERNELS(NAME, FLOAT_SIGNATURE, DOUBLE_SIGNATURE)                                 \
    RT_VECTOR_LOOPS(NAME)                                                                          \
    static const rt_kernel NAME##_kernels[] = {                                                    \
        {sizeof(rt_kernel), FLOAT_SIGNATURE, {NAME##rt_f32x4, NAME##rt_f32x8, NAME##rt_f32x16}},   \
        {sizeof(rt_kernel), DOUBLE_SIGNATURE, {NAME##rt_f64x2, NAME##rt_f64x4, NAME##rt_f64x8}},   \
    };                                                                                             \
    __attribute__((visibility("default")))                                                         \
    const rt_kernels rt_kernels_##NAME = {sizeof(rt_kernels), RT_ABI_VERSION, 2, NAME##_kernels};

#endif

/* Scalar functions for the expressions of loops.h. Each takes floats or doubles.
 *
 * Unless marked, they neither branch nor call, so a loop over them vectorises, and they round alike
 * on every instruction set. This header also compiles as C++ and under NVRTC, which has no C library.
 */
#ifndef RUNTIME_SCALAR_H
#define RUNTIME_SCALAR_H

#ifdef __CUDACC__
#define RT_INLINE static __device__ __forceinline__
#define RT_UNROLL _Pragma("unroll")
#else
#include <math.h>
#define RT_INLINE static inline __attribute__((always_inline))
#define RT_UNROLL _Pragma("GCC unroll 32")
#endif
#ifndef __CUDACC_RTC__
#include <string.h>
#endif

/* Whoever evaluates an expression declares `int status`. The codes are those of kernel.h. */
#define rt_fail(code) (status |= (code), 0)
#if defined(__CUDACC_RTC__) && !defined(RUNTIME_KERNEL_H)
enum { RT_OK, RT_ZERO_DIVISION, RT_BAD_INDEX, RT_BAD_VALUE };
#endif

/* scalar/basic.h */
#define rt_abs(...) RT_GENERIC(rt_abs, __VA_ARGS__)
#define rt_copysign(...) RT_GENERIC(rt_copysign, __VA_ARGS__)
#define rt_fma(...) RT_GENERIC(rt_fma, __VA_ARGS__)
#define rt_sqrt(...) RT_GENERIC(rt_sqrt, __VA_ARGS__)
#define rt_floor(...) RT_GENERIC(rt_floor, __VA_ARGS__)
#define rt_ceil(...) RT_GENERIC(rt_ceil, __VA_ARGS__)
#define rt_trunc(...) RT_GENERIC(rt_trunc, __VA_ARGS__)
#define rt_round(...) RT_GENERIC(rt_round, __VA_ARGS__)
#define rt_isfinite(...) RT_GENERIC(rt_isfinite, __VA_ARGS__)
#define rt_isinf(...) RT_GENERIC(rt_isinf, __VA_ARGS__)
#define rt_bounded(...) RT_GENERIC(rt_bounded, __VA_ARGS__)
#define rt_nextafter(...) RT_GENERIC(rt_nextafter, __VA_ARGS__)

/* scalar/division.h. The first three branch; the quick forms hold for a small quotient. */
#define rt_fmod(...) RT_GENERIC(rt_fmod, __VA_ARGS__)
#define rt_floor_divide(...) RT_GENERIC(rt_floor_divide, __VA_ARGS__)
#define rt_remainder(...) RT_GENERIC(rt_remainder, __VA_ARGS__)
#define rt_is_small_quotient(...) RT_GENERIC(rt_is_small_quotient, __VA_ARGS__)
#define rt_quick_floor_divide(...) RT_GENERIC(rt_quick_floor_divide, __VA_ARGS__)
#define rt_quick_remainder(...) RT_GENERIC(rt_quick_remainder, __VA_ARGS__)
#define rt_quick_fmod(...) RT_GENERIC(rt_quick_fmod, __VA_ARGS__)

/* scalar/exponential.h */
#define rt_exp(...) RT_GENERIC(rt_exp, __VA_ARGS__)
#define rt_decay(...) RT_GENERIC(rt_decay, __VA_ARGS__)
#define rt_expm1(...) RT_GENERIC(rt_expm1, __VA_ARGS__)
#define rt_log(...) RT_GENERIC(rt_log, __VA_ARGS__)
#define rt_log1p(...) RT_GENERIC(rt_log1p, __VA_ARGS__)
#define rt_exp2(...) RT_GENERIC(rt_exp2, __VA_ARGS__)
#define rt_log2(...) RT_GENERIC(rt_log2, __VA_ARGS__)
#define rt_log10(...) RT_GENERIC(rt_log10, __VA_ARGS__)
#define rt_sinh(...) RT_GENERIC(rt_sinh, __VA_ARGS__)
#define rt_cosh(...) RT_GENERIC(rt_cosh, __VA_ARGS__)
#define rt_asinh(...) RT_GENERIC(rt_asinh, __VA_ARGS__)
#define rt_acosh(...) RT_GENERIC(rt_acosh, __VA_ARGS__)
#define rt_atanh(...) RT_GENERIC(rt_atanh, __VA_ARGS__)
#define rt_tanh(...) RT_GENERIC(rt_tanh, __VA_ARGS__)
#define rt_sech2(...) RT_GENERIC(rt_sech2, __VA_ARGS__)
#define rt_quartic(...) RT_GENERIC(rt_quartic, __VA_ARGS__)
#define rt_odd_tanh_derivative(...) RT_GENERIC(rt_odd_tanh_derivative, __VA_ARGS__)
#define rt_sigmoid(...) RT_GENERIC(rt_sigmoid, __VA_ARGS__)
#define rt_sigmoid_slope(...) RT_GENERIC(rt_sigmoid_slope, __VA_ARGS__)
#define rt_softplus(...) RT_GENERIC(rt_softplus, __VA_ARGS__)
#define rt_silu(...) RT_GENERIC(rt_silu, __VA_ARGS__)
#define rt_silu_slope(...) RT_GENERIC(rt_silu_slope, __VA_ARGS__)
#define rt_mish(...) RT_GENERIC(rt_mish, __VA_ARGS__)
#define rt_mish_slope(...) RT_GENERIC(rt_mish_slope, __VA_ARGS__)
#define rt_tanh_gelu(...) RT_GENERIC(rt_tanh_gelu, __VA_ARGS__)
#define rt_tanh_gelu_slope(...) RT_GENERIC(rt_tanh_gelu_slope, __VA_ARGS__)
#define rt_logaddexp(...) RT_GENERIC(rt_logaddexp, __VA_ARGS__)
#define rt_logit(...) RT_GENERIC(rt_logit, __VA_ARGS__)
#define rt_log_ratio(...) RT_GENERIC(rt_log_ratio, __VA_ARGS__)
#define rt_entr(...) RT_GENERIC(rt_entr, __VA_ARGS__)
#define rt_rel_entr(...) RT_GENERIC(rt_rel_entr, __VA_ARGS__)
#define rt_pow(...) RT_GENERIC(rt_pow, __VA_ARGS__) /* calls */

/* scalar/trigonometric.h. The first three branch; the quick forms hold for a small angle. */
#define rt_sin(...) RT_GENERIC(rt_sin, __VA_ARGS__)
#define rt_cos(...) RT_GENERIC(rt_cos, __VA_ARGS__)
#define rt_tan(...) RT_GENERIC(rt_tan, __VA_ARGS__)
#define rt_is_small_angle(...) RT_GENERIC(rt_is_small_angle, __VA_ARGS__)
#define rt_quick_sin(...) RT_GENERIC(rt_quick_sin, __VA_ARGS__)
#define rt_quick_cos(...) RT_GENERIC(rt_quick_cos, __VA_ARGS__)
#define rt_quick_tan(...) RT_GENERIC(rt_quick_tan, __VA_ARGS__)
#define rt_asin(...) RT_GENERIC(rt_asin, __VA_ARGS__)
#define rt_asin_slope(...) RT_GENERIC(rt_asin_slope, __VA_ARGS__)
#define rt_acos(...) RT_GENERIC(rt_acos, __VA_ARGS__)
#define rt_atan(...) RT_GENERIC(rt_atan, __VA_ARGS__)
#define rt_atan2(...) RT_GENERIC(rt_atan2, __VA_ARGS__)
#define rt_sinpi(...) RT_GENERIC(rt_sinpi, __VA_ARGS__)
#define rt_cospi(...) RT_GENERIC(rt_cospi, __VA_ARGS__)
#define rt_sinc(...) RT_GENERIC(rt_sinc, __VA_ARGS__)
#define rt_sinc_slope(...) RT_GENERIC(rt_sinc_slope, __VA_ARGS__)
#define rt_hypot(...) RT_GENERIC(rt_hypot, __VA_ARGS__)
#define rt_direction(...) RT_GENERIC(rt_direction, __VA_ARGS__)
#define rt_sinc_derivative(...) RT_GENERIC(rt_sinc_derivative, __VA_ARGS__) /* branches */

/* scalar/normal.h. The quick forms hold where erfinv's argument is central. */
#define rt_gaussian(...) RT_GENERIC(rt_gaussian, __VA_ARGS__)
#define rt_erf(...) RT_GENERIC(rt_erf, __VA_ARGS__)
#define rt_erfc(...) RT_GENERIC(rt_erfc, __VA_ARGS__)
#define rt_ndtr(...) RT_GENERIC(rt_ndtr, __VA_ARGS__)
#define rt_normal_density(...) RT_GENERIC(rt_normal_density, __VA_ARGS__)
#define rt_log_ndtr(...) RT_GENERIC(rt_log_ndtr, __VA_ARGS__)
#define rt_log_ndtr_slope(...) RT_GENERIC(rt_log_ndtr_slope, __VA_ARGS__)
#define rt_erfinv(...) RT_GENERIC(rt_erfinv, __VA_ARGS__)
#define rt_ndtri(...) RT_GENERIC(rt_ndtri, __VA_ARGS__)
#define rt_is_central(...) RT_GENERIC(rt_is_central, __VA_ARGS__)
#define rt_quick_erfinv(...) RT_GENERIC(rt_quick_erfinv, __VA_ARGS__)
#define rt_quick_ndtri(...) RT_GENERIC(rt_quick_ndtri, __VA_ARGS__)
#define rt_gelu(...) RT_GENERIC(rt_gelu, __VA_ARGS__)
#define rt_gelu_slope(...) RT_GENERIC(rt_gelu_slope, __VA_ARGS__)
#define rt_moment_ratio(...) RT_GENERIC(rt_moment_ratio, __VA_ARGS__) /* branches */

/* scalar/gamma.h. The first four branch; the others hold for x > 0, and rt_small_gamma below 24. */
#define rt_gamma(...) RT_GENERIC(rt_gamma, __VA_ARGS__)
#define rt_gammaln(...) RT_GENERIC(rt_gammaln, __VA_ARGS__)
#define rt_digamma(...) RT_GENERIC(rt_digamma, __VA_ARGS__)
#define rt_polygamma(...) RT_GENERIC(rt_polygamma, __VA_ARGS__)
#define rt_small_gamma(...) RT_GENERIC(rt_small_gamma, __VA_ARGS__)
#define rt_positive_gammaln(...) RT_GENERIC(rt_positive_gammaln, __VA_ARGS__)
#define rt_positive_digamma(...) RT_GENERIC(rt_positive_digamma, __VA_ARGS__)
#define rt_positive_trigamma(...) RT_GENERIC(rt_positive_trigamma, __VA_ARGS__)

/* base to the power of exponent, modulo 2^64, and so right for every narrower integer. */
RT_INLINE unsigned long long rt_integer_power(unsigned long long base, unsigned long long exponent) {
    unsigned long long power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

#include "scalar/random.h"

/* The definitions are read once per width. C++ overloads them; C gives them a suffix. */
#define RT_JOIN_(a, b) a##b
#define RT_JOIN(a, b) RT_JOIN_(a, b)
#define RT_LOCAL(name) RT_JOIN(rt_##name##_, RT_WIDTH)
#ifdef __cplusplus
#define RT_GENERIC(name, ...) name(__VA_ARGS__)
#else
#define RT_GENERIC(name, ...) RT_JOIN(name##_, RT_WIDTH)(__VA_ARGS__)
#endif

#include "scalar/coefficients.h"
#define RT_WIDTH 32
#include "scalar/width.h"
#undef RT_WIDTH
#define RT_WIDTH 64
#include "scalar/width.h"
#undef RT_WIDTH

#ifndef __cplusplus
#undef RT_GENERIC
#define RT_FIRST_(first, ...) (first)
#define RT_GENERIC(name, ...) \
    _Generic(RT_FIRST_(__VA_ARGS__, 0), float: name##_32, default: name##_64)(__VA_ARGS__)
#endif

#endif

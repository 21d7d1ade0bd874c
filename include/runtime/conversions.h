/* Conversions that C lacks or leaves undefined, for the CPU and the GPU. A half is its 16 bits. */
#ifndef RUNTIME_CONVERSIONS_H
#define RUNTIME_CONVERSIONS_H

#include "scalar.h"

RT_INLINE float rt_widen_float16(unsigned short half) {
    const unsigned shifted = (unsigned)(half & 0x7fff) << 13, rebias = (127 - 15) << 23;
    const float normal = rt_from_bits_32(shifted + (shifted >= 0x7c00 << 13 ? 2 * rebias : rebias));
    const float subnormal = (float)(half & 0x3ff) * 0x1p-24f;
    const unsigned size = rt_bits_32(shifted < 0x0400 << 13 ? subnormal : normal);
    return rt_from_bits_32(size | (unsigned)(half & 0x8000) << 16);
}

RT_INLINE unsigned short rt_narrow_float16(float x) {
    const int size = rt_bits_32(x) & 0x7fffffff;
    const int normal = (size - ((127 - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    /* The spacing of floats above 0.5 is that of subnormal halves, so the addition rounds. */
    const int subnormal = rt_bits_32(rt_abs(x) + 0.5f) - rt_bits_32(0.5f);
    const int finite = size < (127 - 14) << 23 ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
    return (size > 0x7f800000 ? 0x7e00 : finite) | (rt_bits_32(x) >> 16 & 0x8000);
}

RT_INLINE float rt_widen_bfloat16(unsigned short half) { return rt_from_bits_32((unsigned)half << 16); }

RT_INLINE unsigned short rt_narrow_bfloat16(float x) {
    const unsigned bits = rt_bits_32(x);
    return (x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* Rounds towards zero, and sets the last bit if that lost anything. Rounding such a float to a half
 * gives what rounding the double would. */
RT_INLINE float rt_round_to_odd(double x) {
    const float nearest = (float)x;
    const unsigned truncated = rt_bits_32(nearest) - (rt_abs(nearest) > rt_abs(x));
    return rt_from_bits_32(truncated | (nearest != x));
}

/* The same for an integer that a double cannot hold. */
#define RT_STICKY(x) (rt_abs((double)(x)) < 0x1p53 ? (x) : ((x) & ~0x7ffLL) | ((x) & 0x7ff ? 0x800 : 0))

/* A float as the nearest value of the integer type T, towards zero. NaN becomes 0. */
#define RT_HIGHEST(T) ((T)(~0ULL >> (64 - 8 * sizeof(T) + ((T)-1 < 0))))
#define RT_LOWEST(T) ((T)~RT_HIGHEST(T))
#define RT_SATURATED(T, x) \
    ((x) >= RT_HIGHEST(T) ? RT_HIGHEST(T) : (x) > RT_LOWEST(T) ? (T)(x) : (x) == (x) ? RT_LOWEST(T) : 0)

#endif

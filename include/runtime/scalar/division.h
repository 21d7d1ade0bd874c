/* Floored division and its remainder, bit for bit as in Python and NumPy. Read by width.h. */

/* Up to this bound NumPy's quotient, which it rounds twice, is still the exact floor. */
RT_INLINE int rt_is_small_quotient(REAL x, REAL y) {
    return (rt_abs(x) < rt_abs(y) * TWO_TO(MANTISSA - 2)) & rt_isfinite(y);
}

/* x / y may round up to an integer. The fused residue has the exact sign, and gives that away. */
RT_INLINE REAL rt_quick_floor_divide(REAL x, REAL y) {
    const REAL quotient = rt_floor(x / y), residue = rt_fma(-quotient, y, x);
    return residue * rt_copysign((REAL)1, y) < 0 ? quotient - 1 : quotient;
}

RT_INLINE REAL rt_quick_remainder(REAL x, REAL y) {
    return rt_copysign(rt_fma(-rt_quick_floor_divide(x, y), y, x), y);
}

RT_INLINE REAL rt_floor_divide(REAL x, REAL y) {
    if (rt_is_small_quotient(x, y)) return rt_quick_floor_divide(x, y);
    if (y == 0) return x / y;
    const REAL residue = LIBM(fmod)(x, y);
    const REAL quotient = (x - residue) / y - (residue != 0 && (residue < 0) != (y < 0));
    if (quotient == 0) return rt_copysign((REAL)0, x / y);
    const REAL below = rt_floor(quotient);
    return quotient - below > (REAL)0.5 ? below + 1 : below;
}

RT_INLINE REAL rt_remainder(REAL x, REAL y) {
    if (rt_is_small_quotient(x, y)) return rt_quick_remainder(x, y);
    const REAL residue = LIBM(fmod)(x, y);
    if (residue == 0) return rt_copysign((REAL)0, y);
    return (residue < 0) != (y < 0) ? residue + y : residue;
}

RT_INLINE REAL rt_quick_fmod(REAL x, REAL y) {
    return rt_copysign(rt_quick_remainder(rt_abs(x), rt_abs(y)), x);
}

RT_INLINE REAL rt_fmod(REAL x, REAL y) { return LIBM(fmod)(x, y); }

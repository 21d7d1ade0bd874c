/* The error function and the normal distribution. Read by width.h. */

#define ROOT_HALF ((REAL)0.7071067811865476)

/* exp(-rate x^2) for a rate that is a power of two. The exponential would magnify the rounding of
 * the square, so that is put back. */
RT_INLINE REAL rt_gaussian(REAL x, REAL rate) {
    const REAL square = rate * x * x, e = rt_decay(square);
    const REAL value = rt_fma(e, rt_fma(-rate * x, x, square), e);
    return square > 1000 ? 0 : value;
}

/* exp(x^2) erfc(|x|) */
RT_INLINE REAL RT_LOCAL(erfc_envelope)(REAL x) {
    const REAL inverse = 1 / (rt_abs(x) + 3), t = (rt_abs(x) - 3) * inverse;
    POLYNOMIAL(numerator, ERFCX, t);
    return rt_isinf(x) ? 0 : numerator * inverse;
}

RT_INLINE REAL rt_erfc(REAL x) {
    const REAL tail = rt_gaussian(x, (REAL)1) * RT_LOCAL(erfc_envelope)(x);
    return x == 0 ? 1 : x < 0 ? 2 - tail : tail;
}

RT_INLINE REAL rt_erf(REAL x) {
    POLYNOMIAL(excess, ERF, x * x);
    const REAL near = rt_fma(x, excess, x);
    const REAL far = rt_fma(-rt_decay(x * x), RT_LOCAL(erfc_envelope)(x), (REAL)1);
    return rt_abs(x) < 1 ? near : rt_copysign(far, x);
}

/* The standard normal distribution function. */
RT_INLINE REAL rt_ndtr(REAL x) {
    const REAL tail = rt_gaussian(x, (REAL)0.5) * RT_LOCAL(erfc_envelope)(x * ROOT_HALF) / 2;
    return x == 0 ? (REAL)0.5 : x < 0 ? tail : 1 - tail;
}

#undef ROOT_HALF

/* The error function and the normal distribution. Read by width.h. */

#define ROOT_HALF ((REAL)0.7071067811865476)

/* exp(-rate x^2) for a rate that is a power of two. The exponential would magnify the rounding of
 * the square, so that is put back. */
RT_INLINE REAL rt_gaussian(REAL x, REAL rate) {
    const REAL square = rate * x * x, e = rt_decay(square);
    const REAL value = rt_fma(e, rt_fma(-rate * x, x, square), e);
    return RT_LOCAL(blend)(square > 1000, 0, value);
}

/* exp(x^2) erfc(|x|) */
RT_INLINE REAL RT_LOCAL(erfc_envelope)(REAL x) {
    const REAL inverse = 1 / (rt_abs(x) + 3), t = (rt_abs(x) - 3) * inverse;
    POLYNOMIAL(numerator, ERFCX, t);
    return RT_LOCAL(blend)(rt_isinf(x), 0, numerator * inverse);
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

RT_INLINE REAL rt_normal_density(REAL x) {
    return rt_gaussian(x, (REAL)0.5) * (REAL)0.3989422804014327;
}

/* x ndtr(x). Beyond 40 the density is 0, and an infinite x would make NaN of that. */
RT_INLINE REAL rt_gelu(REAL x) { return RT_LOCAL(blend)(x < -40, -40, x) * rt_ndtr(x); }

RT_INLINE REAL rt_gelu_slope(REAL x) {
    return rt_fma(RT_LOCAL(blend)(rt_abs(x) > 40, 0, x), rt_normal_density(x), rt_ndtr(x));
}

RT_INLINE REAL rt_log_ndtr(REAL x) {
    const REAL envelope = RT_LOCAL(erfc_envelope)(x * ROOT_HALF) / 2;
    const REAL left = rt_fma((REAL)-0.5 * x, x, rt_log(envelope));
    return RT_LOCAL(blend)(x < 0, left, RT_LOCAL(finite_log1p)(-rt_gaussian(x, (REAL)0.5) * envelope));
}

/* Density over distribution function. On the left both underflow, so their exponentials cancel first. */
RT_INLINE REAL rt_log_ndtr_slope(REAL x) {
    const REAL envelope = RT_LOCAL(erfc_envelope)(x * ROOT_HALF), bell = rt_gaussian(x, (REAL)0.5);
    return (REAL)0.7978845608028654 * (x < 0 ? 1 : bell) / (x < 0 ? envelope : 2 - bell * envelope);
}

/* M(n) / M(n - 1), where M(n) is the integral of t^n exp(x t - t^2 / 2) over t > 0. These give the
 * higher derivatives of log_ndtr without cancellation. Their recurrence is stable downwards for
 * negative x, and nearly so upwards otherwise. */
RT_INLINE REAL rt_moment_ratio(REAL x, int n) {
    REAL ratio = 0;
    if (x < -2) {
        for (int k = n + 16 + (int)(PICK(150, 500) / (x * x)); k >= n; k--) ratio = k / (ratio - x);
        return ratio;
    }
    ratio = x + rt_log_ndtr_slope(x);
    for (int k = 1; k < n; k++) ratio = x + k / ratio;
    return ratio;
}

RT_INLINE int rt_is_central(REAL x) { return rt_abs(x) < (REAL)0.99; }

RT_INLINE REAL RT_LOCAL(invert_central_erf)(REAL x, REAL complement) {
    const REAL shifted = -rt_log(complement) - 2;
    POLYNOMIAL(central, ERFINV, shifted);
    return x * central;
}

/* erfinv(x), given also 1 - x^2, which the caller may know better than x does. */
RT_INLINE REAL RT_LOCAL(invert_erf)(REAL x, REAL complement) {
    const REAL w = -rt_log(complement), root = rt_sqrt(w), t = 1 / rt_sqrt(root) - (REAL)0.4375;
    POLYNOMIAL(outer, OUTER_ERFINV, t);
    REAL z = rt_abs(x) * root * outer;
#if RT_WIDTH == 64 /* the fit converges slowly, so a Newton step on log(erfc(z)) finishes it */
    const REAL envelope = RT_LOCAL(erfc_envelope)(z);
    const REAL miss = rt_fma(z, z, -w) - rt_log(envelope * (1 + rt_abs(x)));
    z = RT_LOCAL(blend)(complement == 0, z, rt_fma(miss, -0.886226925452758 * envelope, z));
#endif
    return RT_LOCAL(blend)(w < 4, RT_LOCAL(invert_central_erf)(x, complement), rt_copysign(z, x));
}

RT_INLINE REAL rt_erfinv(REAL x) { return RT_LOCAL(invert_erf)(x, rt_fma(-x, x, (REAL)1)); }

RT_INLINE REAL rt_ndtri(REAL x) {
    return 2 * ROOT_HALF * RT_LOCAL(invert_erf)(2 * x - 1, 4 * x * (1 - x));
}

RT_INLINE REAL rt_quick_erfinv(REAL x) { return RT_LOCAL(invert_central_erf)(x, rt_fma(-x, x, (REAL)1)); }

RT_INLINE REAL rt_quick_ndtri(REAL x) {
    return 2 * ROOT_HALF * RT_LOCAL(invert_central_erf)(2 * x - 1, 4 * x * (1 - x));
}

#undef ROOT_HALF

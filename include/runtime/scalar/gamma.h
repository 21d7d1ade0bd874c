/* The gamma function, its logarithm, and the derivatives of that. Read by width.h. */

/* From here up, the asymptotic series are accurate. */
#define LARGE PICK(6, 12)

/* gamma(x + 1) = x gamma(x) brings an x below `limit` to 2 + t, for t between -1/2 and 1/2. This is
 * gamma(x) / gamma(2 + t), or below 3/2 its inverse. */
RT_INLINE REAL RT_LOCAL(gamma_ratio)(REAL x, const int limit) {
    const REAL nearest = rt_round(x), t = x - nearest;
    REAL product = x < (REAL)1.5 ? x : 1;
    RT_UNROLL for (int k = 2; k < limit; k++) product *= nearest > k ? t + k : 1;
    return nearest == 0 ? rt_fma(x, x, x) : product;
}

/* Up to 24, a double holds the factorials, and this gives them exactly. */
RT_INLINE REAL rt_small_gamma(REAL x) {
    const REAL t = x - rt_round(x), product = RT_LOCAL(gamma_ratio)(x, 24);
    POLYNOMIAL(quotient, LOG_GAMMA, t);
    const REAL near_two = rt_exp(t * quotient);
    return RT_LOCAL(blend)(x < (REAL)1.5, near_two / product, near_two * product);
}

RT_INLINE REAL rt_gamma(REAL x) { return x > 0 && x < 24 ? rt_small_gamma(x) : LIBM(tgamma)(x); }

RT_INLINE REAL rt_positive_gammaln(REAL x) {
    const REAL t = x - rt_round(x), product = RT_LOCAL(gamma_ratio)(x, LARGE);
    POLYNOMIAL(quotient, LOG_GAMMA, t);
    const REAL logarithm = rt_log(x < LARGE ? product : x);
    const REAL small = rt_fma(t, quotient, x < (REAL)1.5 ? -logarithm : logarithm);

    const REAL stirling[] = {-691. / 360360, 1. / 1188, -1. / 1680, 1. / 1260, -1. / 360, 1. / 12};
    const REAL inverse = 1 / x, series = RT_LOCAL(horner)(inverse * inverse, stirling, 6);
    const REAL rest = rt_fma(inverse, series, (REAL)0.4189385332046727);
    return x < LARGE ? small : rt_fma(x - (REAL)0.5, logarithm - 1, rest);
}

RT_INLINE REAL rt_gammaln(REAL x) { return x > 0 ? rt_positive_gammaln(x) : LIBM(lgamma)(x); }

/* Below LARGE, digamma(x + 1) = digamma(x) + 1 / x brings x between 1 and 2. The fractions are added
 * over a common denominator, and the function's root is a factor, to keep the accuracy near it. */
RT_INLINE REAL rt_positive_digamma(REAL x) {
    const REAL whole = rt_floor(x), t = x - whole, inverse = 1 / x;
    REAL above = 0, below = 1;
    RT_UNROLL for (int k = 1; k < LARGE - 1; k++) {
        above = whole > k ? rt_fma(above, t + k, below) : above;
        below = whole > k ? below * (t + k) : below;
    }
    POLYNOMIAL(quotient, DIGAMMA, t - (REAL)0.5);
    const REAL from_root = t - (REAL)0.46163214496836236 - PICK(1.243815e-08f, -1.5522348162858677e-17);
    const REAL small = rt_fma(from_root, quotient, x < 1 ? -inverse : above / below);

    const REAL bernoulli[] = {1. / 12, -691. / 32760, 1. / 132, -1. / 240, 1. / 252, -1. / 120, 1. / 12};
    const REAL series = RT_LOCAL(horner)(inverse * inverse, bernoulli, 7);
    return x < LARGE ? small : rt_fma(-inverse, rt_fma(inverse, series, (REAL)0.5), rt_log(x));
}

RT_INLINE REAL rt_digamma(REAL x) {
    if (!(x < 0)) return x == 0 ? -1 / x : rt_positive_digamma(x);
    if (x == rt_floor(x)) return NOT_A_NUMBER;
    return rt_positive_digamma(1 - x) - HALF_TURN * rt_cospi(x) / rt_sinpi(x);
}

/* The asymptotic series at x + LARGE, and the terms 1 / (x + k)^2 before it, smallest first. */
RT_INLINE REAL rt_positive_trigamma(REAL x) {
    const REAL bernoulli[] = {7. / 6, -691. / 2730, 5. / 66, -1. / 30, 1. / 42, -1. / 30, 1. / 6};
    const REAL far = 1 / (x + LARGE), series = RT_LOCAL(horner)(far * far, bernoulli, 7);
    REAL sum = rt_fma(far * far, rt_fma(far, series, (REAL)0.5), far);
    RT_UNROLL for (int k = LARGE - 1; k >= 0; k--) {
        const REAL inverse = 1 / (x + k);
        sum = rt_fma(inverse, inverse, sum);
    }
    return sum;
}

/* n! times the sum of (x + k)^-(n + 1) over k >= 0, for x >= 0: term by term until the formula of
 * Euler and Maclaurin is accurate. It works in units of the first term, which alone may overflow. */
RT_INLINE double RT_LOCAL(zeta_sum)(double x, int n) {
    const double weights[] = {1. / 12, -1. / 720, 1. / 30240, -1. / 1209600, 1. / 47900160,
                              -691. / 1307674368000, 1. / 74724249600, -3617. / 10670622842880000};
    double first = 1, sum = 0, far = x, term = 1;
    for (int k = 1; k <= n; k++) first *= k / x;
    if (first == 0 || first > 1.7e308) return first;
    while (far < 12 + n) {
        if (term < 1e-20) return first * (sum / x);
        sum += term;
        const double ratio = x / ++far;
        term = ratio;
        for (int k = 0; k < n; k++) term *= ratio;
    }
    double factor = term * (n + 1) / far;
    for (int k = 0; k < 8; k++) {
        sum += weights[k] * factor;
        factor *= (n + 2. * k + 2) * (n + 2. * k + 3) / (far * far);
    }
    return first * ((sum + term * (0.5 + far / n)) / x);
}

/* For negative x, the sum over all integers k, which has period 1, less that over negative k. */
RT_INLINE REAL rt_polygamma(REAL x, int n) {
    if (n == 0) return rt_digamma(x);
    if (n == 1 && x > 0) return rt_positive_trigamma(x);
    const double sign = n % 2 ? 1 : -1, t = (double)x - rt_floor(x);
    if (!(x < 0)) return sign * RT_LOCAL(zeta_sum)(rt_abs(x), n);
    const double mirrored = RT_LOCAL(zeta_sum)((double)rt_floor(x) + 1 - x, n);
    return sign * RT_LOCAL(zeta_sum)(t, n) + mirrored - RT_LOCAL(zeta_sum)(1. - x, n);
}

#undef LARGE

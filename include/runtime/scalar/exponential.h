/* The exponential, the logarithm and what is built from them. Read by width.h. */

/* Splits exp(x) as 2^k (1 + p), and returns p. The low bits of `k` hold k, modulo their width. */
RT_INLINE REAL RT_LOCAL(split_exp)(REAL x, BITS *k) {
    const REAL rounded = rt_fma(x, (REAL)1.4426950408889634, ROUNDER), whole = rounded - ROUNDER;
    const REAL r = rt_fma(whole, -LN2_REST, rt_fma(whole, -LN2, x));
    POLYNOMIAL(tail, EXP, r);
    *k = RT_LOCAL(bits)(rounded);
    return rt_fma(r * r, tail, r);
}

/* value * 2^k, where both are normal numbers. */
RT_INLINE REAL RT_LOCAL(scale)(REAL value, BITS k) {
    return RT_LOCAL(from_bits)(RT_LOCAL(bits)(value) + (k << MANTISSA));
}

/* 2^k (1 + p). The power comes in two factors, so that the result can be subnormal or nearly overflow. */
RT_INLINE REAL RT_LOCAL(join_exp)(REAL p, BITS k) {
    const REAL half = RT_LOCAL(scale)(1, k >> 1);
    return rt_fma(p, half, half) * RT_LOCAL(scale)(1, k - (k >> 1));
}

RT_INLINE REAL rt_exp(REAL x) {
    BITS k;
    const REAL p = RT_LOCAL(split_exp)(x, &k), value = RT_LOCAL(join_exp)(p, k);
    return rt_abs(x) > PICK(104, 746) ? (x < 0 ? 0 : INFINITE) : value;
}

RT_INLINE REAL rt_exp2(REAL x) {
    const REAL rounded = x + ROUNDER, fraction = x - (rounded - ROUNDER);
    const REAL r = rt_fma(fraction, LN2, fraction * LN2_REST);
    POLYNOMIAL(tail, EXP, r);
    const REAL value = RT_LOCAL(join_exp)(rt_fma(r * r, tail, r), RT_LOCAL(bits)(rounded));
    return rt_abs(x) > PICK(151, 1076) ? (x < 0 ? 0 : INFINITE) : value;
}

/* exp(-|x|), for a little less work. */
RT_INLINE REAL rt_decay(REAL x) {
    BITS k;
    const REAL p = RT_LOCAL(split_exp)(-rt_abs(x), &k), raised = RT_LOCAL(scale)(TWO_TO(64), k);
    const REAL value = rt_fma(p, raised, raised) * TWO_TO(-64);
    return rt_abs(x) > PICK(104, 746) ? 0 : value;
}

/* Works on half the result, since 2^k overflows a little before the result does. */
RT_INLINE REAL rt_expm1(REAL x) {
    BITS k;
    const REAL p = RT_LOCAL(split_exp)(x, &k), half = RT_LOCAL(scale)((REAL)0.5, k);
    const REAL value = 2 * rt_fma(p, half, half - (REAL)0.5);
    const REAL limited = x < -40 ? -1 : x > PICK(89, 710) ? INFINITE : value;
    return rt_abs(x) < TWO_TO(-60) ? x : limited;
}

/* The biased k for which x / 2^k lies between sqrt(1/2) and sqrt(2). */
RT_INLINE BITS RT_LOCAL(nearest_exponent)(REAL x) {
    const BITS shift = RT_LOCAL(bits)(1) - RT_LOCAL(bits)((REAL)0.7071067811865476);
    return (RT_LOCAL(bits)(x) + shift) >> MANTISSA;
}

/* The logarithm of 2^(exponent - bias) (1 + f) to `base`, which is 2, 10, or 0 for e. It comes from
 * log(1 + f) = 2 atanh(s) with s = f / (2 + f). Constants in two parts make powers of the base exact. */
RT_INLINE REAL RT_LOCAL(join_log)(BITS exponent, REAL bias, REAL f, const int base) {
    const REAL k = RT_LOCAL(from_bits)(RT_LOCAL(bits)(ROUNDER) + exponent) - (ROUNDER + bias);
    const REAL s = f / (2 + f), z = s * s;
    POLYNOMIAL(tail, LOG, z);
    if (!base) return rt_fma(k, LN2, f + rt_fma(s, rt_fma(z, tail, -f), k * LN2_REST));
    const REAL of_e = base == 2 ? (REAL)1.4426950408889634 : (REAL)0.4342944819032518;
    const REAL of_e_rest = base == 2 ? PICK(1.925963e-08f, 2.0355273740931033e-17)
                                     : PICK(-1.010305e-08f, 1.098319650216765e-17);
    const REAL rest = base == 2 ? f * of_e_rest
                                : rt_fma(f, of_e_rest, k * PICK(-1.4320989e-08f, -2.8037281277851704e-18));
    const REAL fraction = rt_fma(f, of_e, rt_fma(s * rt_fma(z, tail, -f), of_e, rest));
    return rt_fma(k, base == 2 ? 1 : (REAL)0.3010299956639812, fraction);
}

RT_INLINE REAL RT_LOCAL(logarithm)(REAL x, const int base) {
    const int subnormal = x < TWO_TO(1 - BIAS);
    const REAL normal = subnormal ? x * TWO_TO(64) : x;
    const BITS exponent = RT_LOCAL(nearest_exponent)(normal);
    const REAL f = RT_LOCAL(scale)(normal, BIAS - exponent) - 1;
    const REAL value = RT_LOCAL(join_log)(exponent, subnormal ? BIAS + 64 : BIAS, f, base);
    const REAL edge = x == 0 ? -INFINITE : x < 0 ? NOT_A_NUMBER : x;
    return RT_LOCAL(blend)((x > 0) & (x < INFINITE), value, edge);
}

RT_INLINE REAL rt_log(REAL x) { return RT_LOCAL(logarithm)(x, 0); }
RT_INLINE REAL rt_log2(REAL x) { return RT_LOCAL(logarithm)(x, 2); }
RT_INLINE REAL rt_log10(REAL x) { return RT_LOCAL(logarithm)(x, 10); }

/* 1 + x only chooses k. The fraction (1 + x) / 2^k - 1 comes from x itself, in one rounding. */
RT_INLINE REAL RT_LOCAL(finite_log1p)(REAL x) {
    const BITS exponent = RT_LOCAL(nearest_exponent)(1 + x);
    const REAL inverse = RT_LOCAL(scale)(4, BIAS - exponent); /* 4 / 2^k, which stays normal */
    return RT_LOCAL(join_log)(exponent, BIAS, rt_fma(x, inverse, inverse - 4) * (REAL)0.25, 0);
}

RT_INLINE REAL rt_log1p(REAL x) {
    const REAL value = rt_copysign(RT_LOCAL(finite_log1p)(x), x);
    const REAL edge = x == -1 ? -INFINITE : x < -1 ? NOT_A_NUMBER : x;
    return (x > -1) & (x < INFINITE) ? value : edge;
}

RT_INLINE REAL rt_pow(REAL x, REAL y) { return LIBM(pow)(x, y); }

/* Both work on a quarter of exp(|x|), which overflows no sooner than they do. */
RT_INLINE REAL rt_sinh(REAL x) {
    BITS k;
    const REAL a = rt_abs(x), p = RT_LOCAL(split_exp)(a, &k), quarter = RT_LOCAL(scale)((REAL)0.25, k);
    const REAL m = rt_fma(p, quarter, quarter - (REAL)0.25);
    const REAL value = rt_fma(m, (REAL)2, m / (m + (REAL)0.25) * (REAL)0.5);
    return rt_copysign(RT_LOCAL(blend)(a > PICK(89.5f, 710.5), INFINITE, a < TWO_TO(-30) ? a : value), x);
}

RT_INLINE REAL rt_cosh(REAL x) {
    BITS k;
    const REAL a = rt_abs(x), p = RT_LOCAL(split_exp)(a, &k), quarter = RT_LOCAL(scale)((REAL)0.25, k);
    const REAL e = rt_fma(p, quarter, quarter), value = rt_fma(e, (REAL)2, (REAL)0.125 / e);
    return a > PICK(89.5f, 710.5) ? INFINITE : value;
}

/* log1p(t) for a t that is 2 a once a is large, where it is not formed, since it could overflow. */
RT_INLINE REAL RT_LOCAL(log_of_twice)(REAL a, REAL t) {
    const int large = a > TWO_TO(60);
    const REAL value = RT_LOCAL(finite_log1p)(RT_LOCAL(blend)(large, a, t)) + (large ? LN2 : 0);
    return RT_LOCAL(blend)(a < INFINITE, value, a);
}

RT_INLINE REAL rt_asinh(REAL x) {
    const REAL a = rt_abs(x), t = a + a * a / (1 + rt_sqrt(rt_fma(a, a, (REAL)1)));
    return rt_copysign(RT_LOCAL(log_of_twice)(a, t), x);
}

RT_INLINE REAL rt_acosh(REAL x) {
    const REAL d = x - 1, value = RT_LOCAL(log_of_twice)(x, d + rt_sqrt(rt_fma(d, d, d + d)));
    return RT_LOCAL(blend)(x < 1, NOT_A_NUMBER, value);
}

RT_INLINE REAL rt_atanh(REAL x) {
    const REAL a = rt_abs(x), value = (REAL)0.5 * RT_LOCAL(finite_log1p)((a + a) / (1 - a));
    return rt_copysign(RT_LOCAL(blend)(a < 1, value, a == 1 ? INFINITE : NOT_A_NUMBER), x);
}

/* e / (e + 2) with e = expm1(2 |x|). */
RT_INLINE REAL rt_tanh(REAL x) {
    BITS k;
    const REAL p = RT_LOCAL(split_exp)(2 * rt_abs(x), &k), power = RT_LOCAL(scale)(1, k);
    const REAL e = rt_fma(p, power, power - 1), value = e / (e + 2);
    return rt_copysign(rt_abs(x) > 20 ? 1 : value, x);
}

/* gain e / (1 + e)^2 with e = exp(-|x|). Both sides of the fraction are scaled, to stay normal. */
RT_INLINE REAL RT_LOCAL(bump)(REAL x, const REAL gain) {
    BITS k;
    const REAL p = RT_LOCAL(split_exp)(-rt_abs(x), &k), raised = RT_LOCAL(scale)(TWO_TO(64), k);
    const REAL e = rt_fma(p, raised, raised);
    const REAL below = rt_fma(e, rt_fma(e, TWO_TO(-64) / gain, 2 / gain), TWO_TO(64) / gain);
    return rt_abs(x) > PICK(106, 748) ? 0 : e / below;
}

/* Unlike s (1 - s), it does not cancel in the tails. */
RT_INLINE REAL rt_sigmoid_slope(REAL x) { return RT_LOCAL(bump)(x, 1); }

/* The slope of tanh. */
RT_INLINE REAL rt_sech2(REAL x) { return RT_LOCAL(bump)(x + x, 4); }

/* k[0] s + k[1] s^2 + k[2] s^3 + k[3] s^4 */
RT_INLINE REAL rt_quartic(REAL s, const double *k) {
    const REAL terms[] = {(REAL)k[3], (REAL)k[2], (REAL)k[1], (REAL)k[0]};
    return RT_LOCAL(horner)(s, terms, 4) * s;
}

/* tanh(x) times that quartic in sech2(x). One exponential gives both. */
RT_INLINE REAL rt_odd_tanh_derivative(REAL x, const double *k) {
    BITS exponent;
    const REAL p = RT_LOCAL(split_exp)(-2 * rt_abs(x), &exponent);
    const REAL power = RT_LOCAL(scale)(TWO_TO(64), exponent) * TWO_TO(-64);
    const REAL inverse = 2 / rt_fma(p, power, power + 1);
    const REAL s = rt_fma(p, power, power) * (inverse * inverse);
    const REAL t = rt_fma(p, power, power - 1) * rt_copysign((REAL)0.5, -x) * inverse;
    return RT_LOCAL(blend)(rt_abs(x) > PICK(52, 373), 0, rt_quartic(s, k) * t);
}

RT_INLINE REAL rt_sigmoid(REAL x) {
    const REAL e = rt_decay(x);
    return (x < 0 ? e : 1) / (1 + e);
}

/* log(1 + exp(x)) */
RT_INLINE REAL rt_softplus(REAL x) { return (x < 0 ? 0 : x) + RT_LOCAL(finite_log1p)(rt_decay(x)); }

/* The argument is clipped where the result is already 0, so that -inf gives 0 and not NaN. */
RT_INLINE REAL rt_silu(REAL x) { return (x < -1000 ? -1000 : x) * rt_sigmoid(x); }

RT_INLINE REAL rt_silu_slope(REAL x) {
    const REAL e = rt_decay(x), inverse = 1 / (1 + e), bump = e == 0 ? 0 : x * e * inverse;
    return ((x < 0 ? e : 1) + bump) * inverse;
}

/* tanh(softplus(x)) is n / (n + 2) with n = e^x (e^x + 2). On the right, both are divided by e^2x. */
RT_INLINE REAL rt_mish(REAL x) {
    const REAL e = rt_decay(x), n = x < 0 ? e * (e + 2) : rt_fma(e, (REAL)2, (REAL)1);
    return RT_LOCAL(blend)(x < -1000, -1000, x) * (n / rt_fma(x < 0 ? 1 : e * e, (REAL)2, n));
}

RT_INLINE REAL rt_mish_slope(REAL x) {
    const REAL e = rt_decay(x), n = x < 0 ? e * (e + 2) : rt_fma(e, (REAL)2, (REAL)1);
    const REAL inverse = 1 / rt_fma(x < 0 ? 1 : e * e, (REAL)2, n);
    const REAL bump = 4 * rt_bounded(x, (REAL)1000) * (x < 0 ? e : e * e) * (1 + e);
    return rt_fma(bump, inverse, n) * inverse;
}

/* x sigmoid(a x + b x^3). Written with tanh, as it usually is, it would cancel on the left. */
#define GELU_A ((REAL)1.5957691216057308)
#define GELU_B ((REAL)(1.5957691216057308 * 0.044715))
RT_INLINE REAL rt_tanh_gelu(REAL x) {
    return RT_LOCAL(blend)(x < -40, -40, x) * rt_sigmoid(x * rt_fma(x * x, GELU_B, GELU_A));
}

RT_INLINE REAL rt_tanh_gelu_slope(REAL x) {
    const REAL b = rt_bounded(x, (REAL)40), e = rt_decay(b * rt_fma(b * b, GELU_B, GELU_A));
    const REAL inverse = 1 / (1 + e), bump = b * rt_fma(b * b, 3 * GELU_B, GELU_A) * e;
    return rt_fma(bump, inverse, RT_LOCAL(blend)(x < 0, e, 1)) * inverse;
}
#undef GELU_A
#undef GELU_B

RT_INLINE REAL rt_logaddexp(REAL x, REAL y) {
    return (x > y ? x : y) + RT_LOCAL(finite_log1p)(rt_decay(x == y ? 0 : x - y));
}

/* log(x / (1 - x)), as a log1p of a positive number so that it is accurate near 1/2. */
RT_INLINE REAL rt_logit(REAL x) {
    const REAL nearer = x < (REAL)0.5 ? x : 1 - x, odds = (1 - 2 * nearer) / nearer;
    const REAL size = RT_LOCAL(blend)(nearer < TWO_TO(-60), -rt_log(nearer), RT_LOCAL(finite_log1p)(odds));
    return rt_copysign(size, x - (REAL)0.5);
}

/* log(x / y) for positive x and y, accurate where they are close and where the ratio is out of range. */
RT_INLINE REAL rt_log_ratio(REAL x, REAL y) {
    const REAL excess = rt_abs(x - y) / (x < y ? x : y);
    const REAL near = rt_copysign(RT_LOCAL(finite_log1p)(excess), x - y);
    return RT_LOCAL(blend)((excess >= 0) & (excess < INFINITE), near, rt_log(x) - rt_log(y));
}

RT_INLINE REAL rt_entr(REAL x) {
    return RT_LOCAL(blend)(x <= 0, x == 0 ? 0 : -INFINITE, -x * rt_log(x));
}

RT_INLINE REAL rt_rel_entr(REAL x, REAL y) {
    const REAL edge = (x != x) | (y != y) ? NOT_A_NUMBER : (x == 0) & (y >= 0) ? 0 : INFINITE;
    return RT_LOCAL(blend)((x > 0) & (y > 0), x * rt_log_ratio(x, y), edge);
}

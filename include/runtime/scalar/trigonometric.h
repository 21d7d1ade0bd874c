/* Sine, cosine and the inverse functions. Read by width.h. */

/* Three parts of pi reduce such an angle accurately. NaN counts as small. */
RT_INLINE int rt_is_small_angle(REAL x) { return !(rt_abs(x) > TWO_TO(PICK(16, 30))); }

/* sin(x - turns pi), negated if the lowest bit of `rounded` is set. */
RT_INLINE REAL RT_LOCAL(reduced_sin)(REAL x, REAL turns, REAL rounded) {
    REAL r = rt_fma(turns, -HALF_TURN, x);
    r = rt_fma(turns, -HALF_TURN_REST, r);
    r = rt_fma(turns, PICK(3.430249e-15f, 2.9947698097183397e-33), r);
    const REAL z = r * r;
    POLYNOMIAL(tail, SIN, z);
    const BITS sign = RT_LOCAL(bits)(rounded) << (RT_WIDTH - 1);
    return RT_LOCAL(from_bits)(RT_LOCAL(bits)(rt_fma(r * z, tail, r)) ^ sign);
}

RT_INLINE REAL rt_quick_sin(REAL x) {
    const REAL rounded = rt_fma(x, 1 / HALF_TURN, ROUNDER);
    const REAL value = RT_LOCAL(reduced_sin)(x, rounded - ROUNDER, rounded);
    return x == 0 ? x : value;
}

RT_INLINE REAL rt_quick_cos(REAL x) {
    const REAL rounded = rt_fma(rt_abs(x), 1 / HALF_TURN, (REAL)0.5) + ROUNDER;
    const REAL value = RT_LOCAL(reduced_sin)(rt_abs(x), rounded - ROUNDER - (REAL)0.5, rounded);
    return rt_abs(x) < TWO_TO(-MANTISSA / 2 - 1) ? 1 : value;
}

RT_INLINE REAL rt_sin(REAL x) { return rt_is_small_angle(x) ? rt_quick_sin(x) : LIBM(sin)(x); }
RT_INLINE REAL rt_cos(REAL x) { return rt_is_small_angle(x) ? rt_quick_cos(x) : LIBM(cos)(x); }

/* asin(a) for a up to 1/2, and beyond it acos(a) / 2, which is asin(sqrt((1 - a) / 2)). */
RT_INLINE REAL RT_LOCAL(folded_asin)(REAL a) {
    const REAL folded = rt_fma(a, (REAL)-0.5, (REAL)0.5), root = rt_sqrt(folded);
    const REAL z = a > (REAL)0.5 ? folded : a * a, s = a > (REAL)0.5 ? root : a;
    POLYNOMIAL(tail, ASIN, z);
    return rt_fma(s * z, tail, s);
}

RT_INLINE REAL rt_asin(REAL x) {
    const REAL angle = RT_LOCAL(folded_asin)(rt_abs(x));
    const REAL far = rt_fma(angle, (REAL)-2, HALF_TURN_REST / 2) + HALF_TURN / 2;
    return rt_copysign(rt_abs(x) > (REAL)0.5 ? far : angle, x);
}

RT_INLINE REAL rt_acos(REAL x) {
    const REAL angle = rt_copysign(RT_LOCAL(folded_asin)(rt_abs(x)), x);
    const REAL near = HALF_TURN / 2 - (angle - HALF_TURN_REST / 2);
    const REAL far = rt_fma(angle, (REAL)2, x < 0 ? HALF_TURN : 0);
    return rt_abs(x) > (REAL)0.5 ? far : near;
}

RT_INLINE REAL rt_atan(REAL x) {
    const REAL a = rt_abs(x), inverse = 1 / a, s = a > 1 ? inverse : a, z = s * s;
    POLYNOMIAL(tail, ATAN, z);
    const REAL angle = rt_fma(s * z, tail, s);
    return rt_copysign(a > 1 ? HALF_TURN / 2 - (angle - HALF_TURN_REST / 2) : angle, x);
}

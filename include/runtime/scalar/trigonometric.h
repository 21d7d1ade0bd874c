/* Sines, cosines, their inverses and right triangles. Read by width.h. */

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

RT_INLINE REAL rt_quick_tan(REAL x) { return rt_quick_sin(x) / rt_quick_cos(x); }

RT_INLINE REAL rt_sin(REAL x) { return rt_is_small_angle(x) ? rt_quick_sin(x) : LIBM(sin)(x); }
RT_INLINE REAL rt_cos(REAL x) { return rt_is_small_angle(x) ? rt_quick_cos(x) : LIBM(cos)(x); }
RT_INLINE REAL rt_tan(REAL x) { return rt_is_small_angle(x) ? rt_quick_tan(x) : LIBM(tan)(x); }

/* sin(pi x) and cos(pi x). The period is exact, so no argument is too large. */
RT_INLINE REAL rt_sinpi(REAL x) {
    const REAL t = x - 2 * rt_round(x / 2), a = rt_abs(t);
    return rt_copysign(RT_LOCAL(reduced_sin)(HALF_TURN * (a > (REAL)0.5 ? 1 - a : a), 0, 0), t);
}

RT_INLINE REAL rt_cospi(REAL x) { return rt_sinpi((REAL)0.5 - rt_abs(x - 2 * rt_round(x / 2))); }

RT_INLINE REAL rt_sinc(REAL x) {
    const REAL value = rt_sinpi(x) / HALF_TURN / x;
    return rt_abs(x) < TWO_TO(-30) ? 1 : rt_isinf(x) ? 0 : value;
}

/* Near 0, where the closed form cancels, it is the Taylor series of (sin(u) / u)'. */
RT_INLINE REAL rt_sinc_slope(REAL x) {
    const REAL u = HALF_TURN * x, far = (rt_cospi(x) - rt_sinpi(x) / u) / x;
    REAL near = 1;
    RT_UNROLL for (int k = PICK(6, 10); k > 0; k--)
        near = rt_fma(near, u * u * (REAL)(-1.0 / (2 * k * (2 * k + 3))), (REAL)1);
    return RT_LOCAL(blend)(rt_abs(u) <= (REAL)1.5, near * u * (-HALF_TURN / 3), rt_isinf(x) ? 0 : far);
}

/* The derivatives S(k) of sin(u) / u obey u S(k) + k S(k - 1) = sin(u + k pi / 2). That is stable
 * upwards while k < |u|, and downwards beyond. */
RT_INLINE REAL rt_sinc_derivative(REAL x, int n) {
    if (n == 1) return rt_sinc_slope(x);
    const REAL sine = rt_sinpi(x), cosine = rt_cospi(x), u = HALF_TURN * x;
    const REAL waves[] = {sine, cosine, -sine, -cosine};
    REAL value = 0;
    if (rt_abs(u) <= n)
        for (int k = n + 20 + 2 * (int)rt_abs(u); k > n; k--) value = (waves[k % 4] - u * value) / k;
    else if (!rt_isinf(x))
        for (int k = 0; k <= n; k++) value = (waves[k % 4] - k * value) / u;
    for (int k = 0; k < n; k++) value *= HALF_TURN;
    return value;
}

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

/* 1 / sqrt(1 - x^2). Halving the exponent is a first guess, and each step cubes its error; that is
 * quicker than a root and a division, which wait for the same unit. */
RT_INLINE REAL rt_asin_slope(REAL x) {
    const REAL a = rt_fma(-x, x, (REAL)1);
    REAL y = RT_LOCAL(from_bits)(PICK(0x5f375a86u, 0x5fe6eb50c7b537a9ull) - (RT_LOCAL(bits)(a) >> 1));
    RT_UNROLL for (int step = 0; step < PICK(2, 3); step++) {
        const REAL error = rt_fma(-a * y, y, (REAL)1);
        y = rt_fma(y * error, rt_fma(error, (REAL)0.375, (REAL)0.5), y);
    }
    return RT_LOCAL(blend)(a > 0, y, a == 0 ? INFINITE : NOT_A_NUMBER);
}

/* atan(s) for s up to 1; if `steep`, atan(1 / s). */
RT_INLINE REAL RT_LOCAL(folded_atan)(REAL s, int steep) {
    const REAL z = s * s;
    POLYNOMIAL(tail, ATAN, z);
    const REAL angle = rt_fma(s * z, tail, s);
    return steep ? HALF_TURN / 2 - (angle - HALF_TURN_REST / 2) : angle;
}

RT_INLINE REAL rt_atan(REAL x) {
    const REAL a = rt_abs(x), inverse = 1 / a;
    return rt_copysign(RT_LOCAL(folded_atan)(a > 1 ? inverse : a, a > 1), x);
}

/* Two zeros lie on the axis, and two infinities on the diagonal. */
RT_INLINE REAL rt_atan2(REAL y, REAL x) {
    const REAL a = rt_abs(x), b = rt_abs(y), ratio = RT_LOCAL(blend)(b > a, a, b) / RT_LOCAL(blend)(b > a, b, a);
    const REAL angle = RT_LOCAL(folded_atan)(RT_LOCAL(blend)(a == b, a == 0 ? 0 : 1, ratio), b > a);
    const int left = rt_copysign((REAL)1, x) < 0;
    return rt_copysign(RT_LOCAL(blend)(left, HALF_TURN - (angle - HALF_TURN_REST), angle), y);
}

/* A power of two that keeps the squares of x and y in range. */
RT_INLINE REAL RT_LOCAL(hypot_scale)(REAL x, REAL y) {
    const REAL size = rt_abs(x) + rt_abs(y), down = TWO_TO(PICK(-90, -600)), up = TWO_TO(PICK(90, 600));
    return size > TWO_TO(PICK(40, 400)) ? down : size < TWO_TO(PICK(-40, -400)) ? up : 1;
}

RT_INLINE REAL rt_hypot(REAL x, REAL y) {
    const REAL scale = RT_LOCAL(hypot_scale)(x, y), a = rt_abs(x) * scale, b = rt_abs(y) * scale;
    const REAL larger = a > b ? a : b, smaller = a > b ? b : a;
    const REAL value = rt_sqrt(rt_fma(larger, larger, smaller * smaller)) / scale;
    return rt_isinf(x) | rt_isinf(y) ? INFINITE : value;
}

/* x / hypot(x, y), which is 0 at the origin and has its limit at infinity. */
RT_INLINE REAL rt_direction(REAL x, REAL y) {
    const REAL scale = RT_LOCAL(hypot_scale)(x, y), edge = TWO_TO(PICK(62, 510));
    const REAL a = rt_isinf(x) ? rt_copysign(edge, x) : x * scale, b = rt_isinf(y) ? edge : y * scale;
    const REAL length = rt_sqrt(rt_fma(a, a, b * b));
    return length == 0 ? 0 : a / length;
}

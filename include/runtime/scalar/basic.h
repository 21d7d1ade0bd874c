/* What the hardware does in an instruction or two. Read by width.h. */

RT_INLINE BITS RT_LOCAL(bits)(REAL x) {
    BITS bits;
    memcpy(&bits, &x, sizeof x);
    return bits;
}

RT_INLINE REAL RT_LOCAL(from_bits)(BITS bits) {
    REAL x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

RT_INLINE REAL rt_abs(REAL x) { return LIBM(fabs)(x); }
RT_INLINE REAL rt_copysign(REAL x, REAL y) { return LIBM(copysign)(x, y); }
RT_INLINE REAL rt_fma(REAL x, REAL y, REAL z) { return LIBM(fma)(x, y, z); }
RT_INLINE REAL rt_sqrt(REAL x) { return LIBM(sqrt)(x); }
RT_INLINE REAL rt_floor(REAL x) { return LIBM(floor)(x); }
RT_INLINE REAL rt_ceil(REAL x) { return LIBM(ceil)(x); }
RT_INLINE REAL rt_trunc(REAL x) { return LIBM(trunc)(x); }
RT_INLINE REAL rt_round(REAL x) { return LIBM(rint)(x); } /* ties go to even */
RT_INLINE int rt_isfinite(REAL x) { return rt_abs(x) < INFINITE; }
RT_INLINE int rt_isinf(REAL x) { return rt_abs(x) == INFINITE; }

/* first ? x : y, for where gcc would merge nested choices into a branch too wide to vectorise. */
RT_INLINE REAL RT_LOCAL(blend)(int first, REAL x, REAL y) {
    const BITS mask = -(BITS)first;
    return RT_LOCAL(from_bits)((RT_LOCAL(bits)(x) & mask) | (RT_LOCAL(bits)(y) & ~mask));
}

/* x, clipped to between -limit and limit. */
RT_INLINE REAL rt_bounded(REAL x, REAL limit) {
    return RT_LOCAL(blend)(rt_abs(x) > limit, rt_copysign(limit, x), x);
}

RT_INLINE REAL RT_LOCAL(horner)(REAL x, const REAL *terms, int count) {
    REAL sum = terms[0];
    RT_UNROLL for (int i = 1; i < count; i++) sum = rt_fma(sum, x, terms[i]);
    return sum;
}

/* Neighbouring numbers of one sign have neighbouring bits. */
RT_INLINE REAL rt_nextafter(REAL x, REAL y) {
    const BITS step = (x < y) == (x > 0) ? 1 : ~(BITS)0;
    const REAL moved = RT_LOCAL(from_bits)(RT_LOCAL(bits)(x) + step);
    const REAL next = RT_LOCAL(blend)(x == 0, rt_copysign(RT_LOCAL(from_bits)(1), y), moved);
    return RT_LOCAL(blend)((x < y) | (x > y), next, RT_LOCAL(blend)(x != x, x, y));
}

/* Counter-based random numbers: the n-th number of a key's stream needs none of those before it. */

/* Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011). Low words come first. */
RT_INLINE unsigned long long rt_threefry(unsigned long long key, unsigned long long counter) {
    const unsigned low = (unsigned)key, high = (unsigned)(key >> 32);
    const unsigned keys[3] = {low, high, low ^ high ^ 0x1BD11BDAu};
    const int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    unsigned a = (unsigned)counter + low, b = (unsigned)(counter >> 32) + high;
    RT_UNROLL for (unsigned round = 0; round < 20; round++) {
        a += b;
        b = (b << rotations[round % 8] | b >> (32 - rotations[round % 8])) ^ a;
        if (round % 4 == 3) {
            const unsigned injection = round / 4 + 1;
            a += keys[injection % 3];
            b += keys[(injection + 1) % 3] + injection;
        }
    }
    return (unsigned long long)b << 32 | a;
}

/* The top 53 bits as a number in [0, 1). Only 32-bit integers convert in vectors before AVX-512. */
RT_INLINE double rt_unit_interval(unsigned long long bits) {
    return (int)(bits >> 37) * 0x1p-27 + (int)(bits >> 11 & 0x3FFFFFF) * 0x1p-53;
}

/* Random bits as an integer below `span`, where 0 stands for 2^64. The few bit patterns that would
 * make it biased are hashed again (Lemire, 2019). This branches. */
RT_INLINE unsigned long long rt_integer_below(unsigned long long bits, unsigned long long span) {
    if (span == 0) return bits;
    for (unsigned long long attempt = 0; bits * span < span && bits * span < -span % span; attempt++)
        bits = rt_threefry(bits, attempt);
#ifdef __CUDACC__
    return __umul64hi(bits, span);
#else
    return (unsigned long long)((unsigned __int128)bits * span >> 64);
#endif
}

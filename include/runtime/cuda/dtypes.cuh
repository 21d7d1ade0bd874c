/* The element types, and conversions that give what the CPU's do. */

struct rt_float16 { unsigned short bits; };
struct rt_bfloat16 { unsigned short bits; };

template <typename A, typename B> constexpr bool rt_same = false;
template <typename A> constexpr bool rt_same<A, A> = true;
template <typename T> constexpr bool rt_is_float = rt_same<T, float> || rt_same<T, double>;
template <typename T> constexpr bool rt_is_complex = rt_same<T, rt_complex64> || rt_same<T, rt_complex128>;

/* What scalar.h and complex.cuh define for their types, for the others. */
template <typename T> RT_METHOD int rt_isinf(T) { return 0; }
template <typename T> RT_METHOD int rt_isfinite(T) { return 1; }
template <typename T> RT_METHOD T rt_conj(T x) { return x; }

template <typename T> RT_METHOD T rt_widened(T x) { return x; }
RT_INLINE float rt_widened(rt_bfloat16 x) { return rt_widen_bfloat16(x.bits); }

#ifdef __CUDA_ARCH__
RT_INLINE float rt_widened(rt_float16 x) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}
RT_INLINE rt_float16 rt_as_float16(float x) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return {bits};
}
/* CUDA has no -fwrapv. These hide a result from the optimiser, which assumes it did not overflow. */
RT_INLINE int rt_wrapped(int x) { asm("" : "+r"(x)); return x; }
RT_INLINE long long rt_wrapped(long long x) { asm("" : "+l"(x)); return x; }
#else
RT_INLINE float rt_widened(rt_float16 x) { return rt_widen_float16(x.bits); }
RT_INLINE rt_float16 rt_as_float16(float x) { return {rt_narrow_float16(x)}; }
#endif
template <typename T> RT_METHOD T rt_wrapped(T x) { return x; }

/* A float that rounds to the same half as x does. */
template <typename T> RT_METHOD float rt_towards_half(T x) {
    if constexpr (rt_same<T, float>) return x;
    else if constexpr (rt_same<T, double>) return rt_round_to_odd(x);
    else return rt_round_to_odd((double)RT_STICKY((x + 0)));
}

template <typename To, typename From> RT_METHOD To rt_cast(From from) {
    const auto x = rt_widened(from);
    typedef decltype(rt_widened(from)) Wide;
    if constexpr (rt_same<To, From>) return from;
    else if constexpr (rt_same<To, bool>) return x != Wide(0);
    else if constexpr (rt_is_complex<To>) return To(x);
    else if constexpr (rt_is_complex<From>) return rt_cast<To>(x.real);
    else if constexpr (rt_same<To, rt_float16>) return rt_as_float16(rt_towards_half(x));
    else if constexpr (rt_same<To, rt_bfloat16>) return To{rt_narrow_bfloat16(rt_towards_half(x))};
    else if constexpr (rt_is_float<Wide> && !rt_is_float<To>) return RT_SATURATED(To, x);
    else return (To)x;
}

/* Either an int64 or a uint64, so that the two compare by value. */
struct rt_integer {
    bool negative;
    unsigned long long bits;

    template <typename T> RT_METHOD rt_integer(T x) : negative(x < 1 && x != 0), bits(x) {}
    typedef rt_integer I;
    friend RT_METHOD bool operator==(I x, I y) { return x.negative == y.negative && x.bits == y.bits; }
    friend RT_METHOD bool operator<(I x, I y) { return x.negative == y.negative ? x.bits < y.bits : x.negative; }
    friend RT_METHOD bool operator!=(I x, I y) { return !(x == y); }
    friend RT_METHOD bool operator<=(I x, I y) { return !(y < x); }
    friend RT_METHOD bool operator>(I x, I y) { return y < x; }
    friend RT_METHOD bool operator>=(I x, I y) { return !(x < y); }
};

/* Complex numbers, with the functions that scalar expressions call on reals.
 *
 * Arithmetic and order follow NumPy, and special values C99. The inverse functions use Kahan's
 * formulas ("Branch cuts for complex elementary functions", 1987). All functions work in double.
 */

template <typename R> struct alignas(2 * sizeof(R)) rt_complex {
    R real, imag;

    rt_complex() = default;
    RT_METHOD rt_complex(R real, R imag = 0) : real(real), imag(imag) {}
    template <typename S>
    RT_METHOD explicit rt_complex(rt_complex<S> z) : real((R)z.real), imag((R)z.imag) {}

    typedef rt_complex C;
    friend RT_METHOD C operator-(C x) { return C(-x.real, -x.imag); }
    friend RT_METHOD C operator+(C x, C y) { return C(x.real + y.real, x.imag + y.imag); }
    friend RT_METHOD C operator-(C x, C y) { return C(x.real - y.real, x.imag - y.imag); }
    friend RT_METHOD C operator*(C x, C y) {
        return C(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real);
    }
    friend RT_METHOD C operator/(C x, C y) {
        if (y == C(0)) return C(x.real / rt_abs(y.real), x.imag / rt_abs(y.real));
        if (rt_abs(y.real) < rt_abs(y.imag)) x = C(x.imag, -x.real), y = C(y.imag, -y.real);
        const R ratio = y.imag / y.real, scale = 1 / (y.real + y.imag * ratio);
        return C((x.real + x.imag * ratio) * scale, (x.imag - x.real * ratio) * scale);
    }
    friend RT_METHOD bool operator==(C x, C y) { return x.real == y.real && x.imag == y.imag; }
    friend RT_METHOD bool operator!=(C x, C y) { return !(x == y); }
    friend RT_METHOD bool operator<(C x, C y) {
        return x.real == y.real ? x.imag < y.imag : x.real < y.real && x == x && y == y;
    }
    friend RT_METHOD bool operator<=(C x, C y) { return x < y || x == y; }
    friend RT_METHOD bool operator>(C x, C y) { return y < x; }
    friend RT_METHOD bool operator>=(C x, C y) { return y <= x; }
};

typedef rt_complex<float> rt_complex64;
typedef rt_complex<double> rt_complex128;

namespace rt_complex_math {

/* Templates, so that a kernel without complex numbers does not pay for compiling them. */
#define RT_FUNCTION template <typename C> __device__ __noinline__ C
constexpr double LN2 = 0.6931471805599453, LN10 = 2.302585092994046, RIGHT_ANGLE = 1.5707963267948966;

template <typename C> RT_METHOD C times_i(C z) { return C(-z.imag, z.real); }
template <typename C> RT_METHOD C over_i(C z) { return C(z.imag, -z.real); }
template <typename C> RT_METHOD bool is_far(C z) { return fabs(z.real) > 1e9 || fabs(z.imag) > 1e9; }

/* size times factor, where a factor of exactly 0 wins over an infinite or unknown size. */
RT_INLINE double scaled(double size, double factor) {
    return factor == 0 ? factor * copysign(1., size) : size * factor;
}

RT_FUNCTION c_sqrt(C z) {
    if (rt_isinf(z.imag)) return C(fabs(z.imag), z.imag);
    if (z == C(0)) return C(0, z.imag);
    const double size = fabs(z.real) + fabs(z.imag), unit = size > 1e300 ? 2 : size < 1e-300 ? 0x1p-60 : 1;
    const double x = z.real / (unit * unit), y = z.imag / (unit * unit);
    const double larger = sqrt((fabs(x) + hypot(x, y)) / 2) * unit, smaller = fabs(z.imag) / (2 * larger);
    return x < 0 ? C(smaller, copysign(larger, y)) : C(larger, copysign(smaller, y));
}

RT_FUNCTION c_exp(C z) {
    if (rt_isinf(z.real) && !rt_isfinite(z.imag)) return z.real < 0 ? C(0) : C(z.real, z.imag - z.imag);
    const double half = exp(z.real / 2); /* exp(x) may overflow where the result does not */
    return C(half * cos(z.imag) * half, scaled(half, scaled(half, sin(z.imag))));
}

RT_FUNCTION c_expm1(C z) {
    if (!(fabs(z.real) < 1)) return c_exp(z) - C(1);
    const double half_sine = sin(z.imag / 2);
    return C(expm1(z.real) * cos(z.imag) - 2 * half_sine * half_sine, exp(z.real) * sin(z.imag));
}

RT_FUNCTION c_log(C z) {
    const double size = hypot(z.real, z.imag), angle = atan2(z.imag, z.real);
    if (size > 1e300) return C(log(hypot(z.real / 2, z.imag / 2)) + LN2, angle);
    if (!(size > 0.7 && size < 1.4)) return C(log(size), angle);
    const double a = fmax(fabs(z.real), fabs(z.imag)), b = fmin(fabs(z.real), fabs(z.imag));
    return C(log1p(fma(b, b, fma(a, a, -1.))) / 2, angle);
}

RT_FUNCTION c_log1p(C z) {
    if (!(hypot(z.real, z.imag) < 0.5)) return c_log(C(1 + z.real, z.imag));
    return C(log1p(z.real * (2 + z.real) + z.imag * z.imag) / 2, atan2(z.imag, 1 + z.real));
}

RT_FUNCTION c_exp2(C z) { return c_exp(C(z.real * LN2, z.imag * LN2)); }
RT_FUNCTION c_log2(C z) { return z = c_log(z), C(z.real / LN2, z.imag / LN2); }
RT_FUNCTION c_log10(C z) { return z = c_log(z), C(z.real / LN10, z.imag / LN10); }

RT_FUNCTION c_pow(C x, C y) {
    if (y == C(0)) return C(1);
    if (x == C(0) && y.real > 0) return C(0);
    if (x == C(0)) return C(x.real / x.real, x.real / x.real);
    if (y.imag != 0 || y.real != floor(y.real) || fabs(y.real) >= 100) return c_exp(y * c_log(x));
    C power = x;
    for (int rest = (int)fabs(y.real) - 1; rest; rest >>= 1, x = x * x)
        if (rest & 1) power = power * x;
    return y.real < 0 ? C(1) / power : power;
}

RT_FUNCTION c_sinh(C z) {
    if (!rt_isfinite(z.imag) && (z.real == 0 || rt_isinf(z.real))) return C(z.real, z.imag - z.imag);
    return C(sinh(z.real) * cos(z.imag), scaled(cosh(z.real), sin(z.imag)));
}

RT_FUNCTION c_cosh(C z) {
    if (!rt_isfinite(z.imag) && rt_isinf(z.real)) return C(fabs(z.real), z.imag - z.imag);
    const double sine = sin(z.imag);
    return C(cosh(z.real) * cos(z.imag), z.real == 0 ? scaled(sine, z.real) : scaled(sinh(z.real), sine));
}

RT_FUNCTION c_tanh(C z) {
    if (rt_isinf(z.real)) return C(copysign(1., z.real), copysign(0., z.imag));
    if (z.imag == 0) return C(tanh(z.real), z.imag);
    if (z.real == 0) return C(z.real, tan(z.imag));
    if (fabs(z.real) > 22 && rt_isfinite(z.imag))
        return C(copysign(1., z.real), 4 * sin(z.imag) * cos(z.imag) * exp(-2 * fabs(z.real)));
    const double t = tan(z.imag), s = sinh(z.real), secant2 = 1 + t * t, below = 1 + secant2 * s * s;
    return C(secant2 * sqrt(1 + s * s) * s / below, t / below);
}

RT_FUNCTION c_sech2(C z) {
    const C decay = c_exp(C(-2) * (z.real < 0 ? -z : z));
    return C(4) * decay / ((C(1) + decay) * (C(1) + decay));
}

RT_FUNCTION c_acos(C z) {
    if (is_far(z)) return C(atan2(fabs(z.imag), z.real), -copysign(c_log(z).real + LN2, z.imag));
    if (z.real == 0) return C(RIGHT_ANGLE, -asinh(z.imag));
    const C below = c_sqrt(C(1 - z.real, -z.imag)), above = c_sqrt(C(1 + z.real, z.imag));
    const double rise = asinh(above.real * below.imag - above.imag * below.real);
    return C(2 * atan2(below.real, above.real), copysign(rise, -z.imag));
}

RT_FUNCTION c_asin(C z) {
    if (z.real == 0) return C(z.real, asinh(z.imag));
    if (is_far(z)) return C(atan2(z.real, fabs(z.imag)), -c_acos(z).imag);
    const C below = c_sqrt(C(1 - z.real, -z.imag)), above = c_sqrt(C(1 + z.real, z.imag));
    return C(atan2(z.real, fabs(below.real * above.real - below.imag * above.imag)), -c_acos(z).imag);
}

RT_FUNCTION c_acosh(C z) {
    const C angle = c_acos(z);
    return C(fabs(angle.imag), copysign(angle.real, z.imag));
}

RT_FUNCTION c_atanh(C z) {
    const double x = fabs(z.real), y = z.imag, size = hypot(x, y);
    if (x == 0) return C(z.real, atan(y));
    if (is_far(z))
        return C(copysign(rt_isinf(size) ? 0 : x / size / size, z.real),
                 y != y ? y : copysign(RIGHT_ANGLE, y) - (rt_isinf(size) ? 0 : y / size / size));
    const double gap = hypot(1 - x, y);
    const double real = gap < 1e-100 ? (LN2 - log(gap)) / 2 : log1p(4 * x / (gap * gap)) / 4;
    return C(copysign(real, z.real), atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2);
}

RT_FUNCTION c_sin(C z) { return over_i(c_sinh(times_i(z))); }
RT_FUNCTION c_cos(C z) { return c_cosh(times_i(z)); }
RT_FUNCTION c_tan(C z) { return over_i(c_tanh(times_i(z))); }
RT_FUNCTION c_asinh(C z) { return over_i(c_asin(times_i(z))); }
RT_FUNCTION c_atan(C z) { return over_i(c_atanh(times_i(z))); }
RT_FUNCTION c_hypot(C x, C y) { return c_sqrt(x * x + y * y); }
RT_FUNCTION c_round(C z) { return C(rint(z.real), rint(z.imag)); }

#undef RT_FUNCTION
} // namespace rt_complex_math

/* An expression may call a function by the C library's name, or by that of scalar.h. */
#define RT_OVERLOAD_(name, function)                                                      \
    template <typename R, typename... Rest> RT_METHOD rt_complex<R> name(rt_complex<R> z, Rest... rest) { \
        return rt_complex<R>(rt_complex_math::function(rt_complex128(z), rt_complex128(rest)...)); \
    }
#define RT_OVERLOADS_(name) RT_OVERLOAD_(name, c_##name) RT_OVERLOAD_(rt_##name, c_##name)
RT_OVERLOADS_(sqrt) RT_OVERLOADS_(pow) RT_OVERLOADS_(hypot) RT_OVERLOADS_(round)
RT_OVERLOADS_(exp) RT_OVERLOADS_(exp2) RT_OVERLOADS_(expm1)
RT_OVERLOADS_(log) RT_OVERLOADS_(log2) RT_OVERLOADS_(log10) RT_OVERLOADS_(log1p)
RT_OVERLOADS_(sin) RT_OVERLOADS_(cos) RT_OVERLOADS_(tan)
RT_OVERLOADS_(sinh) RT_OVERLOADS_(cosh) RT_OVERLOADS_(tanh) RT_OVERLOAD_(rt_sech2, c_sech2)
RT_OVERLOADS_(asin) RT_OVERLOADS_(acos) RT_OVERLOADS_(atan)
RT_OVERLOADS_(asinh) RT_OVERLOADS_(acosh) RT_OVERLOADS_(atanh)

template <typename R> RT_METHOD rt_complex<R> rt_fma(rt_complex<R> x, rt_complex<R> y, rt_complex<R> z) {
    return x * y + z;
}
template <typename R> RT_METHOD rt_complex<R> rt_asin_slope(rt_complex<R> z) {
    return rt_complex<R>(1) / rt_sqrt(rt_complex<R>(1) - z * z);
}
template <typename R> RT_METHOD int rt_isinf(rt_complex<R> z) { return rt_isinf(z.real) | rt_isinf(z.imag); }
template <typename R> RT_METHOD int rt_isfinite(rt_complex<R> z) {
    return rt_isfinite(z.real) & rt_isfinite(z.imag);
}
template <typename R> RT_METHOD rt_complex<R> rt_conj(rt_complex<R> z) { return {z.real, -z.imag}; }

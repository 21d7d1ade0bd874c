/* Exponentials, logarithms and hyperbolic functions. */
#include <runtime/loops.h>

RT_UNARY(exp, RT_FLOATS, rt_exp(x))
RT_UNARY(expm1, RT_FLOATS, rt_expm1(x))
RT_UNARY(log, RT_FLOATS, rt_log(x))
RT_UNARY(log1p, RT_FLOATS, rt_log1p(x))
RT_UNARY(tanh, RT_FLOATS, rt_tanh(x))
RT_UNARY(sech2, RT_FLOATS, rt_sech2(x))
RT_UNARY(tanh_derivative, RT_FLOATS, rt_tanh_derivative(x, attributes))
RT_BINARY(logaddexp, RT_FLOATS, rt_logaddexp(x, y))
RT_BINARY(gap, RT_FLOATS, x == y ? 0 : x - y)
RT_UNARY(asinh_slope, RT_FLOATS, 1 / rt_hypot(x, (T)1))
RT_UNARY(acosh_slope, RT_FLOATS, 1 / (rt_sqrt(x - 1) * rt_sqrt(x + 1)))
RT_UNARY(atanh_slope, RT_FLOATS, 1 / rt_fma(-x, x, (T)1))

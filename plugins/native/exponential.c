/* Exponentials, logarithms and hyperbolic functions. */
#include <runtime/loops.h>

RT_UNARY(exp, RT_FLOATS, rt_exp(x))
RT_UNARY(expm1, RT_FLOATS, rt_expm1(x))
RT_UNARY(log, RT_FLOATS, rt_log(x))
RT_UNARY(log1p, RT_FLOATS, rt_log1p(x))
RT_UNARY(tanh, RT_FLOATS, rt_tanh(x))
RT_UNARY(sech2, RT_FLOATS, rt_sech2(x))
RT_UNARY(sigmoid, RT_FLOATS, rt_sigmoid(x))
RT_UNARY(sigmoid_slope, RT_FLOATS, rt_sigmoid_slope(x))
RT_UNARY(softplus, RT_FLOATS, rt_softplus(x))

/* Activation functions, and the slopes that a product of their values would get wrong or slowly. */
#include <runtime/loops.h>

RT_UNARY(relu, RT_NUMBERS, x <= 0 ? 0 : x)
RT_UNARY(relu6, RT_NUMBERS, x <= 0 ? 0 : x > 6 ? 6 : x)
RT_UNARY(sigmoid, RT_FLOATS, rt_sigmoid(x))
RT_UNARY(sigmoid_slope, RT_FLOATS, rt_sigmoid_slope(x))
RT_UNARY(softplus, RT_FLOATS, rt_softplus(x))
RT_UNARY(logsigmoid, RT_FLOATS, -rt_softplus(-x))
RT_UNARY(logit, RT_FLOATS, rt_logit(x))
RT_UNARY(softsign, RT_FLOATS, rt_isinf(x) ? rt_copysign((T)1, x) : x / (1 + rt_abs(x)))
RT_UNARY(silu, RT_FLOATS, rt_silu(x))
RT_UNARY(silu_slope, RT_FLOATS, rt_silu_slope(x))
RT_UNARY(mish, RT_FLOATS, rt_mish(x))
RT_UNARY(mish_slope, RT_FLOATS, rt_mish_slope(x))
RT_UNARY(tanh_gelu, RT_FLOATS, rt_tanh_gelu(x))
RT_UNARY(tanh_gelu_slope, RT_FLOATS, rt_tanh_gelu_slope(x))
RT_UNARY(gelu, RT_FLOATS, rt_gelu(x))
RT_UNARY(gelu_slope, RT_FLOATS, rt_gelu_slope(x))

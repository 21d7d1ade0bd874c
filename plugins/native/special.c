/* Special functions. */
#include <runtime/loops.h>

RT_UNARY(erf, RT_FLOATS, rt_erf(x))
RT_UNARY(erfc, RT_FLOATS, rt_erfc(x))
RT_UNARY(ndtr, RT_FLOATS, rt_ndtr(x))
RT_UNARY(erfinv, RT_FLOATS, rt_erfinv(x))
RT_UNARY(ndtri, RT_FLOATS, rt_ndtri(x))
RT_UNARY(normal_density, RT_FLOATS, rt_normal_density(x))
RT_UNARY(log_ndtr, RT_FLOATS, rt_log_ndtr(x))
RT_UNARY(log_ndtr_slope, RT_FLOATS, rt_log_ndtr_slope(x))
RT_GUARDED_UNARY(gammaln, RT_FLOATS, rt_gammaln(x), x > 0, rt_positive_gammaln(x))
RT_GUARDED_UNARY(digamma, RT_FLOATS, rt_digamma(x), x > 0, rt_positive_digamma(x))
RT_UNARY(sinc, RT_FLOATS, rt_sinc(x))
RT_UNARY(logit, RT_FLOATS, rt_logit(x))

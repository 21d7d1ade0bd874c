/* Gamma functions, sinc and entropies. */
#include <runtime/loops.h>

RT_GUARDED_UNARY(gamma, RT_FLOATS, rt_gamma(x), (x > 0) & (x < 24), rt_small_gamma(x))
RT_GUARDED_UNARY(gammaln, RT_FLOATS, rt_gammaln(x), x > 0, rt_positive_gammaln(x))
RT_GUARDED_UNARY(digamma, RT_FLOATS, rt_digamma(x), x > 0, rt_positive_digamma(x))
RT_UNARY(sinc, RT_FLOATS, rt_sinc(x))
RT_GUARDED_UNARY(polygamma, RT_FLOATS, rt_polygamma(x, (int)attributes[0]),
                 (attributes[0] == 1) & (x > 0), rt_positive_trigamma(x))
RT_GUARDED_UNARY(sinc_derivative, RT_FLOATS, rt_sinc_derivative(x, (int)attributes[0]),
                 attributes[0] == 1, rt_sinc_slope(x))
RT_BINARY(xlogy, RT_FLOATS, (x == 0) & (y == y) ? 0 : x * rt_log(y))
RT_BINARY(xlog1py, RT_FLOATS, (x == 0) & (y == y) ? 0 : x * rt_log1p(y))
RT_UNARY(entr, RT_FLOATS, rt_entr(x))
RT_BINARY(rel_entr, RT_FLOATS, rt_rel_entr(x, y))
RT_BINARY(log_ratio, RT_FLOATS, rt_log_ratio(x, y))

/* The error function and the normal distribution. */
#include <runtime/loops.h>

RT_UNARY(erf, RT_FLOATS, rt_erf(x))
RT_UNARY(erf_slope, RT_FLOATS, (T)1.1283791670955126 * rt_gaussian(x, (T)1))
RT_UNARY(erfc, RT_FLOATS, rt_erfc(x))
RT_UNARY(ndtr, RT_FLOATS, rt_ndtr(x))
RT_GUARDED_UNARY(erfinv, RT_FLOATS, rt_erfinv(x), rt_is_central(x), rt_quick_erfinv(x))
RT_GUARDED_UNARY(ndtri, RT_FLOATS, rt_ndtri(x), rt_is_central(2 * x - 1), rt_quick_ndtri(x))
RT_GUARDED_UNARY(erfcinv, RT_FLOATS, (T)-0.7071067811865476 * rt_ndtri(x / 2), rt_is_central(x - 1),
                 (T)-0.7071067811865476 * rt_quick_ndtri(x / 2))
RT_UNARY(normal_density, RT_FLOATS, rt_normal_density(x))
RT_UNARY(log_ndtr, RT_FLOATS, rt_log_ndtr(x))
RT_UNARY(log_ndtr_slope, RT_FLOATS, rt_log_ndtr_slope(x))
RT_UNARY(moment_ratio, RT_FLOATS, rt_moment_ratio(x, (int)attributes[0]))

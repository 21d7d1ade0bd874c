/* Trigonometric functions and their inverses. */
#include <runtime/loops.h>

RT_GUARDED_UNARY(sin, RT_FLOATS, rt_sin(x), rt_is_small_angle(x), rt_quick_sin(x))
RT_GUARDED_UNARY(cos, RT_FLOATS, rt_cos(x), rt_is_small_angle(x), rt_quick_cos(x))
RT_GUARDED_UNARY(tan, RT_FLOATS, rt_tan(x), rt_is_small_angle(x), rt_quick_tan(x))
RT_UNARY(asin, RT_FLOATS, rt_asin(x))
RT_UNARY(acos, RT_FLOATS, rt_acos(x))
RT_UNARY(atan, RT_FLOATS, rt_atan(x))
RT_BINARY(atan2, RT_FLOATS, rt_atan2(x, y))
RT_UNARY(real_angle, RT_FLOATS, x != x ? x : (T)1.5707963267948966 - rt_copysign((T)1.5707963267948966, x))
RT_UNARY(asin_slope, RT_FLOATS, rt_asin_slope(x))
RT_UNARY(acos_slope, RT_FLOATS, -rt_asin_slope(x))
RT_UNARY(atan_slope, RT_FLOATS, 1 / rt_fma(x, x, (T)1))
RT_UNARY(atan_decay, RT_FLOATS, rt_isinf(x) ? 0 : x / rt_fma(x, x, (T)1))
RT_BINARY(hypot, RT_FLOATS, rt_hypot(x, y))
RT_BINARY(direction, RT_FLOATS, rt_direction(x, y))
RT_BINARY(per_radius, RT_FLOATS, y == 0 ? 0 : x / y)

/* Trigonometric functions and their inverses. */
#include <runtime/loops.h>

RT_GUARDED_UNARY(sin, RT_FLOATS, rt_sin(x), rt_is_small_angle(x), rt_quick_sin(x))
RT_GUARDED_UNARY(cos, RT_FLOATS, rt_cos(x), rt_is_small_angle(x), rt_quick_cos(x))
RT_UNARY(asin, RT_FLOATS, rt_asin(x))
RT_UNARY(acos, RT_FLOATS, rt_acos(x))
RT_UNARY(atan, RT_FLOATS, rt_atan(x))

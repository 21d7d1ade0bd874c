/* Powers and roots. */
#include <runtime/loops.h>

RT_UNARY(square, RT_NUMBERS, x * x)
RT_UNARY(reciprocal, RT_FLOATS, 1 / x)
RT_UNARY(sqrt, RT_FLOATS, rt_sqrt(x))
RT_UNARY(rsqrt, RT_FLOATS, 1 / rt_sqrt(x))
RT_BINARY(integer_pow, RT_INTEGERS, y < 0 ? rt_fail(RT_BAD_VALUE) : rt_integer_power(x, y))
RT_UNARY(cube, RT_NUMBERS, x * x * x)
RT_TERNARY(scaled_pow, RT_FLOATS, x == 0 ? 0 : x * rt_pow(y, z))

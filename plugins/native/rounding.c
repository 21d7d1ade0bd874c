/* Rounding, and division that rounds. */
#include <runtime/loops.h>

RT_UNARY(floor, RT_FLOATS, rt_floor(x))
RT_UNARY(ceil, RT_FLOATS, rt_ceil(x))
RT_UNARY(trunc, RT_FLOATS, rt_trunc(x))
RT_UNARY(round, RT_FLOATS, rt_round(x))
RT_UNARY(frac, RT_FLOATS, x - rt_trunc(x))
RT_UNARY(integer_frac, RT_INTEGERS, 0)
RT_BINARY(nextafter, RT_FLOATS, rt_nextafter(x, y))
RT_UNARY(already_whole, RT_BITS, x)

RT_GUARDED_BINARY(floor_divide, RT_FLOATS, rt_floor_divide(x, y),
                  rt_is_small_quotient(x, y), rt_quick_floor_divide(x, y))
RT_GUARDED_BINARY(remainder, RT_FLOATS, rt_remainder(x, y),
                  rt_is_small_quotient(x, y), rt_quick_remainder(x, y))
RT_GUARDED_BINARY(fmod, RT_FLOATS, rt_fmod(x, y), rt_is_small_quotient(x, y), rt_quick_fmod(x, y))

/* Dividing the lowest integer by -1 traps in hardware. */
RT_BINARY(integer_floor_divide, RT_INTEGERS,
          y == 0 ? rt_fail(RT_ZERO_DIVISION)
          : y < 0 && y == (T)-1 ? -x
          : x / y - (x % y != 0 && (x < 0) != (y < 0)))
RT_BINARY(integer_remainder, RT_INTEGERS,
          y == 0 ? rt_fail(RT_ZERO_DIVISION)
          : y < 0 && y == (T)-1 ? 0
          : x % y + (x % y != 0 && (x < 0) != (y < 0) ? y : 0))
RT_BINARY(integer_fmod, RT_INTEGERS, y == 0 ? rt_fail(RT_ZERO_DIVISION) : y < 0 && y == (T)-1 ? 0 : x % y)

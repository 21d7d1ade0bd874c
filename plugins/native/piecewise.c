/* Ops that choose between values. */
#include <runtime/loops.h>

RT_SELECTION(where, RT_REALS, x ? y : z)
RT_SELECTION(complex_where, RT_COMPLEXES, x ? y : z)
RT_ASSOCIATIVE(maximum, RT_REALS, (x > y) | (x != x) ? x : y)
RT_ASSOCIATIVE(minimum, RT_REALS, (x < y) | (x != x) ? x : y)
RT_UNARY(abs, RT_FLOATS, rt_abs(x))
RT_UNARY(integer_abs, RT_BITS, x < 0 ? -x : x)
RT_UNARY(sign, RT_NUMBERS, x > 0 ? 1 : x < 0 ? (T)-1 : x == 0 ? 0 : x)
RT_ASSOCIATIVE(fmax, RT_FLOATS, (x > y) | (y != y) ? x : y)
RT_ASSOCIATIVE(fmin, RT_FLOATS, (x < y) | (y != y) ? x : y)
RT_COMPARISON(not_below, RT_FLOATS, !(x < y))
RT_BINARY(tie_share, RT_FLOATS, x == y ? (T)0.5 : 1)
RT_TERNARY(clip, RT_REALS, (z != z) | (x > z) | (y > z) ? z : (y != y) | (x < y) ? y : x)
RT_UNARY(bounded, RT_FLOATS, rt_bounded(x, (T)attributes[0]))
RT_BINARY(copysign, RT_FLOATS, rt_copysign(x, y))
RT_BINARY(heaviside, RT_FLOATS, x == 0 ? y : x != x ? x : (T)(x > 0))

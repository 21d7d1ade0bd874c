/* Sums, products and quotients. */
#include <runtime/loops.h>

RT_ASSOCIATIVE(add, RT_REALS, x + y)
RT_ASSOCIATIVE(multiply, RT_REALS, x * y)
RT_BINARY(subtract, RT_NUMBERS, x - y)
RT_BINARY(divide, RT_FLOATS, x / y)
RT_UNARY(positive, RT_NUMBERS, x)
RT_UNARY(complex_positive, RT_COMPLEXES, x)
RT_UNARY(negative, RT_NUMBERS, -x)
RT_TERNARY(lerp, RT_FLOATS, z < (T)0.5 ? rt_fma(z, y - x, x) : rt_fma(z - 1, y - x, y))

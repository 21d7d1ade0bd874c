/* Logic on truth values and on bits. */
#include <runtime/loops.h>

RT_ASSOCIATIVE(logical_and, RT_BOOLS, x & y)
RT_ASSOCIATIVE(logical_or, RT_BOOLS, x | y)
RT_ASSOCIATIVE(logical_xor, RT_BOOLS, x ^ y)
RT_UNARY(logical_not, RT_BOOLS, !x)
RT_ASSOCIATIVE(bitwise_and, RT_INTEGERS, x & y)
RT_ASSOCIATIVE(bitwise_or, RT_INTEGERS, x | y)
RT_ASSOCIATIVE(bitwise_xor, RT_INTEGERS, x ^ y)
RT_UNARY(bitwise_invert, RT_INTEGERS, ~x)

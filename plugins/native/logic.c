/* Logic on truth values and on bits. */
#include <runtime/loops.h>

/* One `decisive` element settles a reduction, which then need not look at the rest. */
#define SHORT_CIRCUIT(name, decisive, expression)                                           \
    RT_BINARY(eager_##name, RT_BOOLS, expression)                                           \
    RT_INLINE int name(RT_LOOP_PARAMETERS) {                                                \
        if (strides[2] != 0 || strides[1] != 1 || data[0] != data[2])                       \
            return rt_eager_##name##_rt_bool(data, count, strides, context);                \
        if (*data[0] != decisive && memchr(data[1], decisive, count)) *data[0] = decisive;  \
        return RT_OK;                                                                       \
    }                                                                                       \
    RT_VARIANTS(name)                                                                       \
    static const rt_kernel name##_table[] = {                                               \
        {sizeof(rt_kernel), "??" "->?", RT_LOOPS(name, RT_AVX512), #expression}};           \
    RT_EXPORT(name, name##_table)

SHORT_CIRCUIT(logical_and, 0, x & y)
SHORT_CIRCUIT(logical_or, 1, x | y)
RT_ASSOCIATIVE(logical_xor, RT_BOOLS, x ^ y)
RT_UNARY(logical_not, RT_BOOLS, !x)
RT_ASSOCIATIVE(bitwise_and, RT_INTEGERS, x & y)
RT_ASSOCIATIVE(bitwise_or, RT_INTEGERS, x | y)
RT_ASSOCIATIVE(bitwise_xor, RT_INTEGERS, x ^ y)
RT_UNARY(bitwise_invert, RT_INTEGERS, ~x)
RT_BINARY(left_shift, RT_INTEGERS, (y >= 0) & (y < (T)(8 * sizeof(T))) ? x << y : 0)
RT_BINARY(right_shift, RT_INTEGERS, (y >= 0) & (y < (T)(8 * sizeof(T))) ? x >> y : -(T)(x < 0))

/* What the loss functions need beyond other families' loops. */
#include <runtime/loops.h>

#define INDICES(each, ...) each(int64_t, "l", RT_AVX2, __VA_ARGS__)

RT_BINARY(huber, RT_FLOATS, rt_abs(x) <= y ? (T)0.5 * x * x : y * (rt_abs(x) - (T)0.5 * y))
RT_BINARY(log_loss, RT_FLOATS,
          (y - 1) * (x == 1 ? -100 : rt_log1p(-x)) - y * (rt_abs(x) < (T)3.720075976020836e-44 ? -100 : rt_log(x)))
RT_TERNARY(class_index, INDICES, x == z ? (T)-1 : (x >= 0) & (x < y) ? x : rt_fail(RT_BAD_INDEX))

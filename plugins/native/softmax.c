/* exp(x) in two parts, so that a sum of exponentials can leave out the 1 that would swamp the rest. */
#include <runtime/loops.h>

RT_UNARY(unit_at_zero, RT_FLOATS, x == 0 ? 1 : 0)
RT_UNARY(exp_off_zero, RT_FLOATS, x == 0 ? 0 : rt_exp(x))

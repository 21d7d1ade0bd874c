/* Special functions. */
#include <runtime/loops.h>

RT_UNARY(erf, RT_FLOATS, rt_erf(x))
RT_UNARY(erfc, RT_FLOATS, rt_erfc(x))
RT_UNARY(ndtr, RT_FLOATS, rt_ndtr(x))

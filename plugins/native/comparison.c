/* Comparisons and tests. */
#include <runtime/loops.h>

RT_COMPARISON(equal, RT_REALS, x == y)
RT_COMPARISON(not_equal, RT_REALS, x != y)
RT_COMPARISON(less, RT_REALS, x < y)
RT_COMPARISON(less_equal, RT_REALS, x <= y)
RT_COMPARISON(greater, RT_REALS, x > y)
RT_COMPARISON(greater_equal, RT_REALS, x >= y)
RT_PREDICATE(isnan, RT_FLOATS, x != x)
RT_PREDICATE(isinf, RT_FLOATS, rt_isinf(x))
RT_PREDICATE(isfinite, RT_FLOATS, rt_isfinite(x))
RT_PREDICATE(signbit, RT_FLOATS, rt_copysign((T)1, x) < 0)

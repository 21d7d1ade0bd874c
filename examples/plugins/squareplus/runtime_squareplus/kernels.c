#include <runtime/loops.h>

/* One expression becomes the float32 and float64 loops, for each instruction set, and is also the
 * CUDA expression. It is max(x, 0) plus the rest, because x + sqrt(x * x + b) cancels for x < 0. */
RT_UNARY(squareplus, RT_FLOATS,
         (x > 0 ? x : 0) + (T)(attributes[0] / 2) / (rt_sqrt(x * x + (T)attributes[0]) + rt_abs(x)))

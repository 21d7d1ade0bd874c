/* Random numbers. x is a key, and y a position in that key's stream. */
#include <runtime/loops.h>

#define WORDS(each, ...) each(int64_t, "l", RT_AVX512, __VA_ARGS__)

RT_BINARY(bits, WORDS, (T)rt_threefry(x, y))
RT_BINARY(integer_below, WORDS, (T)rt_integer_below(x, y))
/* Rounded down to a multiple of 1 / attributes[0], so that a narrower dtype cannot round up to 1. */
RT_BINARY_TO_DOUBLE(uniform, WORDS,
                    rt_floor(rt_unit_interval(rt_threefry(x, y)) * attributes[0]) * (1 / attributes[0]))
/* With its lowest bit set, the fraction is never 0 and is symmetric about 1/2. */
RT_GUARDED_BINARY_TO_DOUBLE(normal, WORDS, rt_ndtri(rt_unit_interval(rt_threefry(x, y) | 2048)),
                            rt_is_central(2 * rt_unit_interval(rt_threefry(x, y) | 2048) - 1),
                            rt_quick_ndtri(rt_unit_interval(rt_threefry(x, y) | 2048)))

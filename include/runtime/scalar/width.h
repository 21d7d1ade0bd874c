/* Defines every scalar function for the floating-point type that has RT_WIDTH bits. */

#if RT_WIDTH == 32
#define REAL float
#define BITS unsigned
#define PICK(narrow, wide) (narrow)
#define LIBM(name) name##f
#else
#define REAL double
#define BITS unsigned long long
#define PICK(narrow, wide) (wide)
#define LIBM(name) name
#endif

#define MANTISSA PICK(23, 52)
#define BIAS PICK(127, 1023)
#define TWO_TO(power) RT_LOCAL(from_bits)((BITS)(BIAS + (power)) << MANTISSA)
#define INFINITE TWO_TO(BIAS + 1)
#define NOT_A_NUMBER RT_LOCAL(from_bits)(~(BITS)0 >> 1)
/* Adding this rounds to an integer, and leaves that integer in the low bits of the sum. */
#define ROUNDER ((REAL)1.5 * TWO_TO(MANTISSA))
/* Constants in two parts, whose sum has twice the precision. */
#define LN2 ((REAL)0.6931471805599453)
#define LN2_REST PICK(-1.9046542e-09f, 2.3190468138462996e-17)
#define HALF_TURN ((REAL)3.141592653589793)
#define HALF_TURN_REST PICK(-8.742278e-08f, 1.2246467991473532e-16)
/* Declares `value` as one of the polynomials of coefficients.h, at x. */
#define POLYNOMIAL(value, name, x)                                               \
    const REAL value##_terms[] = {RT_JOIN(RT_##name##_POLYNOMIAL_, RT_WIDTH)};   \
    const REAL value = RT_LOCAL(horner)(x, value##_terms, sizeof(value##_terms) / sizeof(REAL))

#include "basic.h"
#include "division.h"
#include "exponential.h"
#include "trigonometric.h"
#include "normal.h"
#include "gamma.h"

#undef REAL
#undef BITS
#undef PICK
#undef LIBM
#undef MANTISSA
#undef BIAS
#undef TWO_TO
#undef INFINITE
#undef NOT_A_NUMBER
#undef ROUNDER
#undef LN2
#undef LN2_REST
#undef HALF_TURN
#undef HALF_TURN_REST
#undef POLYNOMIAL

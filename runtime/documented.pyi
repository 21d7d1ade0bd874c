# Written by tools/write_stubs.py. Run `make stubs` rather than edit it.

from .core.dispatch import Op

abs: Op
"""The absolute value. Its slope at 0 is 0."""
absolute: Op
"""The absolute value. Its slope at 0 is 0."""
acos: Op
"""The inverse of cos."""
acosh: Op
"""The inverse of cosh."""
add: Op
"""x + y."""
angle: Op
"""The argument of x, from -pi to pi, or in degrees. Its slope at 0 is 0."""
arccos: Op
"""The inverse of cos."""
arccosh: Op
"""The inverse of cosh."""
arcsin: Op
"""The inverse of sin."""
arcsinh: Op
"""The inverse of sinh."""
arctan: Op
"""The inverse of tan."""
arctan2: Op
"""atan2(y, x): the angle of the point (x, y), from -pi to pi. Its slope at the origin is 0."""
arctanh: Op
"""The inverse of tanh."""
asin: Op
"""The inverse of sin."""
asinh: Op
"""The inverse of sinh."""
atan: Op
"""The inverse of tan."""
atan2: Op
"""atan2(y, x): the angle of the point (x, y), from -pi to pi. Its slope at the origin is 0."""
atanh: Op
"""The inverse of tanh."""
bitwise_and: Op
"""x & y."""
bitwise_invert: Op
"""~x."""
bitwise_left_shift: Op
"""x << y. Shifting by the dtype's width or more gives 0."""
bitwise_not: Op
"""~x."""
bitwise_or: Op
"""x | y."""
bitwise_right_shift: Op
"""x >> y, which keeps the sign."""
bitwise_xor: Op
"""x ^ y."""
cbrt: Op
"""The real cube root."""
ceil: Op
"""The smallest whole number that is not below x."""
copysign: Op
"""The size of x with the sign bit of y."""
cos: Op
"""The cosine."""
cosh: Op
"""The hyperbolic cosine."""
deg2rad: Op
"""Degrees as radians."""
degrees: Op
"""Radians as degrees."""
divide: Op
"""x / y. Integers are divided as float64, so a zero divisor gives infinity or NaN."""
equal: Op
"""x == y."""
exp: Op
"""e to the power x."""
exp2: Op
"""2 to the power x."""
expm1: Op
"""exp(x) - 1, accurate near 0."""
fabs: Op
"""The absolute value. Its slope at 0 is 0."""
flatnonzero: Op
"""The indices of the elements that are not 0, as if x were flat."""
floor: Op
"""The largest whole number that is not above x."""
floor_divide: Op
"""x // y, as in Python: the floor of the exact quotient. An integer divisor of 0 raises."""
fmax: Op
"""The larger, ignoring NaN. A tie shares the gradient equally."""
fmin: Op
"""The smaller, ignoring NaN. A tie shares the gradient equally."""
fmod: Op
"""The remainder as in C: it has the sign of x. An integer divisor of 0 raises."""
frac: Op
"""x - trunc(x), which has the sign of x."""
greater: Op
"""x > y."""
greater_equal: Op
"""x >= y."""
heaviside: Op
"""0 for negative x, 1 for positive x, and y at 0."""
hypot: Op
"""sqrt(x**2 + y**2), without overflow. Its slope at the origin is 0."""
invert: Op
"""~x."""
isclose: Op
"""Whether |x - y| <= atol + rtol * |y|. An infinity is close only to itself."""
isfinite: Op
"""Whether x is neither infinite nor NaN."""
isinf: Op
"""Whether x, or either part of a complex x, is infinite."""
isnan: Op
"""Whether x, or either part of a complex x, is NaN."""
left_shift: Op
"""x << y. Shifting by the dtype's width or more gives 0."""
lerp: Op
"""x + t * (y - x), which is exactly x at t = 0 and exactly y at t = 1."""
less: Op
"""x < y."""
less_equal: Op
"""x <= y."""
log: Op
"""The natural logarithm."""
log10: Op
"""The logarithm to base 10."""
log1p: Op
"""log(1 + x), accurate near 0."""
log2: Op
"""The logarithm to base 2."""
logaddexp: Op
"""log(exp(x) + exp(y)), without overflow."""
logaddexp2: Op
"""log2(2**x + 2**y), without overflow."""
logical_and: Op
"""Whether both x and y are nonzero."""
logical_not: Op
"""Whether x is zero."""
logical_or: Op
"""Whether x or y is nonzero."""
logical_xor: Op
"""Whether exactly one of x and y is nonzero."""
maximum: Op
"""The larger, or NaN if either is. A tie shares the gradient equally."""
minimum: Op
"""The smaller, or NaN if either is. A tie shares the gradient equally."""
mod: Op
"""x % y, as in Python: it has the sign of y. An integer divisor of 0 raises."""
multiply: Op
"""x * y."""
nan_to_num: Op
"""x with NaN and the infinities replaced, those by default with the largest finite numbers."""
negative: Op
"""-x."""
not_equal: Op
"""x != y."""
positive: Op
"""+x."""
rad2deg: Op
"""Radians as degrees."""
radians: Op
"""Degrees as radians."""
reciprocal: Op
"""1 / x."""
remainder: Op
"""x % y, as in Python: it has the sign of y. An integer divisor of 0 raises."""
right_shift: Op
"""x >> y, which keeps the sign."""
rint: Op
"""The nearest whole number; of two, the even one."""
rsqrt: Op
"""1 / sqrt(x)."""
sign: Op
"""x / abs(x), and 0 at 0."""
signbit: Op
"""Whether the sign bit is set, as it is in -0.0."""
sin: Op
"""The sine."""
sinc: Op
"""sin(pi * x) / (pi * x), and 1 at 0."""
sinh: Op
"""The hyperbolic sine."""
sqrt: Op
"""The square root."""
square: Op
"""x * x."""
subtract: Op
"""x - y."""
tan: Op
"""The tangent."""
tanh: Op
"""The hyperbolic tangent. Its derivatives stay accurate where it has saturated."""
true_divide: Op
"""x / y. Integers are divided as float64, so a zero divisor gives infinity or NaN."""
trunc: Op
"""x rounded towards 0."""

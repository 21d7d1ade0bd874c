"""Bessel functions. SciPy's ufuncs are the kernels, and so run threaded and fused."""

from scipy import special

from runtime.plugin import Op, elementwise, hookimpl, ops_in

ORDERS = (-3, 3)

# Rules may name their own op, and ops that are defined further down.
jv: Op = elementwise(
    "jv",
    special.jv,
    [None, lambda v, x, out: 0.5 * (jv(v - 1, x) - jv(v + 1, x))],
    domain=[ORDERS, (0.5, 20)],
    doc="The Bessel function of the first kind of order v. It has no derivative by v.",
)
iv: Op = elementwise(
    "iv",
    special.iv,
    [None, lambda v, x, out: 0.5 * (iv(v - 1, x) + iv(v + 1, x))],
    domain=[ORDERS, (0.5, 20)],
    doc="The modified Bessel function of the first kind of order v. It has no derivative by v.",
)
j0 = elementwise(
    "j0",
    special.j0,
    [lambda x, out: -j1(x)],
    domain=(-20, 20),
    cuda="j0(x)",
    doc="jv(0, x), but faster.",
)
j1: Op = elementwise(
    "j1",
    special.j1,
    # The better-known j0(x) - out / x is NaN at 0, as the conformance kit would point out.
    [lambda x, out: 0.5 * (j0(x) - jv(2, x))],
    domain=(-20, 20),
    cuda="j1(x)",
    doc="jv(1, x), but faster.",
)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())

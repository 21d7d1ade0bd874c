"""Elementwise functions and their derivatives against mpmath, in the bulk and far in the tails."""

import itertools
import math

import numpy as np
import pytest
from mpmath import mp

import runtime as rt
from runtime import nn, special


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def softplus(x):
    return mp.log1p(mp.exp(x))


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def ndtri(p):
    start = -mp.sqrt(-2 * mp.log(2 * p)) if p < 0.5 else mp.sqrt(-2 * mp.log(2 - 2 * p))
    return mp.findroot(lambda z: log_ndtr(z) - mp.log(p), start, solver="newton", maxsteps=60)


def between(low, high):
    return lambda rng, dtype: rng.uniform(low, high, 60)


def positive(rng, dtype):
    info = np.finfo(dtype)
    return np.exp(rng.uniform(np.log(info.smallest_subnormal), np.log(info.max) - 1e-3, 60))


def tiny(rng, dtype):
    return np.minimum(positive(rng, dtype), 0.25)


def to_underflow(rng, dtype):
    return np.log(positive(rng, dtype))


def turns(rng, dtype):
    return np.pi / 2 * np.round(10 ** rng.uniform(0, 10, 60))


def near_one(rng, dtype):
    return 1 - np.finfo(dtype).eps ** rng.uniform(0, 1, 60)


BULK, WIDE, UNIT = between(-3, 3), between(-40, 40), between(-1, 1)

# Our function, the truth, the largest error in units of the last place, and where to look.
VALUES = [
    (rt.exp, mp.exp, 1.1, [BULK, to_underflow]),
    (rt.expm1, mp.expm1, 2, [BULK, to_underflow, tiny]),
    (rt.log, mp.log, 1, [between(0.5, 2), positive]),
    (rt.log1p, mp.log1p, 1.6, [UNIT, positive]),
    (rt.exp2, lambda x: 2**x, 1.1, [BULK, lambda *args: np.log2(positive(*args))]),
    (rt.log2, lambda x: mp.log(x, 2), 1.2, [between(0.5, 2), positive]),
    (rt.log10, mp.log10, 1.2, [between(0.5, 2), positive]),
    (rt.sinh, mp.sinh, 2.2, [BULK, WIDE, tiny]),
    (rt.cosh, mp.cosh, 1.5, [BULK, WIDE, tiny]),
    (rt.asinh, mp.asinh, 2, [BULK, positive]),
    (rt.acosh, mp.acosh, 2.5, [between(1, 3), lambda *args: 1 + positive(*args)]),
    (rt.atanh, mp.atanh, 2.2, [UNIT, near_one, tiny]),
    (rt.tan, mp.tan, 3.5, [BULK, turns, positive]),
    (rt.tanh, mp.tanh, 2.6, [UNIT, WIDE, positive]),
    (rt.ops.sech2, lambda x: mp.sech(x) ** 2, 3, [BULK, WIDE]),
    (rt.sin, mp.sin, 2.1, [BULK, turns, positive]),
    (rt.cos, mp.cos, 2.1, [BULK, turns, positive]),
    (rt.asin, mp.asin, 2.5, [UNIT, near_one, tiny]),
    (rt.acos, mp.acos, 1.5, [UNIT, near_one, tiny]),
    (rt.atan, mp.atan, 1.6, [BULK, positive]),
    (nn.sigmoid, sigmoid, 2.5, [BULK, to_underflow]),
    (nn.softplus, softplus, 2, [BULK, to_underflow]),
    (nn.silu, lambda x: x * sigmoid(x), 3.5, [BULK, WIDE]),
    (nn.gelu, lambda x: x * mp.ncdf(x), 6, [BULK, between(-12, 12)]),
    (nn.mish, lambda x: x * mp.tanh(softplus(x)), 4, [BULK, WIDE]),
    (special.gamma, mp.gamma, 6, [between(0, 3), between(-30, 34), between(1e-30, 1e-20)]),
    (special.erf, mp.erf, 1.2, [BULK, tiny]),
    (special.erfc, mp.erfc, 5, [BULK, WIDE]),
    (special.erfinv, mp.erfinv, 3, [UNIT, near_one, tiny]),
    (special.ndtr, mp.ncdf, 5, [BULK, WIDE]),
    (special.ndtri, ndtri, 4, [between(0, 1), tiny]),
    (special.log_ndtr, log_ndtr, 7, [BULK, WIDE]),
    (special.logit, lambda x: mp.log(x / (1 - x)), 2, [between(0, 1), near_one, tiny]),
    (special.gammaln, mp.loggamma, 5, [between(0, 3), between(0, 30), near_one, tiny]),
    (special.digamma, mp.digamma, 4, [between(0, 3), between(1.46, 1.463), between(0, 30)]),
    (special.sinc, mp.sincpi, 3, [BULK, between(-1e4, 1e4), tiny]),
]


def name(value):
    return getattr(value, "__name__", "").strip("<>")


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workdps(40):
        yield


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("row", VALUES, ids=lambda row: name(row[0]))
def test_values_are_within_a_few_units_of_the_last_place(row, dtype):
    function, truth, limit, samplers = row
    rng = np.random.default_rng(0)
    points = np.unique(np.concatenate([draw(rng, dtype) for draw in samplers]).astype(dtype))
    for x, y in zip(points.tolist(), np.asarray(function(points))):
        assert abs(truth(mp.mpf(x)) - float(y)) <= limit * float(np.spacing(abs(y))), x


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_whole_powers_of_the_base_are_exact(dtype):
    info = np.finfo(dtype)
    twos = np.arange(info.minexp - info.nmant, info.maxexp).astype(dtype)
    tens = np.arange(-info.precision, int(np.log10(info.max)) + 1)
    powers = np.ldexp(np.ones_like(twos), twos.astype(int))
    assert rt.exp2(twos).tolist() == powers.tolist() and rt.log2(powers).tolist() == twos.tolist()
    assert rt.log10(np.array([f"1e{k}" for k in tens], dtype)).tolist() == tens.tolist()


def derivative_tensors(function, x, orders):
    """Of orders 1 and up: by nested reverse mode, and by Taylor mode."""
    x, nested, slope = rt.asarray(x), [], function
    for _ in range(orders):
        slope = rt.grad(lambda x, slope=slope: rt.sum(slope(x)))
        nested.append(slope(x))
    _, series = rt.jet(function, (x,), ([rt.ones_like(x)] + [None] * (orders - 1),))
    return nested, series


def derivatives(function, x, orders):
    return np.array(derivative_tensors(function, x, orders))


def tanh_gelu(x):
    return x * sigmoid(mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * x**3))


SATURATING, EDGES = [-42.0, -0.7, 1e-9, 2.0, 42.0], [-1 + 1e-12, 1e-9, 0.4, 1 - 1e-12]
SLOPES = {
    "exp2": (rt.exp2, lambda x: 2**x, [-30.0, 0.3]),
    "expm1": (rt.expm1, mp.expm1, SATURATING),
    "log1p": (rt.log1p, mp.log1p, EDGES),
    "log2": (rt.log2, lambda x: mp.log(x, 2), [1e-20, 3.0]),
    "log10": (rt.log10, mp.log10, [1e-20, 3.0]),
    "sqrt": (rt.sqrt, mp.sqrt, [1e-20, 3.0, 1e20]),
    "rsqrt": (rt.rsqrt, lambda x: 1 / mp.sqrt(x), [1e-20, 3.0, 1e20]),
    "cbrt": (rt.cbrt, mp.cbrt, [1e-20, 3.0]),
    "tan": (rt.tan, mp.tan, [1e-9, 1.57, -4.0]),
    "sin": (rt.sin, mp.sin, [1e-9, 1e15, -4.0]),
    "cosh": (rt.cosh, mp.cosh, SATURATING),
    "tanh": (rt.tanh, mp.tanh, SATURATING),
    "asin": (rt.asin, mp.asin, EDGES),
    "acos": (rt.acos, mp.acos, EDGES),
    "atan": (rt.atan, mp.atan, [-1e30, 1e-9, 2.0]),
    "asinh": (rt.asinh, mp.asinh, [-1e30, 1e-9, 2.0]),
    "acosh": (rt.acosh, mp.acosh, [1 + 1e-12, 2.0, 1e30]),
    "atanh": (rt.atanh, mp.atanh, EDGES),
    "sigmoid": (nn.sigmoid, sigmoid, SATURATING),
    "softplus": (nn.softplus, softplus, SATURATING),
    "logsigmoid": (nn.logsigmoid, lambda x: -softplus(-x), SATURATING),
    "softsign": (nn.softsign, lambda x: x / (1 + abs(x)), [-1e12, 0.3, 1e12]),
    "silu": (nn.silu, lambda x: x * sigmoid(x), SATURATING),
    "mish": (nn.mish, lambda x: x * mp.tanh(softplus(x)), SATURATING),
    "gelu": (nn.gelu, lambda x: x * mp.ncdf(x), [-12.0, 1e-9, 0.7, 12.0]),
    "tanh_gelu": (lambda x: nn.gelu(x, "tanh"), tanh_gelu, [-8.0, 0.7, 8.0]),
    "celu": (lambda x: nn.celu(x, 2.0), lambda x: 2 * mp.expm1(x / 2), [-42.0, -0.1]),
    "erf": (special.erf, mp.erf, [-9.0, 1e-9, 0.3]),
    "erfinv": (special.erfinv, mp.erfinv, EDGES),
    "erfcinv": (special.erfcinv, lambda x: mp.erfinv(1 - x), [1e-12, 1.3]),
    "ndtri": (special.ndtri, lambda x: mp.sqrt(2) * mp.erfinv(2 * x - 1), [1e-20, 0.6]),
    "log_ndtr": (special.log_ndtr, log_ndtr, [-30.0, -2.01, -1.99, 0.5, 9.0]),
    "logit": (special.logit, lambda x: mp.log(x / (1 - x)), [1e-20, 0.3, 1 - 1e-12]),
    "entr": (special.entr, lambda x: -x * mp.log(x), [1e-20, 3.0]),
    "gamma": (special.gamma, mp.gamma, [-7.5, -0.3, 1e-9, 2.5, 100.0]),
    "gammaln": (special.gammaln, lambda x: mp.loggamma(x).real, [-7.5, -0.3, 1e-9, 2.5, 1e6]),
    "sinc": (special.sinc, mp.sincpi, [-1e-9, 0.01, 0.31, 0.33, 1.2, 1000.25]),
}


@pytest.mark.parametrize("case", SLOPES)
def test_four_derivatives_are_relatively_accurate(case):
    function, truth, points = SLOPES[case]
    with mp.workdps(170):
        want = [[float(mp.diff(truth, x, order)) for x in points] for order in range(1, 5)]
    for got in derivatives(function, points, 4):
        np.testing.assert_allclose(got, want, rtol=1e-11)


# Functions that level off or become lines, and how far to the left they are defined.
STRAIGHTENING = {
    **dict.fromkeys(["atan", "asinh", "erf", "gelu", "mish", "silu", "tanh_gelu"], -np.inf),
    **dict.fromkeys(["log_ndtr", "sigmoid", "softplus", "softsign", "tanh"], -np.inf),
    "acosh": 1,
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("case", [*STRAIGHTENING, "ndtr"])
def test_derivatives_reach_their_limits(case, dtype):
    function, truth, _ = SLOPES.get(case, (special.ndtr, mp.ncdf, None))
    far = np.array([1e10, 1e15, 1e20, 1e30, np.finfo(dtype).max, np.inf], dtype)
    for side in (1, -1)[: 2 if STRAIGHTENING.get(case, -1) < 0 else 1]:
        with mp.workdps(200):
            limits = [float(mp.diff(truth, side * 1e10, order)) for order in range(2, 7)]
        x, want = rt.asarray(side * far), np.outer(limits, np.ones(len(far)))
        for found in (
            derivatives(function, x, 6),
            rt.jit(derivative_tensors, None, (0, 2))(function, x, 6),
        ):
            for got in np.array(found):
                np.testing.assert_allclose(got[1:], want, rtol=1e-6, atol=1e-15)


@pytest.mark.parametrize(
    "function", [nn.silu, nn.mish, nn.gelu, nn.hardswish, SLOPES["tanh_gelu"][0]]
)
def test_gated_activations_at_infinity(function):
    x = rt.asarray([-np.inf, np.inf])
    assert function(x).tolist() == [0, np.inf]
    assert rt.grad(lambda x: function(x).sum())(x).tolist() == [0, 1]


def test_gamma_at_integers():
    assert special.gamma(rt.arange(1, 24)).tolist() == [math.factorial(n) for n in range(23)]
    edges = special.gamma(rt.asarray([0.0, -0.0, -3, 172, np.inf, -np.inf, np.nan]))
    np.testing.assert_array_equal(edges, [np.inf, -np.inf, np.nan, np.inf, np.inf, np.nan, np.nan])


def test_tanh_to_the_tenth_order():
    points = [-300.0, -1e-9, 0.3, 2.0, 19.0]
    with mp.workdps(300):
        want = [[float(mp.diff(mp.tanh, x, order)) for x in points] for order in range(1, 11)]
    for got in derivatives(rt.tanh, [*points, np.inf], 10):
        np.testing.assert_allclose(got[:, :-1], want, rtol=1e-12)
        assert not got[:, -1].any()


def test_the_curvature_of_log_ndtr_does_not_cancel():
    for got in derivatives(special.log_ndtr, [-1e4, -1e9], 2):
        np.testing.assert_allclose(got[1], [-1 + 1e-8 - 6e-16, -1], rtol=1e-15)


PAIRS = {
    "divide": (rt.divide, lambda x, y: x / y, [(2.0, -3.0), (1e-40, 3e-40)]),
    "pow": (rt.pow, mp.power, [(1.5, 2.5), (0.3, 0.0), (3.0, 1.0), (0.3, 2.0)]),
    "hypot": (rt.hypot, mp.hypot, [(2.0, -2.0), (1.0, 1e-9), (3e-40, 4e-40)]),
    "atan2": (rt.atan2, mp.atan2, [(2.0, -3.0), (1.0, 1e-9), (3e-40, 4e-40)]),
    "logaddexp": (rt.logaddexp, lambda x, y: y + softplus(x - y), [(1.0, 1.0), (40.0, -2.0)]),
    "logaddexp2": (rt.logaddexp2, lambda x, y: mp.log(2**x + 2**y, 2), [(1.0, 3.0)]),
    "xlogy": (special.xlogy, lambda x, y: x * mp.log(y), [(0.0, 4.0), (2.0, 1e-9)]),
    "xlog1py": (special.xlog1py, lambda x, y: x * mp.log1p(y), [(0.0, 4.0), (2.0, 1e-9)]),
    "rel_entr": (special.rel_entr, lambda x, y: x * mp.log(x / y), [(2.0, 3.0), (1e-30, 1e10)]),
}


@pytest.mark.parametrize("case", PAIRS)
def test_mixed_derivatives_to_the_third_order(case):
    function, truth, points = PAIRS[case]
    for point, order in itertools.product(points, range(4)):
        for path in itertools.product((0, 1), repeat=order):
            slope = function
            for argument in path:
                slope = rt.grad(slope, argument)
            with mp.workdps(200):
                want = float(mp.diff(truth, point, (path.count(0), path.count(1))))
            got = slope(*map(rt.asarray, point)).item()
            assert got == pytest.approx(want, rel=1e-12, abs=1e-100), (point, path)


HOLOMORPHIC = (
    "exp expm1 log log1p log10 sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
)


@pytest.mark.parametrize("function", HOLOMORPHIC.split())
def test_complex_derivatives_in_every_quadrant(function):
    points = [1.5 + 0.5j, -1.5 + 0.5j, -0.3 - 2j, 0.3 - 2j, 1e-9 + 2e-9j]
    z = rt.asarray(points)
    value, series = rt.jet(getattr(rt, function), (z,), ([rt.ones_like(z), None],))
    for order, got in enumerate([value, *series]):
        want = [complex(mp.diff(getattr(mp, function), x, order)) for x in points]
        np.testing.assert_allclose(got, want, rtol=1e-13)


@pytest.mark.parametrize("order", [1, 2, 7, 40])
def test_polygamma(order):
    points = [-20.25, -0.6, 1e-3, 0.9, 11.5, 300.0, 1e6]
    want = [float(mp.psi(order, x)) for x in points]
    np.testing.assert_allclose(special.polygamma(order, rt.asarray(points)), want, rtol=1e-13)

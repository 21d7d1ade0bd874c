"""What elementwise ops return: dtypes, special values, kinks and errors."""

import itertools
import math

import numpy as np
import pytest

import runtime as rt
from runtime import nn, special

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INF, NAN = math.inf, math.nan
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e-40, -1e-40, 800.0, -3e38, INF, -INF, NAN]
UNARY = [
    "abs", "acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "ceil", "cos", "cosh",
    "deg2rad", "exp", "exp2", "expm1", "floor", "isfinite", "isinf", "isnan", "isneginf",
    "isposinf", "log", "log1p", "log2", "log10", "logical_not", "nan_to_num", "negative",
    "positive", "rad2deg", "reciprocal", "round", "sign", "signbit", "sin", "sinh", "sqrt",
    "square", "tan", "tanh", "trunc", "angle", "real", "imag",
]  # fmt: skip
BINARY = [
    "add", "atan2", "copysign", "divide", "equal", "floor_divide", "fmax", "fmin", "fmod",
    "greater", "greater_equal", "heaviside", "hypot", "isclose", "less", "less_equal", "logaddexp",
    "logical_and", "logical_or", "logical_xor", "maximum", "minimum", "multiply", "nextafter",
    "not_equal", "pow", "remainder", "subtract",
]  # fmt: skip
INTEGRAL = [
    "add", "bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_left_shift", "bitwise_right_shift",
    "divide", "floor_divide", "fmax", "fmod", "greater", "less_equal", "maximum", "minimum",
    "multiply", "remainder", "subtract",
]  # fmt: skip
IN_SCIPY = [
    "digamma", "entr", "erf", "erfc", "erfcinv", "erfinv", "expit", "log_expit", "log_ndtr",
    "logit", "ndtr", "ndtri", "rel_entr", "xlog1py", "xlogy",
]  # fmt: skip
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


def assert_matches(got, want, ulps=4, signed_zeros=True):
    got = np.asarray(got)
    if got.dtype.kind != "f":
        np.testing.assert_array_equal(got, want, strict=True)
        return
    info = np.finfo(got.dtype)
    np.testing.assert_allclose(
        got, want, ulps * info.eps, ulps * info.smallest_subnormal, strict=True
    )
    if signed_zeros:
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


def slope(function, *point, by=0, order=1):
    for _ in range(order):
        function = rt.grad(lambda *xs, inner=function: rt.sum(inner(*xs)), by)
    return function(*map(rt.asarray, point)).tolist()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("name", UNARY + BINARY)
def test_special_values_agree_with_numpy(name, dtype):
    x = np.array(SPECIAL).astype(dtype)
    operands = [x] if name in UNARY else [x[:, None].repeat(len(x), 1), x]
    got = getattr(rt, name)(*map(rt.asarray, operands))
    assert_matches(
        got, getattr(np, name)(*operands), signed_zeros=name[-3:] not in ("mum", "max", "min")
    )


@pytest.mark.parametrize("name", IN_SCIPY)
def test_special_values_agree_with_scipy(name):
    reference = getattr(pytest.importorskip("scipy.special"), name)
    x = np.array(SPECIAL)
    operands = [x] if reference.nin == 1 else [x[:, None], x]
    assert_matches(getattr(special, name)(*operands), reference(*operands), 16, signed_zeros=False)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_agree_with_numpy(dtype):
    info = np.iinfo(dtype)
    values = [n for n in (info.min, -7, -2, -1, 0, 1, 2, 7, 64, info.max) if n >= info.min]
    x = np.array(values, dtype)
    for name in INTEGRAL:
        assert_matches(
            getattr(rt, name)(x[:, None], x[x != 0]), getattr(np, name)(x[:, None], x[x != 0])
        )
    for name in ["abs", "bitwise_invert", "negative", "round", "sign", "square"]:
        assert_matches(getattr(rt, name)(x), getattr(np, name)(x))
    assert_matches(rt.floor(x), x)
    assert_matches(rt.pow(x[:, None], x[x >= 0]), x[:, None] ** x[x >= 0])
    assert_matches(rt.clip(x, -(2**70), 5), np.minimum(x, 5))


def test_signed_and_unsigned_integers_compare_exactly():
    assert rt.less(rt.asarray(2**63 - 1), rt.asarray(2**63, dtype=rt.uint64)).item()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["remainder", "floor_divide"])
def test_division_near_multiples_gives_the_bits_of_numpy(name, dtype):
    rng = np.random.default_rng(0)
    y = rng.normal(size=(20, 2000)).astype(dtype)
    x = (y * np.round(rng.normal(size=y.shape) * 10.0 ** np.arange(20)[:, None])).astype(dtype)
    assert_matches(getattr(rt, name)(x, y), getattr(np, name)(x, y), ulps=0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda n: n // 0, ZeroDivisionError, "floor_divide"),
        (lambda n: 5 % n, ZeroDivisionError, "remainder"),
        (lambda n: rt.fmod(5, n), ZeroDivisionError, "fmod"),
        (lambda n: n**-1, ValueError, "pow"),
        (lambda n: (n > 0) - (n > 1), TypeError, "subtract: expected numbers"),
        (lambda n: (n / 2) & 1, TypeError, "bitwise_and: no kernel takes float64"),
        (lambda n: rt.maximum(n * 1j, 1), TypeError, "maximum: no kernel takes complex128"),
        (lambda n: special.polygamma(-1, n), ValueError, "polygamma: the order is -1"),
        (lambda n: nn.gelu(n, "fast"), ValueError, "gelu: approximate is 'fast'"),
    ],
)
def test_bad_input_names_the_op(call, error, message):
    with pytest.raises(error, match=message):
        call(rt.asarray([3, 0, 1]))


@pytest.mark.parametrize("exponent", [*range(-4, 9), 0.5, -0.5, 2.0, 2.5])
def test_a_python_exponent_agrees_with_the_power_rule(exponent):
    x = np.array([0.3, 2.0, -1.5 if exponent % 1 == 0 else 1.5])
    assert (rt.asarray(x, dtype=rt.float32) ** exponent).dtype is rt.float32
    for order in range(1, 5):
        want = math.prod(exponent - k for k in range(order)) * x ** (exponent - order)
        np.testing.assert_allclose(slope(lambda x: x**exponent, x, order=order), want, rtol=1e-14)


@pytest.mark.parametrize("x", [0.0, 1e-200])
def test_exhausted_powers_stay_zero(x):
    for exponent, order in itertools.product(range(9), range(1, 6)):
        want = pytest.approx(math.perm(exponent, order) * x ** max(exponent - order, 0), abs=0)
        assert slope(lambda x, n=exponent: x**n, x, order=order) == want
        assert slope(rt.pow, x, float(exponent), order=order) == want
    assert slope(rt.pow, 0.0, 1.5, by=1, order=3) == 0


@pytest.mark.parametrize(
    ("function", "point", "slopes"),
    [
        (rt.abs, [-0.0], [0]),
        (nn.relu, [0.0], [0]),
        (nn.relu6, [6.0], [0]),
        (nn.leaky_relu, [0.0], [0.01]),
        (nn.hardswish, [3.0], [1]),
        (rt.maximum, [2.0, 2.0], [0.5, 0.5]),
        (rt.minimum, [INF, INF], [0.5, 0.5]),
        (rt.minimum, [1.0, 2.0], [1, 0]),
        (rt.fmax, [NAN, 2.0], [0, 1]),
        (rt.fmin, [2.0, NAN], [1, 0]),
        (rt.clip, [1.0, 1.0, 2.0], [1, 0, 0]),
        (rt.clip, [2.0, 1.0, 2.0], [1, 0, 0]),
        (rt.clip, [0.0, 1.0, 1.0], [0, 1, 0]),
        (rt.clip, [0.0, 2.0, 1.0], [0, 0, 1]),
        (rt.clip, [1.0, 2.0, 1.0], [1, 0, 0]),
        (rt.hypot, [0.0, 0.0], [0, 0]),
        (rt.hypot, [-INF, 1.0], [-1, 0]),
        (rt.atan2, [0.0, 0.0], [0, 0]),
        (rt.logaddexp, [-INF, -INF], [0.5, 0.5]),
        (rt.logaddexp, [3.0, -INF], [1, 0]),
        (rt.heaviside, [0.0, 0.3], [0, 1]),
        (rt.copysign, [2.0, -0.0], [-1, 0]),
        (rt.remainder, [1.0, 0.1], [1, -9]),
        (rt.fmod, [-1.0, 0.1], [1, 9]),
        (rt.lerp, [1.0, 5.0, 0.25], [0.75, 0.25, 4]),
        (special.xlogy, [0.0, 0.0], [-INF, 0]),
    ],
)
def test_slopes_at_kinks_and_limits(function, point, slopes):
    assert [slope(function, *point, by=i) for i in range(len(point))] == slopes


@pytest.mark.parametrize(
    "choose",
    [lambda y: rt.fmax(y, 1), lambda y: rt.clip(y, 1, 2), nn.relu, lambda y: rt.maximum(0, y)],
)
@pytest.mark.parametrize("order", [1, 2, 3])
def test_what_is_not_chosen_contributes_zero(choose, order):
    assert slope(lambda x: choose(rt.log(x)), 0.0, order=order) == 0


@pytest.mark.parametrize(
    "name",
    [
        "sigmoid",
        "softplus",
        "logsigmoid",
        "silu",
        "gelu",
        "mish",
        "elu",
        "selu",
        "softsign",
        "tanh",
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_saturated_activations_have_no_curvature(name, dtype):
    x = np.array([-1e30, -3e16, 3e16, 1e30], dtype)
    for order in (2, 3):
        np.testing.assert_allclose(slope(getattr(nn, name), x, order=order), 0, atol=1e-40)


def test_halves_are_rounded_once():
    x = np.linspace(-4, 4, 1001).astype("float16")
    for function in (nn.mish, nn.selu, nn.hardswish, rt.deg2rad, lambda x: rt.asarray(x) ** 5):
        assert_matches(function(x), np.asarray(function(x.astype("float32"))).astype("float16"), 1)
    assert rt.nextafter(rt.asarray(1.0, dtype=rt.bfloat16), 2.0).item() == 1 + 2**-7


def test_round_to_decimals():
    x = np.array([-1234.5678, 0.125, 25.0, 35.0])
    for decimals in (-2, -1, 0, 2):
        assert_matches(rt.round(x, decimals), np.round(x, decimals), ulps=0)
        assert_matches(rt.round(x.astype(int), decimals), np.round(x.astype(int), decimals))
    assert rt.round(rt.asarray([1e308, 0.1]), 5).tolist() == [1e308, 0.1]


@pytest.mark.parametrize(
    ("function", "gradient"),
    [
        (rt.real, lambda z: 1),
        (rt.imag, lambda z: 1j),
        (rt.abs, lambda z: z / abs(z)),
        (rt.angle, lambda z: 1j * z / abs(z) ** 2),
        (lambda z: rt.imag(rt.conj(z) * 2j), lambda z: 2),
        (lambda z: rt.real(rt.sign(z)), lambda z: -1j * z * z.imag / abs(z) ** 3),
        (lambda z: rt.where(z.real > 0, z * z, 0).real, lambda z: 2 * z.conj() * (z.real > 0)),
    ],
)
def test_gradients_of_real_functions_of_complex_numbers(function, gradient):
    z, direction = np.array([3 + 4j, -1 + 0.5j]), np.array([0.3 - 2j, 1j])
    np.testing.assert_allclose(slope(function, z), gradient(z), rtol=1e-14)
    _, tangent = rt.jvp(function, (rt.asarray(z),), (rt.asarray(direction),))
    np.testing.assert_allclose(
        tangent, (gradient(z) * direction.conj()).real, rtol=1e-14, atol=1e-16
    )


def test_a_mask_passes_through_the_parts_of_a_complex_number():
    assert slope(lambda z: rt.where(z.imag > 0, abs(rt.log(z).conj()), z.imag), 0j) == 1j


@pytest.mark.parametrize(
    ("function", "z", "want"),
    [
        (rt.expm1, complex(INF, 0), complex(INF, 0)),
        (rt.expm1, complex(-INF, NAN), -1),
        (rt.expm1, complex(NAN, 0), complex(NAN, 0)),
        (rt.tanh, complex(INF, 2), 1),
        (rt.sign, 0j, 0),
        (rt.sign, complex(0, NAN), complex(NAN, NAN)),
        (rt.abs, complex(NAN, -INF), INF),
    ],
)
def test_complex_special_cases(function, z, want):
    got, want = complex(function(rt.asarray(z))), complex(want)
    assert repr(got) == repr(want)


@pytest.mark.parametrize("identity", [rt.positive, rt.floor, rt.round, rt.real, rt.conj])
def test_an_identity_copies_only_memory_that_others_may_write(identity):
    data = np.arange(100)
    x = rt.asarray(data)
    y, of_shared = identity(x), identity(rt.from_dlpack(data))
    assert np.shares_memory(np.asarray(x), np.asarray(y))
    y += 1
    assert x.tolist() == list(range(100)) and y.tolist() == list(range(1, 101))
    data[:] = 0
    assert identity in (rt.real, rt.conj) or of_shared.tolist() == list(range(100))


@pytest.mark.parametrize("shape", [(1, 1_500_000), (300, 5000), (5000, 3)])
@pytest.mark.parametrize("position", [0, 4097, -1, None])
def test_any_and_all_find_a_single_element(shape, position):
    mask = np.zeros(shape, bool)
    if position is not None:
        mask.flat[position] = True
    for data in (mask, mask.T, mask[:, ::-1]):
        for axis in (None, 0, 1):
            x = rt.from_dlpack(data)
            np.testing.assert_array_equal(rt.any(x, axis), data.any(axis))
            np.testing.assert_array_equal(rt.all(~x, axis), ~data.any(axis))


def test_the_angle_of_a_real_number():
    x = np.array([0.0, -0.0, 2, -2, np.inf, -np.inf, np.nan])
    np.testing.assert_array_equal(rt.angle(x), np.angle(x))

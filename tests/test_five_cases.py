"""Five derivatives that frameworks have got wrong, eager and compiled, against closed forms."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose, assert_array_equal

import runtime as rt


@pytest.fixture(params=["eager", "jit", "trace"])
def run(request):
    """Calls a function on tensors: as it is, compiled, or as a decomposed program."""

    def call(f, *arrays):
        tensors = [rt.asarray(x) for x in arrays]
        if request.param == "trace":
            f = rt.trace(f, *[rt.Spec((None,) * x.ndim, x.dtype) for x in tensors]).decompose()
        return (rt.jit(f) if request.param == "jit" else f)(*tensors)

    return call


def leaf(x):
    return x.detach().requires_grad_()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("repeats", [1, 9000])
def test_the_gradient_of_abs_is_sign(run, dtype, repeats):
    tiny = np.finfo(dtype).smallest_subnormal
    x = np.tile(np.array([-np.inf, -2, -tiny, -0.0, 0, tiny, 3, np.inf], dtype), repeats)

    def slopes(x):
        first = rt.grad(lambda x: abs(x).sum())
        taped = leaf(x)
        return (
            first(x),
            rt.autograd.grad(abs(taped).sum(), taped)[0],
            rt.jvp(abs, (x,), (rt.ones_like(x),))[1],
            rt.grad(lambda x: first(x).sum())(x),
        )

    *found, second = run(slopes, x)
    for slope in found:
        assert_array_equal(np.asarray(slope), np.sign(x), strict=True)
    assert not np.asarray(second).any()


def tanh_derivative(x, order):
    """Each derivative is a polynomial in tanh."""
    polynomial = Polynomial([0, 1])
    for _ in range(order):
        polynomial = polynomial.deriv() * Polynomial([1, 0, -1])
    return polynomial(np.tanh(x))


@pytest.mark.parametrize("size", [7, 70_000])
def test_tanh_to_the_sixth_derivative(run, size):
    x = np.concatenate([np.linspace(-4, 4, size), [-np.inf, np.inf, 800]])

    def by_transform(x):
        f, found = rt.tanh, []
        for _ in range(6):
            f = rt.grad(lambda x, f=f: f(x).sum())
            found.append(f(x))
        return found

    def by_tape(x):
        x = leaf(x)
        found = [rt.tanh(x)]
        for _ in range(6):
            found += rt.autograd.grad(found[-1].sum(), x, create_graph=True)
        return [y.detach() for y in found[1:]]

    for derivatives in (by_transform, by_tape):
        for order, got in enumerate(run(derivatives, x), 1):
            assert_allclose(got, tanh_derivative(x, order), rtol=1e-11, atol=1e-12)


def subsets(count):
    sizes = range(1, count + 1)
    return [each for size in sizes for each in itertools.combinations(range(count), size)]


@pytest.mark.parametrize("present", subsets(2))
@pytest.mark.parametrize("wanted", subsets(3))
@pytest.mark.parametrize("order", [3, 6])
def test_tanh_with_any_cotangents_absent_and_any_gradients_wanted(run, order, present, wanted):
    x, g, h, *seeds = np.random.default_rng(0).normal(size=(5, 6))
    x[:2] = np.inf, -np.inf
    low, middle, high = (tanh_derivative(x, order - k) for k in (2, 1, 0))
    # The outputs are h g middle and h low; a row holds one's partials by x, g and h.
    partials = [(h * g * high, h * middle, g * middle), (h * middle, 0, low)]

    def gradients(*values):
        inputs = [leaf(value) for value in values[:3]]
        x, g, h = inputs
        y = rt.tanh(x)
        for _ in range(order - 3):
            (y,) = rt.autograd.grad(y.sum(), x, create_graph=True)
        (y,) = rt.autograd.grad(y, x, g, create_graph=True)
        outputs = rt.autograd.grad(y, [x, g], h, create_graph=True)
        return rt.autograd.grad(
            [outputs[i] for i in present],
            [inputs[i] for i in wanted],
            [values[3 + i] for i in present],
            materialize_grads=True,
        )

    for i, got in zip(wanted, run(gradients, x, g, h, *seeds), strict=True):
        want = sum(seeds[j] * partials[j][i] for j in present)
        assert_allclose(got, want, rtol=1e-11, atol=1e-12)


def test_an_absent_cotangent_is_a_true_zero_beside_infinite_inputs(run):
    def double_backward(x, g, h):
        return rt.vjp(lambda x, g: rt.vjp(rt.tanh, x)[1](g)[0], x, g)[1](h)

    def pull(x, g, h, seed):
        return rt.vjp(double_backward, x, g, h)[1]((None, seed))

    x, g = np.array([0.5, -1, np.inf]), np.array([np.inf, -np.inf, np.inf])
    by_x, by_g, by_h = run(pull, x, g, np.full(3, 2.0), np.full(3, 3.0))
    assert_allclose(by_x, 6 * tanh_derivative(x, 2))
    assert_array_equal(by_g, np.zeros(3))
    assert_allclose(by_h, 3 * tanh_derivative(x, 1))


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 2e-6), ("float64", 1e-14)])
@pytest.mark.parametrize("size", [9, 70_000])
def test_the_double_gradient_of_acos(run, dtype, rtol, size):
    x = np.linspace(-0.999, 0.999, size, dtype=dtype)
    g, h = np.random.default_rng(0).uniform(1, 2, (2, size)).astype(dtype)

    def by_tape(x, g, h):
        x, g = leaf(x), leaf(g)
        (slope,) = rt.autograd.grad(rt.acos(x), x, g, create_graph=True)
        return rt.autograd.grad(slope, [x, g], h)

    def by_transform(x, g, h):
        return rt.vjp(lambda x, g: rt.vjp(rt.acos, x)[1](g)[0], x, g)[1](h)

    gap = (1 - x.astype(float)) * (1 + x.astype(float))
    for double_gradient in (by_tape, by_transform):
        by_x, by_g = run(double_gradient, x, g, h)
        assert_allclose(by_x, -(gap**-1.5) * x * g * h, rtol=rtol)
        assert_allclose(by_g, -(gap**-0.5) * h, rtol=rtol)


def with_specs(mode, f, *shapes):
    specs = [rt.Spec(shape, "float64") for shape in shapes]
    return f if mode == "eager" else rt.jit(f, specs) if mode == "jit" else rt.trace(f, *specs)


MODES = pytest.mark.parametrize("mode", ["eager", "jit", "trace"])


@MODES
@pytest.mark.parametrize("axis", [1, -1])
@pytest.mark.parametrize("traced", [(None, None, 40), (None, None, None), (None, 200, None)])
def test_concat_and_split_with_unknown_sizes(mode, axis, traced):
    def loss(x):
        sections = rt.split(rt.concat([x, 2 * x + 1], axis), 10, axis)
        return sum((i + 1) * (part * part).sum() for i, part in enumerate(sections))

    gradient = with_specs(mode, rt.grad(loss), traced)
    for sizes in [(30, 200, 40), (3, 15, 5), (1, 5, 10), (0, 10, 20), (2, 0, 0), (30, 200, 40)]:
        x = np.random.default_rng(0).normal(size=[k or n for k, n in zip(traced, sizes)])
        weights = np.repeat(np.arange(1, 11), x.shape[axis] // 5).reshape(2, -1)
        first, second = weights[..., None] if axis == 1 else weights
        assert_allclose(gradient(x), 2 * first * x + 4 * second * (2 * x + 1), atol=1e-12)
    assert mode != "jit" or gradient.trace_count == 1


@MODES
@pytest.mark.parametrize("axis", [1, -1])
def test_concat_of_unequal_inputs_of_which_the_later_are_unknown(mode, axis):
    def shape(size):
        return (2, size, 3) if axis == 1 else (2, 3, size)

    def gradients(a, b, c, w):
        return rt.grad(lambda *parts: (rt.concat(parts, axis) ** 2 * w).sum(), (0, 1, 2))(a, b, c)

    compiled = with_specs(mode, gradients, shape(4), *[shape(None)] * 3)
    for sizes in [(2, 7), (0, 1), (1, 0), (0, 0), (1, 1), (5, 3)]:
        rng = np.random.default_rng(0)
        *parts, w = [rng.normal(size=shape(n)) for n in (4, *sizes, 4 + sum(sizes))]
        weights = np.split(w, [4, 4 + sizes[0]], axis)
        for got, part, weight in zip(compiled(*parts, w), parts, weights, strict=True):
            assert_allclose(np.asarray(got), 2 * part * weight, strict=True)
    assert mode != "jit" or compiled.trace_count == 1


@MODES
def test_an_unknown_size_that_turns_out_to_broadcast(mode):
    def loss(x, y):
        left, right = rt.split(rt.concat([x * y, x + y], -1), 2, -1)
        return left.sum() + 3 * right.sum()

    compiled = with_specs(mode, rt.grad(loss, (0, 1)), (None, None), (None, None))
    for shapes in [((4, 5), (4, 5)), ((4, 5), (1, 5)), ((4, 1), (1, 5)), ((1, 1), (4, 5))]:
        x, y = (np.random.default_rng(i).normal(size=shape) for i, shape in enumerate(shapes))
        for got, own, other in zip(compiled(x, y), (x, y), (y, x)):
            stretched = tuple(i for i in (0, 1) if own.shape[i] == 1)
            want = np.broadcast_to(other + 3, (4, 5)).sum(stretched, keepdims=True)
            assert_allclose(np.asarray(got), want, strict=True)
    assert mode != "jit" or compiled.trace_count == 1


def in_place(x, y):
    x = +x
    x %= y
    return x


def remainder_gradients(remainder, way):
    def by_tape(x, y, g):
        x, y = leaf(x), leaf(y)
        return rt.autograd.grad(remainder(x, y), [x, y], g)

    return by_tape if way == "tape" else lambda x, y, g: rt.vjp(remainder, x, y)[1](g)


SPELLINGS = pytest.mark.parametrize("remainder", [rt.remainder, in_place])
WAYS = pytest.mark.parametrize("way", ["tape", "vjp"])


@SPELLINGS
@WAYS
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int32", "int64"])
def test_the_gradient_of_remainder(run, remainder, way, dtype):
    # Small whole numbers and their halves, with every pair of signs: each dtype holds all exactly.
    unit = 1 if "int" in dtype else 0.5
    x = np.array([7, -7, 6, -6, 0, 11, -1, 4]).reshape(2, 1, 4, 1) * unit
    y = np.array([2, -2, 3, -3, 5, -5, 7, -7, 4, -4, 6, -6, 9, -9, 8]).reshape(1, 3, 1, 5) * unit
    g = np.random.default_rng(0).integers(-2, 3, (2, 3, 4, 5))

    def broadcasting(x, y):
        shape = (x.shape[0], y.shape[1], x.shape[2], y.shape[3])
        return remainder(rt.broadcast_to(x, shape) if remainder is in_place else x, y)

    inputs = [rt.asarray(each).astype(dtype) for each in (x, y, g)]
    by_x, by_y = run(remainder_gradients(broadcasting, way), *inputs)
    assert by_x.dtype == by_y.dtype == getattr(rt, dtype)
    assert by_x.astype(rt.float64).tolist() == g.sum((1, 3), keepdims=True).tolist()
    assert by_y.astype(rt.float64).tolist() == (-g * (x // y)).sum((0, 2), keepdims=True).tolist()


@SPELLINGS
@WAYS
@pytest.mark.parametrize(
    ("x", "y", "quotient"),
    [(1.0, 0.1, 9), (-1.0, 0.1, -10), (2**62 + 1, 3, (2**62 + 1) // 3), (-(2**53) - 1, 1, None)],
)
def test_the_quotient_is_that_of_the_forward_pass(run, remainder, way, x, y, quotient):
    exact = math.floor(Fraction(x) / Fraction(y))
    assert quotient in (None, exact)
    by_x, by_y = run(remainder_gradients(remainder, way), [x], [y], [type(x)(1)])
    assert (by_x.item(), by_y.item()) == (1, -exact)

"""A replayed function gives what its Python would."""

import contextlib
import pickle

import numpy as np
import pytest

import runtime as rt
from runtime.core.tensor import contents
from runtime.plugin import fused, replayed


def test_python_runs_twice_for_each_kind_of_call():
    calls = []

    @replayed
    def scaled(x, factor):
        calls.append(factor)
        return x * factor, x.detach()

    for factor, dtype in [(1, rt.int64), (1.0, rt.float64), (True, rt.int64)]:
        for i in range(5):
            product, same = scaled(rt.asarray([i]), factor)
            assert (product.dtype, product.item(), same.item()) == (dtype, i, i)
    assert len(calls) == 6


def test_a_script_records_derivatives_and_stops_them():
    f = replayed(lambda x: (x * x.detach()).sum())
    for value in (1.0, 2.0, 3.0, 4.0):
        assert rt.grad(f)(rt.asarray([value])).tolist() == [value]


def test_a_tensor_that_is_read_as_a_number_is_read_every_time():
    x = rt.arange(12).reshape(6, 2)
    for n in range(1, 6):
        assert rt.arange(rt.asarray(n)).shape == (n,)
        assert x[: rt.asarray(n), [0]].shape == (n, 1)
        assert rt.segment_sum(rt.ones(1), rt.asarray([n])).shape == (n + 1,)


def test_results_share_no_handle_with_inputs_and_no_memory_with_constants():
    x = rt.ones(100)
    for _ in range(4):
        y = rt.ravel(x)
        y += 1
        assert x.sum().item() == 100
    made = [rt.zeros(100) for _ in range(4)]
    assert len({np.asarray(each).ctypes.data for each in made}) == 4


def test_it_stands_for_its_function():
    assert pickle.loads(pickle.dumps(rt.reshape)) is rt.reshape
    assert rt.reshape.__name__ == "reshape" and "another shape" in rt.reshape.__doc__
    with pytest.raises(TypeError, match="shape"):
        rt.reshape(rt.ones(1))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    "name", ["selu", "celu", "mish", "hardswish", "hardtanh", "softshrink", "leaky_relu"]
)
def test_an_elementwise_script_keeps_its_bits_once_it_is_fused(name, dtype):
    data = np.random.default_rng(0).normal(0, 3, (300, 500))
    data[0, :4] = np.nan, np.inf, -np.inf, -0.0
    f, x = getattr(rt.nn, name), rt.asarray(data.astype(dtype)).T
    first, slope = np.asarray(f(x)), rt.grad(lambda x: f(x).sum())
    first_slope = np.asarray(slope(x))
    for _ in range(40):
        last = np.asarray(f(x))
    np.testing.assert_array_equal(last, first)
    assert np.array_equal(np.signbit(last[first == 0]), np.signbit(first[first == 0]))
    np.testing.assert_array_equal(slope(x), first_slope)


LARGE = np.random.default_rng(0).normal(size=(2, 1100, 1000))


def softmax_and_its_vjp(x, g):
    shares = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    return shares, shares * (g - (g * shares).sum(1, keepdims=True))


def test_a_fused_function_is_one_op_on_large_operands():
    f = fused(lambda x: rt.exp(x) / rt.exp(x).sum(1, keepdims=True))
    for data, name in [(LARGE, "jit"), (LARGE[:, :9], "divide")]:
        x, g = rt.asarray(data[0], requires_grad=True), rt.asarray(data[1])
        y = f(x)
        assert contents(y)[1].op.name == name
        y.backward(g)
        for got, want in zip((y.detach(), x.grad), softmax_and_its_vjp(*data)):
            np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("wrap", [lambda f: f, replayed, fused])
def test_a_fused_function_gives_the_same_bits_at_every_call(wrap):
    f = wrap(lambda x, y: rt.nn.huber_loss(x, y) * 2)
    x, y = rt.asarray(LARGE.astype("float32"))
    found = {f(x, y).item() for _ in range(4)} | {rt.value_and_grad(f)(x, y)[0].item()}
    size = abs(LARGE[0] - LARGE[1])
    assert len(found) == 1
    assert found.pop() == pytest.approx(np.where(size < 1, size**2, 2 * size - 1).mean(), rel=1e-6)


def test_a_fused_function_takes_part_in_every_transform():
    x, t = rt.asarray(LARGE)
    f, slope = rt.nn.elu, np.where(LARGE[0] > 0, 1, np.exp(LARGE[0]))
    curvature = np.where(LARGE[0] > 0, 0, slope)
    first = rt.grad(lambda x: f(x).sum())
    np.testing.assert_allclose(rt.jvp(f, (x,), (t,))[1], slope * LARGE[1])
    np.testing.assert_allclose(rt.grad(lambda x: first(x).sum())(x), curvature)
    np.testing.assert_allclose(rt.jet(f, (x,), ([t, None],))[1][1], curvature * LARGE[1] ** 2)
    np.testing.assert_allclose(rt.vmap(first)(x[None])[0], slope)
    with pytest.raises(ValueError, match="huber_loss: delta must be positive"):
        rt.nn.huber_loss(x, t, delta=-1.0)


def test_a_tensor_from_outside_is_read_every_time():
    w = rt.ones(3)
    f = replayed(lambda x: x * w)
    for i in range(1, 5):
        assert f(rt.ones(3)).tolist() == [i] * 3
        w += 1


def test_large_constants_are_computed_by_the_script_and_not_kept():
    calls = []

    @replayed
    def ramp(n):
        calls.append(n)
        return rt.arange(n) * (rt.asarray(1.0) + 1)

    made = [ramp(50_000) for _ in range(4)]
    assert len(calls) == 2 and len({np.asarray(each).ctypes.data for each in made}) == 4
    np.testing.assert_array_equal(made[-1], np.arange(50_000) * 2.0)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: rt.linspace(-1, 7, x.size, dtype=x.dtype),
        lambda x: rt.arange(0.1, 9000, 0.3, dtype=x.dtype),
        lambda x: rt.tril(x, 1),
        lambda x: rt.roll(x, (1, 2), (0, 1)),
        lambda x: rt.random.default_rng(0).normal(1, 3, x.shape, x.dtype),
    ],
)
def test_moves_and_ranges_keep_their_bits_once_they_are_fused(make):
    x = rt.asarray(np.random.default_rng(0).normal(size=(300, 200)), rt.float32).T
    first = np.asarray(make(x))
    for _ in range(200):
        last = np.asarray(make(x))
    assert last.tobytes() == first.tobytes()


def test_a_result_that_is_not_all_tensors_has_no_script():
    function = replayed(lambda x: (None, x + 1))
    for _ in range(3):
        absent, y = function(rt.zeros(2))
        assert absent is None and y.tolist() == [1, 1]


def test_a_fused_function_does_not_depend_on_how_it_was_first_called():
    found = []
    for tracked, mode in [(True, rt.no_grad), (True, contextlib.nullcontext), (False, rt.no_grad)]:
        f = fused(lambda x: rt.nn.log_softmax(x) * 2)
        with mode():
            found.append(f(rt.asarray(LARGE[0], requires_grad=tracked)).detach())
        x = rt.asarray(LARGE[0], requires_grad=True)
        f(x)[:, 0].sum().backward()
        np.testing.assert_allclose(x.grad[:, 1:], -2 * softmax_and_its_vjp(*LARGE)[0][:, 1:])
    assert all(rt.array_equal(found[0], each) for each in found)

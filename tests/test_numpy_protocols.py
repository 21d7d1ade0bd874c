"""NumPy's functions and operators on tensors give tensors, or refuse to cut a gradient."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import runtime as rt
from runtime.plugin import elementwise, register

X = np.array([[0.2, 0.7, 0.4], [0.9, 0.1, 0.6]])
UFUNCS = sorted(
    {value for value in vars(np).values() if isinstance(value, np.ufunc) and not value.signature},
    key=lambda ufunc: ufunc.__name__,
)


def numerical_gradient(f, x, step=1e-6):
    basis = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(f(x + e) - f(x - e)) / (2 * step) for e in basis], x.shape)


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_every_ufunc_gives_numpys_values(ufunc):
    for data in (X, np.array([[3, 1, 2], [1, 4, 2]])):
        operands = [data, data[::-1]][: ufunc.nin]
        with np.errstate(all="ignore"):
            try:
                expected = ufunc(*operands)
            except TypeError:
                continue
            found = ufunc(rt.asarray(data), *operands[1:])
        assert_allclose(np.asarray(found), expected, rtol=1e-14)
        assert np.asarray(found).dtype == np.asarray(expected).dtype
        break  # integers are for the ufuncs that take no floats


@pytest.mark.parametrize(
    "f",
    [
        np.sin,
        np.abs,
        special.erf,
        special.gammaln,
        lambda x: X + x,
        lambda x: X / x,
        lambda x: X**x,
        lambda x: X.T @ x,
        lambda x: np.float64(3) * x,
        lambda x: np.arctan2(X.T.reshape(2, 3), x),
        lambda x: np.multiply.outer(x, x[0]),
        np.add.reduce,
        lambda x: np.maximum.reduce(x, axis=1, keepdims=True),
        lambda x: np.sum(x, 1),
        lambda x: np.mean(x, axis=0, out=None, keepdims=True),
        np.amax,
        lambda x: np.clip(x, 0.3, 0.8),
        lambda x: np.clip(x, a_min=None, a_max=0.8),
        lambda x: np.where(X > 0.5, x, 0),
        lambda x: np.concatenate([X, x], 1),
        lambda x: np.stack((x, X), axis=-1),
        lambda x: np.reshape(x, (3, 2)),
        np.transpose,
        np.trace,
        lambda x: np.cross(x, X[::-1]),
        lambda x: np.std(x, axis=1, ddof=1),
        lambda x: np.sort(x, axis=None),
        lambda x: np.take(x, [1, 5]),
        lambda x: np.nan_to_num(x, nan=1.0),
        lambda x: np.einsum("ij,kj", x, X),
        lambda x: np.linalg.norm(x, 1, 0),
        lambda x: np.linalg.solve(x[:, :2], X[:, 2]),
        lambda x: np.fft.rfft(x).real,
    ],
)
def test_the_result_is_a_tensor_with_the_right_gradient(f):
    def loss(x):
        return np.sum(np.cos(f(x)))

    result = f(rt.asarray(X))
    assert isinstance(result, rt.Tensor)
    assert_allclose(np.asarray(result), f(X), rtol=1e-13)
    leaf = rt.asarray(X, requires_grad=True)
    loss(leaf).backward()
    for gradient in (leaf.grad, rt.grad(loss)(rt.asarray(X))):
        assert_allclose(np.asarray(gradient), numerical_gradient(loss, X), atol=1e-7)


def test_comparisons_with_an_array_on_the_left():
    found = operator.lt(X, rt.asarray(0.5))
    assert isinstance(found, rt.Tensor)
    assert_array_equal(np.asarray(found), X < 0.5)


def test_a_registered_op_serves_its_ufunc():
    with pytest.raises(TypeError, match="detach"):
        rt.grad(special.dawsn)(rt.asarray(0.5))
    register(elementwise("dawson_of_numpy_test", special.dawsn, [lambda x, out: 1 - 2 * x * out]))
    assert float(rt.grad(special.dawsn)(rt.asarray(0.5))) == pytest.approx(1 - special.dawsn(0.5))


def test_out_updates_only_that_handle():
    def f(x):
        earlier = x[0]
        assert np.multiply(x, x, out=x) is x
        return x.sum() + earlier.sum()

    assert_allclose(np.asarray(rt.grad(f)(rt.asarray(X))), 2 * X + [[1], [0]])
    with pytest.raises(TypeError, match="int64"):
        np.sin(rt.asarray(X), out=rt.zeros((2, 3), rt.int64))


def assign_element(x):
    np.zeros(2)[0] = x[0, 0]


def assign_all(x):
    np.zeros((2, 3))[:] = x


@pytest.mark.parametrize(
    "route",
    [
        np.asarray,
        np.array,
        np.ascontiguousarray,
        lambda x: np.array([x[0, 0], x[0, 1]]),
        lambda x: np.float64(x[0, 0]),
        lambda x: operator.iadd(X.copy(), x),
        lambda x: X.T.dot(x),
        lambda x: np.add(x, 1, where=X > 0.5, out=X.copy()),
        lambda x: np.sum(x, where=X > 0.5, initial=2),
        np.unwrap,
        np.vectorize(abs),
        lambda x: special.struve(0, x),
        assign_element,
        assign_all,
    ],
)
def test_no_route_cuts_a_gradient_in_silence(route):
    with pytest.raises((TypeError, ValueError)) as caught:
        rt.grad(route)(rt.asarray(X))
    assert "detach" in f"{caught.value} {caught.value.__cause__}"


@pytest.mark.parametrize("route", [np.asarray, np.unwrap, lambda x: np.array([x[0, 0]])])
def test_nor_on_the_tape(route):
    with pytest.raises(TypeError, match="detach"):
        route(rt.asarray(X, requires_grad=True))


def test_without_a_gradient_numpys_own_function_runs():
    assert_array_equal(np.unwrap(rt.asarray(20 * X)), np.unwrap(20 * X))
    total = np.ones((2, 3))
    total += rt.asarray(X)
    assert type(total) is np.ndarray
    assert_array_equal(total, 1 + X)


def test_shape_and_dtype_are_open_to_all():
    x = rt.asarray(X, dtype=rt.float32, requires_grad=True)
    assert (np.shape(x), np.ndim(x), np.size(x, 1)) == ((2, 3), 2, 3)
    assert np.result_type(x, 1.0) == np.float32
    assert not np.iscomplexobj(x)


@pytest.mark.parametrize(
    "write",
    [
        lambda x: np.asarray(x).fill(0),
        lambda x: np.asarray(x).setflags(write=True),
        lambda x: np.copyto(x, 0),
        lambda x: np.add.at(x, 0, 1),
        lambda x: np.fill_diagonal(x, 0),
        lambda x: np.put_along_axis(x, np.zeros((2, 1), int), 0, 1),
    ],
)
def test_numpy_cannot_write_to_a_tensor(write):
    x = rt.asarray(X)
    with pytest.raises((TypeError, ValueError)):
        write(x)
    assert_array_equal(np.asarray(x), X)


def test_arrays_are_copied_in_and_viewed_out():
    source = X.copy()
    copied, shared = rt.asarray(source), rt.asarray(source, copy=False)
    source[0, 0] = 5
    assert (float(copied[0, 0]), float(shared[0, 0])) == (0.2, 5)
    view = np.asarray(copied)
    assert np.shares_memory(view, np.asarray(copied))
    copied += 1
    shared += 1
    assert (view[0, 0], source[0, 0]) == (0.2, 5)


@pytest.mark.parametrize("wrap", [lambda a: a, rt.from_dlpack, lambda a: rt.asarray(a, copy=False)])
def test_editing_an_operand_afterwards_leaves_the_gradient(wrap):
    source, x = X.copy(), rt.asarray(X, requires_grad=True)
    y = (wrap(source) * x).sum() + (wrap(source)[0] * x[0]).sum()
    source[:] = 0
    y.backward()
    assert_allclose(np.asarray(x.grad), X * [[2], [1]])


def test_another_array_type_gets_its_turn():
    class Other:
        def __array_ufunc__(self, ufunc, method, *inputs):
            return "theirs"

    assert np.add(rt.asarray(X), Other()) == "theirs"


@pytest.mark.parametrize(
    ("f", "traces"),
    [
        (lambda x: x / np.sqrt(x.shape[0]), 2),
        (lambda x: x / np.prod(x.shape), 2),
        (lambda x: x * (np.arange(3) / len(x) + x.shape[0] * np.ones(3)), 2),
        (lambda x: x * (np.float64(2) * x.shape[0]) + (np.int64(2) < x.shape[0]), 1),
        (lambda x: np.multiply(x, x.shape[0]), 1),
    ],
)
def test_numpy_takes_the_sizes_of_a_trace(f, traces):
    compiled = rt.jit(f)
    for x in (X, np.vstack([X, X])):
        assert_allclose(np.asarray(compiled(rt.asarray(x))), f(x))
    assert compiled.trace_count == traces

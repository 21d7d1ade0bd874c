"""pickle and the copy module."""

import copy
import pickle

import numpy as np
import pytest

import runtime as rt
from runtime.plugin import ALL

X = np.arange(6.0).reshape(2, 3)


def through_pickle(value, protocol=None):
    return pickle.loads(pickle.dumps(value, protocol))


@pytest.mark.parametrize("dtype", ALL, ids=str)
@pytest.mark.parametrize("protocol", [2, 5])
def test_pickle_keeps_values_and_dtypes(dtype, protocol):
    x = rt.asarray(X).astype(dtype)
    for view in (x, x.T[::-1], x[0, 1], x[:0]):
        back = through_pickle(view, protocol)
        assert (back.dtype, back.shape, back.tolist()) == (dtype, view.shape, view.tolist())
    assert through_pickle(dtype) is copy.deepcopy(dtype) is dtype


def test_a_pickled_slice_leaves_the_rest_behind():
    assert len(pickle.dumps(rt.zeros(100_000)[:10])) < 1000


@pytest.mark.parametrize("duplicate", [through_pickle, copy.deepcopy])
def test_parameters_become_leaves_of_their_own_and_stay_tied(duplicate):
    w = rt.asarray(X, requires_grad=True)
    first, second = duplicate([w, w])
    assert first is second
    (first * first).sum().backward()
    assert first.grad.tolist() == (2 * X).tolist()
    assert w.grad is None


def test_a_deep_copy_has_its_own_grad():
    w = rt.asarray(3.0, requires_grad=True)
    (w * w).backward()
    twin = copy.deepcopy(w)
    twin.backward()
    assert (float(w.grad), float(twin.grad)) == (6, 7)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies_pass_gradients_on(duplicate):
    assert float(rt.grad(lambda x: duplicate(x) ** 2)(rt.asarray(3.0))) == 6
    w = rt.asarray(3.0, requires_grad=True)
    duplicate(w * w).backward()
    assert float(w.grad) == 6


def through_a_gradient(x):
    leaf = rt.zeros_like(x).requires_grad_()
    (leaf + 1).backward(x)
    return leaf.grad


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.copy,
        copy.deepcopy,
        through_pickle,
        through_a_gradient,
        rt.array,
        rt.copy,
        rt.jit(rt.copy),
        rt.jit(rt.positive),
        lambda x: rt.asarray(x, requires_grad=True).detach(),
        lambda x: x.astype(x.dtype),
        lambda x: x.flatten().reshape(2, 3),
        lambda x: rt.reshape(x, (2, 3), copy=True),
        lambda x: rt.tile(x, 1),
        lambda x: rt.repeat(x, 1, 0),
        lambda x: rt.meshgrid(x)[0].reshape(2, 3),
    ],
)
def test_copies_are_independent_also_of_shared_memory(duplicate):
    source = X.copy()
    x = rt.from_dlpack(source)
    for _ in range(3):  # a call that comes again may be replayed
        twin = duplicate(x)
    source[0, 0] = 9
    twin[0, 1] = 8
    assert (twin[0].tolist(), x[0].tolist()) == ([0, 8, 2], [9, 1, 2])


def test_pickle_refuses_to_cut_a_gradient():
    with pytest.raises(TypeError, match="detach"):
        pickle.dumps(2 * rt.asarray(X, requires_grad=True))
    for transform in (rt.grad, rt.jacfwd):
        with pytest.raises(TypeError, match="detach"):
            transform(through_pickle)(rt.asarray(1.0))


doubled = rt.plugin.composite("doubled", lambda x: 2 * x)


@pytest.mark.parametrize("op", [rt.tanh, rt.ops.sum, rt.matmul, doubled])
def test_ops_are_copied_and_pickled_by_name(op):
    assert copy.deepcopy({"activation": op})["activation"] is op
    assert through_pickle(op) is op

"""The tape: PyTorch's interface, over tensors that are values."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import runtime as rt

backward, grad = rt.autograd.backward, rt.autograd.grad


def leaf(value):
    return rt.asarray(value, requires_grad=True)


def test_backward_accumulates_into_leaves_only():
    x, unused = leaf([1.0, 2.0]), leaf(1.0)
    for count in (1, 2):
        y = x * x
        y.sum().backward()
        assert x.grad.tolist() == [2 * count, 4 * count]
    assert y.grad is None and unused.grad is None and not x.grad.requires_grad
    assert x.is_leaf and not y.is_leaf
    x.grad = None
    backward([x * 3, x.sum()], grad_tensors=[np.array([1.0, 10.0]), None])
    assert x.grad.tolist() == [4, 31]


def test_backward_fills_just_the_inputs_that_are_named():
    x, w = leaf(2.0), leaf(3.0)
    middle = x * w
    (middle * middle).backward(inputs=[w, middle, w])
    assert (x.grad, w.grad.item(), middle.grad.item()) == (None, 24, 12)


def test_gradients_of_two_leaves_share_no_fate():
    x, y = leaf(np.ones(100)), leaf(np.ones(100))
    seed = rt.ones(100)
    (x + y).backward(gradient=seed)
    x.grad *= 2
    x.grad[0] = 7
    assert x.grad[:2].tolist() == [7, 2] and y.grad.tolist() == seed.tolist() == [1] * 100


def test_grad_takes_intermediates_repeats_and_several_outputs():
    x = leaf([1.0, 2.0])
    y = x * x
    z = (y * x).sum()
    found = grad([z, y, y], [y, x, x], [None, np.ones(2), np.ones(2)])
    assert [g.tolist() for g in found] == [[3, 4], [7, 20], [7, 20]]
    assert x.grad is None
    assert grad(x, x, np.array([5.0, 6.0]))[0].tolist() == [5, 6]


def test_cotangents_may_come_in_a_batch():
    x, unused = leaf([1.0, 2.0]), leaf(0.0)
    rows, none = grad(x * x[0], [x, unused], np.eye(2), allow_unused=True, is_grads_batched=True)
    assert rows.tolist() == [[2, 0], [2, 1]] and none is None


def test_a_graph_is_freed_unless_it_is_retained():
    x = leaf(2.0)
    y = rt.exp(x * x)
    first = grad(y, x, retain_graph=True)[0]
    assert not first.requires_grad and first.item() == grad(y, x)[0].item()
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        grad(y, x)


def test_freeing_one_branch_spares_the_values_of_another():
    x = leaf(0.5)
    a, b = rt.sin(x), rt.cos(x)
    assert_allclose([grad(a, x)[0], grad(b, x)[0]], [np.cos(0.5), -np.sin(0.5)])


def test_create_graph_gives_higher_orders():
    x = leaf(2.0)
    (x**4).backward(create_graph=True)
    (second,) = grad(x.grad, x, create_graph=True)
    assert (x.grad.item(), second.item(), grad(second, x)[0].item()) == (32, 48, 48)
    (slope,) = grad(rt.exp(x), x, create_graph=True, retain_graph=False)
    assert slope.requires_grad


def test_unused_inputs():
    x, unused = leaf(2.0), leaf([1.0, 1.0])
    with pytest.raises(RuntimeError, match=r"input 1.*allow_unused"):
        grad(x * x, [x, unused])
    assert grad(x * x, [x, unused], allow_unused=True)[1] is None
    assert grad(x * x, [x, unused], materialize_grads=True)[1].tolist() == [0, 0]
    assert grad(rt.floor(x), x)[0].item() == 0


def test_derivatives_past_the_degree_of_a_polynomial_are_zero():
    x = leaf(3.0)
    found = [x * x]
    for _ in range(4):
        found += grad(found[-1], x, create_graph=True)
    assert [y.item() for y in found] == [9, 6, 2, 0, 0]


@pytest.mark.parametrize(
    ("f", "curvature"), [(abs, 0), (rt.floor, 0), (rt.nn.relu, 0), (rt.square, 2), (rt.negative, 0)]
)
def test_a_gradient_made_with_create_graph_can_always_be_differentiated(f, curvature):
    x = leaf(0.5)
    (slope,) = grad(f(x), x, create_graph=True)
    assert grad(slope, x)[0].item() == curvature


def test_grad_modes_nest_and_decorate():
    x = leaf(1.0)

    @rt.no_grad()
    def paused():
        with rt.enable_grad():
            inner = x * 2
        return inner, x * 2, rt.is_grad_enabled()

    inner, outer, enabled = paused()
    assert inner.requires_grad and not outer.requires_grad and not enabled
    assert rt.is_grad_enabled() and not rt.no_grad(lambda: x * 2)().requires_grad


def test_a_decorated_generator_is_paused_only_while_it_runs():
    x = leaf(1.0)

    @rt.no_grad()
    def doubles():
        yield x * 2
        yield x * 2

    assert [(y.requires_grad, rt.is_grad_enabled()) for y in doubles()] == [(False, True)] * 2


def test_requires_grad_can_be_switched():
    x = rt.asarray([1.0, 2.0])
    assert x.requires_grad_() is x and x.requires_grad and not x.detach().requires_grad
    with pytest.raises(RuntimeError, match="only a leaf"):
        (x * 2).requires_grad_(False)
    assert rt.asarray(x, requires_grad=True) is x and not x.astype(x.dtype).is_leaf
    x.requires_grad = False
    assert not (x * 2).requires_grad


def test_an_update_under_no_grad_makes_a_fresh_leaf():
    w = leaf([1.0, 2.0])
    before = (w * w).sum()
    before.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="no_grad"):
        w -= 0.25 * w.grad
    with pytest.raises(RuntimeError, match="no_grad"):
        w[0] = 1
    with rt.no_grad():
        w -= 0.25 * w.grad
    assert w.tolist() == [0.5, 1] and w.requires_grad and w.is_leaf and w.grad.tolist() == [2, 4]
    assert grad((w * w).sum(), w)[0].tolist() == [1, 2]
    for lenient in (False, True):
        with pytest.raises(RuntimeError, match="updated after"):
            grad(before, w, allow_unused=lenient, retain_graph=True)


def test_grad_means_the_current_value_of_an_intermediate():
    y = leaf(2.0) * 1
    early = y * y
    y += 1
    assert grad(y * y, y)[0].item() == 6
    with pytest.raises(RuntimeError, match="updated after"):
        grad(early, y)


def test_inside_a_transform_the_tape_stays_differentiable():
    def slope(x):
        x = x.requires_grad_()
        return grad(x**3, x)[0]

    assert rt.grad(slope)(2.0).item() == rt.jvp(slope, (2.0,), (1.0,))[1].item() == 12
    assert rt.vmap(slope)(np.array([1.0, 2.0])).tolist() == [3, 12]


def test_memory_goes_without_the_cycle_collector():
    data = np.ones(1000)
    watched = weakref.ref(data)
    gc.disable()
    try:
        x = leaf(np.ones(1000))
        rt.tanh(x * rt.asarray(data, copy=False)).sum().backward(create_graph=True)
        handle = weakref.ref(x)
        del data, x
        assert watched() is None and handle() is None
    finally:
        gc.enable()


def test_dropping_a_deep_graph_does_not_recurse():
    y = x = leaf(1.0)
    for _ in range(100_000):
        y = y + x
    assert grad(y, x)[0].item() == 100_001
    del y


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: (x * 2).backward(), RuntimeError, r"backward.*\(2,\).*real scalar"),
        (lambda x: (x * 1j).sum().backward(), RuntimeError, "backward.*complex128"),
        (lambda x: x.detach().sum().backward(), RuntimeError, "does not require a gradient"),
        (lambda x: x.backward(np.ones(3)), ValueError, r"backward.*\(3,\).*\(2,\)"),
        (lambda x: x.sum().backward(inputs=[]), ValueError, "backward.*empty"),
        (lambda x: grad(x.sum(), x.detach()), RuntimeError, "input 0 does not require"),
        (lambda x: grad(x.sum(), np.ones(2)), TypeError, "inputs must be tensors"),
        (lambda x: grad([x, x], x, [x]), ValueError, r"1 cotangent\(s\) for 2"),
        (lambda x: setattr(x, "grad", rt.ones(3)), ValueError, r"\(2,\).*\(3,\)"),
        (lambda x: rt.vmap(lambda g: x.backward(g))(np.eye(2)), RuntimeError, "inside vmap"),
        (lambda x: (x > 0).requires_grad_(), TypeError, "bool"),
    ],
)
def test_misuse_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call(leaf([1.0, 2.0]))

"""An error names what the user called, and an op says how it is called."""

import inspect
import pydoc
import weakref

import numpy as np
import pytest
from numpy.exceptions import AxisError

import runtime as rt
from runtime.conformance import check
from runtime.plugin import composite, custom, elementwise, linear

X = rt.ones((2, 3))


@pytest.mark.parametrize(
    ("mistake", "error", "start"),
    [
        (lambda: rt.nanmax(X, axis=5), AxisError, "nanmax: axis 5 is out"),
        (lambda: rt.ptp(rt.ones(0)), ValueError, "ptp: "),
        (lambda: rt.sum("a"), TypeError, "sum: cannot make a tensor"),
        (lambda: rt.percentile(X, 50, dim=0), TypeError, r"percentile\(\).*axis= for dim="),
        (lambda: rt.fft.fft2(X[0]), AxisError, "fft2: "),
        (lambda: X.sum(axis=5), AxisError, "sum: axis 5"),
        (lambda: rt.isclose(X, X.T), ValueError, "isclose: "),
        (lambda: rt.jit(rt.nn.mish)(X * 1j), TypeError, "mish: "),
        (lambda: rt.value_and_grad(rt.sin)(X), TypeError, "value_and_grad: "),
        (lambda: rt.hessian(rt.sum, 1)(X), TypeError, "hessian: argnums"),
    ],
)
def test_an_error_begins_with_what_was_called(mistake, error, start):
    with pytest.raises(error, match=f"^{start}"):
        mistake()


def test_only_the_outermost_and_the_innermost_op_are_named():
    inner = composite("inner", lambda x: x + x.T)
    outer = composite("outer", lambda x: inner(x))
    with pytest.raises(ValueError, match=r"^outer: add: the shapes"):
        outer(X)


def test_another_librarys_keyword_is_answered_with_ours():
    with pytest.raises(TypeError, match=r"write axis= for dim= and keepdims= for keepdim=$"):
        X.mean(dim=0, keepdim=True)
    with pytest.raises(TypeError, match=r"write axes= for dims=$"):
        rt.permute_dims(X, dims=(1, 0))
    with pytest.raises(TypeError, match=r"keyword argument 'dim'$"):
        rt.ravel(X, dim=0)


def test_an_op_has_a_signature():
    ramp = elementwise("ramp", lambda t, knee: t, [lambda t, out, knee: 1], attrs={"knee": 0.5})
    assert str(inspect.signature(ramp)) == "(t, /, *, knee=0.5)"
    assert str(inspect.signature(rt.add)) == "(x, y, /)"
    assert str(inspect.signature(rt.ops.sum)) == "(x, axes, keepdims)"
    assert str(inspect.signature(rt.ops.mean)).startswith("(x, /, *, axis=None")
    assert all(inspect.signature(op).parameters for op in rt.ops)
    assert "add(x, y, /)\n    x + y." in pydoc.render_doc(rt.add, renderer=pydoc.plaintext)
    assert ramp.reusing(rt.ones(2)).tolist() == [1, 1]


def test_an_op_can_be_held_weakly_as_a_function_can():
    assert weakref.ref(rt.tanh)() is rt.tanh


def test_an_op_in_a_class_does_not_bind():
    class Layer:
        activation = rt.tanh

    assert Layer().activation(0.5).item() == pytest.approx(np.tanh(0.5))


def test_decompose_refuses_a_name_that_no_op_has():
    twice = composite("twice", lambda x: 2 * x)
    program = rt.trace(composite("wrapper", lambda x: twice(x)), rt.Spec((3,)))
    assert "twice(" in str(program.decompose(keep=["twice", "softmax"]))
    with pytest.raises(ValueError, match="no op is named 'sofmax'"):
        program.decompose(only="sofmax")


def like_first(*specs):
    return specs[0]


def pushed(op, count):
    return rt.jvp(op, (X,) * count, (X,) * count)


def pulled(op, count):
    y, pull = rt.vjp(op, *[X] * count)
    return pull(y)


ONE_RULE = [lambda g, *operands: g]
TWO_RESULTS = (lambda x: (x, x), lambda x: (x, x))


@pytest.mark.parametrize("mode", [pushed, pulled])
@pytest.mark.parametrize(
    ("op", "count"),
    [
        (custom("f", np.add, like_first, jvp=ONE_RULE), 2),
        (custom("f", np.add, like_first, vjp=ONE_RULE), 2),
        (custom("f", np.negative, like_first, vjp=[]), 1),
        (custom("f", np.add, like_first, vjp=lambda g, wanted, x, y, out: g), 2),
        (custom("f", *TWO_RESULTS, jvp=[lambda t, x, out: (t,)]), 1),
        (linear("f", np.add, like_first, ONE_RULE), 2),
        (linear("f", np.negative, like_first, ONE_RULE * 2), 1),
        (elementwise("f", TWO_RESULTS[0], [lambda x, out: (1,)], outputs=2), 1),
    ],
)
def test_a_rule_that_is_missing_or_left_over_is_an_error(op, count, mode):
    with pytest.raises(ValueError, match=r"^f .*: expected a list of \d .*, one per"):
        mode(op, count)


@pytest.mark.parametrize("result", [1.0, np.ones(3), ()])
@pytest.mark.parametrize("route", [lambda f: f, rt.jit, rt.vmap])
def test_a_composite_with_a_rule_must_return_tensors(result, route):
    with pytest.raises(TypeError, match="its function must return tensors"):
        route(composite("f", lambda x: result, vjp=ONE_RULE))(X)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: elementwise("f", np.sin, lambda x, out: 1), "a list with one per input"),
        (lambda: elementwise("f", np.sin, [1], domian=(0, 1)), "no option 'domian'"),
        (lambda: elementwise("f", np.add, promote=lambda x, y: [x])(X, X), "a dtype for each"),
        (lambda: rt.vmap(custom("f", np.sin, like_first, batch="first"))(X), "'leading' or a"),
        (lambda: rt.grad(rt.sum, "x")(X), "argnums must be an int"),
        (lambda: rt.optim.adam(betas=0.9), "betas must be a pair"),
        (lambda: rt.optim.adam(max_norm=-1), "adam: max_norm"),
        (lambda: setattr(rt.ones(3), "grad", np.ones(3)), "use rt.asarray"),
        (lambda: check(rt.tanh, only="cuda", device="cpu"), "no check is left"),
        (lambda: check(rt.tanh, seed=-1), "seed cannot be negative"),
    ],
)
def test_a_bad_setting_says_what_is_expected(mistake, words):
    with pytest.raises((TypeError, ValueError), match=words):
        mistake()

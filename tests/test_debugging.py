"""`detect_nans`, and programs as pictures."""

import html
import re
import shutil
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import runtime as rt

X = np.array([4.0, 0.0, -1.0])
needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")


def logarithm(x):
    y = x * 2
    y = rt.log(y)  # blamed
    return rt.sum(y * y)


def length(x):
    square = x * x
    root = rt.sqrt(square)  # blamed
    return rt.sum(root + 1)


def backward(f):
    def gradient(x):
        x = x.detach().requires_grad_()
        f(x).backward()
        return x.grad

    return gradient


def by_tape(f):
    def gradient(x):
        x = x.detach().requires_grad_()
        return rt.autograd.grad(f(x), x)[0]

    return gradient


DERIVATIVES = {
    "grad": rt.grad,
    "backward": backward,
    "autograd": by_tape,
    "jit of grad": lambda f: rt.jit(rt.grad(f)),
    "grad of jit": lambda f: rt.grad(rt.jit(f)),
    "jit of backward": lambda f: rt.jit(backward(f)),
    "vmap of grad": lambda f: rt.vmap(rt.grad(f)),
    "grad of vmap": lambda f: rt.grad(lambda x: rt.sum(rt.vmap(f)(x))),
    "jvp": lambda f: lambda x: rt.jvp(f, (x,), (rt.ones_like(x),))[1],
    "jet": lambda f: lambda x: rt.jet(f, (x,), ([rt.ones_like(x), None],))[1][1],
    "jacrev": rt.jacrev,
    "jacfwd": rt.jacfwd,
    "hessian": rt.hessian,
    "laplacian": rt.laplacian,
    "program": lambda f: lambda x: rt.trace(rt.grad(f), x)(x),
}
WAYS = {"eager": lambda f: f, "jit": rt.jit, "vmap": rt.vmap, **DERIVATIVES}


def report(f, *args):
    with pytest.raises(FloatingPointError) as caught, rt.detect_nans():
        f(*args)
    return str(caught.value)


@pytest.mark.parametrize("way", WAYS)
def test_a_forward_nan_shows_its_op_and_line(way):
    f, x = WAYS[way](logarithm), rt.asarray(X)
    f(x), f(x)  # a compiled function has its shortcut by now
    message = report(f, x)
    assert message.startswith("log made a NaN, in log(-2.0) at index (2,) of (3,)")
    assert message.endswith("in logarithm\n    y = rt.log(y)  # blamed")
    f(x)


@pytest.mark.parametrize("way", DERIVATIVES)
def test_a_nan_in_a_derivative_shows_the_forward_line(way):
    message = report(DERIVATIVES[way](length), rt.asarray(X))
    assert re.match(r"(the|a higher) derivative of (sqrt|multiply) made a NaN", message)
    assert message.endswith("in length\n    root = rt.sqrt(square)  # blamed")


@pytest.mark.parametrize("way", DERIVATIVES)
def test_a_nan_that_a_mask_removes_from_a_derivative_stops_nothing(way):
    f = DERIVATIVES[way](lambda x: rt.sum(rt.where(x > 0, rt.sqrt(x * x), x)))
    with rt.detect_nans():
        watched = f(rt.asarray(X))
    assert_allclose(watched, f(rt.asarray(X)), equal_nan=False, atol=1e-15)


def test_the_nan_that_comes_out_is_blamed_and_not_an_earlier_masked_one():
    def f(x):
        harmful = rt.asin(x / 4) * 0
        return rt.sum(harmful + rt.where(x > 0, rt.sqrt(x * x), 0))

    assert report(rt.grad(f), X).startswith("the derivative of asin made")


def test_a_rule_that_would_be_fused_is_watched_too():
    gradient, x = rt.grad(lambda x: rt.sum(0 * rt.asin(x))), rt.ones(1 << 19)
    assert report(gradient, x).startswith("the derivative of asin made")


def test_a_second_derivative_is_told_from_the_first():
    message = report(rt.grad(rt.grad(lambda x: (x * x) ** 1.5)), 0.0)
    assert message.startswith("a higher derivative of")


@pytest.mark.parametrize("dtype", [rt.float16, rt.bfloat16, rt.float32, rt.complex128])
def test_products_and_updates_in_any_dtype(dtype):
    x = rt.asarray([np.inf, 1], dtype)
    assert "made a NaN" in report(rt.matmul, x, rt.zeros(2, dtype))
    assert report(x.__isub__, x).startswith("subtract made")
    assert complex(x[0].astype(rt.complex128)) == np.inf


def test_a_nan_that_was_given_is_not_made():
    with rt.detect_nans():
        assert rt.isnan(rt.sum(rt.log(rt.asarray([np.nan, 1.0])) + rt.full(2, np.nan)))
    assert "log(-1.0) at index (1,)" in report(rt.log, [np.nan, -1.0])


def test_jit_still_converts_and_checks_its_arguments():
    f = rt.jit(lambda x, power: x**power, rt.Spec((3,), "float64"), static_argnums=1)
    assert "pow(-1.0, 0.3)" in report(f, X, 0.3)
    with rt.detect_nans(), pytest.raises(ValueError, match="does not match"):
        f(X[:2], 2)


def test_the_switch_nests_decorates_and_keeps_to_its_thread():
    results = []

    @rt.detect_nans()
    def f():
        with rt.detect_nans(False):
            results.append(rt.log(-1.0))
        thread = threading.Thread(target=lambda: results.append(rt.log(-1.0)))
        thread.start()
        thread.join()
        rt.log(-1.0)

    with pytest.raises(FloatingPointError):
        f()
    assert rt.isnan(rt.stack([*results, rt.log(-1.0)])).tolist() == [True] * 3


def test_masked_nans_are_not_kept():
    gradient = rt.grad(lambda x: rt.sum(rt.where(x > 0, rt.sqrt(x * x), 0)))
    with rt.detect_nans():
        tracemalloc.start()
        for _ in range(200):
            gradient(X)
        kept = tracemalloc.get_traced_memory()[0]
        for _ in range(200):
            gradient(X)
        grown = tracemalloc.get_traced_memory()[0] - kept
        tracemalloc.stop()
    assert grown < 20_000


def test_the_graph_has_a_box_per_value_and_an_arrow_per_operand():
    program = rt.trace(lambda x, y: rt.sin(x) / y - 2, *[rt.Spec(("n",), "float32")] * 2)
    text = program.graphviz()
    labels = dict(re.findall(r'(n\d+) \[label="(.*?)(?:\\n.*)?"', text))
    arrows = {(labels[a], labels[b]) for a, b in re.findall(r"(n\d+) -> (n\d+)", text)}
    last = "subtract(_, 2.0)"
    assert arrows == {
        ("x", "sin"), ("sin", "divide"), ("y", "divide"), ("divide", last), (last, "output 0"),
    }  # fmt: skip
    assert r"x\nfloat32[n]" in text


@needs_dot
@pytest.mark.parametrize(
    "name", ['a"]; evil [label="x', "back\\", r"\N\l", "<script>&lt;", "{a|b}", "größe"]
)
def test_names_stay_text_in_the_picture(name):
    def f(x):
        return -x

    f.__name__ = name
    picture = rt.trace(f, rt.Spec((name,), "float32"))._repr_svg_()
    texts = [html.unescape(text) for text in re.findall(r"<text.*?>(.*)</text>", picture)]
    spec = f"float32[{name}]"
    assert sorted(texts) == sorted([name, "x", spec, "negative", spec, "output 0"])
    assert "<script" not in picture


def test_a_huge_program_is_not_laid_out():
    def f(x):
        for _ in range(1000):
            x = rt.sin(x)
        return x

    program = rt.trace(f, rt.Spec((), "float32"))
    assert program.graphviz().count("sin") == 1000 and program._repr_svg_() is None

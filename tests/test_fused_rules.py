"""Rules on eager operands that are large enough to be fused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import runtime as rt
from runtime.compiler import eager_rules
from runtime.plugin import elementwise

X, G = np.random.default_rng(0).uniform(0.5, 2, (2, 600, 1000))
SETTINGS = {"scale": 2.0}


def both_modes(f, x, g):
    return rt.vjp(f, x)[1](g)[0], rt.jvp(f, (x,), (g,))[1]


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (rt.cos, -np.sin(X)),
        (lambda x: G[0] / x, -G[0] / X**2),
        (lambda x: rt.maximum(x, 1), X > 1),
        (lambda x: rt.where(x > 1, rt.cos(rt.sqrt(x - 1)), 0), None),
    ],
)
def test_a_fused_rule_gives_the_derivative(f, slope):
    if slope is None:
        root = np.sqrt(abs(X - 1))
        slope = np.where(X > 1, -np.sin(root) / (2 * root), 0)
    eager_rules._compiled.clear()
    for found in both_modes(f, X, G):
        assert_allclose(found, slope * G, rtol=1e-13)
    assert any(compiled.trace_count == 1 for compiled in eager_rules._compiled.values() if compiled)


def test_broadcasting_is_undone_and_higher_orders_are_recorded():
    assert_allclose(rt.vjp(lambda y: X / y, G[0])[1](G)[0], (-G * X / G[0] ** 2).sum(0))
    second = rt.grad(lambda x: rt.vjp(rt.cos, x)[1](G)[0].sum())(X)
    assert_allclose(second, -np.cos(X) * G)


def test_a_rule_may_look_at_values():
    def partial(x, out):
        return 2 * (x + 1) - 2 if x.min() > 0 else None

    for found in both_modes(elementwise("picky_square", np.square, [partial]), X, G):
        assert_allclose(found, 2 * X * G)


def test_a_fused_rule_is_never_stale(monkeypatch):
    op = elementwise("tunable", np.positive, [lambda x, out: (x + 1) * SETTINGS["scale"]])
    for scale in (2.0, 3.0):
        monkeypatch.setitem(SETTINGS, "scale", scale)
        for found in both_modes(op, X, G):
            assert_allclose(found, (X + 1) * scale * G)

"""What the kit cannot know: that each installed example does the job it is for."""

import numpy as np
import pytest

import runtime as rt


@pytest.mark.parametrize("order", [0.0, 1.0, 2.5])
def test_jv_solves_bessels_equation(order):
    def f(x):
        return rt.ops.jv(order, x)

    def residual(x):
        return x**2 * rt.grad(rt.grad(f))(x) + x * rt.grad(f)(x) + (x**2 - order**2) * f(x)

    x = rt.asarray(np.linspace(0.5, 20, 1000))
    np.testing.assert_allclose(rt.jit(rt.vmap(residual))(x), 0, atol=1e-11)


def test_squareplus_has_its_curvature_and_a_cuda_expression():
    x = np.linspace(-5, 5, 11)
    curvature = rt.vmap(rt.grad(rt.grad(rt.ops.squareplus)))(rt.asarray(x))
    np.testing.assert_allclose(curvature, 2 / (x**2 + 4) ** 1.5)
    assert all(loop.expression for _, loop in rt.ops.squareplus.kernel.signatures.values())


def test_one_trace_solves_poissons_equation_at_any_size():
    solve = rt.jit(rt.ops.solve_tridiagonal)
    for n in (9, 999):
        x, off = np.arange(1, n + 1) / (n + 1), -np.ones(n - 1)
        u = solve(off, np.full(n, 2.0), off, np.full(n, 2 / (n + 1) ** 2))
        np.testing.assert_allclose(u, x * (1 - x))
    assert solve.trace_count == 1
    with pytest.raises(ValueError, match="solve_tridiagonal: expected the shapes"):
        solve(off, off, off, off)

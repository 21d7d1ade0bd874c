"""`for_scipy` against SciPy's own Rosenbrock derivatives, and NIST's certified regressions.

The regressions are the Statistical Reference Datasets of the US National Institute of Standards
and Technology. They are read from the folder that NIST_DATA names, or from ../shared/data/nist.
"""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import runtime as rt
from runtime import atan, cos, exp, sin
from runtime.optim import for_scipy

NIST = Path(os.environ.get("NIST_DATA", Path(__file__).parents[2] / "shared/data/nist"))
PARAMS = {"head": -1.2, "tail": [np.array([[1.0, 0.8], [0.5, 1.5]])]}


def rosenbrock(params, steepness=100.0):
    x = rt.concat([params["head"][None], params["tail"][0].reshape(-1)])
    return rt.sum(steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize("jit", [True, False])
@pytest.mark.parametrize(("ours", "theirs"), [((100.0,), ()), ((), (100.0,))])
def test_derivatives_of_a_scalar(jit, ours, theirs):
    problem = for_scipy(rosenbrock, PARAMS, *ours, jit=jit)
    x, p = problem.x0, np.arange(5)
    assert x.tolist() == [-1.2, 1.0, 0.8, 0.5, 1.5]
    for found, expected in [
        (problem.fun(x, *theirs), optimize.rosen(x)),
        (problem.jac(x, *theirs), optimize.rosen_der(x)),
        (problem.hess(x, *theirs), optimize.rosen_hess(x)),
        (problem.hessp(x, p, *theirs), optimize.rosen_hess_prod(x, p)),
        *zip(problem.fun_and_jac(x, *theirs), (optimize.rosen(x), optimize.rosen_der(x))),
    ]:
        assert_allclose(found, expected, rtol=1e-13, strict=True)
        assert isinstance(found, float) or found.flags.writeable


@pytest.mark.parametrize(
    ("method", "uses"),
    [
        ("L-BFGS-B", ["jac"]),
        ("SLSQP", ["jac"]),
        ("Newton-CG", ["jac", "hessp"]),
        ("trust-krylov", ["jac", "hessp"]),
        ("trust-exact", ["jac", "hess"]),
        ("trust-constr", ["jac", "hess"]),
    ],
)
def test_minimize_runs_python_only_to_trace(method, uses):
    calls = []
    problem = for_scipy(lambda p: calls.append(0) or rosenbrock(p), PARAMS)
    derivatives = {name: getattr(problem, name) for name in uses}
    fit = optimize.minimize(problem.fun, abs(problem.x0), method=method, tol=1e-10, **derivatives)
    assert_allclose(problem.unravel(fit.x)["tail"][0], np.ones((2, 2)), atol=1e-4)
    assert len(calls) == 1 + len(uses)


@pytest.mark.parametrize("count", [1, 4])
def test_a_pytree_of_residuals_has_a_jacobian(count):
    t = np.arange(1.0, count + 1)
    problem = for_scipy(lambda p: [p[0] * exp(p[1] * t), p[2]], (2.0, 0.0, 5.0))
    assert_allclose(problem.fun(problem.x0), [*[2] * count, 5])
    assert_allclose(problem.jac(problem.x0), [*[[1, 2 * k, 0] for k in t], [0, 0, 1]])


def test_float32_parameters_keep_their_dtype_and_scipy_gets_float64():
    def f(x):
        assert x.dtype is rt.float32
        return rt.sum(x**2)

    problem = for_scipy(f, rt.ones(2, rt.float32).requires_grad_())
    assert_allclose(problem.jac(problem.x0), np.array([2.0, 2.0]), strict=True)
    with pytest.raises(ValueError, match=r"expected shape \(2,\), got \(3,\)"):
        problem.fun(np.ones(3))


def rational(b, x):
    degree = len(b) // 2
    above = sum(c * x**k for k, c in enumerate(b[: degree + 1]))
    return above / (1 + sum(c * x**k for k, c in enumerate(b[degree + 1 :], 1)))


def seasons(b, x):
    cycles = [(12, *b[1:3]), b[3:6], b[6:9]]
    return b[0] + sum(c * cos(2 * np.pi * x / p) + s * sin(2 * np.pi * x / p) for p, c, s in cycles)


def peaks(b, x):
    return b[0] * exp(-b[1] * x) + sum(
        a * exp(-(((x - m) / w) ** 2)) for a, m, w in (b[2:5], b[5:])
    )


FAMILIES = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD Misra1a": lambda b, x: b[0] * (1 - exp(-b[1] * x)),
    "Chwirut1 Chwirut2": lambda b, x: exp(-b[0] * x) / (b[1] + b[2] * x),
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": seasons,
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1 Gauss2 Gauss3": peaks,
    "Hahn1 Kirby2 Thurber": rational,
    "Lanczos1 Lanczos2 Lanczos3": lambda b, x: sum(
        a * exp(-k * x) for a, k in zip(b[::2], b[1::2])
    ),
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, time, heat: b[0] - b[1] * time * exp(-b[2] * heat),
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - atan(b[2] / (x - b[3])) / np.pi,
}
MODELS = {name: model for names, model in FAMILIES.items() for name in names.split()}


@pytest.mark.skipif(not NIST.is_dir(), reason="set NIST_DATA to the folder of NIST's .dat files")
@pytest.mark.filterwarnings("ignore:overflow:RuntimeWarning")
@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", MODELS)
def test_nist_to_six_certified_digits(name, start):
    lines = (NIST / f"{name}.dat").read_text().splitlines()
    table = np.loadtxt([line.split("=")[1] for line in lines if re.match(r" *b\d+ =", line)])
    y, *predictors = np.loadtxt(lines[60:], unpack=True)
    y = np.log(y) if name == "Nelson" else y
    problem = for_scipy(lambda b: MODELS[name](b, *predictors) - y, table[:, start].tolist())
    tight = dict.fromkeys(["ftol", "xtol", "gtol"], 1e-15)
    fit = optimize.least_squares(problem.fun, problem.x0, problem.jac, max_nfev=10_000, **tight)
    assert_allclose(fit.x, table[:, 2], rtol=1e-6)

"""Inputs at which other frameworks' users met wrong values, in every mode.

A case of order k repeats k times: take the gradient of the sum. There is no absolute tolerance, so
an expected 0 must be 0. The cases are model-written; each in the data file gives its reason, and
those below vary them with closed forms.
"""

import json
from math import exp, inf, log, nan, pi, sqrt
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import runtime as rt

FUNCTIONS = {
    name: getattr(module, name)
    for module in (rt.nn, rt.special, rt.linalg, rt)
    for name in dir(module)
    if not name.startswith("_") and name != "distributed"
}
TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3, "bfloat16": 1.6e-2}
F32, F16, BF16 = "float32", "float16", "bfloat16"
TINY = exp(-45)


def case(expr, x, order, expected, dtype="float64", **others):
    return {
        "id": f"{expr}, order {order}, {dtype}", "expr": expr, "inputs": {"x": x, **others},
        "dtype": dtype, "wrt": "x", "order": order, "expected": expected, "rtol": TOLERANCES[dtype],
    }  # fmt: skip


VARIANTS = [
    # Norms at zero, and out of range.
    case("vector_norm(x)", [0.0, 0.0], 1, [0, 0]),
    case("vector_norm(x) ** 3", [0.0, 0.0], 2, [0, 0]),
    case("vector_norm(x, ord=1) ** 2", [0.0, 0.0], 1, [0, 0]),
    case("vector_norm(x, ord=3) ** 2", [0.0, 0.0], 1, [0, 0]),
    case("vector_norm(x, ord=3)", [0.0, -2.0], 1, [0, -1]),
    case("vector_norm(x, ord=1.5)", [0.0, -2.0], 1, [0, -1]),
    case("vector_norm(x, ord=inf)", [-3.0, 1.0, 3.0], 1, [-0.5, 0, 0.5]),
    case("vector_norm(x, ord=inf)", [0.0, 0.0], 1, [0, 0]),
    case("vector_norm(x, axis=1)", [[0.0, 0.0], [3.0, 4.0]], 2, [[0, 0], [0.032, -0.024]]),
    case("vector_norm(x[:, None] - x, axis=1)", [1.0, 1.0], 1, [0, 0]),
    case("matrix_norm(x)", [[0.0, 0.0], [0.0, 0.0]], 1, [[0, 0], [0, 0]]),
    case("vector_norm(x)", [3e-30, 4e-30], 0, 5e-30, F32),
    case("vector_norm(x)", [3e-30, 4e-30], 1, [0.6, 0.8], F32),
    case("vector_norm(x)", [3e200, 4e200], 2, [0.032e-200, -0.024e-200]),
    case("vector_norm(x)", [3e-200, 4e-200], 2, [0.032e200, -0.024e200]),
    case("vector_norm(x, axis=1)", [[3e30, 4e30], [3e-30, 4e-30]], 0, [5e30, 5e-30], F32),
    case("vector_norm(x, ord=4)", [1e20, 1e20], 1, [2**-0.75] * 2, F32),
    case("vector_norm(x)", [3000.0, 4000.0], 0, 5000, F16),
    case("vector_norm(x)", [inf, 1.0], 0, inf),
    case("matrix_norm(x)", [[3e25, 0.0], [0.0, 4e25]], 0, 5e25, F32),
    case("x / vector_norm(x)", [3e25, 4e25], 1, [0.032e-25, -0.024e-25], F32),
    case("std(x)", [-3e25, 3e25], 0, 3e25, F32),
    case("std(x)", [-3e-25, 3e-25], 1, [-0.5, 0.5], F32),
    case("1 / x", [1e-15, 1e15], 1, [-1e30, -1e-30], F32),
    case("y / x", [1e-20, 1e20], 2, [2e30, 2e-30], F32, y=[1e-30, 1e30]),
    case("atan(x)", [1e15, inf], 1, [1e-30, 0], F32),
    case("asinh(x)", [1e30], 1, [1e-30], F32),
    case("acosh(x)", [1e30], 1, [1e-30], F32),
    case("log(x)", [1e-15], 2, [-1e30], F32),
    # Unselected branches.
    case("where(x > 0, sqrt(x), x**3)", [-1.0, 0.0, 4.0], 3, [6, 6, 3 / 256]),
    case("where(x != 0, sin(x) / x, 1.0)", [0.0], 2, [0]),
    case("where(x > 0, x * log(x), 0.0)", [0.0, -1.0, 1.0], 2, [0, 0, 1]),
    case("where(x > 0, where(x > 1, log(x - 1), 1 / x), x)", [0.0, 1.0, 3.0], 1, [1, -1, 0.5]),
    case("where(y > 0, sum(sqrt(x), axis=1), 0.0)", [[-1.0], [4.0]], 1, [[0], [0.25]], y=[0, 1]),
    case("maximum(log(x), 0.0)", [0.0, 2.0], 2, [0, -0.25]),
    case("max(log(x))", [0.0, 2.0], 2, [0, -0.25]),
    case("clip(1 / x, -1.0, 1.0)", [0.0, 2.0], 1, [0, -0.25]),
    case("relu(log(x))", [0.0, 2.0], 1, [0, 0.5]),
    case("where(x > 0, x ** -0.5, 0.0)", [0.0, 4.0], 1, [0, -1 / 16], F16),
    # The softmax family.
    case("logsumexp(x)", [-inf, -inf], 0, -inf),
    case("logsumexp(x)", [inf, 1.0], 0, inf),
    case("logsumexp(x)", [inf, 1.0], 1, [1, 0]),
    case("logsumexp(x)", [0.0, -45.0], 0, TINY),
    case("logsumexp(x)", [3e9, 3e9], 1, [0.5, 0.5], F32),
    case("logsumexp(x * y)", [45.0, 0.0], 2, [TINY, 0], y=[1.0, 0.0]),
    case("exp(logsumexp(x))", [-inf, -inf], 2, [0, 0]),
    case("logsumexp(logsumexp(x, 1)) ** 2", [[-inf, -inf], [0.0, -inf]], 2, [[0, 0], [2, 0]]),
    case("logsumexp(x, axis=0)", [], 1, []),
    case("softmax(x)", [-inf, 1e300, 1e300], 0, [0, 0.5, 0.5]),
    case("softmax(x)", [3e38, -3e38], 0, [1, 0], F32),
    case("softmax(x)", [-inf, -inf], 0, [nan, nan]),
    case("softmax(x)[0]", [45.0, 0.0], 1, [TINY, -TINY]),
    case("softmax(x * y)[0]", [45.0, 0.0], 3, [TINY, 0], y=[1.0, 0.0]),
    case("softmax(x, 1)[1, 0]", [[-inf, -inf], [0.0, 0.0]], 1, [[0, 0], [0.25, -0.25]]),
    case("log_softmax(x)", [-inf, 0.0, 0.0], 0, [-inf, -log(2), -log(2)]),
    case("log_softmax(x)[1]", [-inf, 0.0, 0.0], 1, [0, 0.5, -0.5]),
    case("log_softmax(x)[0]", [45.0, 0.0], 1, [TINY, -TINY]),
    case("log_softmax(x * y)[0]", [45.0, 0.0], 2, [-TINY, 0], y=[1.0, 0.0]),
    case("log_softmax(x)[0]", [3e9, 3e9], 1, [0.5, -0.5], F32),
    case("log_softmax(x)[1]", [2000.0, 0.0], 1, [-1, 1]),
    case("log_softmax(x)", [60000.0, 60000.0], 0, [-log(2)] * 2, F16),
    case("softmax(x, 1)", [[], []], 1, [[], []]),
    case("cross_entropy(x, [0])", [[45.0, 0.0, -inf]], 1, [[-TINY, TINY, 0]]),
    case("logcumsumexp(x)", [-inf, 1000.0, 1000.0], 0, [-inf, 1000, 1000 + log(2)]),
    case("logcumsumexp(x)[2:]", [-inf, -inf, 0.0, 0.0], 1, [0, 0, 1.5, 0.5]),
    case("logaddexp(x, y)", [3e9, -inf], 1, [0.5, 0], F32, y=[3e9, 0.0]),
    case("logaddexp(x, 0.0)", [45.0, -45.0], 2, [TINY, TINY]),
    case("logaddexp(logaddexp(x[0], x[1]), x[2]) ** 2", [-inf, -inf, 0.5], 2, [0, 0, 2]),
    # Products with zeros.
    case("prod(x, axis=0)", [[0.0, 0.0], [3.0, 0.0], [2.0, 5.0]], 2, [[5, 5], [2, 5], [3, 0]]),
    case("prod(x)", [0.0] * 4, 4, [6] * 4),
    case("prod(x)", [1e-200, 1e-200, 2.0], 1, [2e-200, 2e-200, 0]),
    case("cumulative_prod(x, axis=1)", [[0.0, 0.0, 3.0]], 2, [[4, 4, 0]]),
    case("cumulative_prod(x, include_initial=True)", [2.0, 0.0], 1, [1, 2]),
    case("det(x)", [[1.0, 2.0], [2.0, 4.0]], 1, [[4, -2], [-2, 1]]),
    # Ties, bounds and other kinks.
    case("max(x) ** 2", [2.0, 2.0], 2, [1, 1]),
    case("max(x, axis=(0, 1))", [[inf, 1.0], [inf, -inf]], 1, [[0.5, 0], [0.5, 0]]),
    case("max(x)", [-inf, -inf], 1, [0.5, 0.5]),
    case("minimum(x, x) * maximum(x, x)", [3.0], 2, [2]),
    case("maximum(x, 0.0) + minimum(x, 0.0)", [0.0], 1, [1]),
    case("clip(x, y, x)", [2.0], 1, [1], y=[0.0]),
    case("clip(x, x, x)", [2.0], 1, [1]),
    case("x * x * abs(x)", [0.0, -1.0], 2, [0, 6]),
    case("std(x, axis=1)", [[0.1, 0.1, 0.1], [7.0, 7.0, 7.0]], 1, [[0] * 3] * 2),
    case("var(x)", [1e9, 1e9 + 1], 1, [-0.5, 0.5]),
    case("hypot(x, y)", [0.0], 1, [0], y=[0.0]),
    case("hypot(x, y)", [3e-25], 2, [0.128e25], F32, y=[4e-25]),
    case("hypot(x, x)", [-2.0], 1, [-sqrt(2)]),
    case("atan2(y, x)", [3e25, 0.0], 1, [-0.16e-25, 0], F32, y=[4e25, 0.0]),
    case("atan2(x, y)", [3e-100], 2, [-0.0384e200], y=[4e-100]),
    case("pow(x, y)", [0.0] * 4, 4, [0, 0, 0, 24], y=[0.0, 1.0, 3.0, 4.0]),
    case("x**0 + x**2.5", [0.0], 2, [0]),
    case("pow(0.0, x)", [2.0], 3, [0]),
    case("pow(x, x + 2)", [0.0], 1, [0]),
    case("sinc(x)", [1e-5], 1, [-(pi**2) / 3e5], F32),
    case("sinc(x)", [1e-9], 3, [pi**4 / 5e9]),
    case("xlogy(y, x)", [0.0, 2.0], 3, [0, 0.75], y=[0.0, 3.0]),
    case("xlogy(x * x, x + 1)", [0.0], 3, [6]),
    # Saturation.
    case("gelu(x) + silu(x) + softplus(x) + tanh(x)", [-1e30, 1e30], 3, [0, 0], F32),
    case("elu(x)", [2000.0], 2, [0]),
    case("sigmoid(x)", [45.0, -45.0], 3, [TINY, TINY]),
    case("tanh(x)", [22.5], 2, [-8 * TINY]),
    case("expm1(x)", [-45.0], 1, [TINY]),
    case("log(sigmoid(x))", [45.0], 1, [TINY]),
    # Empty tensors.
    case("vector_norm(x, axis=1)", [[], []], 0, [0, 0]),
    case("prod(x, axis=1)", [[], []], 0, [1, 1]),
    case("prod(x, axis=1) * 2", [[], []], 1, [[], []]),
    case("cumulative_prod(x)", [], 1, []),
    case("max(x, axis=0)", [[], []], 1, [[], []]),
    case("x * sum(y)", 2.0, 1, 0, y=[]),
    case("y @ y.T * x", 2.0, 0, [[0, 0], [0, 0]], y=[[], []]),
    # Accumulation.
    case("cumulative_sum(broadcast_to(x, (4096,)))[-1]", 1.0, 0, 4096, BF16),
    case("broadcast_to(x, (4096,)) @ broadcast_to(x, (4096,))", 1.0, 1, 8192, BF16),
    case("var(broadcast_to(x, (65536, 2)))", [-2.0, 2.0], 0, 4, F16),
    case("mean(broadcast_to(x, (131072,)))", 3.0, 1, 1, F16),
    case("logsumexp(broadcast_to(x, (131072,)))", 0.0, 0, log(131072), F16),
    case("softmax(broadcast_to(x, (4096,)))[0]", 1.0, 0, 1 / 4096, BF16),
    case("take(x, asarray([0] * 4096))", [1.0, 1.0], 1, [4096, 0], F16),
    case("repeat(x, 4096)", [1.0], 1, [4096], BF16),
    case("tile(x, (4096,))", [1.0], 1, [4096], BF16),
    case("vector_norm(broadcast_to(x, (1048576, 2)), axis=0)", [0.3, 0.7], 0, [307.2, 716.8], F32),
    case("std(broadcast_to(x, (1048576, 2)))", [0.3, 0.7], 0, 0.2, F32),
    case("vecdot(broadcast_to(x, (1048576,)), ones(1048576, x.dtype))", 0.3, 0, 314572.8, F32),
    case("cumulative_sum(broadcast_to(x, (1048576,)))[-1]", 0.3, 0, 314572.8, F32),
    case("x[zeros(1048576, int64)] * 0.3", [1.0], 1, [314572.8], F32),
    # What a compiler must not rewrite.
    case("x - x", [inf], 0, [nan]),
    case("x * 0", [inf, nan], 0, [nan, nan]),
    case("x / x", [0.0], 0, [nan]),
    case("x * 1e30 * 1e-30", [1e20], 0, [inf], F32),
    case("(x + 1e10) - 1e10", [1.0], 0, [0], F32),
    case("exp(log(x))", [-1.0], 0, [nan]),
    case("sqrt(x) ** 2", [-1.0], 0, [nan]),
    case("1 / (x + 0.0)", [-0.0], 0, [inf]),
]
LINES = Path(__file__).with_name("data").joinpath("hard_cases.jsonl").read_text().splitlines()
CASES = [*map(json.loads, LINES), *VARIANTS]


def numbers(value):
    """JSON spells the infinities and NaN as strings."""
    if isinstance(value, list):
        return list(map(numbers, value))
    return float(value) if isinstance(value, str) else value


def by_grad(f, x, order, wrap=lambda f: f):
    for _ in range(order):
        f = rt.grad(lambda x, f=f: rt.sum(f(x)))
    return wrap(f)(x)


def by_jit(f, x, order):
    return by_grad(f, x, order, rt.jit)


def by_jacfwd(f, x, order):
    for _ in range(order):
        f = rt.jacfwd(lambda x, f=f: rt.sum(f(x)))
    return f(x)


def by_tape(f, x, order):
    y = f(x.requires_grad_(order > 0))
    for _ in range(order):
        if not y.requires_grad:
            return rt.zeros_like(x)
        (y,) = rt.autograd.grad(rt.sum(y), [x], create_graph=True, materialize_grads=True)
    return y.detach()


@pytest.mark.parametrize("run", [by_grad, by_tape, by_jit, by_jacfwd])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_hard_case(case, run):
    inputs = {name: rt.asarray(numbers(x), case["dtype"]) for name, x in case["inputs"].items()}
    names = {**FUNCTIONS, "xp": SimpleNamespace(**FUNCTIONS), "inf": inf, **inputs}
    wrt, want = case["wrt"], np.array(numbers(case["expected"]))
    got = run(lambda x: eval(case["expr"], names | {wrt: x}), inputs[wrt], case["order"])
    assert got.shape == want.shape
    if got.dtype.kind == "i":
        assert got.tolist() == want.tolist()
    else:
        np.testing.assert_allclose(got.astype(rt.float64), want, rtol=case["rtol"], atol=0)

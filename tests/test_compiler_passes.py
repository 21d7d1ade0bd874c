"""What the compiler finds in a program, and what it must leave alone."""

import gc
import itertools
import re

import numpy as np
import pytest

import runtime as rt


def network(weights, x, activation=rt.tanh):
    for w, b in weights[:-1]:
        x = activation(x @ w + b)
    return (x @ weights[-1][0] + weights[-1][1])[..., 0]


def problem(widths, *rows):
    rng = np.random.default_rng(0)
    weights = [
        (rt.asarray(rng.normal(size=(m, n)) / m**0.5), rt.asarray(rng.normal(size=n)))
        for m, n in itertools.pairwise(widths)
    ]
    return weights, rt.asarray(rng.uniform(-1, 1, (*rows, widths[0])))


def leaves(tree):
    if isinstance(tree, rt.Tensor):
        return [np.asarray(tree.detach())]
    return [leaf for item in tree for leaf in leaves(item)]


def compiled(f, *args):
    """The program of `f`, once it has given eager's result."""
    g = rt.jit(f)
    for got, wanted in zip(leaves(g(*args)), leaves(f(*args)), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-9, atol=1e-10)
    return g.program


def blocked_rows(program):
    return [int(rows) for rows in re.findall(r"(\d+) rows in blocks", str(program))]


def multiplications(program):
    tasks, _ = program.graph.tasks(program.graph.latest)
    return sum(task.volume * len(task.inputs) // 2 for task in tasks if task.kind == "contract")


def by_tape(u, x):
    x = x.detach().requires_grad_()

    def slope(y):
        return rt.autograd.grad(y.sum(), x, create_graph=True)[0]

    first = slope(u(x))
    return sum(slope(first[:, i])[:, i] for i in range(3))


def by_jvp(u, x):
    def along(f, i):
        return lambda x: rt.jvp(f, (x,), (rt.zeros_like(x) + rt.eye(3)[i],))[1]

    return sum(along(along(u, i), i)(x) for i in range(3))


def by_hessian(u, x):
    return rt.vmap(lambda point: rt.linalg.trace(rt.hessian(u)(point)))(x)


def by_laplacian(u, x):
    return rt.laplacian(u)(x)


def step(residual, activation=rt.tanh):
    def loss(weights, x):
        return rt.mean((residual(lambda x: network(weights, x, activation), x) - 1) ** 2)

    return rt.grad(loss)


@pytest.mark.parametrize("activation", [rt.tanh, rt.sin, rt.nn.gelu, rt.nn.softplus])
@pytest.mark.parametrize("rows", [(1000,), (333, 5)])
def test_a_training_step_is_one_region(activation, rows):
    program = compiled(step(by_laplacian, activation), *problem([3, 17, 9, 1], *rows))
    assert blocked_rows(program) == [rows[0]]


def test_each_batch_of_a_loss_is_a_region():
    weights, x = problem([2, 20, 20, 1], 1000)

    def loss(weights, x, edge):
        inside = rt.laplacian(lambda x: network(weights, x))(x)
        return rt.mean(inside**2) + rt.mean(network(weights, edge) ** 2)

    assert sorted(blocked_rows(compiled(rt.grad(loss), weights, x, x[:300]))) == [300, 1000]


@pytest.mark.parametrize(
    "mix",
    [
        lambda h: h - h.mean(axis=0),
        lambda h: rt.tanh(h @ h.T / 20) @ h / 400,
        lambda h: h[1:] * h[:-1],
        lambda h: h[::-1] + h,
        lambda h: h.reshape(20, -1).T * h,
        lambda h: h / rt.max(h * h),
    ],
)
def test_rows_that_only_look_independent(mix):
    (first, second, last), x = problem([3, 20, 20, 1], 400)

    def loss(first, second):
        h = rt.tanh(x @ first[0] + first[1])
        return rt.mean(network([second, last], mix(h)) ** 2)

    assert blocked_rows(compiled(rt.grad(loss, (0, 1)), first, second))


@pytest.mark.parametrize(("residual", "ratio"), [(by_tape, 1.1), (by_hessian, 1.2), (by_jvp, 1.2)])
def test_every_spelling_costs_about_the_same(residual, ratio):
    arguments = problem([3, 32, 32, 32, 1], 500)
    best = multiplications(compiled(step(by_laplacian), *arguments))
    assert multiplications(compiled(step(residual), *arguments)) <= ratio * best


def test_a_direction_that_nobody_reads_is_not_computed():
    weights, x = problem([3, 32, 32, 1], 500)
    hessians = rt.vmap(rt.hessian(lambda point: network(weights, point)))
    corner = multiplications(compiled(lambda x: hessians(x)[:, 0, 0], x))
    assert corner <= 0.55 * multiplications(compiled(hessians, x))


def test_a_short_last_axis_needs_no_reduction():
    def distances(x):
        return rt.sqrt(rt.sum((x[:, None] - x) ** 2, axis=-1))

    assert "reduction" not in str(compiled(distances, problem([3], 60)[1]))


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: (x * 1e300) * 1e-300, 1e10),
        (lambda x: (x + 1e17) - 1e17, 1.0),
        (lambda x: x - x, np.inf),
        (lambda x: 0 * x, np.inf),
        (rt.grad(lambda x: rt.sum(0 * rt.sqrt(x))), 0.0),
        (rt.grad(lambda x: rt.sum(rt.sqrt(x) - rt.sqrt(x) + x)), 0.0),
        (rt.grad(lambda x: rt.sum(rt.sqrt(x) ** 2)), 0.0),
        (rt.grad(lambda x: rt.sum(1e-300 * (x * 1e200) ** 2)), 1e-50),
    ],
)
def test_rewrites_keep_overflow_and_nan(f, x):
    x = rt.full(5000, x)
    np.testing.assert_allclose(rt.jit(f)(x), f(x), rtol=1e-14)


def test_binding_a_new_size_leaves_no_cycles():
    weights, x = problem([3, 20, 20, 1], 1000)
    f = rt.jit(step(by_hessian))
    f(weights, x)
    gc.collect()
    gc.disable()
    try:
        f(weights, x[:777])
        assert gc.collect() == 0
    finally:
        gc.enable()
    assert f.trace_count == 1


def test_an_op_is_expanded_only_to_share_its_parts():
    def slope(f):
        return rt.grad(lambda x: f(x).sum())

    x, third = rt.linspace(-2, 2, 50), slope(slope(slope(rt.tanh)))
    alone, beside = (
        str(compiled(f, x)).partition("schedule")[2]
        for f in (third, lambda x: third(x) + rt.tanh(x))
    )
    assert "tanh_derivative" in alone and "tanh_derivative" not in beside


def test_a_later_stage_repeats_the_forward_pass_rather_than_store_it():
    """The slope of a logarithm needs the whole sum first, so the backward pass is a new stage."""
    weights, x = problem([2, 20, 20, 20, 1], 40_000)

    def products(outer):
        loss = rt.grad(lambda weights, x: outer(rt.mean(network(weights, x) ** 2)))
        stages = re.findall(r"rows in blocks.* (\d+) product", str(compiled(loss, weights, x)))
        return list(map(int, stages))

    (alone,), (forward, backward) = products(lambda y: y), products(rt.log)
    assert forward + backward > alone


def test_ops_on_both_sides_of_a_transposition_fuse():
    x, w = rt.asarray(np.random.default_rng(0).random((2, 300, 200)))
    program = compiled(lambda x, w: w * rt.exp(x.T), x, rt.asarray(np.array(w.T, order="C")))
    assert "1 fused stretch(es) of 2 op(s)" in str(program)

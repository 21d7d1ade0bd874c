"""`jit` and `trace` as a user meets them: specs, effects, derivatives, errors and programs."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import runtime as rt
from runtime.compiler import tracing

N = rt.Spec(("n",))


def leaf(*values):
    return rt.asarray(values, rt.float64, requires_grad=True)


def test_one_trace_serves_every_size_and_layout():
    f = rt.jit(lambda x, w: rt.tanh(x @ w).reshape(-1)[1:].sum() / x.size)
    rng = np.random.default_rng(0)
    for rows, width in [(1, 1), (5, 3), (300, 2), (0, 2), (5, 3)]:
        x, w = rng.normal(size=(width, rows + 1)).T[::-1], rng.normal(size=(width, 4))
        for given in (x, rt.asarray(x, copy=False)):
            assert_allclose(f(given, w), np.tanh(x @ w).ravel()[1:].sum() / x.size)
    assert f.trace_count == 1


def test_numbers_stay_numbers_in_a_nested_call_with_specs():
    inner = rt.jit(
        lambda x, a, b, n: x * a * b * n, [None, None, rt.Spec((), "float32"), rt.Spec((), "int8")]
    )
    y = rt.jit(lambda x, a: inner(x, a, a, x.shape[0]))(rt.ones(2, "float32"), 3.0)
    assert (y.dtype, y.tolist()) == (rt.float32, [18, 18])


def test_results_may_be_any_pytree_with_sizes_and_constants():
    f = rt.jit(lambda x: {"y": [x, None], "n": x.shape[0] * 2, "text": "a", "c": np.ones(1)})
    for n in (2, 2, 3):
        result = f(rt.ones(n))
        assert (result["n"], result["text"], result["y"][1]) == (2 * n, "a", None)
        assert result["c"].tolist() == [1]
    assert rt.jit(lambda: None)() is None


def test_specs_fix_sizes_and_dtypes_and_make_numbers_inputs():
    def f(x, mode, pair, count, scale=1.0):
        return (x.sum(1) + pair["b"][0] - pair["a"]) * count * scale * len(mode)

    specs = [rt.Spec(("n", 2)), {"a": N, "b": N}, rt.Spec((), "int32"), rt.Spec(())]
    for given in (specs, [specs[0], None, *specs[1:]]):
        compiled = rt.jit(f, given, static_argnums=1)
        for n in (1, 4):
            x, pair = rt.ones((n, 2)), {"b": [rt.ones(n)], "a": rt.zeros(n)}
            assert compiled(x, "ab", pair, n).tolist() == [6 * n] * n
        assert compiled.trace_count == 1
        assert compiled(x, "ab", count=1, pair=pair, scale=2).tolist() == [12] * n


@pytest.mark.parametrize(
    ("x", "y", "error", "message"),
    [
        (rt.ones((3, 2)), rt.ones(4), ValueError, r"y has shape \(4,\).*n is 3"),
        (rt.ones((3, 5)), rt.ones(3), ValueError, r"x has shape \(3, 5\).*Spec\(\('n', 2\)"),
        (rt.ones(3), rt.ones(3), ValueError, r"x has shape \(3,\)"),
        (rt.ones((3, 2), "float32"), rt.ones(3), TypeError, "x has dtype float32"),
        (rt.ones((3, 2)), "a", TypeError, "y is 'a'"),
    ],
)
def test_a_call_is_checked_against_the_specs(x, y, error, message):
    def f(x, y):
        return x[:, 0]

    specs = [rt.Spec(("n", 2)), N]
    direct = rt.jit(f, specs), rt.trace(f, *specs)
    for compiled in (*direct, *[rt.jit(lambda x, y, g=g: g(x, y)) for g in direct]):
        for _ in range(2):
            with pytest.raises(error, match=message):
                compiled(x, y)
            assert compiled(rt.ones((3, 2)), rt.ones(3)).shape == (3,)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x, y: x + y, r"add: .*\(3,\) and \(4,\)"),
        (lambda x, y: x @ y, r"matmul: .*3.*4"),
        (lambda x, y: (x % y, x)[1], r"remainder: .*\(3,\) and \(4,\)"),
        (lambda x, y: rt.stack([x, y]), r"(stack|concat): .*3.*4"),
        (lambda x, y: x.reshape(2, -1), r"reshape: .*3"),
    ],
)
def test_a_shape_error_names_the_op_and_the_sizes_at_tracing_or_at_the_call(f, message):
    x, y = rt.ones(3), rt.ones(4)
    traced = rt.jit(f)
    traced(y, y)
    unknown = rt.trace(f, rt.Spec((None,)), rt.Spec((None,)))
    for call in (rt.jit(f), traced, unknown, lambda *xs: rt.trace(f, *xs)):
        with pytest.raises(ValueError, match=message):
            call(x, y)
    assert traced.trace_count == 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: rt.jit(lambda x: x if x.sum() > 0 else -x)(x), TypeError, "rt.where"),
        (lambda x: rt.jit(lambda r: 1 if r > 0 else 2)(0.5), TypeError, "static_argnums"),
        (lambda x: rt.jit(lambda x: x.sum().item())(x), TypeError, "being traced"),
        (lambda x: rt.jit(lambda: float(x[0]))(), TypeError, "being traced"),
        (lambda x: rt.jit(lambda x: x[x > 0])(x), TypeError, "depends on the data"),
        (lambda x: rt.jit(lambda x: x[5])(x), IndexError, "5"),
        (lambda x: rt.trace(len, N), TypeError, "size n is unknown"),
        (lambda x: rt.jit(x), TypeError, "expected a function"),
        (lambda x: rt.trace(None), TypeError, "expected a function"),
        (lambda x: rt.jit(abs, [(2,)]), TypeError, "specs must hold"),
        (lambda x: rt.jit(abs, [N, N])(x), TypeError, "spec for argument 1"),
        (lambda x: rt.jit(abs, [[N, N]])(x), TypeError, "specs do not match"),
        (lambda x: rt.jit(abs, static_argnums="x"), TypeError, "static_argnums must be ints"),
        (lambda x: rt.jit(lambda d: d.pop("a"))({"a": x}), TypeError, "change a copy"),
        (lambda x: rt.trace(pow, N, 2)(x, 3), ValueError, "part of the program"),
        (lambda x: rt.trace(abs, N)(x, x), TypeError, "other arguments"),
        (lambda x: rt.trace(abs, N).decompose(keep=3), TypeError, "names of ops"),
    ],
)
def test_misuse_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call(rt.ones(2))


def test_a_program_has_a_greatest_length(monkeypatch):
    monkeypatch.setattr(tracing, "MOST_OPS", 1000)

    def endless(x):
        while True:
            x = rt.sin(x)

    with pytest.raises(RuntimeError, match="at most 1,000 ops"):
        rt.jit(endless)(1.0)


def updates(compile):
    total, x = rt.zeros(2), rt.ones(2)

    @compile
    def f(x, y):
        nonlocal total
        earlier = x[:]
        x *= 2
        x[0] = y[1] + 1
        total += x
        return earlier, x, total

    found = [y for other in (rt.ones(2), x, total, x) for y in map(rt.exp, f(x, other))]
    return [*found, *f(total, x), x, total]


def updates_of_arrays_and_containers(compile):
    a, state = np.ones(2), {"w": [rt.ones(2)], "t": 0, "rate": 0.5}

    @compile
    def f(a, b, state):
        a += state["w"][0].sum() if isinstance(a, rt.Tensor) else float(state["w"][0].sum())
        state["w"][0] = state["w"][0] * state["rate"] + b
        state["t"] += 1

    for b in (np.ones(2), np.ones(2), a):
        f(a, b, state)
    return [a, state["w"][0], state["t"]]


def results_are_independent(compile):
    x, w = rt.ones(2), rt.ones(2)
    f = compile(lambda x: (x * 1, w + 0, rt.zeros(2), x + 1, x + 1))
    first, second = list(f(x)), list(f(x))
    for i in range(5):
        first[i][0] = 10 + i
    x += 5
    w += 7
    return [*first, *second, *f(x), x, w]


def training(compile):
    w, unused, found = leaf(1, 2), leaf(0), []

    @compile
    def step(x, rate):
        nonlocal w
        loss = rt.sum((w * x - 1) ** 2)
        loss.backward()
        with rt.no_grad():
            w -= rate * w.grad
        w.grad = None
        return loss.detach()

    for n in range(1, 4):
        found.append(step(rt.ones((n, 2)), 0.1 / n))
    return [*found, w, w.grad, unused.grad]


def an_optimiser(compile):
    w = leaf(1, 2)
    optimizer = rt.optim.Adam([w], 0.1)

    @compile
    def step(x):
        optimizer.zero_grad()
        rt.sum(rt.sin(w * x)).backward()
        optimizer.step()

    for i in range(4):
        step(rt.full(2, i + 1.0))
    assert getattr(step, "trace_count", 1) == 1
    return [w, w.grad]


def accumulation(compile):
    w, v = leaf(1, 2), leaf(3, 4)
    f = compile(lambda a, b: rt.sum(a * a * b).backward())
    for _ in range(3):
        shared = rt.exp(v)
        f(w, w + 1)
        f(shared * 2, shared * 3)
        f(w, v)
    return [w.grad, v.grad]


def a_graph_that_is_kept(compile):
    w = leaf(1, 2)
    f, h = compile(lambda h: rt.sum(h * h).backward(create_graph=True)), rt.exp(w)
    f(h), f(h)
    return [w.grad, *rt.autograd.grad(w.grad.sum(), w)]


def linked_inputs(compile):
    x = leaf(1, 2)
    slope = compile(lambda u, x: rt.autograd.grad(rt.sum(u * u), x, create_graph=True)[0])
    both = compile(lambda u, x: rt.autograd.grad(rt.sum(u * x), x, create_graph=True)[0])
    captured = compile(lambda u: rt.autograd.grad(rt.sum(u * x), x)[0])
    return [slope(rt.sin(x), x), both(leaf(3, 4), x), both(x * x, x), both(x, x), captured(x)]


def an_inner_leaf(compile):
    w = leaf(1, 2)

    @compile
    def residual(x):
        x = x.detach().requires_grad_()
        (slope,) = rt.autograd.grad(rt.sum(rt.sin(w * x)), x, create_graph=True)
        return rt.sum(slope**2)

    residual(rt.ones(2)).backward()
    return [w.grad, *rt.autograd.grad(residual(rt.ones(2) * 2), w)]


def attachment(compile):
    w, x = leaf(1, 2), rt.ones(2)

    @compile
    def f(x):
        with rt.no_grad():
            paused = w * x
        return w * x, paused, x * 2, w.detach() * 2, w > 1, paused * w

    results = f(x)
    results[-1].sum().backward()
    with rt.no_grad():
        return [*results, *f(x), w.grad]


def a_differentiable_update(compile):
    w = leaf(1, 2)
    x = w * 2

    @compile
    def f(x):
        x *= w

    f(x), f(x)
    return [x, *rt.autograd.grad(x.sum(), w)]


def freezing(compile):
    w = leaf(1, 2)
    compile(lambda: w.requires_grad_(False) * 2)()
    return [w]


@pytest.mark.parametrize(
    "script",
    [
        updates,
        updates_of_arrays_and_containers,
        results_are_independent,
        training,
        an_optimiser,
        accumulation,
        a_graph_that_is_kept,
        linked_inputs,
        an_inner_leaf,
        attachment,
        a_differentiable_update,
        freezing,
    ],
)
def test_effects_are_those_of_eager_code(script):
    for got, expected in zip(script(rt.jit), script(lambda f: f), strict=True):
        assert (got is None) == (expected is None)
        if isinstance(expected, rt.Tensor):
            assert got.requires_grad == expected.requires_grad
            got, expected = got.detach(), expected.detach()
        if expected is not None:
            assert_allclose(got, expected)


def test_a_failed_call_updates_nothing():
    total = rt.zeros(2, "int64")

    @rt.jit
    def f(x):
        total[:] += 1
        total[0] = 6 // x

    f(rt.asarray(2))
    with pytest.raises(ZeroDivisionError, match="floor_divide"):
        f(rt.asarray(0))
    assert total.tolist() == [3, 1]


def by_tape(f):
    def slope(x):
        x = x if x.requires_grad else (x + 0).requires_grad_()
        return rt.autograd.grad(f(x), x, create_graph=True)[0]

    return slope


SLOPES = {
    "grad": rt.grad,
    "jvp": lambda f: lambda x: rt.jvp(f, (x,), (1.0,))[1],
    "jet": lambda f: lambda x: rt.jet(f, (x,), ([1.0],))[1][0],
    "tape": by_tape,
    "vmap": lambda f: lambda x: rt.vmap(rt.grad(f))(rt.stack([x, -x]))[0],
}
ORDERS = [*itertools.product(SLOPES, repeat=2), ("grad",) * 5, ("jvp", "vmap", "grad", "jet")]


@pytest.mark.parametrize("names", ORDERS, ids=" ".join)
def test_derivatives_from_outside_stay_compiled(names, monkeypatch):
    rate = rt.asarray(2.0)
    f = compiled = rt.jit(lambda x: rt.exp(rate * x))
    for name in names:
        f = SLOPES[name](f)
    assert_allclose(f(rt.asarray(0.5)).detach(), 2 ** len(names) * np.e)
    monkeypatch.setattr(tracing.Trace, "count_op", None)  # any further tracing would fail
    rate += 1
    assert_allclose(f(rt.asarray(0.0)).detach(), 3 ** len(names))
    assert compiled.trace_count == 1


def test_a_jet_of_high_order_and_a_hessian_from_outside():
    f = rt.jit(lambda x: rt.sum(rt.exp(2 * x)))
    x = rt.zeros(3)
    assert_allclose(rt.jet(f, (x,), ([rt.ones(3)] + [None] * 4,))[1], 3 * 2.0 ** np.arange(1, 6))
    assert_allclose(rt.hessian(f)(x), 4 * np.eye(3))
    assert_allclose(rt.laplacian(f)(x), 12)


def test_transforms_reach_a_compiled_function_through_its_closure():
    def outer(a):
        return rt.jit(lambda x: x * a * a)(rt.asarray(3.0))

    assert rt.grad(outer)(2.0) == 12
    assert rt.vmap(outer)(rt.asarray([1.0, 2.0])).tolist() == [3, 12]
    assert rt.jit(rt.vmap(rt.grad(outer)))(rt.asarray([1.0, 2.0])).tolist() == [6, 12]


def test_a_mask_passes_through_a_compiled_call():
    root = rt.jit(rt.sqrt)
    slope = rt.grad(lambda x: rt.sum(rt.where(x > 0, root(x), 0)))(rt.asarray([-1.0, 4.0]))
    assert slope.tolist() == [0, 0.25]


def test_the_backward_pass_sees_the_draws_and_the_weights_of_its_forward_pass():
    rng, w, x = rt.random.default_rng(0), rt.ones(3), leaf(1, 1, 1)
    y = rt.jit(lambda x: x * w * rng.normal(size=3))(x)
    w += 1
    y.sum().backward()
    assert_allclose(x.grad, y.detach())


def two_composites(x, w):
    return (
        rt.special.softmax(rt.special.logsumexp(x @ w, -1, keepdims=True) * w[0], axis=-1),
        rt.concat([x, x]),
        x.shape[0],
    )


def test_a_program_infers_lists_decomposes_and_profiles():
    program = rt.trace(two_composites, rt.Spec(("n", 3)), rt.Spec((3, 4)))
    assert program.outputs == [rt.Spec(("n", 4)), rt.Spec((None, 3))]
    kept, only = program.decompose(keep=["softmax"]), program.decompose(only="softmax")
    shown = {program: (1, 1), program.decompose(): (0, 0), kept: (1, 0), only: (0, 1)}
    shown[kept.decompose()] = (0, 0)
    x, w = rt.ones((5, 3)), rt.arange(12.0).reshape(3, 4) / 9
    for each, counts in shown.items():
        assert tuple(str(each).count(f"= {name}(") for name in ("softmax", "logsumexp")) == counts
        assert_allclose(each(x, w)[0], two_composites(x, w)[0])
        assert each(x, w)[2] == 5
    assert "x: float64[n, 3]" in str(program) and "schedule for (5, 3)" in str(program)
    profile = program.profile(x, w)
    assert all(seconds >= 0 for _, seconds in profile) and "in all" in str(profile)


def test_a_program_can_be_transformed_and_compiled_again():
    w = leaf(2)
    program = rt.trace(lambda x: rt.sum(w * x**3), N)
    for f in (rt.grad(program), rt.jit(rt.grad(program))):
        assert f(rt.ones(2)).tolist() == [6, 6]
    program(rt.ones(4)).backward()
    assert w.grad.tolist() == [4]


def test_the_program_of_a_compiled_function_is_its_latest_and_keeps_its_guards():
    f = rt.jit(lambda x: x * len(x))
    for n in (2, 3, 2):
        f(rt.ones(n))
    assert f.program(rt.ones(2)).tolist() == [2, 2]
    for call in (f.program, rt.jit(lambda x, program=f.program: program(x))):
        with pytest.raises(ValueError, match="differs from the trace"):
            call(rt.ones(3))


def test_a_profile_updates_nothing():
    total = rt.zeros(2)
    rt.trace(lambda x: total.__iadd__(x), rt.Spec((2,))).profile(rt.ones(2))
    assert total.tolist() == [0, 0]


@rt.jit
def decorated(x):
    """Its text."""
    return -x


def test_a_compiled_function_stands_for_its_function_and_can_be_pickled():
    assert (decorated.__name__, decorated.__doc__) == ("decorated", "Its text.")
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert pickle.loads(pickle.dumps(rt.jit(abs, N)))(-rt.ones(1)).tolist() == [1]


def test_repeated_calls_on_leaves_follow_every_change_of_the_tape():
    w, x = rt.asarray([1.0, 2.0], requires_grad=True), rt.asarray([3.0, 5.0])

    @rt.jit
    def accumulate(x):
        value = rt.sum(w * w * x)
        value.backward()
        return value.detach()

    for turn in range(9):
        w.grad = w.grad if turn % 3 else None
        assert not accumulate(x).requires_grad
        assert w.grad.tolist() == [6 * (turn % 3 + 1), 20 * (turn % 3 + 1)]
    for _ in range(3):
        w.grad, x.grad = None, None
        accumulate(x.requires_grad_())
        assert x.grad.tolist() == [1, 4]


def test_repeated_calls_on_leaves_stay_attached_where_a_result_depends_on_them():
    w = rt.asarray([1.0, 2.0], requires_grad=True)
    square = rt.jit(lambda w: rt.sum(w * w))
    for _ in range(3):
        with rt.no_grad():
            assert not square(w).requires_grad
            assert rt.grad(square)(w).tolist() == [2, 4]
    for _ in range(3):
        assert rt.autograd.grad(square(w), w)[0].tolist() == [2, 4]

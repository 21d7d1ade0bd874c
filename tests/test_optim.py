"""First-order optimisers against their published formulas in NumPy; schedules and clipping."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import runtime as rt
from runtime import optim

START = np.array([1.0, -2.0, 3.0, 0.5])


def quartic(params):
    return rt.sum(params["w"] ** 4) + params["b"][0] ** 4


def start(dtype=rt.float64):
    return {"b": [rt.asarray(START[0], dtype)], "w": rt.asarray(START[1:], dtype)}


def flat(params):
    return np.asarray(optim.ravel(rt.stop_gradient(params))[0])


def by_sgd(lr, momentum=0.0, weight_decay=0.0, nesterov=False, max_norm=np.inf):
    x, velocity = START, 0
    for _ in range(10):
        g = 4 * x**3
        g = g * min(1, max_norm / np.linalg.norm(g)) + weight_decay * x
        velocity = momentum * velocity + g
        x = x - lr * (g + momentum * velocity if nesterov else velocity)
    return x


def by_adam(lr, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.0, shrink=0.0):
    x, m, v, (b1, b2) = START, 0, 0, betas
    for t in range(1, 11):
        g = 4 * x**3 + weight_decay * x
        m, v = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * g**2
        x = x * (1 - lr * shrink) - lr * m / (1 - b1**t) / (np.sqrt(v / (1 - b2**t)) + eps)
    return x


def by_adamw(lr, weight_decay=0.01):
    return by_adam(lr, shrink=weight_decay)


METHODS = [
    ("SGD", by_sgd, {"lr": 0.01}),
    ("SGD", by_sgd, {"lr": 0.01, "momentum": 0.5, "weight_decay": 0.1}),
    ("SGD", by_sgd, {"lr": 0.01, "momentum": 0.5, "nesterov": True}),
    ("SGD", by_sgd, {"lr": 0.01, "max_norm": 50.0}),
    ("Adam", by_adam, {"lr": 0.1}),
    ("Adam", by_adam, {"lr": 0.1, "betas": (0.5, 0.9), "eps": 0.1, "weight_decay": 0.3}),
    ("AdamW", by_adamw, {"lr": 0.1}),
    ("AdamW", by_adamw, {"lr": 0.1, "weight_decay": 0.5}),
]
either_way = pytest.mark.parametrize("wrap", [lambda f: f, rt.jit], ids=["eager", "jit"])


def run(optimizer, params, state, count, wrap=rt.jit, loss=quartic):
    step = wrap(lambda p, s: optimizer.step(p, rt.grad(loss)(p), s))
    for _ in range(count):
        params, state = step(params, state)
    assert getattr(step, "trace_count", 1) == 1
    return params, state


@either_way
@pytest.mark.parametrize(("name", "formula", "settings"), METHODS)
def test_pure_steps_follow_the_formula(wrap, name, formula, settings):
    optimizer, params = getattr(optim, name.lower())(**settings), start()
    found, state = run(optimizer, params, optimizer.init(params), 10, wrap)
    assert_allclose(flat(found), formula(**settings), rtol=1e-12)
    assert_array_equal(flat(params), START)
    assert state["step"] == 10


@either_way
@pytest.mark.parametrize(("name", "formula", "settings"), METHODS)
def test_steps_on_the_tape_follow_the_formula(wrap, name, formula, settings):
    params = start()
    leaves = [params["w"].requires_grad_(), params["b"][0].requires_grad_()]
    optimizer = getattr(optim, name)(iter(leaves), **settings)

    @wrap
    def step():
        optimizer.zero_grad()
        quartic(params).backward()
        optimizer.step()

    for _ in range(10):
        step()
    assert_allclose(flat(params), formula(**settings), rtol=1e-12)
    assert all(x.is_leaf and x.requires_grad for x in leaves)
    assert getattr(step, "trace_count", 1) == 1


def test_a_compiled_method_sees_a_new_rate_and_a_restored_state():
    class Model:
        def __init__(self):
            self.w, self.lr = rt.zeros(()).requires_grad_(), rt.asarray(1.0)
            self.optimizer = optim.SGD([self.w], self.lr, momentum=0.5)

        @rt.jit
        def step(self):
            self.optimizer.zero_grad()
            (-self.w).backward()
            self.optimizer.step()

    model = Model()
    fresh = copy.deepcopy(model.optimizer.state)
    model.step()
    model.lr *= 2
    model.step()
    assert model.w.item() == 1 + 2 * 1.5
    model.optimizer.state = fresh
    model.step()
    assert model.w.item() == 4 + 2 * 1


def test_an_optimiser_pickles_with_its_parameters():
    w = rt.zeros(()).requires_grad_()
    w, optimizer = pickle.loads(pickle.dumps((w, optim.Adam([w], 0.5))))
    (-w).backward()
    optimizer.step()
    assert w.item() == pytest.approx(0.5)


def test_a_leaf_without_a_gradient_is_left_alone():
    used, unused = rt.ones(2).requires_grad_(), rt.ones(2).requires_grad_()
    optimizer = optim.AdamW([used, unused], lr=0.1, weight_decay=0.5, max_norm=1.0)
    rt.sum(used).backward()
    optimizer.step()
    assert_allclose(flat([used, unused]), [0.85, 0.85, 1, 1])


@pytest.mark.parametrize("dtype", [rt.float16, rt.bfloat16, rt.float32])
def test_dtypes_stay_under_a_schedule_and_a_zero_gradient_moves_nothing(dtype):
    optimizer = optim.adam(optim.cosine_decay(0.25, 100), max_norm=1.0)
    x = rt.asarray([0.0, 1.0], dtype)
    x, state = run(optimizer, x, optimizer.init(x), 1, loss=lambda x: rt.sum(x * x))
    assert x.dtype is dtype and state["mean_square"].dtype is rt.float32
    assert x.astype(rt.float64).tolist() == pytest.approx([0, 0.75], abs=1e-5)


def test_a_complex_parameter_is_two_real_ones():
    optimizer, z = optim.adam(0.1), rt.asarray(START[:2] + 1j * START[2:])
    z, _ = run(optimizer, z, optimizer.init(z), 10, loss=lambda z: rt.sum(z.real**4 + z.imag**4))
    assert_allclose(flat(z), by_adam(0.1), rtol=1e-12)


def test_settings_may_be_run_time_inputs_and_are_differentiable():
    def after(lr, beta):
        optimizer, x = optim.adam(lr, (beta, 0.9)), rt.asarray(3.0, rt.float32)
        return optimizer.step(x, 2 * x, optimizer.init(x))[0]

    compiled = rt.jit(after)
    assert [compiled(lr, 0.5).item() for lr in (0.5, 1.0)] == pytest.approx([2.5, 2])
    assert compiled.trace_count == 1 and compiled(0.5, 0.5).dtype is rt.float32
    assert rt.grad(after)(0.5, 0.5).item() == pytest.approx(-1)


def test_a_saved_run_resumes_bit_for_bit(tmp_path):
    pytest.importorskip("safetensors")
    optimizer = optim.adamw(optim.warmup(optim.cosine_decay(0.1, 8), 3))
    first = start(), optimizer.init(start())
    rt.save(tmp_path / "run.safetensors", run(optimizer, *first, 4))
    resumed, _ = run(optimizer, *rt.load(tmp_path / "run.safetensors"), 6)
    assert_array_equal(flat(resumed), flat(run(optimizer, *first, 10)[0]))


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (optim.linear_decay(1.0, 4, 0.2), [1, 0.8, 0.6, 0.4, 0.2, 0.2]),
        (optim.cosine_decay(1.0, 3, 0.2), [1, 0.8, 0.4, 0.2, 0.2, 0.2]),
        (optim.exponential_decay(8.0, 2, 0.25), [8, 4, 2, 1, 0.5, 0.25]),
        (optim.piecewise_constant([3, 2, 1], [1, 4]), [3, 2, 2, 2, 1, 1]),
        (optim.warmup(0.8, 4), [0.2, 0.4, 0.6, 0.8, 0.8, 0.8]),
        (optim.warmup(optim.linear_decay(1.0, 2), 2), [0.5, 1, 1, 0.5, 0, 0]),
    ],
)
def test_schedules(schedule, rates):
    assert [float(schedule(step)) for step in range(6)] == pytest.approx(rates)
    optimizer, x = optim.sgd(schedule), rt.asarray(0.0)
    assert run(optimizer, x, optimizer.init(x), 6, loss=rt.negative)[0].item() == pytest.approx(
        sum(rates)
    )


@either_way
@pytest.mark.parametrize("size", [0.0, 0.1, 1.0, 1e30])
def test_clipping_by_norm_keeps_the_direction_at_any_size(wrap, size):
    grads = [rt.asarray([3 * size], rt.float32), None, rt.asarray(-4 * size, rt.float32)]
    clipped = wrap(optim.clip_by_global_norm)(grads, 1.0)
    assert_allclose(flat(clipped), np.array([3, -4]) * min(size, 0.2), rtol=1e-6)
    assert clipped[0].dtype is rt.float32 and clipped[1] is None
    assert optim.global_norm(grads).item() == pytest.approx(5 * size)


def test_clipping_by_value():
    assert_array_equal(flat(optim.clip_by_value(start(), 1.5)), [1, -1.5, 1.5, 0.5])


def test_ravel_round_trips_mixed_dtypes():
    tree = {"a": rt.asarray([[1 + 2j, 3j]]), "b": (0.1, rt.ones((0, 2)), rt.ones(2, rt.bfloat16))}
    vector, unravel = optim.ravel(tree)
    assert vector.tolist() == [1, 0, 2, 3, 0.1, 1, 1]
    back = unravel(vector)
    assert back["a"].tolist() == [[1 + 2j, 3j]] and back["b"][1].shape == (0, 2)
    assert back["b"][2].dtype is rt.bfloat16
    with pytest.raises(ValueError, match=r"expected shape \(7,\), got \(6,\)"):
        unravel(vector[1:])


def test_bad_input():
    adam, x, leaf = optim.adam(), rt.ones(3), rt.ones(3).requires_grad_()
    state = adam.init(x)
    for error, message, call in [
        (ValueError, "lr must be in", lambda: optim.sgd(-1.0)),
        (TypeError, "lr must be a number", lambda: optim.adam([x])),
        (ValueError, "beta2 must be in", lambda: optim.adam(betas=(0.9, 1))),
        (ValueError, "steps must be in", lambda: optim.cosine_decay(1.0, 0)),
        (ValueError, "one fewer", lambda: optim.piecewise_constant([1], [1])),
        (TypeError, r"params\['n'\] is int64", lambda: adam.init({"n": 2})),
        (ValueError, "no parameters", lambda: adam.init([])),
        (ValueError, r"gradient has shape \(1,\)", lambda: adam.step(x, rt.ones(1), state)),
        (ValueError, "structure of params", lambda: adam.step([x, x], [x], adam.init([x, x]))),
        (TypeError, r"step\(params, grads, state\)", lambda: adam.step(x, state, x)),
        (ValueError, "requires a gradient", lambda: optim.Adam([x])),
        (TypeError, "leaf tensors", lambda: optim.Adam([2 * leaf])),
        (AttributeError, "lr", lambda: setattr(optim.SGD([leaf]), "lr", 0.1)),
        (ValueError, "twice", lambda: optim.SGD([leaf, leaf])),
    ]:
        with pytest.raises(error, match=message):
            call()

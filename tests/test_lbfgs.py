"""L-BFGS and its line search, against known minima and the dense BFGS formula."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import runtime as rt
from runtime.optim import LBFGS, lbfgs
from runtime.optim.line_search import Trial, strong_wolfe

START = np.tile([-1.2, 1.0], 5)


def rosenbrock(x, steepness=100.0):
    return rt.sum(steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize("scale", [1e-6, 1e-2, 1, 1e2, 1e6])
@pytest.mark.parametrize(
    "f",
    [
        lambda a: -a / (a**2 + 2),
        lambda a: (a + 0.004) ** 5 - 2 * (a + 0.004) ** 4,
        lambda a: -a - rt.log(3 - a),
        lambda a: rt.exp(a) - 5 * a,
        lambda a: (a - 1) ** 2 + rt.sin(30 * a) / 20,
    ],
)
def test_the_line_search_meets_the_strong_wolfe_conditions(f, scale):
    def along(length):
        return Trial(length, *map(float, rt.value_and_grad(lambda a: f(scale * a))(length)))

    start = along(0.0)
    found = strong_wolfe(along, start, 0.0)
    assert found.value <= start.value + 1e-4 * found.length * start.slope
    assert abs(found.slope) <= 0.9 * abs(start.slope)


def test_each_direction_is_that_of_dense_bfgs_over_the_latest_pairs():
    path, history = [START], 3
    lbfgs(rosenbrock, START, steps=12, history=history, callback=lambda x, _: path.append(x))
    path = np.array([np.asarray(x) for x in path])
    slopes = np.array([np.asarray(rt.grad(rosenbrock)(x)) for x in path])
    moves, changes = np.diff(path, axis=0), np.diff(slopes, axis=0)
    for k in range(1, 12):
        inverse = np.eye(10) * (moves[k - 1] @ changes[k - 1]) / (changes[k - 1] @ changes[k - 1])
        for s, y in zip(moves[:k][-history:], changes[:k][-history:]):
            left = np.eye(10) - np.outer(s, y) / (s @ y)
            inverse = left @ inverse @ left.T + np.outer(s, s) / (s @ y)
        direction = -inverse @ slopes[k]
        unit = moves[k] / np.linalg.norm(moves[k])
        assert_allclose(unit, direction / np.linalg.norm(direction), atol=1e-9)


@pytest.mark.parametrize("jit", [True, False])
def test_a_pytree_reaches_the_minimum(jit):
    def loss(params, steepness):
        return rosenbrock(params["x"], steepness) + rt.abs(params["z"] - 2j) ** 2 + 5

    result = lbfgs(loss, {"x": START, "z": 1 + 0j}, 100.0, jit=jit)
    assert result.reason == "gradient" and result.evaluations < 130
    assert_allclose(result.params["x"], 1, atol=1e-8)
    assert complex(result.params["z"]) == pytest.approx(2j) and result.loss == pytest.approx(5)


@pytest.mark.parametrize("scale", [1e-25, 1.0, 1e25])
def test_float32_ends_by_itself_whatever_the_scale(scale):
    x = rt.asarray(START, rt.float32)
    result = lbfgs(lambda x: scale * (rosenbrock(x - 0.1) + 1), x + 0.1, tolerance=0)
    assert result.steps < 300 and result.params.dtype is rt.float32
    assert_allclose(result.params, 1.1, atol=1e-4)


def test_it_backs_away_from_where_the_loss_is_nan():
    result = lbfgs(lambda x: 1000 * x - rt.log(x), 0.5)
    assert result.params.item() == pytest.approx(1e-3)


def test_a_kink_or_no_minimum_ends_with_finite_parameters():
    assert lbfgs(lambda x: rt.abs(x - 0.3), 5.0).params.item() == pytest.approx(0.3)
    assert math.isfinite(lbfgs(lambda x: -x, 0.0, steps=30).params.item())


def test_a_stopped_run_resumes_bit_for_bit_from_a_file(tmp_path):
    pytest.importorskip("safetensors")

    def stop(params, loss):
        assert loss == pytest.approx(rosenbrock(params).item())
        if loss < 8:
            raise StopIteration

    first = lbfgs(rosenbrock, START, history=5, callback=stop)
    assert first.reason == "callback" and first.steps > 5
    rt.save(tmp_path / "state.safetensors", first.state)
    whole = lbfgs(rosenbrock, START, history=5, steps=first.steps + 9)
    for state in (first.state, first.state, rt.load(tmp_path / "state.safetensors")):
        second = lbfgs(rosenbrock, first.params, steps=9, state=state)
        assert second.reason == "steps"
        assert_array_equal(np.asarray(second.params), np.asarray(whole.params))


@pytest.mark.parametrize("wrap", [lambda f: f, rt.jit], ids=["eager", "jit"])
def test_on_the_tape(wrap):
    x, frozen = rt.asarray(START, requires_grad=True), rt.asarray(100.0)
    optimizer = LBFGS([x, frozen], steps=50)

    @wrap
    def closure():
        loss = rosenbrock(x, frozen)
        loss.backward()
        return loss

    losses = [optimizer.step(closure).item() for _ in range(3)]
    assert losses[0] > losses[-1] == pytest.approx(0)
    assert_allclose(x.detach(), 1, atol=1e-8)
    assert x.is_leaf and x.requires_grad and frozen == 100


def test_an_interrupted_step_on_the_tape_keeps_what_it_gained():
    x, losses = rt.asarray(START, requires_grad=True), []

    def closure():
        if len(losses) == 12:
            raise KeyboardInterrupt
        loss = rosenbrock(x)
        loss.backward()
        losses.append(loss.item())
        return loss

    with pytest.raises(KeyboardInterrupt):
        LBFGS([x]).step(closure)
    assert rosenbrock(x).item() == min(losses)


def test_bad_input():
    state, leaf = lbfgs(rosenbrock, START, steps=1).state, rt.ones(2).requires_grad_()
    for error, message, call in [
        (FloatingPointError, "finite at the start", lambda: lbfgs(rt.log, -1.0)),
        (TypeError, "real scalar", lambda: lbfgs(rt.sin, START)),
        (ValueError, "history must be", lambda: lbfgs(rosenbrock, START, history=0)),
        (ValueError, "state is for 10", lambda: lbfgs(rosenbrock, START[:4], state=state)),
        (TypeError, "outside rt.jit", lambda: rt.jit(lambda x: lbfgs(rosenbrock, x))(START)),
        (TypeError, "must call loss.backward", lambda: LBFGS([leaf]).step(leaf.sum)),
    ]:
        with pytest.raises(error, match=message):
            call()

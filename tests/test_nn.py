"""Softmax, norm layers, dropout and losses: what the conformance kit's samples do not reach."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import runtime as rt

RNG = np.random.default_rng(0)
IMAGES, LOGITS = RNG.normal(1, 2, (4, 3, 5)), RNG.normal(size=(5, 3))
WEIGHT, LABELS = np.array([0.5, 1.0, 2.0]), np.array([2, 0, -100, 1, 2])


def test_logsumexp_with_weights_and_signs():
    a, b = np.array([[1.0, 1000.0, 2.0], [0.0, 3.0, -45.0]]), np.array([[1, 0, -3], [1, 0, 1.0]])
    for got, want in zip(
        rt.special.logsumexp(a, 1, b, return_sign=True),
        special.logsumexp(a, 1, b, return_sign=True),
    ):
        assert_allclose(got, want, rtol=1e-13)
    assert np.isnan(rt.special.logsumexp(a, 1, b)[0].item())


def test_a_float32_logcumsumexp_keeps_growing():
    x = rt.concat([rt.full(1, 16.0, rt.float32), rt.zeros(100_000, rt.float32)])
    assert_allclose(rt.special.logcumsumexp(x)[-1], np.log(np.exp(16) + 100_000), rtol=1e-6)


def test_the_gpu_kernel_of_logcumsumexp_is_right_on_numpy_arrays():
    kernel = rt.ops.logcumsumexp.devices["cuda"]
    assert_allclose(kernel(IMAGES, axis=-1), np.logaddexp.accumulate(IMAGES, -1))


@pytest.mark.parametrize("wrap", [lambda f: f, rt.jit], ids=["eager", "jit"])
def test_batch_norm_updates_and_then_uses_its_running_statistics(wrap):
    mean, variance = rt.zeros(3), rt.ones(3)
    step = wrap(rt.grad(lambda x: rt.sum(rt.nn.batch_norm(x, mean, variance, training=True) ** 3)))
    step(rt.asarray(IMAGES)), step(rt.asarray(IMAGES))
    want_mean = 0.19 * IMAGES.mean((0, 2))
    want_variance = 0.81 + 0.19 * IMAGES.var((0, 2), ddof=1)
    assert_allclose(mean, want_mean), assert_allclose(variance, want_variance)
    want = (IMAGES - want_mean[:, None]) * (WEIGHT / np.sqrt(want_variance + 1e-5))[:, None] + 1
    assert_allclose(rt.nn.batch_norm(IMAGES, mean, variance, WEIGHT, np.ones(3)), want)


def test_vmap_refuses_to_update_shared_running_statistics():
    mean, variance = rt.zeros(5), rt.ones(5)
    with pytest.raises(ValueError, match="under vmap"):
        rt.vmap(lambda x: rt.nn.batch_norm(x, mean, variance, training=True))(IMAGES)
    assert mean.tolist() == [0] * 5


def test_instance_norm_averages_its_statistics_over_examples():
    mean, variance = rt.zeros(3), rt.ones(3)
    rt.nn.instance_norm(IMAGES, mean, variance, momentum=1)
    assert_allclose(mean, IMAGES.mean((0, 2)))
    assert_allclose(variance, IMAGES.var(2, ddof=1).mean(0))


def test_halves_are_normalized_in_float32():
    x = rt.asarray([[300.0, -300.0, 600.0, -600.0]], rt.float16)
    for norm in (rt.nn.layer_norm, rt.nn.rms_norm):
        y = norm(x, 4, rt.ones(4, rt.float32))
        assert y.dtype is rt.float16
        assert_allclose(y, np.array([[1, -1, 2, -2]]) / 2.5**0.5, rtol=1e-3)


@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_cross_entropy_with_weights_ignored_targets_and_smoothing(reduction, smoothing):
    counted = LABELS >= 0
    shares = (1 - smoothing) * np.eye(3)[LABELS * counted] + smoothing / 3
    losses = -(shares * WEIGHT * special.log_softmax(LOGITS, 1)).sum(1) * counted
    want = {
        "none": losses,
        "sum": losses.sum(),
        "mean": losses.sum() / WEIGHT[LABELS[counted]].sum(),
    }
    got = rt.nn.cross_entropy(
        LOGITS, LABELS, WEIGHT, reduction=reduction, label_smoothing=smoothing
    )
    assert_allclose(got, want[reduction])


def test_the_classes_are_the_second_axis_or_the_only_one():
    labels, logs = RNG.integers(3, size=(4, 5)), special.log_softmax(IMAGES, 1)
    want = -np.take_along_axis(logs, labels[:, None], 1).mean()
    assert_allclose(rt.nn.cross_entropy(IMAGES, labels), want)
    assert_allclose(rt.nn.cross_entropy(IMAGES[0, :, 0], 2), -logs[0, 2, 0])


def test_impossible_classes_of_probability_zero_cost_nothing():
    logits, shares = rt.asarray([[-np.inf, 0.0, 0.0]]), rt.asarray([[0.0, 0.25, 0.75]])
    loss, slope = rt.value_and_grad(rt.nn.cross_entropy)(logits, shares)
    assert_allclose(loss, np.log(2)), assert_allclose(slope, [[0, 0.25, -0.25]])
    divergence = rt.nn.kl_div(rt.nn.log_softmax(logits), shares, reduction="batchmean")
    assert_allclose(divergence, 0.25 * np.log(0.5) + 0.75 * np.log(1.5))


def test_binary_cross_entropy_in_the_tails():
    x, y = rt.asarray([50.0, -50.0, 800.0]), rt.asarray([1.0, 0.0, 0.0])
    losses = rt.nn.binary_cross_entropy_with_logits(x, y, reduction="none", pos_weight=2)
    assert_allclose(losses, [2 * np.exp(-50), np.exp(-50), 800])
    certain = rt.nn.binary_cross_entropy([0.0, 1.0, 0.0], [0.0, 1.0, 1.0], reduction="none")
    assert certain.tolist() == [0, 0, 100]


def test_a_compiled_loss_takes_any_batch_size():
    slope = rt.jit(rt.grad(rt.nn.cross_entropy))
    for n in (2, 9, 300):
        logits, labels = RNG.normal(size=(n, 3)), RNG.integers(3, size=n)
        want = (special.softmax(logits, 1) - np.eye(3)[labels]) / n
        assert_allclose(slope(rt.asarray(logits), rt.asarray(labels)), want)
    assert slope.trace_count == 1
    with pytest.raises(IndexError):
        slope(rt.zeros((2, 3)), rt.asarray([0, 3]))


def test_dropout_scales_what_it_keeps_and_its_gradient_matches():
    x = rt.ones(20_000, rt.float32).requires_grad_()
    y = rt.nn.dropout(x, 0.75, rng=rt.random.default_rng(0))
    rt.sum(y).backward()
    assert y.dtype is rt.float32 and set(y.detach().tolist()) == {0, 4}
    assert abs(rt.mean(y).item() - 1) < 0.05 and x.grad.tolist() == y.detach().tolist()
    assert rt.nn.dropout([1.0, np.nan], 1).tolist() == [0, 0]
    assert rt.nn.dropout([1.0, 2.0], training=False).tolist() == [1, 2]


def test_a_trace_shows_layers_by_name():
    def f(x, w):
        return rt.nn.softmax(rt.nn.layer_norm(x, 4, w))

    program = rt.trace(f, rt.Spec((None, 4), rt.float64), rt.Spec((4,), rt.float64))
    assert "layer_norm" in str(program) and "softmax" in str(program)
    assert "layer_norm" not in str(program.decompose(keep=["softmax"]))
    x, w = rt.asarray(IMAGES[:, :, 0].T), rt.arange(4.0)
    assert_allclose(program(x, w), f(x, w))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rt.nn.mse_loss(rt.zeros((5, 1)), rt.zeros(5)), ValueError, "does not broadcast"),
        (lambda: rt.nn.l1_loss(LOGITS, LOGITS, reduction="max"), ValueError, "reduction is 'max'"),
        (lambda: rt.nn.cross_entropy(LOGITS, [0, 1, 2, 0, -1]), IndexError, "from 0 to 2"),
        (lambda: rt.nn.cross_entropy(LOGITS, [0, 1]), ValueError, "target of shape"),
        (lambda: rt.nn.layer_norm(IMAGES, 3), ValueError, "does not end in"),
        (lambda: rt.nn.group_norm(IMAGES, 2), ValueError, "do not make 2 groups"),
        (lambda: rt.nn.batch_norm(IMAGES), ValueError, "running_mean"),
        (lambda: rt.nn.dropout(IMAGES, 1.5), ValueError, "probability"),
        (lambda: rt.special.softmax([1j]), TypeError, "real numbers"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    "normalize",
    [
        lambda x: rt.nn.layer_norm(x, 3),
        lambda x: rt.nn.group_norm(x, 1),
        lambda x: rt.nn.batch_norm(x, training=True),
    ],
)
def test_equal_values_normalize_to_zero(normalize):
    x = rt.full((3, 3), 1e6 + 0.1, "float32")  # their mean is rounded
    assert not normalize(x).any()
    assert not rt.jit(normalize)(x).any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [1, 3, 16, 37, 1500, 5000])
def test_rows_of_any_length_are_normalized(size, dtype):
    x = np.random.default_rng(0).normal(3, 5, (41, size)).astype(dtype)
    wide, unusual = x.astype(float), x.copy()
    unusual[7], unusual[9, -1] = -np.inf, np.nan
    tolerance = 200 * np.finfo(dtype).eps
    for ours, truth in [
        (rt.nn.softmax, special.softmax(wide, 1)),
        (rt.nn.log_softmax, special.log_softmax(wide, 1)),
        (lambda x: rt.logsumexp(x, 1), special.logsumexp(wide, 1)),
        (
            lambda x: rt.nn.rms_norm(x, size, eps=0.5),
            wide / np.sqrt((wide**2).mean(1)[:, None] + 0.5),
        ),
        (
            lambda x: rt.nn.layer_norm(x, size),
            (wide - wide.mean(1)[:, None]) / np.sqrt(wide.var(1)[:, None] + 1e-5),
        ),
    ]:
        first, *later = [np.asarray(ours(rt.asarray(x))) for _ in range(3)]
        assert_allclose(first, truth, rtol=tolerance, atol=tolerance / 10)
        assert all((first == each).all() for each in later)
        found = np.asarray(ours(rt.asarray(unusual)))
        assert np.isnan(found[9]).all() and not np.isfinite(found[7]).any()
        assert_allclose(found[10:], truth[10:], rtol=tolerance, atol=tolerance / 10)


@pytest.mark.parametrize("scale", [1e15, 1e25, 1e37])
@pytest.mark.parametrize("norm", [rt.nn.layer_norm, rt.nn.rms_norm])
def test_huge_rows_normalize_as_small_ones_do(norm, scale):
    x, g = np.array([[[0, 1, -1, 0], [1, 2, 3, 5]], [[1, 2, 4, 8], [3, 1, 4, 1]]], "float32")

    def value_and_slope(x):
        y, pull = rt.vjp(lambda x: norm(x, 4, eps=1e-10), x)
        return norm(x, 4, eps=1e-10), y, pull(g)[0]

    want, _, slope = value_and_slope(rt.asarray(x))
    for f in (value_and_slope, rt.jit(value_and_slope)):
        untracked, y, found = f(rt.asarray(x) * scale)
        assert_allclose([untracked, y], [want, want], atol=1e-6)
        assert_allclose(found * scale, slope, atol=1e-5)


def test_cross_entropy_keeps_the_digits_of_a_confident_row():
    x, tail = rt.asarray([[50.0, 0, 0], [-np.inf] * 3]), np.exp(-50)
    loss, slope = rt.value_and_grad(rt.nn.cross_entropy)(x, rt.asarray([0, -100]))
    assert_allclose(loss, 2 * tail, rtol=1e-14)
    assert_allclose(slope, [[-2 * tail, tail, tail], [0, 0, 0]], rtol=1e-14)


def test_hard_activations_are_exact_where_they_saturate():
    for dtype in ("float32", "float64"):
        x = rt.asarray([-7, -3, 3, 7.1], dtype)
        assert rt.nn.hardsigmoid(x).tolist() == [0, 0, 1, 1]
        assert rt.nn.hardswish(x).tolist() == [0, 0, *x[2:].tolist()]


@pytest.mark.parametrize("spoiled", [False, True])
def test_a_compiled_program_runs_the_routine_for_long_rows(spoiled):
    x = np.random.default_rng(0).normal(size=(900, 70))
    x[500] *= -np.inf if spoiled else 1
    f = rt.jit(lambda x: 2 * rt.nn.softmax(rt.tanh(x) + x))
    with np.errstate(invalid="ignore"):
        want = 2 * special.softmax(np.tanh(x) + x, 1)
    assert_allclose(f(x), want, rtol=1e-13)
    assert "softmax_rows" in str(f.program.profile(x))
    assert "softmax_rows" not in str(f.program.profile(x[:, :5]))
    # The same trace serves derivatives and batches, through the routine's ops.
    slope = rt.grad(lambda x: f(x)[0, 0])(x[:2])
    assert_allclose(slope, rt.grad(lambda x: f.__wrapped__(x)[0, 0])(x[:2]), atol=1e-15)
    assert_allclose(rt.vmap(f)(x.reshape(3, 300, 70)), want.reshape(3, 300, 70), rtol=1e-13)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_binary_cross_entropy_floors_its_logarithms(dtype):
    x, y = rt.asarray([[0, 0, 1, 1, 1e-45], [0, 1, 0, 1, 1]], dtype)
    losses, pull = rt.vjp(lambda x, y: rt.nn.binary_cross_entropy(x, y, reduction="none"), x, y)
    assert losses.tolist() == [0, 100, 100, 0, 100]
    by_input, by_target = pull(rt.ones_like(x))
    assert by_input.tolist() == [1, 0, 0, -1, 0]
    assert by_target.tolist() == [100, 100, -100, -100, 100]

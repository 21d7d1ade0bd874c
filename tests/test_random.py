import numpy as np
import pytest
from scipy import stats

import runtime as rt

DRAWS = {
    "random": lambda rng: rng.random(6),
    "uniform": lambda rng: rng.uniform(-1, 2, (2, 3)),
    "normal": lambda rng: rng.normal(1, 2, (2, 3), rt.float32),
    "integers": lambda rng: rng.integers(-5, 500, 6),
    "permutation": lambda rng: rng.permutation(12),
    "choice": lambda rng: rng.choice(rt.arange(50.0), 6),
    "weighted choice": lambda rng: rng.choice(40, 6, p=np.full(40, 1 / 40)),
    "distinct choice": lambda rng: rng.choice(40, 6, replace=False, p=np.full(40, 1 / 40)),
    "dropout": lambda rng: rt.nn.dropout(rt.ones(64), 0.5, rng=rng),
}


@pytest.fixture
def rng():
    return rt.random.default_rng(7)


def is_even(values, expected=None):
    counts = np.unique(np.asarray(values), axis=0, return_counts=True)[1]
    expected = None if expected is None else np.multiply(expected, counts.sum())
    return stats.chisquare(counts, expected).pvalue > 1e-3


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [
        (0, 0, 0x99BA4EFE_6B200159),
        (2**64 - 1, 2**64 - 1, 0xBB002BE7_1CB996FC),
        (0x03707344_13198A2E, 0x85A308D3_243F6A88, 0x483DF7A0_C4923A9C),
    ],
)
def test_the_hash_gives_threefrys_published_answers(key, counter, expected):
    words = [np.uint64(word).astype(np.int64) for word in (key, counter)]
    assert rt.ops.random_bits(*words).item() % 2**64 == expected


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_compiled_function_continues_the_eager_stream(draw, rng):
    twin = rt.random.default_rng(7)
    compiled = rt.jit(lambda: draw(rng))
    results = [compiled().tolist(), compiled().tolist(), draw(rng).tolist(), compiled().tolist()]
    assert results == [draw(twin).tolist() for _ in results]
    assert results[0] != results[1]
    assert compiled.trace_count == 1


def test_an_unknown_size_needs_no_new_trace(rng):
    twin = rt.random.default_rng(7)
    noisy = rt.jit(lambda x: x + rng.standard_normal(x.shape))
    for n in (3, 50, 700):
        np.testing.assert_array_equal(noisy(rt.zeros((n, 2))), twin.standard_normal((n, 2)))
    assert noisy.trace_count == 1


def test_a_generator_made_in_a_compiled_function_behaves_as_in_an_eager_one():
    seeded = rt.jit(lambda: rt.random.default_rng(3).random(4))
    unseeded = rt.jit(lambda: rt.random.default_rng().random(4))
    assert seeded().tolist() == seeded().tolist() == rt.random.default_rng(3).random(4).tolist()
    assert unseeded().tolist() != unseeded().tolist()


def test_the_state_restores_a_stream(rng):
    state, first = rng.state, rng.random(3)
    rng.state = state
    assert rng.random(3).tolist() == first.tolist()


def test_the_shared_generator_can_be_seeded():
    masks = []
    for _ in range(2):
        rt.random.seed(5)
        masks.append(rt.nn.dropout(rt.ones(64)).tolist())
    assert masks[0] == masks[1] != rt.nn.dropout(rt.ones(64)).tolist()


def test_successive_draws_seeds_and_children_are_uncorrelated(rng):
    sources = [rng, rng, *rng.spawn(2), rt.random.default_rng(8)]
    correlations = np.corrcoef([np.asarray(source.random(40_000)) for source in sources])
    assert abs(correlations - np.eye(5)).max() < 0.02


def test_distributions(rng):
    assert stats.kstest(np.asarray(rng.uniform(-1, 3, 50_000)), "uniform", (-1, 4)).pvalue > 1e-3
    assert stats.kstest(np.asarray(rng.normal(2, 3, 50_000)), "norm", (2, 3)).pvalue > 1e-3
    assert is_even(rng.integers(-3, 4, 20_000), np.full(7, 1 / 7))
    assert is_even([rng.permutation(3).tolist() for _ in range(1200)], np.full(6, 1 / 6))
    assert is_even(rng.choice(4, 20_000, p=[0.1, 0.0, 0.6, 0.3]), [0.1, 0.6, 0.3])


def test_weighted_choice_without_replacement_draws_one_after_another(rng):
    p = [0.2, 0.3, 0.5]
    pairs = [rng.choice(3, 2, replace=False, p=p).tolist() for _ in range(1200)]
    assert is_even(pairs, [p[i] * p[j] / (1 - p[i]) for i in range(3) for j in range(3) if i != j])


@pytest.mark.parametrize("dtype", [rt.float16, rt.bfloat16, rt.float32])
def test_a_narrow_dtype_never_rounds_up_to_one(dtype, rng):
    x = rng.random(100_000, dtype)
    assert x.dtype is dtype and rt.min(x).item() >= 0 and 0.99 < rt.max(x).item() < 1


def test_integers_over_wide_ranges_are_unbiased(rng):
    thirds = np.asarray(rng.integers(0, 3 * 2**62, 30_000, rt.uint64))
    assert is_even(thirds >> 62, np.full(3, 1 / 3)) and is_even(thirds % 3, np.full(3, 1 / 3))
    assert is_even(rng.integers(-(2**63), 2**63, 10_000) < 0, [0.5, 0.5])
    assert set(rng.integers(254, 255, 50, rt.uint8, endpoint=True).tolist()) == {254, 255}


def test_parameters_broadcast_and_are_differentiable(rng):
    assert rng.integers([0, 10], [1, 11]).tolist() == [0, 10]
    noise = rt.random.default_rng(1).standard_normal((4, 2))
    slope = rt.grad(lambda s: rt.sum(rt.random.default_rng(1).normal(0, s, (4, 2))))(rt.ones(2))
    np.testing.assert_allclose(slope, rt.sum(noise, 0))


def test_permutation_and_choice_move_whole_slices(rng):
    x = rt.arange(12).reshape(2, 6)
    assert sorted(rng.permutation(x, axis=1).T.tolist()) == x.T.tolist()
    chosen = rng.choice(x, (2, 2), replace=False, axis=1)
    assert chosen.shape == (2, 2, 2) and rt.all(chosen[1] == chosen[0] + 6)
    assert len(set(chosen[0].reshape(4).tolist())) == 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rng: rng.random(-1), "negative"),
        (lambda rng: rng.normal(0, -1), "scale"),
        (lambda rng: rng.normal(rt.zeros(3), 1, 2), "broadcast"),
        (lambda rng: rng.integers(3, 3), "none from low to high"),
        (lambda rng: rng.integers(0, 300, dtype=rt.uint8), "out of range"),
        (lambda rng: rng.choice(0, 1), "cannot draw"),
        (lambda rng: rng.choice(3, 4, replace=False), "cannot draw"),
        (lambda rng: rng.choice(2, p=[0.5, 0.6]), "sum to 1"),
        (lambda rng: rng.choice(2, 2, replace=False, p=[1, 0]), "nonzero"),
    ],
)
def test_bad_arguments(call, message, rng):
    with pytest.raises(ValueError, match=message):
        call(rng)

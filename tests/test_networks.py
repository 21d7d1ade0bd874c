"""The dense-network helper and the initialisers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import runtime as rt


@pytest.mark.parametrize("make", [int, np.random.default_rng, rt.random.default_rng])
@pytest.mark.parametrize(
    ("family", "variance"), [("glorot", 2 / 1200), ("he", 2 / 300), ("lecun", 1 / 300)]
)
@pytest.mark.parametrize(("law", "kurtosis"), [("normal", 3), ("uniform", 1.8)])
def test_moments(make, family, variance, law, kurtosis):
    weight = getattr(rt.nn, f"{family}_{law}")(make(0), (3, 100, 300), rt.float32, gain=2)
    assert weight.dtype is rt.float32 and weight.shape == (3, 100, 300)
    unit = np.asarray(weight) / np.sqrt(4 * variance)
    assert [np.mean(unit**k) for k in (1, 2, 4)] == pytest.approx([0, 1, kurtosis], 0.04, 0.02)


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (2, 3, 4)])
def test_orthogonal(shape):
    weight = np.asarray(rt.nn.orthogonal(0, shape, gain=2)).reshape(-1, shape[-1])
    assert_allclose(np.linalg.svd(weight, compute_uv=False), 2)
    signs = [rt.nn.orthogonal(seed, shape).reshape(-1)[0].item() > 0 for seed in range(40)]
    assert 8 < sum(signs) < 32


def test_a_seed_gives_one_network_whose_layers_differ():
    first, second = (rt.nn.init_mlp(1, [3, 3, 3], rt.float32) for _ in range(2))
    vectors = [np.asarray(rt.optim.ravel(layers)[0]) for layers in (first, second)]
    assert_array_equal(*vectors)
    assert vectors[0].dtype == np.float32
    assert not rt.any(first[0]["weight"] == first[1]["weight"])


def test_mlp():
    x = np.random.default_rng(0).normal(size=(4, 7, 2))
    layers = [{**layer, "bias": layer["bias"] + 0.5} for layer in rt.nn.init_mlp(0, [2, 5, 3])]
    first, second = (np.asarray(layer["weight"]) for layer in layers)
    assert_allclose(rt.nn.mlp(layers, x), np.tanh(x @ first + 0.5) @ second + 0.5)
    assert_allclose(rt.nn.mlp(layers, x, rt.sin), np.sin(x @ first + 0.5) @ second + 0.5)


def test_bad_input():
    with pytest.raises(ValueError, match="input and output widths"):
        rt.nn.init_mlp(0, [3])
    with pytest.raises(ValueError, match=r"he_normal: expected a shape .* got \(3,\)"):
        rt.nn.he_normal(0, (3,))

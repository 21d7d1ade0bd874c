"""Other libraries' array-API code takes tensors, and derivatives flow through it.

The truth is the same call on NumPy arrays, and its finite differences. SciPy reads its switch on
import, so the cases run in a process of their own: this file as a script.
"""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import runtime as rt

X = np.random.default_rng(0).uniform(0.1, 0.9, (6, 4))
DIRECTION = np.sin(np.arange(24.0)).reshape(6, 4)


def scipy_cases():
    from scipy import cluster, fft, integrate, signal, special, stats
    from scipy.spatial.transform import Rotation

    compilable = [
        lambda x: special.logsumexp(x, axis=1),
        lambda x: special.softmax(x, axis=1),
        lambda x: special.erf(x) + special.xlogy(x, x) * special.gammaln(x),
        lambda x: stats.zscore(x),
        lambda x: stats.skew(x) + stats.gmean(x) * stats.entropy(x),
        lambda x: integrate.cumulative_simpson(x),
        lambda x: fft.rfft(x).real,
        lambda x: signal.fftconvolve(x, x),
        lambda x: cluster.vq.whiten(x),
        lambda x: Rotation.from_quat(x).as_matrix(),
        lambda x: Rotation.from_rotvec(x[:, :3]).apply(x[:, 1:]),
    ]
    return compilable, [stats.hmean, stats.variation, lambda x: stats.tmean(x, (0.2, 0.8))]


def sklearn_cases():
    import sklearn
    from sklearn import decomposition, linear_model, metrics, preprocessing

    sklearn.set_config(array_api_dispatch=True)
    with pytest.raises(TypeError, match="detach"):  # a single score is a Python float
        rt.grad(lambda x: metrics.r2_score(x, x * x))(rt.asarray(X))
    return [], [
        lambda x: metrics.r2_score(x, x * x, multioutput="raw_values"),
        metrics.pairwise.rbf_kernel,
        metrics.pairwise.cosine_similarity,
        lambda x: preprocessing.StandardScaler().fit_transform(x),
        lambda x: preprocessing.PolynomialFeatures().fit_transform(x),
        lambda x: decomposition.PCA(2, svd_solver="full").fit_transform(x),
        lambda x: linear_model.Ridge(solver="svd").fit(x[:, :3], x[:, 3]).predict(x[:, :3]),
    ]


def einops_cases():
    from einops.array_api import pack, rearrange, reduce, repeat

    return [
        lambda x: rearrange(x, "(a b) c -> b (c a)", a=2),
        lambda x: reduce(x, "(a b) c -> b", "max", a=2),
        lambda x: repeat(x, "a b -> a k b", k=2),
        lambda x: pack([x, x[:, 0]], "a *")[0],
    ], []


def opt_einsum_cases():
    from opt_einsum import contract, contract_expression

    return [
        lambda x: contract("ij,kj,kl->il", x, x, x),
        lambda x: contract("ij,ij,ik->i", X, x, x),
        lambda x: contract_expression("ij,kj->ki", X.shape, X.shape)(x, x),
    ], []


def array_api_extra_cases():
    import array_api_extra as xpx

    compilable = [
        xpx.cov,
        xpx.sinc,
        lambda x: xpx.kron(x, x),
        lambda x: xpx.pad(x, 1),
        lambda x: xpx.create_diagonal(x[0]),
        lambda x: xpx.at(x, 0).multiply(x[1], copy=True),
        lambda x: xpx.at(x, x > 0.5).set(0, copy=True),
    ]
    return compilable, [lambda x: xpx.apply_where(x > 0.5, (x,), lambda a: a * a, lambda a: -a)]


def check(f, compiles):
    # Compiled comes first: a trace must leave nothing harmful in the library's caches.
    variants = [rt.jit(f), rt.jit(f), f] if compiles else [f]
    results = [variant(rt.asarray(X)) for variant in variants]
    expected = f(X.copy())
    weights = np.cos(np.arange(expected.size)).reshape(expected.shape)
    slope = np.sum((f(X + 1e-6 * DIRECTION) - f(X - 1e-6 * DIRECTION)) * weights) / 2e-6
    for variant, result in zip(variants, results):
        assert isinstance(result, rt.Tensor)
        assert_allclose(np.asarray(result), expected, atol=1e-10)
        leaf = rt.asarray(X, requires_grad=True)
        variant(leaf).backward(rt.asarray(weights))
        (pulled,) = rt.vjp(variant, rt.asarray(X))[1](rt.asarray(weights))
        pushed = rt.jvp(variant, (rt.asarray(X),), (rt.asarray(DIRECTION),))[1]
        for found in (leaf.grad * DIRECTION, pulled * DIRECTION, pushed * weights):
            assert float(found.sum()) == pytest.approx(slope, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("library", ["scipy", "sklearn", "einops", "opt_einsum", "array_api_extra"])
def test_library(library):
    pytest.importorskip(library)
    result = subprocess.run(
        [sys.executable, __file__, library],
        env=os.environ | {"SCIPY_ARRAY_API": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


if __name__ == "__main__":
    compilable, eager_only = globals()[f"{sys.argv[1]}_cases"]()
    for number, case in enumerate(compilable + eager_only):
        print("case", number)
        check(case, number < len(compilable))

"""Linear algebra, products and Fourier transforms: public signatures, and singular points."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import runtime as rt

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape)


A, TALL = normal(2, 3, 3) + 3 * np.eye(3), normal(4, 2)
HERMITIAN, WAVE = (lambda z: z @ z.conj().mT)(A + 1j * normal(3, 3)), normal(3, 5) + 1j * normal(5)
CALLS = {
    "cholesky": lambda xp, a=HERMITIAN: xp.linalg.cholesky(a, upper=True),
    "eigh": lambda xp, a=A: xp.linalg.eigh(a, "U").eigenvalues,
    "eigvals": lambda xp, a=A: xp.sum(xp.linalg.eigvals(a) ** 3, -1),
    "slogdet": lambda xp, a=-A: xp.stack(tuple(xp.linalg.slogdet(a))),
    "solve a vector": lambda xp, a=A: xp.linalg.solve(a, a[0, 0]),
    "solve a stack": lambda xp, a=A: xp.linalg.solve(a[0], a),
    "solve, broadcasting": lambda xp, a=A: xp.linalg.solve(a[:, None], a),
    "pinv": lambda xp, a=TALL: xp.linalg.pinv(a @ a.T, rtol=1e-10),
    "matrix_rank": lambda xp, a=TALL: xp.linalg.matrix_rank(a @ a.T),
    "qr": lambda xp, a=TALL: xp.linalg.qr(a, mode="complete").Q,
    "svd": lambda xp, a=TALL: xp.linalg.svd(a).U,
    "norm": lambda xp, a=A: xp.linalg.norm(a, "nuc", (2, 0), True),
    "complex norm": lambda xp, a=WAVE: xp.linalg.vector_norm(a, axis=0, keepdims=True),
    "trace": lambda xp, a=A: xp.linalg.trace(a, offset=-1),
    "tensordot": lambda xp, a=A: xp.tensordot(a, a, ([0, 2], [0, 1])),
    "vecdot": lambda xp, a=WAVE: xp.vecdot(a, a[0]),
    "einsum": lambda xp, a=A: xp.einsum("bii,b...,bjk->k...j", a, a, a),
    "einsum by lists": lambda xp, a=A: xp.einsum(a, [0, 1, 2], a, [0, 2, 3], [3, 1]),
    "hfft": lambda xp, a=WAVE: xp.fft.hfft(a, norm="forward"),
    "ihfft": lambda xp, a=A: xp.fft.ihfft(a, 4, 0),
    "irfft2": lambda xp, a=WAVE: xp.fft.irfft2(a),
    "fftfreq": lambda xp, a=WAVE: xp.fft.fftshift(xp.fft.fftfreq(a.shape[-1], 0.5)),
    "rfftfreq": lambda xp, a=WAVE: xp.fft.rfftfreq(a.shape[-1]),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_agrees_with_numpy_eagerly_and_with_unknown_sizes(call):
    x, want = rt.asarray(call.__defaults__[0]), call(np)
    program = rt.trace(lambda x: call(rt, x), rt.Spec((None,) * x.ndim, x.dtype))
    for got in (call(rt, x), program(x)):
        assert got.shape == want.shape
        assert_allclose(got, want, atol=1e-10)


def leibniz_det(a):
    """A polynomial, whose derivatives know no singular matrices."""
    orders = list(itertools.permutations(range(len(a))))
    signs = rt.asarray([round(np.linalg.det(np.eye(len(a))[list(order)])) for order in orders])
    return rt.sum(signs * rt.prod(a[list(range(len(a))), orders], axis=1))


@pytest.mark.parametrize("rank", range(5))
def test_derivatives_of_det_at_every_rank(rank):
    a = rt.asarray(RNG.integers(-2, 3, (4, rank)) @ RNG.integers(-2, 3, (rank, 4)), rt.float64)
    for derivative in (rt.grad, rt.hessian, lambda f: rt.jacfwd(rt.hessian(f))):
        assert_allclose(derivative(rt.linalg.det)(a), derivative(leibniz_det)(a), atol=1e-10)


def test_repeated_values_have_a_gradient_when_the_vectors_are_unused():
    for values in (rt.linalg.eigvalsh, rt.linalg.svdvals, lambda a: rt.linalg.eigh(a)[0]):
        slope = rt.grad(lambda a, values=values: rt.sum(values(a) ** 2))(2 * rt.eye(3))
        assert_allclose(slope, 4 * np.eye(3), atol=1e-14)


def test_pinv_is_differentiable_along_matrices_of_one_rank():
    u, v = rt.asarray(normal(4)), rt.asarray(normal(3))
    got = rt.jacrev(lambda u: rt.linalg.pinv(rt.outer(u, v)))(u)
    assert_allclose(got, rt.jacfwd(lambda u: rt.outer(v, u) / (u @ u * (v @ v)))(u))


def test_one_trace_serves_tall_wide_and_square_matrices():
    def f(a):
        u, _, vh = rt.linalg.svd(a, full_matrices=False)
        return rt.sum(rt.sin(u @ vh)) + rt.sum(rt.linalg.qr(a).Q ** 3)

    compiled = rt.jit(rt.grad(f), specs=[rt.Spec((None, None), rt.float64)])
    for shape in ((4, 2), (2, 4), (3, 3)):
        a = rt.asarray(normal(*shape))
        assert_allclose(compiled(a), rt.grad(f)(a), atol=1e-12)
    assert compiled.trace_count == 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("axis", [0, 2, (0, 2), (1, 2)])
def test_each_norm_has_its_own_scale(axis, dtype):
    x, kept = normal(300, 40, 3), [i for i in range(3) if i not in np.atleast_1d(axis)]
    shape = [n if i in kept else 1 for i, n in enumerate(x.shape)]
    limit = np.finfo(dtype).maxexp - 20
    scales = RNG.choice([0, 2.0**-limit, 1, 2.0**limit], shape)
    want = np.linalg.vector_norm(x, axis=axis, keepdims=True) * scales

    def norms(x):
        return rt.linalg.vector_norm(-x, axis=axis, keepdims=True)

    for layout in (np.ascontiguousarray, np.asfortranarray):
        scaled = rt.asarray(layout(x * scales, dtype), copy=False)
        for way in (norms, rt.jit(norms)):
            assert_allclose(way(scaled), want, rtol=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("length", [2, 3, 4, 16, 17, 129, 5000])
def test_many_dot_products(length, dtype):
    a, b = RNG.integers(-3, 4, (2, 3, 21, length)).astype(dtype)
    assert (np.asarray(rt.vecdot(a, b)) == np.vecdot(a, b)).all()
    assert (np.asarray(rt.einsum("ijk,ijk->ji", a, b)) == np.vecdot(a, b).T).all()
    assert (np.asarray(rt.asarray(a) @ rt.asarray(b)[0, 0, ::-1]) == a @ b[0, 0, ::-1]).all()
    assert (np.asarray(rt.inner(b[0, 0], a)) == a @ b[0, 0]).all()


def test_the_gradient_of_parsevals_sum():
    slope = rt.grad(lambda z: rt.sum(abs(rt.fft.fftn(z, norm="ortho")) ** 2))(rt.asarray(WAVE))
    assert_allclose(slope, 2 * WAVE)


def test_an_empty_spectrum_is_padded_with_zeros():
    assert rt.fft.irfft(rt.zeros((2, 0), rt.complex128), 3).tolist() == [[0, 0, 0]] * 2


def test_einsum_does_not_build_the_outer_product():
    x = rt.ones(200_000)
    assert rt.einsum("i,j,i,j", x, x, x, x).item() == 4e10


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rt.linalg.inv(rt.zeros((2, 2))), np.linalg.LinAlgError, "Singular"),
        (lambda: rt.linalg.cholesky(-rt.eye(2)), np.linalg.LinAlgError, "positive definite"),
        (lambda: rt.linalg.det(TALL), ValueError, r"det: expected square.*\(4, 2\)"),
        (lambda: rt.linalg.solve(A, TALL), ValueError, "solve: .* do not suit"),
        (lambda: rt.linalg.svd(rt.ones(3)), ValueError, "svd: expected a matrix"),
        (lambda: rt.einsum("ij,jk", TALL, TALL), ValueError, "einsum: "),
        (lambda: rt.einsum("ij->k", TALL), ValueError, "unknown letter"),
        (lambda: rt.fft.rfft(WAVE), TypeError, "rfft: complex128"),
        (lambda: rt.fft.fft(WAVE, 0), ValueError, "at least 1 point"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_import_leaves_rarely_used_modules_for_later():
    script = "import sys, runtime; print(*sys.modules); runtime.linalg.det, runtime.fft.fft"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"runtime.linalg", "runtime.fft", "numpy.fft", "numpy.random"} & set(loaded)

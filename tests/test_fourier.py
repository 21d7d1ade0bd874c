"""The compiled Fourier transforms against NumPy's in double precision."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import runtime as rt

RNG = np.random.default_rng(0)
NAMES = ["fft", "ifft", "rfft", "irfft"]
DTYPES = ["float32", "float64", "complex64", "complex128"]
CASES = [(name, dtype) for name in NAMES for dtype in DTYPES if name != "rfft" or "float" in dtype]


def normal(shape, dtype):
    real, imaginary = RNG.normal(size=(2, *shape))
    return (real + 1j * imaginary if "complex" in dtype else real).astype(dtype)


def check(name, x, *args):
    values = np.asarray(x)
    want = getattr(np.fft, name)(values.astype(np.promote_types(values.dtype, float)), *args)
    got = np.asarray(getattr(rt.fft, name)(x, *args))
    assert got.shape == want.shape and got.real.dtype == values.real.dtype
    assert abs(got - want).max() <= 12 * np.finfo(got.dtype).eps * abs(want).max(), (x.shape, args)


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_every_kind_of_length(name, dtype):
    for n in [*range(1, 36), 64, 100, 127, 131, 198, 262, 393, 1000, 1024, 1999]:
        x = rt.asarray(normal((19, n), dtype))
        check(name, x, n)
        check(name, x, n + 3, -1, "ortho")
        check(name, x, n // 3 + 1, -1, "forward")


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_every_axis_and_layout(name, dtype):
    x = rt.asarray(normal((21, 3, 38), dtype))
    for view in (x, x.T, x[::-1, :, ::2], rt.broadcast_to(x[0, 0], (5, 2, 38))):
        for axis in range(3):
            check(name, view, None, axis)
            check(name, view, 9, axis)


@pytest.mark.parametrize(("name", "dtype"), CASES)
@pytest.mark.parametrize("n", [128, 625, 1009, 2500, 131 * 137, 2 * 10007, 2**16])
def test_long_lines(name, dtype, n):
    x = rt.asarray(normal((n, 2), dtype))
    check(name, rt.copy(x[:, 0]), n)
    check(name, x, n, 0, "ortho")
    check(name, rt.copy(x[: n // 3, 0]), n)


@pytest.mark.parametrize("name", NAMES)
def test_lines_do_not_leak_into_each_other(name):
    x = normal((20, 12), "float64")
    clean = np.asarray(getattr(rt.fft, name)(x))
    x[3, 1], x[4, 2] = np.nan, 1e300
    got = np.asarray(getattr(rt.fft, name)(x))
    assert np.isnan(got[3]).all()
    assert_array_equal(np.delete(got, [3, 4], 0), np.delete(clean, [3, 4], 0))


def test_frequency_0_is_the_sum_also_of_an_infinity():
    for n in (5, 8):
        assert rt.fft.rfft(rt.asarray([1, np.inf, *[2] * n]))[0].item() == np.inf


def test_quarter_turns_are_exact():
    assert rt.fft.fft(rt.asarray([0, 1, 0, 0], rt.complex128)).tolist() == [1, -1j, -1, 1j]
    assert rt.fft.rfft(rt.ones(16)).tolist() == [16] + [0] * 8


def test_the_gradient_by_a_real_signal_is_real():
    x = rt.asarray(normal((3, 6), "float32"))
    slope = rt.grad(lambda x: rt.sum(abs(rt.fft.ifft(x, norm="ortho")) ** 2))(x)
    assert slope.dtype == rt.float32
    assert_allclose(slope, 2 * x, atol=1e-5)


@pytest.mark.parametrize("shape", [(300, 100), (40_000,)])
def test_the_same_bits_at_any_thread_count(shape):
    x, before, results = rt.asarray(normal(shape, "float64")), rt.get_num_threads(), []
    try:
        for threads in (1, 3):
            rt.set_num_threads(threads)
            results.append(rt.fft.fftn(x))
    finally:
        rt.set_num_threads(before)
    assert_array_equal(*results)


@pytest.mark.parametrize("isa", ["baseline", "avx2"])
def test_narrower_vectors(isa):
    script = """
import test_factors, test_fourier
for name, dtype in test_fourier.CASES:
    test_fourier.test_every_axis_and_layout(name, dtype)
    test_fourier.test_long_lines(name, dtype, 2500)
for dtype in test_factors.DTYPES:
    test_factors.test_lu_and_cholesky_agree_with_numpy(33, dtype)
    test_factors.test_qr_has_the_signs_of_lapack((90, 33), "complete", dtype)
"""
    script = f"import sys; sys.path.append({os.path.dirname(__file__)!r}){script}"
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ | {"RUNTIME_ISA": isa}
    )

"""What people who come from NumPy, PyTorch or JAX type works, or its error says what does."""

import importlib
import subprocess
import sys

import numpy as np
import pytest

import runtime as rt

M = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    "mistake, error, words",
    [
        (lambda: rt.trace(M), TypeError, "use rt.linalg.trace"),
        (lambda: rt.erf, AttributeError, "use rt.special.erf"),
        (lambda: rt.relu, AttributeError, "use rt.nn.relu"),
        (lambda: rt.tensor, AttributeError, "use rt.asarray"),
        (lambda: rt.sinn, AttributeError, "no attribute 'sinn'$"),
        (lambda: rt.zeros(-1), ValueError, r"^zeros: sizes cannot be negative"),
        (lambda: rt.ones(2**60), ValueError, r"^ones: the shape .* too large"),
        (lambda: rt.full(2**50, 1.0), MemoryError, r"^full: .*shape"),
        (lambda: rt.concat([M, M[0]]), ValueError, "concat: .* must have one rank"),
        (lambda: rt.ops.sum(M, axis=0), TypeError, r"sum: expected x, axes, keepdims .*'axis'"),
    ],
)
def test_an_error_says_what_to_write(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()


def test_every_listed_device_works():
    devices = rt.__array_namespace_info__().devices()
    assert devices[0] == "cpu"
    assert [rt.zeros(1, device=device).device for device in devices] == list(devices)


def test_autograd_is_a_module():
    assert importlib.import_module("runtime.autograd") is rt.autograd


def test_a_dtype_equals_its_name():
    assert rt.zeros(1, "float32").dtype == "float32"
    assert rt.float32 != "float64"


def test_numpy_gives_the_values_but_cuts_no_gradient():
    x = rt.asarray(M, requires_grad=True)
    np.testing.assert_array_equal(x.detach().numpy(), M, strict=True)
    with pytest.raises(TypeError, match="detach"):
        x.numpy()


def test_jit_with_options_is_a_decorator():
    @rt.jit(static_argnums=1)
    def scaled(x, factor):
        return x * factor if factor > 0 else x

    assert [scaled(M, factor)[0, 1].item() for factor in (2.0, -1.0)] == [2, 1]


def test_linear_takes_a_row_of_weights_per_output():
    np.testing.assert_allclose(rt.nn.linear(M, M, [1, 2]), M @ M.T + [1, 2])


def test_a_program_names_the_functions_that_were_called():
    program = rt.trace(lambda x: rt.mean(rt.split(x @ x.T, 2)[0]), rt.Spec((2, 3)))
    assert all(f"= {name}" in str(program) for name in ("matmul", "split", "mean"))
    assert "= mean(" not in str(program.decompose())
    assert program(M).item() == (M @ M.T)[0].mean()


def test_the_conformance_kit_needs_no_import_of_its_own():
    code = "import runtime as rt; assert rt.conformance.check(rt.ops.negative, only='values').ok"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_array_copies_unless_told_otherwise():
    assert not np.shares_memory(rt.array(M).numpy(), M)
    assert np.shares_memory(rt.array(M, copy=False).numpy(), M)


def test_an_unknown_size_can_be_formatted():
    assert rt.jit(lambda x: f"{x.shape[1]:02d}")(M) == "03"


def test_zero_grad_can_leave_zeros():
    used, unused = (rt.ones(2).requires_grad_() for _ in range(2))
    used.sum().backward()
    rt.optim.SGD([used, unused]).zero_grad(set_to_none=False)
    assert (used.grad.tolist(), unused.grad) == ([0, 0], None)

"""DLPack both ways: memory is shared, and no other value ever changes."""

import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import runtime as rt
from runtime.plugin import ALL

X = np.arange(24.0).reshape(4, 6)
VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "gaps": lambda x: x[1:, ::2],
    "reversed": lambda x: x[::-1],
    "row": lambda x: x[1:2],
    "scalar": lambda x: x[1, 2, ...],
    "empty": lambda x: x[:0],
    "repeats": lambda x: np.broadcast_to(x[0], (3, 6)),
}
each_view = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
needs_dlpack_1 = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="this NumPy predates DLPack 1.0"
)


class Old:
    """A producer from before DLPack 1.0."""

    def __init__(self, array):
        self.array, self.__dlpack_device__ = array, array.__dlpack_device__

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_every_dtype(dtype):
    x = rt.asarray(X).astype(dtype)
    back = rt.from_dlpack(Old(x))
    assert (back.dtype, back.tolist()) == (dtype, x.tolist())
    if dtype is not rt.bfloat16:
        theirs = np.from_dlpack(x)
        assert theirs.dtype == dtype.name
        assert rt.from_dlpack(theirs.copy()).dtype is dtype


@needs_dlpack_1
@each_view
def test_every_layout_with_numpy(view):
    assert_array_equal(np.from_dlpack(view(rt.asarray(X))), view(X), strict=True)
    assert_array_equal(np.asarray(rt.from_dlpack(view(X))), view(X), strict=True)


def test_an_import_shares_and_is_never_written():
    source = X.copy()
    shared, copied = rt.from_dlpack(source), rt.from_dlpack(source, copy=True)
    source[0, 0] = -1
    assert (float(shared[0, 0]), float(copied[0, 0])) == (-1, 0)
    shared[0, 0] = 7
    assert source[0, 0] == -1


def test_an_export_shares_and_is_never_written():
    x = rt.asarray(X) + 0
    address = np.asarray(x).ctypes.data
    theirs = np.from_dlpack(x)
    assert theirs.ctypes.data == address
    assert not theirs.flags.writeable
    x += 1
    assert_array_equal(theirs, X)


@needs_dlpack_1
def test_the_copy_option():
    x = rt.asarray(X)
    assert np.shares_memory(np.from_dlpack(x, copy=False), np.asarray(x))
    assert not np.shares_memory(np.from_dlpack(x, copy=True), np.asarray(x))
    whole = rt.asarray(X)
    for needs_copy in (whole[1:], rt.asarray(X)[::-1]):
        with pytest.raises(BufferError, match="copy=False"):
            np.from_dlpack(needs_copy, copy=False)


def test_memory_lives_as_long_as_any_user_and_no_longer():
    source = X.copy()
    alive = weakref.ref(source)
    x = rt.from_dlpack(source)[1:]
    theirs, unused = np.from_dlpack(x), x.__dlpack__()
    del source, x
    assert_array_equal(theirs, X[1:])
    del theirs
    assert alive() is not None
    del unused
    assert alive() is None


def test_unaligned_memory_is_copied():
    source = np.zeros(25, np.uint8)[1:].view(np.float64)
    source[:] = [1, 2, 3]
    assert (rt.from_dlpack(source) + 1).tolist() == [2, 3, 4]
    with pytest.raises(BufferError, match="unaligned"):
        rt.from_dlpack(source, copy=False)


def test_a_gradient_is_kept_or_the_export_refused():
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(rt.asarray(X, requires_grad=True))
    with pytest.raises(BufferError, match="detach"):
        rt.grad(np.from_dlpack)(rt.asarray(X))
    with pytest.raises(BufferError, match="traced"):
        rt.vmap(np.from_dlpack)(rt.asarray(X))
    assert float(rt.grad(lambda x: rt.from_dlpack(x, copy=True) ** 2)(rt.asarray(3.0))) == 6


def test_bad_input():
    x = rt.asarray(X)
    assert x.__dlpack_device__() == (1, 0)
    with pytest.raises(AttributeError, match=r"rt\.asarray"):
        rt.from_dlpack([1.0])
    with pytest.raises(ValueError, match="stream"):
        x.__dlpack__(stream=1)
    with pytest.raises(BufferError, match=r"\(8, 0\)"):
        x.__dlpack__(dl_device=(8, 0))


@each_view
def test_pytorch(view):
    torch = pytest.importorskip("torch")
    assert torch.from_dlpack(view(rt.asarray(X))).tolist() == view(X).tolist()
    theirs = torch.tensor(X, dtype=torch.bfloat16).T
    ours = rt.from_dlpack(theirs)
    theirs += 1
    assert (ours.dtype, ours.tolist()) == (rt.bfloat16, (X.T + 1).tolist())


def test_a_write_by_pytorch_reaches_only_the_exported_tensor():
    torch = pytest.importorskip("torch")
    x, w = rt.asarray(X), rt.ones(X.shape).requires_grad_()
    row, view, y = x[1], np.asarray(x), (x * w).sum()
    torch.from_dlpack(x).zero_()
    y.backward()
    assert not np.asarray(x).any()
    assert row.tolist() == X[1].tolist()
    assert view.tolist() == w.grad.tolist() == X.tolist()


@each_view
def test_jax(view):
    jnp = pytest.importorskip("jax.numpy")
    theirs = jnp.from_dlpack(view(rt.asarray(X, rt.float32)))
    assert theirs.tolist() == rt.from_dlpack(theirs).tolist() == view(X).tolist()

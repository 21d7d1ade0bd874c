"""Promotion, broadcasting loops, reductions, memory and bad input, against NumPy and exact sums."""

import itertools
import math
import operator
import os
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import runtime as rt
from runtime.core.memory import cached_bytes

DTYPES = [np.dtype(letter).name for letter in "?bhilBHILefdFD"]
OPERATORS = [operator.add, operator.mul, operator.truediv, operator.pow, operator.eq]


def same(got, want):
    assert_array_equal(np.asarray(got), want, strict=True)


@pytest.mark.parametrize("left", DTYPES)
def test_promotion_is_that_of_numpy(left):
    x = np.array([1, 2], left)
    scalars = [
        True,
        2,
        2.0,
        2 + 0j,
        np.float32(2),
        np.float64(2),
        np.int64(2),
        np.array(2, "int16"),
    ]
    for y, f in itertools.product([np.array([2, 1], d) for d in DTYPES] + scalars, OPERATORS):
        theirs = np.power if f is operator.pow else f  # its ** squares without promoting
        for got, want in ((f(rt.asarray(x), y), theirs(x, y)), (f(y, rt.asarray(x)), theirs(y, x))):
            assert got.dtype.name == want.dtype.name, (f, y)
            assert_allclose(np.asarray(got), want, rtol=1e-6)


def test_bfloat16_promotes_like_a_half():
    x = rt.ones(2, rt.bfloat16)
    pairs = [(2.0, "bfloat16"), (1j, "complex64"), (rt.ones(2, rt.float16), "float32")]
    for other, want in [*pairs, (np.ones(2, "int8"), "bfloat16"), (np.ones(2), "float64")]:
        assert (x + other).dtype.name == want


def test_comparisons_of_integers_are_exact():
    small = rt.asarray([0, 255], rt.uint8)
    assert (
        (small > -1).tolist() == (small < 256).tolist() == (small != 2**70).tolist() == [True] * 2
    )
    assert (rt.asarray([2**63], rt.uint64) > rt.asarray([2**63 - 1])).item()


def strided(rng, shape, dtype):
    """The same random data as an array and as a tensor, with steps, flips and swapped axes."""
    order = rng.permutation(len(shape))
    steps = rng.choice([1, 1, 1, 2, -1], len(shape))
    base = rng.integers(-9, 9, [shape[i] * abs(k) for i, k in zip(order, steps)]).astype(dtype)
    index, back = tuple(slice(None, None, k) for k in steps.tolist()), np.argsort(order).tolist()
    return np.asarray(base[index]).transpose(back), rt.permute_dims(rt.asarray(base)[index], back)


def random_shape(rng):
    while True:
        sizes = rng.choice([0, 1, 2, 3, 7, 16, 65, 300, 5000], rng.integers(5)).tolist()
        if math.prod(max(size, 1) for size in sizes) <= 100_000:
            return sizes


@pytest.mark.parametrize("seed", range(8))
def test_loops_walk_any_shapes_and_strides(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        shape = random_shape(rng)
        other = [size if rng.random() < 0.6 else 1 for size in shape[rng.integers(3) :]]
        dtypes = rng.choice(["int8", "int64", "float16", "float32", "float64", "complex64"], 2)
        (a, x), (b, y) = strided(rng, shape, dtypes[0]), strided(rng, other, dtypes[1])
        same(x * y - y, a * b - b)
        same(rt.where(x == y, y, x), np.where(a == b, b, a))
        same(x.reshape(-1), a.reshape(-1))
        axes = tuple(axis for axis in range(a.ndim) if rng.random() < 0.5)
        wide = a.astype("float32") if a.dtype == "float16" else a
        with np.errstate(over="ignore"):
            same(x.sum(axes), wide.sum(axes).astype(a.sum().dtype))
        if a.size and a.dtype.kind != "c":
            same(x.max(axes, keepdims=True), a.max(axes, keepdims=True))


@pytest.mark.parametrize("shape", [(4_000_000,), (2_000_000, 2), (20_000, 200), (1000, 1000, 3)])
@pytest.mark.parametrize("transposed", [False, True])
def test_sums_are_pairwise_along_every_axis(shape, transposed):
    x = rt.full(shape, 0.1, rt.float32)
    x = x.T if transposed else x
    for axis in (None, *range(len(shape))):
        count = x.size if axis is None else x.shape[axis]
        assert_allclose(x.sum(axis), count * float(np.float32(0.1)), rtol=1e-6)


def test_reductions_keep_nan_and_widen_small_integers():
    x = rt.zeros(100_000)
    x[77_777] = np.nan
    assert all(math.isnan(reduce(x)) for reduce in (rt.sum, rt.max, rt.min, rt.mean))
    same(rt.full(1000, 127, rt.int8).sum(), np.int64(127_000))
    same(rt.asarray([2**62, 2**62]).mean(), np.float64(2**62))


def test_sizes_have_64_bits():
    x = rt.broadcast_to(rt.asarray([1, 2], rt.int8), (2**40, 2))
    assert x.size == 2**41 and x[2**40 - 1, 1].item() == 2 and x[2**33 :].shape[0] == 2**40 - 2**33


def test_the_buffer_cache_is_bounded():
    held = [rt.zeros(3_000_000 + 200_000 * i) for i in range(12)]
    del held
    assert 0 < cached_bytes() <= 256 << 20
    rt.empty_cache()
    assert cached_bytes() == 0


@pytest.fixture
def two_threads():
    former = rt.get_num_threads()
    rt.set_num_threads(2)
    yield
    rt.set_num_threads(former)


def test_python_threads_share_the_pool(two_threads):
    def total(value):
        return [(rt.full(300_000, value) * 2).sum().item() for _ in range(20)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(4))) == [[600_000 * i] * 20 for i in range(4)]


def test_the_pool_works_after_a_fork(two_threads):
    x = rt.ones(1_000_000)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        signal.alarm(120)
        os._exit(int((x + x).sum().item() != 2_000_000))
    assert os.waitpid(child, 0)[1] == 0


def test_python_protocols():
    x = rt.asarray([[1.5, 2], [3, 4]])
    assert len(x) == 2 and [row.tolist() for row in x] == x.tolist() and 3 in x and 5 not in x
    assert f"{x[0, 0]:.2f}" == "1.50" and "1.5" in repr(x) and [7, 8][rt.asarray(1)] == 8
    assert (x == None) is False and divmod(x, 2)[1].tolist() == [[1.5, 0], [1, 0]]  # noqa: E711
    assert isinstance(np.ones(2) + x, rt.Tensor) and isinstance(np.float32(2) * x, rt.Tensor)
    assert round(x[0, 0]) == 2 and round(x / 3, 1).tolist() == [[0.5, 0.7], [1, 1.3]]


X = rt.ones((2, 3))
N = rt.asarray([1, 0])


def assign(index, value):
    x = +X
    x[index] = value


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: X + rt.ones(4), ValueError, r"add.*\(2, 3\).*\(4,\)"),
        (lambda: rt.where(X > 0, X, X.T), ValueError, r"where.*\(3, 2\)"),
        (lambda: X @ X, ValueError, r"matmul.*\(2, 3\).*\(2, 3\)"),
        (lambda: rt.concat([X, X.T]), ValueError, r"concat.*\(2, 3\).*\(3, 2\)"),
        (lambda: rt.stack([X, X.T]), ValueError, r"stack.*\(3, 2\)"),
        (lambda: rt.split(X, 2, 1), ValueError, "split.*3.*2"),
        (lambda: X.reshape(4, -1), ValueError, r"reshape.*\(4, -1\)"),
        (lambda: rt.broadcast_to(X, (3, 3)), ValueError, r"broadcast_to.*\(3, 3\)"),
        (lambda: assign(0, rt.ones(2)), ValueError, r"\(2,\).*\(3,\)"),
        (lambda: X.sum(2), (ValueError, IndexError), "sum.*2"),
        (lambda: X.sum((0, 0)), ValueError, r"sum.*\(0, 0\)"),
        (lambda: X.sum(0.5), TypeError, r"sum.*0\.5"),
        (lambda: rt.max(X[:0]), ValueError, r"max.*\(0, 3\)"),
        (lambda: rt.permute_dims(X, (0,)), ValueError, r"permute_dims.*\(0,\)"),
        (lambda: X & X, TypeError, "bitwise_and.*float64"),
        (lambda: -(X > 0), TypeError, "negative.*bool"),
        (lambda: (X * 1j) % 2, TypeError, "remainder.*complex128"),
        (lambda: X.astype("float7"), TypeError, "float7"),
        (lambda: rt.add(X), TypeError, "add.*2.*1"),
        (lambda: rt.add(X, X, out=X), TypeError, "add.*out"),
        (lambda: rt.add(X, "a"), TypeError, "add.*'a'"),
        (lambda: rt.sin(None), TypeError, "sin.*None"),
        (lambda: rt.asarray([[1], [1, 2]]), ValueError, "shape"),
        (lambda: X[2], IndexError, "index 2.*size 2"),
        (lambda: X[0, -4], IndexError, "index -4.*size 3"),
        (lambda: X[2**70], IndexError, str(2**70)),
        (lambda: X[0, 0, 0], IndexError, r"\(2, 3\)"),
        (lambda: X[0.5], IndexError, r"0\.5|float"),
        (lambda: X[::0], ValueError, "step"),
        (lambda: assign(5, 1.0), IndexError, "index 5.*size 2"),
        (lambda: N // N, ZeroDivisionError, "floor_divide.*0"),
        (lambda: N % 0, ZeroDivisionError, "remainder.*0"),
        (lambda: rt.ones(500_000, rt.int32) % 0, ZeroDivisionError, "remainder.*0"),
        (lambda: N**-1, ValueError, "pow"),
        (lambda: N.astype(rt.int8) + 300, OverflowError, "add.*300.*int8"),
        (lambda: X * 10**400, OverflowError, "multiply"),
        (lambda: rt.zeros(-1), ValueError, "-1"),
        (lambda: rt.zeros((2**40, 2**40)), ValueError, str(2**40)),
        (lambda: rt.zeros(2**70), ValueError, str(2**70)),
        (lambda: rt.zeros((1,) * 65), ValueError, "64.*65"),
        (lambda: rt.zeros(2**50), MemoryError, str(2**50)),
        (lambda: rt.broadcast_to(X[0, 0], (2**50,)) + 1, MemoryError, f"add.*{2**50}"),
        (lambda: bool(X), ValueError, r"bool.*\(2, 3\)"),
        (lambda: len(X[0, 0]), TypeError, "0-d"),
        (lambda: rt.set_num_threads(0), ValueError, "set_num_threads.*0"),
        (lambda: rt.Tensor([1]), TypeError, "asarray"),
        (lambda: operator.delitem(X, 0), TypeError, "delet"),
    ],
)
def test_bad_input_names_the_op_and_the_values(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_edges_of_integer_division():
    lowest = rt.asarray([-(2**63)])
    assert ((lowest // -1).item(), (lowest % -1).item()) == (-(2**63), 0)
    same(rt.asarray([1, -1, 0]) / 0, np.array([np.inf, -np.inf, np.nan]))


@pytest.mark.parametrize("shape", [(9, 257), (70, 2100), (131, 300), (3, 67, 515), (200, 129)])
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "complex128"])
@pytest.mark.parametrize("wrap", [lambda f: f, rt.jit])
def test_transposed_operands_meet_others_in_bands(shape, dtype, wrap):
    def f(xp, x, y, column, row):
        return xp.where(column > 1, x.mT * y + row, column - x.mT), (x.mT + y).mT

    rng, flipped = np.random.default_rng(0), (*shape[:-2], shape[-1], shape[-2])
    data = [rng.integers(0, 9, s) for s in (flipped, shape, (shape[-2], 1), shape[-1])]
    data = [x.real.astype(dtype if i != 2 else "int8") for i, x in enumerate(data)]
    found = wrap(lambda *args: f(rt, *args))(*map(rt.asarray, data))
    for have, want in zip(found, f(np, *data)):
        np.testing.assert_array_equal(have, want)


@pytest.mark.parametrize("number", [0, 2, -1, 256, 2**70, 0.0, 0.5, float("nan"), 1j])
@pytest.mark.parametrize("route", [lambda f: f, rt.jit, rt.vmap])
def test_a_python_number_is_true_unless_it_is_zero(number, route):
    def f(x):
        return rt.logical_and(x, number), rt.logical_xor(number, x), rt.where(number, x, -x)

    truth = bool(number)
    expected = [[False, truth], [truth, not truth], [0, 3 if truth else -3]]
    assert [y.tolist() for y in route(f)(rt.asarray([0.0, 3.0]))] == expected


def test_no_result_looks_into_a_numpy_operand():
    a = np.ones(4)
    results = [rt.ops.to_device(a, device="cpu"), rt.positive(a), rt.ops.reshape(a, shape=(4,))]
    a[0] = 5
    assert [y.tolist() for y in results] == [[1] * 4] * 3


@pytest.mark.parametrize("compiled", [False, True])
def test_operands_that_are_fetched_ahead_give_the_same_values(compiled):
    a, b = np.random.default_rng(0).normal(size=(2, 700, 1100))
    f = rt.jit(lambda x, y: abs(x * y)) if compiled else lambda x, y: abs(x * y)
    turned = np.asfortranarray(a)
    for x in (a, turned, turned[::-1], a[:, ::-1], a[0]):
        for columns in (slice(None), slice(3), slice(None, None, 2)):
            pair = x[..., columns], b[:, columns]
            np.testing.assert_array_equal(f(*map(rt.from_dlpack, pair)), abs(pair[0] * pair[1]))


def test_a_dtype_equals_the_python_type_that_it_stands_for():
    for name in ("bool", "int32", "int64", "float32", "float64", "complex128"):
        for kind in (bool, int, float, complex):
            assert (getattr(rt, name) == kind) is (np.dtype(name) == kind)
            assert (getattr(rt, name) != kind) is (np.dtype(name) != kind)


def test_a_masked_array_is_not_shared_without_its_mask():
    with pytest.raises(TypeError, match="would lose its mask"):
        rt.asarray(np.ma.array([1.0, 2.0], mask=[0, 1]), copy=False)


def test_nextafter_takes_small_integers_as_halves():
    x, y = np.array([1, 7], np.uint8), np.array([3, 0], np.int8)
    assert rt.nextafter(x, y).tolist() == np.nextafter(x, y).tolist()
    assert rt.nextafter(x, 2).tolist() == np.nextafter(x, 2).tolist()


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("width", [2, 3, 4, 5])
@pytest.mark.parametrize("count", [15, 16, 77, 9001])
def test_short_records_are_split_and_joined(dtype, width, count):
    data = np.arange(count * width).astype(dtype).reshape(count, width)
    records, fields = rt.asarray(data), rt.asarray(data.T.copy())
    np.testing.assert_array_equal(records.T.reshape(-1), data.T.ravel())
    np.testing.assert_array_equal(fields.T.reshape(-1), data.ravel())
    np.testing.assert_array_equal(-records[:, -1], -data[:, -1])
    np.testing.assert_array_equal(records + fields.T, 2 * data)
    np.testing.assert_array_equal(rt.max(records, 1), data.max(1))

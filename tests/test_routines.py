"""The compiled sorts, scans, searches and row moves against NumPy, in many layouts."""

import numpy as np
import pytest

import runtime as rt

NUMBERS = ["float32", "float64", "int32", "int64"]


def same(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


@pytest.fixture
def at_any_thread_count():
    before = rt.get_num_threads()

    def result(f):
        found = []
        for count in (1, 2, 5):
            rt.set_num_threads(count)
            found.append(np.asarray(f()))
        assert len({each.tobytes() for each in found}) == 1
        return found[0]

    yield result
    rt.set_num_threads(before)


def awkward(kind, shape, dtype):
    rng = np.random.default_rng(0)
    if kind == "bits":
        x = rng.integers(0, 256, (*shape, np.dtype(dtype).itemsize), np.uint8).view(dtype)[..., 0]
        odd = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan] if "f" in dtype else [0, 1, -1]
        return np.where(rng.random(shape) < 0.2, rng.choice(odd, shape).astype(dtype), x)
    if kind == "ties":
        return rng.integers(-2, 2, shape).astype(dtype)
    if kind == "rising":
        return np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    # Neighbours that differ in their last bits, between outliers that use up the leading ones.
    x = (
        (np.ones(shape, dtype).view(f"i{np.dtype(dtype).itemsize}") + rng.integers(0, 999, shape))
        .astype(f"i{np.dtype(dtype).itemsize}")
        .view(dtype)
    )
    limits = np.finfo(dtype) if "f" in dtype else np.iinfo(dtype)
    x[..., 0], x[..., -1] = limits.max, limits.min
    return x


def layouts(data):
    """The same values: contiguous, transposed, reversed, and with gaps."""
    yield rt.asarray(data)
    yield rt.asarray(data.T).T
    yield rt.flip(rt.asarray(np.flip(data)))
    yield rt.asarray(np.repeat(data, 2, 0))[::2]
    yield rt.asarray(np.repeat(data, 2, -1))[..., ::2]


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("kind", ["bits", "ties", "rising", "close"])
def test_lines_of_any_length_sort_stably(kind, dtype, at_any_thread_count):
    for shape in [
        (50, 1),
        (50, 3),
        (50, 4),
        (50, 8),
        (50, 9),
        (9, 37),
        (9, 257),
        (3, 3000),
        (20_000,),
    ]:
        data, size = awkward(kind, shape, dtype), shape[-1]
        x, rising = rt.asarray(data), np.argsort(data, stable=True)
        falling = size - 1 - np.argsort(data[..., ::-1], stable=True)[..., ::-1]
        same(at_any_thread_count(lambda x=x: rt.sort(x)), np.sort(data))
        same(at_any_thread_count(lambda x=x: rt.argsort(x)), rising)
        same(rt.argsort(x.T, 0, descending=True), falling.T)
        for k in {1, min(2, size), size // 3 + 1, size}:
            same(rt.topk(x, k).indices, falling[..., :k])
            same(rt.topk(x.T, k, 0, largest=False).values, np.sort(data)[..., :k].T)
            same(rt.kthvalue(x, k).indices, rising[..., k - 1])


def test_sorting_keeps_every_bit():
    data = awkward("bits", (3000,), "float32")
    same(np.sort(np.asarray(rt.sort(data)).view("u4")), np.sort(data.view("u4")))


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("side", ["left", "right"])
def test_searching_among_ties_and_nans(dtype, side):
    values = awkward("bits", (20_000,), dtype)
    for size in (0, 1, 2, 7, 64, 1000):
        line = np.sort(values[:size])
        same(rt.searchsorted(line, values, side), np.searchsorted(line, values, side))


@pytest.mark.parametrize("members", [[-3, 5, 5, 900], [7], [-(2**63), 2**63 - 1, 4], [2**63 - 1]])
def test_membership_of_close_and_distant_integers(members, at_any_thread_count):
    values = np.append(np.arange(-30_000, 30_000), [-(2**63), 2**63 - 1])
    same(
        at_any_thread_count(lambda: rt.isin(values, members)), np.isin(values, members, kind="sort")
    )


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("kind", ["bits", "ties", "rising", "close"])
def test_ranks_are_found_without_a_whole_sort(kind, dtype):
    for shape in [(9, 4), (9, 7), (5, 100), (2, 3000), (40_000,)]:
        data, size = awkward(kind, shape, dtype), shape[-1]
        for ranks in [(0,), (size // 2, size // 2 - 1, size - 1), (1,) * 40, tuple(range(4))]:
            same(rt.ops.order_statistics(data, ranks=ranks), np.sort(data)[..., list(ranks)])
            places = np.argsort(data, stable=True)[..., list(ranks)]
            same(rt.ops.ranked_places(data, ranks=ranks), places)


SHAPES = [(1, 1), (9, 2), (7, 3), (5, 4), (6, 33), (3, 40, 5), (40, 2100), (9000, 4)]


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("kind", ["bits", "ties"])
def test_extremes_along_any_axis(kind, dtype):
    for shape in SHAPES:
        data = awkward(kind, shape, dtype)
        for axis in range(data.ndim):
            places = np.expand_dims(
                np.arange(shape[axis]), [i for i in range(data.ndim) if i != axis]
            )
            for name, running in (("max", np.maximum), ("min", np.minimum)):
                best = running.accumulate(data, axis)
                latest = np.maximum.accumulate(((data == best) | (data != data)) * places, axis)
                for x in layouts(data):
                    same(getattr(rt, f"arg{name}")(x, axis), getattr(np, f"arg{name}")(data, axis))
                    values, indices = getattr(rt, f"cum{name}")(x, axis)
                    same(values, best)
                    same(indices, latest)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "complex128"])
def test_sums_and_products_are_taken_in_order(dtype, at_any_thread_count):
    rng = np.random.default_rng(0)
    for shape in SHAPES:
        data = (rng.uniform(0.99, 1.01, shape) * (1j if "c" in dtype else 1)).astype(dtype)
        for axis in range(data.ndim):
            total = data.cumsum(axis, "float64" if dtype == "float32" else dtype).astype(dtype)
            for x in layouts(data):
                same(at_any_thread_count(lambda x=x, axis=axis: rt.cumsum(x, axis, dtype)), total)
                if "f" in dtype:
                    same(rt.cumprod(x, axis), data.cumprod(axis))
                    same(rt.prod(x, axis), data.cumprod(axis).take(-1, axis))


def test_a_product_over_several_axes_in_any_order_of_memory():
    data = np.random.default_rng(0).uniform(0.5, 2, (2, 3, 4, 5))
    for order in [(0, 1, 2, 3), (3, 1, 2, 0), (2, 0, 3, 1)]:
        x = rt.transpose(rt.asarray(data), order)
        for axes in [(0, 1), (1, 2), (0, 3), (1,), None]:
            for keep in (False, True):
                expected = data.transpose(order).prod(axes, keepdims=keep)
                np.testing.assert_allclose(rt.prod(x, axes, keepdims=keep), expected, 1e-14)


@pytest.mark.parametrize("dtype, tolerance", [("float32", 1e-7), ("float64", 1e-13)])
def test_running_log_sums(dtype, tolerance):
    rng = np.random.default_rng(0)
    for shape in SHAPES:
        data = (rng.normal(size=shape) * rng.choice([0.1, 30, 1000], shape[-1])).astype(dtype)
        odd = rng.choice([-np.inf] * 8 + [np.inf, np.nan], shape).astype(dtype)
        data = np.where(rng.random(shape) < 1 / max(shape), odd, data)
        for axis in (0, -1):
            with np.errstate(invalid="ignore"):
                expected = np.logaddexp.accumulate(data, axis, np.longdouble)
            np.testing.assert_allclose(rt.logcumsumexp(data, axis), expected, tolerance, 1e-14)
    assert rt.logcumsumexp([0.0, -50.0])[1].item() == pytest.approx(np.exp(-50), rel=1e-14, abs=0)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64", "complex128"])
@pytest.mark.parametrize("shape", [(5, 6, 1), (5, 6, 3), (40, 70, 64)])
def test_rows_are_read_from_any_layout(shape, dtype):
    rng = np.random.default_rng(0)
    data = rng.integers(0, 200, shape).astype(dtype)
    for count in (2, 500):
        i, j, k = (rng.integers(-n, n, count) for n in shape)
        for x in layouts(data):
            for key in [i, (slice(None), j), (..., k), (i, j), (slice(None), j, k), (i, j, k)]:
                same(x[key], data[key])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("shape", [(1, 150_000, 1), (1, 3000, 3), (1, 500, 64), (3, 100, 5)])
def test_rows_are_written_in_order(shape, dtype, at_any_thread_count):
    rng = np.random.default_rng(0)
    table, index = rng.normal(0, 9, shape).astype(dtype), rng.integers(-shape[1], shape[1], 20_000)
    rows = rng.normal(0, 9, (shape[0], len(index), shape[2])).astype(dtype)
    x, key = rt.asarray(table), (slice(None), index)
    for values in (rows, rows[:, :1], rows[..., :1], rows[0, 0, 0]):
        spread = rt.broadcast_to(values, rows.shape)
        for name, ufunc in [
            ("add", np.add),
            ("max", np.maximum),
            ("min", np.minimum),
            ("set", None),
        ]:
            expected, op = table.astype("float64"), getattr(rt.ops, f"scatter_{name}")
            ufunc.at(expected, key, values) if ufunc else expected.__setitem__(key, values)
            found = at_any_thread_count(
                lambda op=op, y=spread: op(x, index, y, axes=(1, 2), batch=0)
            )
            np.testing.assert_allclose(found, expected, 1e-6, 1e-3 if name == "add" else 0)


@pytest.mark.parametrize("width", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_sorted_ids_add_in_order(dtype, width):
    rng = np.random.default_rng(0)
    ids, rows = np.sort(rng.integers(0, 300, 9000)), rng.normal(0, 9, (9000, width)).astype(dtype)
    ids[4000::3] = rng.integers(-300, 300, len(ids[4000::3]))
    expected = np.ones((300, width), dtype)
    np.add.at(expected, ids, rows)
    same(rt.index_add(np.ones_like(expected), 0, ids, rows), expected)


def test_a_bad_index_at_the_end_leaves_a_shared_table_unwritten():
    x, index = rt.zeros((2000, 64)), np.append(np.arange(2000), 2000)
    with pytest.raises(IndexError, match="index 2000 is out of range"):
        x[index] = 1.0
    assert not x.any()


def test_one_crowded_row_of_a_large_table_is_summed_accurately():
    ids = np.random.default_rng(0).integers(0, 500_000, 10**6)
    ids[::2] = 7
    total = rt.segment_sum(rt.full(10**6, 0.1, rt.float32), ids, 500_000)[7]
    assert total.item() == pytest.approx(0.1 * np.sum(ids == 7), rel=1e-6)

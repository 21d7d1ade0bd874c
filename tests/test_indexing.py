"""Reading and assigning through brackets, against NumPy."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import runtime as rt

SHAPE = (3, 4, 2, 3)


def random_key(rng):
    """Any mixture of entries, with a shape for the arrays among them to broadcast to."""
    entries, axis, skipped = [], 0, False
    while axis < len(SHAPE) and rng.random() < 0.85:
        size, kind = SHAPE[axis], rng.integers(9)
        if kind == 0:
            entries.append(None if rng.random() < 0.7 else True)
        elif kind == 1 and not skipped:
            entries.append(...)
            axis, skipped = rng.integers(axis, len(SHAPE) + 1), True
        elif kind == 2:
            mask = np.zeros(SHAPE[axis : axis + rng.integers(1, 3)], bool)
            mask.flat[rng.permutation(mask.size)[:2]] = True
            entries.append(mask)
            axis += mask.ndim
        else:
            bounds = [None, *range(-size - 1, size + 2)]
            choices = [
                int(rng.integers(-size, size)),
                slice(None),
                slice(rng.choice(bounds), rng.choice(bounds), rng.choice([None, 2, -1, -2])),
                rng.integers(-size, size, 2).tolist(),
                rng.integers(-size, size, [(), (2,), (3, 1), (1,)][rng.integers(4)]),
            ]
            entries.append(choices[rng.integers(5)])
            axis += 1
    return tuple(entries + [slice(None)] * (len(SHAPE) - axis) * skipped)


def with_tensors(key):
    return tuple(rt.asarray(entry) if isinstance(entry, np.ndarray) else entry for entry in key)


def assigned(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def assert_equal(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), expected, 1e-14, 1e-15, strict=True)


@settings(max_examples=250, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_any_index_reads_writes_and_differentiates_as_numpy_implies(seed):
    rng = np.random.default_rng(seed)
    key, data = random_key(rng), rng.normal(size=SHAPE)
    places = np.arange(data.size).reshape(SHAPE)[key]
    value, weights = rng.normal(size=places.shape), rng.normal(size=SHAPE)
    x = rt.asarray(data.T).T if seed % 2 else rt.asarray(data)
    for spelled in (key, *[with_tensors(key)] * 3):
        assert_equal(x[spelled], data[key])
    for each in (value, 2.5):
        assert_equal(assigned(x, with_tensors(key), each), assigned(data, key, each))
    assert_equal(x, data)

    def read(x, value):
        return rt.grad(lambda x: (x[key] * value).sum())(x)

    def write(x, value):
        return rt.grad(lambda x, v: (assigned(x, key, v) * weights).sum(), (0, 1))(x, value)

    writer = assigned(np.full(SHAPE, -1), key, np.arange(value.size).reshape(value.shape))
    for wrap in (lambda f: f, rt.jit)[: 1 + (seed % 4 == 0)]:
        totals = np.bincount(np.ravel(places), np.ravel(value), data.size).astype(float)
        assert_equal(wrap(read)(x, rt.asarray(value)), totals.reshape(SHAPE))
        by_x, by_value = wrap(write)(x, rt.asarray(value))
        assert_equal(by_x, np.where(writer < 0, weights, 0))
        totals = np.bincount(writer[writer >= 0], weights[writer >= 0], value.size).astype(float)
        assert_equal(by_value, totals.reshape(value.shape))


@pytest.mark.parametrize(
    "dtype",
    ["bool", "int8", "uint16", "int32", "int64", "float16", "float32", "complex64", "complex128"],
)
@pytest.mark.parametrize("width", [1, 3, 7])
def test_many_rows_move_in_every_dtype(dtype, width):
    rng = np.random.default_rng(0)
    table = rng.integers(0, 3, (2, 9000, width)).astype(dtype)
    index, x = rng.integers(-9000, 9000, 40_000), rt.asarray(table)
    rows = rng.integers(0, 3, (2, 40_000, width)).astype(dtype)
    np.testing.assert_array_equal(x[:, index], table[:, index], strict=True)
    key = (slice(None), index)
    np.testing.assert_array_equal(assigned(x, key, rows), assigned(table, key, rows), strict=True)
    np.add.at(table, key, rows)
    np.testing.assert_array_equal(rt.index_add(x, 1, index, rows), table, strict=True)


def test_slices_clamp_as_python_does():
    bounds, data = [None, -(10**30), -6, -5, -1, 0, 2, 5, 6, 10**30], np.arange(5)
    x = rt.asarray(data)
    for start, stop, step in itertools.product(
        bounds, bounds, [None, -(10**30), -2, -1, 3, 10**30]
    ):
        assert x[start:stop:step].tolist() == data.tolist()[start:stop:step]


@pytest.mark.parametrize(
    "key, error, words",
    [
        (3, IndexError, "index 3 is out of range for axis 0 of size 3"),
        (10**30, IndexError, "out of range"),
        ((0, 0, 0), IndexError, "too many"),
        (([0], 0, 0), IndexError, "too many"),
        ([0, -4], IndexError, "index -4 is out of range for size 3"),
        (([0, 1], [1, 4]), IndexError, "index 4 is out of range for size 4"),
        (([0, 1], [0, 1, 2]), IndexError, "do not broadcast"),
        (np.array([True, False]), IndexError, r"mask of shape \(2,\)"),
        (1.0, IndexError, "got float64"),
        ("a", IndexError, "got 'a'"),
        ((..., ...), IndexError, "one ellipsis"),
        (slice(None, None, 0), ValueError, "step cannot be 0"),
        (slice(1.5), TypeError, "must be an integer"),
        ((None,) * 70, ValueError, "dimensions"),
    ],
)
def test_a_bad_index_is_named_and_changes_nothing(key, error, words):
    x = rt.ones((3, 4))
    for _ in range(3):
        with pytest.raises(error, match=words):
            x[key]
        with pytest.raises(error, match=words):
            x[key] = 0.0
    assert_equal(x, np.ones((3, 4)))


@pytest.mark.parametrize(
    "statement",
    [
        "x[1:] = x[:-1]",
        "x[::-1] = x",
        "x[0] = x[1]",
        "x[...] = x.T",
        "x[:, 0] /= x[0]",
        "x[order] = x",
        "x[order, order] += x[0]",
        "x[x > 0.5] = x[0, 0]",
        "x[x > 0.5] *= 2",
        "x[order, 1:] = x[:, :-1]",
    ],
)
def test_an_assignment_reads_the_old_value_and_spares_other_tensors(statement):
    rng = np.random.default_rng(0)
    data, order = rng.random((300, 300)), rng.permutation(300)
    expected = {"x": data.copy(), "old": data, "order": order}
    target, _, value = statement.partition("= ")
    exec(f"{target}= {value.replace('x', 'old')}", expected)
    for keeps_a_view in (False, False, False, True):
        names = {"x": rt.asarray(data), "order": rt.asarray(order)}
        view = names["x"][1:] if keeps_a_view else rt.asarray(data[1:])
        exec(statement, names)
        assert_equal(names["x"], expected["x"])
        assert_equal(view, data[1:])


def test_assignments_write_in_place():
    def address():
        return np.asarray(x).ctypes.data

    x, rows = rt.zeros((500, 500)), rt.asarray([4, 2])
    x[0] = x[1]  # this one copies, and from then on small parts are copied out instead
    start = address()
    for i in range(4):
        column = x[:, i]
        x[i, i] = column[0]
        x[i] = x[i + 1]
        x[i, 2:] += 1
        x[rows] = 2.0
        x[rows, rows] = x[0, :2]
        assert address() == start


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "int8", "complex128"])
def test_small_parts_are_written_in_place_in_any_layout(dtype):
    data = np.arange(60.0).reshape(3, 4, 5)
    keys = [(1, 2, 3), (0, ..., slice(None, None, -2)), (slice(1, 1), 0), (..., 1, None, 2), -1]
    for key, transposed in itertools.product(keys, (False, True)):
        x = rt.asarray(data.T, dtype).T if transposed else rt.asarray(data, dtype)
        for value in (7, -data[key]):
            x[key] = value if type(value) is int else rt.asarray(value.T, dtype).T
            assert x.tolist() == assigned(data, key, value).tolist()
        mask = rt.asarray(data[..., 0] > 20)
        assert x[mask].tolist() == np.array(x.tolist())[data[..., 0] > 20].tolist()


def test_an_empty_mask_selects_nothing():
    x, mask = rt.ones((2, 3)), rt.zeros(0, rt.bool)
    x[mask] = 0.0
    assert x[mask].shape == (0, 3) and x.all()


def test_a_write_to_a_broadcast_changes_one_element():
    x = rt.broadcast_to(rt.asarray([1.0, 2.0]), (2, 2))
    x[0, 0] = 5.0
    x[[1], 1] = 7.0
    assert x.tolist() == [[5, 2], [1, 7]]


def test_a_numpy_index_may_be_edited_before_the_backward_pass():
    x, index = rt.ones(3).requires_grad_(), np.array([0, 0])
    y = x[index].sum()
    index[:] = 2
    y.backward()
    assert x.grad.tolist() == [2, 0, 0]


def test_a_loop_of_assignments_differentiates():
    def last_of_a_geometric_series(r):
        x = rt.ones(2000)
        for i in range(1, 2000):
            x[i] = r * x[i - 1]
        return x[-1]

    assert rt.grad(last_of_a_geometric_series)(1.0).item() == 1999


def test_a_mask_with_one_value_is_traced_and_silences_what_it_replaces():
    def f(x):
        y = rt.sqrt(x)
        y[x <= 0] = 0.0
        return y.sum()

    for gradient in (rt.grad(f), rt.jit(rt.grad(f))):
        assert gradient(rt.asarray([-1.0, 0.0, 4.0])).tolist() == [0, 0, 0.25]


def test_positions_past_two_to_the_31():
    size = 2**31 + 8
    buffer = np.zeros(size, np.int8)  # the pages that are never written take no memory
    buffer[-3] = 7
    x, place = rt.asarray(buffer, copy=False), size - 3
    assert x[place].item() == x[[place]].item() == x[place::5].item() == 7
    assert x.reshape(8, -1)[[7], [-3]].item() == 7
    assert rt.argmax(x).item() == place

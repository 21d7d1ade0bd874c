"""Reading and assigning through brackets, against NumPy."""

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

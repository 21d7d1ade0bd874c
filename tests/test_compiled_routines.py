"""Gathers, scatters and scans run inside row blocks, and give NumPy's results there."""

import re

import numpy as np
import pytest

import runtime as rt

ROWS, ATOMS = 5003, 60
rng = np.random.default_rng(0)
FIRST, SECOND = rng.integers(-ATOMS, ATOMS, (2, ROWS))


def calls_in_blocks(f):
    lines = [line for line in str(f.program).splitlines() if "rows in blocks" in line]
    return sum(int(n) for line in lines for n in re.findall(r"(\d+) call", line))


@pytest.mark.parametrize("width", [1, 3, 20, 300])
@pytest.mark.parametrize("order", ["C", "F"])
def test_springs_between_listed_neighbours(width, order):
    def energy(x, i, j, stiffness):
        return rt.sum(stiffness * rt.sum(rt.sin(x[i] - x[j]), axis=1))

    x, stiffness = np.asarray(rng.normal(size=(ATOMS, width)), order=order), rng.random(ROWS)
    pulls = stiffness[:, None] * np.cos(x[FIRST] - x[SECOND])
    wanted = np.zeros((ATOMS, width))
    np.add.at(wanted, FIRST, pulls)
    np.add.at(wanted, SECOND, -pulls)
    f = rt.jit(rt.grad(energy))
    found = f(rt.asarray(x.T.copy()).T if order == "F" else x, FIRST, SECOND, stiffness)
    np.testing.assert_allclose(found, wanted, atol=1e-11)
    assert calls_in_blocks(f) >= 2


def test_a_scatter_keeps_the_table_that_it_was_given():
    table, rows = rng.normal(size=(ATOMS, 5)), rng.normal(size=(ROWS, 5))
    wanted = table.copy()
    np.add.at(wanted, FIRST, np.exp(rows))
    f = rt.jit(lambda table, i, rows: rt.index_add(table, 0, i, rt.exp(rows)))
    np.testing.assert_allclose(f(table, FIRST, rows), wanted)


@pytest.mark.parametrize("classes", [4, 10, 100])
def test_the_gradient_of_a_chosen_log_probability(classes):
    logits, labels = rng.normal(size=(ROWS, classes)), rng.integers(classes, size=(ROWS, 1))
    wanted = -np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    wanted[np.arange(ROWS), labels[:, 0]] += 1
    f = rt.jit(rt.grad(lambda z, y: rt.take_along_axis(rt.nn.log_softmax(z, 1), y, 1).sum()))
    np.testing.assert_allclose(f(logits, labels), wanted, atol=1e-12)
    assert calls_in_blocks(f) == 1


def test_scans_along_the_rows():
    def colour(xp, density):
        through = xp.cumprod(xp.exp(-density), axis=1)
        return xp.sum(xp.cumsum(through * density, axis=1)[:, ::-1] * through, axis=1)

    density = rng.random((ROWS, 12))
    f = rt.jit(lambda density: colour(rt, density))
    np.testing.assert_allclose(f(density), colour(np, density))
    assert calls_in_blocks(f) == 2


def test_a_bad_index_in_a_block_is_named():
    f = rt.jit(lambda x, i: rt.sum(rt.exp(x[i]), axis=1))
    x, index = rng.normal(size=(ATOMS, 8)), FIRST.copy()
    np.testing.assert_allclose(f(x, index), np.exp(x[index]).sum(1))
    assert calls_in_blocks(f) == 1
    index[4000] = 77
    with pytest.raises(IndexError, match="index 77 is out of range for size 60"):
        f(x, index)


def test_many_single_precision_terms_stay_accurate():
    ids, x = rng.integers(2, size=2_000_000), rng.random(2_000_000, "float32")
    f = rt.jit(lambda x, ids: rt.segment_sum(rt.exp(x), ids, 2))
    np.testing.assert_allclose(f(x, ids), np.bincount(ids, np.exp(x.astype(float))), rtol=3e-7)

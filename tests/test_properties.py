"""A fixed share of what `make fuzz` runs."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import properties
import pytest

import runtime as rt

BATCH = 100


@pytest.mark.parametrize("first", range(0, 1500, BATCH))
def test_random_programs(first):
    for seed in range(first, first + BATCH):
        properties.check(seed)


def test_each_instruction_set_agrees_with_the_baseline():
    properties.check_instruction_sets(range(40))


def test_junk_arguments_are_refused_properly():
    fuzz = [sys.executable, Path(__file__).with_name("fuzz.py")]
    options = ["--only", "junk", "--first", "0", "--count", "2000"]
    result = subprocess.run([*fuzz, *options], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


# What longer runs found.


def test_a_series_may_have_a_gap_also_through_a_custom_op():
    x = rt.asarray([0.3, 0.7])
    series = [rt.ones(2), None, rt.ones(2)]
    _, terms = rt.jet(rt.jit(lambda x: x * x), (x,), (series,))
    np.testing.assert_allclose(terms, [2 * x, [2, 2], 2 * x])


def test_an_assigned_value_may_have_leading_axes_of_unknown_size():
    @rt.jit
    def assigned(x, row):
        x[0] = row
        return x

    assert assigned(rt.zeros((2, 2)), rt.ones((1, 2))).tolist() == [[1, 1], [0, 0]]
    with pytest.raises(ValueError, match=r"\(3, 2\) cannot be assigned to the shape \(2,\)"):
        assigned(rt.zeros((2, 2)), rt.ones((3, 2)))

"""Compiled equals eager on random programs, and gives the same bits every time."""

import numpy as np
import pytest
from random_programs import RandomProgram, assert_close, transformed

import runtime as rt

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def bits(results):
    return [np.asarray(y.detach()).tobytes() for y in results]


def check_compiled(seed):
    program = RandomProgram(seed)
    f, names = transformed(program)
    compiled, threads = rt.jit(f), rt.get_num_threads()
    for rows in program.row_counts(3):
        inputs = [rt.asarray(x) for x in program.inputs(rows)]
        results = compiled(*inputs)
        assert_close(results, f(*inputs), 1e-9, f"{program}\nunder {names} at {rows} rows")
        try:
            rt.set_num_threads(3 if threads == 1 else 1)
            assert bits(compiled(*inputs)) == bits(results)
        finally:
            rt.set_num_threads(threads)
    assert compiled.trace_count <= 1


@pytest.mark.parametrize("seed", range(300))
def test_compiled_equals_eager(seed):
    check_compiled(seed)

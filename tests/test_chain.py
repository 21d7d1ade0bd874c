"""Merged arithmetic gives the bits of its operations done one by one."""

import operator
import os
import subprocess
import sys

import numpy as np
import pytest

from runtime.compiler.running.chain import merge_arithmetic
from runtime.core.dtypes import as_dtype
from runtime.core.loop import INSTRUCTION_SET, INSTRUCTION_SETS
from runtime.core.stretch import Stretch

FUNCTIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "neg": operator.neg,
}
COUNTS = [1, 2, 3, 7, 16, 31, 33, 63, 64, 65, 100, 128, 129, 200, 512, 1000]


def run(loop, inputs, outputs, count):
    arrays = [*inputs, *outputs]
    axis = (count, *(x.itemsize if x.ndim else 0 for x in arrays))
    itemsizes, call = [x.itemsize for x in arrays], (loop, range(len(arrays)))
    step = Stretch("chain", [axis], len(inputs), len(arrays), itemsizes, [call])
    step.execute_at([x.ctypes.data for x in arrays])


def check(rng, dtype, scalar, operations, outputs, count):
    inputs = [rng.standard_normal(() if flag else count, dtype) for flag in scalar]
    for x in inputs:
        if x.ndim:
            x[rng.integers(count)] = rng.choice([0.0, -0.0, np.inf, np.nan, 1e-40])
    values = list(inputs)
    with np.errstate(all="ignore"):
        for sign, *arguments in operations:
            values.append(FUNCTIONS[sign](*(values[i] for i in arguments)))
    padded = np.full((len(outputs), count + 2), 7, dtype)
    expected = padded.copy()
    for row, index in zip(expected, outputs):
        row[1:-1] = values[index]
    loop = merge_arithmetic(as_dtype(dtype), scalar, operations, outputs)
    run(loop, inputs, padded[:, 1:-1], count)
    for array in [padded, expected]:
        array[np.isnan(array)] = np.nan  # a NaN's sign depends on the order of the operands
    assert padded.tobytes() == expected.tobytes(), (scalar, operations, outputs, count)


def random_operations(rng, inputs, length, sharing):
    operations, unread = [], []

    def argument():
        if rng.random() < sharing:
            return int(rng.integers(inputs + len(operations)))
        if unread and rng.random() < 0.5:
            return unread.pop(rng.integers(len(unread)))
        return int(rng.integers(inputs))

    for index in range(inputs, inputs + length):
        sign = str(rng.choice(["+", "+", "-", "*", "*", "/", "neg"]))
        operations.append((sign, argument()) if sign == "neg" else (sign, argument(), argument()))
        unread.append(index)
    return operations, unread


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_bits_of_random_graphs(dtype):
    rng = np.random.default_rng(0)
    for _ in range(500):
        scalar = (rng.random(rng.integers(1, 12)) < 0.3).tolist()
        length, sharing = rng.choice([1, 3, 10, 40, 256]), rng.choice([0, 0.2, 0.9])
        operations, unread = random_operations(rng, len(scalar), length, sharing)
        outputs = unread[-20:] + rng.integers(len(scalar) + length, size=rng.integers(4)).tolist()
        check(rng, dtype, scalar, operations, outputs, int(rng.choice(COUNTS)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("live", [60, 100, 170])
def test_bits_with_many_temporaries(dtype, live):
    operations = [("+", i + 1, 0) for i in range(live)]
    for i in range(live):
        operations += [("*", 2 + i, 0), ("-", 1 + len(operations), 2 + len(operations))]
    for count in COUNTS:
        check(np.random.default_rng(1), dtype, [False] * 2, operations, [1 + 3 * live], count)


@pytest.mark.parametrize("isa", INSTRUCTION_SETS[: INSTRUCTION_SETS.index(INSTRUCTION_SET)])
def test_narrower_instruction_sets(isa):
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "test_bits"]
    result = subprocess.run(command, env=os.environ | {"RUNTIME_ISA": isa}, capture_output=True)
    assert result.returncode == 0, result.stdout.decode()


def test_malformed_chains_raise():
    float32 = as_dtype("float32")
    with pytest.raises(ValueError, match="refers to value 1"):
        merge_arithmetic(float32, [False], [("+", 0, 1)], [1])
    with pytest.raises(ValueError, match="up to"):
        merge_arithmetic(float32, [False], [("neg", 0)] * 1000, [1])
    with pytest.raises(TypeError, match="int32"):
        merge_arithmetic(as_dtype("int32"), [False], [("neg", 0)], [1])

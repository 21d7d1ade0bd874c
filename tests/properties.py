"""What must hold for every random program. `check(seed)` draws one program and one property."""

import math
import os
import pickle
import random
import subprocess
import sys

import numpy as np
from random_programs import assert_close, by_grad, by_jet, by_jvp, by_tape, by_vmap, loss_of
from wide_programs import Analytic, IntegerProgram, WideProgram

import runtime as rt

FEW_ROWS, MANY_ROWS = (1, 2, 3, 7, 11), (64, 97, 130, 300, 1000)
INSTRUCTION_SETS = ("baseline", "avx2", "avx512")


def sample(program, draw, many=0.15):
    """Inputs for which the program is valid, with many rows or few."""
    for rows in (draw.choice(MANY_ROWS if draw.random() < many else FEW_ROWS), 11):
        values = program.inputs(rows)
        try:
            with np.errstate(all="raise", under="ignore"):
                for step in program.steps:
                    if "a @ a.mT" in step.expression and max(values[step.operands[0]].shape) > 8000:
                        raise ValueError("a @ a.mT would not fit in memory")
                    values.append(np.asarray(step(np, values)))
        except (ValueError, IndexError, ArithmeticError):
            continue
        if rows == 11 or all(value.size for value in values):
            return values[: len(program.shapes)]


def on_runtime(program):
    return lambda *inputs: program(rt, *inputs)


def tensors(arrays):
    return tuple(rt.asarray(x) for x in arrays)


def bits(results):
    return [(y.shape, np.asarray(y.detach()).tobytes()) for y in results]


def near(program, inputs, size):
    """How far the outputs move when the inputs move by `size`: what rounding may cost."""
    moved = program(np, *[x * (1 + size * np.cos(1e3 * x)) for x in inputs])
    return max(np.abs(a - b).max() for a, b in zip(moved, program(np, *inputs)))


def values_equal_numpy(seed, draw):
    dtype = draw.choice([np.float64, np.float64, np.float32, np.complex128])
    program = WideProgram(seed, smooth=dtype is not np.float64)
    compiled = rt.jit(on_runtime(program))
    for _ in range(2):
        inputs, xp, tolerance = sample(program, draw), np, 1e-10
        if dtype is np.complex128 and not any(
            map(repr(program).count, ("hypot", "atan2", "logadd"))
        ):
            inputs = [x + 0.01j * np.cos(9 * x) for x in inputs]
        expected = program(xp, *inputs)
        if dtype is np.float32:
            tolerance = 1e-4 + near(program, inputs, 1e-5)
            inputs, expected = ([np.asarray(x, dtype) for x in xs] for xs in (inputs, expected))
        assert_close(program(rt, *tensors(inputs)), expected, tolerance, f"eager\n{program}")
        assert_close(compiled(*tensors(inputs)), expected, tolerance, f"compiled\n{program}")


def integers_equal_numpy(seed, draw):
    program = IntegerProgram(seed)
    inputs = sample(program, draw)
    with np.errstate(over="ignore"):
        expected = [np.asarray(y) for y in program(np, *inputs)]
    for f in (on_runtime(program), rt.jit(on_runtime(program))):
        for got, wanted in zip(f(*tensors(inputs)), expected, strict=True):
            np.testing.assert_array_equal(np.asarray(got), wanted, str(program), strict=True)


def _compiled_somewhere(draw, f, transform):
    """`transform(f)`: eager, compiled as a whole, or with only `f` compiled."""
    place = draw.choice(["eager", "whole", "whole", "inside"])
    f = transform(rt.jit(f) if place == "inside" else f)
    return rt.jit(f) if place == "whole" else f, place


def slopes_equal_complex_steps(seed, draw):
    program = WideProgram(seed)
    inputs = sample(program, draw)
    directions = [np.cos(x) for x in inputs]
    stepped = program(Analytic(), *[x + 1e-40j * v for x, v in zip(inputs, directions)])
    transform = draw.choice([by_jvp, by_grad, by_tape])
    f, place = _compiled_somewhere(draw, on_runtime(program), transform)
    results, expected = f(*tensors(inputs)), [np.imag(y) * 1e40 for y in stepped]
    if transform is not by_jvp:
        slope = sum(np.sum(np.asarray(g.detach()) * v) for g, v in zip(results, directions))
        results, expected = [slope], [np.imag(loss_of(np, stepped)) * 1e40]
    assert_close(results, expected, 1e-8, f"{transform.__name__}, {place}\n{program}")


def _by_cauchy(f, order, radius, points=8):
    """A derivative at 0 of a real analytic function, from its values on half a circle."""
    values = [f(radius * np.exp(1j * np.pi * k / points)) for k in range(points + 1)]
    return np.fft.hfft(values)[order] / (2 * points) * math.factorial(order) / radius**order


_SLOPES = {
    "grad": rt.grad,
    "jvp": lambda f: lambda t: rt.jvp(f, (t,), (1.0,))[1],
    "jet": lambda f: lambda t: rt.jet(f, (t,), ([1.0, None],))[1][1],
}


def higher_orders_equal_cauchy_integrals(seed, draw):
    program = WideProgram(seed, smooth=True)
    inputs = sample(program, draw, many=0.05)
    names = draw.choice(
        ["grad grad", "grad jvp", "jvp grad", "jvp jvp", "jet", "jet grad", "grad jet"]
    )
    order = len(names.split()) + names.count("jet")
    directions = [np.cos(x) for x in inputs]

    def along(xp, t, inputs=inputs):
        return loss_of(xp, program(xp, *[x + t * v for x, v in zip(inputs, directions)]))

    def transform(f):
        for name in names.split():
            f = _SLOPES[name](f)
        return f

    points = tensors(inputs)
    f, place = _compiled_somewhere(draw, lambda t: along(rt, t, points), transform)
    result = float(f(rt.asarray(0.0)))
    # A circle must stay clear of the nearest singularity, and nobody knows where that is.
    with np.errstate(all="ignore"):
        for radius in (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7):
            expected = _by_cauchy(lambda t: along(Analytic(), t), order, radius)
            if abs(result - expected) < 1e-6 * max(1, abs(expected)) * min(1e-2 / radius, 1e3):
                return
    raise AssertionError(f"{names}, {place}: {result} is not {expected}\n{program}")


def compiled_equals_eager(seed, draw):
    program = WideProgram(seed)
    transforms = draw.choices([by_grad, by_tape, by_jvp, by_vmap, by_jet], [3, 1, 3, 3, 1], k=2)
    transforms = transforms[: 1 + (len(program.steps) < 7)]
    place = draw.randint(0, len(transforms))
    eager = compiled = on_runtime(program)
    for i in range(len(transforms) + 1):
        compiled = rt.jit(compiled) if i == place else compiled
        if i < len(transforms):
            eager, compiled = transforms[i](eager), transforms[i](compiled)
    inputs = tensors(sample(program, draw))
    context = f"{[each.__name__ for each in transforms]}, compiled after {place}\n{program}"
    assert_close(compiled(*inputs), eager(*inputs), 1e-8, context)


def threads_give_the_same_bits(seed, draw):
    program = WideProgram(seed)
    f = draw.choice([on_runtime(program), by_grad(on_runtime(program))])
    f = draw.choice([f, rt.jit(f)])
    rows = program.row_counts(2)
    inputs, former, found = tensors(program.inputs(max(rows, default=11))), rt.get_num_threads(), []
    try:
        for threads in (1, 3):
            rt.set_num_threads(threads)
            found.append(bits(f(*inputs)))
    finally:
        rt.set_num_threads(former)
    assert found[0] == found[1], program


# With the share of seeds that each gets; the costly ones get fewer.
PROPERTIES = {
    values_equal_numpy: 25,
    integers_equal_numpy: 25,
    slopes_equal_complex_steps: 30,
    higher_orders_equal_cauchy_integrals: 7,
    compiled_equals_eager: 11,
    threads_give_the_same_bits: 2,
}


def check(seed):
    draw = random.Random(f"property {seed}")
    draw.choices(list(PROPERTIES), list(PROPERTIES.values()))[0](seed, draw)


def _results(seed):
    program = WideProgram(seed, smooth=True)
    inputs, f = tensors(sample(program, random.Random(seed), many=0.5)), on_runtime(program)
    return [np.asarray(y) for y in (*f(*inputs), *rt.jit(by_grad(f))(*inputs))]


def check_instruction_sets(seeds):
    """The wider sets against the baseline, each in a process of its own."""
    command = [sys.executable, __file__, str(seeds.start), str(seeds.stop)]
    baseline, *others = [
        pickle.loads(subprocess.check_output(command, env=os.environ | {"RUNTIME_ISA": name}))
        for name in INSTRUCTION_SETS
    ]
    for name, results in zip(INSTRUCTION_SETS[1:], others):
        for seed, got, expected in zip(seeds, results, baseline, strict=True):
            assert_close(got, expected, 1e-9, f"{name}, seed {seed}")


if __name__ == "__main__":
    pickle.dump([_results(seed) for seed in range(*map(int, sys.argv[1:]))], sys.stdout.buffer)

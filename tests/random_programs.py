"""Seeded random programs that run on NumPy and on runtime, at any number of rows.

A step is drawn blindly and kept if NumPy can run it at two row counts and the result stays small.
"""

import copy
import functools
import math
import random
from typing import NamedTuple

import numpy as np

import runtime as rt

WIDTHS = (1, 2, 3, 5, 8, 20, 33)
ROWS = (1, 2, 7, 64, 97, 130, 1000, 2503)
PROBES = (11, 13)


def _elementwise(draw):
    c = draw.choice([-2.0, -1, 0.5, 3])
    return draw.choice(
        [
            "xp.tanh(a)",
            "xp.sin(a)",
            "xp.cos(a) * a",
            "xp.exp(-a * a)",
            "xp.log1p(a * a)",
            "xp.sqrt(1 + a**2)",
            "xp.atan(a)",
            "-a",
            f"a * {c}",
            f"{c} - a",
            "a + b",
            "a - b",
            "a * b",
            "a * b + c",
            "a / (2 + xp.sin(b))",
            "xp.zeros_like(a) + b",
        ]
    )


def _selection(draw):
    return draw.choice(
        [
            "xp.where(a > 0.123, b, c)",
            "xp.where(a < 0.321, xp.sin(a), 0.5)",
            "xp.maximum(a, 0.234)",
            "xp.abs(a - 0.345)",
        ]
    )


def _reduction(draw):
    axis, keep = draw.choice([None, 0, 0, 1, -1, -1, (0, -1)]), draw.random() < 0.5
    return draw.choice(
        [f"xp.mean(a, axis={axis}, keepdims={keep})"] * 2
        + [f"xp.sum(a, axis={axis}, keepdims={keep}) / a.shape[0]"]
        + [f"a - xp.mean(a, axis={axis}, keepdims=True)"]
    )


def _product(draw):
    return draw.choice(
        ["a @ b", "xp.tanh(a @ b + c)", "a @ b.mT"] * 2
        + ["a.mT @ b / a.shape[-2]", "xp.mean(xp.tanh(a @ a.mT), axis=-1, keepdims=True) * a"]
    )


def _movement(draw):
    index = draw.choice(
        ["1:", ":-1", "::-1", "::2", "0", "-1", ":, 0", "..., -1", "..., 1:", "..., ::-2", ":, :1"]
    )
    axis = draw.choice([0, 1, -1])
    return draw.choice(
        [
            f"a[{index}]",
            f"a[{index}]",
            f"assigned(a, np.s_[{index}], b)",
            f"assigned(a, np.s_[{index}], 2 * a[{index}])",
            "a[1:] * a[:-1]",
            "xp.concat([a[1:], a[:1]]) * a",
            "a[::-1] * a",
            "a[:, None]",
            "a[..., None] * b[..., None, :]",
            "a.T",
            "xp.reshape(a, (-1,))",
            "xp.reshape(a, (a.shape[0], -1))",
            "xp.reshape(a, (-1, a.shape[-1]))",
            "xp.reshape(a, a.shape[::-1])",
            "xp.broadcast_to(a, b.shape)",
            f"xp.concat([a, b], axis={axis})",
            f"xp.stack([a, b], axis={axis})",
        ]
    )


def assigned(target, index, value):
    result = copy.copy(target)
    # NumPy casts an array, but refuses a scalar that does not fit.
    result[index] = np.asarray(value) if isinstance(value, np.generic) else value
    return result


@functools.cache
def _code(expression):
    return compile(expression, expression, "eval")


class Step(NamedTuple):
    expression: str
    operands: tuple[int, ...]

    def __call__(self, xp, values):
        names = dict(zip("abc", (values[i] for i in self.operands)))
        return eval(_code(self.expression), {"xp": xp, "np": np, "assigned": assigned, **names})


class RandomProgram:
    """`program(xp, *program.inputs(rows))` is a tuple of arrays. `smooth` leaves out kinks."""

    def __init__(self, seed, smooth=False):
        draw = self.draw = random.Random(seed)
        self.seed, self.steps = seed, []
        p, q = draw.choice(WIDTHS), draw.choice(WIDTHS)
        others = [(None, p), (None, q), (None,), (None, 2, p), (q,), (q, q), (q, p), (p,), ()]
        self.shapes = [(None, p), (p, q), *draw.sample(others, draw.randint(0, 3))]
        kinds = self.kinds(smooth)
        probes = [self.inputs(rows) for rows in PROBES]
        length = draw.randint(2, 16)
        while len(self.steps) < length:
            self._try_step(draw.choice(kinds)(draw), probes)
        count = len(probes[0])
        self.outputs = [count - 1, *draw.sample(range(count), draw.randint(0, 2))]

    def kinds(self, smooth):
        kinds = [_elementwise] * 3 + [_reduction, _product, _product, _movement, _movement]
        return kinds if smooth else [*kinds, _selection]

    def accepts(self, expression, a, result):
        return np.abs(result).max() < 30

    def _try_step(self, expression, probes):
        count = len(probes[0])
        first = max(0, count - 1 - int(self.draw.expovariate(1.0)))
        step = Step(expression, (first, self.draw.randrange(count), self.draw.randrange(count)))
        try:
            with np.errstate(all="raise"):
                results = [np.asarray(step(np, values)) for values in probes]
        except (ValueError, IndexError, TypeError, ArithmeticError):
            return
        few, more = (result.size for result in results)
        linear = more * PROBES[0] < few * PROBES[1] * 1.1
        accepted = few and self.accepts(expression, probes[0][first], results[0])
        if 0 < few <= 200 * PROBES[0] and linear and accepted:
            self.steps.append(step)
            for values, result in zip(probes, results):
                values.append(result)

    def inputs(self, rows, dtype=np.float64):
        rng = np.random.default_rng([self.seed, rows])
        shapes = [[rows if size is None else size for size in shape] for shape in self.shapes]
        return [np.asarray(rng.uniform(-1, 1, shape), dtype) for shape in shapes]

    def row_counts(self, how_many):
        """Some of ROWS at which the program is valid and has no empty value."""
        found = []
        for rows in self.draw.sample(ROWS, len(ROWS)):
            values = self.inputs(rows)
            try:
                for step in self.steps:
                    values.append(np.asarray(step(np, values)))
                    if not values[-1].size:
                        raise ValueError
            except (ValueError, IndexError, RuntimeWarning):
                continue
            found.append(rows)
            if len(found) == how_many:
                break
        return found

    def __call__(self, xp, *inputs):
        values = list(inputs)
        for step in self.steps:
            values.append(step(xp, values))
        return tuple(values[i] for i in self.outputs)

    def __repr__(self):
        lines = [f"seed {self.seed}, inputs {self.shapes}, outputs {self.outputs}"]
        for i, step in enumerate(self.steps, len(self.shapes)):
            lines.append(f"  v{i} = {step.expression}   with a, b, c = {step.operands}")
        return "\n".join(lines)


# Each of these turns a function from tensors to a tuple of tensors into another.


def loss_of(xp, outputs):
    return sum(xp.mean(xp.sin(y)) for y in outputs)


def by_grad(f):
    return lambda *xs: rt.grad(lambda *xs: loss_of(rt, f(*xs)), tuple(range(len(xs))))(*xs)


def by_tape(f):
    def gradient(*xs):
        xs = [x if x.requires_grad else rt.zeros_like(x).requires_grad_() + x for x in xs]
        loss = loss_of(rt, f(*xs)) + 0 * rt.sum(xs[0])
        return rt.autograd.grad(loss, xs, create_graph=True, materialize_grads=True)

    return gradient


def by_jvp(f):
    return lambda *xs: rt.jvp(f, xs, tuple(rt.cos(x) for x in xs))[1]


def by_jet(f):
    def third(*xs):
        series = [[rt.cos(x), None, x] for x in xs]
        return tuple(terms[-1] / math.factorial(3) for terms in rt.jet(f, xs, series)[1])

    return third


def by_vmap(f):
    def mapped(x, *rest):
        return rt.vmap(lambda x: f(x, *rest))(rt.stack([x, -x / 2]))

    return mapped


def transformed(program):
    """The program on runtime under up to three transforms, and their names."""
    draw = random.Random(program.seed)
    transforms = draw.choices([by_grad, by_grad, by_tape, by_jvp, by_vmap], k=draw.randint(0, 2))
    if draw.random() < 0.15:
        transforms.insert(draw.randint(0, len(transforms)), by_jet)

    def f(*inputs):
        return program(rt, *inputs)

    for transform in transforms:
        f = transform(f)
    return f, [transform.__name__ for transform in transforms]


def assert_close(actual, expected, tolerance, context):
    """Errors count against the largest value of all outputs, as small ones may have cancelled."""
    actual, expected = (
        [np.asarray(y.detach().to_device("cpu") if isinstance(y, rt.Tensor) else y) for y in ys]
        for ys in (actual, expected)
    )
    assert [(y.shape, y.dtype) for y in actual] == [(y.shape, y.dtype) for y in expected], context
    scale = max(1.0, *(np.abs(y).max() for y in expected))
    for got, wanted in zip(actual, expected):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * scale, err_msg=context)

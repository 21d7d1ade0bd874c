"""Faulty ops, each with the check that must catch it, and sound ones that look suspicious."""

import ctypes
import itertools

import numpy as np

import runtime as rt
from runtime.plugin import (
    Case,
    Spec,
    common_size,
    composite,
    custom,
    elementwise,
    is_known,
    linear,
)

FAULTY = []
SOUND = []
REALS = ["float32", "float64"]


def faulty(check, op):
    FAULTY.append((check, op))
    return op


def sound(op):
    SOUND.append(op)
    return op


def same(x, *_):
    return x


def pair(x, *_):
    return x, x


# The faults that shipped in PaddlePaddle.
faulty("special", elementwise("abs_by_quotient", np.fabs, [lambda x, out: x / out]))
faulty("derivatives", elementwise("cos_without_minus", np.cos, [lambda x, out: rt.sin(x)]))
faulty(
    "integers",
    elementwise(
        "truncated_quotient",
        lambda x, y: np.trunc(x / np.where(y == 0, 1, y)).astype(x.dtype),
        dtypes=["int32", "int64"],
        reference=lambda x, y: x // np.where(y == 0, 1, y),
        domain=(1, 9),
    ),
)
faulty(
    "integers",
    elementwise(
        "truncated_slope",
        np.remainder,
        [
            1,
            lambda x, y, out: (
                -rt.floor(x / y) if x.dtype.kind == "f" else -(x - rt.fmod(x, y)) // y
            ),
        ],
        domain=[(-9, 9), (1, 3)],
    ),
)
faulty(
    "complex",
    custom(
        "missing_conjugate",
        np.square,
        same,
        vjp=[lambda g, x, out: 2 * g * x],
        dtypes=["float64", "complex128"],
    ),
)
faulty(
    "derivatives",
    custom("only_for_ones", np.exp, same, vjp=[lambda g, x, out: out], dtypes=REALS),
)
faulty(
    "derivatives",
    custom(
        "cumsum_only_for_ones",
        np.cumsum,
        same,
        vjp=[lambda g, x, out: g * np.arange(x.shape[0], 0, -1, dtype=g.dtype.name)],
        dtypes=REALS,
        cases=[Case((5,))],
    ),
)
faulty(
    "derivatives",
    elementwise("only_first_order", np.sin, [lambda x, out: rt.stop_gradient(rt.cos(x))]),
)


def concat_op(name, total):
    def shape(*specs):
        width = common_size([x.shape[1] for x in specs], "the widths differ")
        return Spec((total([x.shape[0] for x in specs]), width), specs[0].dtype)

    def transpose(g, *inputs):
        bounds = itertools.accumulate([x.shape[0] for x in inputs], initial=0)
        return [g[start:stop] for start, stop in itertools.pairwise(bounds)]

    cases = [Case((2, 3), (4, 3), (5, 3))]
    return linear(name, lambda *xs: np.concatenate(xs), shape, transpose, cases=cases)


def minus_one_if_unknown(sizes):
    return sum([n if is_known(n) else -1 for n in sizes] if is_known(sizes[0]) else sizes)


sound(concat_op("own_concat", sum))
faulty("sizes", concat_op("concat_unknown_first_only", minus_one_if_unknown))
faulty("sizes", concat_op("concat_bakes_sizes", lambda ns: ns[0] + sum(map(int, ns[1:]))))

# Values, shapes and memory.
faulty("values", elementwise("wrong_value", np.expm1, reference=lambda x: np.exp(x) - 1.000001))
faulty(
    "values",
    elementwise(
        "wrong_in_float32",
        lambda x: np.sin(x) * (1.001 if x.dtype == np.float32 else 1),
        reference=np.sin,
    ),
)
faulty(
    "values",
    elementwise(
        "nothing_to_compare", lambda x: np.sqrt(x), [lambda x, out: 0.5 / out], domain=(-2, -1)
    ),
)
faulty("values", custom("wrong_dtype", np.sin, lambda x: Spec(x.shape, "float64"), dtypes=REALS))
faulty(
    "shapes",
    custom(
        "fails_when_empty",
        lambda x: x - x.max(),
        same,
        reference=lambda x: x - x.max(initial=-np.inf),
        dtypes=REALS,
        cases=[Case((5,))],
    ),
)
faulty(
    "shapes",
    custom(
        "square_shapes_only",
        np.transpose,
        same,
        dtypes=REALS,
        cases=[Case((4, 4))],
    ),
)
faulty(
    "shapes",
    custom(
        "empty_product_is_zero",
        lambda x: x.prod() * bool(x.size),
        lambda x: Spec((), x.dtype),
        reference=np.prod,
        dtypes=REALS,
    ),
)
faulty(
    "layouts",
    custom(
        "ignores_strides",
        lambda x: x.ravel("K").reshape(x.shape) * 2,
        same,
        reference=lambda x: x * 2,
        dtypes=REALS,
        cases=[Case((3, 4))],
    ),
)


def scribble(x):
    result = x * 2
    if x.size:
        ctypes.memset(x.ctypes.data, 0, x.itemsize)
    return result


faulty("layouts", custom("edits_its_input", scribble, same, reference=lambda x: x * 2))
faulty("layouts", elementwise("not_elementwise", lambda x: x - x.mean()))

# Derivatives.
faulty("derivatives", elementwise("off_by_1e_4", np.exp, [lambda x, out: 1.0001 * out]))
faulty(
    "derivatives",
    elementwise(
        "small_term_off_by_1e_4",
        lambda x, y: 100 * x + np.sin(y),
        [100, lambda x, y, out: 1.0001 * rt.cos(y)],
    ),
)
faulty(
    "derivatives",
    custom(
        "coupled_off_by_1e_4",
        lambda x: np.linalg.norm(x),
        lambda x: Spec((), x.dtype),
        vjp=[lambda g, x, out: 1.0001 * g * x / out],
        dtypes=REALS,
    ),
)


def sine_until(order):
    """A sine whose derivative of this order is off by 0.01%, while all below are right."""
    op = lambda x: 1.0001 * rt.sin(x + order * np.pi / 2)  # noqa: E731
    for k in reversed(range(order)):
        op = elementwise(
            f"wrong_at_order_{order - k}",
            lambda x, k=k: np.sin(x + k * np.pi / 2),
            [lambda x, out, slope=op: slope(x)],
        )
    return op


for order in (2, 3, 4):
    faulty("derivatives", sine_until(order))
faulty(
    "derivatives",
    elementwise("wrong_for_negatives", lambda x: x**3, [lambda x, out: 3 * x * rt.abs(x)]),
)
faulty(
    "derivatives",
    elementwise("swapped_partials", np.arctan2, [lambda x, y, out: -x / (x * x + y * y)] * 2),
)
faulty(
    "derivatives",
    elementwise(
        "forgets_its_attribute",
        lambda x, rate: np.exp(rate * x),
        [lambda x, out, rate: out],
        attrs={"rate": 1.0},
        cases=[Case(rate=1.0), Case(rate=0.5)],
    ),
)
faulty(
    "adjoint",
    custom(
        "modes_disagree",
        lambda x: np.roll(x, 1),
        same,
        jvp=[lambda t, x, out: rt.concat([t[-1:], t[:-1]])],
        vjp=[lambda g, x, out: rt.concat([g[-1:], g[:-1]])],
        dtypes=REALS,
        cases=[Case((5,))],
    ),
)
faulty(
    "subsets",
    custom(
        "needs_every_gradient",
        np.multiply,
        same,
        vjp=lambda g, wanted, x, y, out: [g * y, g * x if wanted[0] else g],
        dtypes=REALS,
        cases=[Case((4,), (4,))],
    ),
)
faulty(
    "subsets",
    custom(
        "needs_every_cotangent",
        lambda x: (np.sin(x), np.cos(x)),
        pair,
        vjp=[lambda g, x, out: g[0] * out[1] - g[1] * out[0]],
        dtypes=REALS,
    ),
)

# Special points.
faulty(
    "special",
    elementwise(
        "sinc_at_zero",
        lambda x: np.sinc(x / np.pi),
        [lambda x, out: (rt.cos(x) - out) / x],
    ),
)
faulty(
    "special",
    elementwise(
        "nan_at_ties",
        np.maximum,
        [lambda x, y, out: (out - y) / (x - y), lambda x, y, out: (out - x) / (y - x)],
    ),
)
faulty("kinks", elementwise("wrong_at_kink", np.fabs, [lambda x, out: rt.sign(x)], kinks=[(0, 1)]))
faulty(
    "tails",
    elementwise("tanh_cancels", np.tanh, [lambda x, out: 1 - out * out], domain=(-30, 30)),
)
faulty(
    "tails",
    elementwise(
        "softplus_cancels",
        lambda x: np.log(1 + np.exp(x)),
        [lambda x, out: rt.nn.sigmoid(x)],
        reference=lambda x: np.logaddexp(0, x),
        domain=(-50, 50),
    ),
)

# Closure.
dead_end = elementwise("dead_end", np.cos)
faulty("closure", elementwise("emits_a_dead_end", np.sin, [lambda x, out: dead_end(x)]))
doubling = elementwise(
    "doubles_each_order",
    np.exp,
    [lambda x, out: 0.5 * (doubling(x + 0.25) * np.exp(-0.25) + doubling(x - 0.25) * np.exp(0.25))],
)
faulty("closure", doubling)

# Transforms.
faulty(
    "vmap",
    custom(
        "mixes_the_batch",
        lambda x: x - x.mean(),
        same,
        batch="leading",
        dtypes=REALS,
        cases=[Case((4,))],
    ),
)
running_sum = custom(
    "batches_only_once",
    lambda x, axis: np.cumsum(x, axis),
    lambda x, axis: x,
    batch=lambda batched, x, axis: running_sum(x, axis=1),
    dtypes=REALS,
    cases=[Case((4,), axis=0)],
)
faulty("vmap", running_sum)
faulty(
    "decomposition",
    composite("kernel_differs", lambda x: x * rt.tanh(x), kernel=lambda x: x * np.tanh(x) * 1.001),
)
faulty(
    "decomposition",
    composite("rule_differs", rt.sin, vjp=[lambda g, x, out: g * rt.cos(x) * 1.01], dtypes=REALS),
)
faulty(
    "compiled",
    elementwise("false_trait", np.subtract, [1, -1], arithmetic="+"),
)

sound(elementwise("plain_sine", np.sin, [lambda x, out: rt.cos(x)]))
sound(elementwise("kinked", np.fabs, [lambda x, out: rt.sign(x)], kinks=[(0, 0)]))
sound(elementwise("steep", lambda x: np.sin(40 * x), [lambda x, out: 40 * rt.cos(40 * x)]))
sound(elementwise("tiny", lambda x: 1e-12 * np.exp(x), [lambda x, out: out]))
sound(elementwise("offset", lambda x: 1e4 + np.sin(x), [lambda x, out: rt.cos(x)]))
sound(elementwise("with_poles", np.tan, [lambda x, out: 1 + out * out], domain=(-5, 5)))
sound(elementwise("root", np.sqrt, [lambda x, out: 0.5 / out], domain=(0, 1e6)))
sound(elementwise("logarithm", np.log, [lambda x, out: 1 / x], domain=(0, np.inf)))
sound(elementwise("steps", np.floor, [0]))
sound(elementwise("two_results", np.modf, [lambda x, out: (1, 0)]))
sound(composite("no_reference", lambda x, y: rt.exp(x) * rt.sum(y)))
sound(
    custom(
        "sine_and_cosine",
        lambda x: (np.sin(x), np.cos(x)),
        pair,
        jvp=[lambda t, x, out: (t * out[1], -t * out[0])],
        dtypes=REALS,
    )
)

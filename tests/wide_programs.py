"""Random programs over more of the library: any smooth op, kinks, indexing, and exact integers."""

import numpy as np
from random_programs import RandomProgram, _movement

INTEGERS = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64")


def _smooth(draw):
    return draw.choice(
        [
            "xp.expm1(xp.sin(a))",
            "xp.asinh(a)",
            "xp.sinh(xp.cos(a)) + xp.cosh(xp.sin(b))",
            "xp.tan(xp.sin(a))",
            "xp.asin(xp.sin(a) / 2) * xp.acos(xp.cos(b) / 3)",
            "xp.atanh(xp.sin(a) / 2) + xp.acosh(3 + xp.cos(b))",
            "xp.log(2 + xp.cos(a)) + xp.log2(3 + xp.sin(b))",
            "(2 + xp.sin(a)) ** xp.cos(b)",
            "2 ** xp.sin(a)",
            f"xp.sin(a) ** {draw.choice([0, 1, 2, 3, 5])}",
            f"(2 + xp.sin(a)) ** {draw.choice([-2, -1, -0.5, 0.5, 1.5])}",
            "xp.reciprocal(2 + xp.cos(a))",
            "xp.square(a) - a * b",
            "xp.hypot(a, 2 + xp.sin(b))",
            "xp.atan2(a, 2 + xp.sin(b))",
            "xp.logaddexp(xp.sin(a), xp.cos(b))",
            "a - a",
            "0 * a + 1 * b",
            "xp.ones_like(a) * b",
            "xp.full_like(a, 0.25) / (2 + xp.sin(b))",
        ]
    )


def _along_an_axis(draw):
    axis, keep = draw.choice([0, 0, 1, -1, -1]), draw.random() < 0.5
    return draw.choice(
        [
            f"xp.cumulative_sum(a, axis={axis}) / a.shape[{axis}]",
            f"xp.cumulative_prod(1 + xp.sin(a) / (2 * a.shape[{axis}]), axis={axis})",
            f"xp.prod(1 + xp.sin(a) / (2 * a.shape[{axis}]), axis={axis}, keepdims={keep})",
            f"xp.var(a, axis={axis}, keepdims={keep})",
            f"xp.diff(a, axis={axis})",
            f"xp.vecdot(a, b, axis={-1 - abs(axis)}) / a.shape[{-1 - abs(axis)}]",
            "xp.vecdot(a, b, axis=-1) / a.shape[-1]",
            f"xp.exp(xp.sin(a)) / xp.sum(xp.exp(xp.sin(a)), axis={axis}, keepdims=True)",
            "xp.einsum('ij,ij->i', a, b) / a.shape[1]",
            "xp.einsum('ij,ik->jk', a, b) / a.shape[0]",
            "xp.einsum('ijk,ik->ji', a, b) / a.shape[2]",
            "xp.tensordot(a, b, axes=1) / b.shape[0]",
            "xp.outer(a, b)",
        ]
    )


def _rearranging(draw):
    axis = draw.choice([0, 1, -1])
    return draw.choice(
        [
            f"xp.roll(a, {draw.choice([-3, 1, 2])}, axis={axis})",
            f"xp.flip(a, axis={axis})",
            f"xp.take(a, xp.asarray([0, -1, 0]), axis={axis})",
            "a[xp.arange(a.shape[0]) // 2]",
            "a[..., [0, 0, -1]]",
            "assigned(a, np.s_[..., [-1]], b[..., :1])",
            f"xp.repeat(a, 2, axis={axis})",
            "xp.tile(a, (1, 2))",
            f"xp.moveaxis(a, {axis}, 0)",
            f"xp.tril(a, k={draw.choice([-1, 0, 2])})",
            "xp.triu(a)",
            "xp.pad(a, 1)",
            "xp.diagonal(a)",
            "xp.unstack(a[..., :2], axis=-1)[-1]",
        ]
    )


def _kink(draw):
    axis, keep = draw.choice([0, 1, -1]), draw.random() < 0.5
    return draw.choice(
        [
            f"xp.max(a, axis={axis}, keepdims={keep})",
            f"xp.min(a, axis={axis}, keepdims={keep})",
            f"xp.sort(a, axis={axis})",
            "xp.minimum(a, b + 0.0123)",
            "xp.clip(a, -0.432, 0.543)",
            "xp.where((a > 0.123) & (b < 0.321), a, b * c)",
            "xp.where(xp.any(a > 0.876, axis=-1, keepdims=True), a, -a)",
            "xp.astype(a > 0.123, a.dtype) * b",
            "xp.where(a > 0.123, xp.log(xp.abs(a) + 0.5), b)",
        ]
    )


def _exact(draw):
    axis, dtype = draw.choice([0, 1, -1]), draw.choice(INTEGERS)
    sign = draw.choice(["+", "-", "*", "&", "|", "^", "<", "==", ">="])
    reduction = draw.choice(["sum", "prod", "max", "min", "argmax", "argmin", "any", "all"])
    return draw.choice(
        [f"a {sign} b", f"a {sign} {draw.choice([0, 1, 3, 100, True])}"] * 2
        + [f"xp.{reduction}(a, axis={draw.choice([axis, None])})"] * 3
        + ["a // (b | 1)", "a % (b | 1)", "a // 3", "a % 7", "a << (b & 3)", "a >> (b & 3)"]
        + ["~a", "-a", "abs(a)", "xp.sign(a)", "a ** 3", "a * b + c", "a @ b", "a.mT @ b"]
        + ["xp.where(a > b, a, c)", "xp.maximum(a, b)", "xp.minimum(a, b)"]
        + [f"xp.astype(a, xp.{dtype})", f"xp.count_nonzero(a, axis={axis})"]
        + [f"xp.{name}(a, axis={axis})" for name in ("cumulative_sum", "sort")]
        + [f"xp.argsort(a, axis={axis}, stable=True)"]
        + [f"xp.take_along_axis(a, xp.astype(b, xp.int64) % a.shape[{axis}], axis={axis})"]
    )


def _is_standard(expression, a):
    """NumPy also takes an axis of a 0-d array, and the triangle of a vector."""
    return a.ndim >= (2 if "xp.tri" in expression else "axis" in expression)


class WideProgram(RandomProgram):
    def accepts(self, expression, a, result):
        return _is_standard(expression, a) and super().accepts(expression, a, result)

    def kinds(self, smooth):
        kinds = [*super().kinds(smooth), _smooth, _smooth, _along_an_axis, _rearranging]
        return kinds if smooth else [*kinds, _kink]


class IntegerProgram(RandomProgram):
    """Its inputs have mixed dtypes, and its results are exact."""

    def kinds(self, smooth):
        return [_exact, _exact, _exact, _movement, _rearranging]

    def accepts(self, expression, a, result):
        return _is_standard(expression, a) and result.dtype.name in INTEGERS

    def inputs(self, rows, dtype=None):
        dtypes = np.random.default_rng(self.seed).choice(INTEGERS, len(self.shapes))
        values = [np.int64(x * 50) for x in super().inputs(rows)]
        return [np.asarray(x > 0 if d == "bool" else x).astype(d) for x, d in zip(values, dtypes)]


class Analytic:
    """NumPy, with what would conjugate or refuse a complex number continued from the real line."""

    def __getattr__(self, name):
        return getattr(np, name)

    def abs(self, a):
        return a * np.sign(np.real(a))

    def hypot(self, a, b):
        return np.sqrt(a * a + b * b)

    def atan2(self, a, positive):
        return np.atan(a / positive)

    def logaddexp(self, a, b):
        return np.log(np.exp(a) + np.exp(b))

    def var(self, a, axis, keepdims):
        deviation = a - np.mean(a, axis, keepdims=True)
        return np.mean(deviation * deviation, axis, keepdims=keepdims)

    def vecdot(self, a, b, axis):
        return np.vecdot(np.conj(a), b, axis=axis)

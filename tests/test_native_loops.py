"""The built-in loops, called through the kernel ABI on every instruction set that the CPU has."""

import ctypes
import importlib.util
import pkgutil
import re
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from runtime.core.loop import INSTRUCTION_SET, INSTRUCTION_SETS
from runtime_plugins import native

ROOT = Path(__file__).parent.parent
LEVELS = range(INSTRUCTION_SETS.index(INSTRUCTION_SET) + 1)
LETTERS = "?bBhHiIlLeEfdFD"
LOOP = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int64, *[ctypes.c_void_p] * 2)
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 1e-40, 5e-324, 1e30, -1e30, np.inf, -np.inf, np.nan]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


class Kernel(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("signature", ctypes.c_char_p),
        ("loops", ctypes.c_void_p * 3),
        ("expression", ctypes.c_char_p),
    )

    def run(self, *operands, level=LEVELS[-1], attributes=(1.0, 2.0, 3.0, 4.0, 5.0)):
        address = next(self.loops[i] for i in range(level, -1, -1) if self.loops[i])
        data = np.array([x.ctypes.data for x in operands], np.uintp)
        strides, context = np.array([x.strides[0] for x in operands]), np.array(attributes)
        count = len(operands[0])
        return LOOP(address)(data.ctypes.data, count, strides.ctypes.data, context.ctypes.data)

    def __call__(self, *inputs, **options):
        out = np.empty(len(inputs[0]), dtype(self.signature.decode()[-1]))
        assert self.run(*inputs, out, **options) == 0
        return out


class Table(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_uint32),
        ("abi_version", ctypes.c_uint32),
        ("count", ctypes.c_uint32),
        ("kernels", ctypes.POINTER(Kernel)),
    )


def dtype(letter):
    return np.dtype(ml_dtypes.bfloat16 if letter == "E" else letter)


def kernels_in(library, name):
    table = Table.in_dll(ctypes.CDLL(library), f"rt_kernels_{name}")
    return {kernel.signature.decode(): kernel for kernel in table.kernels[: table.count]}


def library(module):
    return importlib.util.find_spec(f"{native.__name__}.{module}").origin


OPS = {
    name: kernels_in(library(module.name), name)
    for module in pkgutil.iter_modules(native.__path__)
    for source in (ROOT / "plugins/native").glob(f"{module.name}.c")
    for name in re.findall(r"^RT_[A-Z_]+\((\w+), RT_", source.read_text(), re.MULTILINE)
}
CASTS = kernels_in(library("casts"), "cast")


def assert_same(got, want):
    """Equal, down to the sign of zero. Which NaN it is does not count."""
    np.testing.assert_array_equal(got, want, strict=True)
    if got.dtype.kind == "f":
        known = ~np.isnan(want)
        np.testing.assert_array_equal(np.signbit(got[known]), np.signbit(want[known]))


def samples(letter, count, rng):
    if letter not in "fd":
        return rng.integers(letter != "?", 2 if letter == "?" else 100, count).astype(letter)
    values = rng.normal(size=count) * 3
    values[-40:] = rng.choice(SPECIAL, 40)
    return values.astype(letter)


@pytest.mark.parametrize("name", OPS)
def test_every_path_gives_the_bits_of_the_plain_strided_loop(name):
    rng = np.random.default_rng(0)
    for signature, kernel in OPS[name].items():
        dense = [samples(letter, 1143, rng) for letter in signature[:-3]]
        for repeated in range(2 ** len(dense)):
            inputs = [
                np.broadcast_to(x[5], x.shape) if repeated >> i & 1 else x
                for i, x in enumerate(dense)
            ]
            want = kernel(*[np.repeat(x, 2)[::2] for x in inputs], level=0)
            for level in LEVELS:
                assert_same(kernel(*inputs, level=level), want)
                assert_same(kernel(*[x[3:10] for x in inputs], level=level), want[3:10])


@pytest.mark.parametrize("name", OPS)
def test_the_output_may_be_an_input(name):
    rng = np.random.default_rng(1)
    for signature, kernel in OPS[name].items():
        inputs = [samples(letter, 1143, rng) for letter in signature[:-3]]
        want = kernel(*inputs)
        for i in range(len(inputs)):
            if inputs[i].dtype == want.dtype:
                copies = [x.copy() for x in inputs]
                assert kernel.run(*copies, copies[i]) == 0
                assert_same(copies[i], want)


def reduce(kernel, values, level):
    total = values[:1].copy()
    repeated = np.lib.stride_tricks.as_strided(total, (len(values) - 1,), (0,))
    assert kernel.run(repeated, values[1:], repeated, level=level) == 0
    return total[0]


@pytest.mark.parametrize("name", ["add", "maximum", "minimum", "logical_xor", "bitwise_xor"])
def test_a_reduction_takes_each_element_once(name):
    rng = np.random.default_rng(2)
    for signature, kernel in OPS[name].items():
        for count in [*range(1, 140), 1023, 4097]:
            values = (rng.integers(-100, 100, count) * rng.integers(0, 2, count)).astype(
                signature[0]
            )
            want = getattr(np, name).reduce(values, dtype=values.dtype)
            assert [reduce(kernel, values, level) for level in LEVELS] == [want] * len(LEVELS)


def test_a_float_sum_is_the_same_on_every_instruction_set():
    values = np.random.default_rng(3).normal(size=3001).astype("f")
    assert len({reduce(OPS["add"]["ff->f"], values, level) for level in LEVELS}) == 1


@pytest.mark.parametrize("name", ["maximum", "minimum"])
def test_a_nan_in_any_lane_wins_a_reduction(name):
    for position in range(200):
        values = np.arange(200, dtype="f")
        values[position] = np.nan
        assert np.isnan(reduce(OPS[name]["ff->f"], values, LEVELS[-1]))


@pytest.mark.parametrize("source", LETTERS)
def test_casts_agree_with_numpy(source):
    values = np.r_[np.random.default_rng(4).integers(0, 1000, 200) / 8, 0, 1].astype(dtype(source))
    if source in "FD":
        values += 1j * values[::-1]
    for target in LETTERS:
        want = (values if target in "?FD" else values.real).astype(dtype(target))
        for level in LEVELS:
            cast = CASTS[f"{source}->{target}"]
            assert_same(cast(values, level=level), want)
            assert_same(cast(values[::-3], level=level), want[::-3])


@pytest.mark.parametrize("half", "eE")
@pytest.mark.parametrize("wide", "fd")
def test_halves_widen_exactly_and_round_to_nearest_even(half, wide):
    codes = np.arange(2**16, dtype="H")
    values = CASTS[f"{half}->{wide}"](codes)
    assert_same(values, codes.view(dtype(half)).astype(wide))
    narrow = CASTS[f"{wide}->{half}"]
    assert np.isnan(narrow(values[np.isnan(values)]).astype("f")).all()

    codes = codes[: np.argmax(np.isinf(values))]
    below = values[codes]
    gaps = np.diff(below)
    middle = below + np.r_[gaps, gaps[-1]] / 2
    for sign, bit in [(1, 0), (-1, 0x8000)]:
        assert_same(narrow(sign * np.nextafter(middle, 0)).view("H"), codes | bit)
        assert_same(narrow(sign * middle).view("H"), (codes + codes % 2) | bit)
        assert_same(narrow(sign * np.nextafter(middle, np.inf)).view("H"), (codes + 1) | bit)


def test_a_long_integer_is_rounded_to_a_half_only_once():
    just_past_a_tie = np.array([2**60 + 2**52 + 1, -(2**60) - 2**52 - 1])
    assert CASTS["l->E"](just_past_a_tie).astype("d").tolist() == [2**60 + 2**53, -(2**60) - 2**53]


@pytest.mark.parametrize("target", "bBhHiIlL")
def test_floats_saturate_as_integers(target):
    low, high = np.iinfo(target).min, np.iinfo(target).max
    for source in "fd":
        values = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, high + 1.0, -0.9, 7.9] * 9, source)
        assert (
            CASTS[f"{source}->{target}"](values).tolist()
            == [0, high, low, high, low, high, 0, 7] * 9
        )


@pytest.mark.parametrize("compiler", [["cc", "-xc"], ["c++", "-xc++"]], ids=["C", "C++"])
def test_an_outsider_can_use_attributes_and_statuses(compiler, tmp_path):
    if shutil.which(compiler[0]) is None:
        pytest.skip(f"needs {compiler[0]}")
    expression = "x < 0 ? rt_fail(RT_BAD_VALUE) : rt_exp(x) * (T)attributes[1]"
    source, built = tmp_path / "outsider.c", str(tmp_path / "outsider.so")
    source.write_text(f"#include <runtime/loops.h>\nRT_UNARY(grow, RT_FLOATS, {expression})")
    flags = ["-shared", "-fPIC", "-O1", "-Wall", "-Werror", f"-I{ROOT / 'include'}"]
    subprocess.run([*compiler, *flags, source, "-o", built, "-lm"], check=True)
    kernel, x = kernels_in(built, "grow")["d->d"], np.linspace(0, 1, 50)
    assert kernel.expression.decode() == expression
    np.testing.assert_allclose(kernel(x, attributes=(0.0, 7.0)), 7 * np.exp(x), rtol=1e-15)
    assert kernel.run(x - 0.01, np.empty(50)) == 3

"""Random numbers, each a hash of a key and of its position in the result.

A generator's only state is the next key. That is a tensor, so `jit` reads and advances it at every
call, and the numbers depend neither on the number of threads nor on how a program is fused.
"""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import runtime as rt
from runtime.plugin import (
    INTEGERS,
    Case,
    DType,
    NativeLibrary,
    Op,
    Tensor,
    as_dtype,
    as_tensor,
    assign,
    broadcast_shapes,
    composite,
    elementwise,
    has_value,
    hookimpl,
    ops_in,
    replayed,
    require,
    snapshot,
)

from .axes import as_shape, as_size, from_end
from .datatypes import iinfo
from .expecting import expect, expect_broadcast, expect_shape
from .ranges import from_positions
from .references import from_scipy

__all__ = ["Generator", "default_rng", "seed"]

Shape = tuple[Any, ...]
_native = NativeLibrary("runtime_plugins.native.random")
_advancing = threading.Lock()  # so that two threads never get one key
os.register_at_fork(
    before=_advancing.acquire, after_in_parent=_advancing.release, after_in_child=_advancing.release
)
_PRECISION = {"float64": 53, "float32": 24, "float16": 11, "bfloat16": 8}
_RANGES = {d: (iinfo(d).min, iinfo(d).max) for d in INTEGERS} | {as_dtype(bool): (0, 1)}


def _threefry(key: Any, counter: Any) -> Any:
    """The reference for the native hash, on arrays."""
    key, counter = np.broadcast_arrays(key, counter)
    low, high, a, b = (
        np.atleast_1d(x).astype("u4") for x in (key, key >> 32, counter, counter >> 32)
    )
    keys = [low, high, low ^ high ^ np.uint32(0x1BD11BDA)]
    a, b = a + low, b + high
    for group in range(1, 6):
        for turn in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            a = a + b
            b = (b << turn | b >> 32 - turn) ^ a
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + group
    return (b.astype("u8") << 32 | a).reshape(key.shape)


def _scaled_below(word: Any, span: Any) -> int:
    """The reference for `integer_below`, on one pair of words."""
    span, attempt = (int(span) - 1) % 2**64 + 1, 0
    while (product := int(word) % 2**64 * span) % 2**64 < 2**64 % span:
        word, attempt = _threefry(word, attempt).astype("i8"), attempt + 1
    return _as_word(product >> 64)


_bits = elementwise(
    "random_bits",
    _native.bits,
    domain=(-(2**62), 2**62),
    reference=lambda key, position: _threefry(key, position).astype("i8"),
    doc="The 64 bits at position y in the stream of the key x, by Threefry-2x32.",
)
_uniform = elementwise(
    "random_uniform",
    _native.uniform,
    attrs={"levels": 2.0**53},
    domain=(-(2**62), 2**62),
    reference=lambda x, y, levels: np.floor((_threefry(x, y) >> 11) * 2.0**-53 * levels) / levels,
    cases=[Case(levels=2.0**53), Case(levels=2.0**24)],
    doc="`random_bits` as a multiple of 1 / levels in [0, 1).",
)
_normal = elementwise(
    "random_normal",
    _native.normal,
    domain=(-(2**62), 2**62),
    reference=lambda x, y: from_scipy("ndtri")((_threefry(x, y) >> 11 | 1) * 2.0**-53),
    doc="`random_bits` as a standard normal number.",
)
_integer_below = elementwise(
    "integer_below",
    _native.integer_below,
    domain=[(-(2**62), 2**62), (1, 1000)],
    reference=np.vectorize(_scaled_below, ["i8"]),
    doc="The random bits x as an unbiased integer from 0 to y - 1; y is unsigned, 0 for 2**64.",
)


_order = composite(
    "random_order",
    lambda words: rt.argsort(words),
    reference=lambda words: words.argsort(-1, "stable"),
    cases=[Case((300,)), Case((2, 5))],
    doc="The indices that sort x.",
)


def _shape(name: str, size: Any, *parameters: Any) -> Shape:
    """The shape of a draw: `size`, to which the parameters must broadcast, or else theirs."""
    tensors = [x for x in parameters if isinstance(x, Tensor)]
    if size is None:
        return broadcast_shapes(*[x.shape for x in tensors])
    shape = as_shape(name, size)
    for n in shape:
        require(n >= 0, "{}: sizes cannot be negative, got {}", name, shape)
    for x in tensors:
        expect_broadcast(name, "a parameter", x, shape)
    return shape


def _floating(name: str, dtype: Any) -> DType:
    dtype = as_dtype(dtype or rt.float64)
    if dtype.kind != "f":
        raise TypeError(f"{name}: expected a real floating dtype, got {dtype}")
    return dtype


def _parameter(x: Any, dtype: DType) -> Any:
    return x if type(x) in (int, float) else rt.astype(x, dtype, copy=False)


def _as_word(x: Any) -> Any:
    """An integer modulo 2**64."""
    return (x + 2**63) % 2**64 - 2**63 if type(x) is int else x.astype(rt.int64, copy=False)


def _bound(x: Any) -> Any:
    if isinstance(x, (int, np.integer)):
        return int(x)
    x = as_tensor(x)
    if x.dtype.kind not in "iub":
        raise TypeError(f"integers: the bounds must be integers, got {x.dtype}")
    return x


def _drawn(
    rule: Callable[[Tensor, Tensor], Tensor], key: Tensor, shape: Shape, device: Any
) -> Tensor:
    """`rule(key, positions)` for the start of a key's stream."""
    key = key.to_device(device or key.device)
    result = from_positions(partial(rule, key), math.prod(shape), rt.int64, key.device)
    return result if len(shape) == 1 else rt.ops.reshape(result, shape=shape)


@replayed
def _words(key: Tensor, size: Any, device: Any) -> Tensor:
    return _drawn(_bits, key, _shape("bits", size), device)


@replayed
def _permuted(key: Tensor, count: Any, device: Any) -> Tensor:
    # A key's hash is one to one, so there are no ties to bias the order.
    return _order(_words(key, count, device))


@replayed
def _reals(key: Tensor, name: str, size: Any, dtype: Any, device: Any, *ends: Any) -> Tensor:
    """What the method `name` draws. For "uniform" and "normal", `ends` are their two parameters."""
    dtype, is_normal = _floating(name, dtype), name.endswith("normal")
    ends = tuple([_parameter(x, dtype) for x in ends])
    draw = _normal if is_normal else partial(_uniform, levels=2.0 ** _PRECISION[dtype.name])

    def standard(key: Tensor, positions: Tensor) -> Tensor:
        return draw(key, positions).astype(dtype, copy=False)

    result = _drawn(standard, key, _shape(name, size, *ends), device)
    if ends:
        result *= ends[1] if is_normal else ends[1] - ends[0]
        result += ends[0]
    return result


@replayed
def _integers(key: Tensor, low: Any, last: Any, size: Any, dtype: DType, device: Any) -> Tensor:
    bits, low = _words(key, _shape("integers", size, low, last), device), _as_word(low)
    result = _integer_below(bits, _as_word(_as_word(last) - low + 1))
    result += low
    return result.astype(dtype, copy=False)


@replayed
def _sampled(
    key: Tensor, population: Tensor | None, count: Any, axis: int, size: Any, replace: bool
) -> Tensor:
    """`choice` without probabilities."""
    shape, device = (
        _sample_shape(size, count, replace),
        population is not None and population.device,
    )
    if replace:
        return _chosen(population, _integer_below(_words(key, shape, device), count), axis)
    chosen = _permuted(key, count, device)[: math.prod(shape)]
    return _chosen(population, rt.reshape(chosen, shape), axis)


def _sample_shape(size: Any, count: Any, replace: bool) -> Shape:
    wanted = math.prod(shape := _shape("choice", size))
    message = "choice: cannot draw {} from {} element(s)"
    require((count > 0) | (wanted == 0) if replace else count >= wanted, message, wanted, count)
    return shape


def _chosen(population: Tensor | None, places: Tensor, axis: int) -> Tensor:
    return places if population is None else rt.take(population, places, axis)


class Generator:
    """A stream of random tensors, with the methods of `numpy.random.Generator`.

    `state` is the key of the next draw. To save and restore a stream, read and set it.
    """

    def __init__(self, seed: Any = None, *, device: Any = None) -> None:
        self._key = rt.asarray(_first_key(seed), device=device)
        if seed is None and not has_value(self._key):  # entropy read now would become a constant
            self.state = _words(_entropy._next_key(), (), None)

    @property
    def state(self) -> Tensor:
        return snapshot(self._key)

    @state.setter
    def state(self, key: Any) -> None:
        key = rt.asarray(key, device=self._key.device)
        if key.ndim or key.dtype is not rt.int64:
            raise ValueError(f"a generator's state is one int64, got {key.shape} {key.dtype}")
        assign(self._key, key)

    def _next_key(self) -> Tensor:
        with _advancing:
            key = snapshot(self._key)
            assign(self._key, key + 1)
        return key

    def random(self, size: Any = None, dtype: Any = None, *, device: Any = None) -> Tensor:
        """Uniform numbers in [0, 1)."""
        return _reals(self._next_key(), "random", size, dtype, device)

    def standard_normal(self, size: Any = None, dtype: Any = None, *, device: Any = None) -> Tensor:
        """Normal numbers with mean 0 and standard deviation 1."""
        return _reals(self._next_key(), "standard_normal", size, dtype, device)

    def uniform(
        self,
        low: Any = 0.0,
        high: Any = 1.0,
        size: Any = None,
        dtype: Any = None,
        *,
        device: Any = None,
    ) -> Tensor:
        """Uniform numbers from `low` to `high`, which are differentiable."""
        return _reals(self._next_key(), "uniform", size, dtype, device, low, high)

    def normal(
        self,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: Any = None,
        dtype: Any = None,
        *,
        device: Any = None,
    ) -> Tensor:
        """Normal numbers with mean `loc` and standard deviation `scale`, both differentiable."""
        scale = scale if type(scale) in (int, float) else as_tensor(scale)
        expect(scale >= 0, "normal: scale must not be negative or NaN")
        return _reals(self._next_key(), "normal", size, dtype, device, loc, scale)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = None,
        endpoint: bool = False,
        *,
        device: Any = None,
    ) -> Tensor:
        """Integers from `low` to below `high`, or with `endpoint` up to it; by default from 0."""
        dtype = as_dtype(dtype or rt.int64)
        if dtype.kind not in "iub":
            raise TypeError(f"integers: expected an integer dtype, got {dtype}")
        low, high = (0, _bound(low)) if high is None else (_bound(low), _bound(high))
        expect(low <= high if endpoint else low < high, "integers: there is none from low to high")
        last = high if endpoint else high - 1
        lowest, highest = _RANGES[dtype]
        for bound in (low, last):
            bound = bound if type(bound) is int else bound.astype(rt.float64)
            expect(
                (bound >= lowest) & (bound <= highest),
                f"integers: the bounds are out of range for {dtype.name}",
            )
        return _integers(self._next_key(), low, last, size, dtype, device)

    def permutation(self, x: Any, axis: int = 0) -> Tensor:
        """`x` shuffled along `axis`; for an integer, `arange(x)` shuffled."""
        population, count = _population("permutation", x, axis)
        if population is None:
            return _permuted(self._next_key(), count, None)
        return rt.take(population, _permuted(self._next_key(), count, population.device), axis)

    def shuffle(self, x: Tensor, axis: int = 0) -> None:
        """Give `x` the value `permutation(x, axis)`."""
        if not isinstance(x, Tensor) or not x.ndim:
            raise TypeError(f"shuffle: expected a tensor with at least one axis, got {x!r:.60}")
        assign(x, self.permutation(x, axis))

    def choice(
        self, a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0
    ) -> Tensor:
        """Samples of `a` along `axis`, or of `arange(a)`: uniform, or with probabilities `p`."""
        population, count = _population("choice", a, axis)
        if p is None:
            return _sampled(self._next_key(), population, count, axis, size, replace)
        shape = _sample_shape(size, count, replace)
        chosen = self._weighted(_probabilities(p, count), math.prod(shape), replace)
        return _chosen(population, rt.reshape(chosen, shape), axis)

    def _weighted(self, p: Tensor, wanted: Any, replace: bool) -> Tensor:
        if replace:
            totals = rt.cumulative_sum(p)
            return rt.searchsorted(
                totals / totals[-1], self.random(wanted, device=p.device), side="right"
            )
        expect(rt.sum(p > 0) >= wanted, "choice: p has fewer nonzero entries than size asks for")
        # The order in which exponential clocks with the rates p ring (Efraimidis and Spirakis).
        times = -rt.log1p(-self.random(p.shape, device=p.device)) / p
        return rt.argsort(times, stable=False)[:wanted]

    def spawn(self, n_children: int) -> list[Generator]:
        """Generators whose streams are independent of this one and of each other."""
        children = [Generator(0, device=self._key.device) for _ in range(n_children)]
        for child in children:
            child.state = _words(self._next_key(), (), None)
        return children


def _first_key(seed: Any) -> Any:
    if seed is None:
        return np.frombuffer(os.urandom(8), np.int64)[0]
    sequence = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
    return sequence.generate_state(1, np.uint64).view(np.int64)[0]


def _population(name: str, x: Any, axis: int) -> tuple[Tensor | None, Any]:
    """What is drawn from, or None for a range; and how many elements it has."""
    if type(x) is int and x >= 0:
        return None, x
    if isinstance(x, (list, tuple, range)) or getattr(x, "shape", ()) != ():
        x = as_tensor(x)
        return x, x.shape[from_end(name, axis, x.ndim)]
    return None, _shape(name, as_size(name, x))[0]


def _probabilities(given: Any, count: Any) -> Tensor:
    given = as_tensor(given).detach()
    expect_shape("choice", "probabilities", given, (count,))
    p, tolerance = given.astype(rt.float64), 2.0 ** (-_PRECISION.get(given.dtype.name, 53) // 2 + 1)
    expect(p >= 0, "choice: p must not be negative or NaN")
    expect(abs(rt.sum(p) - 1) <= tolerance, "choice: p must sum to 1")
    return p


def default_rng(seed: Any = None, *, device: Any = None) -> Generator:
    """A generator whose numbers follow from `seed`; without one, from the system's entropy.

    They are not NumPy's numbers. A compiled function that uses it draws anew at every call.
    """
    return seed if isinstance(seed, Generator) else Generator(seed, device=device)


shared, _entropy = Generator(), Generator()


def seed(seed: Any = None) -> None:
    """Restart the generator that `rt.nn.dropout` uses when it is given none."""
    shared.state = _first_key(seed)


@hookimpl
def runtime_ops() -> list[Op]:
    return ops_in(globals())

"""The namespace against the standard's reference, `array_api_strict`, on drawn inputs."""

import itertools

import array_api_strict as strict
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import runtime as rt

DTYPES = list(strict.__array_namespace_info__().dtypes())
# x is any array, y is like it, a is one of its axes, n a small integer, and flag a bool.
CALLS = """
xp.concat([x, y], axis=a); xp.stack([x, y], axis=a); xp.unstack(x, axis=a); xp.flip(x, axis=a)
xp.roll(x, n, axis=a); xp.moveaxis(x, a, 0); xp.expand_dims(x, axis=a); xp.reshape(x, (-1,))
xp.repeat(x, abs(n), axis=a); xp.tile(x, (abs(n), 2)); xp.tril(x, k=n); xp.triu(x, k=n)
xp.full_like(x, flag); xp.eye(3, abs(n), k=n, dtype=x.dtype); xp.broadcast_arrays(x, y[:1, ...])
xp.sum(x, axis=a, keepdims=flag); xp.prod(x, axis=a); xp.max(x, axis=a, keepdims=flag); xp.min(x)
xp.mean(x, axis=a); xp.var(x, axis=a, keepdims=flag); xp.std(x, correction=0.5); xp.any(x, axis=a)
xp.all(x, keepdims=flag); xp.cumulative_sum(x, axis=a, include_initial=flag); xp.nonzero(x)
xp.cumulative_prod(x, axis=a, include_initial=flag); xp.diff(x, axis=a, n=abs(n), append=y)
xp.argmax(x, axis=a, keepdims=flag); xp.argmin(x); xp.count_nonzero(x, axis=a, keepdims=flag)
xp.sort(x, axis=a, descending=flag); xp.argsort(x, axis=a, descending=flag); xp.unique_all(x)
xp.take_along_axis(x, xp.argsort(y, axis=a), axis=a); xp.isin(x, y); x[x == y]
xp.searchsorted(xp.sort(xp.reshape(x, (-1,))), y, side='left' if flag else 'right')
xp.where(x == y, x, y); x + y; x * y; xp.maximum(x, y); xp.abs(x); xp.sign(x); x < y
"""


@st.composite
def variables(draw):
    shape = draw(arrays.array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=4))
    dtype = draw(st.sampled_from(DTYPES))
    x, y = (draw(arrays.arrays("int8", shape, elements=st.integers(-3, 3))) for _ in range(2))
    axis, n = draw(st.integers(-len(shape), len(shape) - 1)), draw(st.integers(-3, 3))
    x, y = (z.astype(dtype) for z in ((abs(x), abs(y)) if dtype[0] == "u" else (x, y)))
    return {"x": x, "y": y}, {"a": axis, "n": n, "flag": draw(st.booleans())}


def evaluated(call, xp, data, constants):
    result = eval(call, {"xp": xp, **constants, **{k: xp.asarray(x) for k, x in data.items()}})
    return [np.from_dlpack(x) for x in (result if isinstance(result, (tuple, list)) else [result])]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=100, deadline=None, derandomize=True)
@given(variables())
def test_what_the_reference_accepts_gives_the_same(drawn):
    compared = 0
    for call in CALLS.strip().replace("\n", "; ").split("; "):
        try:
            expected = evaluated(call, strict, *drawn)
        except (TypeError, ValueError, IndexError):
            continue
        for ours, theirs in zip(evaluated(call, rt, *drawn), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-5, 1e-6, err_msg=call, strict=True)
        compared += 1
    assert compared > 10


def test_every_name_of_the_standard_is_there():
    own = {"Device", "ArrayAPIStrictFlags", "__version__"}
    names = {name for name in strict.__all__ if "array_api_strict" not in name} - own
    assert not {name for name in names if not hasattr(rt, name)}
    assert rt.ones(1).__array_namespace__(api_version="2025.12") is rt


def test_dtype_functions_agree_with_numpy():
    for a, b in itertools.product([*DTYPES, "float16"], repeat=2):
        ours = getattr(rt, a), getattr(rt, b)
        assert rt.result_type(*ours) == np.result_type(a, b)
        assert rt.result_type(ours[0], 1.0) == np.result_type(np.dtype(a), 1.0)
        assert rt.can_cast(*ours) == np.can_cast(a, b)
    for name in set(DTYPES) - {"bool"}:
        info = "iinfo" if "int" in name else "finfo"
        ours, theirs = getattr(rt, info)(name), getattr(np, info)(name)
        assert ours == tuple(getattr(theirs, field) for field in ours._fields)
    assert rt.asarray(rt.finfo(rt.bfloat16).max, rt.bfloat16).item() == 2.0**128 - 2.0**120

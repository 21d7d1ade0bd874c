"""The functions that are not elementwise, against NumPy: eager, replayed and compiled."""

import numpy as np
import pytest

import runtime as rt

RNG = np.random.default_rng(0)
DATA = {
    "v": RNG.normal(size=7),
    "m": RNG.normal(size=(4, 5)),
    "t": RNG.normal(size=(2, 3, 4)),
    "s": np.asarray(1.5),
    "n": np.array([[1.0, np.nan, 3.0], [np.nan] * 3, [-np.inf, 2.0, np.inf]]),
    "z": RNG.normal(size=(3, 4)) + 1j * RNG.normal(size=(3, 4)),
    "i": np.array([3, 0, 3, 1, 1, 2, 3]),
    "k": RNG.integers(-9, 9, (4, 5)).astype(np.int8),
    "b": RNG.random((4, 5)) < 0.5,
    "e": np.zeros((0, 3)),
}
TRACEABLE = """
xp.zeros((2, 3)); xp.ones(3, 'int8'); xp.full((2, 2), 1.5); xp.full_like(k, 3); xp.zeros_like(z)
xp.full((2, 7), v); xp.eye(3); xp.eye(3, 5, 1); xp.eye(4, 2, -3); xp.eye(2, 2, 5); xp.identity(0)
xp.arange(5); xp.arange(9, 0, -2); xp.arange(0.5, 2, 0.25); xp.arange(3, 1); xp.arange(v.size)
xp.arange(3, dtype='float32'); xp.linspace(0, 10, 11); xp.linspace(1, 2, 4, False)
xp.linspace(2, 3, 1); xp.linspace(0, 1, 0); xp.linspace(v, 2, 3); xp.linspace(0, 1j, 3)
xp.logspace(0, 2, 3); xp.meshgrid(v, i); xp.meshgrid(v, i[:2], v[:3], indexing='ij')
xp.tril(t, 1); xp.triu(b, -1); xp.diag(v, -2); xp.diag(m, 1); xp.diagonal(t, -1, 2, 0)
xp.diagonal(m, 9); xp.reshape(t, (-1, 4)); t.reshape(4, 6); t.T; t.transpose(1, 0, 2); t.ravel()
t.T.flatten(); xp.squeeze(t[:1, :, :1]); xp.squeeze(t[:1], 0); xp.expand_dims(m, (0, -1))
xp.moveaxis(t, (0, 1), (-1, 0)); xp.swapaxes(t, 0, -1); xp.broadcast_arrays(m, m[:, :1], s)
xp.atleast_1d(s); xp.atleast_2d(v, m); xp.flip(t); xp.flip(t, (0, 2)); xp.fliplr(m); xp.flipud(m)
xp.roll(m, 7); xp.roll(t, (1, -5), (0, 2)); xp.roll(m, 1, (0, 1)); xp.roll(e, 2, 0)
xp.tile(m, 2); xp.tile(v, (2, 1, 3)); xp.tile(s, ()); xp.tile(m, (0, 1)); xp.repeat(m, 2)
xp.repeat(t, 3, 1); xp.repeat(m, [1, 0, 2, 3], 0); xp.pad(m, 1); xp.pad(k, ((1, 0), (2, 3)))
xp.pad(m, (1, 2), constant_values=((1, 2), (3, 4))); xp.pad(m, (9, 2), 'reflect')
xp.pad(m, 6, 'symmetric'); xp.pad(m, 6, 'wrap'); xp.pad(t, (0, 2), 'edge')
xp.pad(v[:1], 2, 'reflect'); xp.concatenate([m, k], 1); xp.concatenate([m, v], None)
xp.stack([m, m], -1); xp.hstack([v, i]); xp.hstack([m, b]); xp.vstack([v, i]); xp.append(m, v)
xp.column_stack([v, i]); xp.split(t, 2, -1); xp.split(v, [1, 5, 9]); xp.array_split(v, 3)
xp.unstack(t, axis=1); xp.take(m, i); xp.take(m, i, 1); xp.take(z.T, [[-1], [0]], 0)
xp.take(m, 2, 0); xp.take_along_axis(m, xp.argsort(m, 0), 0); xp.take_along_axis(m, i[None], 1)
xp.take_along_axis(m, i, None); xp.sum(k, 0); xp.prod(t, (0, 2)); xp.prod(k[0]); xp.prod(e, 0)
xp.prod(z, 1, keepdims=True); xp.mean(k); xp.max(b, 1); xp.amin(t, (0, 1)); xp.ptp(m, 0)
xp.var(m); xp.var(z, 0); xp.std(k, 1, ddof=1); xp.std(t, (0, 2), correction=1, keepdims=True)
xp.all(k, 0); xp.any(b); xp.all(e, 0); xp.any(z); xp.count_nonzero(k, axis=1); xp.cumsum(m)
xp.cumsum(t, 1); xp.cumsum(b, 0); xp.cumsum(z, 1); xp.cumprod(t, -1); xp.cumprod(k, 0)
xp.cumulative_sum(v, include_initial=True); xp.cumulative_prod(m, axis=0, include_initial=True)
xp.cumsum(e, 0); xp.diff(m); xp.diff(v, 3); xp.diff(b, axis=0); xp.diff(m, prepend=0, append=m)
xp.argmax(m); xp.argmin(t, 1, keepdims=True); xp.argmax(n, 1); xp.argmax(k, keepdims=True)
xp.sort(t, 1); xp.sort(n, None); xp.argsort(k, 0, stable=True); xp.searchsorted(xp.sort(v), m)
xp.searchsorted(i, i, 'right', xp.argsort(i)); xp.isin(k, i); xp.isin(m, m[0], invert=True)
xp.median(m); xp.median(t, (0, 1), keepdims=True); xp.median(n, 1); xp.median(k, 0)
xp.quantile(t, [0, 0.3, 1], 2); xp.percentile(v, 40); xp.average(m, 0, v[:4]); xp.average(k)
xp.average(m, None, m * m); xp.nansum(n[:2], 1); xp.nanmean(n[:2], 0); xp.nanmax(n, 1)
xp.nanmin(n); xp.trapezoid(m, axis=0); xp.trapezoid(m, v[:5]); xp.copy(m); xp.array([v, v])
xp.dstack([m, m]); xp.dstack([v, v]); xp.dstack([t, t]); xp.hsplit(m, [2]); xp.hsplit(v, [2])
xp.interp(m, xp.sort(v), v); xp.interp(n, [1, 2, 2, 3], z[0], 5, -1); xp.interp(k, [2], [3])
xp.interp(m, v, v * v, period=1.5); xp.interp(i / 2, [0, 1, 2, 3], [xp.inf, xp.inf, 1, xp.nan])
xp.interp(0.5, [0, 1], [2, 4]); xp.polyval(v, m); xp.polyval([2, 0, 1], i); xp.polyval(v[:0], m)
xp.polyval(m, v[:5]); xp.polyval(z[0], 2); xp.isin(n, n[0]); xp.isin(k, e); xp.isin(z, z[1])
xp.tril(t.reshape(8, 3), 1); xp.triu(t.reshape(8, 3), -2); xp.tril(m, 9); xp.triu(m.T, 9)
xp.arange(70_001.0); xp.arange(-9, 200_000, 2); xp.linspace(0, 1, 70_001); xp.pad(v, 3, 'wrap')
xp.vsplit(m, 2); xp.cross(m[:, :3], v[:3]); t.trace(1, 2, 0); xp.linalg.svd(m, compute_uv=False)
"""
DATA_DEPENDENT = """
xp.nonzero(k); xp.nonzero(v); xp.flatnonzero(b); xp.argwhere(k); xp.unique(k); xp.unique(n)
xp.unique(k, True, True, True); xp.unique_all(k); xp.unique_counts(i); xp.unique_inverse(n[0])
xp.repeat(v, i); xp.bincount(i); xp.bincount(i, v, 6); m[b]; m[:, b[0]]; xp.where(b)
xp.unique(z, True); xp.unique(e, True, True, True); xp.unique(s); xp.unique(b, False, False, True)
"""


def expressions(text):
    return [each for line in text.strip().splitlines() for each in line.split("; ")]


def as_function(expression):
    code = compile(expression, "<case>", "eval")
    names = [name for name in DATA if name in code.co_names]
    return lambda xp, *values: eval(code, {"xp": xp, **dict(zip(names, values))}), names


def assert_same(actual, expected):
    if isinstance(expected, (tuple, list)):
        assert isinstance(actual, list) == isinstance(expected, list)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    else:
        assert isinstance(actual, rt.Tensor)
        np.testing.assert_allclose(np.asarray(actual), expected, 1e-13, 1e-15, strict=True)


def run_eagerly(expression):
    if not hasattr(np, "unstack") and expression.startswith(("xp.unstack", "xp.cumulative_")):
        pytest.skip("the reference needs NumPy 2.1")
    function, names = as_function(expression)
    expected, tensors = (
        function(np, *[DATA[x] for x in names]),
        [rt.asarray(DATA[x]) for x in names],
    )
    for _ in range(3):  # as it is written, while its script is noted, and from that
        assert_same(function(rt, *tensors), expected)
    assert_same(tensors, [DATA[name] for name in names])
    return lambda *values: function(rt, *values), tensors, expected


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("expression", expressions(TRACEABLE))
def test_agrees_with_numpy(expression):
    function, tensors, expected = run_eagerly(expression)
    assert_same(rt.jit(function)(*tensors), expected)


@pytest.mark.parametrize("expression", expressions(DATA_DEPENDENT))
def test_a_size_that_depends_on_data_is_eager_only(expression):
    function, tensors, _ = run_eagerly(expression)
    with pytest.raises(TypeError, match="depends on the data"):
        rt.jit(function)(*tensors)


@pytest.mark.parametrize(
    "expression",
    [
        "xp.roll(m, 3, 0)",
        "xp.pad(m, (1, 3), 'reflect')",
        "xp.diag(xp.diag(m, 1), -1)",
        "xp.tril(m) + xp.eye(*m.shape)",
        "xp.linspace(0, 1, m.shape[0])",
        "xp.arange(1, m.size, 2)",
        "xp.tile(xp.repeat(m, 2, 0), m.shape[1])",
        "xp.array_split(m, 3, 1)",
        "xp.quantile(m, [0.2, 0.5], 1)",
        "m[xp.arange(m.shape[0]), xp.argmax(m, 1)]",
    ],
)
def test_one_trace_serves_all_sizes(expression):
    function, _ = as_function(expression)
    compiled = rt.jit(lambda m: function(rt, m), [rt.Spec((None, None))])
    for shape in [(4, 5), (1, 1), (7, 2)]:
        m = RNG.normal(size=shape)
        assert_same(compiled(rt.asarray(m)), function(np, m))
    assert compiled.trace_count == 1


@pytest.mark.parametrize(
    "expression, error, words",
    [
        ("xp.reshape(m, (3, -1))", ValueError, r"reshape: cannot make \(4, 5\) into \(3, -1\)"),
        ("xp.reshape(m, (-4, -5))", ValueError, "reshape: sizes cannot be negative"),
        ("xp.zeros((2, -1))", ValueError, "negative"),
        ("xp.zeros((2**40, 2**40))", ValueError, "too large"),
        ("xp.zeros(2**50)", MemoryError, "shape"),
        ("xp.arange(2**50)", MemoryError, "shape"),
        ("xp.arange(0, 1, 0)", ValueError, "arange: the step"),
        ("xp.arange(xp.inf)", ValueError, "arange: there is no end"),
        ("xp.arange(300, dtype='uint8')", OverflowError, "arange: 0 to 299"),
        ("xp.sum(m, 2)", np.exceptions.AxisError, "sum: axis 2"),
        ("xp.flip(m, (0, -2))", ValueError, "flip: an axis is repeated"),
        ("xp.squeeze(m, 0)", ValueError, "squeeze: axis 0"),
        ("xp.argmax(e, 0)", ValueError, "argmax: .* no elements"),
        ("xp.take(m, v)", IndexError, "must be integers"),
        ("xp.take(e, i, 0)", IndexError, "out of range for size 0"),
        ("xp.take_along_axis(m, i, 0)", ValueError, "take_along_axis: the shapes"),
        ("xp.repeat(v, -i)", ValueError, "repeat: repeats cannot be negative"),
        ("xp.pad(m, -1)", ValueError, "pad: widths"),
        ("xp.pad(m, (1, 2, 3))", ValueError, "pad: pad_width"),
        ("xp.pad(e, 1, 'edge')", ValueError, "which is empty"),
        ("xp.topk(v, 8)", ValueError, "topk: k must be within 0 and 7"),
        ("xp.kthvalue(v, 0)", ValueError, "kthvalue: k must be within 1 and 7"),
        ("xp.bincount(-i)", IndexError, "bincount: index -3"),
        ("xp.segment_sum(v, i, 3)", IndexError, "segment_sum: index 3"),
        ("xp.nn.one_hot(i - 1, 4)", IndexError, "one_hot: index -1"),
        ("xp.cumulative_sum(m)", ValueError, "an axis must be given"),
        ("xp.where(b, m)", ValueError, "where: expected both"),
        ("xp.interp(m, v, i[:2])", ValueError, r"interp: expected fp of shape \(7,\)"),
        ("xp.interp(m, v[:0], v[:0])", ValueError, "interp: expected at least one point"),
        ("xp.polyval(s, m)", ValueError, "polyval: expected a vector"),
        ("xp.stack([m, m.T])", ValueError, "stack: the shapes"),
    ],
)
def test_bad_input_is_named(expression, error, words):
    function, names = as_function(expression)
    with pytest.raises(error, match=words):
        function(rt, *[rt.asarray(DATA[name]) for name in names])


def gradient(f, x, order=1):
    for _ in range(order):
        f = rt.grad(lambda x, f=f: rt.sum(f(x)))
    eager, compiled = (g(rt.asarray(x)).tolist() for g in (f, rt.jit(f)))
    assert compiled == eager
    return eager


def test_products_differentiate_exactly_at_zeros():
    assert gradient(rt.prod, [2.0, 0.0, 3.0]) == [0, 6, 0]
    assert gradient(rt.prod, [0.0, 7.0, 0.0], 2) == [7, 0, 7]
    assert gradient(rt.prod, [np.inf, 2.0]) == [2, np.inf]
    assert gradient(lambda x: rt.prod(x, 0), [[0.0, 2.0], [3.0, 0.0]]) == [[3, 0], [0, 2]]
    assert gradient(rt.cumprod, [3.0, 0.0, 1.0, 16.0]) == [1, 54, 0, 0]
    assert gradient(rt.cumprod, [0.0, 4.0, 0.0], 3) == [2, 2, 2]


def test_a_product_does_not_overflow_where_numpy_does_not():
    assert rt.prod(rt.tile(rt.asarray([2.0**600, 2.0**-600]), 50)).item() == 1
    assert rt.prod(rt.asarray([0.0] + [1e200] * 99)).item() == 0


@pytest.mark.parametrize("spread", [rt.var, rt.std])
def test_equal_values_have_no_spread_and_no_slope(spread):
    values = [0.1] * 7  # their mean is not 0.1 in floating point
    assert spread(values).item() == 0
    assert gradient(spread, values) == [0] * 7


def test_long_single_precision_sums_stay_accurate():
    tenths, zeros = rt.full(10**6, 0.1, rt.float32), rt.zeros(10**6, rt.int64)
    for total in (rt.cumsum(tenths)[-1], rt.segment_sum(tenths, zeros, 1)[0]):
        assert total.item() == pytest.approx(1e5, rel=1e-6)


def test_segments():
    data, ids = rt.asarray([[1.0, 5.0], [3.0, 5.0], [2.0, 0.0]]), [2, 2, 0]
    assert rt.segment_sum(data, ids).tolist() == [[2, 0], [0, 0], [4, 10]]
    assert rt.segment_mean(data, ids).tolist() == [[2, 0], [0, 0], [2, 5]]
    assert rt.segment_max(data, ids).tolist() == [[2, 0], [-np.inf] * 2, [3, 5]]
    assert rt.segment_min(data, ids, 4)[2:].tolist() == [[1, 5], [np.inf] * 2]
    assert gradient(lambda x: rt.segment_max(x, ids, 3), data) == [[0, 0.5], [1, 0.5], [1, 1]]
    weighted = gradient(lambda w: rt.bincount(ids, w, length=3) ** 2, [1.0, 2.0, 4.0])
    assert weighted == [6, 6, 8]
    assert_same(rt.bincount(ids, rt.ones(3, rt.float32)), np.float32([1, 0, 2]))


def test_scatters_along_an_axis():
    x, index, values = rt.asarray([[1.0, 2.0, 3.0]]), [[0, 0, 2]], [[4.0, 5.0, 1.0]]
    assert rt.put_along_axis(x, index, values, 1).tolist() == [[5, 2, 1]]
    assert rt.scatter_add(x, 1, index, values).tolist() == [[10, 2, 4]]
    assert rt.scatter_max(x, 1, index, values).tolist() == [[5, 2, 3]]
    assert rt.scatter_min(x, 1, index, values).tolist() == [[1, 2, 1]]
    assert gradient(lambda v: rt.put_along_axis(x, index, v, 1), values) == [[0, 1, 1]]
    assert x.tolist() == [[1, 2, 3]]


def test_choosing_among_ties_and_nans():
    x = rt.asarray([1.0, 3.0, np.nan, 3.0, 0.0])
    assert rt.argsort(x, descending=True).tolist() == [2, 1, 3, 0, 4]
    assert rt.topk(x, 3).indices.tolist() == [2, 1, 3]
    assert rt.topk(x, 0).values.shape == (0,)
    assert rt.kthvalue(x, 2).indices.item() == 0
    assert rt.cummax(x).indices.tolist() == [0, 1, 2, 2, 2]
    assert rt.cummax([1, 3, 3, 2]).indices.tolist() == [0, 1, 2, 2]
    assert gradient(lambda x: rt.sort(x, descending=True)[0], [3.0, 3.0, 1.0]) == [1, 0, 0]
    assert rt.grad(lambda x: rt.unique(x).sum())(rt.asarray([2.0, 1.0, 2.0])).tolist() == [1, 1, 0]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_long_lines_sort_stably(dtype):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 256, (2, 9000, 3 * np.dtype(dtype).itemsize), np.uint8).view(dtype)
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1, -1] if "f" in dtype else [0, 1, -1]
    x[:, ::3] = rng.choice(special, x[:, ::3].shape)
    x[0, :, 0], x[1, :, 0] = rng.integers(0, 5, 9000), np.arange(9000) // 2
    assert_same(rt.argsort(x, 1), np.argsort(x, 1, stable=True))
    backwards = 8999 - np.argsort(x[:, ::-1], 1, stable=True)[:, ::-1]
    assert_same(rt.argsort(x, 1, descending=True), backwards)


def test_the_padding_row_of_an_embedding_gets_no_gradient():
    by_weight = gradient(lambda w: rt.nn.embedding([0, 2, 2, 1], w, padding_idx=0), np.ones((3, 1)))
    assert by_weight == [[0], [1], [2]]


def test_interpolation_differentiates_by_every_operand():
    x, xp, fp = (
        rt.asarray(each) for each in ([-1.0, 0.0, 1.5, 3.0], [0.0, 1.0, 3.0], [1.0, 3.0, 2.0])
    )
    by_x, by_xp, by_fp = rt.grad(lambda *a: rt.interp(*a).sum(), (0, 1, 2))(x, xp, fp)
    assert by_x.tolist() == [0, 2, -0.5, 0]
    assert by_xp.tolist() == [-2, 0.375, 0.125]
    assert by_fp.tolist() == [2, 0.75, 1.25]
    assert gradient(lambda x: rt.polyval([1.0, 0.0, 5.0, 2.0], x), [2.0], 2) == [12]


@pytest.mark.parametrize(
    "name, arguments",
    [
        *[(name, (3,)) for name in ("zeros", "ones", "empty", "eye", "identity")],
        *[(name, (rt.ones(2),)) for name in ("zeros_like", "ones_like", "empty_like")],
        ("full", (2, 1.5)),
        ("full_like", (rt.ones(2), 1.5)),
        ("arange", (3.0,)),
        ("linspace", (0, 1)),
        ("logspace", (0, 1)),
    ],
)
def test_a_new_tensor_may_be_a_leaf(name, arguments):
    for _ in range(4):
        assert not getattr(rt, name)(*arguments).requires_grad
        x = getattr(rt, name)(*arguments, requires_grad=True)
        (x * x).sum().backward()
        assert x.is_leaf and x.grad.tolist() == (2 * x).tolist()


def test_a_python_number_is_weak_in_isin():
    assert rt.isin(rt.asarray([0.1, 0.2], rt.float32), 0.1).tolist() == [True, False]


def test_searching_a_batch():
    lines, values = np.sort(DATA["k"]), DATA["k"][::-1, :3]
    expected = [np.searchsorted(*pair) for pair in zip(lines, values)]
    assert_same(rt.vmap(rt.searchsorted)(lines, values), np.stack(expected))
    expected = [np.isin(values, line) for line in lines]
    assert_same(rt.vmap(rt.isin, (None, 0))(values, lines), np.stack(expected))


def test_repr():
    x = rt.asarray([[1.0, 2.5], [3.0, 4.0]], rt.float32, requires_grad=True)
    assert repr(x) == "Tensor([[1. , 2.5],\n        [3. , 4. ]], dtype=float32, requires_grad=True)"
    assert repr(rt.zeros((0, 2), rt.int8)) == "Tensor([], shape=(0, 2), dtype=int8)"


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "int16", "float16", "float32", "int64", "float64", "complex64"]
)
@pytest.mark.parametrize("rows", [0, 1, 300])
def test_count_nonzero_counts_bits_but_not_a_zeros_sign(dtype, rows):
    choices = [0.0, -0.0, -128, 1] + [np.nan, 1e-45] * (np.dtype(dtype).kind in "fc")
    for x in (np.random.default_rng(0).choice(choices, (rows, 333)), np.ones((rows, 333))):
        for view in (x := x.astype(dtype), x.T, x[:, ::2]):
            assert rt.count_nonzero(rt.from_dlpack(view)).item() == np.count_nonzero(view)


@pytest.mark.parametrize("scale", [0, 1e-30, 1, 1e30])
def test_the_std_of_rows_has_the_range_of_its_result(scale):
    x = np.random.default_rng(0).normal(5, 1, (9, 37))
    np.testing.assert_allclose(
        rt.std((x * scale).astype("float32"), 1), x.std(1) * scale, rtol=1e-5
    )


@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize("route", [lambda f: f, rt.jit])
def test_the_gradient_of_a_large_product_is_exact_at_a_zero(axis, route):
    x = np.exp(np.random.default_rng(0).normal(0, 0.01, (70, 1101)))
    want = x.prod(axis, keepdims=True) / x
    line = {0: np.s_[:, 5], 1: np.s_[3], None: np.s_[:]}[axis]
    at_zero, x[3, 5], want[line] = want[3, 5], 0, 0
    want[3, 5] = at_zero
    for data in (x, np.asfortranarray(x)):
        found = route(rt.grad(lambda x: rt.prod(x, axis).sum()))(rt.from_dlpack(data))
        np.testing.assert_allclose(found, want, rtol=1e-12)

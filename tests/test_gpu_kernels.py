"""Every op, and kernels of every shape, give the CPU's results on the GPU."""

import contextlib
import itertools
import math
import warnings

import numpy as np
import pytest
from gpu_support import REAL, RNG, assert_same, cuda, host, normal
from gpu_support import gpu as gpu
from random_programs import RandomProgram, assert_close, transformed

import runtime as rt
from runtime.conformance import check, ops_of, routes
from runtime.conformance.subject import Subject
from runtime.cuda import nests, products
from runtime.plugin import ALL, custom
from runtime.plugin.listing import devices_of

OPS = list(ops_of("builtin"))


# --- Every op ---


def test_every_builtin_op_has_a_gpu_kernel():
    lacking = [op.name for op in OPS if "cuda" not in devices_of(op)]
    assert lacking == ["iota"]  # it takes no tensor to tell it the device; `iota_beside` does


@pytest.fixture(scope="module")
def rehearsed_kit(gpu):
    def run(subject, sample):
        widest = subject.is_widest(sample)
        function = (routes.with_derivatives if widest else routes.of_arrays)(subject, sample)
        for way in [function, rt.jit(function)][: 1 + widest]:
            [y.to_device("cpu") for y in way(*routes.inputs_of(sample, "cuda"))]

    def run_all():
        with warnings.catch_warnings(action="ignore"):
            for subject in [Subject(op, 0) for op in OPS]:
                for sample in subject.samples:
                    with contextlib.suppress(Exception):
                        run(subject, sample)

    gpu.rehearse(run_all)


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_op_conforms(rehearsed_kit, op):
    report = check(op, device="cuda")
    assert report.ok, report
    assert "not on the GPU" not in str(report)


def test_decompositions_rebuild_their_matrix():
    """The kit cannot compare these, whose signs and order each library chooses."""
    for dtype, shape in itertools.product(["float64", "complex128"], [(3, 3), (2, 4, 4)]):
        a = normal(*shape) + (1j * normal(*shape) if dtype == "complex128" else 0)
        u, s, vh = map(host, rt.linalg.svd(cuda(a)))
        q, r = map(host, rt.linalg.qr(cuda(a)))
        values, vectors = map(host, rt.linalg.eig(cuda(a)))
        hermitian = a + a.conj().mT
        w, v = map(host, rt.linalg.eigh(cuda(hermitian)))
        for got, wanted in [
            (u * s[..., None, :] @ vh, a),
            (q @ np.triu(r), a),
            (vectors * values[..., None, :], a @ vectors),
            (np.prod(host(rt.linalg.eigvals(cuda(a))), -1), np.linalg.det(a)),
            (v * w[..., None, :] @ v.conj().mT, hermitian),
        ]:
            np.testing.assert_allclose(got, wanted, atol=1e-10)


def test_casts_between_all_dtypes_give_the_same_bits():
    reals = [
        0.0,
        -0.0,
        1.5,
        -2.5,
        255.9,
        65519.9,
        1e-7,
        1e-40,
        3e9,
        -1e19,
        1e300,
        math.inf,
        math.nan,
    ]
    reals += [1 + 2**-11 + 2**-40, 1 + 2**-8 + 2**-40]  # rounding twice would get these wrong
    integers = [0, 1, -1, 127, -129, 2049, 2**31, 2**62 + 2**54 + 1, -(2**63)]
    sources = [rt.asarray(integers if dtype.kind in "iu" else reals).astype(dtype) for dtype in ALL]
    cast = rt.jit(lambda x: [x.astype(dtype) for dtype in ALL])
    for x, results in [(x, cast(cuda(x))) for x in sources]:
        for y in results:
            got, wanted = (
                host(each.astype("complex128")) for each in (y.to_device("cpu"), x.astype(y.dtype))
            )
            np.testing.assert_array_equal(got, wanted, f"{x.dtype} to {y.dtype}")


def test_complex_functions_have_the_special_values_of_the_cpu():
    parts = [0.0, -0.0, 1e-20, 0.5, 1.0, -1.0, -3.0, 30.0, 1e20, math.inf, -math.inf, math.nan]
    z = np.array([complex(*pair) for pair in itertools.product(parts, parts)])
    names = "sqrt exp expm1 log log1p sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
    for name, y in [(name, getattr(rt, name)(cuda(z))) for name in names.split()]:
        got, wanted = host(y), host(getattr(rt, name)(z))
        unknown = ~np.isfinite(z) & (np.isnan(wanted) | np.isnan(z))  # C99 leaves signs open
        for part in (np.real, np.imag):
            a, b = (np.where(unknown, np.abs(part(x)), part(x)) for x in (got, wanted))
            slack = 1e-14 * np.nan_to_num(np.abs(wanted), posinf=0)
            close = np.isclose(a, b, 1e-13, slack, equal_nan=True)
            assert close.all(), (name, z[~close], got[~close], wanted[~close])


@pytest.mark.filterwarnings("ignore:overflow")
def test_edges_of_integers_halves_and_nans():
    big, tiny = np.array([2**63, 5, 2**64 - 1], np.uint64), np.float32([1e-45, -1e-40, 0])
    ends, nans = np.int32([2**31 - 1, -(2**31), 7]), np.array([1, -np.nan, np.nan, -2, 1])
    halves = np.float16([0, -0.0, 6e-8, -6e-8, 1, 65504, np.inf, np.nan])
    assert_same(
        [
            (lambda a, b: (a < b, b >= a, a == b), np.array([-(2**63), 5, -1]), big),
            (lambda x: (x + 1 > x, -x, abs(x), x // -1, x % -1, x * x), ends),
            (lambda x: (x * 2, x + x, x > 0), tiny),
            (lambda x: (rt.sort(x), rt.argsort(x), rt.argmax(x), rt.argmin(x), rt.max(x)), nans),
            (lambda x: rt.nextafter(x[:, None], x), halves),
            (
                lambda x: rt.nextafter(*[y.astype("bfloat16") for y in (x[:, None], x)]) * 1.0,
                halves,
            ),
        ],
        tolerance=0,
    )


# --- Kernels ---


def test_maps_over_any_layout():
    x, row = normal(7, 5, 9), normal(9)
    assert_same(
        [
            *[(lambda x: rt.tanh(x) * 2, normal(n)) for n in (0, 1, 3, 4, 1023, 1025, 4099)],
            *[(lambda x, k=k: x[k:] * x[:-k], normal(50, dtype="float32")) for k in (1, 2, 4)],
            (lambda x, row: x * row + x[:, :1], x, row),
            (lambda x: x[::-1, ::2, 1:] - x[:, 2:, :0:-1], x),
            (lambda x: (x.T * x.T, x.T + x.reshape(9, 5, 7)), x),
            (lambda x: rt.concat([x, x[:, ::-1] * 2, x[:, :0]], axis=1), x),
            (lambda x, y: x[:, None] + y, normal(3000), normal(3)),
        ]
    )


def test_reductions_of_any_shape():
    shapes = [(70_001,), (3, 20_000), (9000, 5), (300, 37), (2000, 2), (0, 3), (4, 0), (1, 1)]
    calls = [
        (lambda x, axis=axis: rt.sum(x * x, axis=axis), normal(*shape))
        for shape in shapes
        for axis in (0, -1)
    ]
    cube, counts = normal(6, 50, 7), RNG.integers(-9, 9, (3000, 3), np.int8)
    calls += [(lambda x, a=a: rt.max(x[:, ::-1], axis=a), cube) for a in [(0, 2), 1, None]]
    calls += [(lambda x: (rt.sum(x, 0), rt.min(x, 0), rt.any(x > 7, 0), rt.sum(x, 1)), counts)]
    assert_same([*calls, (lambda x: rt.sum(x * (1 + 2j), axis=0), normal(5000, 2))])


def test_a_long_float32_sum_is_accurate_and_repeats_its_bits():
    x = rt.broadcast_to(cuda(np.float32([0.1, 0.2, 0.3])), (300_000, 3))
    first, second = rt.sum(x, axis=0), rt.sum(x, axis=0)
    assert host(first).tobytes() == host(second).tobytes()
    np.testing.assert_allclose(host(first), [30_000, 60_000, 90_000], rtol=1e-6)


def test_products_of_any_shape(monkeypatch):
    sizes = [
        (37, 21, 9),
        (66, 5, 40),
        (12, 1100, 10),
        (70, 66, 65),
        (9, 0, 9),
        (50, 7, 1),
        (1, 9, 1),
    ]
    calls = [(rt.matmul, normal(m, k), normal(k, n)) for m, k, n in sizes]
    a, b = normal(2, 3, 9, 10), normal(2, 3, 10, 8)
    calls += [
        (rt.matmul, a, b),
        (lambda a, b: a[:, ::-1].mT @ a[..., ::2] @ b[0, 0, :5], a, b),
        (lambda a, b: rt.einsum("abij,abjk->ik", a[:, :2], b[:, 1:]), a, b),
        (lambda a, b: rt.einsum("bij,bjk->kbi", a, b), normal(2, 65, 66), normal(2, 66, 67)),
        (
            lambda a, b: (a[0, 0] @ b[0, 0], a[1, 1] @ b[1, 2], rt.outer(a[0, 0, 0], b[0, 0, 0])),
            a,
            b,
        ),
        (lambda a, b: (a * 1j) @ (b + 2j), a, b),
        (lambda a, b: (a * 9).astype("int32") @ (b * 9).astype("int32"), a, b),
        (lambda a, b: (a > 1) @ (b > 1), a, b),
        (lambda a, b: rt.jvp(rt.matmul, (a, b), (a * a, b * b)), normal(65, 66), normal(66, 67)),
    ]
    assert_same(calls)
    monkeypatch.setattr(products, "LEAST_LIBRARY_WORK", 0)
    assert_same([(lambda a, b: (a[..., ::-1].mT @ a[:, :, ::-1]).mT @ b, a[:1], b[:1])])


def test_wide_indices(monkeypatch):
    monkeypatch.setattr(nests, "LARGEST_NARROW_INDEX", 0)
    f = rt.jit(lambda x: (x[:, ::-1, 1:] * x[:, :, :-1], rt.sum(x[::2], axis=(0, 2))))
    x = normal(11, 13, 6)
    assert_close(f(cuda(x)), f(x), 1e-13, "")
    assert "typedef int Index" not in f.program.source("cuda")


@pytest.mark.parametrize("seeds", [range(start, start + 10) for start in range(0, 40, 10)], ids=str)
def test_random_programs(seeds):
    calls = []
    for program in map(RandomProgram, seeds):
        f, names = transformed(program)
        rows = [rows for rows in program.row_counts(8) if REAL or rows <= 130][:2]
        calls += [
            (f, rt.jit(f), program.inputs(n), f"{program}\nunder {names} at {n}") for n in rows
        ]

    queued = [[g(*map(cuda, x)) for g in (f, jitted, jitted)] for f, jitted, x, _ in calls]
    for (f, _, inputs, context), (eager, first, replayed) in zip(calls, queued):
        expected = f(*map(rt.asarray, inputs))
        assert {y.device for y in (*eager, *first)} == {"cuda"}, context
        assert_close(eager, expected, 1e-9, context)
        assert_close(first, expected, 1e-9, context)
        assert [host(y).tobytes() for y in first] == [host(y).tobytes() for y in replayed], context


def test_large_eager_derivatives_and_looped_batches():
    unbatched = custom("flipped", np.flip, lambda x: rt.Spec(x.shape, x.dtype), cuda=np.flip)

    def ranks(x):
        return rt.vmap(lambda row: rt.searchsorted(rt.sort(row), unbatched(row)))(x)

    slope = rt.grad(lambda x: rt.sum(rt.atan2(x, x * x + 1) ** 2))
    x = normal(140_000)
    assert_close([slope(cuda(x))], [slope(rt.asarray(x))], 1e-13, "")
    assert_same([(ranks, normal(3, 5))])


def test_training_steps():
    def trained(device):
        layers = rt.nn.init_mlp(rt.random.default_rng(0, device=device), [2, 12, 12, 1])
        points = rt.random.default_rng(1).normal(size=(300, 2), device=device)

        @rt.jit
        def step(layers, rate):
            def loss(layers):
                return rt.mean(
                    (rt.laplacian(lambda x: rt.nn.mlp(layers, x)[:, 0])(points) - 1) ** 2
                )

            value, slopes = rt.value_and_grad(loss)(layers)
            pairs = zip(layers, slopes)
            return value, [{key: a[key] - rate / 2 * b[key] for key in a} for a, b in pairs]

        losses = []
        for rate in (0.1, 0.05, 0.02, 0.01):
            value, layers = step(layers, rate)
            losses.append(value)
        return [value.item() for value in losses]

    np.testing.assert_allclose(trained("cuda"), trained("cpu"), rtol=1e-10)

"""The contraction step and the tile kernels under it, against NumPy."""

import itertools
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import threadpoolctl

import runtime as rt
from runtime.core.blas import single_threaded_blas
from runtime.core.contraction import Contraction
from runtime.core.dtypes import as_dtype
from runtime.core.loop import INSTRUCTION_SET, INSTRUCTION_SETS, NativeLibrary
from runtime.core.threads import get_num_threads, set_num_threads

TILES = {
    loop.outputs[0].name: loop for loop in NativeLibrary("runtime_plugins.native.tiles").product
}
SIZES = [1, 1, 2, 3, 4, 5, 6, 7, 8, 13, 16, 17, 20, 31, 32, 50, 64, 65, 100]
KERNELS = [("float32", True), ("float64", True)] + [
    (name, False)
    for name in ["float32", "float64", "complex64", "complex128", "bool", "int8", "int64"]
]


def contract(spec, pairs, out, tiled=True, accumulate=False):
    operands = [*pairs[0], out]
    labels = spec.replace("->", ",").split(",")
    sizes = {label: n for text, x in zip(labels, operands) for label, n in zip(text, x.shape)}
    strides = [dict(zip(text, x.strides)) for text, x in zip(labels, operands)]
    axes = [(n, *(each.get(label, 0) for each in strides)) for label, n in sizes.items()]
    tiles = TILES[out.dtype.name] if tiled else None
    step = Contraction("einsum", as_dtype(out.dtype), tiles, axes, len(pairs), accumulate)
    step.execute_at([x.ctypes.data for x in [*(x for pair in pairs for x in pair), out]])


def random_layout(rng, shape, may_broadcast):
    """A function from a dtype to a view with this layout, and the array that the view is of."""
    order = rng.permutation(len(shape))
    steps = rng.choice(
        [1, -1, 2, 0 if may_broadcast else 3], len(shape), p=[0.82, 0.06, 0.06, 0.06]
    )
    margin = int(rng.integers(2))

    def make(dtype):
        padded = [shape[i] * abs(steps[i]) + margin + (steps[i] == 0) for i in order]
        # Small integers add up exactly in any order, so results can be compared exactly.
        base = rng.integers(-3, 4, padded).astype(dtype)
        if base.dtype.kind == "c":
            base += 1j * rng.integers(-3, 4, padded)
        view = base.transpose(np.argsort(order))
        for axis, (n, step) in enumerate(zip(shape, steps)):
            view = view[(slice(None),) * axis + (slice(None, None, step or 1),)]
            view = view[(slice(None),) * axis + (slice(n if step else 1),)]
        return view if steps.all() else np.broadcast_to(view, shape), base

    return make


def check(rng, spec, sizes, dtype, tiled, terms=1, accumulate=False):
    shapes = [[sizes[label] for label in text] for text in spec.replace("->", ",").split(",")]
    left, right = (random_layout(rng, shape, True) for shape in shapes[:2])
    pairs = [(left(dtype)[0], right(dtype)[0]) for _ in range(terms)]
    out, base = random_layout(rng, shapes[2], False)(dtype)
    before = base.copy()
    if not accumulate:
        out[...] = 0
    for pair in pairs:
        out += np.einsum(spec, *pair)
    expected = base.copy()
    base[...] = before
    contract(spec, pairs, out, tiled, accumulate)
    # Comparing the whole base also shows writes outside the view.
    assert np.array_equal(base, expected), (spec, sizes, terms, accumulate)


@pytest.mark.parametrize(("dtype", "tiled"), KERNELS)
def test_kernels_on_random_matrices(dtype, tiled):
    rng = np.random.default_rng(0)
    for _ in range(1000 if tiled else 150):
        sizes = dict(zip("ijk", rng.choice(SIZES, 3).tolist()))
        if rng.random() < 0.2:
            sizes[rng.choice(list("ijk"))] = int(rng.integers(250, 1300))
        if rng.random() < 0.03:
            sizes["k"] = 0
        terms = rng.choice([1, 1, 1, 2, 3, 8, 11])
        check(rng, "ik,kj->ij", sizes, dtype, tiled, terms, rng.random() < 0.5)


@pytest.mark.parametrize(("dtype", "tiled"), KERNELS)
def test_kernels_on_random_contractions(dtype, tiled):
    rng = np.random.default_rng(1)
    specs = [
        "bik,bkj->bij",
        "abik,bkj->abij",
        "ikl,klj->ij",
        "bk,bk->b",
        "aik,akj->ij",
        "ia,jb->iajb",
    ]
    specs += ["ikb,kjb->ijb", "ik,l->i", "ab,ab->", "abk,ck->cab"]
    for spec in specs * 30:
        labels = sorted(set(spec) - set(",->"))
        sizes = dict(zip(labels, rng.choice([1, 2, 3, 5, 8, 17], len(labels)).tolist()))
        sizes[rng.choice(labels)] = int(rng.choice([1, 37, 100]))
        check(rng, spec, sizes, dtype, tiled, rng.choice([1, 1, 3]), rng.random() < 0.5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_kernels_with_the_batch_innermost(dtype):
    rng = np.random.default_rng(4)
    for k, batch, accumulate in itertools.product([0, 3, 70], [16, 83, 200], [False, True]):
        a, b, c, d, out = (
            rng.integers(-3, 4, (*shape, batch)).astype(dtype)
            for shape in [(2, k), (k, 3), (2, k), (k, 3), (2, 3)]
        )
        spec = "ikb,kjb->ijb"
        expected = np.einsum(spec, a, b) + np.einsum(spec, c, d) + out * accumulate
        contract(spec, [(a, b), (c, d)], out, accumulate=accumulate)
        np.testing.assert_array_equal(out, expected)


LARGE = [
    ("ik,kj->ij", {"i": 410, "j": 400, "k": 390}),
    ("ik,kj->ij", {"i": 7, "j": 9, "k": 50_001}),
    ("ik,k->i", {"i": 3001, "k": 700}),
    ("k,k->", {"k": 1_000_003}),
    ("aik,akj->ij", {"a": 301, "i": 20, "j": 21, "k": 65}),
    ("bik,bkj->bij", {"b": 20_001, "i": 3, "j": 3, "k": 3}),
    ("bik,bk->bi", {"b": 3, "i": 2, "k": 100_000}),
]


@pytest.mark.parametrize("tiled", [True, False])
@pytest.mark.parametrize(("spec", "sizes"), LARGE)
def test_kernels_on_products_cut_into_parts(spec, sizes, tiled):
    rng = np.random.default_rng(2)
    for terms, accumulate in [(1, False), (1, True), (2, False)]:
        check(rng, spec, sizes, "float32", tiled, terms, accumulate)


@pytest.mark.parametrize("isa", INSTRUCTION_SETS[: INSTRUCTION_SETS.index(INSTRUCTION_SET)])
def test_narrower_instruction_sets(isa):
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "test_kernels and not False"]
    result = subprocess.run(command, env=os.environ | {"RUNTIME_ISA": isa}, capture_output=True)
    assert result.returncode == 0, result.stdout.decode()


@pytest.mark.parametrize("tiled", [True, False])
@pytest.mark.parametrize(("spec", "sizes"), LARGE)
def test_same_bits_at_any_thread_count(spec, sizes, tiled):
    rng = np.random.default_rng(3)
    shapes = [[sizes[label] for label in text] for text in spec.replace("->", ",").split(",")]
    a, b, out = (rng.standard_normal(shape, "float32") for shape in shapes)
    results, usual = set(), get_num_threads()
    try:
        for count in [1, 2, 5]:
            set_num_threads(count)
            contract(spec, [(a, b)], out, tiled)
            results.add(out.tobytes())
    finally:
        set_num_threads(usual)
    assert len(results) == 1


@pytest.mark.parametrize("columns", [1, 20])
def test_long_float32_sums_stay_accurate(columns):
    x, out = np.full((10**7 // columns, columns), 0.1, "float32"), np.empty(columns, "float32")
    contract("kj,k->j", [(x, np.ones(len(x), "float32"))], out)
    np.testing.assert_allclose(out, 0.1 * len(x), rtol=1e-5)


def test_kernels_keep_infinities_to_their_own_row():
    a, b, out = np.ones((7, 19)), np.ones((19, 21)), np.full((7, 21), np.nan)
    a[3, 0] = np.inf
    for right in [b, np.asfortranarray(b)]:
        contract("ik,kj->ij", [(a, right)], out)
        np.testing.assert_array_equal(out, a.sum(axis=1, keepdims=True) * np.ones(21))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64", "int32", "bool"])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((1000, 25), (25,)),
        ((40,), (40, 25)),
        ((3, 0), (0, 4)),
        ((0, 3), (3, 4)),
        ((50, 3, 3), (50, 3, 3)),
        ((2, 1, 7, 20), (3, 20, 9)),
        ((260, 270), (270, 280)),
    ],
)
def test_matmul(left, right, dtype):
    rng = np.random.default_rng(5)
    a, b = (rng.integers(-2, 3, shape).astype(dtype) for shape in [left, right])
    for x in [rt.asarray(a), rt.asarray(a.T.copy()).T]:
        np.testing.assert_array_equal(np.asarray(x @ rt.asarray(b)), a @ b, strict=True)


def blas_threads():
    return {x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_blas_limit_lasts_while_any_thread_holds_it_and_not_in_a_child():
    entered, leave = threading.Event(), threading.Event()

    def hold():
        with single_threaded_blas:
            entered.set()
            leave.wait(60)

    with threadpoolctl.threadpool_limits(2, "blas"):
        if blas_threads() != {2}:
            pytest.skip("this BLAS has no thread limit to set")
        holder = threading.Thread(target=hold)
        with single_threaded_blas:
            holder.start()
            entered.wait()
        while_held = blas_threads()
        child = os.fork()
        if child == 0:
            os._exit(0 if blas_threads() == {2} else 1)
        leave.set()
        holder.join()
        assert os.waitpid(child, 0)[1] == 0
        assert 1 in while_held
        assert blas_threads() == {2}


def test_a_product_large_enough_for_blas():
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype("float32") for shape in [(1003, 1010), (1010, 1001)])
    np.testing.assert_array_equal(rt.asarray(a) @ rt.asarray(b), a @ b)

"""The GPU as a device: moves, errors, plugins, the cache, graphs and streams."""

import importlib.util
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from gpu_support import REAL, RNG, assert_same, cuda, host, normal, simulated_only
from gpu_support import gpu as gpu
from random_programs import assert_close

import runtime as rt
from runtime.conformance import check
from runtime.core.tensor import contents
from runtime.cuda import connect
from runtime.plugin import Spec, custom, elementwise

# --- Devices ---


def test_mixing_devices_raises():
    x = cuda([1.0, 2.0])
    for f in (rt.add, rt.jit(rt.add), rt.matmul, lambda x, y: rt.concat([x, y])):
        for other in (rt.ones(2), np.ones(2)):
            with pytest.raises(ValueError, match=r"on cpu and cuda; move them with .to_device"):
                f(x, other)
    with pytest.raises(ValueError, match="traced with tensors on other devices"):
        rt.trace(rt.sin, x)(rt.ones(2))


def test_nothing_reaches_the_host_unasked():
    x = cuda([1.5, 2.0])
    with pytest.raises(TypeError, match=r"on cuda; call .to_device\('cpu'\)"):
        np.asarray(x)
    with pytest.raises(ValueError, match="needs a copy"):
        rt.asarray(np.ones(2), device="cuda", copy=False)
    assert (x.tolist(), float(x[0]), bool(x[1])) == ([1.5, 2.0], 1.5, True)
    assert repr(x) == "Tensor([1.5, 2. ], dtype=float64, device='cuda')"
    assert rt.__array_namespace_info__().devices() == ("cpu", "cuda")


def test_creation_and_random_numbers():
    def made(device):
        rng = rt.random.default_rng(3, device=device)
        return [
            *[rt.arange(n, device=device) for n in (3, 1000)],
            *[rt.zeros((2, 3), device=device), rt.eye(300, device=device)],
            *[rt.full(3, 2j, device=device), rt.linspace(0, 1, 5, device=device)],
            *[rng.normal(size=500), rng.integers(0, 9, 40), rng.permutation(9)],
        ]

    for results in (made("cuda"), rt.jit(made)("cuda")):
        assert {y.device for y in results} == {"cuda"}
        assert_close(results, made("cpu"), 1e-15, "")


def test_gradients_cross_devices():
    def f(x, scale, device="cuda"):
        there = rt.sin(x).to_device(device) * rt.sum(scale * scale)
        return rt.sum(rt.cos(rt.stack([there[0], scale[0]]).to_device("cpu"))) + rt.sum(there)

    x, scale = rt.asarray(normal(4)), rt.asarray(normal(3))
    expected = rt.grad(f, (0, 1))(x, scale, "cpu")
    for gradient in (rt.grad(f, (0, 1)), rt.jit(rt.grad(f, (0, 1))), rt.grad(rt.jit(f), (0, 1))):
        results = gradient(x, scale)
        assert [y.device for y in results] == ["cpu", "cpu"]
        assert_close(results, expected, 1e-13, "")


def test_python_scalars_and_0d_tensors_go_along():
    def f(x, scale):
        y = x * scale
        y[1:] = scale
        return rt.jvp(lambda t: rt.stack([t, scale]) * y[:2], (x[0],), (1.0,))

    x, scale = normal(3), rt.asarray(2.0)
    for way in (f, rt.jit(f)):
        assert_close(way(cuda(x), scale), f(rt.asarray(x), scale), 1e-15, "")


def test_a_program_traced_from_specs_runs_on_the_gpu():
    def f(x):
        return x * np.array([1.0, 2.0, 3.0]) + rt.arange(3), rt.zeros_like(x), rt.sort(x)

    x = normal(4, 3)
    results = rt.trace(f, rt.Spec((None, 3)))(cuda(x))
    assert {y.device for y in results} == {"cuda"}
    assert_close(results, f(rt.asarray(x)), 0, "")


def test_updates_change_no_other_value():
    def f(x):
        x = x + 0
        before = x[1]
        x[1] = 5
        x[2, ::-1] = x[2]
        x[[0, 0], [1, 1]] = x[3, :2]
        x += before
        x[::-1] = x
        return x, before

    assert_same([(f, normal(4, 6)), (rt.grad(lambda x: rt.sum(f(x)[0] ** 2)), normal(4, 6))])


def test_an_update_of_a_lone_tensor_is_in_place():
    x = cuda(np.zeros(100))
    address = contents(x)[0].address
    x[3] = 1
    assert contents(x)[0].address == address


def test_scatter_adds_in_one_order():
    index, rows = RNG.integers(0, 5, 3000), normal(3000, 3)
    assert_same([(lambda rows, index: rt.segment_sum(rows, index, 7), rows, index)])
    first, second = (host(rt.segment_sum(cuda(rows), cuda(index), 7)) for _ in range(2))
    assert first.tobytes() == second.tobytes()


def test_threads_share_a_compiled_function():
    f = rt.jit(lambda x, k: rt.sum(rt.tanh(x - rt.mean(x)) * k, axis=0) / rt.max(x))
    inputs, results = [normal(40, 3) for _ in range(4)], {}
    f(cuda(inputs[0]), 0.0)

    def work(i):
        results[i] = [f(cuda(inputs[i]), float(i)) for _ in range(10)]

    threads = [threading.Thread(target=work, args=(i,)) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for i, x in enumerate(inputs):
        assert_close(results[i], [f(rt.asarray(x), float(i))] * 10, 1e-12, "")


# --- Errors ---


@pytest.mark.parametrize(
    ("f", "good", "bad"),
    [
        (lambda x, y: rt.cumsum(x // y) + rt.sum(x), [1, 2], [1, 0]),
        (lambda x, y: rt.sum(x % y) + rt.max(x) * x + rt.min(x * y - rt.sum(y)), [1, 2], [0, 3]),
        (lambda x, y: x**y, [0, 3], [2, -1]),
        (lambda x, y: x[y] * 2, [1, -2], [0, 2]),
        (lambda x, y: rt.index_add(x, 0, y, x), [1, 1], [-3, 0]),
    ],
)
def test_kernels_raise_what_the_cpu_does(f, good, bad):
    x = rt.asarray([5, 7])
    for way in (f, *[rt.jit(f)] * 2):
        with pytest.raises((ArithmeticError, IndexError, ValueError)) as expected:
            way(x, rt.asarray(bad))
        with pytest.raises(expected.type) as raised:
            way(cuda(x), cuda(bad))
        # A compiled program knows its ops, and not the function that applied them.
        message = str(expected.value)
        assert str(raised.value) == (message if way is f else message.removeprefix("index_add: "))
        assert way(cuda(x), cuda(good)).tolist() == f(x, rt.asarray(good)).tolist()


def test_lanes_past_the_end_raise_nothing():
    assert (cuda([7, 9, 4]) // cuda([2, 3, 4, 0])[:3]).tolist() == [3, 3, 1]


def test_an_op_without_a_gpu_kernel_says_so():
    pointwise = elementwise("only_here", lambda x: x + 1, [1])
    shaped = custom("also_here", lambda x: x[::-1], lambda x: Spec(x.shape, x.dtype))
    for op in (pointwise, shaped):
        for f in (op, rt.jit(lambda x, op=op: op(x * 2))):
            with pytest.raises(NotImplementedError, match=f"{op.name}.* has no GPU kernel"):
                f(cuda([1.0, 2.0]))


# --- Plugins ---


def test_an_expression_reads_its_attributes_and_may_have_two_results():
    op = elementwise(
        "both",
        lambda x, k: (x * k, x + k),
        attrs={"k": 2.0},
        outputs=2,
        cuda=("x * (T)attributes[0]", "x + (T)attributes[0]"),
    )
    assert_same([(lambda x, k=k: op(x, k=k), normal(5)) for k in (3.0, -0.5)])
    with pytest.raises(TypeError, match="attributes must be real numbers"):
        op(cuda([1.0]), k="1); }")


def test_a_function_of_cupy_arrays_is_checked_and_keeps_no_hold_on_its_result():
    def op(function):
        return custom("mine", lambda x: x, lambda x: Spec(x.shape, x.dtype), cuda=function)

    x, kept = cuda([1.0, 2.0]), []
    with pytest.raises(ValueError, match=r"mine.*: the GPU kernel returned \[Spec\(\(1,\)"):
        op(lambda x: x[:1])(x)
    with pytest.raises(TypeError, match=r"mine.*: the kernel must return CuPy arrays"):
        op(lambda x: np.ones(2))(x)
    y, same = op(lambda x: kept.append(x * 2) or kept[0])(x), op(lambda x: x)(x)
    same[0] = 9
    assert y.tolist() == [2, 4]
    kept[0][0] = 0
    assert (x.tolist(), y.tolist()) == ([1, 2], [2, 4])


def test_the_example_plugin_solves_on_the_gpu():
    path = Path(__file__).parents[1] / "examples/plugins/tridiagonal/runtime_tridiagonal.py"
    spec = importlib.util.spec_from_file_location("tridiagonal", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    report = check(module.solve_tridiagonal, device="cuda")
    assert report["cuda"].status == "pass", report


# --- Compiling, graphs and streams ---


@simulated_only
def test_new_sizes_and_scalars_compile_nothing_and_replay_as_a_graph(gpu):
    f = rt.jit(lambda x, w, k: rt.sum(rt.tanh(x @ w) * k - rt.mean(x), axis=0))
    w = normal(9, 10)
    f(cuda(normal(50, 9)), cuda(w), 1.0)
    compiled, graphs, replays = len(gpu.compiled), gpu.graphs, gpu.replays
    for rows, k in [(51, 2.0), (333, 3.0), (333, 4.0), (333, 5.0)]:
        x = normal(rows, 9)
        assert_close([f(cuda(x), cuda(w), k)], [f(x, w, k)], 1e-12, "")
    assert (len(gpu.compiled), gpu.graphs, gpu.replays) == (compiled, graphs + 1, replays + 2)


@simulated_only
def test_kernels_come_from_the_disk_unless_the_file_is_damaged(gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("RUNTIME_CACHE_DIR", str(tmp_path))

    def compilations():
        before, known = len(gpu.compiled), connect().functions
        monkeypatch.setattr(connect(), "functions", {})
        assert rt.jit(lambda x: x * x - x)(cuda([3.0, 4.0])).tolist() == [6, 12]
        known.update(connect().functions)
        return len(gpu.compiled) - before

    assert (compilations(), compilations()) == (1, 0)
    (path,) = (tmp_path / "cuda").iterdir()
    path.write_bytes(path.read_bytes()[:-5])
    assert (compilations(), compilations()) == (1, 0)
    monkeypatch.setenv("RUNTIME_CACHE_DIR", str(path))  # a file, in which nothing can be written
    assert compilations() == 1


def test_a_profile_names_each_launch():
    f, x = rt.jit(lambda x: rt.sort(rt.tanh(x) + 1) * 2), cuda(normal(9))
    f(x)
    assert "on the GPU: 1 kernel(s)" in str(f.program)
    assert all(name in str(f.program.profile(x)) for name in ("tanh", "sort", "multiply"))


def test_work_stays_on_the_default_stream():
    with sys.modules["cupy"].cuda.Stream(non_blocking=True):
        y = rt.sort(cuda([3.0, 1.0]) * 2)
    assert y.tolist() == [2, 6]


@simulated_only
def test_dlpack_follows_the_stream_rules(gpu):
    x, asked = cuda([1.0, 2.0]) + 1, []
    assert x.__dlpack_device__() == (2, 0)
    for stream in (None, -1, 1, 2, 12345):
        x.__dlpack__(stream=stream)
    assert gpu.waits == [2, 12345]
    with pytest.raises(ValueError, match="a CUDA stream is None or an int"):
        x.__dlpack__(stream=-2)

    producer = SimpleNamespace(
        __dlpack_device__=x.__dlpack_device__,
        __dlpack__=lambda stream, **options: asked.append(stream) or x.__dlpack__(**options),
    )
    y = rt.from_dlpack(producer)
    assert (asked, y.device) == ([1], "cuda")
    assert contents(y)[0].address == contents(x)[0].address
    z = y * 2
    assert gpu.hardware.queue
    del y  # the producer may now reuse the memory, so the product must be done
    assert not gpu.hardware.queue
    assert (z.tolist(), np.from_dlpack(x, device="cpu").tolist()) == ([4, 6], [2, 3])


@pytest.mark.skipif(not REAL, reason="needs a GPU")
@pytest.mark.parametrize("peer", ["cupy", "torch", "jax.numpy"])
def test_dlpack_with_peers(peer):
    library = pytest.importorskip(peer)
    x = rt.sin(cuda(normal(1 << 22, dtype="float32")))
    theirs = library.from_dlpack(x)
    assert_close([rt.from_dlpack(theirs * 2)], [x * 2], 0, peer)
    addresses = [contents(y)[0].address for y in (x, rt.from_dlpack(theirs))]
    assert addresses[0] == addresses[1]

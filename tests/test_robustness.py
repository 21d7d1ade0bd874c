"""Depth, forks, threads, interrupts, memory, size and limits. What may crash runs in a child."""

import contextlib
import copy
import functools
import gc
import math
import os
import pickle
import signal
import subprocess
import sys
import textwrap
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose

import runtime as rt
from runtime.core.graph import current_scope, current_trace
from runtime.core.plans import forget_plans
from runtime.plugin import elementwise

SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")


def run(script, **environment):
    prelude = "import os, threading, numpy as np, runtime as rt\n"
    command = [sys.executable, "-X", "faulthandler", "-c", prelude + textwrap.dedent(script)]
    options = {"env": os.environ | environment, "capture_output": True, "text": True}
    result = subprocess.run(command, timeout=300, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


@pytest.fixture
def pool():
    former = rt.get_num_threads()
    rt.set_num_threads(3)
    yield
    rt.set_num_threads(former)


def blas_threads():
    return {x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"}


def test_long_chains_differentiate_and_free_on_a_small_stack():
    script = """
        def chain(x, length):
            for _ in range(length // 2):
                x = -(x * 1.000001)
            return x

        def filled(x, length):
            y = rt.zeros(length)
            y[0] = x
            for i in range(1, length):
                y[i] = y[i - 1] + x
            return y[-1]

        def work():
            x = rt.asarray(1.0, requires_grad=True)
            chain(x, 1_000_000).backward()
            assert abs(x.grad - 1.000001**500_000) < 1e-9
            assert rt.grad(filled)(1.0, 20_000) == 20_000
            filled(x, 10_000)  # dropped without a backward pass
            for f, length in ((chain, 4_000), (filled, 600)):
                slope = rt.grad(f)(1.0, length)
                g = lambda x: f(x, length)
                found = [rt.jit(rt.grad(g))(1.0), rt.grad(rt.jit(g))(1.0)]
                found += [rt.jvp(g, (1.0,), (1.0,))[1], rt.vmap(rt.grad(g))(rt.ones(1))[0]]
                found += [rt.jet(g, (1.0,), ([1.0, None],))[1][0]]
                np.testing.assert_allclose(found, float(slope))
            print("done")

        threading.stack_size(STACK)
        threading.Thread(target=work).start()
    """
    assert run(script.replace("STACK", str(2**20 if SANITIZED else 2**18))) == "done"


def test_a_forked_child_computes_while_another_thread_was_busy():
    script = """
        import signal, threadpoolctl
        rt.set_num_threads(3)
        threadpoolctl.threadpool_limits(2, "blas")
        blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
        a = np.random.default_rng(0).normal(size=(300, 300)) / 20
        x, rng = rt.asarray(a), rt.random.default_rng(0)
        f = lambda x: rt.sum(rt.tanh(x @ x) @ x)
        compiled, expected, stop = rt.jit(rt.grad(f)), rt.grad(f)(x), threading.Event()

        def work():
            np.testing.assert_allclose(compiled(x), expected, atol=1e-9)
            np.testing.assert_allclose(x @ rt.linalg.inv(x), np.eye(300), atol=1e-7)
            assert abs(rng.normal(size=200_000).mean()) < 0.1

        def busy():
            while not stop.is_set():
                work()

        work()
        thread = threading.Thread(target=busy, daemon=True)
        thread.start()
        for _ in range(8):
            stop.wait(0.013)
            if not (child := os.fork()):
                signal.alarm(200)
                work()
                os._exit(any(each["num_threads"] != 2 for each in blas.info()))
            assert os.waitpid(child, 0)[1] == 0
        stop.set()
        thread.join()
    """
    run(script, OPENBLAS_THREAD_TIMEOUT="4")


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_limits_on_cpus_are_respected():
    count = "print(rt.get_num_threads())"
    assert run(count, OMP_NUM_THREADS="1") == "1"
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert run(count, OMP_NUM_THREADS="8") == "1"
    finally:
        os.sched_setaffinity(0, allowed)


def test_many_threads_share_tensors_and_one_compiled_function(pool):
    w = rt.asarray(np.random.default_rng(0).normal(size=(40, 40)) / 6, requires_grad=True)

    def f(x, power):
        return rt.sum(rt.tanh(x @ w) ** power)

    compiled, fixed = rt.jit(f), w.detach()

    def work(i):
        x, power = rt.full(((1, 7, 300, 3000)[i % 4], 40), i / 100), 2 + i % 3
        with rt.no_grad() if i % 5 == 0 else contextlib.nullcontext():
            y = compiled(x, power)
            assert y.requires_grad == (i % 5 != 0)
            assert_allclose(y.detach(), np.sum(np.tanh(np.asarray(x) @ np.asarray(fixed)) ** power))
            slopes = [rt.grad(g)(x, power).detach() for g in (compiled, f)]
        assert_allclose(*slopes, atol=1e-12)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(8) as threads:
            before = blas_threads()
            list(threads.map(work, range(120)))
            assert blas_threads() == before
    finally:
        sys.setswitchinterval(interval)


def test_modes_and_traces_belong_to_their_thread():
    w = rt.ones(2).requires_grad_()

    def elsewhere():
        return (w * 2).requires_grad, (w.detach() * 2).tolist()

    def f(x):
        with rt.no_grad(), ThreadPoolExecutor(1) as other:
            assert other.submit(elsewhere).result() == (True, [2, 2])
        return x

    assert rt.jit(rt.vmap(rt.grad(f)))(rt.ones(2)).tolist() == [1, 1]


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_an_exception_inside_a_trace_leaves_no_state_behind(error):
    scope, w, failing = current_scope(), rt.ones(2), [True]

    def f(x):
        w[0] = 5
        with rt.no_grad():
            if failing:
                raise error
        return x * x

    compiled = rt.jit(rt.vmap(rt.grad(f)))
    with pytest.raises(error):
        compiled(rt.ones(2))
    assert (current_scope(), current_trace(), rt.is_grad_enabled()) == (scope, None, True)
    assert w.tolist() == [1, 1]
    failing.clear()
    assert compiled(rt.ones(2)).tolist() == [2, 2] and w.tolist() == [5, 1]


def endless(*shape):
    return rt.broadcast_to(rt.linspace(0, 1, shape[-1]), shape)


def deep(x):
    for _ in range(10):
        x = rt.sin(x) @ rt.eye(16)
    return x.sum()


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "call",
    [
        lambda: endless(2**40, 16).sum(),
        lambda: endless(2**40, 16).max(axis=0),
        lambda: endless(64, 2**20) @ endless(2**14, 2**20).T,
        lambda: endless(2**33, 16).T @ endless(2**33, 16),
        lambda: rt.jit(deep)(endless(2**36, 16)),
        lambda: rt.jit(lambda x: rt.sum(rt.sin(x[:, None] - x)))(rt.arange(1e6)),
    ],
)
def test_ctrl_c_stops_a_call_that_would_take_minutes(call, threads, pool):
    rt.set_num_threads(threads)
    former = signal.signal(signal.SIGPROF, signal.default_int_handler)
    try:
        with threadpoolctl.threadpool_limits(2, "blas"):
            before = blas_threads()
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_PROF, 0.1)
                call()
            assert blas_threads() == before
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, former)
    assert rt.ones(10**6).sum() == 10**6


def network(params, x):
    return rt.tanh(rt.tanh(x @ params[0]) @ params[1])[..., 0]


def by_laplacian(params, x):
    return rt.grad(lambda p: rt.mean(rt.laplacian(lambda x: network(p, x))(x) ** 2))(params)


def by_tape(params, x):
    x, params = x.detach().requires_grad_(), [p.detach().requires_grad_() for p in params]
    (slope,) = rt.autograd.grad(network(params, x).sum(), x, create_graph=True)
    rt.mean(slope**2).backward()
    return [p.grad for p in params]


def by_jet(params, x):
    return rt.vmap(lambda x: rt.jet(lambda x: network(params, x), (x,), ([x, None, x],)))(x)


def retraced(params, x):
    return rt.jit(lambda x: rt.sin(x) * len(x))(x)


def from_outside(params, x):
    return rt.grad(rt.jit(lambda x: rt.sum(x * x)))(x)


STEPS = [(by_laplacian, 280), (by_tape, 350), (by_jet, 140), (retraced, 35), (from_outside, 35)]
STEPS += [(rt.jit(by_laplacian), 10), (rt.jit(by_tape), 70)]


@pytest.mark.parametrize(("step", "count"), STEPS)
def test_memory_stays_flat_without_the_cycle_collector(step, count):
    params, marks = [rt.ones((2, 3)), rt.ones((3, 1))], []
    step(params, rt.ones((2, 2)))
    gc.collect()
    gc.disable()
    try:
        for _ in range(3):
            for i in range(count):
                step(params, rt.ones((1 + i % 70, 2)))
            assert gc.collect() == 0  # which also empties Python's free lists
            forget_plans()  # how many their table holds varies with addresses
            gc.collect()
            marks.append(sys.getallocatedblocks())
    finally:
        gc.enable()
    assert marks[2] - marks[1] < 300


def test_every_cache_is_bounded():
    compiled = rt.jit(lambda x, n: x + n)

    def fill(sizes):
        for n in sizes:
            x = rt.zeros((n, 0))
            rt.sum(x[1:] * 2, axis=1)
            if n % 50 == 0:
                compiled(x, n), compiled(x, 0)
        return sys.getallocatedblocks()

    # Layouts are dropped all at once, so only the peaks stay level.
    marks = [fill(range(start, start + 250)) for start in range(1, 15_000, 250)]
    assert max(marks[35:]) - max(marks[:35]) < 20_000


def test_a_compiled_function_keeps_no_argument_alive():
    f = rt.jit(lambda x: rt.sum(x * x))
    data = np.ones(10)
    watched = weakref.ref(data)
    f(data), rt.grad(f)(rt.asarray(data, copy=False))
    del data
    assert watched() is None


@pytest.mark.skipif(SANITIZED or sys.platform != "linux", reason="limits the address space")
def test_running_out_of_memory_is_a_memory_error():
    script = """
        import resource
        rt.set_num_threads(2)
        x, f = rt.ones(30_000), rt.jit(lambda x: rt.sin(x[:, None] * x))
        f(x[:999]), x[:999, None] @ x[None, :999], rt.linalg.inv(rt.eye(200))
        wide = rt.broadcast_to(x, (30_000, 30_000))
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**27,) * 2)

        def tape():
            y = rt.ones(100_000).requires_grad_()
            while True:
                y = rt.sin(y)

        calls = [lambda: rt.zeros(2**50), lambda: wide + 1, lambda: f(x), tape]
        calls += [lambda: rt.sort(wide), lambda: rt.cumsum(wide, axis=0)]
        calls += [lambda: x[:, None] @ x[None], lambda: rt.hessian(lambda x: rt.sum(x**3))(x)]
        calls += [lambda: rt.linalg.inv(wide), lambda: rt.fft.fft(wide), lambda: wide.reshape(-1)]
        for i, call in enumerate(calls):
            try:
                call()
                raise AssertionError(i)
            except MemoryError:
                pass
            assert abs(f(x[:999]).mean() - np.sin(1)) < 1e-9
    """
    run(script)


HUGE = 2**31 + 10


def test_reductions_of_a_broadcast_are_right_past_2_to_the_31():
    x = rt.broadcast_to(rt.arange(1024.0), (2**21 + 1, 1024))
    assert x.size == 2**31 + 1024
    assert rt.sum(x) == 1023 * 512 * (2**21 + 1)
    assert rt.jit(lambda x: rt.sum(x) / x.size)(x) == 511.5


def test_loops_searches_and_indexing_are_right_past_2_to_the_31():
    data = np.zeros(HUGE, np.int8)  # its pages are never touched
    data[[5, -3]] = 1, 7
    x, last = rt.asarray(data, copy=False), HUGE - 3
    assert (x[last], x[-3], rt.max(x), rt.argmax(x)) == (7, 7, 7, last)
    assert x[[last, 5, -3]].tolist() == [7, 1, 7]
    assert x[last :: -(last - 5)].tolist() == [7, 1]
    assert x.reshape(2, -1)[1, -4:].tolist() == [0, 7, 0, 0]
    assert rt.jit(lambda x: rt.max(x * x))(x) == 49
    y = x + x
    y[[last + 1]] = 9
    y[last + 2 :] = 3
    assert y[-4:].tolist() == [0, 14, 9, 3]


@pytest.mark.parametrize("compile", [rt.jit, lambda f: f], ids=["compiled", "eager"])
@pytest.mark.parametrize("size", [3, 400])
@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("x += x.T", "a + a.T"),
        ("x /= x[:, :1]", "a / a[:, :1]"),
        ("x -= x[::-1]", "a - a[::-1]"),
        ("x @= x", "a @ a"),
        ("x[1:] = x[:-1]", "np.concat([a[:1], a[:-1]])"),
        ("x[rt.arange(len(x))[::-1]] = x", "a[::-1]"),
        ("y = x.T; y += 1; x *= y", "a * (a.T + 1)"),
        ("y = rt.broadcast_to(x[0], x.shape); y[0] = 0; x[:] = y[1]", "a[0] + 0 * a"),
    ],
)  # fmt: skip
def test_an_update_reads_the_old_value(statement, expected, size, compile, pool):
    a = np.random.default_rng(0).uniform(1, 2, (size, size))
    x = rt.asarray(a) + 0
    compile(lambda x: exec(statement, {"x": x, "rt": rt}))(x)
    assert_allclose(x, eval(expected))


@pytest.mark.parametrize("compile", [rt.jit, lambda f: f], ids=["compiled", "eager"])
@pytest.mark.parametrize("f", [lambda x, a: x * a, lambda x, a: x * rt.reshape(a, (-1,))[:]])
def test_editing_a_numpy_operand_later_changes_nothing(f, compile):
    a, x = np.full(3, 2.0), rt.ones(3).requires_grad_()
    y, same = compile(f)(x, a), compile(lambda a: rt.reshape(a, (3, 1)))(a)
    a[:] = 9
    y.sum().backward()
    assert y.detach().tolist() == x.grad.tolist() == same[:, 0].tolist() == [2, 2, 2]


@pytest.mark.parametrize("compile", [rt.jit, lambda f: f], ids=["compiled", "eager"])
@pytest.mark.parametrize(
    "route",
    [
        np.asarray,
        np.sin,
        np.linalg.norm,
        np.from_dlpack,
        np.unwrap,
        rt.from_dlpack,
        float,
        lambda x: x.tolist(),
        lambda x: pickle.loads(pickle.dumps(x)),
        copy.deepcopy,
        lambda x: rt.asarray([x[0]]),
        lambda x: rt.asarray(x, "float32", copy=True),
        lambda x: x.astype("complex64").real,
        lambda x: rt.full((1,), x[0]),
        lambda x: rt.linspace(0, x[0], 2),
        lambda x: np.ones(1) * x,
        lambda x: np.ones(1).__imul__(x),
        lambda x: np.ones(1).dot(x),
        lambda x: math.sin(x[0]),
        lambda x: np.float64(x[0]),
        lambda x: elementwise("no_rule", np.cbrt)(x),
    ],
)
def test_no_route_gives_a_silent_zero(route, compile):
    f = compile(lambda x: rt.sum(route(x)))
    for slope in (rt.grad(f), lambda x: rt.jvp(f, (x,), (x,))[1]):
        with contextlib.suppress(TypeError, BufferError, NotImplementedError):
            assert rt.all(slope(rt.ones(1)) != 0)


def nested(transform, depth):
    return functools.reduce(lambda f, _: transform(f), range(depth), rt.exp)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rt.ones((1,) * 65), ValueError, "at most 64 dimensions"),
        (lambda: rt.ones((1,) * 64)[None], (ValueError, IndexError), "at most 64 dimensions"),
        (lambda: rt.jit(lambda x: x[None])(rt.ones((1,) * 64)), ValueError, "at most 64 dim"),
        (lambda: rt.broadcast_to(1.0, (2**40, 2**40)), ValueError, "too large"),
        (lambda: rt.jet(rt.exp, (1.0,), ([1.0] * 33,)), ValueError, "from 1 to 32"),
        (lambda: nested(rt.grad, 5000)(1.0), RuntimeError, "at most 64 transforms"),
        (lambda: rt.array_split(rt.ones(2), 2**40), ValueError, "at most"),
    ],
)
def test_past_a_limit_the_refusal_is_clear(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_up_to_the_limits_all_works():
    x = rt.ones((1,) * 63 + (2,))
    assert rt.jit(rt.grad(lambda x: rt.sum(x.T * x.T)))(x).ravel().tolist() == [2, 2]
    assert_allclose(rt.jet(rt.exp, (0.0,), ([1.0] + [None] * 31,))[1], 1)
    assert nested(rt.vmap, 63)(x).shape == x.shape

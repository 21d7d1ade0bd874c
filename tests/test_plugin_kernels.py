"""What an op's author may write as a kernel, and what happens when it is faulty."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import runtime as rt
from runtime.conformance import check
from runtime.plugin import Case, ExtraKernel, composite, custom, elementwise, linear, register

LARGE = 1 << 20


def raises(x):
    raise ArithmeticError("out of order")


def same(x):
    return x


FAULTS = {
    "raises": (raises, ArithmeticError, "out of order"),
    "shape": (lambda x: np.append(x, x), ValueError, "returned shape"),
    "scalar": (lambda x: x.sum(), ValueError, "returned shape"),
    "dtype": (lambda x: x.astype(np.float32), TypeError, "returned dtype float32"),
    "nothing": (lambda x: None, TypeError, "returned"),
    "count": (lambda x: (x, x), TypeError, "must return 1 array"),
}
KINDS = {
    "elementwise": lambda kernel: elementwise("faulty", kernel, [1]),
    "custom": lambda kernel: custom("faulty", kernel, same),
    "linear": lambda kernel: linear("faulty", kernel, same, [lambda g, x: g]),
}


@pytest.fixture(autouse=True)
def several_threads():
    before = rt.get_num_threads()
    rt.set_num_threads(3)
    yield
    rt.set_num_threads(before)


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("size", [4, LARGE])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_kernel_is_an_error_that_names_its_plugin(fault, kind, size, compiled):
    kernel, error, text = FAULTS[fault]
    op = KINDS[kind](kernel)
    op.plugin = "acme"

    def f(x):
        return rt.sum(op(rt.exp(x)) * x)

    x, f = rt.asarray(np.zeros(size)), rt.jit(f) if compiled else f
    with ThreadPoolExecutor(1) as pool:
        for call in (lambda: f(x), pool.submit(f, x).result):
            with pytest.raises(error, match=rf"^faulty \(plugin acme\): .*{text}"):
                call()
    assert rt.sum(rt.exp(x)) == size


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
def test_an_error_on_a_worker_reaches_the_caller(compiled):
    caller, worker_ran = threading.get_ident(), threading.Event()

    def kernel(x):
        if threading.get_ident() != caller:
            worker_ran.set()
            raise KeyError("key")
        worker_ran.wait(10)
        return x

    op = elementwise("faulty", kernel)
    with pytest.raises(KeyError) as caught:
        (rt.jit(op) if compiled else op)(rt.asarray(np.zeros(LARGE)))
    assert caught.value.args == ("key",)
    assert caught.value.__notes__ == [f"in the kernel of faulty (plugin {__name__})"]


def test_a_faulty_kernel_of_a_composite_is_named():
    op = composite("faulty", rt.exp, kernel=FAULTS["shape"][0])
    with pytest.raises(ValueError, match=rf"faulty \(plugin {__name__}\): .* returned shape"):
        op(np.zeros(3))


@pytest.mark.parametrize(
    "op",
    [
        elementwise("host", np.cbrt),
        custom("host", np.cbrt, same, dtypes=["float64"]),
    ],
    ids=lambda op: op.kind,
)
def test_an_added_kernel_takes_the_blame_for_itself(op):
    assert op(np.array([8.0])) == 2
    register(ExtraKernel(op, raises, dtypes=["complex128"]))
    for f in (op, rt.jit(op)):
        assert f(np.array([8.0])) == 2
        with pytest.raises(ArithmeticError, match=r"host \(plugin script\)"):
            f(np.array([8j]))


def test_a_kernel_cannot_change_its_input_or_an_earlier_result():
    def overwrite(x):
        x[...] = 0
        return x

    x, buffer = rt.asarray([1.0, 2.0]), np.zeros(2)
    elementwise("writer", overwrite)(x)
    with pytest.raises(ValueError, match="read-only"):
        custom("writer", overwrite, same)(x)
    reuser = custom("reuser", lambda x: np.add(x, 1, out=buffer), same)
    first, _ = reuser(x), reuser(x + 5)
    assert (x.tolist(), first.tolist()) == ([1, 2], [2, 3])


def test_a_ufunc_is_fused_with_its_neighbours():
    op, x = elementwise("outsider", np.spacing), np.linspace(1, 2, LARGE)
    program = rt.trace(lambda x: op(2 * x) * x, rt.Spec((None,), "float64"))
    np.testing.assert_array_equal(program(x), np.spacing(2 * x) * x)
    assert "1 fused stretch(es) of 3 op(s)" in str(program)


def test_attributes_several_outputs_and_many_inputs():
    def kernel(*xs, scale):
        return scale * sum(xs), np.prod(xs, 0)

    def partial(i):
        def rule(*operands, scale):
            others = [x for j, x in enumerate(operands[:-1]) if j != i]
            return scale, others[0] * others[1] * others[2] * others[3]

        return rule

    partials = [partial(i) for i in range(5)]
    op = elementwise(
        "both", kernel, partials, attrs={"scale": 2.0}, outputs=2, cases=[Case(scale=3.0)]
    )
    assert [y.item() for y in op(1.0, 2.0, 3.0, 4.0, 5.0)] == [30, 120]
    report = check(op, device="cpu")
    assert report.ok, report

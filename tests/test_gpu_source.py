"""NVIDIA's compilers take the generated source, and the real CuPy our calls. No GPU is used."""

import ast
import functools
import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import runtime as rt
from runtime.compiler.tasks import Buffer, Ref, Task
from runtime.conformance import ops_of
from runtime.core.kernels import Elementwise
from runtime.cuda import compiling, driver
from runtime.cuda.expressions import functions_for
from runtime.cuda.launches import Kernel, Launch, translation_unit
from runtime.cuda.nests import Nest, launch_for
from runtime.plugin import ALL, elementwise

cupy = pytest.importorskip("cupy")
ROOT = Path(__file__).parents[1]
ARCHITECTURES = ["sm_80", "sm_90"]
VECTOR = rt.Spec((None,), "float32")


def compiled(source, architecture):
    code = driver.compile_source(source, compiling.options_for(architecture))
    assert code.startswith(b"\x7fELF")
    assert all(name.encode() in code for name in kernels_in(source))
    return code


def kernels_in(source):
    return re.findall(r"RT_KERNEL (\w+)", source)


def joined(sources):
    """One translation unit, which spares the compiler reading the headers again and again."""
    return "\n\n".join(dict.fromkeys(part for x in sources for part in x.strip().split("\n\n")))


def source_of(f, *specs):
    return rt.trace(f, *specs).source("cuda")


@functools.cache
def elementwise_source():
    """Each signature of each op, many to a kernel. A trace would simplify some of them away."""
    inputs = {(dtype, i): Ref(Buffer(dtype, 8, i), 0, (1,)) for dtype in ALL for i in range(3)}
    tasks = []
    for op in [op for op in ops_of("builtin") if type(op.kernel) is Elementwise]:
        for dtypes, (_, loop) in op.kernel.signatures.items():
            if dtypes == loop.inputs and is_reached(op, dtypes):
                outputs = [Ref(Buffer(dtype, 8), 0, (1,)) for dtype in loop.outputs]
                outputs[0].buffer.is_output = True
                operands = [inputs[dtype, i] for i, dtype in enumerate(dtypes)]
                tasks.append(Task("map", op, op.defaults or {}, (8,), operands, outputs, loop))
    assert len(tasks) > 700
    parts = [Nest(tasks[start : start + 50]) for start in range(0, len(tasks), 50)]
    return translation_unit([launch_for(nest, ()) for nest in parts])


def is_reached(op, dtypes):
    """A ufunc brings loops that the op's promotion never chooses."""
    try:
        return op.input_dtypes(dtypes) == dtypes
    except TypeError:
        return False


def other_forms_source():
    def casts(*xs):
        return [x.astype(dtype) for x in xs for dtype in ALL]

    def forms(x):
        return rt.max(rt.abs(x), axis=1), rt.ops.sum(x[::2], axes=(-2,), keepdims=False), x @ x.T

    sources = [source_of(casts, *[rt.Spec((5,), dtype) for dtype in ALL])]
    kinds = ["bool", "int8", "uint64", "bfloat16", "float64", "complex64", "complex128"]
    sources += [source_of(forms, rt.Spec((20, 50), dtype)) for dtype in kinds]
    sources.append(
        source_of(lambda x: (x[:, ::-1] * x, x.sum(0)), rt.Spec((2**20, 2**12), "float16"))
    )
    assert "typedef long long Index" in sources[-1]
    return joined(sources)


@functools.cache
def benchmark_sources():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        from libraries import EAGER
        from workloads import WORKLOADS

    sources, library = {}, EAGER["runtime"]()
    for workload in WORKLOADS:
        arrays = workload.inputs(np.random.default_rng(0))
        specs = [rt.Spec(x.shape, x.dtype) for x in arrays]
        spelling = next(x for x in ("laplacian", "jet", "") if x in workload.spellings)
        if workload.group != "eager":
            f = functools.partial(workload.spellings[spelling], library)
            sources[workload.name] = source_of(f, *specs)
    return sources


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_op_compiles(architecture):
    compiled(joined([elementwise_source(), other_forms_source()]), architecture)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_benchmarks_compile(architecture):
    compiled(joined(benchmark_sources().values()), architecture)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_compiles_a_program_and_its_loads_are_vectors(tmp_path):
    def f(x, w, k):
        return (
            rt.tanh(x[0]) * 2,
            rt.sum(rt.exp(1j * (x @ w)), axis=0),
            k // k[0],
            x.astype("float16"),
        )

    specs = rt.Spec((None, 20), "float32"), rt.Spec((20, 30), "float32"), rt.Spec((None,), "int32")
    (tmp_path / "program.cu").write_text(source_of(f, *specs))
    command = [
        "nvcc",
        "-I",
        rt.get_include(),
        "-arch=sm_90",
        "-Werror=all-warnings",
        "--keep",
        "-c",
    ]
    subprocess.run([*command, "program.cu"], cwd=tmp_path, check=True)
    ptx = (tmp_path / "program.ptx").read_text()
    assert "ld.global.v4.f32" in ptx and "st.global.v4.f32" in ptx


def test_a_derivative_with_its_broadcast_and_its_sum_is_one_kernel_at_any_size():
    assert len(kernels_in(benchmark_sources()["jit-tanh-d6"])) == 1

    shapes = [(100, 20), (7777, 33), (1_000_000, 512)]
    sources = {
        source_of(lambda x, b: rt.sum(rt.sin(x + b) * x, 0), rt.Spec(s), rt.Spec(s[1:]))
        for s in shapes
    }
    assert len(sources) == 1 and len(kernels_in(sources.pop())) == 1


def test_no_name_or_attribute_of_a_user_enters_the_source():
    op = elementwise("mine", lambda x, k: x * k, attrs={"k": 1.0}, cuda="x * (T)attributes[0]")

    def f(x):
        return op(x, k=123456.0) + 654321.0

    f.__name__ = "*/ #error"
    source = source_of(f, VECTOR)
    assert not re.search("123456|654321|#error", source)
    compiled(source, "sm_90")


def test_an_expression_that_does_not_compile_is_blamed(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNTIME_CACHE_DIR", str(tmp_path))
    ops = [rt.ops.sin, elementwise("typo", np.sin, cuda="sine(x)")]
    loops = [op.kernel.select((rt.float32,), {})[1] for op in ops]
    functions = tuple([functions_for(op, loop)[0] for op, loop in zip(ops, loops)])
    gpu = driver.Gpu.__new__(driver.Gpu)
    gpu.functions, gpu.architecture, gpu.compiler_version = {}, "sm_90", tuple
    with pytest.raises(
        TypeError, match=r'(?s)kernel of typo .*for float32 does not compile.*"sine"'
    ):
        compiling.load(gpu, [Launch(Kernel("none", "", functions), (1, 1, 1), [], "")])


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


def test_without_cupy_there_is_source_and_advice():
    error = run_python(
        "import sys; sys.modules['cupy'] = None; import runtime as rt\n"
        "assert 'RT_KERNEL' in rt.trace(rt.sin, rt.Spec((3,))).source('cuda')\n"
        "rt.ones(3, device='cuda')"
    )
    assert "ImportError: " in error and "pip install 'runtime-ad[cuda13]'" in error


def test_without_a_driver_there_is_advice(monkeypatch):
    def fail():
        raise cupy.cuda.runtime.CUDARuntimeError(35)

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", fail)
    with pytest.raises(
        RuntimeError, match=r"needs an NVIDIA GPU and its driver.*InsufficientDriver"
    ):
        driver.connect.__wrapped__()


def parameters_of(function):
    """CuPy's compiled functions have their signature in the first line of their docstring."""
    if inspect.isfunction(function):
        return str(inspect.signature(function))
    return re.search(r"\(.*\)", function.__doc__.splitlines()[0])[0]


def test_cupy_has_each_name_that_the_driver_uses_with_room_for_its_arguments():
    roots = {
        "self._runtime": cupy.cuda.runtime,
        "runtime": cupy.cuda.runtime,
        "self._cuda": cupy.cuda,
        "self.cupy": cupy,
        "cupy": cupy,
        "nvrtc": cupy.cuda.nvrtc,
        "module": cupy.cuda.Module,
        "device": cupy.cuda.Device,
        "graph": cupy.cuda.Graph,
    }
    tree, found = ast.parse(inspect.getsource(driver)), {}
    for node in [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]:
        for prefix, root in roots.items():
            path = ast.unparse(node).removeprefix(f"{prefix}.")
            if path != ast.unparse(node) and "(" not in path:
                found[node] = functools.reduce(getattr, path.split("."), root)
    assert len(found) > 30
    for call in [node for node in ast.walk(tree) if isinstance(node, ast.Call)]:
        if inspect.isroutine(function := found.get(call.func)):
            names = [x for x in parameters_of(function)[1:-1].split(", ") if x not in ("", "self")]
            required = [name for name in names if "=" not in name]
            assert len(required) <= len(call.args) <= len(names), ast.unparse(call)
    launch = re.findall(r"(\w+)[,)]", parameters_of(cupy.cuda.driver.launchKernel))
    assert launch[7:] == ["shared_mem_bytes", "stream", "kernel_params", "extra"]

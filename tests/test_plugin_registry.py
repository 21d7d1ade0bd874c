"""Discovery through entry points. Each test runs a fresh interpreter beside made-up packages."""

import os
import shlex
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

import runtime as rt

PRELUDE = """
import sys, warnings
import numpy as np
import runtime as rt
from runtime import plugin
from runtime.plugin import ExtraKernel, NativeLibrary, custom, elementwise, hookimpl
"""
# Version 1 of the ABI, spelled out, so that no change to the header can change it.
VERSION_1 = """
#include <stdint.h>
typedef int (*loop)(char **data, int64_t count, const int64_t *strides, void *context);
typedef struct { uint32_t size; const char *signature; loop loops[3]; const char *expression; } one;
typedef struct { uint32_t size, abi_version, count; const one *kernels; } all;

static int triple(char **data, int64_t count, const int64_t *strides, void *context) {
    for (int64_t i = 0; i < count; i++) {
        double x = *(double *)(data[0] + i * strides[0]);
        if (x < 0) return 3;
        *(double *)(data[1] + i * strides[1]) = 3 * x;
    }
    return 0;
}
static const one kernels[] = {{sizeof(one), "d->d", {triple, 0, 0}, 0}};
const all rt_kernels_triple = {sizeof(all), VERSION, 1, kernels};
"""
IN_CYTHON = '''
from libc.stdint cimport int64_t

from runtime.plugin.abi cimport RT_OK

cdef extern from *:
    """
    #include <runtime/loops.h>
    static int triple(RT_LOOP_PARAMETERS);
    static const rt_kernel kernels[] = {{sizeof(rt_kernel), "d->d", {triple}, "3 * x"}};
    RT_EXPORT(triple, kernels)
    """

cdef int triple "triple"(char** data, int64_t count, const int64_t* strides, void* context) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        (<double*>(data[1] + i * strides[1]))[0] = 3 * (<double*>(data[0] + i * strides[0]))[0]
    return RT_OK
'''  # noqa: E501


def offering(*ops, hook="runtime_ops"):
    return f"@hookimpl\ndef {hook}():\n    return [{', '.join(ops)}]"


TWICE = offering("elementwise('twice', lambda x: 2 * x, [2])")


class Site:
    """A folder of installed packages."""

    def __init__(self, path):
        self.path = path

    def install(self, name, source):
        (self.path / f"{name}_module.py").write_text(PRELUDE + source)
        info = self.path / f"{name}_dist-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {name}-dist\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[runtime.ops]\n{name} = {name}_module\n")

    def install_native(self, name, source, *flags):
        (self.path / f"{name}.c").write_text(source)
        compiler = shlex.split(os.environ.get("CC", "cc"))
        command = [*compiler, "-shared", "-fPIC", *flags, f"{name}.c", "-o", f"{name}_loops.so"]
        subprocess.run(command, cwd=self.path, check=True)
        self.install(
            name, offering(f"elementwise('{name}', NativeLibrary('{name}_loops').triple, [3])")
        )

    def python(self, *arguments, status=0):
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=self.path, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def run(self, code):
        return self.python("-c", PRELUDE + textwrap.dedent(code))


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_a_plugin_is_found_on_first_use_and_not_at_import(site):
    site.install("good", TWICE)
    done = site.run("""
        rt.grad(rt.sin)(1.0), rt.ops.tanh(1.0), rt.jit(rt.exp)(1.0)
        assert "good_module" not in sys.modules
        assert rt.grad(rt.ops.twice)(1.0) == 2 and rt.ops.twice.plugin == "good"
    """)
    assert not done.stderr


def test_running_ops_calls_no_hook(site):
    site.install("good", TWICE)
    site.run("""
        from runtime.plugin.registry import manager
        calls = []
        manager.add_hookcall_monitoring(lambda name, *_: calls.append(name), lambda *_: None)
        plugin.load_plugins()
        assert "runtime_ops" in calls
        calls.clear()
        f = lambda x: rt.sum(rt.tanh(rt.ops.twice(x)))
        for transformed in (f, rt.grad(f), rt.hessian(f), rt.vmap(f), rt.jit(rt.grad(f))):
            transformed(rt.asarray([1.0, 2.0]))
        assert not calls
    """)


BROKEN = {
    "raises": ("raise RuntimeError('no licence')", "RuntimeError: no licence"),
    "exits": ("sys.exit(3)", "SystemExit: 3"),
    "lacks": ("import not_installed", "No module named 'not_installed'"),
    "garbled": ("def (", "SyntaxError"),
    "bad_hook": (offering("1 / 0"), "a hook failed: ZeroDivisionError"),
    "no_hook": ("", "expected @hookimpl"),
    "misspelt": (offering(hook="runtime_op"), "found runtime_op"),
    "no_op": (offering("np.sin"), "expected an op"),
    "no_target": (offering("ExtraKernel('nil', np.sin)", hook="runtime_kernels"), "named 'nil'"),
}


def test_broken_plugins_are_reported_by_name_and_the_rest_work(site):
    for name, (source, _) in BROKEN.items():
        site.install(name, source)
    site.install("zz_good", TWICE)
    warned = site.run("assert rt.ops.twice(2.0) == 4 and rt.ops.exp(0.0) == 1").stderr
    listed = site.python("-m", "runtime", "ops")
    missing = site.python("-c", "import runtime; runtime.ops.absent", status=1).stderr
    for text in (warned, listed.stderr, missing.partition("no op named 'absent'")[2]):
        for name, (_, problem) in BROKEN.items():
            assert any(f"plugin {name} " in x and problem in x for x in text.splitlines()), text
    rows = [line.split() for line in listed.stdout.splitlines()]
    assert rows[0] == ["op", "plugin", "kind", "dtypes", "devices"]
    assert ["twice", "zz_good", "elementwise", "floats", "cpu"] in rows
    assert ["tanh", "builtin", "elementwise", "floats", "complexes", "cpu", "cuda"] in rows
    assert "no licence" in site.python("-m", "runtime.conformance", "raises", status=2).stderr
    site.python("-m", "runtime.conformance", "zz-good-dist")


def test_a_name_in_use_is_refused(site):
    site.install("first", TWICE)
    taken = [f"elementwise('{name}', np.cos)" for name in ("twice", "sin", "gelu", "spare")]
    site.install("second", offering(*taken))
    warned = site.run("""
        assert rt.ops.spare(0.0) == 1
        assert (rt.ops.twice(3.0), rt.ops.sin(0.0), rt.ops.gelu(0.0)) == (6, 0, 0)
    """).stderr
    for name, owner in [("twice", "first"), ("sin", "builtin"), ("gelu", "builtin")]:
        assert (
            f"plugin second (second_module): the name {name} is taken by plugin {owner}" in warned
        )


def test_a_script_registers_ops_and_replaces_only_its_own(site):
    site.install("good", TWICE)
    site.run("""
        import pytest
        old, new = elementwise("mine", np.sin), elementwise("mine", np.cos)
        plugin.register(old)
        with pytest.raises(ValueError, match="replace=True"):
            plugin.register(new)
        assert rt.ops.mine is old
        plugin.register(new, replace=True)
        assert rt.ops.mine is new
        for name, owner in [("sin", "builtin"), ("twice", "good")]:
            with pytest.raises(ValueError, match=f"taken by plugin {owner}"):
                plugin.register(elementwise(name, np.cos), replace=True)
        with pytest.raises(AttributeError, match="register"):
            rt.ops.sin = new
    """)


def test_a_plugin_adds_kernels_to_an_existing_op(site):
    kernels = [
        "ExtraKernel('cbrt', lambda z: z ** (1 / 3), dtypes=['complex128'])",
        "ExtraKernel('twice', '2 * x', device='cuda')",
        "ExtraKernel('sin', np.cos, dtypes=['float64'])",
    ]
    site.install("extra", offering(*kernels, hook="runtime_kernels"))
    site.install("good", TWICE)
    warned = site.run("""
        z = rt.asarray(8j)
        assert abs(rt.cbrt(z) - (3**0.5 + 1j)) < 1e-15
        assert abs(rt.jvp(rt.cbrt, (z,), (z,))[1] - rt.cbrt(z) / 3) < 1e-15
        assert rt.sin(0.0) == 0
    """).stderr
    assert "plugin extra (extra_module): the new kernel takes no dtype that sin lacks" in warned
    assert "cpu cuda" in site.python("-m", "runtime", "ops", "good").stdout


def test_version_1_keeps_loading_and_a_newer_abi_is_reported(site):
    site.install_native("old", VERSION_1, "-DVERSION=1")
    site.install_native("future", VERSION_1, "-DVERSION=1000")
    warned = site.run("""
        import pytest
        x = np.arange(100_000.0)
        for f in (rt.ops.old, rt.jit(rt.ops.old)):
            np.testing.assert_array_equal(f(x[::-2]), 3 * x[::-2])
            with pytest.raises(ValueError, match="outside the domain"):
                f(x - 1)
        assert not hasattr(rt.ops, "future")
    """).stderr
    assert "plugin future " in warned
    assert "built for kernel ABI 1000" in warned


def test_the_abi_header_is_plain_c():
    compiler = shlex.split(os.environ.get("CC", "cc"))
    flags = ["-std=c99", "-pedantic-errors", "-fsyntax-only", "-x", "c"]
    subprocess.run([*compiler, *flags, f"{rt.get_include()}/runtime/kernel.h"], check=True)


def test_a_loop_in_cython(site):
    pytest.importorskip("Cython")
    (site.path / "fast_loops.pyx").write_text(IN_CYTHON)
    site.python("-m", "cython", "-3", "-I", str(Path(rt.__file__).parent.parent), "fast_loops.pyx")
    flags = [f"-I{rt.get_include()}", f"-I{sysconfig.get_path('include')}"]
    site.install_native("fast", (site.path / "fast_loops.c").read_text(), *flags)
    site.run("assert rt.ops.fast(2.0) == 6")
    site.python("-m", "runtime.conformance", "fast", "--device", "cpu")

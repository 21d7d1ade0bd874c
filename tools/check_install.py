"""Installs what `make dist` built as users would, outside the checkout: `make test-install`.

Each route gets a clean environment, which runs the demo and some tests, and builds the native
example plugin.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ROUTES = {
    "wheel": "the wheel, with no compiler in reach, and on emulated CPUs without AVX-512",
    "oldest": "the wheel, with the oldest declared version of each dependency",
    "sdist": "the sdist",
    "git": "the last commit, from a git URL",
}
SIZE_LIMIT = 10_000_000
EXTRAS = ["conformance", "examples", "saving"]
DEMO = ["examples/burgers.py", "--steps", "20", "--points", "500"]
TESTS = ["copying", "dlpack", "elementwise", "numpy_protocols", "saving"]
OLDER_CPUS = ["Haswell", "Nehalem"]  # AVX2 at most, and no AVX at all

# A compiled second-order step through products, reductions and transcendental loops.
SMOKE = """
import importlib.metadata, sys, numpy as np, runtime as rt
assert rt.__version__ == importlib.metadata.version("runtime-ad")
assert rt.__file__.startswith(sys.prefix), rt.__file__
for dtype in (np.float32, np.float64):
    x, w = np.random.default_rng(0).normal(size=(2, 70, 70)).astype(dtype) / 8
    slope = rt.grad(lambda w: rt.sum(rt.tanh(x @ w)))
    step = rt.grad(lambda w: rt.sum(rt.sin(slope(w))))
    t = np.tanh(x @ w)
    expected = x.T @ (-2 * t * (1 - t * t) * (x @ np.cos(x.T @ (1 - t * t))))
    for f in (step, rt.jit(step)):
        np.testing.assert_allclose(np.asarray(f(rt.asarray(w))), expected, atol=1e-4)
print("Python", sys.version.split()[0], "with NumPy", np.__version__)
"""


def built(pattern: str) -> Path:
    (path,) = ROOT.glob(f"dist/{pattern}")
    if (size := path.stat().st_size) >= SIZE_LIMIT:
        sys.exit(f"{path.name} has {size} bytes, and must stay under {SIZE_LIMIT}")
    print(f"{path.name}: {size / 1e6:.2f} MB", flush=True)
    return path


def requirements(route: str) -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    if route == "git":
        source = f"git+{ROOT.as_uri()}"
    else:
        source = str(built("*.tar.gz" if route == "sdist" else "*.whl"))
    extras = [line for extra in EXTRAS for line in project["optional-dependencies"][extra]]
    pins = [line.replace(">=", "==") for line in project["dependencies"] if route == "oldest"]
    return [source, *extras, *pins]


def check(route: str, python: str, folder: Path) -> None:
    scripts = folder / "venv" / "bin"
    clean = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    bare = clean | {"PATH": str(scripts), "CC": "false"}

    def run(*arguments: object, under: tuple[str, ...] = (), env: dict[str, str] = bare) -> None:
        command = [*under, scripts / "python", *map(str, arguments)]
        subprocess.run(command, cwd=folder, env=env, check=True)

    subprocess.run([python, "-m", "venv", folder / "venv"], env=clean, check=True)
    for name in ("examples", "tests"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("build", "*.so"))
    install = ["-m", "pip", "--disable-pip-version-check", "install", "--quiet", "--no-compile"]
    run(*install, *requirements(route), env=clean if route in ("sdist", "git") else bare)
    run("-c", SMOKE)
    run(*DEMO)
    run("-m", "pytest", "--quiet", *(f"tests/test_{name}.py" for name in TESTS))

    # Without isolation, the plugin is built against the headers that were just installed.
    run(*install, "setuptools>=77")
    run(*install, "--no-build-isolation", "./examples/plugins/squareplus", env=clean)
    run("-m", "runtime.conformance", "squareplus")

    if route == "wheel" and platform.machine() == "x86_64":
        if emulator := shutil.which("qemu-x86_64"):
            for cpu in OLDER_CPUS:
                print(f"On an emulated {cpu}:", flush=True)
                run("-c", SMOKE, under=(emulator, "-cpu", f"{cpu},check=off"))
        else:
            print("Older CPUs were not tried: that needs qemu-x86_64, from qemu-user.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("routes", nargs="+", choices=ROUTES)
    parser.add_argument("--newest", default=sys.executable, help="the Python for the sdist")
    options = parser.parse_args()
    for route in options.routes:
        print(f"== Installing {ROUTES[route]}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            check(route, options.newest if route == "sdist" else sys.executable, Path(folder))


if __name__ == "__main__":
    main()

"""Builds the Cython core and the built-in kernels. The metadata is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

# Nothing vectorises without the first three. Without the fourth, a loop's body and its tail may
# round differently.
FLAGS = ["-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off", "-fwrapv", "-g0"]
SANITIZE = os.environ.get("RUNTIME_SANITIZE") == "1"
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g"] if SANITIZE else []
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": SANITIZE,
    "wraparound": True,
    "cdivision": True,
    "initializedcheck": SANITIZE,
    "auto_pickle": False,
}
INSTALLED_AS = {"runtime": "runtime", "plugins": "runtime_plugins"}
HEADERS = [str(path) for path in sorted(Path("include").rglob("*.h"))]


def extension(source: Path) -> Extension:
    top, *rest = source.with_suffix("").parts
    return Extension(
        ".".join([INSTALLED_AS[top], *rest]),
        [str(source)],
        include_dirs=["include"],
        depends=HEADERS,
        extra_compile_args=FLAGS + SANITIZERS,
        extra_link_args=SANITIZERS,
        libraries=["m"],
    )


def with_numpy(module: Extension) -> Extension:
    import numpy

    module.include_dirs.append(numpy.get_include())
    module.define_macros.append(("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"))
    return module


def sources(pattern: str) -> list[Path]:
    return [path for top in INSTALLED_AS for path in sorted(Path(top).rglob(pattern))]


setup(
    packages=[
        name
        for top, package in INSTALLED_AS.items()
        for name in (package, *(f"{package}.{sub}" for sub in find_packages(top)))
    ]
    + ["runtime.include", "runtime.include.runtime"],
    package_dir={"runtime": "runtime", "runtime_plugins": "plugins", "runtime.include": "include"},
    package_data={"": ["*.h", "*.cuh", "*.pyi", "py.typed"]},
    include_package_data=False,
    ext_modules=cythonize(
        [with_numpy(extension(path)) for path in sources("*.pyx")],
        compiler_directives=DIRECTIVES,
        build_dir="build/sanitize" if SANITIZE else "build/cython",
    )
    + [extension(path) for path in sources("*.c")],
    options={"build_ext": {"parallel": os.cpu_count()}},
)

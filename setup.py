"""Builds the Cython core and the built-in kernels. The metadata is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.editable_wheel import editable_wheel

# Nothing vectorises without the first three. Without the fourth, a loop's body and its tail may
# round differently.
FLAGS = ["-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off", "-fwrapv", "-g0"]
SANITIZE = os.environ.get("RUNTIME_SANITIZE") == "1"
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1", "-g1"] * SANITIZE
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": SANITIZE,
    "wraparound": True,
    "cdivision": True,
    "initializedcheck": SANITIZE,
    "auto_pickle": False,
}
INSTALLED_AS = {"runtime": "runtime", "plugins": "runtime_plugins"}
PACKAGES = [
    name
    for top, package in INSTALLED_AS.items()
    for name in (package, *(f"{package}.{sub}" for sub in find_packages(top)))
]
LINKS = Path(".packages")
BUILD = Path("build/sanitize" if SANITIZE else "build")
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


class EditableWheel(editable_wheel):
    """Puts a folder of links on the path, as type checkers cannot follow the usual import hook."""

    def finalize_options(self) -> None:
        LINKS.mkdir(exist_ok=True)
        for top, package in INSTALLED_AS.items():
            if not (LINKS / package).exists():
                (LINKS / package).symlink_to(Path("..", top))
        self.distribution.packages, self.distribution.package_dir = PACKAGES, {"": str(LINKS)}
        super().finalize_options()


class BuildExtensions(build_ext):
    def run(self) -> None:
        if self.editable_mode:  # not in a temporary folder, so that only what changed is rebuilt
            self.build_lib = self.build_temp = str(BUILD / "editable")
        super().run()


setup(
    packages=[*PACKAGES, "runtime.include"],
    package_dir={"runtime": "runtime", "runtime_plugins": "plugins", "runtime.include": "include"},
    package_data={
        "": ["*.h", "*.cuh", "*.pxd", "*.pyi", "py.typed"],
        "runtime.include": ["**/*.*h"],
    },
    include_package_data=False,
    ext_modules=cythonize(
        [with_numpy(extension(path)) for path in sources("*.pyx")],
        compiler_directives=DIRECTIVES,
        build_dir=str(BUILD / "cython"),
    )
    + [extension(path) for path in sources("*.c")],
    cmdclass={"build_ext": BuildExtensions, "editable_wheel": EditableWheel},
    options={"build_ext": {"parallel": os.cpu_count()}},
)

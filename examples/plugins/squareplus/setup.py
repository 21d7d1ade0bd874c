"""Builds the kernel. The metadata is in pyproject.toml."""

from setuptools import Extension, setup

import runtime as rt

FLAGS = ["-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off", "-fwrapv"]

setup(
    packages=["runtime_squareplus"],
    ext_modules=[
        Extension(
            "runtime_squareplus.kernels",
            ["runtime_squareplus/kernels.c"],
            include_dirs=[rt.get_include()],
            extra_compile_args=FLAGS,
            libraries=["m"],
        )
    ],
)

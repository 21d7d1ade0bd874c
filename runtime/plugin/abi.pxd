# What <runtime/kernel.h> declares, for kernels in Cython.

from ..core.abi cimport *  # no-cython-lint

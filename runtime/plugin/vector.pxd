# What <runtime/vector.h> declares, for kernels in Cython.

from ..core.vector cimport *  # no-cython-lint

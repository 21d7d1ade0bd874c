# The context that the loop of a `Stacked` kernel gets, for kernels in Cython.

from ..core.stacks cimport Stack  # no-cython-lint

"""Linear algebra on stacks of matrices, as in the array API standard and `numpy.linalg`."""

from numpy.linalg import LinAlgError as LinAlgError

from runtime_plugins.decompositions import *
from runtime_plugins.determinants import *
from runtime_plugins.least_squares import *
from runtime_plugins.linalg_variants import *
from runtime_plugins.norms import *
from runtime_plugins.solving import *

from . import cross as cross
from . import matmul as matmul
from . import matrix_transpose as matrix_transpose
from . import tensordot as tensordot
from . import vecdot as vecdot

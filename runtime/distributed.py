"""Differentiable collectives over MPI, for several processes or machines."""

from runtime_plugins.distributed import *

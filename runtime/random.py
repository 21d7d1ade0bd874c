"""Random tensors, named as in `numpy.random`."""

from runtime_plugins.random import *

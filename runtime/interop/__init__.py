"""Tensors in other people's code: NumPy's protocols, DLPack, pickle and copy, and files."""

from . import copying, numpy_dispatch
from .dlpack import from_dlpack
from .saving import load, save

__all__ = ["copying", "from_dlpack", "load", "numpy_dispatch", "save"]

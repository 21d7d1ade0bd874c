"""Discrete Fourier transforms, as in the array API standard and `numpy.fft`."""

from runtime_plugins.fourier import *

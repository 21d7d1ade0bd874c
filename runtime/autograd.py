"""The tape's functions, named as in `torch.autograd`."""

from .autodiff.tape import backward as backward
from .autodiff.tape import grad as grad

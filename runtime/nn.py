"""The functions of neural networks, named as in `torch.nn.functional`."""

from runtime_plugins.activations import *
from runtime_plugins.gathering import embedding as embedding
from runtime_plugins.hyperbolic import tanh as tanh
from runtime_plugins.layers import *
from runtime_plugins.logistic import logsigmoid as logsigmoid
from runtime_plugins.logistic import sigmoid as sigmoid
from runtime_plugins.logistic import softplus as softplus
from runtime_plugins.losses import *
from runtime_plugins.normalization import *
from runtime_plugins.segments import one_hot as one_hot

from .networks import *

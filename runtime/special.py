"""Special functions, named as in `scipy.special`."""

from runtime_plugins.entropy import *
from runtime_plugins.gamma import *
from runtime_plugins.logistic import expit as expit
from runtime_plugins.logistic import log_expit as log_expit
from runtime_plugins.logistic import logit as logit
from runtime_plugins.normal import *
from runtime_plugins.sinc import *
from runtime_plugins.softmax import *

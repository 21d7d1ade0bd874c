"""Dense networks as plain lists of layers, and the usual ways to draw their weights."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import runtime as rt
from runtime_plugins.hyperbolic import tanh

from .core.tensor import Tensor

__all__ = [
    "glorot_normal", "glorot_uniform", "he_normal", "he_uniform", "init_mlp", "lecun_normal",
    "lecun_uniform", "mlp", "orthogonal",
]  # fmt: skip

Layers = list[dict[str, Tensor]]
Initialiser = Callable[..., Tensor]


def _generator(rng: Any) -> Any:
    """A generator, ours or NumPy's, as it is; a new one for a seed."""
    return rng if hasattr(rng, "uniform") else rt.random.default_rng(rng)


def _fans(name: str, shape: Sequence[int]) -> tuple[int, int]:
    if len(shape) < 2 or min(shape) < 1:
        raise ValueError(f"{name}: expected a shape (..., inputs, outputs) without 0, got {shape}")
    window = math.prod(shape[:-2])
    return shape[-2] * window, shape[-1] * window


def _scaled(name: str, formula: str, variance: Callable[[int, int], float]) -> Initialiser:
    def draw(rng: Any, shape: Sequence[int], dtype: Any = None, gain: float = 1.0) -> Tensor:
        deviation = gain * math.sqrt(variance(*_fans(name, shape)))
        if name.endswith("normal"):
            unit = _generator(rng).normal(size=shape)
        else:
            unit = _generator(rng).uniform(-math.sqrt(3), math.sqrt(3), shape)
        return rt.asarray(deviation * unit, dtype)

    draw.__name__ = draw.__qualname__ = name
    draw.__doc__ = f"Weights of shape (..., inputs, outputs), with variance gain**2 * {formula}."
    return draw


_GLOROT = "2 / (inputs + outputs)", lambda inputs, outputs: 2 / (inputs + outputs)
_HE = "2 / inputs", lambda inputs, outputs: 2 / inputs
_LECUN = "1 / inputs", lambda inputs, outputs: 1 / inputs

glorot_normal = _scaled("glorot_normal", *_GLOROT)
glorot_uniform = _scaled("glorot_uniform", *_GLOROT)
he_normal = _scaled("he_normal", *_HE)
he_uniform = _scaled("he_uniform", *_HE)
lecun_normal = _scaled("lecun_normal", *_LECUN)
lecun_uniform = _scaled("lecun_uniform", *_LECUN)


def orthogonal(rng: Any, shape: Sequence[int], dtype: Any = None, gain: float = 1.0) -> Tensor:
    """Weights whose columns are orthonormal, times `gain`; or their rows, if those are fewer."""
    rows, columns = _fans("orthogonal", shape)[0], shape[-1]
    q, r = rt.linalg.qr(_generator(rng).normal(size=(max(rows, columns), min(rows, columns))))
    q = q * rt.sign(rt.linalg.diagonal(r))  # QR's own choice of signs would bias the draw
    return rt.asarray(gain * (q if rows >= columns else q.T).reshape(shape), dtype)


def init_mlp(
    rng: Any, sizes: Sequence[int], dtype: Any = None, init: Initialiser = glorot_normal
) -> Layers:
    """A dense network with these widths, input first: a dict of "weight" and "bias" per layer.

    `rng` is a generator or a seed. `init(rng, (inputs, outputs), dtype)` draws each weight, and
    biases are zero.
    """
    if len(sizes) < 2:
        raise ValueError(f"init_mlp: expected at least the input and output widths, got {sizes}")
    rng = _generator(rng)
    weights = [rt.asarray(init(rng, shape, dtype)) for shape in itertools.pairwise(sizes)]
    return [{"weight": w, "bias": rt.zeros(w.shape[1], dtype, device=w.device)} for w in weights]


def mlp(layers: Layers, x: Any, activation: Callable[[Tensor], Tensor] = tanh) -> Tensor:
    """The network on points (..., inputs), with `activation` after each layer but the last."""
    for layer in layers[:-1]:
        x = activation(x @ layer["weight"] + layer["bias"])
    return x @ layers[-1]["weight"] + layers[-1]["bias"]

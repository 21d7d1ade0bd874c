"""Compiled programs of other kinds and sizes: python compare.py --module applications"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from libraries import Function, Library
from workloads import (
    POISSON,
    Inputs,
    Spelling,
    Workload,
    burgers_forward,
    burgers_jet,
    burgers_tape,
    network,
    network_inputs,
    one,
    pinn,
    uniform,
)


def joined(*parts: Inputs) -> Inputs:
    return lambda rng: [array for part in parts for array in part(rng)]


def weights_of(widths: Sequence[int], dtype: str = "float32") -> Inputs:
    return lambda rng: network_inputs(widths, 1, dtype)(rng)[1:]


def gradient(loss: Spelling, data: int) -> Spelling:
    """The gradient by all arguments but the first `data` ones."""

    def run(lib: Library, *args: Any) -> Any:
        wanted = tuple(range(len(args) - data))
        return lib.grad(partial(loss, lib, *args[:data]), wanted)(*args[data:])

    return run


def log_sum_exp(xp: Any, z: Any) -> Any:
    top = xp.amax(z, axis=-1, keepdims=True)
    return xp.log(xp.sum(xp.exp(z - top), axis=-1)) + top[..., 0]


def force_field(lib: Library, positions: Any, forces: Any, centres: Any, *weights: Any) -> Any:
    """The error in the forces of a pair potential that is a network of radial features."""
    xp = lib.xp

    def energy(x: Any) -> Any:
        between = x[:, :, None, :] - x[:, None, :, :]
        distance = xp.sqrt(xp.sum(between * between, axis=-1) + 1e-3)
        features = xp.exp(-4 * (distance[..., None] - centres) ** 2)
        return xp.sum(network(xp.tanh, weights, xp.reshape(features, (-1, centres.shape[0]))))

    return xp.mean((lib.grad(energy)(positions) + forces) ** 2)


def mixture(lib: Library, x: Any, means: Any, log_scales: Any, logits: Any) -> Any:
    xp = lib.xp
    z = (x[:, None, :] - means) * xp.exp(-log_scales)
    log_density = logits - xp.sum(0.5 * z * z + log_scales, axis=-1)
    return log_sum_exp(xp, logits) - xp.mean(log_sum_exp(xp, log_density))


def stencil(lib: Library, target: Any, u: Any) -> Any:
    """The misfit after six steps of reaction and diffusion, on a shrinking grid."""
    for _ in range(6):
        inner = u[1:-1, 1:-1]
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u = inner + 0.1 * (around - 4 * inner) + 0.05 * inner * (1 - inner * inner)
    return lib.xp.mean((u - target) ** 2)


def classifier(lib: Library, x: Any, labels: Any, *weights: Any) -> Any:
    xp = lib.xp
    for w, b in zip(weights[:-2:2], weights[1:-2:2]):
        x = x @ w + b
        x = xp.where(x > 0, x, 0.01 * x)
    logits = x @ weights[-2] + weights[-1]
    return xp.mean(log_sum_exp(xp, logits) - xp.sum(labels * logits, axis=-1))


def neural_ode(lib: Library, y: Any, *weights: Any) -> Any:
    """Twenty midpoint steps of a small network's flow."""

    def slope(y: Any) -> Any:
        return lib.xp.tanh(y @ weights[0] + weights[1]) @ weights[2] + weights[3]

    for _ in range(20):
        y = y + 0.05 * slope(y + 0.025 * slope(y))
    return lib.xp.mean(y * y)


def attention(lib: Library, x: Any, to_query: Any, to_key: Any, to_value: Any) -> Any:
    xp = lib.xp
    scores = (x @ to_query) @ xp.swapaxes(x @ to_key, -1, -2) / math.sqrt(x.shape[-1])
    mixed = xp.exp(scores - log_sum_exp(xp, scores)[..., None]) @ (x @ to_value)
    centred = x + mixed - xp.mean(x + mixed, axis=-1, keepdims=True)
    return xp.mean(x * centred / xp.sqrt(xp.mean(centred**2, axis=-1, keepdims=True) + 1e-5))


def gravity(lib: Library, masses: Any, x: Any) -> Any:
    xp = lib.xp
    between = x[:, None, :] - x[None, :, :]
    return -xp.sum(masses[:, None] * masses / xp.sqrt(xp.sum(between**2, axis=-1) + 0.01))


def peaks(lib: Library, t: Any, y: Any, heights: Any, centres: Any, widths: Any) -> Any:
    """A least-squares fit of a few Gaussian peaks to a spectrum."""
    model = lib.xp.sum(
        heights * lib.xp.exp(-(((t[:, None] - centres) / (2 + widths)) ** 2)), axis=1
    )
    return lib.xp.sum((model - y) ** 2)


def neighbours(lib: Library, first: Any, second: Any, x: Any, centres: Any, *weights: Any) -> Any:
    """The squared forces of a potential that passes one message along each listed pair."""
    xp = lib.xp

    def energy(x: Any) -> Any:
        distance = xp.sqrt(xp.sum((x[first] - x[second]) ** 2, axis=-1) + 0.01)
        messages = xp.tanh(xp.exp(-((distance[:, None] - centres) ** 2)) @ weights[0])
        return xp.sum(xp.tanh(0.05 * lib.segment_sum(messages, first, x.shape[0])) @ weights[1])

    return xp.mean(lib.grad(energy)(x) ** 2)


def gaussian_process(lib: Library, identity: Any, x: Any, y: Any, log_scales: Any) -> Any:
    """The negative log likelihood, less a constant."""
    xp, z = lib.xp, x * lib.xp.exp(log_scales)
    kernel = xp.exp(-0.5 * xp.sum((z[:, None] - z) ** 2, axis=-1)) + 0.1 * identity
    factor = xp.linalg.cholesky(kernel)
    return xp.sum(lib.solve_lower(factor, y) ** 2) / 2 + xp.sum(xp.log(xp.diagonal(factor)))


def recurrent(lib: Library, x: Any, from_input: Any, from_state: Any, bias: Any) -> Any:
    state, total = lib.xp.tanh(x[0] @ from_input), 0
    for step in range(1, x.shape[0]):
        state = lib.xp.tanh(x[step] @ from_input + 0.2 * state @ from_state + bias)
        total = total + lib.xp.mean(state**2)
    return total


def rays(lib: Library, target: Any, points: Any, *weights: Any) -> Any:
    """The error in the brightness of rays through a field of density and colour."""
    xp = lib.xp
    hidden = xp.sin(xp.sin(points @ weights[0] + weights[1]) @ weights[2] + weights[3])
    field = hidden @ weights[4] + weights[5]
    depth = 0.1 * xp.exp(field[..., 0])
    shares = xp.exp(depth - xp.cumsum(depth, 1)) * (1 - xp.exp(-depth))
    return xp.mean((xp.sum(shares * field[..., 1], axis=1) - target) ** 2)


def denoising(lib: Library, noisy: Any, u: Any) -> Any:
    """Total variation: a single, large stencil."""
    down, right = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
    return lib.xp.sum(lib.xp.sqrt(down**2 + right**2 + 0.01)) + lib.xp.sum((u - noisy) ** 2)


def with_boundary(residual: Spelling) -> Spelling:
    def loss(lib: Library, edge: Any, x: Any, *weights: Any) -> Any:
        u: Function = partial(network, lib.xp.tanh, weights)
        misfit = u(edge) + lib.xp.sin(math.pi * edge[:, 0])
        return lib.xp.mean(residual(lib, u, x) ** 2) + lib.xp.mean(misfit**2)

    return gradient(loss, 2)


def poisson(name: str, inputs: Inputs, activation: str = "tanh") -> Workload:
    return replace(pinn(name, 2, inputs, activation, **POISSON), each={})


def program(name: str, loss: Spelling, data: int, inputs: Inputs) -> Workload:
    return one(name, "programs", 2, inputs, gradient(loss, data))


BURGERS = {"tape": burgers_tape, "forward": burgers_forward, "jet": burgers_jet}
ATOMS = (16, 24, 3)

WORKLOADS = [
    poisson("sine-network", network_inputs([3, 48, 48, 48, 1], 6000), "sin"),
    poisson("float64", network_inputs([2, 30, 30, 30, 30, 1], 5000, "float64")),
    poisson("eight-inputs", network_inputs([8, 40, 40, 1], 3000)),
    poisson("few-points", network_inputs([2, 50, 50, 50, 1], 256)),
    poisson("wide-network", network_inputs([2, 200, 200, 1], 2000)),
    Workload(
        "two-batches",
        "pinn",
        2,
        joined(uniform((400, 2)), network_inputs([2, *[24] * 5, 1], 7001)),
        {name: with_boundary(residual) for name, residual in BURGERS.items()},
    ),
    program(
        "force-field",
        force_field,
        3,
        joined(uniform(ATOMS, ATOMS, (16,)), weights_of([16, 32, 32, 1])),
    ),
    program("mixture", mixture, 1, uniform((20_000, 5), (8, 5), (8, 5), (8,), dtype="float64")),
    program("stencil", stencil, 1, uniform((500, 500), (512, 512))),
    program(
        "classifier",
        classifier,
        2,
        joined(uniform((2048, 64), (2048, 10)), weights_of([64, 128, 128, 10])),
    ),
    program("neural-ode", neural_ode, 1, network_inputs([4, 32, 4], 1000)),
    program("attention", attention, 1, uniform((64, 50, 32), *[(32, 32)] * 3)),
    program("gravity", gravity, 1, uniform((700,), (700, 3), dtype="float64")),
    program("peaks", peaks, 2, uniform((2000,), (2000,), (6,), (6,), (6,), dtype="float64")),
    program(
        "neighbours",
        neighbours,
        4,
        joined(
            lambda rng: [np.arange(2000).repeat(20), rng.integers(2000, size=40_000)],
            uniform((2000, 3), (16,), (16, 32), (32,)),
        ),
    ),
    program(
        "gaussian-process",
        gaussian_process,
        3,
        joined(lambda rng: [np.eye(300)], uniform((300, 4), (300, 1), (4,), dtype="float64")),
    ),
    program("recurrent", recurrent, 1, uniform((30, 64, 8), (8, 32), (32, 32), (32,))),
    program("rays", rays, 2, joined(uniform((1024,), (1024, 32, 3)), weights_of([3, 32, 32, 2]))),
    program("denoising", denoising, 1, uniform((1024, 1024), (1024, 1024))),
]

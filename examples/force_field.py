"""A neural force field, trained on forces alone, on clusters of 4 to 16 atoms with a single trace.

The model gives an energy, and its forces are minus the gradient of that, so training takes a second
derivative. The data come from a many-body potential of the Finnis-Sinclair form.
"""

import argparse
import itertools
import time

import numpy as np

import runtime as rt

CENTRES = np.linspace(0.6, 3.0, 12)
LATTICE = 1.1 * np.array(list(itertools.product(range(3), repeat=3)))


def distances(positions):
    """(..., atoms, atoms), with each atom too far from itself to feel it."""
    offsets = positions[..., :, None, :] - positions[..., None, :, :]
    return rt.sqrt(rt.sum(offsets**2, axis=-1) + 1e4 * rt.eye(positions.shape[-2]))


def true_energy(positions):
    r = distances(positions)
    density = rt.sum(rt.exp(-3 * (r - 1)), axis=-1)
    return rt.sum(0.1 * rt.exp(-6 * (r - 1))) - rt.sum(rt.sqrt(density))


def model_energy(positions, params):
    """Each atom's energy is a network of how many neighbours it has at each distance."""
    shells = rt.exp(-(((distances(positions)[..., None] - CENTRES) / 0.3) ** 2))
    return rt.sum(rt.nn.mlp(params, rt.sum(shells, axis=-2) / 2, rt.nn.silu))


def clusters(rng, count, atoms):
    """Positions (count, atoms, 3), shaken from the sites of a cubic lattice, and their forces."""
    sites = rng.permuted(np.tile(np.arange(len(LATTICE)), (count, 1)), axis=1)[:, :atoms]
    positions = rt.asarray(LATTICE[sites] + rng.uniform(-0.15, 0.15, (count, atoms, 3)))
    return positions, -rt.grad(true_energy)(positions)


def loss(params, positions, forces):
    predicted = -rt.grad(model_energy)(positions, params)
    return rt.mean((predicted - forces) ** 2)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=4000, help="steps of Adam")
    options = parser.parse_args(arguments)

    start = time.perf_counter()
    rng = np.random.default_rng(0)
    params = rt.nn.init_mlp(rng, [len(CENTRES), 32, 32, 1])
    optimizer = rt.optim.adam(rt.optim.cosine_decay(1e-2, options.steps), max_norm=1.0)
    state = optimizer.init(params)

    @rt.jit
    def step(params, state, positions, forces):
        return optimizer.step(params, rt.grad(loss)(params, positions, forces), state)

    for _ in range(options.steps):
        params, state = step(params, state, *clusters(rng, 8, rng.integers(4, 17)))

    positions, forces = clusters(rng, 200, 12)
    error = rt.sqrt(loss(params, positions, forces) / rt.mean(forces**2))
    print(f"traces: {step.trace_count}")
    print(f"relative force error {error:.2e} in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()

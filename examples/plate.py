"""A square plate under a uniform load, simply supported at its edges: a fourth-order equation.

    laplacian(laplacian(w)) = 1  on the unit square,  w = laplacian(w) = 0  on its edges

A network learns the deflection from the equation alone, through gradients of fifth order, and is
compared with Navier's series.
"""

import argparse
import time
from functools import partial

import numpy as np

import runtime as rt

EDGE_WEIGHT = 100


def deflection(params, points):
    """The factor in front makes it 0 on the edges."""
    x, y = points[..., 0], points[..., 1]
    return x * (1 - x) * y * (1 - y) * rt.nn.mlp(params, 2 * points - 1)[..., 0] / 10


def loss(params, interior, edges):
    moment = rt.laplacian(partial(deflection, params))
    load = rt.laplacian(moment)
    return rt.mean((load(interior) - 1) ** 2) + EDGE_WEIGHT * rt.mean(moment(edges) ** 2)


def navier(points):
    """The exact deflection, as a double sine series."""
    k = np.pi * np.arange(1, 100, 2)
    along_x, along_y = (np.sin(points[..., axis, None] * k) / k for axis in range(2))
    return 16 * np.sum(along_x @ (k[:, None] ** 2 + k**2) ** -2 * along_y, axis=-1)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=2000, help="steps of L-BFGS")
    parser.add_argument("--side", type=int, default=24, help="points along each side")
    options = parser.parse_args(arguments)

    start = time.perf_counter()
    ticks = np.linspace(0, 1, options.side)
    grid = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)
    on_edge = np.isin(grid, [0, 1]).any(axis=1)
    params = rt.nn.init_mlp(0, [2, 16, 16, 1])
    data = grid[~on_edge], grid[on_edge]
    params = rt.optim.lbfgs(loss, params, *data, steps=options.steps, history=100).params

    centre = np.array([0.5, 0.5])
    print(f"deflection at the centre {deflection(params, centre):.6f}, exact {navier(centre):.6f}")
    unseen = np.random.default_rng(0).random((2000, 2))
    truth = navier(unseen)
    error = np.linalg.norm(deflection(params, unseen) - truth) / np.linalg.norm(truth)
    print(f"relative L2 error {error:.2e} in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()

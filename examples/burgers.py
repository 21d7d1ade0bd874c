"""A physics-informed network for Burgers' equation, after Raissi et al. (2019).

    u_t + u u_x = (0.01 / pi) u_xx  on [-1, 1] x [0, 1]
    u(x, 0) = -sin(pi x),  u(-1, t) = u(1, t) = 0

The network sees only the equation and 100 boundary points. The loss holds second derivatives of the
network, so its gradient is of third order. Unlike in the paper, the interior points are drawn anew
every few hundred steps, more densely where the residual is large, which resolves the shock sooner.
"""

import argparse
import time

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

import runtime as rt

VISCOSITY = 0.01 / np.pi
BOUNDARY_WEIGHT = 20
STEPS_PER_DRAW = 500


def network(params, x, t):
    return rt.nn.mlp(params, rt.stack([4 * x, 8 * t - 4], axis=-1))[..., 0]


def residual(params, x, t):
    one = rt.ones_like(x)
    u, (u_x, u_xx) = rt.jet(lambda x: network(params, x, t), [x], [[one, None]])
    _, u_t = rt.jvp(lambda t: network(params, x, t), [t], [one])
    return u_t + u * u_x - VISCOSITY * u_xx


def loss(params, interior, boundary):
    x, t = boundary
    mismatch = network(params, x, t) + rt.sin(np.pi * x)  # the sine is 0 at both ends, too
    return rt.mean(residual(params, *interior) ** 2) + BOUNDARY_WEIGHT * rt.mean(mismatch**2)


def boundary_points():
    """50 points at t = 0, and 25 at each end."""
    times = np.linspace(0.04, 1, 25)
    x = np.concatenate([np.linspace(-1, 1, 50), np.repeat([-1, 1], 25)])
    t = np.concatenate([np.zeros(50), times, times])
    return rt.asarray(x, rt.float32), rt.asarray(t, rt.float32)


def interior_points(rng, params, count):
    """Half of the probability is spread evenly, and half in proportion to the residual."""
    x = rng.uniform(-1, 1, 5 * count, dtype=rt.float32)
    t = rng.uniform(0, 1, 5 * count, dtype=rt.float32)
    error = rt.abs(rt.jit(residual)(params, x, t)).astype(rt.float64)
    weight = error + error.mean()
    chosen = rng.choice(5 * count, count, replace=False, p=weight / weight.sum())
    return x[chosen], t[chosen]


def train(steps, points, seed):
    rng = rt.random.default_rng(seed)
    params = rt.nn.init_mlp(rng, [2, *[20] * 8, 1], rt.float32)
    with tqdm(total=steps, desc="L-BFGS", unit="step") as bar:

        def advance(params, value):
            bar.set_postfix_str(f"loss {value:.2e}", refresh=False)
            bar.update()

        for done in range(0, steps, STEPS_PER_DRAW):
            data = interior_points(rng, params, points), boundary_points()
            count = min(STEPS_PER_DRAW, steps - done)
            result = rt.optim.lbfgs(loss, params, *data, steps=count, history=100, callback=advance)
            params = result.params
    return params


def exact(x, t):
    """The Cole-Hopf solution, with its two integrals by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite.hermgauss(100)
    angle = np.pi * (x[..., None] - np.sqrt(4 * VISCOSITY * t[..., None]) * nodes)
    heat = weights * np.exp(-np.cos(angle) / (2 * np.pi * VISCOSITY))
    return -np.sum(np.sin(angle) * heat, axis=-1) / np.sum(heat, axis=-1)


def draw(path, x, t, learned, truth):
    figure = Figure(figsize=(13, 3.6), layout="constrained")
    panels = [
        ("Network", learned, "RdBu_r"),
        ("Exact", truth, "RdBu_r"),
        ("Absolute error", abs(learned - truth), "magma"),
    ]
    for axes, (title, values, colours) in zip(figure.subplots(1, 3), panels):
        figure.colorbar(axes.pcolormesh(t, x, values, cmap=colours))
        axes.set(title=title, xlabel="t", ylabel="x")
    figure.savefig(path)
    print(f"picture in {path}")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=3000, help="steps of L-BFGS")
    parser.add_argument("--points", type=int, default=10_000, help="interior points")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--picture", default="burgers.png", help="where the picture goes")
    options = parser.parse_args(arguments)

    start = time.perf_counter()
    params = train(options.steps, options.points, options.seed)
    x, t = np.meshgrid(np.linspace(-1, 1, 256), np.linspace(0, 0.99, 100))  # the paper's grid
    learned, truth = np.asarray(network(params, x, t)), exact(x, t)
    draw(options.picture, x, t, learned, truth)
    error = np.linalg.norm(learned - truth) / np.linalg.norm(truth)
    print(f"relative L2 error {error:.2e} in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()

"""A damped oscillation, fitted by SciPy, with error bars from the Hessian.

Those take the posterior to be Gaussian. Hamiltonian Monte Carlo, which does not, checks them.
"""

import argparse

import numpy as np
from scipy.optimize import minimize

import runtime as rt

NOISE = 0.1
TRUTH = {"amplitude": 2.0, "decay": 0.3, "frequency": 3.0, "phase": 0.5}
GUESS = {"amplitude": 1.0, "decay": 0.5, "frequency": 2.8, "phase": 0.0}


def model(p, t):
    return p["amplitude"] * rt.exp(-p["decay"] * t) * rt.cos(p["frequency"] * t + p["phase"])


def negative_log_likelihood(p, t, y):
    return rt.sum(((model(p, t) - y) / NOISE) ** 2) / 2


def hamiltonian_monte_carlo(rng, potential, z, count, step=0.3, leaps=5):
    """`count` draws from the density exp(-potential), in a chain that starts at `z`."""

    @rt.jit
    def transition(z):
        momentum = rng.normal(size=z.shape)
        energy, slope = rt.value_and_grad(potential)(z)
        before, proposal = energy + momentum @ momentum / 2, z
        for _ in range(leaps):
            momentum -= step / 2 * slope
            proposal = proposal + step * momentum
            energy, slope = rt.value_and_grad(potential)(proposal)
            momentum -= step / 2 * slope
        after = energy + momentum @ momentum / 2
        return rt.where(rt.log(rng.random()) < before - after, proposal, z)

    return rt.stack([z := transition(z) for _ in range(count)])


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draws", type=int, default=10_000, help="length of the chain")
    options = parser.parse_args(arguments)

    rng = rt.random.default_rng(0)
    t = rt.linspace(0, 10, 200)
    y = model(TRUTH, t) + rng.normal(0, NOISE, t.shape)

    problem = rt.optim.for_scipy(negative_log_likelihood, GUESS, t, y)
    fit = minimize(
        problem.fun, problem.x0, jac=problem.jac, hess=problem.hess, method="trust-exact"
    )
    covariance = np.linalg.inv(problem.hess(fit.x))

    # The chain moves in units of the Gaussian's axes, where one step size suits every direction.
    axes = np.linalg.cholesky(covariance).T

    def potential(z):
        return negative_log_likelihood(problem.unravel(fit.x + z @ axes), t, y)

    draws = fit.x + hamiltonian_monte_carlo(rng, potential, rt.zeros(4), options.draws) @ axes

    columns = [fit.x, np.sqrt(np.diag(covariance)), draws.mean(axis=0), draws.std(axis=0)]
    best, error, mean, spread = map(problem.unravel, columns)
    print(f"{'':10} {'truth':>6} {'fit and Hessian':>18} {'Monte Carlo':>18}")
    for name, truth in TRUTH.items():
        fitted = f"{best[name]:.4f} +- {error[name]:.4f}"
        sampled = f"{mean[name]:.4f} +- {spread[name]:.4f}"
        print(f"{name:10} {truth:6} {fitted:>18} {sampled:>18}")


if __name__ == "__main__":
    main()

"""Each example, run at a small size."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def load(name):
    return runpy.run_path(EXAMPLES / f"{name}.py")


@pytest.fixture
def run(capsys):
    def lines(name, *arguments):
        load(name)["main"](list(map(str, arguments)))
        return capsys.readouterr().out.splitlines()

    return lines


def error_in(line):
    return float(re.fullmatch(r"relative .* error (\S+) in \S+ s", line)[1])


def test_burgers(run, tmp_path):
    picture = tmp_path / "burgers.png"
    # With only 1,000 points, some runs settle on a shock in the wrong place.
    last = run("burgers", "--steps=2000", "--points=2500", "--picture", picture)[-1]
    assert error_in(last) < 0.05
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_the_exact_solution_of_burgers_solves_it():
    u, h = load("burgers")["exact"], 1e-5
    x, t = np.meshgrid(np.linspace(-1, 1, 401), [0.1, 0.5, 0.99])
    left, middle, right = u(x - h, t), u(x, t), u(x + h, t)
    flow = (u(x, t + h) - u(x, t - h) + middle * (right - left)) / (2 * h)
    np.testing.assert_allclose(flow, 0.01 / np.pi * (left - 2 * middle + right) / h**2, atol=1e-3)
    np.testing.assert_allclose(u(x, 0 * t), -np.sin(np.pi * x), atol=1e-12)
    np.testing.assert_allclose(middle[:, [0, -1]], 0, atol=1e-12)


def test_plate(run):
    centre, last = run("plate", "--steps=400", "--side=16")
    assert centre.endswith("exact 0.004062")  # the tabulated 0.00406 q a^4 / D
    assert error_in(last) < 5e-3


def test_force_field(run):
    traces, last = run("force_field", "--steps=600")
    assert traces == "traces: 1" and error_in(last) < 0.08


def test_curve_fit(run):
    rows = [re.findall(r"[\d.]+", line) for line in run("curve_fit", "--draws=3000")[1:]]
    truth, best, error, mean, spread = np.array(rows, float).T
    assert len(truth) == 4
    assert np.all(abs(best - truth) < 3 * error) and np.all(abs(mean - best) < error / 4)
    np.testing.assert_allclose(spread, error, rtol=0.1)

"""Collectives between two ranks on loopback. Each rank runs this file as a script."""

import numpy as np
import optree
import pytest
from launching import run_ranks
from numpy.testing import assert_allclose

import runtime as rt
from runtime import distributed as dist
from runtime.plugin import ALL

DATA = np.random.default_rng(0).normal(size=(2, 3, 4))


def assert_close(found, expected):
    assert_allclose(np.asarray(found), np.asarray(expected), rtol=1e-12, atol=1e-13)


def check_values(me):
    tree = {"x": rt.asarray(DATA[me]).T, "more": (me + 1, None, rt.zeros((0, 2)))}
    for op in ("sum", "mean", "max", "min"):
        found = dist.all_reduce(tree, op)
        assert_close(found["x"], getattr(np, op)(DATA, axis=0).T)
        assert found["more"][0].item() == getattr(np, op)([1, 2])
        assert optree.tree_structure(found) == optree.tree_structure(tree)
    assert_close(dist.broadcast(tree, root=1)["x"], DATA[1].T)
    assert_close(dist.all_gather(tree)["x"], DATA.transpose(0, 2, 1))
    assert dist.all_gather(tree)["more"][2].shape == (2, 0, 2)
    assert dist.all_reduce({}) == {}


def check_every_dtype(me):
    tree = [rt.asarray([me, 1]).astype(dtype) for dtype in ALL]
    results = zip(ALL, dist.all_reduce(tree), dist.broadcast(tree), dist.all_gather(tree))
    for dtype, total, first, stacked in results:
        assert (total.tolist(), first.tolist()) == ([1, 2], [0, 1])
        assert stacked.tolist() == [[0, 1], [1, 1]]
        assert first.dtype is stacked.dtype is dtype
        assert total.dtype is (rt.int64 if dtype is rt.bool else dtype)
    assert dist.all_reduce(rt.asarray(60000, rt.float16), "mean").item() == 60000


def check_derivatives_against_one_process(me):
    x, everyone = rt.asarray(DATA[me]), rt.asarray(DATA)
    for collective, alone in [
        (dist.all_reduce, lambda xs: xs.sum(axis=0)),
        (lambda x: dist.all_reduce(x, "mean"), lambda xs: xs.mean(axis=0)),
        (lambda x: dist.all_reduce(x, "max"), lambda xs: xs.max(axis=0)),
        (lambda x: dist.broadcast(x, 1), lambda xs: xs[1]),
        (dist.all_gather, lambda xs: xs),
    ]:

        def mine(x, collective=collective):
            return rt.sin(collective(x * x) * (me + 1) + x).sum()

        def total(xs, alone=alone):
            return sum(rt.sin(alone(xs * xs) * (r + 1) + xs[r]).sum() for r in range(2))

        def penalty(f):
            return lambda x: (rt.grad(f)(x) ** 2).sum()

        leaf = rt.asarray(x, requires_grad=True)
        mine(leaf).backward()
        assert_close(leaf.grad, rt.grad(total)(everyone)[me])
        assert_close(rt.grad(penalty(mine))(x), rt.grad(penalty(total))(everyone)[me])
        assert_close(rt.jvp(collective, (x,), (x,))[1], alone(everyone))


def check_data_parallel_training_matches_one_process(me):
    rng = np.random.default_rng(1)
    x = rt.asarray(rng.normal(size=(32, 3)))
    y = rt.sin(x.sum(axis=1))

    def loss(weights, x, y):
        return ((rt.tanh(x @ weights["inner"]) @ weights["outer"] - y) ** 2).mean()

    def train(weights, x, y, combine):
        gradient = rt.jit(rt.grad(loss))
        for _ in range(50):
            slopes = combine(gradient(weights, x, y))
            weights = optree.tree_map(lambda w, g: w - 0.1 * g, weights, slopes)
        return weights

    own = np.random.default_rng(me)
    start = dist.broadcast({"inner": own.normal(size=(3, 8)), "outer": own.normal(size=8)})
    together = train(start, x[me::2], y[me::2], lambda g: dist.all_reduce(g, "mean"))
    optree.tree_map(assert_close, together, train(start, x, y, lambda g: g))
    assert loss(together, x, y) < loss(start, x, y) / 5
    copies = dist.all_gather(together["inner"])
    assert copies[0].tolist() == copies[1].tolist()


def check_traces_are_refused(me):
    for collective in (dist.all_reduce, dist.broadcast, dist.all_gather):
        for transform in (rt.jit, rt.vmap):
            with pytest.raises(RuntimeError, match="between compiled steps"):
                transform(collective)(rt.ones(2))


def check_disagreement_raises_on_both_ranks(me):
    leaf = rt.ones(2).requires_grad_()
    total = dist.all_reduce(leaf).sum()
    for call in (
        lambda: dist.all_reduce(rt.ones((2, 3) if me else (3, 2))),
        lambda: dist.all_reduce(rt.ones(2, rt.int64 if me else rt.float64)),
        lambda: dist.all_reduce({"ab"[me]: 1.0}),
        lambda: dist.all_reduce(1.0, "sum" if me else "mean"),
        lambda: dist.broadcast(1.0, root=me),
        lambda: total.backward() if me else dist.all_reduce(leaf),
    ):
        with pytest.raises(ValueError, match=r"(?s)rank 0: .*rank 1: "):
            call()
    assert dist.all_reduce(1).item() == 2


def check_options(me):
    from mpi4py import MPI

    assert dist.all_gather(me, comm=MPI.COMM_WORLD.Split(key=-me)).tolist() == [1, 0]
    assert dist.all_reduce(me, comm=MPI.COMM_SELF).item() == me
    with pytest.raises(ValueError, match="below 2"):
        dist.broadcast(1.0, root=2)
    with pytest.raises(ValueError, match="median"):
        dist.all_reduce(1.0, "median")
    with pytest.raises(TypeError, match="intracommunicator"):
        dist.all_reduce(1.0, comm=MPI.COMM_NULL)


CHECKS = [check for name, check in list(globals().items()) if name.startswith("check_")]


def test_two_ranks():
    assert run_ranks(__file__).count("passed") == 2


if __name__ == "__main__":
    assert dist.world_size() == 2
    for check in CHECKS:
        check(dist.rank())
    print("passed")

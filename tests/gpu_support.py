"""The GPU that the tests run on: a simulated one, or with RUNTIME_TEST_GPU=1 a real one."""

import os
from types import SimpleNamespace

import numpy as np
import pytest

import runtime as rt
from runtime.cuda import connect

pytest.importorskip("cupy")
REAL = os.environ.get("RUNTIME_TEST_GPU") == "1"
simulated_only = pytest.mark.skipif(REAL, reason="it watches the simulated GPU")
RNG = np.random.default_rng(0)


@pytest.fixture(scope="module", autouse=True)
def gpu(tmp_path_factory):
    if REAL:
        connect()
        yield SimpleNamespace(rehearse=lambda work: None)
        return
    import simulated_gpu

    folder = tmp_path_factory.getbasetemp() / "gpu"
    folder.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch, simulated_gpu.installed(folder) as stand_in:
        patch.setenv("RUNTIME_CACHE_DIR", str(folder))
        yield stand_in


def cuda(x):
    return rt.asarray(x, device="cuda")


def host(x):
    return np.asarray(x.detach().to_device("cpu"))


def normal(*shape, dtype="float64"):
    return RNG.normal(size=shape).astype(dtype)


def listed(results):
    return list(results) if isinstance(results, (tuple, list)) else [results]


def assert_same(calls, tolerance=1e-11):
    """Each (function, *arrays) on the GPU: eager, compiled, and replayed on other memory."""
    queued = []
    for f, *arrays in calls:
        ways = [f, *[rt.jit(f)] * 3]
        queued.append([listed(way(*map(cuda, arrays))) for way in ways])
    for number, ((f, *arrays), runs) in enumerate(zip(calls, queued)):
        expected = [host(y) for y in listed(f(*map(rt.asarray, arrays)))]
        for way, results in enumerate(runs):
            assert [y.device for y in results] == ["cuda"] * len(expected), (number, way)
            for got, wanted in zip(map(host, results), expected):
                assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), (number, way)
                if tolerance and wanted.dtype.kind in "fc":
                    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
                    close = np.isclose(got, wanted, 0, tolerance * scale, equal_nan=True)
                else:
                    close = (got == wanted) | ((got != got) & (wanted != wanted))
                assert close.all(), (number, way, got[~close], wanted[~close])

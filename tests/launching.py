"""Runs a script as several MPI ranks that talk only within this machine."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

LOOPBACK = {"FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo", "UCX_TLS": "self,sm"}


def run_ranks(script, ranks=2):
    mpiexec = Path(sys.executable).with_name("mpiexec")
    if not mpiexec.exists():
        pytest.skip("needs: pip install mpi4py mpich")
    launcher = [mpiexec, "-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo"]
    result = subprocess.run(
        [*launcher, "-n", str(ranks), sys.executable, "-m", "mpi4py", script],
        env=os.environ | LOOPBACK | {"OMP_NUM_THREADS": "1", "MPIEXEC_TIMEOUT": "300"},
        cwd=Path(script).parent,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout

"""From source to loaded kernels, through a cache on disk."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..plugin.headers import get_include
from .driver import CompileError, Gpu, compile_source
from .launches import Launch, translation_unit

MOST_CACHED_BYTES = 1 << 30
DIGEST_BYTES = 32


def options_for(architecture: str) -> tuple[str, ...]:
    """As on the CPU, a product and a sum are fused only where the source says so."""
    return (f"-arch={architecture}", "--std=c++17", "--fmad=false", f"-I{get_include()}")


@functools.cache
def _headers() -> bytes:
    paths = sorted(Path(get_include()).rglob("*.*h"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).digest()


def cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("RUNTIME_CACHE_DIR") or Path(caches, "runtime-ad"), "cuda")


def _read(path: Path) -> bytes | None:
    """The driver trusts machine code, so a damaged file must not reach it."""
    with contextlib.suppress(OSError):
        data = path.read_bytes()
        if hashlib.sha256(data[DIGEST_BYTES:]).digest() == data[:DIGEST_BYTES]:
            return data[DIGEST_BYTES:]
    return None


@functools.cache
def _trim(folder: Path) -> None:
    """Drop the oldest files beyond the limit, once per process."""
    files = sorted([(path.stat().st_mtime, path.stat().st_size, path) for path in folder.iterdir()])
    excess = sum([size for _, size, _ in files]) - MOST_CACHED_BYTES
    for _, size, path in files:
        if excess > 0 and path.suffix == ".cubin":
            path.unlink()
            excess -= size


def _write(path: Path, code: bytes) -> None:
    """A cache that cannot be written only costs time."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".cubin", delete=False) as file:
            file.write(hashlib.sha256(code).digest() + code)
        os.replace(file.name, path)
        _trim(path.parent)


def load(gpu: Gpu, launches: Sequence[Launch]) -> None:
    """See to it that `gpu.functions` has these launches' kernels."""
    names = [launch.kernel.name for launch in launches]
    if all(name in gpu.functions for name in names):
        return
    source, options = translation_unit(launches), options_for(gpu.architecture)
    key = repr((source, options[:-1], gpu.compiler_version())).encode() + _headers()
    path = cache_folder() / f"{hashlib.sha256(key).hexdigest()}.cubin"
    code = _read(path)
    if code is None:
        try:
            code = compile_source(source, options)
        except CompileError as error:
            raise CompileError(f"{_culprits(launches, str(error))}:\n{error}") from None
        _write(path, code)
    gpu.load(code, names)


def _culprits(launches: Sequence[Launch], log: str) -> str:
    """The log quotes the line at fault, and the line of an expression names its function."""
    functions = {each for launch in launches for each in launch.kernel.functions}
    labels = sorted({each.label for each in functions if f"/* {each.name} */" in log})
    return f"the GPU kernel of {' and '.join(labels) or 'this program'} does not compile"

"""Pytrees as safetensors files. docs/saving.md describes the format."""

from __future__ import annotations

import contextlib
import functools
import os
import zlib
from typing import Any

import numpy as np

import runtime as rt

from ..core.tensor import Tensor
from . import outline
from .checksums import checksum
from .copying import is_parameter, is_transformed

FORMAT = 1
VERSION, TREE, CHECKSUM = "runtime.format", "runtime.tree", "runtime.crc32"


def save(path: str | os.PathLike[str], tree: Any) -> None:
    """Write a pytree of tensors, numbers and strings to a safetensors file, all or nothing."""
    import json

    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"save: the path comes first, then the tree; got {type(path).__name__}")
    library, writer = _safetensors(), Writer()
    text = json.dumps(outline.encoded(tree, writer.store))
    metadata = {VERSION: str(FORMAT), TREE: text, CHECKSUM: str(zlib.crc32(text.encode()))}
    folder = os.path.dirname(path := os.path.realpath(path))
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"save: there is no folder {folder}")
    if os.path.exists(path) and not os.path.isfile(path):
        raise FileExistsError(f"save: {path} exists and is not a regular file")
    draft = os.path.join(folder, f".saving-{os.urandom(8).hex()}")
    with open(draft, "x"):  # to learn the mode of a new file; the library's is always private
        mode = os.stat(path if os.path.exists(path) else draft).st_mode
    try:
        library.numpy.save_file(writer.arrays, draft, metadata)
        with open(draft, "rb") as file:
            os.fsync(file.fileno())
        os.chmod(draft, mode)
        os.replace(draft, path)
    except library.SafetensorError as error:
        raise OSError(f"save: cannot write {path}: {error}") from None
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(draft)


def load(path: str | os.PathLike[str], *, like: Any = None, device: Any = None) -> Any:
    """The pytree that `save` wrote, or a dict of the tensors in any other safetensors file.

    `like` is a tree of the same structure, whose own container classes the result then has.
    """
    library = _safetensors()
    with open(path, "rb") as raw:
        if raw.read(4) == b"PK\x03\x04":
            raise ValueError(
                f"load: {path} is a zip archive, as torch.save and numpy.savez write; expected "
                "safetensors, as from safetensors.torch.save_file"
            )
    try:
        with library.safe_open(path, "numpy") as file:
            tree = Reader(file, device).tree()
    except (library.SafetensorError, LookupError, RecursionError, TypeError) as error:
        raise ValueError(f"load: {path} is damaged or is not safetensors: {error}") from None
    except ValueError as error:
        raise ValueError(f"load: {path}: {error}") from None
    return tree if like is None else outline.shaped_like(tree, like)


class Writer:
    """Gathers the arrays of one file."""

    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}
        self.parameters: dict[Tensor, dict[str, Any]] = {}

    def store(self, value: Any, path: outline.Path) -> dict[str, Any]:
        x = rt.asarray(value)
        if is_transformed(x):
            raise TypeError(
                f"save would cut the gradient of the tensor at {list(path)}; call .detach() first"
            )
        name = ".".join(map(str, path)) or "tensor"
        while name in self.arrays or name == "__metadata__":
            name += "'"
        data = np.asarray(rt.ravel(x.detach().to_device("cpu")), order="C").reshape(x.shape)
        # safetensors has no complex128, and older readers no complex64.
        self.arrays[name] = data[..., None].view(data.real.dtype) if x.dtype.kind == "c" else data
        entry = {
            "type": "tensor",
            "name": name,
            "dtype": x.dtype.name,
            "shape": x.shape,
            "requires_grad": is_parameter(x),
            "crc32": checksum(data),
        }
        # A parameter that occurs twice must come back as one, or training would untie it.
        return self.parameters.setdefault(x, entry) if is_parameter(x) else entry


class Reader:
    """Makes the tensors of one open file."""

    def __init__(self, file: Any, device: Any) -> None:
        self.file, self.tensor = file, functools.partial(rt.asarray, device=device)
        self.fetched: dict[str, Tensor] = {}

    def tree(self) -> Any:
        import json

        metadata = self.file.metadata() or {}
        if metadata.keys().isdisjoint((VERSION, TREE, CHECKSUM)):
            names = self.file.keys()
            return {name: self.tensor(self.array(name)) for name in names}
        if int(metadata[VERSION]) > FORMAT:
            raise ValueError(
                f"it has format {metadata[VERSION]}, and this release reads up to {FORMAT}; upgrade"
            )
        if str(zlib.crc32(metadata[TREE].encode())) != metadata[CHECKSUM]:
            raise ValueError("the file is damaged: its tree fails its checksum")
        return outline.decoded(json.loads(metadata[TREE]), self.fetch)

    def array(self, name: str) -> Any:
        dtype = self.file.get_slice(name).get_dtype()
        if dtype.startswith(("F4", "F6_", "F8")):
            raise ValueError(f"the tensor {name!r} has the dtype {dtype}, which is not supported")
        if dtype == "BF16":
            import ml_dtypes  # noqa: F401  (it teaches NumPy the name "bfloat16")
        return self.file.get_tensor(name)

    def fetch(self, entry: dict[str, Any]) -> Tensor:
        name, dtype = entry["name"], rt.plugin.as_dtype(entry["dtype"])
        if name not in self.fetched:
            data = self.array(name)
            data = data.view(dtype.dtype)[..., 0] if dtype.kind == "c" else data
            found = (data.dtype.name, list(data.shape), checksum(data))
            if found != (dtype.name, entry["shape"], entry["crc32"]):
                raise ValueError(f"the file is damaged: the tensor {name!r} fails its checksum")
            self.fetched[name] = self.tensor(data, requires_grad=entry["requires_grad"])
        return self.fetched[name]


def _safetensors() -> Any:
    try:
        import safetensors.numpy
    except ImportError as error:
        raise ImportError("rt.save and rt.load need: pip install safetensors") from error
    return safetensors

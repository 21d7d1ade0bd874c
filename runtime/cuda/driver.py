"""Every call into CuPy.

All work goes to CUDA's legacy default stream, whichever stream CuPy has been told to use. So it
runs in the order it was queued, and memory may go back to CuPy's pool as soon as we drop it.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

from ..core.array import Array
from ..core.dtypes import as_dtype
from ..core.layout import make_layout
from .launches import WORKSPACE_BYTES

INSTALL = (
    "pip install 'runtime-ad[cuda13]', or 'runtime-ad[cuda12]' if nvidia-smi shows CUDA 12; "
    "they bring CuPy"
)
DEFAULT_STREAM = 0


class CompileError(TypeError):
    """NVRTC refused a kernel."""


def import_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        raise ImportError(f'the device "cuda" needs CuPy 14 or later: {INSTALL}') from error
    return cupy


def compile_source(source: str, options: Sequence[str]) -> bytes:
    """Machine code from NVRTC. CuPy's own compiler would flush float32 subnormals to zero."""
    nvrtc = import_cupy().cuda.nvrtc
    program = nvrtc.createProgram(source, "kernels.cu", (), ())
    try:
        nvrtc.compileProgram(program, options)
        return nvrtc.getCUBIN(program)
    except nvrtc.NVRTCError as error:
        raise CompileError(nvrtc.getProgramLog(program).strip() or str(error)) from None
    finally:
        nvrtc.destroyProgram(program)


class _Context(threading.local):
    """Reading `ready` gives a thread its CUDA context, without which it cannot launch."""

    def __init__(self, runtime: Any) -> None:
        runtime.memGetInfo()
        self.ready = True


class Gpu:
    """The GPU that was CuPy's current one at first use."""

    def __init__(self, cupy: Any) -> None:
        self.cupy, self._cuda, self._runtime = cupy, cupy.cuda, cupy.cuda.runtime
        device = cupy.cuda.Device()
        self.index: int = device.id
        self.architecture = f"sm_{device.compute_capability}"
        self.context = _Context(self._runtime)
        self.default_stream = cupy.cuda.Stream.null
        self.launch = cupy.cuda.driver.launchKernel
        self.lock = threading.RLock()  # for the workspace's status, and for graphs' tables
        self.functions: dict[str, Any] = {}  # the kernels that are loaded, by name
        self.workspace = self.allocate(WORKSPACE_BYTES)
        self.clear(self.workspace.ptr, WORKSPACE_BYTES)

    def compiler_version(self) -> tuple[int, int]:
        return self._cuda.nvrtc.getVersion()

    def load(self, code: bytes, names: Sequence[str]) -> None:
        module = self._cuda.Module()
        module.load(code)
        for name in names:
            self.functions.setdefault(name, module.get_function(name))

    def allocate(self, nbytes: int) -> Any:
        """Memory at `.ptr`. The pool keeps each stream's memory apart, so ours must be current."""
        if self._cuda.get_current_stream().ptr == DEFAULT_STREAM:
            memory = self._cuda.alloc(nbytes)
        else:
            with self.default_stream:
                memory = self._cuda.alloc(nbytes)
        if memory.device_id != self.index:
            raise RuntimeError(
                f'"cuda" is GPU {self.index}, but CuPy\'s device is now {memory.device_id}; '
                "use one process per GPU"
            )
        return memory

    def clear(self, address: int, nbytes: int) -> None:
        self._runtime.memsetAsync(address, 0, nbytes, DEFAULT_STREAM)

    def upload(self, target: int, source: int, nbytes: int, pageable: bool = False) -> None:
        """The source may change once this returns. From `pageable` memory that needs no wait."""
        kind = self._runtime.memcpyHostToDevice
        if pageable:
            self._runtime.memcpyAsync(target, source, nbytes, kind, DEFAULT_STREAM)
        else:
            self._runtime.memcpy(target, source, nbytes, kind)

    def download(self, target: int, source: int, nbytes: int) -> None:
        self._runtime.memcpy(target, source, nbytes, self._runtime.memcpyDeviceToHost)

    def synchronize(self) -> None:
        self.default_stream.synchronize()

    def make_wait(self, stream: int) -> None:
        """Hold another library's stream until the work queued so far is done."""
        event = self.default_stream.record(self._cuda.Event(disable_timing=True))
        self._runtime.streamWaitEvent(stream, event.ptr)

    def capture(self, launch_on: Callable[[int], None]) -> Callable[[], None]:
        """A function that replays, as one graph, what `launch_on(stream)` launches."""
        stream = self._cuda.Stream(non_blocking=True)
        stream.begin_capture()
        try:
            launch_on(stream.ptr)
        finally:
            graph = stream.end_capture()
        return functools.partial(graph.launch, self.default_stream)

    def as_cupy(self, array: Array) -> Any:
        """A CuPy array over the same memory."""
        layout, itemsize = array.layout, array.layout.dtype.itemsize
        strides = [stride * itemsize for stride in layout.strides]
        spans = [stride * (size - 1) for size, stride in zip(layout.shape, strides) if layout.size]
        before = -sum([span for span in spans if span < 0])
        nbytes = sum(map(abs, spans)) + itemsize if layout.size else 0
        memory = self._cuda.UnownedMemory(array.address - before, nbytes, array, self.index)
        start = self._cuda.MemoryPointer(memory, before)
        # Our stride of 0 along an axis of size 1 is not what CuPy would choose.
        given = None if layout.contiguous else tuple(strides)
        return self.cupy.ndarray(layout.shape, layout.dtype.dtype, start, given)

    def from_cupy(self, array: Any) -> Array:
        """An array over a CuPy array's memory. It is `shared` if CuPy only borrowed that."""
        if not isinstance(array, self.cupy.ndarray):
            raise TypeError(f"the kernel must return CuPy arrays, and returned {array!r:.60}")
        strides = tuple([stride // array.itemsize for stride in array.strides])
        layout = make_layout(as_dtype(array.dtype), array.shape, strides, "cuda")
        start = array.data
        return Array.wrap(layout, start.ptr, start, isinstance(start.mem, self._cuda.UnownedMemory))

    def multiply(self, out: Array, factors: Sequence[Array]) -> None:
        """The sum of the matrix products of `factors`, taken two by two, by cuBLAS."""
        total, *operands = map(self.as_cupy, (out, *factors))
        with self.default_stream:
            self.cupy.matmul(operands[0], operands[1], out=total)
            for a, b in zip(operands[2::2], operands[3::2]):
                total += self.cupy.matmul(a, b)


@functools.cache
def connect() -> Gpu:
    cupy = import_cupy()
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise RuntimeError(
            f'the device "cuda" needs an NVIDIA GPU and its driver, and CuPy found none ({error}). '
            f"Install a driver, and the CuPy that suits it: {INSTALL}"
        ) from error
    return Gpu(cupy)

"""A stand-in for the part of CuPy that we call, so that the device's code runs without a GPU."""

import contextlib
import ctypes
import functools
import importlib
import sys
from types import SimpleNamespace

import cupy as real
import numpy as np

from runtime.conformance.devices import why_no_gpu
from runtime.core.plans import forget_plans
from runtime.cuda import connect

from .arrays import MemoryPointer, Namespace, UnownedMemory, ndarray
from .hardware import Allocation, Hardware


class Cupy(Namespace):
    """`graphs`, `replays`, `compiled` and `waits` note what was asked of the `hardware`."""

    ndarray = ndarray

    def __init__(self, folder):
        super().__init__(real, np)
        self.hardware = ndarray.hardware = Hardware(folder)
        self.rehearse = self.hardware.rehearse
        self.graphs, self.replays, self.compiled, self.waits = 0, 0, [], []
        self.names, self.captures = [], {}
        self.current = [self.stream(null=True)]
        stream = self.stream
        self.cuda = SimpleNamespace(
            Device=lambda: SimpleNamespace(id=0, compute_capability="90"),
            Event=lambda disable_timing: SimpleNamespace(ptr=1),
            MemoryPointer=MemoryPointer,
            Module=self.module,
            Stream=type(
                "Stream", (), {"null": self.current[0], "__new__": lambda _, **k: stream(**k)}
            ),
            UnownedMemory=UnownedMemory,
            alloc=self.alloc,
            get_current_stream=lambda: self.current[-1],
            driver=SimpleNamespace(launchKernel=self.launch),
            nvrtc=SimpleNamespace(
                NVRTCError=real.cuda.nvrtc.NVRTCError,
                compileProgram=lambda program, options: self.compiled.append(program),
                createProgram=lambda source, name, headers, include_names: source,
                destroyProgram=lambda program: None,
                getCUBIN=lambda program: program.encode(),
                getProgramLog=lambda program: "",
                getVersion=lambda: (0, 0),
            ),
            runtime=SimpleNamespace(
                getDeviceCount=lambda: 1,
                memGetInfo=lambda: (0, 0),
                memcpy=self.memcpy,
                memcpyAsync=self.memcpy_async,
                memcpyDeviceToHost=real.cuda.runtime.memcpyDeviceToHost,
                memcpyHostToDevice=real.cuda.runtime.memcpyHostToDevice,
                memsetAsync=self.memset_async,
                streamWaitEvent=lambda stream, event: self.waits.append(stream),
            ),
        )

    def alloc(self, size):
        assert self.current[-1].ptr == 0, "this memory would belong to another stream"
        return Allocation(self.hardware, size)

    def memcpy(self, dst, src, size, kind):
        if kind == real.cuda.runtime.memcpyHostToDevice:
            self.memcpy_async(dst, src, size, kind, 0)
        else:
            self.wait()
            ctypes.memmove(dst, self.hardware.at(src, size).ctypes.data, size)

    def memcpy_async(self, dst, src, size, kind, stream):
        assert (kind, stream) == (real.cuda.runtime.memcpyHostToDevice, 0)
        data, target = (
            np.frombuffer(ctypes.string_at(src, size), np.uint8),
            self.hardware.at(dst, size),
        )
        self.hardware.queue.append(lambda: np.copyto(target, data))

    def memset_async(self, ptr, value, size, stream):
        assert stream == 0
        self.hardware.queue.append(lambda: self.hardware.at(ptr, size).fill(value))

    def wait(self):
        self.hardware.wait()

    def module(self):
        def get_function(name):
            assert name in self.hardware.sources
            self.names.append(name)
            return SimpleNamespace(ptr=len(self.names) - 1)

        def load(cubin):
            self.hardware.add_source(cubin.decode())

        return SimpleNamespace(load=load, get_function=get_function)

    def launch(self, f, grid_x, grid_y, grid_z, x, y, z, shared, stream, parameters, extra):
        assert (x, y, z, shared, extra) == (256, 1, 1, 0, 0)
        arguments = ctypes.c_void_p.from_address(parameters).value
        work = self.hardware.launch(self.names[f], (grid_x, grid_y, grid_z), arguments)
        (self.captures[stream] if stream else self.hardware.queue).append(work)

    def stream(self, null=False, non_blocking=False):
        owner = self

        class Stream:
            ptr = 0 if null else 100 + owner.graphs

            def __enter__(self):
                owner.current.append(self)

            def __exit__(self, *error):
                owner.current.pop()

            def synchronize(self):
                owner.wait()

            def record(self, event):
                return event

            def begin_capture(self):
                assert non_blocking and not null
                owner.graphs += 1
                owner.captures[self.ptr] = []

            def end_capture(self):
                captured = owner.captures.pop(self.ptr)

                def launch(stream):
                    assert stream.ptr == 0
                    owner.replays += 1
                    owner.hardware.queue.extend(captured)

                return SimpleNamespace(launch=launch)

        return Stream()


_stand_in = functools.cache(Cupy)


@contextlib.contextmanager
def installed(folder):
    """The device "cuda" is a stand-in for this while, and builds its kernels in `folder`."""
    stand_in, modules = _stand_in(folder), {}
    importlib.import_module("cupyx")  # now, since it imports the real CuPy
    for name in ("scipy.sparse", "scipy.sparse.linalg"):
        scipys = importlib.import_module(name)  # CuPy's cannot be imported without cuBLAS
        modules[f"cupyx.{name}"] = Namespace(scipys, scipys)
    modules["cupy"] = stand_in
    originals = {name: sys.modules.get(name) for name in modules}

    def switch(chosen):
        sys.modules.update(chosen)
        for name in [name for name, module in chosen.items() if module is None]:
            del sys.modules[name]
        connect.cache_clear()
        why_no_gpu.cache_clear()
        forget_plans()

    switch(modules)
    try:
        yield stand_in
    finally:
        switch(originals)

"""A GPU in software: memory that the host cannot touch, and a queue of kernels built for the host.

As on a real one, work waits in the queue until something needs its results. That shows a missing
wait, and lets one run of the compiler build many kernels.
"""

import ctypes
import mmap
import os
import re
import subprocess
import weakref
from collections import defaultdict
from pathlib import Path

import numpy as np

import runtime as rt

HERE = Path(__file__).parent
HEAP_BYTES, GUARD_BYTES, POISON = 1 << 34, 256, 0x7B
# A misaligned vector load is an error on a GPU, so it traps here.
FLAGS = [
    *["-std=c++17", "-O0", "-fPIC", "-pipe", "-w", "-fwrapv", "-ffp-contract=off"],
    *[
        "-fno-exceptions",
        "-fno-threadsafe-statics",
        "-fno-asynchronous-unwind-tables",
        "-fno-gnu-unique",
    ],
    *["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error", f"-I{rt.get_include()}"],
]
_libc = ctypes.CDLL(None)
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class Allocation:
    def __init__(self, hardware, nbytes):
        self.ptr, self.device_id, self.mem = hardware.reserve(nbytes), 0, None
        weakref.finalize(self, hardware.release, self.ptr, nbytes).atexit = False


class Hardware:
    def __init__(self, folder):
        self.folder, self.builds = folder, 0
        self.compile("-O2", "-shared", "-fPIC", "-o", "grid.so", HERE / "grid.cpp")
        self.compile(*FLAGS, "-x", "c++-header", "-o", "shim.h.gch", HERE / "shim.h")
        self.walk = ctypes.CDLL(folder / "grid.so", ctypes.RTLD_GLOBAL).walk
        self.sources, self.entries, self.queue, self.launches = {}, {}, [], 0
        self.rehearsing = False

        # The same pages twice: at the device's addresses, and where this module reaches them.
        pages = os.memfd_create("gpu")
        os.ftruncate(pages, HEAP_BYTES)
        self.maps = [mmap.mmap(pages, HEAP_BYTES) for _ in range(2)]
        os.close(pages)
        device, self.bytes = (np.frombuffer(each, np.uint8) for each in self.maps)
        self.start, self.top, self.spare = device.ctypes.data, GUARD_BYTES, defaultdict(list)
        _libc.mprotect(self.start, HEAP_BYTES, 0)

    def compile(self, *arguments):
        done = subprocess.run(["g++", *arguments], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[:4000]

    def at(self, address, nbytes):
        offset = address - self.start
        assert 0 <= offset <= self.top - nbytes, "this is no address on the device"
        return self.bytes[offset : offset + nbytes]

    def reserve(self, nbytes):
        """Like CuPy's pool, this hands out memory that queued work may still use."""
        room = -(-nbytes // GUARD_BYTES) * GUARD_BYTES + GUARD_BYTES
        if self.spare[room]:
            address = self.spare[room].pop()
        else:
            address, self.top = self.start + self.top, self.top + room
        self.queue.append(lambda: self.at(address, room).fill(POISON))
        if self.rehearsing:  # results that are never written may still serve as indices or sizes
            self.queue.append(lambda: self.at(address, nbytes).fill(0))
        return address

    def release(self, address, nbytes):
        room = -(-nbytes // GUARD_BYTES) * GUARD_BYTES + GUARD_BYTES

        def check():
            after = self.at(address + nbytes, room - nbytes).tobytes()
            assert after.count(POISON) == len(after), "a kernel wrote past the end of an array"

        self.queue.append(check)
        self.spare[room].append(address)

    def add_source(self, source):
        functions = source.split("\n\n")[1:]
        for text in functions:
            if kernel := re.match(r"RT_KERNEL (\w+)\(.*<(\d+)>", text):
                helpers = [x for x in functions if x.startswith("RT_INLINE")]
                self.sources.setdefault(kernel[1], (helpers, text, 16 + 8 * int(kernel[2])))

    def build(self):
        names = [name for name in self.sources if name not in self.entries]
        parts = {text: None for name in names for text in self.sources[name][0]}
        for name in names:
            _, text, nbytes = self.sources[name]
            arguments = f"*(const rt_arguments<{nbytes // 8 - 2}> *)p"
            parts[
                f'{text}\nextern "C" void run_{name}(const void *p) {{ {name}({arguments}); }}'
            ] = None
        self.builds += 1
        stem = f"kernels{self.builds}"
        (self.folder / f"{stem}.cpp").write_text("\n".join(parts))
        shared = ["-shared", "-nostdlib", "-Wl,-Bsymbolic", "-o", f"{stem}.so"]
        try:
            self.compile(*FLAGS, "-include", "shim.h", *shared, f"{stem}.cpp", "-lgcc")
        except AssertionError:
            self.sources = {name: self.sources[name] for name in self.entries}
            raise
        library = ctypes.CDLL(self.folder / f"{stem}.so")
        self.entries.update({name: getattr(library, f"run_{name}") for name in names})

    def launch(self, name, grid, arguments):
        """What runs the kernel, with a copy of its arguments."""
        copy = ctypes.create_string_buffer(ctypes.string_at(arguments, self.sources[name][2]))
        assert len(copy) <= 4097 and min(grid) > 0 and grid[0] < 2**31 and max(grid[1:]) < 2**16

        def run():
            if self.rehearsing:
                return
            if name not in self.entries:
                self.build()
            self.launches += 1
            sizes, has_barriers = (ctypes.c_uint * 3)(*grid), not name.startswith("map")
            diverged = self.walk(self.entries[name], copy, sizes, has_barriers, self.launches % 2)
            assert not diverged, f"only some threads reach a barrier in {name}"

        return run

    def rehearse(self, work):
        """Do `work` with kernels that are only noted, so that one build serves its real run."""
        self.wait()
        self.rehearsing = True
        try:
            work()
            self.wait()
        finally:
            self.rehearsing = False

    def wait(self):
        queue, self.queue = self.queue, []
        if queue:
            _libc.mprotect(self.start, self.top, mmap.PROT_READ | mmap.PROT_WRITE)
            try:
                for work in queue:
                    work()
            finally:
                _libc.mprotect(self.start, self.top, 0)

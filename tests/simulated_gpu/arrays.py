"""CuPy's arrays and functions, on NumPy. Each call must also suit the real CuPy's signature."""

import functools
import inspect

import cupy as real
import numpy as np

from .hardware import Allocation

OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor".split()  # noqa: SIM905


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        self.ptr, self.size, self.owner = ptr, size, owner


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr = mem, mem.ptr + offset


def unwrapped(value):
    if isinstance(value, np.ndarray):
        raise TypeError("CuPy does not take NumPy arrays")
    if isinstance(value, (tuple, list)):
        return [*map(unwrapped, value)] if type(value) is list else (*map(unwrapped, value),)
    return value.values if isinstance(value, ndarray) else value


def wrapped(value):
    if isinstance(value, (tuple, list)):
        return (*map(wrapped, value),)
    if not isinstance(value, (np.ndarray, np.generic)):
        return value
    array = object.__new__(ndarray)
    array.values = np.asarray(value)
    return array


def on_device(function, model=None):
    def call(*args, **kwargs):
        if inspect.isfunction(model):
            inspect.signature(model).bind(*args, **kwargs)
        args, kwargs = unwrapped(args), {key: unwrapped(x) for key, x in kwargs.items()}
        with np.errstate(all="ignore"):
            return wrapped(function(*args, **kwargs))

    return call


class Namespace:
    """The names that both CuPy's module and NumPy's have."""

    def __init__(self, model, backing):
        self.model, self.backing = model, backing

    def __getattr__(self, name):
        model, backing = getattr(self.model, name), getattr(self.backing, name)
        if inspect.ismodule(model):
            return Namespace(model, backing)
        if inspect.isclass(model) or not callable(model):
            return backing
        return on_device(backing, model)


class Ufunc:
    """Of the methods of NumPy's ufuncs, the kernels may use only this."""

    @staticmethod
    def at(ufunc, target, *rest):
        assert ufunc is np.maximum and target.dtype == np.int64, "atomics change the rounding"
        return ufunc.at(target, *rest)


class ndarray:
    hardware = None
    base = None

    def __init__(self, shape, dtype, memptr, strides=None):
        self.hardware.wait()
        memory = memptr.mem
        window = self.hardware.at(memory.ptr, memory.size)
        self.values = np.ndarray(shape, dtype, window, memptr.ptr - memory.ptr, strides)

    @functools.cached_property
    def data(self):
        """Results lie in NumPy's memory until their address is wanted."""
        hardware, values = self.hardware, self.values
        if np.may_share_memory(values, hardware.bytes):
            address = values.ctypes.data - hardware.bytes.ctypes.data + hardware.start
            return MemoryPointer(UnownedMemory(address, 0, self), 0)
        low, high = np.lib.array_utils.byte_bounds(values)
        pointer = MemoryPointer(Allocation(hardware, high - low), values.ctypes.data - low)
        hardware.wait()
        window = hardware.at(pointer.mem.ptr, high - low)
        offset = values.ctypes.data - low
        self.values = np.ndarray(values.shape, values.dtype, window, offset, values.strides)
        self.values[...] = values
        return pointer

    def __getattr__(self, name):
        getattr(real.ndarray, name)
        found = getattr(self.values, name)
        if name == "argsort":  # CuPy's is always stable
            return on_device(lambda axis=-1, kind=None: found(axis, "stable"))
        if callable(found):
            return on_device(found)
        return wrapped(found) if isinstance(found, np.ndarray) else found

    def __array__(self, *args, **kwargs):
        raise TypeError("CuPy does not convert to NumPy implicitly")

    def __array_function__(self, function, types, args, kwargs):
        namespace = Namespace(real, np)
        for name in [*function.__module__.split(".")[1:], function.__name__]:
            namespace = getattr(namespace, name)
        return namespace(*args, **kwargs)

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        getattr(real, ufunc.__name__)
        function = (
            ufunc if method == "__call__" else functools.partial(getattr(Ufunc, method), ufunc)
        )
        return on_device(function)(*args, **kwargs)


for _name in [
    *[prefix + name for name in OPERATORS for prefix in ("", "r", "i")],
    *"lt le eq ne gt ge neg abs invert getitem setitem len int float bool".split(),  # noqa: SIM905
]:
    setattr(ndarray, f"__{_name}__", on_device(getattr(np.ndarray, f"__{_name}__")))

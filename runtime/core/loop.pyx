"""The one kind of inner loop, made from a native library, a NumPy ufunc or a Python function."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uintptr_t

from .abi cimport RT_ABI_VERSION, RT_AVX2, RT_AVX512, RT_BASELINE, rt_kernel, rt_kernels
from .dtypes cimport DType
from .threads cimport park_exception, park_pending_exception

import ctypes
import importlib.util
import os
import struct

import numpy as np

from .dtypes import BY_CHAR

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define cpu_has(feature) __builtin_cpu_supports(feature)
    #else
    #define cpu_has(feature) 0
    #endif
    #define has_avx2() (cpu_has("avx2") && cpu_has("fma") && cpu_has("bmi2"))
    #define has_avx512() \\
        (cpu_has("avx512f") && cpu_has("avx512vl") && cpu_has("avx512dq") && cpu_has("avx512bw"))
    """
    bint has_avx2()
    bint has_avx512()

ctypedef void (*ufunc_entry)(char**, cnp.npy_intp*, cnp.npy_intp*, void*) noexcept nogil

cnp.import_array()
cnp.import_ufunc()

INSTRUCTION_SETS = ("baseline", "avx2", "avx512")
CHEAP = tuple([f"rt_{name}" for name in "abs copysign fma floor ceil trunc round isfinite isinf".split()])

# The loops that convert between dtypes, by (source, target). They come with the op `astype`.
CASTS = {}

cdef enum:
    FOREIGN_COST = 12


cdef int choose_instruction_set() except -1:
    limit = os.environ.get("RUNTIME_ISA", "avx512")
    if limit not in INSTRUCTION_SETS:
        raise ValueError(f"RUNTIME_ISA is {limit!r}; expected one of {INSTRUCTION_SETS}")
    best = RT_BASELINE if not has_avx2() else RT_AVX512 if has_avx512() else RT_AVX2
    return min(best, INSTRUCTION_SETS.index(limit))


cdef int level = choose_instruction_set()
INSTRUCTION_SET = INSTRUCTION_SETS[level]


cdef class Loop:
    """A strided inner loop over fixed dtypes. `cost` is the work per element, an addition being 1."""

    def __repr__(self):
        return f"<loop {self.inputs} -> {self.outputs}>"

    cpdef Loop with_attributes(self, dict attrs):
        """This loop for an op that was called with `attrs`."""
        return self.with_context(struct.pack(f"{len(attrs)}d", *attrs.values())) if attrs else self

    cpdef Loop with_context(self, bytes context):
        """This native loop with its context pointing at `context`, which is aligned to 8."""
        cdef Loop loop = Loop.__new__(Loop)
        loop.inputs, loop.outputs, loop.expression = self.inputs, self.outputs, self.expression
        loop.cost, loop.function = self.cost, self.function
        loop.context, loop.owner = <char*>context, context
        return loop

    def with_cost(self, int64_t cost):
        """Set `cost`, and return this loop."""
        self.cost = cost
        return self


cdef bint read_signature(Loop loop, str signature) except -1:
    inputs, outputs = map(list, signature.split("->"))
    if not all([letter in BY_CHAR for letter in inputs + outputs]):
        return False
    loop.inputs = tuple([BY_CHAR[letter] for letter in inputs])
    loop.outputs = tuple([BY_CHAR[letter] for letter in outputs])
    return True


class NativeLibrary:
    """The kernels that a compiled module exports: `library.NAME` is the loops of rt_kernels_NAME."""

    def __init__(self, module):
        spec = importlib.util.find_spec(module)
        if spec is None:
            raise ImportError(f"the compiled module {module} is missing; build or reinstall its package")
        self._module, self._library = module, ctypes.CDLL(spec.origin)

    def __getattr__(self, name):
        try:
            address = ctypes.addressof(ctypes.c_char.in_dll(self._library, f"rt_kernels_{name}"))
        except ValueError:
            raise AttributeError(f"{self._module} exports no kernels named {name!r}") from None
        return native_loops(<const rt_kernels*><uintptr_t>address, f"{self._module}.{name}")


cdef bint calls_out(str expression) except -1:
    """Whether an expression calls a function that takes more than an instruction or two."""
    return any([word[-1:].isalnum() and not word.endswith(CHEAP) for word in expression.split("(")[:-1]])


cdef tuple native_loops(const rt_kernels* table, str name):
    if table.abi_version > RT_ABI_VERSION:
        raise ImportError(
            f"{name} was built for kernel ABI {table.abi_version}, and this runtime supports up to "
            f"{RT_ABI_VERSION}; upgrade runtime-ad or rebuild the plugin"
        )
    cdef const rt_kernel* kernel = table.kernels
    cdef Loop loop
    cdef int variant
    loops = []
    for _ in range(table.count):
        loop = Loop.__new__(Loop)
        variant = level
        while variant and kernel.loops[variant] == NULL:
            variant -= 1
        if kernel.loops[variant] == NULL or not read_signature(loop, kernel.signature.decode()):
            raise ImportError(f"{name} has a malformed kernel for {kernel.signature.decode()!r}")
        loop.function = kernel.loops[variant]
        loop.expression = kernel.expression.decode() if kernel.expression else None
        loop.cost = FOREIGN_COST // 2 if loop.expression is None or calls_out(loop.expression) else 1
        loops.append(loop)
        kernel = <const rt_kernel*>(<const char*>kernel + kernel.size)
    return tuple(loops)


cdef class UfuncLoop(Loop):
    """An entry of a ufunc's public table of loops."""

    cdef ufunc_entry entry
    cdef void* entry_data

    cpdef Loop with_attributes(self, dict attrs):
        return self


cdef int call_ufunc(char** data, int64_t count, const int64_t* strides, void* context) noexcept nogil:
    cdef cnp.npy_intp length = count
    (<UfuncLoop>context).entry(data, &length, <cnp.npy_intp*>strides, (<UfuncLoop>context).entry_data)
    return park_pending_exception()


def ufunc_loops(cnp.ufunc ufunc):
    """The ufunc's loops over our dtypes. Of a signature listed twice, the first is the fast one."""
    cdef UfuncLoop loop
    loops = {}
    for index, signature in enumerate((<object>ufunc).types):
        loop = UfuncLoop.__new__(UfuncLoop)
        if read_signature(loop, signature) and ufunc.functions != NULL and ufunc.functions[index] != NULL:
            loop.entry = <ufunc_entry>ufunc.functions[index]
            loop.entry_data = ufunc.data[index] if ufunc.data != NULL else NULL
            loop.function, loop.context, loop.owner = call_ufunc, <void*>loop, ufunc
            loop.cost = FOREIGN_COST
            loops.setdefault(loop.inputs, loop)
    return tuple(loops.values())


cdef class PythonLoop(Loop):
    """A function of one-dimensional NumPy arrays. It holds the GIL, so it wants long runs."""

    cdef str label
    cdef dict attrs

    def __init__(self, function, tuple inputs, tuple outputs, str label, dict attrs=None):
        self.owner, self.inputs, self.outputs, self.label = function, inputs, outputs, label
        self.attrs = attrs or {}
        self.function, self.context, self.cost = call_python, <void*>self, FOREIGN_COST

    cpdef Loop with_attributes(self, dict attrs):
        return PythonLoop(self.owner, self.inputs, self.outputs, self.label, attrs) if attrs else self

    cdef call(self, char** data, int64_t count, const int64_t* strides):
        cdef Py_ssize_t i, arity = len(self.inputs)
        # Copies, because the function may keep or change what it is given.
        arguments = [window(data[i], count, strides[i], self.inputs[i]).copy() for i in range(arity)]
        with np.errstate(all="ignore"):
            results = self.owner(*arguments, **self.attrs)
        results = checked_results(results, [((count,), dtype) for dtype in self.outputs])
        for i in range(len(self.outputs)):
            window(data[arity + i], count, strides[arity + i], self.outputs[i])[...] = results[i]


cdef object window(char* data, int64_t count, int64_t stride, DType dtype):
    cdef cnp.npy_intp length = (count - 1) * stride + dtype.itemsize
    memory = cnp.PyArray_SimpleNewFromData(1, &length, cnp.NPY_UINT8, data)
    return np.ndarray((count,), dtype.dtype, memory, 0, (stride,))


cdef int call_python(char** data, int64_t count, const int64_t* strides, void* context) noexcept with gil:
    try:
        (<PythonLoop>context).call(data, count, strides)
    except BaseException as error:
        blame_kernel(error, (<PythonLoop>context).label)
        return park_exception(error)
    return 0


def blame_kernel(error, str label):
    """Make an error say whose kernel it came from: in its message, if that is plain text."""
    if len(error.args) != 1 or type(error.args[0]) is not str or str(error) != error.args[0]:
        error.add_note(f"in the kernel of {label}")
    elif not error.args[0].startswith(f"{label}:"):
        error.args = (f"{label}: {error.args[0].removeprefix(label.partition(' ')[0] + ': ')}",)


def checked_results(results, specs):
    """What a Python kernel returned, as a list of NumPy arrays with the promised shapes and dtypes."""
    if len(specs) == 1 and not isinstance(results, tuple):
        results = (results,)
    if not isinstance(results, (tuple, list)) or len(results) != len(specs):
        raise TypeError(f"the kernel must return {len(specs)} array(s), and returned {results!r:.80}")
    arrays = [np.asarray(result) for result in results]
    for array, (shape, dtype) in zip(arrays, specs):
        if array.dtype != dtype.dtype:
            raise TypeError(f"the kernel returned dtype {array.dtype}, where its op promises {dtype}")
        if array.shape != shape:
            raise ValueError(f"the kernel returned shape {array.shape}, where its op promises {shape}")
    return arrays

"""The quick way into a compiled function: a call like an earlier one goes straight to its plan."""

cimport cython
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from ...core.array cimport Array, from_scalar
from ...core.convert cimport as_tensor
from ...core.dtypes cimport DType
from ...core.graph cimport State, is_live, is_open, thread_state
from ...core.plans cimport Plan
from ...core.tensor cimport Tensor, assign, new_tensor
from .guards cimport all_hold

import numpy as np

from ...core.dtypes import float64
from .arguments import flatten, static_key

cdef DType FLOAT = float64
cdef object NO_SHORTCUT = object()


cpdef bint is_input(leaf) except -1:
    """Whether an argument is a run-time input. Anything else is part of the program."""
    return isinstance(leaf, (Tensor, float, complex, np.ndarray, np.number, np.bool_))


@cython.final
cdef class Shortcut:
    """A program and its plan, for calls that have the same key and whose results nothing records."""

    cdef object program
    cdef Plan plan
    cdef list guards
    cdef tuple captured, kinds
    cdef list without_gradient  # the handles whose `.grad` the trace found to be None
    cdef bint minds_repeats
    cdef bint is_simple  # it returns only tensors, and its only effects assign to plain tensors
    cdef list assigned  # positions of a handle and of the output that is its new value
    cdef object pack  # makes the result of its tensors, unless it is a single one
    cdef Py_ssize_t returned

    def __init__(self, program, Plan plan, list guards, bint has_leaves):
        self.program, self.plan, self.guards = program, plan, guards
        self.is_simple = not has_leaves and all([x is Tensor for x in program.results]) and all(
            [effect.kind == "assign" for effect in program.effects]
        )
        self.assigned = [(handle, output) for _, handle, output in program.effects]
        structure = program.result_structure
        self.returned, self.pack = program.returned, None if structure.is_leaf() else structure.unflatten
        self.captured = tuple(program.captured)
        self.kinds = tuple([kind_of(x) for x in self.captured])
        self.without_gradient = list(program.gradients_read)
        self.minds_repeats = program.effects or program.sweeps_tape

    cdef object run(self, tuple given):
        cdef Py_ssize_t i
        if not (fit(self.captured, self.kinds, 0) and all_hold(self.guards)):
            return NO_SHORTCUT
        cdef tuple inputs = given + self.captured if self.captured else given
        cdef tuple arrays = PyTuple_New(len(inputs))
        for i in range(len(inputs)):
            x = inputs[i]
            array = (<Tensor>x).array if type(x) is Tensor else from_scalar(x, FLOAT)
            Py_INCREF(array)
            PyTuple_SET_ITEM(arrays, i, array)
        if self.minds_repeats and repeats(inputs) and (
            self.program.updates_an_alias(given) or self.program.is_entangled(given)
        ):
            return NO_SHORTCUT
        for handle in self.without_gradient:
            if type(inputs[handle]) is Tensor and (<Tensor>inputs[handle]).gradient is not None:
                return NO_SHORTCUT
        arrays = self.plan.run(arrays, None)
        if not self.is_simple:
            return self.program.deliver(list(inputs), [new_tensor(<Array>x, None) for x in arrays])
        for handle, output in self.assigned:
            assign(inputs[<Py_ssize_t>handle], new_tensor(arrays[<Py_ssize_t>output], None))
        if self.pack is None:
            return new_tensor(<Array>arrays[0], None)
        return self.pack([new_tensor(<Array>arrays[i], None) for i in range(self.returned)])


cdef inline bint repeats(tuple handles) except -1:
    return len(handles) > 1 and len({<Py_ssize_t><void*>x for x in handles}) < len(handles)


cdef inline object kind_of(Tensor x):
    """Its layout, in a tuple for a leaf of the tape; None if anything else differentiates or traces it."""
    if x.array is None:
        return None
    if not is_live(x.node):
        return x.array.layout
    return (x.array.layout,) if x.node.leaf and not is_open(x.node.scope) and x.node.owner() is x else None


def takes_shortcuts(tensors):
    return all([kind_of(x) is not None for x in tensors])


cdef inline bint fit(tuple values, tuple kinds, Py_ssize_t first) except -1:
    """Whether each value is a tensor of that kind, or a float, as `kinds` has from `first` on."""
    cdef Py_ssize_t i
    if first + len(values) != len(kinds):
        return False
    for i in range(len(values)):
        if type(values[i]) is Tensor:
            kind = kind_of(<Tensor>values[i])
            if kind is not kinds[first + i] and (type(kind) is not tuple or kind != kinds[first + i]):
                return False
        elif type(values[i]) is not float or kinds[first + i] is not float:
            return False
    return True


cdef class Entry:
    """The base of `Jit`. Without a shortcut, a call goes to `_call(args, kwargs, key)`."""

    cdef readonly dict _shortcuts
    cdef public tuple _static
    cdef public object program
    cdef Shortcut latest  # a call of tensors and floats is compared with its key, without making one
    cdef tuple latest_key

    def __cinit__(self):
        self._shortcuts, self._static = {}, ()

    def __call__(self, /, *args, **kwargs):
        cdef State* state = thread_state()
        cdef Shortcut shortcut = self.latest
        cdef tuple inputs = args, key = self.latest_key
        cdef list found, parts
        if state.trace != NULL or state.watcher != NULL:
            return self._call(args, kwargs, None)
        if shortcut is None or kwargs or key[0] is not state.no_grad or not fit(args, key, 1):
            found, parts = [], [state.no_grad]
            key = tuple(parts) if self.describe(args, kwargs, found, parts) else None
            inputs, shortcut = tuple(found), self._shortcuts.get(key)
        result = NO_SHORTCUT if shortcut is None else shortcut.run(inputs)
        if result is NO_SHORTCUT:
            self.latest = None
            return self._call(args, kwargs, key)
        self.latest, self.latest_key, self.program = shortcut, key, shortcut.program
        return result

    cdef bint describe(self, tuple args, dict kwargs, list inputs, list parts) except -1:
        """Gather the run-time inputs and the parts of the key; false if the call is being recorded."""
        cdef bint flat = not kwargs and not self._static
        leaves = args
        for leaf in args:
            flat = flat and (type(leaf) is Tensor or type(leaf) is float)
        if not flat:
            leaves, structure = flatten(self._frozen(args, kwargs) if self._static else (args, kwargs))
            parts.append(structure)
        for leaf in leaves:
            if type(leaf) is Tensor:
                inputs.append(leaf)
                parts.append(kind_of(<Tensor>leaf))
                if parts[-1] is None:
                    return False
            elif type(leaf) is float:
                inputs.append(leaf)
                parts.append(float)
            elif type(leaf) is complex:
                return False
            elif is_input(leaf):
                inputs.append(as_tensor(leaf))
                parts.append((type(leaf), (<Tensor>inputs[-1]).array.layout))
            else:
                parts.append(static_key(leaf))
        return True

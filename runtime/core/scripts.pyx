"""Skipping the Python of a user-facing function, which on small tensors outweighs the work."""

cimport cython
from cpython.object cimport PyObject_Call
from cpython.ref cimport Py_INCREF, PyObject
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from .dtypes cimport DType
from .graph cimport ALIAS, APPLY, PICK, SOURCE, Node, Scope, ancestors, thread_state
from .plans cimport copied
from .tensor cimport Operation, Tensor, new_tensor, node_of, stop_gradient

import functools
from types import MethodType

from .tensor import placeholder

cdef enum:
    MOST_ENTRIES = 256
    LONGEST_KEY = 128
    LARGEST_CONSTANT = 16384  # bytes


cdef bint spell(list key, list tensors, object value) except -1:
    """Append `value` to `key`, telling 1 from 1.0 and True. False if it is no plain constant.

    A tensor is spelled as its layout, and added to `tensors`.
    """
    kind = type(value)
    if kind is int or value is None or kind is str or value is Ellipsis:
        key.append(value)
    elif kind is Tensor and (<Tensor>value).array is not None:
        key.append(Tensor)
        key.append(<size_t><PyObject*>(<Tensor>value).array.layout)
        tensors.append(value)
    elif kind is tuple or kind is list or kind is slice:
        items = (value.start, value.stop, value.step) if kind is slice else value
        key.append(kind)
        key.append(len(items))
        for item in items:
            if len(key) > LONGEST_KEY or not spell(key, tensors, item):
                return False
    elif kind is bool or kind is DType or kind is type or kind is float:
        key.append(kind)
        key.append(repr(value) if kind is float and not value else value)
    else:
        return False
    return True


cdef tuple key_of(list tensors, tuple args, dict kwargs):
    cdef list key = []
    for value in args:
        if not spell(key, tensors, value):
            return None
    if kwargs:
        key.append(dict)
        for name, value in kwargs.items():
            key.append(name)
            if not spell(key, tensors, value):
                return None
    return tuple(key)


cdef object with_placeholders(object value, Scope scope, list nodes):
    """`value` with a placeholder for each tensor, in the order that `spell` meets them."""
    kind = type(value)
    if kind is Tensor:
        value = placeholder((<Tensor>value).spec(), scope, value.device)
        nodes.append((<Tensor>value).node)
    elif kind is tuple or kind is list:
        return kind([with_placeholders(item, scope, nodes) for item in value])
    elif kind is slice:
        return slice(*with_placeholders((value.start, value.stop, value.step), scope, nodes))
    elif kind is dict:
        return {name: with_placeholders(item, scope, nodes) for name, item in value.items()}
    return value


@cython.final
cdef class Script:
    """The ops that a function applied. Slots number its tensors, and then the result of each line."""

    cdef list lines  # (node, the slots that it reads, those of them that no later line reads)
    cdef list outputs, layouts
    cdef object container

    def __init__(self, list inputs, list roots, container, list tensors):
        cdef Node node
        cdef dict slots = {node: i for i, node in enumerate(inputs)}
        cdef list order = [node for node in ancestors(roots) if node not in slots]
        slots.update({node: i for i, node in enumerate(order, len(inputs))})
        self.outputs, self.container, self.lines = [slots[node] for node in roots], container, []
        # A key holds only the address of a layout, which must therefore stay in use.
        self.layouts = [(<Tensor>tensor).array.layout for tensor in tensors]
        needed = {*self.outputs, *range(len(inputs))}
        for node in reversed(order):
            reads = tuple([slots[parent] for parent in node.inputs])
            self.lines.append((node, reads, tuple(set(reads) - needed)))
            needed.update(reads)
        self.lines.reverse()

    cdef bint is_small(self) except -1:
        cdef Node node
        for node, _, _ in self.lines:
            if node.kind == SOURCE and node.array.layout.size * node.dtype.itemsize > LARGEST_CONSTANT:
                return False
            if node.kind == SOURCE and node.device != "cpu":
                return False
        return True

    cdef object run(self, list slots, bint consumes):
        """With `consumes`, the last op may overwrite the function's first tensor."""
        cdef Node node
        cdef tuple reads, spent, operands
        cdef Py_ssize_t i
        cdef Py_ssize_t last = len(slots) + len(self.lines) - 1
        for node, reads, spent in self.lines:
            if node.kind == APPLY:
                operands = PyTuple_New(len(reads))
                for i in range(len(reads)):
                    value = slots[<Py_ssize_t>reads[i]]
                    Py_INCREF(value)
                    PyTuple_SET_ITEM(operands, i, value)
                spare = reads and (reads[0] in spent or (consumes and reads[0] == 0 and len(slots) == last))
                if spare and reads.count(reads[0]) == 1:
                    value = (<Operation>node.op).call_reusing(operands, node.attrs)
                else:
                    value = (<Operation>node.op).call(operands, node.attrs)
            elif node.kind == SOURCE:
                # DLPack lets others write to a result, so a result is never the constant itself.
                value = new_tensor(copied(node.array) if len(slots) in self.outputs else node.array, None)
            else:
                value = slots[reads[0]][node.index] if node.kind == PICK else slots[reads[0]]
                value = fresh(value) if node.kind == PICK or node.kind == ALIAS else stop_gradient(value)
            slots.append(value)
            for i in spent:
                slots[i] = None
        if self.container is None:
            return fresh(slots[<Py_ssize_t>self.outputs[0]])
        return self.container([fresh(slots[i]) for i in self.outputs])


cdef inline Tensor fresh(Tensor tensor):
    return new_tensor(tensor.array, tensor.node)


@cython.final
cdef class replayed:
    """For a function whose choice of ops follows from its tensors' specs and its other arguments.

    When a call comes a second time, the ops are noted, and from then on applied without the Python.
    The function returns a tensor, or a tuple or list of them.
    """

    cdef object function
    cdef dict scripts  # True for a call that came once, and False for one that has no script
    cdef dict __dict__

    def __init__(self, function):
        self.function, self.scripts = function, {}
        functools.update_wrapper(self, function)

    def __get__(self, instance, owner):
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self):
        return self.__qualname__

    def __repr__(self):
        return f"<function {self.__name__}>"

    def __call__(self, *args, **kwargs):
        return self.call(args, kwargs, False)

    def reusing(self, *args):
        """For a function whose last op is called with `Op.reusing` on its first tensor."""
        return self.call(args, {}, True)

    cdef object call(self, tuple args, dict kwargs, bint consumes):
        cdef list tensors = []
        cdef tuple key = key_of(tensors, args, kwargs) if thread_state().trace == NULL else None
        script = False if key is None else self.scripts.get(key)
        if script is True:
            script = self.scripts[key] = self.script_for(args, kwargs, tensors)
        if type(script) is Script:
            return (<Script>script).run(tensors, consumes)
        result = PyObject_Call(self.function, args, kwargs)
        if script is None and (tensors or type(result) is not Tensor or result.size <= LARGEST_CONSTANT):
            if len(self.scripts) >= MOST_ENTRIES:
                self.scripts.clear()
            self.scripts[key] = True
        return result

    cdef object script_for(self, tuple args, dict kwargs, list tensors):
        cdef list inputs = []
        with Scope() as scope:
            args, kwargs = with_placeholders((args, kwargs), scope, inputs)
            try:
                result = self.function(*args, **kwargs)
            except TypeError:  # it needs the data, for a size or as a Python number
                return False
        single = type(result) is Tensor
        roots = [node_of(tensor) for tensor in ([result] if single else result)]
        container = None if single else getattr(type(result), "_make", type(result))
        cdef Script script = Script(inputs, roots, container, tensors)
        return script if script.is_small() else False

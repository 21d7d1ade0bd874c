"""Skipping the Python of a user-facing function, which on small tensors outweighs the work."""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject_Call
from cpython.ref cimport Py_INCREF, PyObject
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy

from .dtypes cimport DType
from .graph cimport APPLY, PICK, SOURCE, STOP, Node, Scope, ancestors, current_scope, is_live, thread_state
from .layout cimport Layout
from .operators cimport Operation
from .plans cimport copied
from .tensor cimport Tensor, constant, new_tensor, node_of, stop_gradient

import functools
import math
from types import MethodType

from .errors import MISUSES, blame_call
from .kernels import Assemble, Elementwise, View
from .sizes import SizeTable
from .tensor import placeholder

cdef enum:
    MOST_ENTRIES = 256
    LONGEST_KEY = 256
    LARGEST_CONSTANT = 16384  # bytes
    CALL_WORK = 1000  # in elements, which take about a tenth of a nanosecond each
    COMPILING_WORK = 10_000_000
    LARGE = 1 << 20  # elements of an operand, from which on a few passes take as long as compiling

cdef object compile = None


def use_compiler(compiler):
    """Let `compiler(function, tensors)` fuse scripts."""
    global compile
    compile = compiler


cdef struct Key:
    # A call, spelled without making Python objects. Addresses stand for what lasts as long as the script.
    Py_ssize_t length, count
    uint64_t words[LONGEST_KEY]
    PyObject* tensors[LONGEST_KEY]  # which the arguments keep alive


cdef inline bint append(Key* key, object kind, uint64_t word) noexcept:
    if key.length == LONGEST_KEY:
        return False
    key.words[key.length], key.words[key.length + 1] = <uintptr_t><PyObject*>kind, word
    key.length += 2
    return True


cdef bint spell(Key* key, object value) except -1:
    """Append `value` to `key`, telling 1 from 1.0 and True. False if it is no plain constant.

    A tensor is spelled as its layout, and added to the key's tensors.
    """
    cdef int overflow = 0
    cdef uint64_t word
    cdef double number
    kind = type(value)
    if kind is Tensor and (<Tensor>value).array is not None:
        key.tensors[key.count] = <PyObject*>value
        key.count += 1
        # A script would lack the copies that a function makes of shared memory alone.
        return not (<Tensor>value).array.shared and append(key, (<Tensor>value).array.layout, 0)
    if kind is int:
        word = PyLong_AsLongLongAndOverflow(value, &overflow)
        return not overflow and append(key, kind, word)
    if kind is float:
        number = value
        memcpy(&word, &number, sizeof(word))
        return append(key, kind, word)
    if kind is tuple or kind is list or kind is slice:
        items = (value.start, value.stop, value.step) if kind is slice else value
        if not append(key, kind, len(items)):
            return False
        for item in items:
            if not spell(key, item):
                return False
        return True
    is_constant = kind is bool or kind is str or kind is DType or kind is type or kind is replayed
    return (is_constant or value is None or value is Ellipsis) and append(key, value, 0)


cdef bint spell_call(Key* key, tuple args, dict kwargs) except -1:
    key.length = key.count = 0
    for value in args:
        if not spell(key, value):
            return False
    if kwargs:
        for name, value in kwargs.items():
            if not (append(key, name, 1) and spell(key, value)):
                return False
    return True


cdef inline list tensors_of(Key* key):
    return [<object>key.tensors[i] for i in range(key.count)]


cdef inline Py_ssize_t digest(Key* key) noexcept:
    cdef uint64_t value = 0
    cdef Py_ssize_t i
    for i in range(key.length):
        value = (value ^ (value >> 29) ^ key.words[i]) * 0x9E3779B97F4A7C15ULL
    return value >> 4


cdef object constants_in(object value):
    """The arguments with a layout for each tensor, which keeps alive what a key has the address of."""
    kind = type(value)
    if kind is tuple or kind is list or kind is dict:
        return [constants_in(item) for item in (value.items() if kind is dict else value)]
    if kind is slice:
        return constants_in((value.start, value.stop, value.step))
    return (<Tensor>value).array.layout if kind is Tensor else value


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


cdef bint is_small(Layout layout) except -1:
    stored = math.prod([size for size, stride in zip(layout.shape, layout.strides) if stride])
    return stored * layout.dtype.itemsize <= LARGEST_CONSTANT and layout.device == "cpu"


cdef object outcome(Node node, tuple operands):
    """What a node makes of the values of its inputs."""
    if node.kind == APPLY:
        return (<Operation>node.op).call(operands, node.attrs)
    if node.kind == STOP:
        return stop_gradient(operands[0])
    return fresh(operands[0][node.index] if node.kind == PICK else operands[0])


cdef dict folded(list order):
    """The values of the nodes that depend on no input, unless they would take much memory."""
    cdef dict known = {}
    cdef Node node
    for node in order:
        if node.kind == SOURCE:
            known[node] = new_tensor(node.array, None)
        elif node.shape is not None and node.device == "cpu" and all([x in known for x in node.inputs]):
            is_view = node.kind != APPLY or isinstance(node.op.kernel, View)
            if is_view or math.prod(node.shape) * node.dtype.itemsize <= LARGEST_CONSTANT:
                known[node] = outcome(node, tuple([known[x] for x in node.inputs]))
    return known


@cython.final
cdef class Line:
    """A node, the slots that it reads and writes, and those that no later line reads."""

    cdef Node node
    cdef tuple reads, spent
    cdef Py_ssize_t slot
    cdef bint reuses, consumes  # its first operand, as a spent slot or as the function's first tensor

    def __init__(self, Node node, dict slots, set needed, bint last):
        self.node, self.slot, self.reads = node, slots[node], tuple([slots[x] for x in node.inputs])
        self.spent = tuple(set(self.reads) - needed)
        if node.kind == APPLY and self.reads and self.reads.count(self.reads[0]) == 1:
            self.reuses, self.consumes = self.reads[0] in self.spent, last and self.reads[0] == 0


@cython.final
cdef class Script:
    """The ops that a function applied. Slots number its tensors, its constants, and the results of lines.

    Elementwise ops and moves give the same bits in one fused pass. So once they have cost as much as
    compiling would, the calls that nothing differentiates go to a compiled program. Sums and derivatives
    may round differently there, so a script that is `always` compiled is so from the first call on.
    """

    cdef list lines, outputs
    cdef list initial  # the slots after those of the function's tensors
    cdef object container, arguments, compiled
    cdef Line only  # if the result is that of a single op
    cdef bytes key
    cdef int64_t work, spent
    cdef bint always, has_small_constants

    def __init__(self, list inputs, list roots, container):
        cdef Node node
        cdef Line line
        cdef set given = set(inputs)
        cdef list order = [node for node in ancestors(roots) if node not in given]
        cdef dict known = folded(order)
        order = [node for node in order if node not in known]
        read = [*roots, *[parent for node in order for parent in node.inputs]]
        known = {node: known[node] for node in read if node in known}
        cdef dict slots = {node: i for i, node in enumerate([*inputs, *known, *order])}
        self.initial, self.lines, self.container = [*known.values(), *[None] * len(order)], [], container
        self.outputs = [slots[node] for node in roots]
        self.has_small_constants = all([is_small((<Tensor>x).array.layout) for x in known.values()])
        needed = {*self.outputs, *range(len(inputs) + len(known))}
        for node in reversed(order):
            line = Line(node, slots, needed, not self.lines)
            needed.update(line.reads)
            self.lines.append(line)
        self.lines.reverse()
        if roots == order and container is None and line.node.kind == APPLY and line.node.op.function is None:
            self.only = line
        passes = [node for node in order if node.kind == APPLY and not isinstance(node.op.kernel, View)]
        if len(passes) > 1 and all([is_exact_when_fused(node) for node in passes]):
            self.work = sum([CALL_WORK + math.prod(node.shape) for node in passes])

    cdef object apply(self, list tensors, bint consumes):
        if consumes or not self.is_worth_compiling(tensors):
            return self.run(tensors, consumes)
        if self.compiled is None:
            self.compiled = compile(self.traced, tensors)
            # Later sums follow the order of memory, so the bits depend on that too.
            if not self.always:
                results = self.run(tensors, False)
                self.work *= layouts_of(results) == layouts_of(self.compiled(*tensors))
                return results
        return self.compiled(*tensors)

    cdef inline bint is_worth_compiling(self, list tensors) except -1:
        # The compiler may reassociate what a derivative rule emits.
        if compile is None or thread_state().watcher != NULL or thread_state().deriving:
            return False
        if self.always or not self.work:
            return self.always
        for tensor in tensors:
            if is_live((<Tensor>tensor).node):
                return False
        self.spent = min(self.spent + self.work, COMPILING_WORK)
        return self.spent == COMPILING_WORK

    def traced(self, *tensors):
        return self.run(list(tensors), False)

    cdef inline bint is_for(self, Key* key) noexcept:
        cdef Py_ssize_t nbytes = key.length * sizeof(uint64_t)
        return len(self.key) == nbytes and memcmp(<char*>self.key, key.words, nbytes) == 0

    cdef inline object call_only(self, Key* key):
        """`run` without its lists, which cost as much as a small op."""
        cdef tuple operands = PyTuple_New(len(self.only.reads))
        cdef Py_ssize_t i, slot
        for i in range(len(self.only.reads)):
            slot = self.only.reads[i]
            value = <object>key.tensors[slot] if slot < key.count else self.initial[slot - key.count]
            Py_INCREF(value)
            PyTuple_SET_ITEM(operands, i, value)
        return (<Operation>self.only.node.op).call(operands, self.only.node.attrs)

    cdef object run(self, list tensors, bint consumes):
        """With `consumes`, the last op may overwrite the function's first tensor."""
        cdef Line line
        cdef tuple operands
        cdef Py_ssize_t i, inputs = len(tensors)
        cdef list slots = tensors + self.initial
        if thread_state().trace != NULL:
            slots[inputs:] = [x if x is None else constant((<Tensor>x).array) for x in self.initial]
        for line in self.lines:
            operands = PyTuple_New(len(line.reads))
            for i in range(len(line.reads)):
                value = slots[<Py_ssize_t>line.reads[i]]
                Py_INCREF(value)
                PyTuple_SET_ITEM(operands, i, value)
            if line.reuses or (consumes and line.consumes):
                slots[line.slot] = (<Operation>line.node.op).call_reusing(operands, line.node.attrs)
            else:
                slots[line.slot] = outcome(line.node, operands)
            for i in line.spent:
                slots[i] = None
        if self.container is None:
            return self.output(slots, self.outputs[0], inputs)
        return self.container([self.output(slots, i, inputs) for i in self.outputs])

    cdef inline Tensor output(self, list slots, Py_ssize_t slot, Py_ssize_t inputs):
        # DLPack lets others write to a result, so a result is never a constant itself.
        if slot >= inputs and self.initial[slot - inputs] is not None:
            return constant(copied((<Tensor>self.initial[slot - inputs]).array))
        return fresh(slots[slot])


cdef bint is_exact_when_fused(Node node) except -1:
    kernel = node.op.kernel
    moves = isinstance(kernel, Assemble) and kernel.combine is None
    plain = (isinstance(kernel, Elementwise) or moves or not node.inputs) and node.op.function is None
    return plain and node.shape is not None and node.device == "cpu"


cdef list layouts_of(object results):
    return [(<Tensor>x).array.layout for x in ([results] if type(results) is Tensor else results)]


cdef inline Tensor fresh(Tensor tensor):
    return new_tensor(tensor.array, tensor.node)


cdef bint any_large(object operands) except -1:
    for x in operands:
        if type(x) is Tensor and x.size >= LARGE and x.device == "cpu":
            return True
    return False


class Rehearsal(Scope):
    """The call on placeholders that a script is made from. As in `jit`, every op is recorded."""

    calls_compiled = keeps_composites = False

    def __init__(self):
        super().__init__(True)
        self.sizes = SizeTable()

    def capture(self, tensor):
        raise TypeError("a script would miss later updates of a tensor that is not an argument")

    def count_op(self):
        pass

    def watch(self, array):
        pass


@cython.final
cdef class replayed:
    """For a function whose choice of ops follows from its tensors' specs and its other arguments.

    When a call comes a second time, the ops are noted, and from then on applied without the Python.
    The function returns a tensor, or a tuple or list of them.
    """

    cdef object function
    cdef dict scripts  # by digest; True for a call that came once, and False for one that has no script
    cdef Script latest
    cdef bint fuses
    cdef dict __dict__

    def __init__(self, function, bint fuses=False):
        self.function, self.scripts, self.fuses = function, {}, fuses
        functools.update_wrapper(self, function)

    def __get__(self, instance, owner):
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self):
        return self.__qualname__

    def __repr__(self):
        return f"<function {self.__name__}>"

    def __call__(self, *args, **kwargs):
        try:
            return self.call(args, kwargs, False)
        except MISUSES as error:
            blame_call(error, self, kwargs)
            raise

    def reusing(self, *args):
        """For a function whose last op is called with `Op.reusing` on its first tensor."""
        return self.call(args, {}, True)

    cdef object call(self, tuple args, dict kwargs, bint consumes):
        cdef Key key
        if thread_state().trace != NULL or not spell_call(&key, args, kwargs):
            if self.fuses and type(scope := current_scope()) is Rehearsal:
                (<object>scope).calls_compiled |= any_large((*args, *kwargs.values()))
            return PyObject_Call(self.function, args, kwargs)
        if self.latest is not None and self.latest.is_for(&key):
            if self.latest.only is not None and not consumes:
                return self.latest.call_only(&key)
            return self.latest.apply(tensors_of(&key), consumes)
        cdef list tensors = tensors_of(&key)
        cdef object name = digest(&key)
        script = self.scripts.get(name)
        if script is True or (script is None and self.fuses and any_large(tensors)):
            script = self.script_for(&key, args, kwargs, self.fuses and any_large(tensors))
            self.remember(name, script)
        if type(script) is Script and (<Script>script).is_for(&key):
            self.latest = script
            return (<Script>script).apply(tensors, consumes)
        result = PyObject_Call(self.function, args, kwargs)
        if script is None:
            self.remember(name, True)
        return result

    cdef int remember(self, object name, object script) except -1:
        if len(self.scripts) >= MOST_ENTRIES and name not in self.scripts:
            self.scripts.clear()
        self.scripts[name] = script
        return 0

    cdef object script_for(self, Key* key, tuple args, dict kwargs, bint compiled):
        cdef list inputs = []
        arguments = constants_in((args, kwargs))
        with Rehearsal() as scope:
            args, kwargs = with_placeholders((args, kwargs), scope, inputs)
            try:
                result = self.function(*args, **kwargs)
            except TypeError:  # it needs the data, for a size or as a Python number
                return False
            if (<Scope>scope).leaves:  # which no op makes
                return False
            single = type(result) is Tensor
            if not single and (result is None or any([type(x) is not Tensor for x in result])):
                return False
            roots = [node_of(tensor) for tensor in ([result] if single else result)]
        if scope.calls_compiled and not compiled:  # its ops would not give that function's bits
            return False
        container = None if single else getattr(type(result), "_make", type(result))
        cdef Script script = Script(inputs, roots, container)
        script.key, script.arguments = (<char*>key.words)[:key.length * sizeof(uint64_t)], arguments
        script.always = compiled and script.only is None
        return script if script.has_small_constants else False


def fused(function):
    """`replayed`, for a function that makes several passes over its operands.

    On large ones it runs as a compiled program, as do its derivatives.
    """
    return replayed(function, True)

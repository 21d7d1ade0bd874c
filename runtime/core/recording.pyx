"""Adding an op's node to the graph, with just the values that its rules will read."""

from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from . cimport dtypes
from .array cimport Array
from .graph cimport (
    APPLY, PICK, SOURCE, Node, is_live, is_open, new_node, reads_input, reads_output, thread_state,
)
from .layout cimport Layout, Spec
from .op cimport Record
from .plans cimport array_of, copied
from .tensor cimport Tensor, new_tensor

from .devices import common_device
from .errors import name_error
from .kernels import Transfer

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void*)


cdef inline bint counts(object arg, bint taping) noexcept:
    """Whether a derivative may be wanted for this operand."""
    if type(arg) is not Tensor or (<Tensor>arg).node is None:
        return False
    return is_open((<Tensor>arg).node.scope) or (taping and is_open((<Tensor>arg).node.tape))


cdef unsigned long long needed_values(Record op, tuple args) except? 1:
    cdef unsigned long long reads = 0
    cdef bint taping = not thread_state().no_grad
    cdef Py_ssize_t i
    for i in range(len(args)):
        if counts(args[i], taping):
            reads |= op.reads_for(i)
    return reads


cdef inline void connect(Node node, tuple parents, bint taping) noexcept:
    """Make `node` differentiable where its parents are. Only integers give an integer a derivative.

    A path that left the integers and returns to them is kept too, so that differentiating it raises.
    """
    cdef Node parent
    cdef int category = dtypes.REAL if node.dtype is None else node.dtype.category
    for parent in parents:
        if category >= dtypes.REAL or (
            category == dtypes.INTEGER and (parent.dtype.category == category or parent.from_integer)
        ):
            node.inherit(parent, taping)


cdef inline int save(Node node, Array array) except -1:
    if node.array is None:
        node.array = copied(array) if array.shared else array
    node.readers += 1
    return 0


cdef object record(Record op, tuple args, tuple arrays, dict attrs, object result):
    """The tensor or tensors for an eager result, of which some operand is being differentiated."""
    cdef unsigned long long reads = needed_values(op, args)
    cdef tuple inputs = PyTuple_New(len(args))
    cdef Node node
    cdef Layout layout
    cdef Py_ssize_t i
    for i in range(len(args)):
        node = (<Tensor>args[i]).node if type(args[i]) is Tensor else None
        if not is_live(node):
            layout = array_of(arrays[i]).layout
            node = new_node(SOURCE, (), layout.shape, layout.dtype, layout.device)
            if not layout.shape:
                save(node, array_of(arrays[i]))  # lets Taylor mode recognise equal constants
        Py_INCREF(node)
        PyTuple_SET_ITEM(inputs, i, node)
    PyObject_GC_UnTrack(<void*>inputs)  # nodes form no cycles, and a long tape would slow the collector
    if type(result) is Array:
        layout = (<Array>result).layout
        node = new_node(APPLY, inputs, layout.shape, layout.dtype, layout.device)
    else:
        node = new_node(APPLY, inputs, None, None, (<Array>result[0]).layout.device)
        node.detail = tuple([array.layout for array in result]), result if reads_output(reads) else None
    connect(node, inputs, not node.no_grad)
    if not is_live(node):
        return new_tensor(result, None)
    node.op, node.attrs, node.reads = op, attrs, reads
    for i in range(len(args)):
        if reads_input(reads, i):
            save(<Node>inputs[i], array_of(arrays[i]))
    if type(result) is not Array:
        node.readers += reads_output(reads)
        return tuple([new_tensor(array, pick) for array, pick in zip(result, outputs_of(node))])
    if reads_output(reads):
        save(node, result)
    return new_tensor(result, node)


cdef str device_of(Record op, list inputs):
    try:
        return common_device(inputs)
    except ValueError as error:
        name_error(error, op.name)
        raise


cdef object record_traced(Record op, tuple tensors, dict attrs, tuple specs, object expansion):
    """The tensor or tensors for an op that is not run. Operands that do have values keep them."""
    cdef list inputs = []
    cdef Tensor tensor
    cdef Node node
    cdef Spec spec
    cdef bint on_cpu = True
    if thread_state().trace != NULL:
        (<object>thread_state().trace).count_op()
    for tensor in tensors:
        node, spec = tensor.node, tensor.spec()
        if tensor.array is not None:
            if not is_live(node):
                node = new_node(SOURCE, (), spec.shape, spec.dtype, tensor.array.layout.device)
            save(node, tensor.array)
        inputs.append(node)
        on_cpu = on_cpu and node.device == "cpu"
    device = attrs["device"] if type(op.kernel) is Transfer else "cpu" if on_cpu else device_of(op, inputs)
    spec = specs[0]
    if len(specs) == 1:
        node = new_node(APPLY, tuple(inputs), spec.shape, spec.dtype, device)
        node.detail = expansion
    else:
        node = new_node(APPLY, tuple(inputs), None, None, device)
        node.detail = specs, expansion
    node.op, node.attrs = op, attrs
    if op.differentiable:
        connect(node, node.inputs, not node.no_grad)
    if len(specs) == 1:
        return new_tensor(None, node)
    return tuple([new_tensor(None, pick) for pick in outputs_of(node)])


cpdef tuple outputs_of(Node call):
    """New nodes for the outputs of an op that has several. The op's node cannot hold them: a cycle."""
    cdef list picks = []
    cdef Node pick
    cdef Spec spec
    specs, saved = call.detail
    for spec in specs:
        pick = new_node(PICK, (call,), spec.shape, spec.dtype, call.device)
        pick.index, pick.no_grad = len(picks), call.no_grad
        if spec.dtype.category >= dtypes.REAL:
            pick.inherit(call, True)
        else:
            connect(pick, call.inputs if is_live(call) else (), not call.no_grad)
        if call.trace is None and saved is not None:
            pick.array = saved[pick.index]
        picks.append(pick)
    return tuple(picks)

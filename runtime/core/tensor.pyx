"""`Tensor`: a handle on a value. Updates give the handle a new value; values never change."""

cimport cython
from cpython.ref cimport PyObject, PyTypeObject
from cpython.type cimport PyType_Modified
from cpython.weakref cimport PyWeakref_NewRef

from . cimport dtypes
from .array cimport Array
from .graph cimport (
    ALIAS, SOURCE, STOP, Node, Scope, current_scope, is_live, is_open, new_node, thread_state,
)
from .layout cimport Spec
from .operators cimport (
    ABS, ADD, AND, ASTYPE, FLOORDIV, GETITEM, INVERT, LSHIFT, LT, MATMUL, MOD, MUL, NEG, OR, POS, POW,
    RSHIFT, SETITEM, SUB, TRUEDIV, XOR, Operation, call_operator, operators,
)

import math

import numpy as np

from .operators import OPERATORS
from .shapes import same_shape
from .sizes import Size, require

cdef extern from "Python.h":
    """
    #define type_dict(type) ((type)->tp_dict)
    #if PY_VERSION_HEX >= 0x030E0000
    #define is_temporary(object) PyUnstable_Object_IsUniqueReferencedTemporary(object)
    #else
    #define is_temporary(object) (Py_REFCNT(object) == 1)
    #endif
    """
    PyObject* type_dict(PyTypeObject*)
    bint is_temporary(PyObject*)

cdef tuple OPERANDS = (Tensor, float, int, complex, Size, np.ndarray, np.generic, list, tuple)


def tensor_method(str name, method):
    """Give `Tensor` a method or property, or the function behind an operator such as "__add__".

    "__setitem__" is a function that returns the updated tensor.
    """
    cdef dict members = <dict>type_dict(<PyTypeObject*>Tensor)
    if name in OPERATORS and operators[OPERATORS.index(name)] is None:
        operators[OPERATORS.index(name)] = method
    elif name not in OPERATORS and members.get(name) is None:
        members[name] = as_method(method) if isinstance(method, Operation) else method
        PyType_Modified(Tensor)
    else:
        raise ValueError(f"Tensor already has {name}")


def as_method(op):
    def method(self, *args, **attrs):
        return op(self, *args, **attrs)

    method.__doc__, method.__wrapped__ = op.__doc__, op
    return method


cdef object operate(int slot, tuple args):
    result = call_operator(slot, args, False)
    # Among traced Python scalars, operators give Python scalars, as they do outside a trace.
    if (<Tensor>result).array is None and all([is_weak(arg) for arg in args]):
        (<Tensor>result).node.weak = True
    return result


cdef bint is_weak(object value) except -1:
    if type(value) is Tensor:
        return (<Tensor>value).node is not None and (<Tensor>value).node.weak
    return type(value) in (float, int, bool, complex, Size)


cdef inline bint is_operand(object value) except -1:
    return type(value) is Tensor or type(value) is float or type(value) is int or isinstance(value, OPERANDS)


cdef inline object binary(int slot, object left, object right):
    if not (is_operand(left) and is_operand(right)):
        return NotImplemented
    return operate(slot, (left, right))


cdef object update(int slot, Tensor tensor, object other):
    """`tensor += other` and its like. As in NumPy, the target keeps its shape and dtype."""
    if is_weak(tensor) or not isinstance(other, OPERANDS):
        return binary(slot, tensor, other)
    cdef Tensor target = assignable(tensor)
    cdef Tensor result = call_operator(slot, (target, other), True)
    cdef Spec old = target.spec(), new = result.spec()
    if new.dtype.category > old.dtype.category or (new.dtype.kind, old.dtype.kind) == ("i", "u"):
        raise TypeError(
            f"{OPERATORS[slot].strip('_')} in place: the result is {new.dtype}, which the {old.dtype} "
            "target cannot hold; cast the target first"
        )
    if new.shape is not old.shape and not same_shape(new.shape, old.shape):
        message = OPERATORS[slot].strip("_") + " in place: the result has shape {}, and the target {}"
        require(len(new.shape) == len(old.shape), message, new.shape, old.shape)
        for have, want in zip(new.shape, old.shape):
            require(have == want, message, new.shape, old.shape)
    assign(target, result if new.dtype is old.dtype else operators[ASTYPE](result, old.dtype))
    return tensor


@cython.final
@cython.no_gc
@cython.freelist(64)
@cython.c_api_binop_methods(True)  # as in C, `__add__` also serves when the tensor is on the right
cdef class Tensor:
    """An n-dimensional array that behaves as a value. Make one with `rt.asarray`."""

    __array_priority__ = 100

    def __init__(self, *args, **kwargs):
        raise TypeError("make a tensor with rt.asarray(data)")

    cdef Spec spec(self):
        return <Spec>self.node if self.array is None else <Spec>self.array.layout

    cdef Tensor resolved(self):
        """This handle, or its stand-in if it was captured by the trace that is recording."""
        cdef PyObject* trace = thread_state().trace
        cdef Scope own = None if self.node is None else self.node.trace
        if own is not None and (not own.open or (trace == NULL and own.trace is not None)):
            raise RuntimeError(
                "this tensor is a placeholder that escaped from jit, trace or vmap, to a later time or "
                "another thread; return it from the traced function instead"
            )
        if trace == NULL or (own is not None and <PyObject*>own.trace == trace):
            return self
        return (<object>trace).capture(self)

    cdef Tensor on_tape(self):
        """`resolved`, for a use that makes the trace depend on which inputs require a gradient."""
        if thread_state().trace != NULL:
            (<object>thread_state().trace).uses_tape = True
        return self.resolved()

    cdef Array data(self, str use):
        """The value, for a conversion that derivatives cannot follow."""
        cdef Tensor tensor = self.resolved()
        if tensor.node is not None and is_open(tensor.node.scope) and use != "bool()":
            raise TypeError(f"{use} would cut the gradient of this tensor; call .detach() first")
        if tensor.array is not None:
            return tensor.array
        if tensor.node.array is not None:
            return tensor.node.array
        raise TypeError(
            f"{use} needs a value, and this tensor is being traced, so it has none. To choose by a "
            "value, use rt.where; to keep an argument a Python value, list it in static_argnums"
        )

    @property
    def shape(self):
        if thread_state().trace != NULL:
            return self.resolved().spec().shape
        return self.spec().shape

    @property
    def dtype(self):
        return self.spec().dtype

    @property
    def ndim(self):
        return len(self.spec().shape)

    @property
    def size(self):
        return math.prod(self.shape)

    @property
    def device(self):
        return self.node.device if self.array is None else self.array.layout.device

    @property
    def requires_grad(self):
        """Whether the tape or an open transform differentiates this tensor."""
        return is_live((self if thread_state().trace == NULL else self.on_tape()).node)

    @requires_grad.setter
    def requires_grad(self, bint value):
        self.requires_grad_(value)

    @property
    def is_leaf(self):
        """Whether `backward` stops here, rather than at the tensors that this was computed from."""
        cdef Tensor tensor = self.on_tape()
        cdef Node node = tensor.node
        return node is None or not is_open(node.tape) or (node.leaf and node.owner() is tensor)

    def requires_grad_(self, bint requires_grad=True):
        """Make this tensor a leaf of the tape, or no longer one; return it."""
        cdef Tensor tensor = self.on_tape()
        cdef bint taped = tensor.node is not None and is_open(tensor.node.tape)
        if requires_grad and not taped:
            if tensor.spec().dtype.category == dtypes.BOOLEAN:
                raise TypeError("a bool tensor cannot require a gradient")
            become_leaf(tensor, current_scope())
        elif taped and not requires_grad:
            if not tensor.node.leaf:
                raise RuntimeError("only a leaf can stop requiring a gradient; use .detach()")
            tensor.node = off_tape(tensor).node
        return self

    def _outlive(self, Node node):
        """Stay a leaf after the scope in which this became one has closed."""
        if self.node is node and (node.trace is None or node.trace.open):
            become_leaf(self, current_scope())

    def detach(self):
        """The same value, through which no derivative flows."""
        return stop_gradient(self)

    @property
    def grad(self):
        """What `backward` has accumulated for this leaf, or None."""
        if thread_state().trace != NULL:
            return (<object>thread_state().trace).read_grad(self.resolved())
        return self.gradient

    @grad.setter
    def grad(self, given):
        if not (given is None or type(given) is Tensor):
            raise TypeError(f"grad must be a tensor or None, got {type(given).__name__}; use rt.asarray")
        cdef Tensor tensor = self.resolved(), value = given
        if value is not None:
            value = value.resolved()
            if value.dtype is not tensor.dtype or value.shape != tensor.shape:
                raise ValueError(
                    f"grad must match its tensor, {tensor.shape} {tensor.dtype}; "
                    f"got {value.shape} {value.dtype}"
                )
            value = new_tensor(value.array, value.node)
        if thread_state().trace != NULL:
            (<object>thread_state().trace).write_grad(tensor, value)
        else:
            tensor.gradient = value

    def item(self):
        """The only element, as a Python number."""
        return only_element(self, ".item()")

    def tolist(self):
        """The elements as nested lists of Python numbers."""
        return self.data(".tolist()").on_cpu().numpy().tolist()

    def __array__(self, dtype=None, copy=None):
        if self.requires_grad:
            raise TypeError("converting to NumPy would cut the gradient of this tensor; call .detach() first")
        values = self.data("converting to NumPy").numpy()
        return values if dtype is None and not copy else np.array(values, dtype, copy=copy)

    def __bool__(self):
        return bool(only_element(self, "bool()"))

    def __int__(self):
        return int(only_element(self, "int()"))

    def __float__(self):
        return float(only_element(self, "float()"))

    def __complex__(self):
        return complex(only_element(self, "complex()"))

    def __index__(self):
        if self.ndim or self.spec().dtype.category != dtypes.INTEGER:
            raise TypeError(f"only a 0-d integer tensor is an index, not {self.shape} {self.dtype}")
        return only_element(self, "using it as a Python int")

    def __format__(self, str spec):
        if not spec or self.ndim or self.array is None:
            return format(repr(self), spec)
        return format(self.array.item(), spec)

    def __repr__(self):
        from .printing import describe

        return describe(self, self.array, self.spec())

    def __len__(self):
        if not self.ndim:
            raise TypeError("a 0-d tensor has no len() and cannot be iterated")
        return self.shape[0]

    def __iter__(self):
        return map(snapshot(self).__getitem__, range(len(self)))

    def __hash__(self):
        return <Py_ssize_t><PyObject*>self >> 4

    def __getitem__(self, index):
        return operators[GETITEM](self, index)

    def __setitem__(self, index, value):
        if is_temporary(<PyObject*>self):
            raise TypeError(
                "this assignment would change only a temporary, because tensors are values; "
                "write x[i, j] = v rather than x[i][j] = v"
            )
        target = assignable(self)
        assign(target, operators[SETITEM](target, index, value))

    def __delitem__(self, index):
        raise TypeError("the elements of a tensor cannot be deleted")

    def __contains__(self, value):
        return bool((self == value).sum()) if isinstance(value, OPERANDS) else False

    def __richcmp__(self, other, int comparison):
        return binary(LT + comparison, self, other)

    def __neg__(self):
        return operate(NEG, (self,))

    def __pos__(self):
        return operate(POS, (self,))

    def __abs__(self):
        return operate(ABS, (self,))

    def __invert__(self):
        return operate(INVERT, (self,))

    def __add__(x, y):
        return binary(ADD, x, y)

    def __iadd__(self, other):
        return update(ADD, self, other)

    def __sub__(x, y):
        return binary(SUB, x, y)

    def __isub__(self, other):
        return update(SUB, self, other)

    def __mul__(x, y):
        return binary(MUL, x, y)

    def __imul__(self, other):
        return update(MUL, self, other)

    def __truediv__(x, y):
        return binary(TRUEDIV, x, y)

    def __itruediv__(self, other):
        return update(TRUEDIV, self, other)

    def __floordiv__(x, y):
        return binary(FLOORDIV, x, y)

    def __ifloordiv__(self, other):
        return update(FLOORDIV, self, other)

    def __mod__(x, y):
        return binary(MOD, x, y)

    def __imod__(self, other):
        return update(MOD, self, other)

    def __divmod__(x, y):
        return (x // y, x % y) if isinstance(x, OPERANDS) and isinstance(y, OPERANDS) else NotImplemented

    def __round__(self, decimals=None):
        return round(only_element(self, "round()")) if decimals is None else self.round(decimals)

    def __pow__(x, y, modulus):
        return binary(POW, x, y) if modulus is None else NotImplemented

    def __ipow__(self, other):
        return update(POW, self, other)

    def __matmul__(x, y):
        return binary(MATMUL, x, y)

    def __imatmul__(self, other):
        return update(MATMUL, self, other)

    def __and__(x, y):
        return binary(AND, x, y)

    def __iand__(self, other):
        return update(AND, self, other)

    def __or__(x, y):
        return binary(OR, x, y)

    def __ior__(self, other):
        return update(OR, self, other)

    def __xor__(x, y):
        return binary(XOR, x, y)

    def __ixor__(self, other):
        return update(XOR, self, other)

    def __lshift__(x, y):
        return binary(LSHIFT, x, y)

    def __ilshift__(self, other):
        return update(LSHIFT, self, other)

    def __rshift__(x, y):
        return binary(RSHIFT, x, y)

    def __irshift__(self, other):
        return update(RSHIFT, self, other)


cdef object only_element(Tensor tensor, str use):
    cdef Array array = tensor.data(use)
    if array.layout.size != 1:
        raise ValueError(f"{use} needs exactly one element, and the tensor has shape {array.layout.shape}")
    return array.item()


cpdef Tensor snapshot(Tensor tensor):
    """A new handle on the same value, which later updates of `tensor` leave alone."""
    tensor = tensor.resolved()
    return new_tensor(tensor.array, tensor.node)


cpdef Tensor handle(Node node):
    """A new handle on a node's value. If the value was not saved, only its spec can be read."""
    return new_tensor(node.array if node.trace is None else None, node)


cpdef Tensor constant(Array array):
    """A tensor that depends on nothing. In a trace it becomes part of the program."""
    cdef Tensor tensor = new_tensor(array, None)
    return tensor if thread_state().trace == NULL else handle(node_of(tensor))


cpdef Node node_of(Tensor tensor):
    """The tensor's node; a new constant that keeps the value, if nothing is recording the tensor."""
    if tensor.array is None or is_live(tensor.node):
        return tensor.node
    cdef Node node = new_node(SOURCE, (), tensor.array.layout.shape, tensor.array.layout.dtype, tensor.device)
    node.array, node.readers = tensor.array, 1
    return node


def placeholder(Spec spec, Scope trace, str device="cpu", Tensor like=None):
    """An input of `trace`, without data, and differentiable for whoever differentiates `like`."""
    cdef Node node = new_node(SOURCE, (), spec.shape, spec.dtype, device)
    node.trace = trace
    if like is not None and like.node is not None:
        node.inherit(like.node, True)
    return new_tensor(None, node)


def contents(Tensor tensor):
    """The array and the node that a handle points at now; either may be None."""
    return tensor.array, tensor.node


def from_contents(Array array, Node node):
    return new_tensor(array, node)


def resolved(Tensor tensor):
    """The handle, or its stand-in if it was captured by the trace that is recording."""
    return tensor.resolved()


def raw_grad(Tensor tensor):
    """`.grad`, without telling a trace that it was read."""
    return tensor.gradient


cpdef Tensor alias(Tensor tensor):
    """A new handle on a new node with the same value, to which derivatives flow back."""
    tensor = tensor.resolved()
    cdef Spec spec = tensor.spec()
    cdef Node node
    if tensor.array is None or is_live(tensor.node):
        node = new_node(ALIAS, (tensor.node,), spec.shape, spec.dtype, tensor.device)
        node.inherit(tensor.node, True)
    else:
        node = new_node(SOURCE, (), spec.shape, spec.dtype, tensor.device)
    node.no_grad = False
    return new_tensor(tensor.array, node)


cpdef Tensor off_tape(Tensor tensor):
    """The same value, which transforms still differentiate and the tape does not."""
    cdef Tensor result = alias(tensor)
    result.node.tape, result.node.no_grad = None, True
    return result


cpdef Tensor stop_gradient(Tensor tensor):
    tensor = tensor.resolved()
    if tensor.array is not None:
        return new_tensor(tensor.array, None)
    cdef Node node = tensor.node
    return new_tensor(None, new_node(STOP, (node,), node.shape, node.dtype, node.device))


cpdef int become_leaf(Tensor tensor, Scope scope) except -1:
    cdef Node node = alias(tensor).node
    node.tape, node.leaf, node.owner = scope, True, PyWeakref_NewRef(tensor, None)
    tensor.node = node
    if scope.leaves is not None:
        scope.leaves.append(node)
    return 0


cpdef Tensor assignable(Tensor tensor):
    """The handle that an update of `tensor` changes. Raises if the update is not allowed."""
    tensor = tensor.resolved()
    cdef Node node = tensor.node
    if node is not None and node.leaf and is_open(node.tape) and not thread_state().no_grad:
        if node.owner() is tensor:
            raise RuntimeError("a leaf that requires a gradient can only be updated under rt.no_grad()")
    return tensor


def restore(Tensor tensor, Tensor saved):
    """Undo the updates of a handle since its `snapshot` was saved."""
    tensor.array, tensor.node = saved.array, saved.node


cpdef assign(Tensor tensor, Tensor value):
    """Give the handle `tensor` the value of `value`, as `tensor[...] = value` would."""
    tensor, value = assignable(tensor), value.resolved()
    cdef Node old = tensor.node
    if thread_state().no_grad and value.node is not None and is_open(value.node.tape):
        value = off_tape(value)
    cdef Scope trace = value.node.trace if value.array is None else None
    if trace is not None and (old is None or old.trace is not trace):
        trace.before_update(tensor)
    tensor.array, tensor.node = value.array, value.node
    if not is_live(old):
        return
    if old.leaf and old.owner() is tensor and is_open(old.tape):
        become_leaf(tensor, old.tape)
    elif old.owner is None:
        old.owner = PyWeakref_NewRef(tensor, None)

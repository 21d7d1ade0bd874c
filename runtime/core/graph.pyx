"""The one graph behind the tape, the transforms and traces, and each thread's recording state.

A node says how a value came about. Three fields say who cares, and each lapses when its scope closes:
`scope` is the outermost transform that differentiates it, `tape` the outermost scope in which one
of its tape leaves was made, and `trace` the innermost scope for which it has no data.
"""

cimport cython
from cpython.list cimport PyList_Append
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.ref cimport Py_XDECREF, Py_XINCREF, PyObject
from libc.stdint cimport int64_t

from . cimport dtypes
from .dtypes cimport DType
from .layout cimport Spec

cdef extern from * nogil:
    """
    static _Thread_local void *state_storage[4]; /* room for a State; Cython has no thread-local */
    """
    void* state_storage[4]

cdef enum:
    DEEPEST_NESTING = 64

cdef int64_t last_serial = 0


cdef State* thread_state() noexcept nogil:
    return <State*>state_storage


cdef class Scope:
    """The extent of one transform or trace, as a context manager. A `jit` scope records every op."""

    def __init__(self, bint jit=False):
        self.trace = self if jit else None

    def __enter__(self):
        global last_serial
        cdef State* state = thread_state()
        check_depth()
        last_serial += 1
        self.serial, self.open, self.parent, self.leaves = last_serial, True, current_scope(), []
        self.outer_trace = state.trace
        if self.trace is self:
            state.trace = <PyObject*>self
        else:
            self.trace = current_trace()
        state.scope = <PyObject*>self
        return self

    def before_update(self, tensor):
        """One of this scope's placeholders is about to replace a value that is none of them."""

    def __exit__(self, *error):
        cdef State* state = thread_state()
        cdef Node node
        self.open, self.trace = False, None
        state.scope, state.trace = <PyObject*>self.parent, self.outer_trace
        # A tape leaf made in here ends with the scope, but a handle that outlives it stays a leaf.
        leaves, self.leaves, self.parent = self.leaves, None, None
        for node in leaves:
            handle = node.owner()
            if handle is not None:
                handle._outlive(node)


cdef int check_depth() except -1:
    cdef Scope scope = current_scope()
    cdef int depth = 0
    while scope.parent is not None:
        scope, depth = scope.parent, depth + 1
    if depth >= DEEPEST_NESTING:
        raise RuntimeError(
            f"at most {DEEPEST_NESTING} transforms can be nested; for high orders, use rt.jet"
        )
    return 0


cdef Scope ROOT = Scope()
ROOT.open = True


cpdef Scope current_scope():
    cdef PyObject* scope = thread_state().scope
    return ROOT if scope == NULL else <Scope>scope


cpdef Scope current_trace():
    """The `jit` scope that is recording on this thread, or None."""
    cdef PyObject* trace = thread_state().trace
    return None if trace == NULL else <Scope>trace


def current_watcher():
    """What this thread's ops are handed to while `rt.detect_nans` is on, or None."""
    cdef PyObject* watcher = thread_state().watcher
    return None if watcher == NULL else <object>watcher


def set_watcher(watcher):
    cdef State* state = thread_state()
    cdef PyObject* former = state.watcher
    state.watcher = NULL if watcher is None else <PyObject*>watcher
    Py_XINCREF(state.watcher)
    Py_XDECREF(former)


cdef enum:
    DEEPEST_TEARDOWN = 40

cdef list doomed = []
cdef int teardown_depth = 0


@cython.final
@cython.no_gc
cdef class Node(Spec):
    """One value in the graph.

    `array` is kept only for constants and while a derivative rule will read it. `detail` holds the
    specs of an op with several outputs, or what a composite expands to. `owner` is a weak reference
    to the handle of a tape `leaf`, or to a handle that has since been given a new value. `derived`
    marks what a derivative rule emitted, and `weak` a traced Python scalar. `origin` is the
    watcher's note of where the node was made. `from_integer` marks what depends on an integer that
    is being differentiated.
    """

    def __dealloc__(self):
        # Past some depth, inputs wait in a list, so that a long chain does not overflow the stack.
        global teardown_depth
        if not self.inputs:
            return
        self.free_saved()
        if teardown_depth >= DEEPEST_TEARDOWN and doomed is not None:
            PyList_Append(doomed, self.inputs)
            PyList_Append(doomed, self.detail)
        teardown_depth += 1
        self.inputs = self.detail = None
        while teardown_depth == 1 and doomed:
            doomed.pop()
        teardown_depth -= 1

    cdef void inherit(self, Node parent, bint taping) noexcept:
        """Become differentiable for whoever differentiates `parent`."""
        if is_open(parent.scope) and (self.scope is None or parent.scope.serial < self.scope.serial):
            self.scope = parent.scope
        if taping and is_open(parent.tape) and (self.tape is None or parent.tape.serial < self.tape.serial):
            self.tape = parent.tape
        if is_open(parent.scope) or (taping and is_open(parent.tape)):
            self.from_integer |= parent.from_integer or (
                parent.dtype is not None and parent.dtype.category == dtypes.INTEGER
            )

    cdef void free_saved(self) noexcept:
        """Let go of the values that this node's rules read."""
        cdef Py_ssize_t i
        if not self.reads or self.freed:
            return
        self.freed = True
        for i in range(len(self.inputs)):
            if reads_input(self.reads, i):
                forget(<Node>self.inputs[i])
        if reads_output(self.reads):
            forget(self)

    @property
    def live(self):
        """Whether the tape or an open transform differentiates this value."""
        return is_live(self)

    @property
    def taped(self):
        return is_open(self.tape)

    def __hash__(self):
        return self.serial

    def __eq__(self, other):
        return self is other

    def __repr__(self):
        return f"<node {self.serial}: {self.op or self.kind!r} {self.shape} {self.dtype}>"


cdef inline void forget(Node node) noexcept:
    node.readers -= 1
    if not node.readers and node.trace is None:
        node.array = None
        if node.kind == APPLY and node.shape is None:
            node.detail = (node.detail[0], None)


cdef Node new_node(NodeKind kind, tuple inputs, tuple shape, DType dtype, str device):
    global last_serial
    cdef Node node = Node.__new__(Node), parent
    cdef State* state = thread_state()
    last_serial += 1
    node.kind, node.inputs, node.serial = kind, inputs, last_serial
    node.shape, node.dtype, node.device = shape, dtype, device
    node.no_grad, node.derived = state.no_grad, state.deriving
    if state.trace != NULL:
        node.trace = <Scope>state.trace
    for parent in inputs:
        if parent.trace is not None and (node.trace is None or parent.trace.serial > node.trace.serial):
            node.trace = parent.trace
    return node


@cython.final
cdef class Waiting:
    """A heap of borrowed nodes, with the newest on top."""

    cdef PyObject** nodes
    cdef Py_ssize_t count, capacity

    def __dealloc__(self):
        PyMem_Free(self.nodes)

    cdef inline int push(self, Node node) except -1:
        cdef Py_ssize_t place = self.count
        cdef void* grown
        if place == self.capacity:
            grown = PyMem_Realloc(self.nodes, (2 * place + 32) * sizeof(PyObject*))
            if grown == NULL:
                raise MemoryError()
            self.nodes, self.capacity = <PyObject**>grown, 2 * place + 32
        while place and self.serial((place - 1) // 2) < node.serial:
            self.nodes[place] = self.nodes[(place - 1) // 2]
            place = (place - 1) // 2
        self.nodes[place] = <PyObject*>node
        self.count += 1
        return 0

    cdef inline Node pop(self):
        cdef PyObject* top = self.nodes[0]
        cdef Py_ssize_t place = 0, child = 1
        self.count -= 1
        while child < self.count:
            child += child + 1 < self.count and self.serial(child + 1) > self.serial(child)
            if self.serial(child) <= self.serial(self.count):
                break
            self.nodes[place], place, child = self.nodes[child], child, 2 * child + 1
        self.nodes[place] = self.nodes[self.count]
        return <Node>top

    cdef inline int64_t serial(self, Py_ssize_t place) noexcept:
        return (<Node>self.nodes[place]).serial


cpdef list ancestors(roots, int64_t oldest=0, bint live_only=False):
    """The nodes that `roots` depend on, inputs first, leaving out any that are older than `oldest`.

    With `live_only`, the search follows only edges along which a derivative may flow.
    """
    # Inputs are older than their users, so taking the newest first meets a node's repeats in a row.
    cdef Waiting waiting = Waiting.__new__(Waiting)
    cdef list found = []
    cdef Node node, last = None
    roots = list(roots)  # keeps alive all that the heap borrows
    for node in roots:
        waiting.push(node)
    while waiting.count:
        node = waiting.pop()
        if node.serial < oldest:
            break
        if node is not last and not (live_only and node.scope is None and node.tape is None):
            found.append(node)
            for parent in node.inputs:
                waiting.push(<Node>parent)
        last = node
    found.reverse()
    return found


def set_recording(bint no_grad, bint deriving):
    """Set this thread's two flags that new nodes take over; return their former values."""
    cdef State* state = thread_state()
    former = state.no_grad, state.deriving
    state.no_grad, state.deriving = no_grad, deriving
    return former


cdef class deriving:
    """Marks what is emitted inside as the work of derivative rules, which `jit` may reassociate."""

    cdef bint former

    def __enter__(self):
        self.former, thread_state().deriving = thread_state().deriving, True

    def __exit__(self, *error):
        thread_state().deriving = self.former

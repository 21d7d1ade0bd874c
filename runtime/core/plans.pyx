"""A plan is all that an eager op works out from its operands' layouts, kept for the next call."""

cimport cython
from cpython.dict cimport PyDict_Next
from cpython.ref cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM
from cpython.type cimport PyType_Check
from libc.stdint cimport int64_t, uintptr_t

from .array cimport Array, empty
from .layout cimport Layout, make_layout, nest
from .loop cimport Loop
from .step cimport THREADED_WORK, Step
from .tensor cimport Tensor

from .devices import backend
from .loop import CASTS
from .stretch import Stretch

cdef enum:
    SLOTS = 4096
    LATEST_SLOTS = 509
    MOST_OPERANDS = 64

cdef list table = [None] * SLOTS
# By op and dict, the last plan that was found with attributes, which cost more to hash than all the rest.
cdef list latest = [None] * LATEST_SLOTS

# What stands for the attributes in the key of a plan that serves all their values.
ANY_ATTRS = {"": None}
cdef dict any_attrs = ANY_ATTRS


cdef class Plan:
    """`run` takes the operands' arrays and returns the result's, or a tuple of them."""

    cpdef object run(self, tuple arrays, dict attrs):
        raise NotImplementedError

    cdef object run_reusing(self, tuple arrays, dict attrs):
        """As `run`, when the first operand is no longer needed and may be overwritten."""
        return self.run(arrays, attrs)


cdef inline PyObject* key_of(tuple operands, Py_ssize_t position) noexcept:
    """What an operand stands as in a key: a tensor as its layout, and a Python scalar as its type."""
    cdef PyObject* operand = PyTuple_GET_ITEM(operands, position)
    if type(<object>operand) is Tensor:
        return <PyObject*>(<Tensor>operand).array.layout
    return operand if type(<object>operand) is Layout or PyType_Check(<object>operand) else (
        <PyObject*>operand.ob_type
    )


cdef inline Py_hash_t key_hash(object op, tuple layouts, dict attrs) except -1:
    cdef uintptr_t value = <uintptr_t><PyObject*>op
    cdef Py_ssize_t i, position = 0
    cdef PyObject* item
    for i in range(len(layouts)):
        value = value * 1000003 + <uintptr_t>key_of(layouts, i)
    while attrs is not None and PyDict_Next(attrs, &position, NULL, &item):
        try:
            value = value * 1000003 + <uintptr_t>hash(<object>item)
        except TypeError:
            return 0
    return <Py_hash_t>((value * 0x9E3779B97F4A7C15ULL) >> 8) | 1


cdef inline bint same_operands(Plan plan, object op, tuple layouts) noexcept:
    cdef Py_ssize_t i
    if plan is None or plan.op is not op or len(plan.layouts) != len(layouts):
        return False
    for i in range(len(layouts)):
        if PyTuple_GET_ITEM(plan.layouts, i) != key_of(layouts, i):
            return False
    return True


cdef inline bint matches(Plan plan, Py_hash_t hash, object op, tuple layouts, dict attrs) except -1:
    if plan is None or plan.hash != hash or not same_operands(plan, op, layouts):
        return False
    if attrs is None or plan.attrs is None:
        return attrs is plan.attrs
    return same_attrs(plan, attrs)


cdef bint same_attrs(Plan plan, dict attrs) except -1:
    for key, value in attrs.items():
        known = plan.attrs.get(key, plan)
        if known is not value and not (type(known) is type(value) and known == value):
            return False
        if type(value) is float and value == 0 and repr(value) != repr(known):
            return False
    return len(attrs) == len(plan.attrs)


cdef Plan find_plan(object op, tuple layouts, dict attrs):
    """The plan that was remembered, or None. The operands themselves may stand for their layouts."""
    if attrs is None:
        return look_up(op, layouts, None)
    cdef Py_ssize_t slot = ((<uintptr_t><PyObject*>op ^ <uintptr_t><PyObject*>attrs) >> 4) % LATEST_SLOTS
    cdef Plan plan = <Plan>latest[slot]
    if same_operands(plan, op, layouts) and (plan.attrs is attrs or plan.attrs is any_attrs):
        return plan
    plan = look_up(op, layouts, attrs)
    if plan is None:
        plan = look_up(op, layouts, any_attrs)
    else:
        plan.attrs = attrs  # a replayed function or a node will give this very dict again
    latest[slot] = plan
    return plan


cdef inline Plan look_up(object op, tuple layouts, dict attrs):
    cdef Py_hash_t hash = key_hash(op, layouts, attrs)
    cdef Py_ssize_t slot = (hash >> 32) % SLOTS
    if matches(<Plan>table[slot], hash, op, layouts, attrs):
        return <Plan>table[slot]
    if matches(<Plan>table[slot ^ 1], hash, op, layouts, attrs):
        return <Plan>table[slot ^ 1]
    return None


cdef int remember_plan(Plan plan, object op, tuple layouts, dict attrs) except -1:
    plan.op, plan.layouts, plan.attrs, plan.hash = op, layouts, attrs, key_hash(op, layouts, attrs)
    cdef Py_ssize_t slot = (plan.hash >> 32) % SLOTS
    if plan.hash:
        table[slot ^ 1], table[slot] = table[slot] or table[slot ^ 1], plan
    return 0


def forget_plans():
    """Drop all plans, as is needed when an op gains a kernel."""
    table[:], latest[:] = [None] * SLOTS, [None] * LATEST_SLOTS


@cython.final
cdef class StepPlan(Plan):
    """One step from the inputs to new outputs. `in_place` if the first may also be the output.

    Tensors may stand for their arrays if the step is `brief`: no other thread can update them meanwhile.
    """

    cdef Step step
    cdef tuple outputs
    cdef bint in_place

    def __init__(self, Step step, tuple outputs, bint in_place=False):
        self.step, self.outputs, self.in_place = step, outputs, in_place
        self.brief = in_place and step.work < THREADED_WORK

    cpdef object run(self, tuple arrays, dict attrs):
        cdef tuple results
        if len(self.outputs) == 1:
            return self.write(arrays, empty(<Layout>self.outputs[0]))
        results = tuple([empty(layout) for layout in self.outputs])
        self.write(arrays + results[:-1], results[-1])
        return results

    cdef object run_reusing(self, tuple arrays, dict attrs):
        if self.in_place and array_of(arrays[0]).layout is self.outputs[0]:
            return self.write(arrays, array_of(arrays[0]))
        return self.run(arrays, attrs)

    cdef inline Array write(self, tuple arrays, Array result):
        cdef char* data[MOST_OPERANDS]
        cdef Py_ssize_t i
        for i in range(len(arrays)):
            data[i] = array_of(arrays[i]).data
        data[len(arrays)] = result.data
        if result.layout.size:
            self.step.execute(data)
        return result


@cython.final
cdef class ViewPlan(Plan):
    """The same memory with another layout, after a contiguous copy if `copy`."""

    cdef int64_t offset
    cdef Layout layout
    cdef bint copy

    def __init__(self, int64_t offset, Layout layout, bint copy=False):
        self.offset, self.layout, self.copy = offset, layout, copy

    cpdef object run(self, tuple arrays, dict attrs):
        cdef Array array = copied(arrays[0]) if self.copy else <Array>arrays[0]
        return array.view(self.offset, self.layout)


@cython.final
cdef class IdentityPlan(Plan):
    """The input itself, unless others may write to its memory."""

    cpdef object run(self, tuple arrays, dict attrs):
        return copied(arrays[0]) if (<Array>arrays[0]).shared else arrays[0]


@cython.final
cdef class AssemblyPlan(Plan):
    """Each input is written to its window of the output, by a step over (input, window).

    With `overlay`, the first input fills the output, and is taken over where it may be.
    """

    cdef Layout layout
    cdef list windows
    cdef bint overlay

    def __init__(self, Layout layout, list windows, bint overlay):
        self.layout, self.windows, self.overlay = layout, windows, overlay

    cpdef object run(self, tuple arrays, dict attrs):
        return self.write(arrays, empty(self.layout), 0)

    cdef object run_reusing(self, tuple arrays, dict attrs):
        if self.overlay and (<Array>arrays[0]).layout is self.layout:
            return self.write(arrays, <Array>arrays[0], 1)
        return self.run(arrays, attrs)

    cdef Array write(self, tuple arrays, Array result, Py_ssize_t first):
        cdef char* data[3]
        cdef Py_ssize_t i
        cdef int64_t offset
        cdef Step step
        for i in range(first, len(arrays)):
            step, offset = self.windows[i]
            data[0] = (<Array>arrays[i]).data
            data[1] = data[2] = result.data + offset * self.layout.dtype.itemsize
            if (<Array>arrays[i]).layout.size:
                step.execute(data)
        return result


def copy_step(str name, dtype, tuple shape, tuple source, tuple target):
    """The step that copies between two sets of strides."""
    cdef Loop loop = CASTS[dtype, dtype]
    itemsizes = [dtype.itemsize] * 2
    return Stretch(name, nest(shape, [source, target], itemsizes), 1, 2, itemsizes, [(loop, (0, 1))])


cpdef Array copied(Array array):
    """A contiguous copy."""
    cdef Layout layout = array.layout, output
    cdef Plan plan = find_plan(None, (layout,), None)
    if plan is None and layout.device != "cpu":
        plan = backend(layout.device).plan_move(layout, layout.device)
        remember_plan(plan, None, (layout,), None)
    elif plan is None:
        output = make_layout(layout.dtype, layout.shape)
        step = copy_step("copy", layout.dtype, layout.shape, layout.strides, output.strides)
        plan = StepPlan(step, (output,))
        remember_plan(plan, None, (layout,), None)
    return plan.run((array,), None)

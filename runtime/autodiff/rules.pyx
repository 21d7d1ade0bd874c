"""One op's derivative in either mode, from whichever form of rule it states.

Here broadcasting is undone, complex partials are conjugated, and zeros stay symbolic, as None.
`operands` are always the op's inputs followed by its output, or by the tuple of its outputs.
"""

cimport cython
from cpython.object cimport PyObject_Call
from cpython.ref cimport Py_INCREF, PyObject
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from ..core cimport dtypes
from ..core.array cimport Array, from_scalar
from ..core.convert cimport as_tensor
from ..core.dtypes cimport DType
from ..core.graph cimport Node, current_trace, is_live, is_open, thread_state
from ..core.layout cimport Spec
from ..core.op cimport Record
from ..core.recording cimport outputs_of
from ..core.tensor cimport Operation, Tensor, alias, constant, handle, new_tensor, off_tape

from ..core.dtypes import float32
from ..core.sizes import same_shape
from ..plugin.registry import ops
from ..plugin import rules as forms

cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(PyObject*)

# Held in C variables: looking up a global costs as much as a small op's loop.
cdef object Partials = forms.Partials, Selected = forms.Selected, Transposes = forms.Transposes
cdef Operation add = None, multiply = None

cdef enum:
    FUSED_BYTES = 4 << 20  # below this, the passes that fusing saves cost less than binding a new shape

cdef object run_fused = None


def use_compiler(runner):
    """Let `runner(function, settings, tensors)` fuse the rules of large elementwise ops."""
    global run_fused
    run_fused = runner


cdef inline int find_arithmetic() except -1:
    global add, multiply
    if multiply is None:
        add, multiply = ops.add, ops.multiply
    return 0


@cython.no_gc
@cython.freelist(16)
cdef class Cotangent:
    """Stands for `value` where `mask` is true and for exactly 0 elsewhere; without a mask, for `value`.

    The mask is applied as late as possible, so that it also silences the NaNs that the partials of an
    unselected branch bring in on the way. `clean` says that `value` already is 0 outside the mask.
    """

    def __init__(self, Tensor value not None, Tensor mask=None):
        self.value, self.mask, self.clean = value, mask, mask is None

    cpdef Tensor applied(self):
        if not self.clean:
            self.value, self.clean = ops.where(self.mask, self.value, 0), True
        return self.value


cdef Cotangent cotangent(Tensor value, Tensor mask, bint clean):
    cdef Cotangent result = Cotangent.__new__(Cotangent)
    result.value, result.mask, result.clean = value, mask, clean or mask is None
    return result


cpdef Tensor wide(Tensor tensor):
    """A half as float32. Anything else stays, as does an operand whose value was not saved."""
    if not tensor.spec().dtype.is_half or (tensor.array is None and tensor.node.trace is None):
        return tensor
    return tensor.astype(float32)


cdef Cotangent narrowed(Cotangent g, DType dtype):
    if g is None or g.value.spec().dtype is dtype:
        return g
    return cotangent(g.value.astype(dtype), g.mask, g.clean)


cdef Cotangent added(Cotangent total, Cotangent term):
    """The sum, for halves in float32. `total` is given up, and its memory reused if nothing holds it."""
    if total is None:
        return term
    cdef Tensor mask = None
    if total.mask is not None and term.mask is not None:
        mask = ops.logical_or(total.mask, term.mask)
    total.applied()
    if total.value.spec().dtype.is_half:
        total = cotangent(wide(total.value), None, True)
    # The owner's reference, and the one that Cython holds during the call.
    cdef bint spare = Py_REFCNT(<PyObject*>total) <= 2 and Py_REFCNT(<PyObject*>total.value) == 1
    cdef tuple terms = (total.value, term.applied())
    find_arithmetic()
    return cotangent(add.call_reusing(terms, None) if spare else add.call(terms, None), mask, True)


cpdef tuple operands_of(Node node):
    if thread_state().watcher != NULL:
        (<object>thread_state().watcher).differentiating(node)
    cdef Py_ssize_t i, count = len(node.inputs)
    cdef tuple operands = PyTuple_New(count + 1)
    for i in range(count + 1):
        if i < count or node.shape is not None:
            operand = handle(<Node>node.inputs[i] if i < count else node)
        else:
            operand = tuple([handle(<Node>output) for output in outputs_of(node)])
        Py_INCREF(operand)
        PyTuple_SET_ITEM(operands, i, operand)
    return operands


cpdef int check_integers(object op, Node source, Node result) except -1:
    if source.dtype.category != dtypes.INTEGER:
        return 0
    if result.dtype is None or result.dtype.category >= dtypes.REAL:
        raise TypeError(
            f"{op.name}: cannot differentiate by a {source.dtype} tensor, because the path to the output "
            "is not all integer; make it a float tensor first"
        )
    return 0


cdef inline bint is_complex(Tensor tensor) noexcept:
    return tensor.spec().dtype.category == dtypes.COMPLEX


cdef object missing_rule(object op, Py_ssize_t position):
    return NotImplementedError(
        f"{op.label} has no derivative for its input {position}; give it a rule, or use rt.stop_gradient"
    )


cdef object call_rule(object op, object rule, tuple arguments, dict attrs):
    try:
        return PyObject_Call(rule, arguments, attrs) if attrs else rule(*arguments)
    except Exception as error:
        error.add_note(f"in a derivative rule of {op.label}")
        raise


cpdef object partial_of(object op, dict attrs, tuple operands, Py_ssize_t position):
    rule = (<Record>op).rules.partials[position]
    if rule is None:
        raise missing_rule(op, position)
    if type(rule) is int or not callable(rule):
        return rule
    if (<Tensor>operands[position]).spec().dtype.is_half and (<Record>op).arithmetic != "*":
        # A slope may be far out of a half's range, and its product with the cotangent within.
        operands = tuple([tuple([wide(y) for y in x]) if type(x) is tuple else wide(x) for x in operands])
    return call_rule(op, rule, operands, attrs)


cpdef Tensor scaled(Tensor tensor, object factor):
    """`tensor * factor`, and None for the number 0."""
    if type(factor) is int or type(factor) is float:
        if factor == 1:
            return tensor
        if factor == 0:
            return None
        if factor == -1:
            return ops.negative(tensor)
    find_arithmetic()
    return multiply.call((tensor, factor), None)


cpdef Tensor fitted(Tensor tensor, Spec spec):
    """A tangent, broadcast and cast to the spec of its value."""
    if tensor is None:
        return None
    if tensor.spec().dtype is not spec.dtype:
        tensor = tensor.astype(spec.dtype)
    shape = tensor.spec().shape
    if shape is spec.shape or same_shape(shape, spec.shape):
        return tensor
    return ops.broadcast_to(tensor, shape=spec.shape)


cpdef Tensor filled_like(Tensor x, int value):
    """A constant with the spec and device of `x`, which takes no memory."""
    scalar = constant(from_scalar(value, x.spec().dtype))
    return fitted(scalar if x.device == "cpu" else scalar.to_device(x.device), x.spec())


cpdef Tensor plus(Tensor first, Tensor second):
    """The sum of two derivatives, either of which may be absent."""
    return second if first is None else first if second is None else ops.add(first, second)


cpdef Tensor times_partial(Tensor tangent, object partial):
    if type(partial) is not Selected:
        return scaled(tangent, partial)
    tangent = scaled(tangent, partial.value)
    return None if tangent is None else ops.where(partial.mask, tangent, 0)


cdef Tensor full_mask(Cotangent g):
    return fitted(g.mask, Spec(g.value.spec().shape, bool))


cdef Cotangent reduced(Cotangent g, Tensor x, bint keep_mask):
    """A cotangent, summed over what its input was broadcast along, and cast to the input's dtype."""
    cdef Spec spec = x.spec()
    if g.mask is not None and not keep_mask:
        g = cotangent(g.applied(), None, True)
    shape = g.value.spec().shape
    if shape is not spec.shape and not same_shape(shape, spec.shape):
        mask = None if g.mask is None else ops.sum_to(full_mask(g), shape=spec.shape)
        g = cotangent(ops.sum_to(g.applied(), shape=spec.shape), mask, True)
    if not spec.shape and g.value.device != x.device:  # a scalar went along from the CPU
        g = cotangent(g.applied().to_device(x.device), None, True)
    return narrowed(g, spec.dtype)


cdef bint is_ones(Tensor g) except -1:
    """Whether this is the constant 1, broadcast: what the gradient of a sum starts from."""
    cdef Array array = g.array
    if array is None or array.layout.dense or array.layout.device != "cpu" or is_live(g.node):
        return False
    return not any(array.layout.strides) and array.item() == 1


cdef Tensor times_slope(Tensor g, Tensor slope, bint spare):
    """`g * slope`, without a pass if `g` is all ones, and in the memory of a `spare` slope."""
    if slope.array is not None and slope.spec().dtype is g.spec().dtype and is_ones(g):
        if not is_live(slope.node):
            return fitted(new_tensor(slope.array, None), g.spec())
        return fitted(off_tape(slope) if thread_state().no_grad else alias(slope), g.spec())
    find_arithmetic()
    if spare and slope.array is not None and slope.array.capacity:
        return multiply.call_reusing((slope, g), None)
    return multiply.call((g, slope), None)


cdef Cotangent chained(Cotangent g, object partial, bint spare=False):
    cdef Tensor mask = g.mask, value
    cdef bint clean = g.clean
    if type(partial) is Selected:
        mask = as_tensor(partial.mask) if mask is None else ops.logical_and(mask, partial.mask)
        partial, clean, spare = partial.value, False, False
    if type(partial) is Tensor:
        if is_complex(partial):
            partial, spare = ops.conj(partial), False
        return cotangent(times_slope(g.value, partial, spare), mask, False)
    if type(partial) is complex:
        partial = partial.conjugate()
    value = scaled(g.value, partial)
    if value is g.value and mask is g.mask:
        return g
    return None if value is None else cotangent(value, mask, clean)


cdef inline bint is_worth_fusing(object op, tuple operands, Tensor g, Py_ssize_t position) except -1:
    """Whether a rule has work of its own on large operands, which no one is recording."""
    if g.array is None or g.array.layout.size * g.array.layout.dtype.itemsize < FUSED_BYTES:
        return False
    if run_fused is None or current_trace() is not None or type(operands[-1]) is tuple:
        return False
    if (<Record>op).arithmetic == "*" or not callable((<Record>op).rules.partials[position]):
        return False
    cdef Node node
    cdef bint taping = not thread_state().no_grad
    for x in operands + (g,):
        node = (<Tensor>x).node
        if node is None:
            continue
        if node.trace is not None or is_open(node.scope) or (taping and is_open(node.tape)):
            return False
    return not is_ones(g)


cdef list values_only(tuple tensors):
    """Each tensor as a constant. For a value that was not saved, a zero tells the dtype."""
    cdef list values = []
    cdef Tensor x
    for x in tensors:
        if x is not None:
            x = new_tensor(from_scalar(0, x.spec().dtype) if x.array is None else x.array, None)
        values.append(x)
    return values


def pulled_parts(op, attrs, position, keep_mask, value, mask, *operands):
    cdef Cotangent g = chained(Cotangent(value, mask), partial_of(op, attrs, operands, position))
    if g is None:
        return None
    return (g.value, g.mask) if keep_mask else (g.applied(), None)


def pushed_part(op, attrs, position, tangent, *operands):
    return times_partial(tangent, partial_of(op, attrs, operands, position))


cdef Cotangent pull_partial(
    object op, dict attrs, tuple operands, object g, Py_ssize_t position, bint keep_mask
):
    cdef Cotangent result = None, term
    if type(g) is Cotangent and is_worth_fusing(op, operands, (<Cotangent>g).value, position):
        tensors = ((<Cotangent>g).value, (<Cotangent>g).mask) + operands
        found = run_fused(pulled_parts, (op, attrs, position, keep_mask), values_only(tensors))
        if found is None:
            return None
        if found is not NotImplemented:
            result = cotangent(found[0], found[1], False)
            return reduced(result, operands[position], keep_mask)
    partial = partial_of(op, attrs, operands, position)
    if type(g) is Cotangent:
        result = chained(g, partial, Py_REFCNT(<PyObject*>partial) == 1)
    else:
        for each, slope in zip(g, partial if type(partial) in (tuple, list) else [partial] * len(g)):
            term = None if each is None else chained(each, slope)
            result = result if term is None else added(result, term)
    return None if result is None else reduced(result, operands[position], keep_mask)


cdef list transposed(object op, dict attrs, tuple inputs, object g, tuple wanted):
    rules = op.rules.transposes
    if callable(rules):
        results = call_rule(op, rules, (g,) + inputs, attrs)
        return [results] if type(results) is Tensor else list(results)
    results = []
    for position, rule in enumerate(rules):
        if rule is None or not wanted[position]:
            results.append(None)
            continue
        factors = inputs if op.rules.joint else tuple(
            [ops.conj(x) if i != position and is_complex(x) else x for i, x in enumerate(inputs)]
        )
        results.append(call_rule(op, rule, (g,) + factors, attrs))
    return results


cdef object values_of(object g):
    if type(g) is Cotangent:
        return (<Cotangent>g).applied()
    return tuple([None if each is None else (<Cotangent>each).applied() for each in g])


cdef Cotangent checked(object op, object result, Tensor x, Tensor mask, bint keep_mask):
    cdef Cotangent g = result if type(result) is Cotangent else None
    if type(result) is Selected:
        g = cotangent(result.value, result.mask, False)
    elif g is None:
        g = cotangent(as_tensor(result), mask, True)
    if g.value.ndim < x.ndim:
        raise ValueError(f"a rule of {op.label} gave shape {g.value.shape} for an input of shape {x.shape}")
    return reduced(g, x, keep_mask)


cpdef list pull(object op, dict attrs, tuple operands, object g, tuple wanted, tuple keep_masks):
    """The cotangent of each wanted input, from the output's; `g` is a list for several outputs."""
    cdef Py_ssize_t i, count = len(wanted)
    rules, masks = op.rules, [None] * count
    if type(rules) is Partials:
        return [
            pull_partial(op, attrs, operands, g, i, keep_masks[i]) if wanted[i] else None
            for i in range(count)
        ]
    if type(rules) is Transposes:
        results = transposed(op, attrs, operands[:count], values_of(g), wanted)
        if rules.passes_masks and (<Cotangent?>g).mask is not None and True in keep_masks:
            masks = transposed(op, attrs, operands[:count], full_mask(g), keep_masks)
    elif rules.vjp is None:
        if rules.jvp is None:
            raise missing_rule(op, wanted.index(True))
        from .transposing import vjp_from_jvp

        results = vjp_from_jvp(op, attrs, operands, g, wanted)
    elif callable(rules.vjp):
        arguments = (g if rules.takes_masks else values_of(g), wanted)
        results = call_rule(op, rules.vjp, arguments + operands, attrs)
    else:
        arguments, results = (values_of(g),) + operands, [None] * count
        for i in range(count):
            if wanted[i] and rules.vjp[i] is None:
                raise missing_rule(op, i)
            results[i] = call_rule(op, rules.vjp[i], arguments, attrs) if wanted[i] else None
    if len(results) != count:
        raise ValueError(f"a rule of {op.label} gave {len(results)} cotangent(s) for {count} input(s)")
    return [
        checked(op, results[i], operands[i], masks[i] if keep_masks[i] else None, keep_masks[i])
        if wanted[i] and results[i] is not None else None
        for i in range(count)
    ]


cdef list push_linear(object op, dict attrs, tuple inputs, tuple tangents):
    rules = op.rules.transposes
    linear = [True] * len(inputs) if callable(rules) else [rule is not None for rule in rules]
    active = [i for i, tangent in enumerate(tangents) if linear[i] and tangent is not None]
    if not op.rules.joint:
        return [op(*inputs[:i], tangents[i], *inputs[i + 1:], **attrs) for i in active]
    if not active:
        return []
    operands = [
        x if not is_linear else filled_like(x, 0) if tangent is None else tangent
        for x, tangent, is_linear in zip(inputs, tangents, linear)
    ]
    return [op(*operands, **attrs)]


cpdef object push(object op, dict attrs, tuple operands, tuple tangents):
    """The output's tangent, or a tuple of them, from the inputs'."""
    cdef Py_ssize_t i
    cdef list terms = []
    rules, out = op.rules, operands[-1]
    if type(rules) is Partials:
        for i in range(len(tangents)):
            if tangents[i] is None:
                continue
            if is_worth_fusing(op, operands, tangents[i], i):
                terms.append(run_fused(pushed_part, (op, attrs, i), values_only((tangents[i],) + operands)))
                if terms[-1] is not NotImplemented:
                    continue
                terms.pop()
            partial = partial_of(op, attrs, operands, i)
            if type(out) is tuple:
                slopes = partial if type(partial) in (tuple, list) else [partial] * len(out)
                terms.append([times_partial(tangents[i], slope) for slope in slopes])
            else:
                terms.append(times_partial(tangents[i], partial))
    elif type(rules) is Transposes:
        terms = push_linear(op, attrs or {}, operands[:-1], tangents)
    elif rules.jvp is None:
        if rules.vjp is None:
            raise missing_rule(op, [tangent is not None for tangent in tangents].index(True))
        from .transposing import jvp_from_vjp

        terms.append(jvp_from_vjp(op, attrs, operands, tangents))
    elif callable(rules.jvp):
        terms.append(call_rule(op, rules.jvp, (tangents,) + operands, attrs))
    else:
        for i in range(len(tangents)):
            if tangents[i] is not None and rules.jvp[i] is None:
                raise missing_rule(op, i)
            if tangents[i] is not None:
                terms.append(call_rule(op, rules.jvp[i], (tangents[i],) + operands, attrs))
    if type(out) is not tuple:
        return total_of(terms, out)
    terms = [term for term in terms if term is not None]
    return tuple([total_of([term[i] for term in terms], out[i]) for i in range(len(out))])


cpdef Tensor total_of(list terms, Tensor like):
    cdef Tensor total = None
    for term in terms:
        total = plus(total, term)
    if total is not None and not total.spec().shape and total.device != like.device:
        total = total.to_device(like.device)
    return fitted(total, like.spec())

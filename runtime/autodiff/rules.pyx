"""One op's derivative in either mode, from whichever form of rule it states.

Here broadcasting is undone, complex partials are conjugated, and zeros stay symbolic, as None.
`operands` are always the op's inputs followed by its output, or by the tuple of its outputs.
"""

from cpython.object cimport PyObject_Call
from cpython.ref cimport Py_INCREF, PyObject
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from ..core cimport dtypes
from ..core.array cimport from_scalar
from ..core.convert cimport as_tensor
from ..core.graph cimport Node, current_trace, is_open, thread_state
from ..core.holders cimport Py_REFCNT
from ..core.op cimport Record
from ..core.recording cimport outputs_of
from ..core.tensor cimport Tensor, handle, new_tensor
from .arithmetic cimport (
    Cotangent, added, chained, cotangent, filled_like, full_mask, is_complex, is_ones, reduced,
    times_partial, total_of, wide,
)

from ..plugin import rules as forms
from ..plugin.registry import ops

# Held in C variables: looking up a global costs as much as a small op's loop.
cdef object Partials = forms.Partials, Selected = forms.Selected, Transposes = forms.Transposes

cdef enum:
    FUSED_BYTES = 4 << 20  # below this, the passes that fusing saves cost less than binding a new shape

cdef object run_fused = None


def use_compiler(runner):
    """Let `runner(function, settings, tensors)` fuse the rules of large elementwise ops."""
    global run_fused
    run_fused = runner


cpdef tuple operands_of(Node node):
    """What a rule of this node is called with."""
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
    """A derivative by an integer is exact only as long as it stays among the integers."""
    if source.dtype.category != dtypes.INTEGER:
        return 0
    if result.dtype is None or result.dtype.category >= dtypes.REAL:
        raise TypeError(
            f"{op.name}: cannot differentiate by a {source.dtype} tensor, because the path to the output "
            "is not all integer; make it a float tensor first"
        )
    return 0


cdef object missing_rule(object op, Py_ssize_t position):
    return NotImplementedError(
        f"{op.label} has no derivative for its input {position}; give it a rule, or use rt.stop_gradient"
    )


cdef object counted(object op, object items, Py_ssize_t count, str what, str per):
    """What a plugin gave one of per input or output. Indexing here has no bounds checks."""
    if not isinstance(items, (tuple, list)) or len(items) != count:
        found = f"{len(items)}" if isinstance(items, (tuple, list)) else f"a single {type(items).__name__}"
        raise ValueError(f"{op.label}: expected a list of {count} {what}, one per {per}, and got {found}")
    return items


cdef inline object rule_for(object op, object rules, Py_ssize_t position):
    rule = rules[position]
    if rule is None:
        raise missing_rule(op, position)
    return rule


cdef object call_rule(object op, object rule, tuple arguments, dict attrs):
    try:
        return PyObject_Call(rule, arguments, attrs) if attrs else rule(*arguments)
    except Exception as error:
        error.add_note(f"in a derivative rule of {op.label}")
        raise


cpdef object partial_of(object op, dict attrs, tuple operands, Py_ssize_t position):
    rule = rule_for(op, (<Record>op).rules.partials, position)
    if type(rule) is int or not callable(rule):
        return rule
    if (<Tensor>operands[position]).spec().dtype.is_half and (<Record>op).arithmetic != "*":
        # A slope may be far out of a half's range, and its product with the cotangent within.
        operands = tuple([tuple([wide(y) for y in x]) if type(x) is tuple else wide(x) for x in operands])
    return call_rule(op, rule, operands, attrs)


cdef inline object per_output(object op, object partial, Py_ssize_t count):
    """For an op with several outputs, one partial may stand for all."""
    several = type(partial) in (tuple, list)
    return counted(op, partial, count, "partial(s)", "output") if several else [partial] * count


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
    cdef Cotangent g = chained(Cotangent(value, mask), partial_of(op, attrs, operands, position), False)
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
        for each, slope in zip(g, per_output(op, partial, len(g))):
            term = None if each is None else chained(each, slope, False)
            result = result if term is None else added(result, term)
    return None if result is None else reduced(result, operands[position], keep_mask)


cdef list transposed(object op, dict attrs, tuple inputs, object g, tuple wanted):
    rules = op.rules.transposes
    if callable(rules):
        results = call_rule(op, rules, (g,) + inputs, attrs)
        return [results] if type(results) is Tensor else list(results)
    results = []
    for position, rule in enumerate(counted(op, rules, len(inputs), "transpose(s)", "input")):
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
        arguments, each = (values_of(g),) + operands, counted(op, rules.vjp, count, "vjp rule(s)", "input")
        results = [
            call_rule(op, rule_for(op, each, i), arguments, attrs) if wanted[i] else None
            for i in range(count)
        ]
    counted(op, results, count, "cotangent(s)", "input")
    return [
        checked(op, results[i], operands[i], masks[i] if keep_masks[i] else None, keep_masks[i])
        if wanted[i] and results[i] is not None else None
        for i in range(count)
    ]


cdef object push_partial(object op, dict attrs, tuple operands, Tensor tangent, Py_ssize_t position):
    if is_worth_fusing(op, operands, tangent, position):
        found = run_fused(pushed_part, (op, attrs, position), values_only((tangent,) + operands))
        if found is not NotImplemented:
            return found
    partial = partial_of(op, attrs, operands, position)
    if type(operands[-1]) is not tuple:
        return times_partial(tangent, partial)
    return [times_partial(tangent, slope) for slope in per_output(op, partial, len(operands[-1]))]


cdef list push_linear(object op, dict attrs, tuple inputs, tuple tangents):
    rules = op.rules.transposes
    rules = [rules] * len(inputs) if callable(rules) else rules
    linear = [rule is not None for rule in counted(op, rules, len(inputs), "transpose(s)", "input")]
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
            if tangents[i] is not None:
                terms.append(push_partial(op, attrs, operands, tangents[i], i))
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
        each = counted(op, rules.jvp, len(tangents), "jvp rule(s)", "input")
        for i in range(len(tangents)):
            if tangents[i] is not None:
                terms.append(call_rule(op, rule_for(op, each, i), (tangents[i],) + operands, attrs))
    if type(out) is not tuple:
        return total_of(terms, out)
    terms = [counted(op, term, len(out), "tangent(s)", "output") for term in terms if term is not None]
    return tuple([total_of([term[i] for term in terms], out[i]) for i in range(len(out))])

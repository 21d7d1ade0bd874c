"""The reverse sweep, which serves the tape and the transforms alike."""

cimport cython
from cpython.ref cimport Py_INCREF, PyObject
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int64_t

from ..core.graph cimport (
    APPLY, PICK, Node, ancestors, current_scope, current_trace, is_live, is_open, thread_state,
)
from ..core.holders cimport Py_REFCNT
from ..core.op cimport Record
from ..core.tensor cimport snapshot
from .arithmetic cimport Cotangent, added, cotangent, filled_like, narrowed, wide
from .rules cimport check_integers, operands_of, pull, pull_partial

import threading

from ..core.graph import deriving
from ..plugin import rules as forms
from .twins import repeats

cdef object Partials = forms.Partials, Transposes = forms.Transposes

_sweeps = threading.local()


@cython.final
@cython.no_gc
@cython.freelist(256)
cdef class Entry:
    """A node on a path from a target to a root, and the cotangent that has reached it so far."""

    cdef Node node
    cdef tuple inputs  # an entry, or None for an input that leads to no target
    cdef Cotangent g
    cdef list each  # in place of `g` for an op with several outputs
    cdef bint target, reached, wants_mask


def on_tape():
    """Whether the innermost sweep on this thread is the tape's, which `no_grad` blocks."""
    return getattr(_sweeps, "tape", False)


cdef bint carries_mask(Node node, bint upstream) except -1:
    """Whether a mask can still make a difference from this node back; `upstream` says so of its inputs."""
    if node.kind != APPLY:
        return upstream
    rules = (<Record>node.op).rules
    if type(rules) is Partials:
        return upstream or (<Record>node.op).arithmetic not in ("+", "-", "neg", "copy")
    return upstream and rules.passes_masks if type(rules) is Transposes else rules.takes_masks


cdef Entry entry_of(Node node, list entries, dict repeated):
    """The entry for `node` in a list that is ordered by age, or None. Inputs are often close by."""
    cdef Py_ssize_t low = 0, high = len(entries), middle = high - 1
    if repeated is not None:
        node = repeated.get(node, node)
    while low < high:
        if (<Entry>entries[middle]).node is node:
            return <Entry>entries[middle]
        if (<Entry>entries[middle]).node.serial < node.serial:
            low = middle + 1
        else:
            high = middle
        middle = (low + high) // 2
    return None


cdef list find_paths(list order, dict targets, int64_t newest, bint tape, dict repeated):
    """The entries of the nodes in `order` that depend on a target. Repeats share their first's."""
    cdef list found = []
    cdef tuple inputs
    cdef Entry entry, parent
    cdef Node node
    cdef Py_ssize_t i
    cdef bint needed, upstream
    for node in order:
        entry = targets.get(node) if node.serial <= newest else None
        needed = upstream = False
        inputs = PyTuple_New(0 if tape and node.no_grad else len(node.inputs))
        for i in range(len(inputs)):
            parent = entry_of(<Node>node.inputs[i], found, repeated)
            Py_INCREF(parent)
            PyTuple_SET_ITEM(inputs, i, parent)
            if parent is not None:
                needed, upstream = True, upstream or parent.wants_mask
        if needed:
            if entry is None:
                entry = Entry.__new__(Entry)
            entry.inputs = inputs
            entry.wants_mask |= carries_mask(node, upstream)
        if entry is not None:
            entry.node = node
            found.append(entry)
    return found


cdef inline int give(Entry entry, Cotangent g) except -1:
    entry.reached = True
    if g is not None:
        entry.g = added(entry.g, g)
    return 0


cdef int accumulate(Entry source, Node node, tuple operands, Cotangent g) except -1:
    """Add to the first input's cotangent in place, so that reading n slices costs n and not n squared."""
    cdef bint spare = (
        source.g is not None
        and Py_REFCNT(<PyObject*>source.g) == 1
        and Py_REFCNT(<PyObject*>source.g.value) == 1
    )
    # The rule may write into `total`, so any other holder needs a second reference to the value.
    held = filled_like(operands[0], 0) if source.g is None else source.g.applied()
    total = held if spare else snapshot(held)
    source.g, source.reached = None, True
    total = node.op.rules.accumulate(wide(total), wide(g.applied()), *operands[:-1], **(node.attrs or {}))
    source.g = cotangent(total, None, True)
    return 0


cdef inline bint is_plain_sum(Node node) except -1:
    """Whether this adds operands of its own shape and dtype, each of which gets its cotangent as it is."""
    if (<Record>node.op).arithmetic is None or (<Record>node.op).arithmetic != "+":
        return False
    for parent in node.inputs:
        if (<Node>parent).shape is not node.shape or (<Node>parent).dtype is not node.dtype:
            return False
        if (<Node>parent).device is not node.device:
            return False
    return True


cdef int step(Entry entry, object g, bint spare, bint free, bint tape) except -1:
    """Pass a node's cotangent on to its inputs. `spare` says that no one else holds it."""
    cdef Node node = entry.node
    cdef Entry source = entry.inputs[0]
    cdef Py_ssize_t i
    if node.kind == PICK:
        source.each = source.each or [None] * len(source.node.detail[0])
        source.each[node.index], source.reached = added(source.each[node.index], g), True
        return 0
    if node.kind != APPLY:
        return give(source, g if source.wants_mask or g.mask is None else cotangent(g.applied(), None, True))
    if is_plain_sum(node) and (<Cotangent>g).mask is None:
        for source in entry.inputs:
            if source is not None:
                give(source, g)
        return 0
    if node.freed:
        raise RuntimeError(
            f"{node.op.name}: this part of the graph was freed by an earlier backward pass; "
            "pass retain_graph=True to that one"
        )
    cdef tuple operands = operands_of(node)
    rules = (<Record>node.op).rules
    if free and node.trace is None and not (is_open(node.scope) if tape else is_live(node)):
        node.free_saved()
    for i in range(len(entry.inputs)):
        if entry.inputs[i] is not None:
            check_integers(node.op, <Node>node.inputs[i], node)
    if type(rules) is Partials:
        for i in range(len(entry.inputs)):
            source = <Entry>entry.inputs[i]
            if source is not None:
                give(source, pull_partial(node.op, node.attrs, operands, g, i, source.wants_mask))
        return 0
    if type(rules) is Transposes and rules.accumulate is not None and source is not None:
        if (<Cotangent>g).mask is None or not source.wants_mask:
            return accumulate(source, node, operands, g)
    cdef bint overwrite = (
        spare and type(rules) is Transposes and rules.overwrite is not None and source is not None
        and ((<Cotangent>g).mask is None or not source.wants_mask)
    )
    cdef tuple sources = (None,) + entry.inputs[1:] if overwrite else entry.inputs
    wanted = tuple([source is not None for source in sources])
    masks = tuple([source is not None and source.wants_mask for source in sources])
    cdef list results = pull(node.op, node.attrs, operands, g, wanted, masks)
    for i in range(len(results)):
        if wanted[i]:
            give(entry.inputs[i], results[i])
    if overwrite:
        value = (<Cotangent>g).applied()
        value = value if Py_REFCNT(<PyObject*>value) == 2 else snapshot(value)  # ours and the cotangent's
        value = rules.overwrite(value, *operands[:-1], **(node.attrs or {}))
        give(entry.inputs[0], cotangent(value, None, True))
    return 0


cdef bint may_merge(bint tape) except -1:
    """Whether repeats are worth finding, and nobody can later differentiate by just one of them."""
    trace = current_trace()
    return trace is not None and (not tape or thread_state().no_grad and current_scope() is trace)


def sweep(list roots, list seeds, list targets, bint tape=False, bint free=False, bint masks=False):
    """The cotangent of each target node, from the cotangents `seeds` of the nodes `roots`.

    A target that no path reaches gets False, and one whose cotangent is a true zero gets None. With
    `tape`, no path crosses `no_grad`. With `free`, saved values go once no one else can need them. With
    `masks`, results keep their masks, for a sweep that stands in for one step of another.
    """
    cdef dict entries = {}
    cdef Entry entry, source
    cdef Node node
    cdef int64_t oldest = (<Node>targets[0]).serial if targets else 0, newest = 0
    cdef Py_ssize_t i
    for node in targets:
        entry = entries[node] = Entry.__new__(Entry)
        entry.target, entry.wants_mask = True, masks
        oldest, newest = min(oldest, node.serial), max(newest, node.serial)
    cdef dict repeated = None
    cdef list order
    if may_merge(tape):
        order = ancestors(roots, oldest)
        repeated = repeats(order, entries)
        order = [node for node in order if (node.scope or node.tape) and node not in repeated]
    else:
        order = ancestors(roots, oldest, True)
    order = find_paths(order, entries, newest, tape, repeated)
    results = [entries[node] for node in targets]
    former, _sweeps.tape = on_tape(), tape
    try:
        with deriving():
            for i in range(len(roots)):
                entry = entry_of(roots[i], order, repeated)
                if entry is not None:
                    give(entry, seeds[i])
            while order:
                entry = order[-1]
                entry.g = narrowed(entry.g, entry.node.dtype)
                g = entry.g if entry.each is None else entry.each
                if not entry.target:
                    entry.g = entry.each = None
                if entry.inputs is not None and g is not None:
                    step(entry, g, Py_REFCNT(<PyObject*>g) == 1, free, tape)
                elif entry.inputs is not None and entry.reached:
                    for source in entry.inputs:
                        if source is not None:
                            source.reached = True
                entry.inputs = g = None
                order.pop()
    finally:
        _sweeps.tape = former
        for entry in order:
            entry.inputs = None  # or dropping them would recurse
    return [entry.g if entry.reached else False for entry in results]

"""Adding and scaling tangents and cotangents. None is a true zero, on which no op is spent."""

cimport cython
from cpython.ref cimport PyObject

from ..core.array cimport Array, from_scalar
from ..core.convert cimport as_tensor
from ..core.dtypes cimport DType
from ..core.graph cimport is_live, thread_state
from ..core.holders cimport Py_REFCNT
from ..core.layout cimport Spec
from ..core.operators cimport ADD, MUL, call_operator
from ..core.tensor cimport Tensor, alias, constant, new_tensor, off_tape

from ..core.dtypes import float32
from ..core.shapes import same_shape
from ..plugin import rules as forms
from ..plugin.registry import ops

cdef object Selected = forms.Selected  # looking up a global costs as much as a small op's loop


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


cdef Tensor wide(Tensor tensor):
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
    return cotangent(call_operator(ADD, terms, spare), mask, True)


cpdef Tensor scaled(Tensor tensor, object factor):
    """`tensor * factor`, and None for the number 0."""
    if type(factor) is int or type(factor) is float:
        if factor == 1:
            return tensor
        if factor == 0:
            return None
        if factor == -1:
            return ops.negative(tensor)
    return call_operator(MUL, (tensor, factor), False)


cdef Tensor fitted(Tensor tensor, Spec spec):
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
    """The chain rule in forward mode."""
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
    if spare and slope.array is not None and slope.array.capacity:
        return call_operator(MUL, (slope, g), True)
    return call_operator(MUL, (g, slope), False)


cdef Cotangent chained(Cotangent g, object partial, bint spare):
    """The chain rule in reverse: `g` times a partial's conjugate. A `spare` one may be overwritten."""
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


cpdef Tensor total_of(list terms, Tensor like):
    """The sum of some tangents, with the spec and device of their value."""
    cdef Tensor total = None
    for term in terms:
        total = total if term is None else plus(total, term if type(term) is Tensor else as_tensor(term))
    if total is not None and not total.spec().shape and total.device != like.device:
        total = total.to_device(like.device)
    return fitted(total, like.spec())

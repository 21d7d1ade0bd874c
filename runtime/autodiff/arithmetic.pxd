from ..core cimport dtypes
from ..core.dtypes cimport DType
from ..core.tensor cimport Tensor


cdef class Cotangent:
    cdef readonly Tensor value
    cdef readonly Tensor mask
    cdef bint clean

    cpdef Tensor applied(self)


cdef inline bint is_complex(Tensor tensor) noexcept:
    return tensor.spec().dtype.category == dtypes.COMPLEX


cdef Cotangent cotangent(Tensor value, Tensor mask, bint clean)
cdef Cotangent narrowed(Cotangent g, DType dtype)
cdef Cotangent added(Cotangent total, Cotangent term)
cdef Cotangent reduced(Cotangent g, Tensor x, bint keep_mask)
cdef Cotangent chained(Cotangent g, object partial, bint spare)
cdef Tensor full_mask(Cotangent g)
cdef bint is_ones(Tensor g) except -1
cdef Tensor wide(Tensor tensor)
cpdef Tensor filled_like(Tensor x, int value)
cpdef Tensor times_partial(Tensor tangent, object partial)
cpdef Tensor total_of(list terms, Tensor like)

from .tensor cimport Tensor

cpdef Tensor as_tensor(object value)
cdef object as_operand(object value, bint borrow)

"""NumPy's matmul loop, dressed as a product loop of the kernel ABI.

NumPy's loop cannot accumulate, and leaves BLAS for a naive loop when it dislikes a layout. In those
cases the product goes block by block through the workspace.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from .dtypes cimport COMPLEX128, REAL

import numpy as np

cnp.import_array()
cnp.import_ufunc()

cdef enum:
    BLOCK = 384

cdef struct Matrix:
    char* data
    int64_t rows, columns
    int64_t row_stride, column_stride  # in bytes

cdef NumpyLoops loops_by_code[COMPLEX128 + 1]


cdef Entry find_entry(cnp.ufunc ufunc, DType dtype) except *:
    letter = dtype.dtype.char
    cdef Py_ssize_t index = (<object>ufunc).types.index(f"{letter}{letter}->{letter}")
    cdef void* data = ufunc.data[index] if ufunc.data != NULL else NULL
    return Entry(<ufunc_function><void*>ufunc.functions[index], data)


cdef const NumpyLoops* numpy_loops(DType dtype) except NULL:
    cdef NumpyLoops* loops = &loops_by_code[dtype.code]
    if not loops.itemsize:
        if dtype.is_half:
            raise TypeError(f"products of {dtype} are computed in float32; cast the operands first")
        loops[0] = NumpyLoops(
            find_entry(np.matmul, dtype), find_entry(np.add, dtype), dtype.itemsize, dtype.category >= REAL
        )
    return loops


cdef inline void copy_items(
    char* target, int64_t target_stride, char* source, int64_t source_stride, int64_t count, int64_t itemsize
) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        memcpy(target + i * target_stride, source + i * source_stride, itemsize)


cdef void deposit(
    const NumpyLoops* numpy, char* target, int64_t target_stride, char* source, int64_t source_stride,
    int64_t count, bint add,
) noexcept nogil:
    """Copy or add one strided run to another."""
    cdef char* data[3]
    cdef int64_t strides[3]
    if add:
        data[:] = [target, source, target]
        strides[:] = [target_stride, source_stride, target_stride]
        numpy.add.function(data, &count, strides, numpy.add.data)
    elif target_stride == source_stride == numpy.itemsize:
        memcpy(target, source, count * numpy.itemsize)
    # A constant size turns the memcpy into one move.
    elif numpy.itemsize == 4:
        copy_items(target, target_stride, source, source_stride, count, 4)
    elif numpy.itemsize == 8:
        copy_items(target, target_stride, source, source_stride, count, 8)
    else:
        copy_items(target, target_stride, source, source_stride, count, numpy.itemsize)


cdef inline Matrix matrix(
    char* data, int64_t rows, int64_t columns, int64_t row_step, int64_t column_step, int64_t itemsize
) noexcept nogil:
    """Steps are in elements. An axis of size 1 gets the stride that BLAS would want."""
    if columns == 1:
        column_step = 1
    if rows == 1:
        row_step = columns if column_step == 1 else 1
    return Matrix(data, rows, columns, row_step * itemsize, column_step * itemsize)


cdef inline int64_t blocks_in(int64_t size) noexcept nogil:
    return (size + BLOCK - 1) // BLOCK


cdef inline Matrix block_of(Matrix whole, int64_t i, int64_t j) noexcept nogil:
    cdef int64_t row = i * BLOCK, column = j * BLOCK
    whole.data += row * whole.row_stride + column * whole.column_stride
    whole.rows, whole.columns = min(whole.rows - row, BLOCK), min(whole.columns - column, BLOCK)
    return whole


cdef inline bint is_usable(const NumpyLoops* numpy, Matrix x) noexcept nogil:
    return (
        not numpy.has_blas
        or x.column_stride == numpy.itemsize and x.row_stride >= x.columns * numpy.itemsize
        or x.row_stride == numpy.itemsize and x.column_stride >= x.rows * numpy.itemsize
    )


cdef void deposit_matrix(const NumpyLoops* numpy, Matrix target, Matrix source, bint add) noexcept nogil:
    cdef int64_t i
    for i in range(target.rows):
        deposit(
            numpy, target.data + i * target.row_stride, target.column_stride,
            source.data + i * source.row_stride, source.column_stride, target.columns, add,
        )


cdef Matrix made_usable(const NumpyLoops* numpy, Matrix x, char* room) noexcept nogil:
    if is_usable(numpy, x):
        return x
    cdef Matrix packed = matrix(room, x.rows, x.columns, x.columns, 1, numpy.itemsize)
    deposit_matrix(numpy, packed, x, False)
    return packed


cdef void matmul(
    const NumpyLoops* numpy, Matrix a, Matrix b, Matrix c, int64_t count, const int64_t* strides
) noexcept nogil:
    cdef char* data[3]
    cdef int64_t sizes[4]
    cdef int64_t steps[9]
    data[:] = [a.data, b.data, c.data]
    sizes[:] = [count, a.rows, a.columns, b.columns]
    steps[:] = [
        strides[0], strides[1], strides[2],
        a.row_stride, a.column_stride, b.row_stride, b.column_stride, c.row_stride, c.column_stride,
    ]
    numpy.matmul.function(data, sizes, steps, numpy.matmul.data)


cdef inline int64_t room_for(int64_t rows, int64_t columns, int64_t itemsize) noexcept nogil:
    return (min(rows, BLOCK) * min(columns, BLOCK) * itemsize + 63) & -64


cdef int64_t numpy_workspace(const ProductContext* context) noexcept nogil:
    """The bytes that `numpy_product` needs for this product or a smaller one."""
    cdef const rt_product* p = &context.product
    cdef int64_t itemsize = context.numpy.itemsize
    return room_for(p.m, p.k, itemsize) + room_for(p.k, p.n, itemsize) + room_for(p.m, p.n, itemsize)


cdef void multiply_by_blocks(
    const NumpyLoops* numpy, Matrix a, Matrix b, Matrix c, bint accumulate, char* a_room
) noexcept nogil:
    cdef char* b_room = a_room + room_for(a.rows, a.columns, numpy.itemsize)
    cdef char* c_room = b_room + room_for(b.rows, b.columns, numpy.itemsize)
    cdef int64_t i, j, p
    cdef int64_t no_strides[3]
    cdef Matrix left, right, result
    no_strides[:] = [0, 0, 0]
    for i in range(blocks_in(c.rows)):
        for p in range(max(blocks_in(a.columns), 1)):
            left = made_usable(numpy, block_of(a, i, p), a_room)
            for j in range(blocks_in(c.columns)):
                right = made_usable(numpy, block_of(b, p, j), b_room)
                result = matrix(c_room, left.rows, right.columns, right.columns, 1, numpy.itemsize)
                if a.columns:
                    matmul(numpy, left, right, result, 1, no_strides)
                else:
                    memset(c_room, 0, result.rows * result.row_stride)
                deposit_matrix(numpy, block_of(c, i, j), result, accumulate or p > 0)


cdef int numpy_product(char** data, int64_t count, const int64_t* strides, void* context) noexcept nogil:
    """An rt_loop whose context is a ProductContext."""
    cdef const rt_product* p = <rt_product*>context
    cdef const NumpyLoops* numpy = (<ProductContext*>context).numpy
    cdef Matrix a = matrix(data[0], p.m, p.k, p.a_m, p.a_k, numpy.itemsize)
    cdef Matrix b = matrix(data[1], p.k, p.n, p.b_k, p.b_n, numpy.itemsize)
    cdef Matrix c = matrix(data[2], p.m, p.n, p.c_m, p.c_n, numpy.itemsize)
    cdef int64_t index, term
    if p.k and p.terms == 1 and not p.accumulate:
        if is_usable(numpy, a) and is_usable(numpy, b) and is_usable(numpy, c):
            matmul(numpy, a, b, c, count, strides)
            return 0
    for index in range(count):
        c.data = data[2 * p.terms] + index * strides[2 * p.terms]
        for term in range(p.terms):
            a.data = data[2 * term] + index * strides[2 * term]
            b.data = data[2 * term + 1] + index * strides[2 * term + 1]
            multiply_by_blocks(numpy, a, b, c, p.accumulate != 0 or term > 0, p.workspace)
    return 0

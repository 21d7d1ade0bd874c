# cython: wraparound=False
"""LU, Cholesky and QR factors of real matrices, and what follows from them.

These are LAPACK's algorithms, with its choice of pivots and signs. They halve a matrix until a leaf
is left, so that most of the work is in products, which run on our tiles and our pool. A loop gives
up with RT_BAD_VALUE where NumPy should raise the error, or might do better.
"""

from libc.float cimport DBL_MIN, FLT_MIN
from libc.math cimport M_LN2, copysign, fabs, frexp, isfinite, ldexp, log, sqrt

from runtime.plugin.abi cimport RT_BAD_VALUE

include "blocks.pxi"

cdef enum:
    PANEL = 32  # reflectors that are applied at once

ROOM = PANEL, RT_PRODUCT_WORKSPACE

cdef struct Arguments:
    void* function  # one of the other exported functions
    Loops loops
    int64_t operands, item
    int64_t rows, columns  # of the first operand
    int64_t width  # of the first result
    int64_t options[2]

# One problem of a stack.
cdef struct Call:
    Tools tools
    const Arguments* arguments
    char** data
    const int64_t* strides  # of the operands' rows and columns
    char* room

ctypedef int (*call_function)(Call* call) noexcept nogil


cdef inline Matrix operand(Call* call, int i, int64_t rows, int64_t columns) noexcept nogil:
    cdef const int64_t* steps = call.strides + 2 * i
    return Matrix(call.data[i], rows, columns, steps[0], steps[1], call.arguments.item)


cdef inline Matrix result(Call* call, int i, int64_t rows, int64_t columns) noexcept nogil:
    return dense(call.data[i], rows, columns, call.arguments.item)


cdef inline Matrix scratch(Call* call, int64_t rows, int64_t columns) noexcept nogil:
    cdef Matrix a = dense(call.room, rows, columns, call.arguments.item)
    call.room += rows * a.row_step
    return a


cdef api int for_each(char** data, int64_t count, const int64_t* strides, void* context) noexcept nogil:
    cdef const Stack* stack = <Stack*>context
    cdef const Arguments* arguments = <Arguments*>stack.arguments
    cdef Tools tools = Tools(arguments.loops, stack.workspace, stack, 0)
    cdef char* own[4]
    cdef Call call
    cdef int64_t index
    cdef int i, status, operands = arguments.operands
    for index in range(count):
        for i in range(operands):
            own[i] = data[i] + index * strides[i]
        call = Call(tools, arguments, &own[0], strides + operands, stack.workspace + RT_PRODUCT_WORKSPACE)
        status = (<call_function>arguments.function)(&call)
        if status or call.tools.status:
            return call.tools.status or status
    return 0


cdef bint is_singular(Matrix triangle) noexcept nogil:
    cdef int64_t i
    for i in range(triangle.columns):
        if get(triangle, i, i) == 0:
            return True
    return False


# LU. Under the n rows that hold both factors, a last one tells which row each was exchanged with.

cdef void factor_panel(Tools* t, Matrix lu, int64_t start, int64_t stop, char* room) noexcept nogil:
    """Crout's method. The columns are transposed into `room`, where they are contiguous."""
    cdef int64_t i, j, pivot, n = lu.columns, height = n - start, width = stop - start
    cdef Matrix columns = block(lu, start, n, start, stop), panel = dense(room, width, height, lu.item)
    cdef Matrix known, rest
    cdef double entry
    copy(t, panel, transposed(columns), 1)
    for j in range(width):
        for i in range(j):
            put(panel, j, i, get(columns, i, j))
        known, rest = block(panel, j, j + 1, 0, j), block(panel, j, j + 1, j, height)
        eliminate(t, rest, known, block(panel, 0, j, j, height), 0)
        pivot = j + largest(rest)
        put(lu, n, start + j, start + pivot)
        swap_rows(lu, start + j, start + pivot)
        for i in range(width):
            entry = get(panel, i, pivot)
            put(panel, i, pivot, get(panel, i, j))
            put(panel, i, j, -entry if i == j else entry)
        settle(t, block(panel, j, j + 1, j + 1, height), get(panel, j, j))
        known, rest = transposed(block(panel, 0, j, j, j + 1)), block(columns, j, j + 1, j + 1, width)
        eliminate(t, rest, known, block(columns, 0, j, j + 1, width), 1)
    copy(t, columns, transposed(panel), 1)


cdef void factor_columns(Tools* t, Matrix lu, int64_t start, int64_t stop, char* room) noexcept nogil:
    cdef int64_t n = lu.columns, middle = start + first_half(stop - start)
    cdef Matrix upper = block(lu, start, middle, middle, stop)
    if stop - start <= LEAF:
        factor_panel(t, lu, start, stop, room)
    else:
        factor_columns(t, lu, start, middle, room)
        solve_triangle(t, block(lu, start, middle, start, middle), upper, True, True)
        multiply_into(t, block(lu, middle, n, middle, stop), block(lu, middle, n, start, middle), upper, True)
        factor_columns(t, lu, middle, stop, room)


cdef Matrix factored(Call* call, Matrix lu) noexcept nogil:
    cdef int64_t n = lu.columns
    copy(&call.tools, rows_of(lu, 0, n), operand(call, 0, n, n), -1)
    factor_columns(&call.tools, lu, 0, n, call.room)
    return lu


cdef int solve_factored(Tools* t, Matrix lu, Matrix x, bint transposes) noexcept nogil:
    cdef int64_t i, n = lu.columns
    cdef Matrix both = rows_of(lu, 0, n)
    for i in range(n):
        if get(lu, i, i) == 0 or not 0 <= get(lu, n, i) < n:
            return RT_BAD_VALUE
    if transposes:
        solve_triangle(t, transposed(both), x, True, False)
        solve_triangle(t, transposed(both), x, False, True)
        for i in range(n - 1, -1, -1):
            swap_rows(x, i, <int64_t>get(lu, n, i))
    else:
        for i in range(n):
            swap_rows(x, i, <int64_t>get(lu, n, i))
        solve_triangle(t, both, x, True, True)
        solve_triangle(t, both, x, False, False)
    return 0


cdef double determinant(Matrix lu, int* exponent) noexcept nogil:
    """The fraction of the determinant, which cannot overflow, and its power of 2."""
    cdef double fraction = 1
    cdef int64_t i
    cdef int first, second
    exponent[0] = 0
    for i in range(lu.columns):
        fraction = frexp(fraction * frexp(get(lu, i, i), &first), &second)
        fraction = fraction if get(lu, lu.columns, i) == i else -fraction
        exponent[0] += first + second
    return fraction + 0.0


cdef api int lu_of(Call* call) noexcept nogil:
    factored(call, result(call, 1, call.arguments.rows + 1, call.arguments.rows))
    return 0


cdef api int solve_of(Call* call) noexcept nogil:
    cdef int64_t n = call.arguments.rows, width = call.arguments.width
    cdef Matrix x = result(call, 3, n, width)
    copy(&call.tools, x, operand(call, 1, n, width), 1)
    return solve_factored(&call.tools, operand(call, 2, n + 1, n), x, call.arguments.options[0])


cdef api int inverse_of(Call* call) noexcept nogil:
    """With the option, times the determinant."""
    cdef int64_t n = call.arguments.rows
    cdef Matrix lu = factored(call, scratch(call, n + 1, n)), x = result(call, 1, n, n)
    cdef int exponent
    set_identity(x)
    cdef int status = solve_factored(&call.tools, lu, x, False)
    if status or not call.arguments.options[0]:
        return status
    cdef double scale = determinant(lu, &exponent)
    scale = ldexp(scale, exponent)
    copy(&call.tools, x, x, scale)
    x = result(call, 1, 1, n * n)
    if fabs(scale) >= (FLT_MIN if x.item == sizeof(float) else DBL_MIN) and isfinite(get(x, 0, largest(x))):
        return 0
    return RT_BAD_VALUE


cdef api int determinant_of(Call* call) noexcept nogil:
    """With the option, as a sign and a logarithm."""
    cdef int64_t n = call.arguments.rows
    cdef int exponent
    cdef double fraction = determinant(factored(call, scratch(call, n + 1, n)), &exponent)
    if call.arguments.options[0]:
        if fabs(fraction) < 0.7:  # so that near 1 the two terms do not cancel
            fraction, exponent = 2 * fraction, exponent - 1
        put(result(call, 1, 1, 1), 0, 0, (fraction > 0) - (fraction < 0))
        put(result(call, 2, 1, 1), 0, 0, log(fabs(fraction)) + exponent * M_LN2)
    else:
        put(result(call, 1, 1, 1), 0, 0, ldexp(fraction, exponent))
    return 0 if isfinite(fraction) else RT_BAD_VALUE


cdef api int triangular_solve_of(Call* call) noexcept nogil:
    cdef int64_t n = call.arguments.rows, width = call.arguments.width
    cdef Matrix a = operand(call, 0, n, n), x = result(call, 2, n, width)
    cdef bint lower = call.arguments.options[0], unit = call.arguments.options[1]
    if not unit and is_singular(a):
        return RT_BAD_VALUE
    copy(&call.tools, x, operand(call, 1, n, width), -1)
    solve_triangle(&call.tools, a, x, lower, unit)
    return 0


# Cholesky. It is the upper factor whose rows can be solved for.

cdef void add_upper_square(Tools* t, Matrix c, Matrix u) noexcept nogil:
    """c += u.T @ u, at least in the upper triangle."""
    cdef int64_t n = c.rows, half = first_half(n)
    cdef Matrix left = block(u, 0, u.rows, 0, half), right = block(u, 0, u.rows, half, n)
    if n * c.item <= 2 * STRIP_BYTES + STRIP_BYTES // 2:
        multiply_into(t, c, transposed(u), u, True)
    else:
        add_upper_square(t, block(c, 0, half, 0, half), left)
        multiply_into(t, block(c, 0, half, half, n), transposed(left), right, True)
        add_upper_square(t, block(c, half, n, half, n), right)


cdef bint factor_upper(Tools* t, Matrix u) noexcept nogil:
    """False if the matrix is not positive definite."""
    cdef int64_t i, n = u.rows, half = first_half(n)
    cdef Matrix row, above, corner = block(u, 0, half, 0, half), side = block(u, 0, half, half, n)
    cdef double root
    if n > LEAF:
        if not factor_upper(t, corner):
            return False
        solve_triangle(t, transposed(corner), side, True, False)
        add_upper_square(t, block(u, half, n, half, n), side)
        return factor_upper(t, block(u, half, n, half, n))
    for i in range(n):
        row, above = block(u, i, i + 1, i, n), block(u, 0, i, i, n)
        eliminate(t, row, transposed(above), above, 0)
        root = sqrt(-get(u, i, i))
        if not (root > 0 and isfinite(root)):
            return False
        settle(t, row, root)
        put(u, i, i, root)
    return True


cdef api int cholesky_of(Call* call) noexcept nogil:
    cdef int64_t i, n = call.arguments.rows
    cdef Matrix u = scratch(call, n, n), lower = result(call, 1, n, n)
    copy(&call.tools, u, transposed(operand(call, 0, n, n)), -1)
    if not factor_upper(&call.tools, u):
        return RT_BAD_VALUE
    copy(&call.tools, lower, transposed(u), 1)
    for i in range(n):
        fill_with_zeros(block(lower, i, i + 1, i + 1, n))
    return 0


# QR. With the reflectors of a panel as the rows of v, their product is I - v.T @ inv(gram.T) @ v,
# where `gram` is the lower triangle of v @ v.T with half of its diagonal.

cdef void find_reflector(Tools* t, Matrix v, Matrix gram, Matrix r, int64_t j) noexcept nogil:
    """Turn row j of v into a reflector, apply that to the later rows, and fill in row j of r."""
    cdef Matrix rest = block(v, 0, v.rows, j, v.columns), row = rows_of(rest, j, j + 1)
    cdef Matrix tail = block(row, 0, 1, 1, row.columns), dots = block(gram, j, j + 1, 0, v.rows)
    cdef double head = get(row, 0, 0), scale = fabs(get(tail, 0, largest(tail))) if tail.columns else 0
    cdef double norm, half, dot
    cdef int64_t i
    if scale == 0:
        fill_with_zeros(row)
        fill_with_zeros(dots)
        half = 1
    else:
        scale = fabs(head) if fabs(head) > scale else scale
        settle(t, row, -scale)
        multiply_into(t, dots, row, transposed(rest), False)
        norm = copysign(sqrt(get(dots, 0, j)), head)
        put(row, 0, 0, get(row, 0, 0) + norm)
        head, half = -norm * scale, norm * get(row, 0, 0)
        for i in range(v.rows):
            dot = get(dots, 0, i) + norm * get(v, i, j)
            put(dots, 0, i, dot if i < j else -dot / half)
            if i > j:
                eliminate(t, rows_of(rest, i, i + 1), block(dots, 0, 1, i, i + 1), row, 0)
    put(dots, 0, j, half)
    put(r, j, j, head)
    for i in range(j + 1, v.rows):
        put(r, j, i, get(v, i, j))
        put(v, i, j, 0)


cdef void reflect(Tools* t, Matrix c, Matrix v, Matrix gram, bint transposes, char* room) noexcept nogil:
    cdef Matrix shares = dense(room, v.rows, c.columns, c.item)
    if c.columns:
        multiply_into(t, shares, v, c, False)
        solve_triangle(t, gram if transposes else transposed(gram), shares, transposes, False)
        multiply_into(t, c, transposed(v), shares, True)


cdef void factor_qr(Call* call, Matrix given, Matrix q, Matrix r) noexcept nogil:
    cdef Tools* t = &call.tools
    cdef int64_t m = given.rows, n = given.columns, k = min(m, n)
    cdef Matrix a = scratch(call, m, n), reflectors = scratch(call, k, m), grams = scratch(call, k, PANEL)
    cdef Matrix v, gram
    cdef int64_t i, panel, start, stop, panels = (k + PANEL - 1) // PANEL
    copy(t, a, given, 1)
    for panel in range(panels):
        start, stop = panel * PANEL, min((panel + 1) * PANEL, k)
        v, gram = block(reflectors, start, stop, start, m), block(grams, start, stop, 0, stop - start)
        copy(t, v, transposed(block(a, start, m, start, stop)), 1)
        for i in range(v.rows):
            find_reflector(t, v, gram, block(a, start, stop, start, stop), i)
        reflect(t, block(a, start, m, stop, n), v, gram, True, call.room)
    set_identity(q)
    for panel in range(panels - 1, -1, -1):
        start, stop = panel * PANEL, min((panel + 1) * PANEL, k)
        v, gram = block(reflectors, start, stop, start, m), block(grams, start, stop, 0, stop - start)
        reflect(t, block(q, start, m, start, q.columns), v, gram, False, call.room)
    copy(t, r, rows_of(a, 0, r.rows), 1)
    for i in range(r.rows):
        fill_with_zeros(block(r, i, i + 1, 0, min(i, n)))


cdef api int qr_of(Call* call) noexcept nogil:
    cdef int64_t m = call.arguments.rows, n = call.arguments.columns, width = call.arguments.width
    factor_qr(call, operand(call, 0, m, n), result(call, 1, m, width), result(call, 2, width, n))
    return 0


cdef double frobenius_norm(Matrix a) noexcept nogil:
    cdef double total = 0
    cdef int64_t i, j
    for i in range(a.rows):
        for j in range(a.columns):
            total += get(a, i, j) * get(a, i, j)
    return sqrt(total)


cdef api int pseudo_inverse_of(Call* call) noexcept nogil:
    """inv(r) @ q.T, if a bound on the condition number shows that no singular value is to be dropped."""
    cdef Matrix a = operand(call, 0, call.arguments.rows, call.arguments.columns)
    cdef Matrix out = result(call, 2, a.columns, a.rows)
    cdef bint is_wide = a.rows < a.columns
    a = transposed(a) if is_wide else a
    cdef Matrix q = scratch(call, a.rows, a.columns), r = scratch(call, a.columns, a.columns)
    cdef Matrix x = scratch(call, a.columns, a.rows) if is_wide else out
    factor_qr(call, a, q, r)
    if is_singular(r):
        return RT_BAD_VALUE
    copy(&call.tools, x, transposed(q), -1)
    solve_triangle(&call.tools, r, x, False, False)
    if is_wide:
        copy(&call.tools, out, transposed(x), 1)
    return 0 if frobenius_norm(r) * frobenius_norm(x) * (<double*>call.data[1])[0] < 0.5 else RT_BAD_VALUE

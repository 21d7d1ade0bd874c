# What factors.pyx does to blocks of matrices: copies, products and triangular solves.
#
# Products can only be added. So whatever is still to be solved for is kept negated: the known terms
# are added to it, and the final division turns the sign back.

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from runtime.plugin.abi cimport RT_PRODUCT_WORKSPACE, rt_loop, rt_product
from runtime.plugin.stacks cimport Stack
from runtime.plugin.vector cimport (
    clear, divide, fma, itemsize, lanes, load_first, multiply, rt_f32x4, rt_f32x8, rt_f32x16, rt_f64x2,
    rt_f64x4, rt_f64x8, splat, store_first, subtract, vector,
)

include "shuffles.pxi"

cdef extern from *:
    """
    RT_VECTOR_KERNELS(eliminate_row, "f->f", "d->d")
    RT_VECTOR_KERNELS(copy_block, "f->f", "d->d")
    """

cdef enum:
    LEAF = 16  # rows that are solved one by one
    TOGETHER = 4  # vectors of a row
    STRIP_BYTES = 256
    MOST_STRIPS = 64
    THREADED_BYTES = 1 << 21  # multiplications times the size of a number

ctypedef fused real:
    float
    double

ctypedef fused word:
    uint32_t
    uint64_t

cdef union Number:
    float narrow
    double wide

cdef struct Matrix:
    char* data
    int64_t rows, columns
    int64_t row_step, column_step, item  # in bytes

cdef struct Elimination:
    char* row
    char* factors
    char* rows
    int64_t terms, factor_step, row_step
    double divisor
    Number number  # the divisor, in the type of the rows

cdef struct Loops:
    rt_loop product, copy_block
    rt_loop eliminate_row  # NULL for tiny matrices, where vectors would wait on the stores before them

cdef struct Tools:
    Loops loops
    char* workspace  # for products
    const Stack* pool  # NULL within a strip
    int status


# Views.

cdef inline Matrix dense(char* data, int64_t rows, int64_t columns, int64_t item) noexcept nogil:
    return Matrix(data, rows, columns, columns * item, item, item)


cdef inline char* at(Matrix a, int64_t i, int64_t j) noexcept nogil:
    return a.data + i * a.row_step + j * a.column_step


cdef inline double get(Matrix a, int64_t i, int64_t j) noexcept nogil:
    return (<float*>at(a, i, j))[0] if a.item == sizeof(float) else (<double*>at(a, i, j))[0]


cdef inline void put(Matrix a, int64_t i, int64_t j, double value) noexcept nogil:
    if a.item == sizeof(float):
        (<float*>at(a, i, j))[0] = <float>value
    else:
        (<double*>at(a, i, j))[0] = value


cdef inline Matrix block(Matrix a, int64_t top, int64_t bottom, int64_t left, int64_t right) noexcept nogil:
    return Matrix(at(a, top, left), bottom - top, right - left, a.row_step, a.column_step, a.item)


cdef inline Matrix rows_of(Matrix a, int64_t top, int64_t bottom) noexcept nogil:
    return block(a, top, bottom, 0, a.columns)


cdef inline Matrix transposed(Matrix a) noexcept nogil:
    return Matrix(a.data, a.columns, a.rows, a.column_step, a.row_step, a.item)


cdef inline Matrix upside_down(Matrix a) noexcept nogil:
    return Matrix(at(a, a.rows - 1, 0), a.rows, a.columns, -a.row_step, a.column_step, a.item)


cdef inline Matrix mirrored(Matrix a) noexcept nogil:
    return transposed(upside_down(transposed(a)))


cdef inline int64_t first_half(int64_t size) noexcept nogil:
    """Where to split more than a leaf."""
    return (size + LEAF) // (2 * LEAF) * LEAF


# The loops that are compiled for each instruction set.

cdef inline void eliminate_vectors(
    vector* tag, const Elimination* e, int64_t offset, int vectors, int width
) noexcept nogil:
    """`vectors` is a constant after inlining. Each vector holds `width` numbers."""
    cdef vector totals[TOGETHER]
    cdef vector factor, other
    cdef int64_t term
    cdef int i
    for i in range(vectors):
        load_first(&totals[i], e.row + offset + i * sizeof(vector), width)
    for term in range(e.terms):
        splat(&factor, e.factors + term * e.factor_step)
        for i in range(vectors):
            load_first(&other, e.rows + term * e.row_step + offset + i * sizeof(vector), width)
            fma(&totals[i], &factor, &other)
    splat(&factor, &e.number)
    clear(&other)
    for i in range(vectors):
        if e.divisor != 0:
            subtract(&totals[i], &other, &totals[i])  # unlike a negation, this makes no -0
        if e.divisor != 0 and e.divisor != 1:
            divide(&totals[i], &totals[i], &factor)
        store_first(&totals[i], e.row + offset + i * sizeof(vector), width)


cdef int eliminate_row "eliminate_row"(
    vector* tag, char** data, int64_t count, const int64_t* strides, void* context
) noexcept nogil:
    cdef int64_t done = 0
    while done + TOGETHER * lanes(tag) <= count:
        eliminate_vectors(tag, <Elimination*>context, done * itemsize(tag), TOGETHER, lanes(tag))
        done += TOGETHER * lanes(tag)
    while done < count:
        eliminate_vectors(tag, <Elimination*>context, done * itemsize(tag), 1, min(count - done, lanes(tag)))
        done += lanes(tag)
    return 0


cdef inline void copy_tile(vector* scale, Matrix target, Matrix source, bint turns) noexcept nogil:
    cdef vector tile[MOST_LANES]
    cdef int i
    source = transposed(source) if turns else source
    for i in range(lanes(scale)):
        load_first(&tile[i], at(source, min(i, source.rows - 1), 0), source.columns)
        multiply(&tile[i], &tile[i], scale)
    if turns:
        unzip_by_lanes(&tile[0], lanes(scale))
    for i in range(lanes(scale)):
        if i < target.rows:
            store_first(&tile[i], at(target, i, 0), target.columns)


cdef int copy_block "copy_block"(
    vector* tag, char** data, int64_t count, const int64_t* strides, void* context
) noexcept nogil:
    cdef Matrix target = (<Matrix*>context)[0], source = (<Matrix*>context)[1]
    cdef int64_t j, bottom, right, i = 0
    cdef vector scale
    splat(&scale, data[0])
    while i < target.rows:
        bottom, j = min(i + lanes(tag), target.rows), 0
        while j < target.columns:
            right = min(j + lanes(tag), target.columns)
            copy_tile(
                &scale, block(target, i, bottom, j, right), block(source, i, bottom, j, right),
                source.column_step != itemsize(tag),
            )
            j = right
        i = bottom
    return 0


cdef inline void specialise() noexcept:
    """Cython emits only the specialisations that it sees in use, and these are called from C."""
    <void>eliminate_row[rt_f32x4]
    <void>eliminate_row[rt_f64x2]
    <void>eliminate_row[rt_f32x8]
    <void>eliminate_row[rt_f64x4]
    <void>eliminate_row[rt_f32x16]
    <void>eliminate_row[rt_f64x8]
    <void>copy_block[rt_f32x4]
    <void>copy_block[rt_f64x2]
    <void>copy_block[rt_f32x8]
    <void>copy_block[rt_f64x4]
    <void>copy_block[rt_f32x16]
    <void>copy_block[rt_f64x8]


# Rows. Those that are written are contiguous.

cdef inline void eliminate_singly(Matrix row, Matrix factors, Matrix rows, double divisor) noexcept nogil:
    cdef int64_t j, term
    for j in range(row.columns):
        for term in range(rows.rows):
            put(row, 0, j, get(row, 0, j) + get(factors, 0, term) * get(rows, term, j))
        if divisor != 0:
            put(row, 0, j, (0 - get(row, 0, j)) / divisor)


cdef inline void eliminate(Tools* t, Matrix row, Matrix factors, Matrix rows, double divisor) noexcept nogil:
    """row += factors @ rows; and then row /= -divisor, unless that is 0."""
    cdef Elimination e
    if t.loops.eliminate_row == NULL:
        eliminate_singly(row, factors, rows, divisor)
    elif row.columns and (rows.rows or divisor != 0):
        e.row, e.factors, e.rows, e.divisor = row.data, factors.data, rows.data, divisor
        e.terms, e.factor_step, e.row_step = rows.rows, factors.column_step, rows.row_step
        put(dense(<char*>&e.number, 1, 1, row.item), 0, 0, divisor)
        t.loops.eliminate_row(NULL, row.columns, NULL, &e)


cdef inline void settle(Tools* t, Matrix row, double divisor) noexcept nogil:
    eliminate(t, row, row, rows_of(row, 0, 0), divisor)


cdef inline void copy(Tools* t, Matrix target, Matrix source, double scale) noexcept nogil:
    cdef Number number
    cdef char* data = <char*>&number
    cdef Matrix operands[2]
    cdef int64_t i, j
    if target.columns == 1 or target.rows * target.columns <= 16 or source.item not in (
        source.row_step, source.column_step
    ):
        for i in range(target.rows):
            for j in range(target.columns):
                put(target, i, j, scale * get(source, i, j))
    else:
        put(dense(data, 1, 1, target.item), 0, 0, scale)
        operands[:] = [target, source]
        t.loops.copy_block(&data, 1, NULL, operands)


cdef inline void fill_with_zeros(Matrix row) noexcept nogil:
    memset(row.data, 0, row.columns * row.item)


cdef inline void set_identity(Matrix a) noexcept nogil:
    cdef int64_t i
    for i in range(a.rows):
        fill_with_zeros(rows_of(a, i, i + 1))
        if i < a.columns:
            put(a, i, i, 1)


cdef inline void swap_numbers(real* a, real* b, int64_t count) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        a[i], b[i] = b[i], a[i]


cdef inline void swap_rows(Matrix a, int64_t i, int64_t j) noexcept nogil:
    if i != j and a.item == sizeof(float):
        swap_numbers(<float*>at(a, i, 0), <float*>at(a, j, 0), a.columns)
    elif i != j:
        swap_numbers(<double*>at(a, i, 0), <double*>at(a, j, 0), a.columns)


cdef inline int64_t largest_word(word* x, int64_t count) noexcept nogil:
    cdef int64_t i, best = 0
    cdef word bits, most = 0
    for i in range(count):
        memcpy(&bits, x + i, sizeof(word))
        bits <<= 1
        if bits > most:
            best, most = i, bits
    return best


cdef inline int64_t largest(Matrix row) noexcept nogil:
    """The position of the first largest magnitude. Compared as bits, a NaN is the largest of all."""
    if row.item == sizeof(float):
        return largest_word(<uint32_t*>row.data, row.columns)
    return largest_word(<uint64_t*>row.data, row.columns)


# Jobs that treat each column of b and c on its own, and so may be cut into strips for the pool.

ctypedef void (*job_function)(Tools* t, Matrix a, Matrix b, Matrix c, bint option) noexcept nogil

cdef struct Job:
    job_function function
    Loops loops
    Matrix a, b, c
    bint option
    int64_t width


cdef int run_strip(void* context, int64_t part, char* workspace) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Tools tools = Tools(job.loops, workspace, NULL, 0)
    cdef int64_t left = part * job.width, right = min(left + job.width, job.c.columns)
    cdef Matrix b = block(job.b, 0, job.b.rows, left, right), c = block(job.c, 0, job.c.rows, left, right)
    job.function(&tools, job.a, b, c, job.option)
    return 0


cdef void by_strips(
    Tools* t, job_function function, Matrix a, Matrix b, Matrix c, bint option
) noexcept nogil:
    cdef int64_t width = STRIP_BYTES // c.item, work = a.rows * a.columns * c.columns * c.item
    cdef Job job
    if t.pool == NULL or 2 * c.columns < 3 * width or work < THREADED_BYTES:
        function(t, a, b, c, option)
    elif not t.status:
        width *= 1 + c.columns // (width * MOST_STRIPS)
        job = Job(function, t.loops, a, b, c, option, width)
        t.status = t.pool.parallel(run_strip, &job, (c.columns + width - 1) // width, RT_PRODUCT_WORKSPACE)


cdef void multiply_strip(Tools* t, Matrix a, Matrix b, Matrix c, bint accumulate) noexcept nogil:
    if a.column_step < 0:  # the tiles like to walk forwards
        a, b = mirrored(a), upside_down(b)
    if c.row_step < 0:
        a, c = upside_down(a), upside_down(c)
    if c.column_step < 0:
        b, c = mirrored(b), mirrored(c)
    cdef int shift = 2 if c.item == sizeof(float) else 3
    cdef rt_product p = rt_product(
        sizeof(rt_product), 1, accumulate, c.rows, c.columns, a.columns,
        a.row_step >> shift, a.column_step >> shift, b.row_step >> shift, b.column_step >> shift,
        c.row_step >> shift, c.column_step >> shift, t.workspace,
    )
    cdef char* data[3]
    cdef int64_t strides[3]
    data[:] = [a.data, b.data, c.data]
    strides[:] = [0, 0, 0]
    t.loops.product(data, 1, strides, &p)


cdef void multiply_into(Tools* t, Matrix c, Matrix a, Matrix b, bint accumulate) noexcept nogil:
    """c (+)= a @ b."""
    if c.rows > c.columns:
        a, b, c = transposed(b), transposed(a), transposed(c)
    by_strips(t, multiply_strip, a, b, c, accumulate)


cdef void substitute(Tools* t, Matrix a, Matrix _, Matrix x, bint unit) noexcept nogil:
    cdef int64_t i, n = a.rows, half = first_half(n)
    cdef double divisor
    if n <= LEAF:
        for i in range(n):
            divisor = 1 if unit else get(a, i, i)
            eliminate(t, rows_of(x, i, i + 1), rows_of(a, i, i + 1), rows_of(x, 0, i), divisor)
    else:
        substitute(t, block(a, 0, half, 0, half), x, rows_of(x, 0, half), unit)
        multiply_into(t, rows_of(x, half, n), block(a, half, n, 0, half), rows_of(x, 0, half), True)
        substitute(t, block(a, half, n, half, n), x, rows_of(x, half, n), unit)


cdef void solve_triangle(Tools* t, Matrix a, Matrix x, bint lower, bint unit) noexcept nogil:
    """x = -inv(a) @ x, for one triangle of `a`, whose diagonal is 1 if `unit` and else not 0."""
    if not lower:
        a, x = mirrored(upside_down(a)), upside_down(x)
    by_strips(t, substitute, a, x, x, unit)

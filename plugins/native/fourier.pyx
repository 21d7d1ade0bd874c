# cython: wraparound=False
"""Fourier transforms with one line in each lane of a vector, so that the butterflies never shuffle.

A real line of even length is a complex one of half the length. A length with a large prime factor
is a convolution of a better length (Bluestein). A long line is a matrix, whose columns and then
rows are transformed. `fourier_plans.py` makes the tables.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from runtime.plugin.abi cimport rt_loop
from runtime.plugin.stacks cimport Stack
from runtime.plugin.vector cimport (
    clear, itemsize, lanes, load, load_first, multiply, rt_f32x4, rt_f32x8, rt_f32x16, rt_f64x2, rt_f64x4,
    rt_f64x8, splat, store_first, vector,
)

include "shuffles.pxi"
include "butterflies.pxi"

cdef extern from *:
    """
    RT_VECTOR_KERNELS(short_lines, "F->F", "D->D")
    """

LIMITS = MOST_LANES, LARGEST_RADIX

ctypedef fused real:
    float
    double

cdef struct Side:
    int64_t length
    int64_t width  # 1 for real numbers and 2 for complex ones

cdef struct Transform:
    int64_t size
    Side source, target  # a shorter source is padded with zeros
    char* scale
    Passes passes
    char* turns  # for `untangle`; NULL unless the lines are real and of even length
    char* chirp  # NULL unless this is a convolution
    char* response
    int64_t room  # vectors in each of the two buffers

# The factors between the two steps of a long transform: in row k and column j, the root to the
# power k j. The power q * columns + r is `coarse[q] * fine[r]`, and `by_lane` has the first columns.
cdef struct Twist:
    int64_t columns
    char* coarse
    char* fine
    char* by_lane

cdef struct Arguments:
    const Transform* transform
    const Twist* twist
    int64_t first_column

cdef struct Lines:
    char* data
    int64_t count, apart, step  # the strides from line to line and along one, in bytes


# Between lines in memory and points in a buffer.

cdef inline void read_along(vector* z, Lines x, int64_t numbers) noexcept nogil:
    cdef vector tile[MOST_LANES]
    cdef int64_t i, start = 0
    cdef int count
    while start < numbers:
        count = min(numbers - start, lanes(z))
        for i in range(lanes(z)):
            load_first(&tile[i], x.data + min(i, x.count - 1) * x.apart + start * itemsize(z), count)
        unzip_by_lanes(&tile[0], lanes(z))
        for i in range(lanes(z)):
            z[start + i] = tile[i]
        start += lanes(z)


cdef inline void write_along(vector* z, Lines y, int64_t numbers, vector* scale) noexcept nogil:
    cdef vector tile[MOST_LANES]
    cdef int64_t i, start = 0
    cdef int count
    while start < numbers:
        count = min(numbers - start, lanes(z))
        for i in range(lanes(z)):
            multiply(&tile[i], &z[min(start + i, numbers - 1)], scale)
        unzip_by_lanes(&tile[0], lanes(z))
        for i in range(lanes(z)):
            if i < y.count:
                store_first(&tile[i], y.data + i * y.apart + start * itemsize(z), count)
        start += lanes(z)


cdef inline void read_across(vector* z, Lines x, Side side) noexcept nogil:
    cdef vector pair[2]
    cdef int64_t k, numbers = x.count * side.width
    for k in range(side.length):
        load_first(&pair[0], x.data + k * x.step, min(numbers, lanes(z)))
        if side.width == 1:
            z[k] = pair[0]
            continue
        pair[1] = pair[0]
        if numbers > lanes(z):
            load_first(&pair[1], x.data + k * x.step + sizeof(vector), numbers - lanes(z))
        unzip_all(&pair[0], 2)
        assign(z + 2 * k, &pair[0])


cdef inline void write_across(vector* z, Lines y, Side side, vector* scale) noexcept nogil:
    cdef vector pair[2]
    cdef int64_t k, numbers = y.count * side.width
    for k in range(side.length):
        multiply(&pair[0], &z[k * side.width], scale)
        if side.width == 2:
            multiply(&pair[1], &z[2 * k + 1], scale)
            unzip_by_lanes(&pair[0], 2)
            if numbers > lanes(z):
                store_first(&pair[1], y.data + k * y.step + sizeof(vector), numbers - lanes(z))
        store_first(&pair[0], y.data + k * y.step, min(numbers, lanes(z)))


cdef inline void move_singly(vector* z, Lines x, Side side, bint writes) noexcept nogil:
    cdef int64_t k, part, i
    cdef char* inside
    cdef char* outside
    for k in range(side.length):
        for part in range(side.width):
            for i in range(x.count):
                inside = <char*>&z[k * side.width + part] + i * itemsize(z)
                outside = x.data + i * x.apart + k * x.step + part * itemsize(z)
                memcpy(outside if writes else inside, inside if writes else outside, itemsize(z))


cdef inline void fill_with_zeros(vector* z, int64_t start, int64_t stop) noexcept nogil:
    if start < stop:
        memset(z + start, 0, (stop - start) * sizeof(vector))


cdef inline void read(vector* z, Lines x, Side side) noexcept nogil:
    if x.step == side.width * itemsize(z):
        read_along(z, x, side.length * side.width)
    elif x.apart == side.width * itemsize(z):
        read_across(z, x, side)
    else:
        fill_with_zeros(z, 0, side.length * side.width)
        move_singly(z, x, side, False)


cdef inline void write(vector* z, Lines y, Side side, char* factor) noexcept nogil:
    cdef vector scale
    cdef int64_t k
    splat(&scale, factor)
    if y.step == side.width * itemsize(z):
        write_along(z, y, side.length * side.width, &scale)
    elif y.apart == side.width * itemsize(z):
        write_across(z, y, side, &scale)
    else:
        for k in range(side.length * side.width):
            multiply(&z[k], &z[k], &scale)
        move_singly(z, y, side, True)


# Short lines.

cdef inline void transform_points(vector** buffers, const Transform* t, int64_t size) noexcept nogil:
    cdef int64_t padded = t.passes.size
    cdef int turn
    if t.chirp != NULL:
        modulate(buffers[0], buffers[0], 1, t.chirp, size)
        fill_with_zeros(buffers[0], 2 * size, 2 * padded)
    for turn in range(1 if t.chirp == NULL else 2):
        if turn:
            modulate(buffers[0], buffers[0], 1, t.response, padded)
        run_passes(buffers, &t.passes)
    if t.chirp != NULL:
        # Transforming twice has reversed the points, all but the first.
        assign(buffers[0] + 2 * padded, buffers[0])
        modulate(buffers[0], buffers[0] + 2 * padded, -1, t.chirp, size)


cdef inline void transform_group(vector** buffers, const Transform* t) noexcept nogil:
    """From the numbers of the source in the first buffer to those of the target."""
    cdef vector* z = buffers[0]
    cdef bint halves = t.turns != NULL, gives_reals = t.target.width == 1
    cdef int64_t k, half = t.size // 2, filled = t.source.length * t.source.width
    if t.source.width == 1 and (gives_reals or not halves):
        for k in range(t.source.length - 1, -1, -1):
            z[2 * k] = z[k]
            clear(&z[2 * k + 1])
        filled *= 2
    fill_with_zeros(z, filled, 2 * (half + 1) if gives_reals else t.size if halves else 2 * t.size)
    if gives_reals and halves:
        untangle(z, half, t.turns, True)
    elif gives_reals:
        clear(&z[1])
        mirror(z, t.size)
    transform_points(buffers, t, half if halves else t.size)
    z = buffers[0]
    if gives_reals and not halves:
        for k in range(t.size):
            z[k] = z[2 * k]
    elif halves and not gives_reals:
        untangle(z, half, t.turns, False)
        if t.target.length == t.size:
            mirror(z, t.size)


cdef inline void twist(vector* z, const Twist* table, int64_t rows, int64_t first_column) noexcept nogil:
    cdef vector factor[2]
    cdef vector other[2]
    cdef int64_t k
    for k in range(1, rows):
        look_up(&factor[0], table.coarse, k * first_column // table.columns)
        look_up(&other[0], table.fine, k * first_column % table.columns)
        times(&factor[0], &factor[0], &other[0])
        load(&other[0], table.by_lane + 2 * k * MOST_LANES * itemsize(z))
        load(&other[1], table.by_lane + (2 * k + 1) * MOST_LANES * itemsize(z))
        times(&factor[0], &factor[0], &other[0])
        times(z + 2 * k, z + 2 * k, &factor[0])


cdef int short_lines "short_lines"(
    vector* tag, char** data, int64_t count, const int64_t* strides, void* context
) noexcept nogil:
    cdef const Arguments* arguments = <Arguments*>(<Stack*>context).arguments
    cdef const Transform* t = arguments.transform
    cdef vector* buffers[2]
    cdef Lines x, y
    cdef int64_t group, first = 0
    buffers[0] = <vector*>(<Stack*>context).workspace
    buffers[1] = buffers[0] + t.room
    while first < count:
        group = min(count - first, lanes(tag))
        x = Lines(data[0] + first * strides[0], group, strides[0], strides[2])
        y = Lines(data[1] + first * strides[1], group, strides[1], strides[3])
        read(buffers[0], x, t.source)
        transform_group(&buffers[0], t)
        if arguments.twist != NULL:
            twist(buffers[0], arguments.twist, t.size, arguments.first_column + first)
        write(buffers[0], y, t.target, t.scale)
        first += group
    return 0


cdef inline void specialise() noexcept:
    """Cython emits only the specialisations that it sees in use, and these are called from C."""
    <void>short_lines[rt_f32x4]
    <void>short_lines[rt_f64x2]
    <void>short_lines[rt_f32x8]
    <void>short_lines[rt_f64x4]
    <void>short_lines[rt_f32x16]
    <void>short_lines[rt_f64x8]


# Long lines. After the workspace of `short_lines` comes room for two whole complex lines.

cdef enum:
    SHORTEST_THREADED = 8192

cdef struct Long:
    int64_t item
    Side source, target
    rt_loop short_lines
    const Transform* columns
    const Twist* twist
    const Transform* rows
    int64_t workspace  # of `short_lines`

cdef struct Sweep:
    rt_loop loop
    Arguments arguments
    Lines source, target


cdef int run_group(void* context, int64_t part, char* workspace) noexcept nogil:
    cdef const Sweep* sweep = <Sweep*>context
    cdef Lines x = sweep.source, y = sweep.target
    cdef int64_t first = part * MOST_LANES
    cdef Arguments arguments = Arguments(sweep.arguments.transform, sweep.arguments.twist, first)
    cdef Stack stack = Stack(<int64_t*>&arguments, workspace, NULL)
    cdef char* data[2]
    cdef int64_t strides[4]
    data[:] = [x.data + first * x.apart, y.data + first * y.apart]
    strides[:] = [x.apart, y.apart, x.step, y.step]
    return sweep.loop(data, min(x.count - first, MOST_LANES), strides, &stack)


cdef int run_sweep(const Stack* stack, Sweep sweep) noexcept nogil:
    cdef const Long* line = <Long*>stack.arguments
    cdef int64_t part, groups = (sweep.source.count + MOST_LANES - 1) // MOST_LANES
    if line.columns.size * line.rows.size >= SHORTEST_THREADED:
        return stack.parallel(run_group, &sweep, groups, line.workspace)
    for part in range(groups):
        run_group(&sweep, part, stack.workspace)
    return 0


cdef void unpack(real* z, char* x, int64_t step, const Long* line, int64_t size) noexcept nogil:
    """The whole complex line that the source stands for."""
    cdef Side source = line.source
    cdef int64_t k
    for k in range(source.length):
        z[2 * k] = (<real*>(x + k * step))[0]
        z[2 * k + 1] = (<real*>(x + k * step))[1] if source.width == 2 else 0
    memset(z + 2 * source.length, 0, 2 * (size - source.length) * sizeof(real))
    if line.target.width == 1:
        z[1] = 0
        if size % 2 == 0:
            z[size + 1] = 0
        for k in range(1, (size + 1) // 2):
            z[2 * (size - k)], z[2 * (size - k) + 1] = z[2 * k], -z[2 * k + 1]


cdef void pack(real* z, char* y, int64_t step, Side target) noexcept nogil:
    cdef int64_t k
    for k in range(target.length):
        (<real*>(y + k * step))[0] = z[2 * k]
        if target.width == 2:
            (<real*>(y + k * step))[1] = z[2 * k + 1]


cdef int transform_long(
    real* spare, const Stack* stack, char* x, char* y, const int64_t* steps
) noexcept nogil:
    cdef const Long* line = <Long*>stack.arguments
    cdef int64_t rows = line.columns.size, columns = line.rows.size, size = rows * columns
    cdef int64_t point = 2 * sizeof(real), step = line.columns.source.width * sizeof(real)
    cdef bint is_whole = line.target.length == size and line.target.width == 2 and steps[1] == point
    cdef char* z = y if is_whole else <char*>spare
    if line.source.width != line.columns.source.width or line.source.length < size or steps[0] != step:
        unpack(spare + 2 * size, x, steps[0], line, size)
        x = <char*>(spare + 2 * size)
    cdef Lines result = Lines(z, rows, point, rows * point)
    cdef int status = run_sweep(stack, Sweep(
        line.short_lines, Arguments(line.columns, line.twist, 0),
        Lines(x, columns, step, columns * step), Lines(z, columns, rows * point, point),
    ))
    if not status:
        status = run_sweep(stack, Sweep(line.short_lines, Arguments(line.rows, NULL, 0), result, result))
    if not is_whole:
        pack(spare, y, steps[1], line.target)
    return status


cdef api int long_lines(char** data, int64_t count, const int64_t* strides, void* context) noexcept nogil:
    cdef const Stack* stack = <Stack*>context
    cdef const Long* line = <Long*>stack.arguments
    cdef char* spare = stack.workspace + line.workspace
    cdef char* x
    cdef char* y
    cdef int64_t i
    cdef int status = 0
    for i in range(count):
        x, y = data[0] + i * strides[0], data[1] + i * strides[1]
        if line.item == sizeof(float):
            status = status or transform_long(<float*>spare, stack, x, y, strides + 2)
        else:
            status = status or transform_long(<double*>spare, stack, x, y, strides + 2)
    return status

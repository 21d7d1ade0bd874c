# The register tiles of tiles.pyx, which includes this file so that they inline into its variants.

from libc.stdint cimport int64_t

from runtime.plugin.abi cimport rt_product
from runtime.plugin.vector cimport (
    add, clear, fma, fold, itemsize, lanes, load, load_first, pin, rt_f32x4, rt_f64x2, splat, store,
    store_first, vector,
)

ctypedef fused real:
    float
    double

cdef enum:
    ROWS = 6  # of a tile
    COLUMNS = 4  # of a tile with 32 registers, in vectors or dot products; with 16 it has half
    MOST_LANES = 16
    DOT_STEPS = 64  # terms that are added up before they join a long total, to keep its rounding small

cdef struct Shape:
    int64_t m, n, k
    int64_t a_m, a_k, b_k, b_n, c_m, c_n  # in bytes
    int terms
    bint accumulate
    bint dots

cdef struct Tile:
    Shape shape
    int64_t a, b  # offsets that every term shares
    char* c


cdef inline int most_columns(vector* tag) noexcept nogil:
    return COLUMNS if sizeof(vector) == 64 else COLUMNS // 2


cdef inline int64_t tile_width(vector* tag, bint dots) noexcept nogil:
    return most_columns(tag) * (1 if dots else lanes(tag))


cdef inline int64_t vectors_in(vector* tag, int64_t count) noexcept nogil:
    return <size_t>(count + lanes(tag) - 1) // lanes(tag)


cdef inline void move_items(
    real* target, int64_t target_stride, char* source, int64_t source_stride, int64_t count, bint accumulate
) noexcept nogil:
    cdef int64_t i
    cdef real* place
    for i in range(count):
        place = <real*>(<char*>target + i * target_stride)
        place[0] = (<real*>(source + i * source_stride))[0] + (place[0] if accumulate else <real>-0.0)


cdef inline void move_run(
    vector* tag, char* target, int64_t target_stride, char* source, int64_t source_stride, int64_t count,
    bint accumulate,
) noexcept nogil:
    if itemsize(tag) == sizeof(float):
        move_items(<float*>target, target_stride, source, source_stride, count, accumulate)
    else:
        move_items(<double*>target, target_stride, source, source_stride, count, accumulate)


# Below, `rows` and `columns` are constants after inlining, so loops unroll and arrays are registers.

cdef inline void load_part(vector* v, char* source, bint partial, int count) noexcept nogil:
    if partial:
        load_first(v, source, count)
    else:
        load(v, source)


cdef inline void write_row(vector* totals, char* c, int columns, int last, bint accumulate) noexcept nogil:
    cdef vector old
    cdef int j
    if accumulate:
        for j in range(columns):
            load_part(&old, c + j * sizeof(vector), j == columns - 1, last)
            add(&totals[j], &totals[j], &old)
    for j in range(columns - 1):
        store(&totals[j], c + j * sizeof(vector))
    store_first(&totals[columns - 1], c + (columns - 1) * sizeof(vector), last)


cdef inline void outer_tile(vector* tag, char** data, const Tile* tile, int rows, int columns) noexcept nogil:
    cdef const Shape* s = &tile.shape
    cdef vector totals[ROWS][COLUMNS]
    cdef vector right[COLUMNS]
    cdef vector left
    cdef int i, j, term, last = s.n - (columns - 1) * lanes(tag)
    cdef int64_t _
    cdef char* a
    cdef char* b
    for i in range(rows):
        for j in range(columns):
            clear(&totals[i][j])
    for term in range(s.terms):
        a, b = data[2 * term] + tile.a, data[2 * term + 1] + tile.b
        for _ in range(s.k):
            for j in range(columns):
                load_part(&right[j], b + j * sizeof(vector), j == columns - 1, last)
            for i in range(rows):
                splat(&left, a + i * s.a_m)
                for j in range(columns):
                    fma(&totals[i][j], &left, &right[j])
            a, b = a + s.a_k, b + s.b_k
    for i in range(rows):
        write_row(&totals[i][0], tile.c + i * s.c_m, columns, last, s.accumulate)


cdef inline void dot_step(
    vector* totals, const Shape* s, char* a, char* b, int rows, int columns, bint partial, int count
) noexcept nogil:
    cdef vector right[COLUMNS]
    cdef vector left
    cdef int i, j
    for j in range(columns):
        load_part(&right[j], b + j * s.b_n, partial, count)
    for i in range(rows):
        load_part(&left, a + i * s.a_m, partial, count)
        pin(&left)
        for j in range(columns):
            fma(&totals[i * columns + j], &left, &right[j])


cdef inline int fold_pairs(vector* totals, int count) noexcept nogil:
    cdef int i
    for i in range((count + 1) // 2):
        fold(&totals[i], &totals[2 * i], &totals[min(2 * i + 1, count - 1)])
    return (count + 1) // 2


cdef inline int add_lanes(vector* totals, int count) noexcept nogil:
    """Each round halves the lanes that a total spans. Returns how many vectors the sums then fill."""
    count = fold_pairs(totals, count)
    if lanes(totals) > 2:
        count = fold_pairs(totals, count)
    if lanes(totals) > 4:
        count = fold_pairs(totals, count)
    if lanes(totals) > 8:
        count = fold_pairs(totals, count)
    return count


cdef inline void write_short_row(vector* row, char* sums, char* c, int count, bint accumulate) noexcept nogil:
    cdef int j, columns = vectors_in(row, count)
    for j in range(columns):
        load(&row[j], sums + j * sizeof(vector))
    write_row(row, c, columns, count - (columns - 1) * lanes(row), accumulate)


cdef inline void write_run(
    vector* tag, char* sums, char* c, int64_t stride, int count, bint accumulate
) noexcept nogil:
    """Up to ROWS sums. Narrow vectors suit so few, and need no mask."""
    cdef rt_f32x4 floats[2]
    cdef rt_f64x2 doubles[3]
    if stride != itemsize(tag):
        move_run(tag, c, stride, sums, itemsize(tag), count, accumulate)
    elif itemsize(tag) == sizeof(float):
        write_short_row(&floats[0], sums, c, count, accumulate)
    else:
        write_short_row(&doubles[0], sums, c, count, accumulate)


cdef inline void write_sums(vector* totals, const Tile* tile, int rows, int columns) noexcept nogil:
    cdef char sums[ROWS * COLUMNS * 8]
    cdef int i
    for i in range(add_lanes(totals, rows * columns)):
        store(&totals[i], sums + i * sizeof(vector))
    cdef const Shape* s = &tile.shape
    cdef int item = itemsize(totals)
    if columns == 1:
        write_run(totals, sums, tile.c, s.c_m, rows, s.accumulate)
    else:
        for i in range(rows):
            write_run(totals, &sums[i * columns * item], tile.c + i * s.c_m, s.c_n, columns, s.accumulate)


cdef inline void dot_tile(vector* tag, char** data, const Tile* tile, int rows, int columns) noexcept nogil:
    cdef const Shape* s = &tile.shape
    cdef vector totals[ROWS * COLUMNS]
    cdef int i, j, term, rest = s.k % lanes(tag)
    cdef int64_t _
    cdef char* a
    cdef char* b
    for i in range(rows):
        for j in range(columns):
            clear(&totals[i * columns + j])
    for term in range(s.terms):
        a, b = data[2 * term] + tile.a, data[2 * term + 1] + tile.b
        for _ in range(s.k // lanes(tag)):
            dot_step(&totals[0], s, a, b, rows, columns, False, 0)
            a, b = a + sizeof(vector), b + sizeof(vector)
        if rest:
            dot_step(&totals[0], s, a, b, rows, columns, True, rest)
    write_sums(&totals[0], tile, rows, columns)


cdef inline void repeat_tile(
    vector* tag, char** data, int64_t count, const int64_t* steps, Tile* tile, int rows, int columns
) noexcept nogil:
    cdef Tile local = tile[0]  # so that no store to C can be thought to change it
    cdef int64_t _, a_step = steps[0], b_step = steps[1], c_step = steps[2]
    if local.shape.dots:
        for _ in range(count):
            dot_tile(tag, data, &local, rows, columns)
            local.a, local.b, local.c = local.a + a_step, local.b + b_step, local.c + c_step
    else:
        for _ in range(count):
            outer_tile(tag, data, &local, rows, columns)
            local.a, local.b, local.c = local.a + a_step, local.b + b_step, local.c + c_step


cdef inline void sweep_rows(
    vector* tag, char** data, int64_t count, const int64_t* steps, Tile* tile, int rows
) noexcept nogil:
    cdef int64_t columns = tile.shape.n if tile.shape.dots else vectors_in(tag, tile.shape.n)
    if columns == 1:
        repeat_tile(tag, data, count, steps, tile, rows, 1)
    elif columns == 2 or most_columns(tag) == 2:
        repeat_tile(tag, data, count, steps, tile, rows, 2)
    elif columns == 3:
        repeat_tile(tag, data, count, steps, tile, rows, 3)
    else:
        repeat_tile(tag, data, count, steps, tile, rows, 4)


cdef int sweep "sweep"(
    vector* tag, char** data, int64_t count, const int64_t* steps, void* context
) noexcept nogil:
    """Compute `count` tiles of one shape, moving A, B and C by `steps` after each."""
    cdef Tile* tile = <Tile*>context
    if tile.shape.m == 1:
        sweep_rows(tag, data, count, steps, tile, 1)
    elif tile.shape.m == 2:
        sweep_rows(tag, data, count, steps, tile, 2)
    elif tile.shape.m == 3:
        sweep_rows(tag, data, count, steps, tile, 3)
    elif tile.shape.m == 4:
        sweep_rows(tag, data, count, steps, tile, 4)
    else:
        sweep_rows(tag, data, count, steps, tile, ROWS)
    return 0


# Dot products of contiguous vectors, which share no operand.

cdef inline void add_long_dot(vector* total, char* a, char* b, int64_t groups) noexcept nogil:
    """A lone total would wait on its own additions, so this keeps COLUMNS of them."""
    cdef vector totals[COLUMNS]
    cdef vector left, right
    cdef int64_t i, j
    for j in range(COLUMNS):
        clear(&totals[j])
    for i in range(groups):
        for j in range(COLUMNS):
            load(&left, a + (i * COLUMNS + j) * sizeof(vector))
            load(&right, b + (i * COLUMNS + j) * sizeof(vector))
            fma(&totals[j], &left, &right)
    for j in range(1, COLUMNS):
        add(&totals[0], &totals[0], &totals[j])
    add(total, total, &totals[0])


cdef inline void add_dot(vector* total, char* a, char* b, int64_t k) noexcept nogil:
    cdef vector left, right
    cdef int64_t groups
    while k >= 2 * COLUMNS * lanes(total):
        groups = min(k // (COLUMNS * lanes(total)), DOT_STEPS)
        add_long_dot(total, a, b, groups)
        a, b = a + groups * COLUMNS * sizeof(vector), b + groups * COLUMNS * sizeof(vector)
        k -= groups * COLUMNS * lanes(total)
    while k > lanes(total):
        load(&left, a)
        load(&right, b)
        fma(total, &left, &right)
        a, b, k = a + sizeof(vector), b + sizeof(vector), k - lanes(total)
    if k:
        load_first(&left, a, k)
        load_first(&right, b, k)
        fma(total, &left, &right)


cdef inline void multiply_vectors(
    vector* tag, const rt_product* p, char** data, int64_t count, const int64_t* strides
) noexcept nogil:
    """As many products at a time as there are lanes, so that their sums fill one vector."""
    cdef vector totals[MOST_LANES]
    cdef vector total
    cdef char sums[MOST_LANES * 8]
    cdef int64_t i, group, first = 0, step = strides[2]
    while first < count:
        group = min(count - first, lanes(tag))
        for i in range(lanes(tag)):
            clear(&total)
            if i < group:
                add_dot(&total, data[0] + (first + i) * strides[0], data[1] + (first + i) * strides[1], p.k)
            totals[i] = total
        add_lanes(&totals[0], lanes(tag))
        if step == itemsize(tag):
            write_row(&totals[0], data[2] + first * step, 1, group, p.accumulate)
        else:
            store(&totals[0], sums)
            move_run(tag, data[2] + first * step, step, sums, itemsize(tag), group, p.accumulate)
        first += group


# Points of two to four coordinates, one after the other, times one vector or times as many points.

cdef struct Points:
    char* points
    char* other
    int64_t count, k
    bint shared  # whether `other` is one vector, whose coordinates are `step` apart
    int64_t step


cdef inline void dot_points(real* c, Points x, int k) noexcept nogil:
    """With a constant k, the compiler vectorises this across the points."""
    cdef real* a = <real*>x.points
    cdef real* b = <real*>x.other
    cdef real weights[4]
    cdef real total
    cdef int64_t i, j
    for j in range(k):
        weights[j] = b[j * x.step]
    for i in range(x.count):
        total = 0
        for j in range(k):
            total += a[i * k + j] * (weights[j] if x.shared else b[i * k + j])
        c[i] = total


cdef inline void dot_any_points(real* c, Points x) noexcept nogil:
    if x.k == 2:
        dot_points(c, x, 2)
    elif x.k == 3:
        dot_points(c, x, 3)
    else:
        dot_points(c, x, 4)


cdef inline bint multiplied_as_points(
    vector* tag, const rt_product* p, char** data, int64_t count, const int64_t* strides
) noexcept nogil:
    cdef Points x
    if count == p.n == p.a_k == p.c_m == 1 and p.a_m == p.k:
        x = Points(data[0], data[1], p.m, p.k, True, p.b_k)
    elif count == p.m == p.b_k == p.c_n == 1 and p.b_n == p.k:
        x = Points(data[1], data[0], p.n, p.k, True, p.a_k)
    elif p.m == p.n == p.a_k == p.b_k == 1 and strides[2] == itemsize(tag):
        if not strides[0] == strides[1] == p.k * itemsize(tag):
            return False
        x = Points(data[0], data[1], count, p.k, False, 1)
    else:
        return False
    if itemsize(tag) == sizeof(float):
        dot_any_points(<float*>data[2], x)
    else:
        dot_any_points(<double*>data[2], x)
    return True


# Products whose batch axis is the contiguous one.

cdef inline bint batch_is_contiguous(vector* tag, const rt_product* p, const int64_t* strides) noexcept nogil:
    cdef int i
    for i in range(2 * p.terms + 1):
        if strides[i] != itemsize(tag):
            return False
    return True


cdef inline void lane_tile(
    vector* tag, const rt_product* p, char** data, int64_t a, int64_t b, int64_t c, int64_t k,
    bint accumulate, int columns, int last,
) noexcept nogil:
    """One element of C, in `columns` vectors of products. `a`, `b` and `c` are offsets in elements."""
    cdef vector totals[COLUMNS]
    cdef vector left, right
    cdef int64_t step, item = itemsize(tag)
    cdef int j, term
    cdef char* x
    cdef char* y
    for j in range(columns):
        clear(&totals[j])
    for term in range(p.terms):
        for step in range(k):
            x, y = data[2 * term] + (a + step * p.a_k) * item, data[2 * term + 1] + (b + step * p.b_k) * item
            for j in range(columns):
                load_part(&left, x + j * sizeof(vector), j == columns - 1, last)
                load_part(&right, y + j * sizeof(vector), j == columns - 1, last)
                fma(&totals[j], &left, &right)
    write_row(&totals[0], data[2 * p.terms] + c * item, columns, last, accumulate)


cdef inline void lane_run(
    vector* tag, const rt_product* p, char** data, int64_t a, int64_t b, int64_t c, int64_t k,
    bint accumulate, int64_t count,
) noexcept nogil:
    cdef int64_t i = 0
    while i + COLUMNS * lanes(tag) <= count:
        lane_tile(tag, p, data, a + i, b + i, c + i, k, accumulate, COLUMNS, lanes(tag))
        i += COLUMNS * lanes(tag)
    while i < count:
        lane_tile(tag, p, data, a + i, b + i, c + i, k, accumulate, 1, min(count - i, lanes(tag)))
        i += lanes(tag)


cdef inline void multiply_across_batch(
    vector* tag, const rt_product* p, char** data, int64_t count
) noexcept nogil:
    cdef int64_t i, j, start = 0
    # A few rows at a time, so that the prefetcher can follow them all.
    while start < max(p.k, 1):
        for i in range(p.m):
            for j in range(p.n):
                lane_run(
                    tag, p, data, i * p.a_m + start * p.a_k, j * p.b_n + start * p.b_k, i * p.c_m + j * p.c_n,
                    min(p.k - start, 32), p.accumulate != 0 or start > 0, count,
                )
        start += 32

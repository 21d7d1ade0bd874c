"""Matrix products of float32 and float64, in tiles that stay in vector registers.

An *outer* tile multiplies single elements of A by vectors along a row of B, and wants n contiguous
in B and C. A *dot* tile multiplies vectors along k and adds their lanes at the end, and wants k
contiguous in A and B. A product takes the kind, and the order of its operands, that is estimated
to be cheapest; what is not contiguous enough for it goes through the workspace.
"""

from libc.stdint cimport int64_t

from runtime.core.abi cimport RT_PRODUCT_WORKSPACE, rt_loop, rt_product
from runtime.core.vector cimport (
    add, clear, fma, fold, itemsize, lanes, load, load_first, rt_f32x4, rt_f32x8, rt_f32x16, rt_f64x2,
    rt_f64x4, rt_f64x8, splat, store, store_first, vector,
)

cdef extern from * nogil:
    """
    RT_VECTOR_LOOPS(sweep)
    RT_VECTOR_KERNELS(product, "ff->f", "dd->d")
    #define sweep_for(tag) RT_FOR_TYPE(tag, sweep, )
    """
    rt_loop sweep_for(...)

ctypedef fused real:
    float
    double

cdef enum:
    ROWS = 6  # of a tile
    COLUMNS = 4  # of a tile with 32 registers, in vectors or dot products; with 16 it has half
    TERMS = 8  # that one tile adds up
    ROOM = RT_PRODUCT_WORKSPACE // 2  # for B, and again for either A or C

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

cdef struct Plan:
    Shape shape
    bint swapped  # computing the transpose of C, from B and A
    bint pack_a, pack_b, stage_c
    bint along_n  # whether consecutive tiles share their rows of A, rather than their columns of B
    int64_t block_m, block_n, block_k
    char* workspace


cdef inline int most_columns(vector* tag) noexcept nogil:
    return COLUMNS if sizeof(vector) == 64 else COLUMNS // 2


cdef inline int64_t tile_width(vector* tag, bint dots) noexcept nogil:
    return most_columns(tag) * (1 if dots else lanes(tag))


cdef inline int64_t vectors_in(vector* tag, int64_t count) noexcept nogil:
    return <size_t>(count + lanes(tag) - 1) // lanes(tag)


# Tiles. `rows` and `columns` are constants after inlining, so loops unroll and arrays are registers.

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
        for j in range(columns):
            fma(&totals[i * columns + j], &left, &right[j])


cdef inline int fold_pairs(vector* totals, int count) noexcept nogil:
    cdef int i
    for i in range((count + 1) // 2):
        fold(&totals[i], &totals[2 * i], &totals[min(2 * i + 1, count - 1)])
    return (count + 1) // 2


cdef inline void write_sums(vector* totals, const Tile* tile, int rows, int columns) noexcept nogil:
    """Each round of folding halves the lanes that a total spans, until the sums lie side by side."""
    cdef char sums[ROWS * COLUMNS * 8]
    cdef int i, count = fold_pairs(totals, rows * columns)
    if lanes(totals) > 2:
        count = fold_pairs(totals, count)
    if lanes(totals) > 4:
        count = fold_pairs(totals, count)
    if lanes(totals) > 8:
        count = fold_pairs(totals, count)
    for i in range(count):
        store(&totals[i], sums + i * sizeof(vector))
    cdef Shape s = tile.shape
    cdef char* c = tile.c
    for i in range(rows):
        move_run(
            totals, c + i * s.c_m, s.c_n, sums + i * columns * itemsize(totals), itemsize(totals),
            columns, s.accumulate,
        )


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
    cdef int64_t _
    for _ in range(count):
        if tile.shape.dots:
            dot_tile(tag, data, tile, rows, columns)
        else:
            outer_tile(tag, data, tile, rows, columns)
        tile.a, tile.b, tile.c = tile.a + steps[0], tile.b + steps[1], tile.c + steps[2]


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


# Copies.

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


cdef inline void pack_run(vector* tag, char* target, char* source, int64_t stride, int64_t count) noexcept nogil:
    """The target has room for whole vectors."""
    cdef vector v
    cdef int64_t i
    if stride == 0 or stride == itemsize(tag):
        splat(&v, source)
        for i in range(vectors_in(tag, count)):
            if stride:
                load_first(&v, source + i * sizeof(vector), min(count - i * lanes(tag), lanes(tag)))
            store(&v, target + i * sizeof(vector))
    elif stride == 2 * itemsize(tag):  # the compiler vectorises a constant stride
        move_run(tag, target, itemsize(tag), source, 2 * itemsize(tag), count, False)
    else:
        move_run(tag, target, itemsize(tag), source, stride, count, False)


cdef inline void pack(
    vector* tag, char** operands, int terms, char* room,
    int64_t rows, int64_t* row_stride, int64_t columns, int64_t* column_stride,
) noexcept nogil:
    """Copy every other one of `operands` into aligned rows in `room`, and update them and their strides."""
    cdef int64_t i, pitch = vectors_in(tag, columns) * sizeof(vector)
    cdef int term
    for term in range(terms):
        for i in range(rows):
            pack_run(tag, room + i * pitch, operands[2 * term] + i * row_stride[0], column_stride[0], columns)
        operands[2 * term] = room
        room += rows * pitch
    row_stride[0], column_stride[0] = pitch, itemsize(tag)


# Blocks: as much of a product as stays in cache, covered with tiles.

cdef inline int64_t tile_height(int64_t rows) noexcept nogil:
    """The rows that the next tile takes; two middling tiles beat a full one and a sliver."""
    return rows if rows <= 4 else ROWS if rows == ROWS or rows > 8 else 3 if rows == 5 else 4


cdef inline void run_tiles(
    vector* tag, char** data, const Shape* s, char* c, Tile* tile,
    int64_t i, int64_t j, int64_t count, const int64_t* steps,
) noexcept nogil:
    tile.a, tile.b, tile.c = i * s.a_m, j * s.b_n, c + i * s.c_m + j * s.c_n
    <void>sweep[vector]  # see `specialise`
    sweep_for(tag)(data, count, steps, tile)


cdef inline void cover_along_m(
    vector* tag, char** data, const Shape* s, char* c, int64_t batch, const int64_t* batch_steps
) noexcept nogil:
    """With more than one product in the batch, each tile sweeps through the batch instead."""
    cdef int64_t i, count, j = 0
    cdef int64_t steps[3]
    cdef Tile tile
    tile.shape = s[0]
    steps[:] = [ROWS * s.a_m, 0, ROWS * s.c_m]
    while j < s.n:
        tile.shape.n = min(s.n - j, tile_width(tag, s.dots))
        i = 0
        while i < s.m:
            tile.shape.m = tile_height(s.m - i)
            if batch > 1:
                count = 1
                run_tiles(tag, data, s, c, &tile, i, j, batch, batch_steps)
            else:
                count = max((s.m - i - 3) // ROWS, 1)
                run_tiles(tag, data, s, c, &tile, i, j, count, steps)
            i += count * tile.shape.m
        j += tile.shape.n


cdef inline void cover_along_n(vector* tag, char** data, const Shape* s, char* c) noexcept nogil:
    cdef int64_t i = 0, width = tile_width(tag, s.dots), count = s.n // width
    cdef int64_t steps[3]
    cdef Tile tile
    tile.shape = s[0]
    steps[:] = [0, width * s.b_n, width * s.c_n]
    while i < s.m:
        tile.shape.m, tile.shape.n = tile_height(s.m - i), width
        run_tiles(tag, data, s, c, &tile, i, 0, count, steps)
        tile.shape.n = s.n - count * width
        if tile.shape.n:
            run_tiles(tag, data, s, c, &tile, i, count * width, 1, steps)
        i += tile.shape.m


cdef inline void multiply_block(vector* tag, const Plan* plan, char** data, Shape s, char* c) noexcept nogil:
    cdef int64_t i, pitch = most_columns(tag) * sizeof(vector)
    cdef bint accumulate = s.accumulate
    cdef char* target = c
    if plan.pack_b and s.dots:
        pack(tag, data + 1, s.terms, plan.workspace + ROOM, s.n, &s.b_n, s.k, &s.b_k)
    elif plan.pack_b:
        pack(tag, data + 1, s.terms, plan.workspace + ROOM, s.k, &s.b_k, s.n, &s.b_n)
    if plan.stage_c:
        target, s.c_m, s.c_n, s.accumulate = plan.workspace, pitch, itemsize(tag), False
    if plan.along_n:
        cover_along_n(tag, data, &s, target)
    else:
        cover_along_m(tag, data, &s, target, 1, NULL)
    if plan.stage_c:
        for i in range(s.m):
            move_run(tag, c + i * plan.shape.c_m, plan.shape.c_n, target + i * pitch, s.c_n, s.n, accumulate)


cdef inline void multiply(
    vector* tag, const Plan* plan, char** operands, int terms, char* c, bint accumulate
) noexcept nogil:
    """One product, of at most TERMS terms."""
    cdef const Shape* whole = &plan.shape
    cdef Shape s = plan.shape
    cdef char* data[2 * TERMS]
    cdef int64_t j, p, i = 0
    cdef int term
    s.terms = terms
    while i < whole.m:
        s.m, p = min(whole.m - i, plan.block_m), 0
        while p < max(whole.k, 1):
            s.k, s.a_m, s.a_k, j = min(whole.k - p, plan.block_k), whole.a_m, whole.a_k, 0
            s.accumulate = accumulate or p > 0
            for term in range(terms):
                data[2 * term] = operands[2 * term] + i * s.a_m + p * s.a_k
            if plan.pack_a:
                pack(tag, data, terms, plan.workspace, s.m, &s.a_m, s.k, &s.a_k)
            while j < whole.n:
                s.n = min(whole.n - j, plan.block_n)
                for term in range(terms):
                    data[2 * term + 1] = operands[2 * term + 1] + p * s.b_k + j * s.b_n
                multiply_block(tag, plan, data, s, c + i * s.c_m + j * s.c_n)
                j += s.n
            p += plan.block_k
        i += s.m


# Planning.

cdef inline Shape transposed(Shape s) noexcept nogil:
    return Shape(s.n, s.m, s.k, s.b_n, s.b_k, s.a_k, s.a_m, s.c_n, s.c_m, s.terms, s.accumulate, s.dots)


cdef inline int64_t copy_cost(vector* tag, int64_t rows, int64_t columns, int64_t stride) noexcept nogil:
    """Costs are in half cycles: the time of one vector multiply-add."""
    return 0 if stride == itemsize(tag) else 100 + rows * (8 + (columns // 4 if stride == 0 else 2 * columns))


cdef inline int64_t outer_cost(vector* tag, Shape s) noexcept nogil:
    cdef int64_t depth = s.k * s.terms, vectors = s.m * vectors_in(tag, s.n)
    return (
        max(vectors, 8) * depth + 2 * vectors
        + copy_cost(tag, depth, s.n, s.b_n) + copy_cost(tag, s.m, s.n, s.c_n)
    )


cdef inline int64_t dot_cost(vector* tag, Shape s) noexcept nogil:
    return (
        max(s.m * s.n, 8) * vectors_in(tag, s.k) * s.terms + 5 * s.m * s.n
        + s.terms * (copy_cost(tag, s.m, s.k, s.a_k) + copy_cost(tag, s.n, s.k, s.b_k))
    )


cdef inline void choose_tiles(vector* tag, Plan* plan, const rt_product* p) noexcept nogil:
    cdef int64_t item = itemsize(tag)
    # An axis of size 1 is as good as contiguous.
    cdef Shape s = Shape(
        p.m, p.n, p.k,
        item * (p.a_m if p.m > 1 else 1), item * (p.a_k if p.k > 1 else 1),
        item * (p.b_k if p.k > 1 else 1), item * (p.b_n if p.n > 1 else 1),
        item * (p.c_m if p.m > 1 else 1), item * (p.c_n if p.n > 1 else 1),
        p.terms, p.accumulate, False,
    )
    cdef int64_t straight = outer_cost(tag, s), swapped = outer_cost(tag, transposed(s))
    s.dots = s.k > 0 and dot_cost(tag, s) < min(straight, swapped)
    plan.swapped = s.n > s.m and s.m <= COLUMNS if s.dots else swapped < straight
    plan.shape = transposed(s) if plan.swapped else s


cdef inline void choose_blocks(vector* tag, Plan* plan) noexcept nogil:
    cdef const Shape* s = &plan.shape
    cdef int64_t item = itemsize(tag), width = tile_width(tag, s.dots)
    cdef int share = 0 if s.terms == 1 else 1 if s.terms == 2 else 2 if s.terms <= 4 else 3
    plan.pack_a = s.dots and s.a_k != item
    plan.stage_c = not s.dots and s.c_n != item
    if s.dots:
        # Six rows of 4 KB, over all terms, stay in L1 while B streams past from L2.
        plan.pack_b, plan.along_n = s.b_k != item, s.n > width
        plan.block_k = (4096 >> share) // item
        plan.block_m = ROOM // 4096 if plan.pack_a else 384
        plan.block_n = ROOM // 4096 if plan.pack_b else 128
    else:
        # A panel of B stays in L1 while A streams past; far-flung rows of B would collide there.
        plan.pack_b = s.b_n != item or s.m >= 96 and s.b_k > 2048
        plan.along_n = min(s.m, s.k) <= ROWS and s.n * item > 2048 and not (plan.pack_b or plan.stage_c)
        plan.block_k = 8 if plan.along_n else min(512 >> share, 256)
        plan.block_m = 384
        plan.block_n = width if plan.pack_b or plan.stage_c else s.n


cdef int product "product"(
    vector* tag, char** data, int64_t count, const int64_t* strides, void* context
) noexcept nogil:
    cdef const rt_product* p = <rt_product*>context
    cdef char* operands[2 * TERMS]
    cdef int64_t steps[3]
    cdef int64_t batch, index = 0
    cdef int i, group, first, terms
    cdef char* c
    cdef Plan plan
    plan.workspace = p.workspace
    choose_tiles(tag, &plan, p)
    choose_blocks(tag, &plan)
    cdef bint tiny = p.terms == 1 and max(p.m, p.n, p.k) <= 16 and not (plan.pack_a or plan.pack_b or plan.stage_c)
    while index < count:
        batch = min(count - index, 32) if tiny else 1
        c = data[2 * p.terms] + index * strides[2 * p.terms]
        for group in range((p.terms + TERMS - 1) // TERMS):
            first = group * TERMS
            terms = min(p.terms - first, TERMS)
            for i in range(2 * terms):
                operands[i ^ plan.swapped] = data[2 * first + i] + index * strides[2 * first + i]
            if tiny:
                steps[:] = [strides[plan.swapped], strides[1 - plan.swapped], strides[2]]
                cover_along_m(tag, operands, &plan.shape, c, batch, steps)
            else:
                multiply(tag, &plan, operands, terms, c, p.accumulate != 0 or first > 0)
        index += batch
    return 0


cdef inline void specialise() noexcept:
    """Cython emits only the specialisations that it sees in use, and these are called from C."""
    <void>product[rt_f32x4]
    <void>product[rt_f64x2]
    <void>product[rt_f32x8]
    <void>product[rt_f64x4]
    <void>product[rt_f32x16]
    <void>product[rt_f64x8]

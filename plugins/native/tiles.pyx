"""Matrix products of float32 and float64, in tiles that stay in vector registers.

An *outer* tile multiplies single elements of A by vectors along a row of B, and wants n contiguous
in B and C. A *dot* tile multiplies vectors along k and adds their lanes at the end, and wants k
contiguous in A and B. A product takes the kind, and the order of its operands, that is estimated
to be cheapest; what is not contiguous enough for it goes through the workspace. A batch that is
itself contiguous needs no tiles: each lane computes a product of its own.
"""

from libc.stdint cimport int64_t

from runtime.plugin.abi cimport RT_PRODUCT_WORKSPACE, rt_loop, rt_product
from runtime.plugin.vector cimport (
    itemsize, lanes, load_first, rt_f32x4, rt_f32x8, rt_f32x16, rt_f64x2, rt_f64x4, rt_f64x8, splat, store,
    vector,
)

include "tile_kernels.pxi"

cdef extern from * nogil:
    """
    RT_VECTOR_LOOPS(sweep)
    RT_VECTOR_KERNELS(product, "ff->f", "dd->d")
    #define sweep_for(tag) RT_FOR_TYPE(tag, sweep, )
    """
    rt_loop sweep_for(...)

cdef enum:
    TERMS = 8  # that one tile adds up, at most
    GROUP = 32  # tiny products that stay in L1 together
    ROOM = RT_PRODUCT_WORKSPACE // 2  # for B, and again for either A or C

cdef struct Plan:
    Shape shape
    bint swapped  # computing the transpose of C, from B and A
    bint pack_a, pack_b, stage_c
    bint along_n  # whether consecutive tiles share their rows of A, rather than their columns of B
    int64_t block_m, block_n, block_k
    int block_terms
    char* workspace


# Copies.

cdef inline void pack_run(
    vector* tag, char* target, char* source, int64_t stride, int64_t count
) noexcept nogil:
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
        max(s.m * s.n, 8) * vectors_in(tag, s.k) * s.terms + 3 * s.m * s.n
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
    if not s.dots:
        plan.swapped = swapped < straight
    elif min(s.m, s.n) < COLUMNS:
        plan.swapped = s.m < s.n  # a tile has more rows than columns
    else:
        plan.swapped = s.c_n != item
    plan.shape = transposed(s) if plan.swapped else s


cdef inline int terms_within(int64_t depth, int64_t k) noexcept nogil:
    """How many terms a tile may add up, if their k are to sum to no more than `depth`."""
    cdef int terms = TERMS
    while terms > 1 and terms * k > depth:
        terms //= 2
    return terms


cdef inline void choose_blocks(vector* tag, Plan* plan) noexcept nogil:
    cdef const Shape* s = &plan.shape
    cdef int64_t item = itemsize(tag), width = tile_width(tag, s.dots)
    plan.pack_a = s.dots and s.a_k != item
    plan.stage_c = not s.dots and s.c_n != item
    if s.dots:
        # Six rows of 4 KB, over all terms, stay in L1 while B streams past from L2.
        plan.pack_b, plan.along_n = s.b_k != item, s.n > width
        plan.block_k = 4096 // item
        plan.block_terms = terms_within(plan.block_k, s.k)
        plan.block_m = ROOM // 4096 if plan.pack_a else 384
        plan.block_n = ROOM // 4096 if plan.pack_b else 128
    else:
        # A panel of B stays in L1 while A streams past; far-flung rows of B would collide there.
        plan.pack_b = s.b_n != item or s.m >= 96 and s.b_k > 2048
        plan.along_n = min(s.m, s.k) <= ROWS and s.n * item > 2048 and not (plan.pack_b or plan.stage_c)
        # The prefetcher follows only a few rows that each lie in pages of their own.
        plan.block_k = 256 if not plan.along_n else 8 if s.b_k > 4096 else 16
        plan.block_terms = terms_within(512, min(s.k, plan.block_k))
        plan.block_m = 384
        plan.block_n = width if plan.pack_b or plan.stage_c else s.n


cdef inline void multiply_batch(
    vector* tag, const Plan* plan, char** data, int64_t count, const int64_t* strides
) noexcept nogil:
    cdef int i, first, terms, all_terms = plan.shape.terms
    cdef char* operands[2 * TERMS]
    cdef char* c
    cdef int64_t index
    for index in range(count):
        c, first = data[2 * all_terms] + index * strides[2 * all_terms], 0
        while first < all_terms:
            terms = min(all_terms - first, plan.block_terms)
            for i in range(2 * terms):
                operands[i ^ plan.swapped] = data[2 * first + i] + index * strides[2 * first + i]
            multiply(tag, plan, operands, terms, c, plan.shape.accumulate or first > 0)
            first += terms


cdef inline void multiply_tiny_batch(
    vector* tag, const Plan* plan, char** data, int64_t count, const int64_t* strides
) noexcept nogil:
    """Each tile sweeps through a group of products, so that choosing it costs little per product."""
    cdef char* operands[2]
    cdef char* c
    cdef int64_t steps[3]
    cdef int64_t index = 0
    steps[:] = [strides[plan.swapped], strides[1 - plan.swapped], strides[2]]
    while index < count:
        operands[:] = [data[plan.swapped] + index * steps[0], data[1 - plan.swapped] + index * steps[1]]
        c = data[2] + index * steps[2]
        cover_along_m(tag, operands, &plan.shape, c, min(count - index, GROUP), steps)
        index += GROUP


cdef int product "product"(
    vector* tag, char** data, int64_t count, const int64_t* strides, void* context
) noexcept nogil:
    cdef const rt_product* p = <rt_product*>context
    cdef Plan plan
    if count >= lanes(tag) and batch_is_contiguous(tag, p, strides):
        multiply_across_batch(tag, p, data, count)
        return 0
    if 2 <= p.k <= 4 and p.terms == 1 and not p.accumulate:
        if multiplied_as_points(tag, p, data, count, strides):
            return 0
    if p.m == p.n == p.a_k == p.b_k == p.terms == 1:
        multiply_vectors(tag, p, data, count, strides)
        return 0
    plan.workspace = p.workspace
    choose_tiles(tag, &plan, p)
    choose_blocks(tag, &plan)
    if p.terms > 1 or max(p.m, p.n, p.k) > 16 or plan.pack_a or plan.pack_b or plan.stage_c:
        multiply_batch(tag, &plan, data, count, strides)
    else:
        multiply_tiny_batch(tag, &plan, data, count, strides)
    return 0


cdef inline void specialise() noexcept:
    """Cython emits only the specialisations that it sees in use, and these are called from C."""
    <void>product[rt_f32x4]
    <void>product[rt_f64x2]
    <void>product[rt_f32x8]
    <void>product[rt_f64x4]
    <void>product[rt_f32x16]
    <void>product[rt_f64x8]

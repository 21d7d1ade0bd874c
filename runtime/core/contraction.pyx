"""Any contraction of two operands, as a nest of loops around a matrix-product loop.

The nest is cut into parts by its shapes alone, and the same parts run on one thread or on many, so
the bits never depend on the thread count. Parts that cut a summed axis write partial sums, which
are then added pairwise.
"""

from libc.stdint cimport int64_t
from libc.stdlib cimport free, llabs, malloc

from .abi cimport RT_NO_MEMORY, RT_PRODUCT_WORKSPACE, rt_loop, rt_product
from .array cimport Array, from_scalar
from .dtypes cimport DType
from .loop cimport Loop
from .numpy_product cimport ProductContext, deposit, numpy_loops, numpy_product, numpy_workspace
from .step cimport THREADED_WORK, Step, merge_axes
from .threads cimport interruption, parallel

from .loop import INSTRUCTION_SET

cdef bint has_wide_tiles = INSTRUCTION_SET != "baseline"

cdef enum:
    MAX_TERMS = 64
    MAX_AXES = 68
    MAX_PARTS = 64
    MAX_PARTIAL_BYTES = 1 << 20
    MIN_SUMMED_PIECE = 256
    MIN_STREAM_BYTES = 8192
    THIN = 8  # a product with a shorter side is bound by memory
    PART_WORK = 2 * THREADED_WORK
    # BLAS packs both operands anew for each part, so its parts must be large to be efficient.
    MIN_BLAS_PARTS = 4
    MIN_BLAS_PIECE = 384
    # Below this many multiplications BLAS stays on one thread unasked.
    THREADED_BLAS = 4096

# The product loop covers the first four axes of a nest; any others are looped over around it.
cdef enum:
    M, N, K, BATCH, OUTER

cdef struct Axis:
    int64_t size
    int64_t a, b, c  # strides in bytes
    int64_t target  # the stride of what the parts write: C, or a partial sum
    int64_t piece, pieces  # the size and the number of the ranges that parts take

cdef struct Job:
    void* step
    char** data
    char* target


cdef class Contraction(Step):
    """C (+)= the sum over terms of A_t B_t, with data = {A_0, B_0, A_1, B_1, ..., C}.

    Each axis is (size, a_stride, b_stride, c_stride) in bytes, and is summed if c_stride is 0.
    `tiles` is a product loop for this dtype; NumPy's is used without one, or where it is faster.
    """

    cdef Axis axes[MAX_AXES]
    cdef int rank
    cdef int64_t batch_strides[2 * MAX_TERMS + 1]
    cdef rt_loop function
    cdef ProductContext context
    cdef int64_t itemsize, loop_workspace
    cdef int64_t parts, partials, output_bytes
    cdef Loop tiles

    def __init__(self, str name, DType dtype, Loop tiles, list axes, int terms=1, bint accumulate=False):
        if not 1 <= terms <= MAX_TERMS:
            raise ValueError(f"{name}: expected 1 to {MAX_TERMS} terms in one contraction, got {terms}")
        self.name, self.itemsize = name, dtype.itemsize
        self.context.numpy = numpy_loops(dtype)
        self.context.product.size = sizeof(rt_product)
        self.context.product.terms, self.context.product.accumulate = terms, accumulate
        self.arrange(axes)
        self.tiles = None if self.suits_blas() else tiles
        self.estimate_work()
        self.cut()
        self.place_targets()
        self.describe_product()

    cdef int arrange(self, list axes) except -1:
        """Merge the axes of each role, give the best of each to the product loop, and keep the rest."""
        cdef list group, outer = [], groups = [[], [], [], []]
        cdef int64_t size, a, b, c
        cdef bint empty = False
        for axis in axes:
            size, a, b, c = axis
            if size == 1:
                continue
            if a % self.itemsize or b % self.itemsize or c % self.itemsize:
                raise ValueError(f"{self.name}: the strides {axis[1:]} are not whole elements")
            empty = empty or size == 0
            groups[K if c == 0 else M if b == 0 else N if a == 0 else BATCH].append(axis)
        if empty:
            groups[K] = [(0, 0, 0, 0)]
        for group in groups:
            if len(group) > 1:
                group = merge_axes(sorted(group, key=span, reverse=True))
            # A batch axis may be any that is not summed, so it is chosen last, among all that remain.
            if self.rank == BATCH:
                group += [axis for axis in outer if axis[3]]
                outer = [axis for axis in outer if not axis[3]]
            self.append(take_best(group, self.itemsize))
            outer += group
        for axis in sorted(outer, key=span):
            self.append(axis)
        return 0

    cdef int append(self, tuple axis) except -1:
        if self.rank == MAX_AXES:
            raise ValueError(f"{self.name}: a contraction has at most {MAX_AXES - OUTER} axes")
        self.axes[self.rank] = Axis(axis[0], axis[1], axis[2], axis[3], axis[3], axis[0], 1)
        self.rank += 1
        return 0

    cdef bint suits_blas(self) noexcept:
        """Wide tiles keep up with BLAS until its packing pays; narrow ones only on small products."""
        cdef int64_t side = min(self.axes[M].size, self.axes[N].size, self.axes[K].size)
        if not has_wide_tiles:
            return side >= 32
        return side > 1000 and self.context.product.terms == 1 and not self.context.product.accumulate

    cdef void estimate_work(self) noexcept:
        cdef double m = self.axes[M].size, n = self.axes[N].size, k = self.axes[K].size
        cdef double products = self.context.product.terms
        cdef int i
        self.output_bytes = self.itemsize
        for i in range(self.rank):
            if i >= BATCH:
                products *= self.axes[i].size
            if self.axes[i].c:
                self.output_bytes *= self.axes[i].size
        cdef double arithmetic = m * n * k * (0.16 if self.context.numpy.has_blas else 8)
        cdef double overhead = 50 if self.tiles is not None else 1000
        cdef double each = (arithmetic + m * k + k * n + m * n) * max(self.itemsize // 4, 1) + overhead
        self.work = <int64_t>min(products * each, 1e18)

    cdef void cut(self) noexcept:
        """Halve the parts for as long as they stay worth a thread's while."""
        cdef Axis* axis
        cdef int i
        cdef int64_t grain
        self.parts = self.partials = 1
        # A huge product gets more parts, because Ctrl-C is noticed only between them.
        while self.parts < max(MAX_PARTS, self.work // 1_000_000_000) and self.work >= self.parts * PART_WORK:
            i = self.axis_to_cut()
            if i < 0:
                break
            axis = &self.axes[i]
            # Whole vectors and whole tiles, where there is room for them.
            grain = 1 if i >= BATCH and axis.piece < 128 else 64 if axis.piece >= 128 else 16
            axis.piece = (axis.piece + 2 * grain - 1) // (2 * grain) * grain
            axis.pieces = (axis.size + axis.piece - 1) // axis.piece
            self.parts = self.partials = 1
            for i in range(self.rank):
                self.parts *= self.axes[i].pieces
                if not self.axes[i].c:
                    self.partials *= self.axes[i].pieces

    cdef int axis_to_cut(self) noexcept:
        """The axis whose halving repeats the least work, or -1."""
        cdef int i, best = -1
        cdef int64_t piece, score, best_score = 0, summed = 1
        cdef bint coarse = self.tiles is None and self.context.numpy.has_blas and self.parts >= MIN_BLAS_PARTS
        for i in range(self.rank):
            if not self.axes[i].c:
                summed *= self.axes[i].piece
        cdef bint may_cut_sum = (
            summed >= 2 * MIN_SUMMED_PIECE and 2 * self.partials * self.output_bytes <= MAX_PARTIAL_BYTES
        )
        for i in range(self.rank):
            piece = self.axes[i].piece
            if piece < (2 if i >= BATCH else 2 * MIN_BLAS_PIECE if coarse else 32):
                continue
            if self.axes[i].c:
                score = piece << (20 if i >= BATCH else 8)
            elif may_cut_sum:
                score = (summed if i >= BATCH else piece) << 6
            else:
                continue
            if self.is_streamed(i):
                if self.parts > 1 and piece * self.itemsize < 2 * MIN_STREAM_BYTES:
                    continue
                score >>= 6
            if score > best_score:
                best, best_score = i, score
        return best

    cdef bint is_streamed(self, int i) noexcept:
        """Whether the work waits on memory, which it reads in long runs along this axis."""
        cdef Axis* axis = &self.axes[i]
        cdef bint flat = self.axes[M].size < THIN, narrow = self.axes[N].size < THIN
        return (
            narrow and axis.a == self.itemsize or flat and axis.b == self.itemsize
            or self.axes[K].size < THIN and axis.c == self.itemsize
        )

    cdef void place_targets(self) noexcept:
        """Lay partial sums out densely, with the same one of m and n innermost as in C."""
        cdef int64_t stride = self.itemsize
        cdef bint transposed = llabs(self.axes[M].c) < llabs(self.axes[N].c)
        cdef Axis* axis
        cdef int i
        if self.partials > 1:
            for i in range(self.rank):
                axis = &self.axes[i if i >= K or transposed else M + N - i]
                if axis.c:
                    axis.target = stride
                    stride *= axis.size

    cdef void describe_product(self) noexcept:
        cdef rt_product* p = &self.context.product
        cdef Axis* axes = self.axes
        cdef int term
        p.m, p.n, p.k = axes[M].piece, axes[N].piece, axes[K].piece
        p.a_m, p.a_k = axes[M].a // self.itemsize, axes[K].a // self.itemsize
        p.b_k, p.b_n = axes[K].b // self.itemsize, axes[N].b // self.itemsize
        p.c_m, p.c_n = axes[M].target // self.itemsize, axes[N].target // self.itemsize
        for term in range(p.terms):
            self.batch_strides[2 * term], self.batch_strides[2 * term + 1] = axes[BATCH].a, axes[BATCH].b
        self.batch_strides[2 * p.terms] = axes[BATCH].target
        if self.tiles is not None:
            self.function, self.loop_workspace = self.tiles.function, RT_PRODUCT_WORKSPACE
        else:
            self.function, self.loop_workspace = numpy_product, numpy_workspace(&self.context)
            self.uses_blas = self.context.numpy.has_blas and <double>p.m * p.n * p.k >= THREADED_BLAS
        self.workspace = self.loop_workspace + (self.partials * self.output_bytes if self.partials > 1 else 0)

    cdef int run(self, char** data, char* workspace) noexcept nogil:
        cdef char* output = data[2 * self.context.product.terms]
        cdef Job job = Job(<void*>self, data, output)
        cdef int64_t part
        cdef int status
        if self.partials > 1:
            job.target = workspace + self.loop_workspace
        for part in range(self.parts):
            status = (part and interruption()) or self.run_part(&job, part, workspace)
            if status:
                return status
        if self.partials > 1:
            self.add_partials(job.target, output)
        return 0

    cdef int run_threaded(self, char** data) noexcept nogil:
        cdef char* output = data[2 * self.context.product.terms]
        cdef Job job = Job(<void*>self, data, output)
        if self.partials > 1:
            job.target = <char*>malloc(self.partials * self.output_bytes)
            if job.target == NULL:
                return RT_NO_MEMORY
        cdef int status = parallel(run_part, &job, self.parts, self.loop_workspace)
        if self.partials > 1:
            if not status:
                self.add_partials(job.target, output)
            free(job.target)
        return status

    cdef int run_part(self, Job* job, int64_t part, char* workspace) noexcept nogil:
        cdef int64_t sizes[MAX_AXES]
        cdef int64_t index, start, a = 0, b = 0, c = 0, partial = 0
        cdef ProductContext context = self.context
        cdef Axis* axis
        cdef int i
        for i in range(self.rank):
            axis = &self.axes[i]
            sizes[i] = axis.size
            if axis.pieces > 1:
                index, part = part % axis.pieces, part // axis.pieces
                start = index * axis.piece
                sizes[i] = min(axis.piece, axis.size - start)
                a, b, c = a + start * axis.a, b + start * axis.b, c + start * axis.target
                if not axis.c:
                    partial = partial * axis.pieces + index
        context.product.m, context.product.n, context.product.k = sizes[M], sizes[N], sizes[K]
        context.product.workspace = workspace
        return self.walk(
            job, &context, sizes, self.rank - 1, a, b, job.target + partial * self.output_bytes + c,
            context.product.accumulate != 0 and self.partials == 1,
        )

    cdef int walk(
        self, Job* job, ProductContext* context, const int64_t* sizes, int level,
        int64_t a, int64_t b, char* c, bint accumulate,
    ) noexcept nogil:
        """Loop over the outer axes up to `level`, with the operands at offsets `a` and `b`."""
        cdef char* data[2 * MAX_TERMS + 1]
        cdef Axis* axis = &self.axes[level]
        cdef int64_t i
        cdef int status
        if level < OUTER:
            for i in range(context.product.terms):
                data[2 * i], data[2 * i + 1] = job.data[2 * i] + a, job.data[2 * i + 1] + b
            data[2 * context.product.terms] = c
            context.product.accumulate = accumulate
            return self.function(data, sizes[BATCH], self.batch_strides, context)
        for i in range(sizes[level]):
            status = self.walk(
                job, context, sizes, level - 1, a + i * axis.a, b + i * axis.b, c + i * axis.target,
                accumulate or i > 0 and not axis.c,
            )
            if status:
                return status
        return 0

    cdef void add_partials(self, char* partials, char* output) noexcept nogil:
        cdef int64_t half, count = self.partials
        while count > 1:
            half = count // 2
            count -= half
            deposit(
                self.context.numpy, partials, self.itemsize, partials + count * self.output_bytes,
                self.itemsize, half * self.output_bytes // self.itemsize, True,
            )
        self.write_total(self.rank - 1, partials, output)

    cdef void write_total(self, int level, char* total, char* output) noexcept nogil:
        cdef Axis* axis = &self.axes[level]
        cdef int64_t i
        if level == N:
            for i in range(self.axes[M].size):
                deposit(
                    self.context.numpy, output + i * self.axes[M].c, axis.c, total + i * self.axes[M].target,
                    axis.target, axis.size, self.context.product.accumulate,
                )
        else:
            for i in range(axis.size if axis.c else 1):
                self.write_total(level - 1, total + i * axis.target, output + i * axis.c)


cdef class WithOnes(Step):
    """A contraction whose second operand is all ones, so that data = {A, C}."""

    cdef Step product
    cdef Array one

    def __init__(self, Step product, DType dtype):
        self.product, self.one, self.name = product, from_scalar(1, dtype), product.name
        self.work, self.workspace, self.uses_blas = product.work, product.workspace, product.uses_blas

    cdef int run(self, char** data, char* workspace) noexcept nogil:
        cdef char* operands[3]
        operands[:] = [data[0], self.one.data, data[1]]
        return self.product.run(operands, workspace)

    cdef int run_threaded(self, char** data) noexcept nogil:
        cdef char* operands[3]
        operands[:] = [data[0], self.one.data, data[1]]
        return self.product.run_threaded(operands)


cdef int run_part(void* job, int64_t part, char* workspace) noexcept nogil:
    return (<Contraction>(<Job*>job).step).run_part(<Job*>job, part, workspace)


def span(tuple axis):
    """Orders axes so that those which can merge are neighbours."""
    return llabs(axis[1]) + llabs(axis[2]) + llabs(axis[3])


cdef tuple take_best(list group, int64_t itemsize):
    """Remove and return the axis that makes the best inner loop: a long one, and contiguous if possible."""
    cdef Py_ssize_t i, best = 0
    cdef int64_t size, a, b, c, score, best_score = 0
    if not group:
        return (1, 0, 0, 0)
    for i in range(len(group)):
        size, a, b, c = group[i]
        score = size + (16 * size if size >= 8 and itemsize in (a, b, c) else 0)
        if score > best_score:
            best, best_score = i, score
    return group.pop(best)

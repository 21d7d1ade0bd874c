# The arithmetic of fourier.pyx. A point is two vectors, the real and the imaginary part, and each
# lane belongs to a line of its own. Tables hold complex numbers as NumPy does.

from libc.stdint cimport int64_t

from runtime.plugin.vector cimport add, clear, fma, itemsize, multiply, negate, splat, subtract, vector

cdef enum:
    LARGEST_RADIX = 127

cdef struct Passes:
    int64_t size
    const int64_t* radices  # up to a 0
    char* roots  # the powers of the `size`-th root of 1
    int64_t inverse


cdef inline void look_up(vector* point, char* table, int64_t index) noexcept nogil:
    splat(&point[0], table + 2 * index * itemsize(point))
    splat(&point[1], table + (2 * index + 1) * itemsize(point))


cdef inline void assign(vector* out, vector* a) noexcept nogil:
    out[0], out[1] = a[0], a[1]


cdef inline void times(vector* out, vector* a, vector* b) noexcept nogil:
    cdef vector re, im
    multiply(&re, &a[1], &b[1])
    negate(&re)
    fma(&re, &a[0], &b[0])
    multiply(&im, &a[0], &b[1])
    fma(&im, &a[1], &b[0])
    out[0], out[1] = re, im


cdef inline void plus_minus(vector* total, vector* difference, vector* a, vector* b) noexcept nogil:
    """a + b and a - b. The results lie elsewhere than a and b."""
    cdef int part
    for part in range(2):
        add(&total[part], &a[part], &b[part])
        subtract(&difference[part], &a[part], &b[part])


cdef inline void plus_minus_i(vector* total, vector* difference, vector* a, vector* b) noexcept nogil:
    """a + i b and a - i b."""
    subtract(&total[0], &a[0], &b[1])
    add(&total[1], &a[1], &b[0])
    add(&difference[0], &a[0], &b[1])
    subtract(&difference[1], &a[1], &b[0])


cdef inline void emit(vector* target, vector* point, char* roots, int64_t power) noexcept nogil:
    cdef vector root[2]
    if power:
        look_up(&root[0], roots, power)
        times(target, point, &root[0])
    else:
        assign(target, point)


# A butterfly transforms points of x that are `apart` vectors apart, multiplies the k-th result by
# the root to the power k * `power`, and puts it at y + k * `step`.

cdef inline void butterfly_2(
    vector* x, int64_t apart, vector* y, int64_t step, const Passes* p, int64_t power
) noexcept nogil:
    cdef vector total[2]
    cdef vector difference[2]
    plus_minus(&total[0], &difference[0], x, x + apart)
    assign(y, &total[0])
    emit(y + step, &difference[0], p.roots, power)


cdef inline void butterfly_4(
    vector* x, int64_t apart, vector* y, int64_t step, const Passes* p, int64_t power
) noexcept nogil:
    cdef vector half[4][2]
    cdef vector full[4][2]
    cdef int64_t up = 1 if p.inverse else 3
    plus_minus(&half[0][0], &half[1][0], x, x + 2 * apart)
    plus_minus(&half[2][0], &half[3][0], x + apart, x + 3 * apart)
    plus_minus(&full[0][0], &full[2][0], &half[0][0], &half[2][0])
    plus_minus_i(&full[1][0], &full[3][0], &half[1][0], &half[3][0])
    assign(y, &full[0][0])
    emit(y + up * step, &full[1][0], p.roots, up * power)
    emit(y + 2 * step, &full[2][0], p.roots, 2 * power)
    emit(y + (4 - up) * step, &full[3][0], p.roots, (4 - up) * power)


cdef inline void butterfly_odd(
    vector* x, int64_t apart, vector* y, int64_t step, const Passes* p, int64_t power, int radix,
    vector* pairs,
) noexcept nogil:
    """The points j and radix - j share a cosine and a sine, as do the results k and radix - k."""
    cdef vector even[2]
    cdef vector odd[2]
    cdef vector root[2]
    cdef vector results[2][2]
    cdef int j, k, part, turn, half = radix // 2
    assign(&even[0], x)
    for j in range(half):
        plus_minus(pairs + 4 * j, pairs + 4 * j + 2, x + (j + 1) * apart, x + (radix - 1 - j) * apart)
        for part in range(2):
            add(&even[part], &even[part], &pairs[4 * j + part])
    assign(y, &even[0])
    for k in range(1, half + 1):
        assign(&even[0], x)
        clear(&odd[0])
        clear(&odd[1])
        turn = 0
        for j in range(half):
            turn = turn + k if turn + k < radix else turn + k - radix
            look_up(&root[0], p.roots, turn * (apart // 2))
            for part in range(2):
                fma(&even[part], &root[0], &pairs[4 * j + part])
                fma(&odd[part], &root[1], &pairs[4 * j + 2 + part])
        plus_minus_i(&results[0][0], &results[1][0], &even[0], &odd[0])
        emit(y + k * step, &results[0][0], p.roots, k * power)
        emit(y + (radix - k) * step, &results[1][0], p.roots, (radix - k) * power)


cdef inline void run_pass(
    vector* x, vector* y, Passes p, int64_t done, int radix, vector* pairs
) noexcept nogil:
    """One pass of Stockham's FFT, after those whose radices multiply to `done`."""
    cdef int64_t _, power = 0, count = p.size // radix
    while power < count:
        for _ in range(done):
            if radix == 2:
                butterfly_2(x, 2 * count, y, 2 * done, &p, power)
            elif radix == 4:
                butterfly_4(x, 2 * count, y, 2 * done, &p, power)
            else:
                butterfly_odd(x, 2 * count, y, 2 * done, &p, power, radix, pairs)
            x, y = x + 2, y + 2
        y += 2 * done * (radix - 1)
        power += done


cdef inline void run_passes(vector** buffers, const Passes* p) noexcept nogil:
    """Transform the first of two buffers. They trade places so that the first holds the result."""
    cdef vector few[8]
    cdef vector many[2 * LARGEST_RADIX]
    cdef const int64_t* radix = p.radices
    cdef int64_t done = 1
    while radix[0]:
        # With a constant radix, the loops unroll and the points stay in registers.
        if radix[0] == 2:
            run_pass(buffers[0], buffers[1], p[0], done, 2, &few[0])
        elif radix[0] == 3:
            run_pass(buffers[0], buffers[1], p[0], done, 3, &few[0])
        elif radix[0] == 4:
            run_pass(buffers[0], buffers[1], p[0], done, 4, &few[0])
        elif radix[0] == 5:
            run_pass(buffers[0], buffers[1], p[0], done, 5, &few[0])
        else:
            run_pass(buffers[0], buffers[1], p[0], done, radix[0], &many[0])
        buffers[0], buffers[1] = buffers[1], buffers[0]
        done *= radix[0]
        radix += 1


cdef inline void modulate(vector* out, vector* x, int64_t step, char* table, int64_t count) noexcept nogil:
    """Multiply the points 0, step, 2 step... of x by those of a table."""
    cdef vector factor[2]
    cdef int64_t k
    for k in range(count):
        look_up(&factor[0], table, k)
        times(out + 2 * k, x + 2 * k * step, &factor[0])


cdef inline void untangle(vector* z, int64_t half, char* turns, bint to_reals) noexcept nogil:
    """Between the half + 1 frequencies of a real line, and those of its neighbours paired as points.

    The results are doubled.
    """
    cdef vector total[2]
    cdef vector difference[2]
    cdef vector other[2]
    cdef int64_t k
    # The first and the last frequency are real.
    add(&total[0], &z[0], &z[2 * half if to_reals else 1])
    subtract(&total[1], &z[0], &z[2 * half if to_reals else 1])
    if to_reals:
        assign(z, &total[0])
    else:
        for k in range(2):
            add(&z[2 * half * k], &total[k], &total[k])
            clear(&z[2 * half * k + 1])
    for k in range(1, half // 2 + 1):
        assign(&other[0], z + 2 * (half - k))
        negate(&other[1])
        plus_minus(&total[0], &difference[0], z + 2 * k, &other[0])
        look_up(&other[0], turns, k)
        times(&difference[0], &difference[0], &other[0])
        plus_minus(z + 2 * k, &other[0], &total[0], &difference[0])
        z[2 * (half - k)] = other[0]
        clear(&total[1])
        subtract(&z[2 * (half - k) + 1], &total[1], &other[1])  # unlike a negation, this makes no -0


cdef inline void mirror(vector* z, int64_t size) noexcept nogil:
    """Complete the spectrum of a real line."""
    cdef int64_t k
    for k in range(1, (size + 1) // 2):
        assign(z + 2 * (size - k), z + 2 * k)
        negate(&z[2 * (size - k) + 1])

# cython: wraparound=False
"""Routines that sort and search many lines, around NumPy's vectorised functions for one line.

All sorting is of integers: a value's bits, or for a stable argsort its key above its position. They
are distributed by their leading bits until a group fits NumPy's sorting network.
"""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, INT64_MAX, INT64_MIN, int32_t, int64_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset

include "variants.pxi"

ctypedef int (*sorter)(void* values, cnp.npy_intp count, void* array) noexcept nogil
ctypedef int (*finder)(void* values, cnp.npy_intp count, cnp.npy_intp* place, void* array) noexcept nogil

cdef extern from * nogil:
    """VARIANTS(sort)"""
    void* sort_variants[3]
    int leading_zeros "__builtin_clzll"(uint64_t)

cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyArray_ArrFuncs:
        void* sort[1]
        void* argmax
        void* argmin
    PyArray_ArrFuncs* PyDataType_GetArrFuncs(cnp.dtype)

cnp.import_array()

cdef enum:
    FAILED = 1
    SHORT = 8
    BATCH = 16
    NETWORK = 256  # the most that NumPy sorts in registers
    MOST_BITS = 11
    MOST_RANKS = 32
    FEW = 6
    TOGETHER = 8

ctypedef fused Word:
    int32_t
    int64_t

ctypedef fused Number:
    float
    double
    int32_t
    int64_t

# The input is (lines, size), and the result (lines, count): sorted values or their `places`, either
# the first or those at `ranks`. `sorters` are NumPy's sorts for int32 and int64.
cdef struct Lines:
    int64_t sorters[2]
    int64_t itemsize, floating, lines, size, count, places, descending, ranked
    int64_t ranks[MOST_RANKS]

cdef struct Run:
    int64_t start, count


def numpy_function(cnp.dtype dtype not None, str name):
    """The address of "sort", "argmax" or "argmin" in the public table of a dtype's functions, or 0."""
    cdef PyArray_ArrFuncs* table = PyDataType_GetArrFuncs(dtype)
    return <int64_t>(table.sort[0] if name == "sort" else table.argmax if name == "argmax" else table.argmin)


cdef inline Word key_at(const Word* x, int64_t place, Lines* n) noexcept nogil:
    """An integer that orders as the number with these bits does. Both zeros get one, and all NaNs one."""
    cdef Word largest = <Word>(INT32_MAX if Word is int32_t else INT64_MAX)
    cdef Word infinity = <Word>(0x7F800000 if Word is int32_t else 0x7FF0000000000000LL)
    cdef Word bits = x[place], magnitude = bits & largest, sign = bits >> (8 * sizeof(Word) - 1)
    cdef Word key = largest if magnitude > infinity else (magnitude ^ sign) - sign
    return ((key & <Word>-n.floating) | (bits & <Word>(n.floating - 1))) ^ <Word>-n.descending


cdef inline void by_ranks(const Word* x, char* result, Lines* n, int64_t size) noexcept nogil:
    """Each element of a short line goes to the place that counting finds for it, without a branch."""
    cdef Word keys[SHORT]
    cdef int64_t places[SHORT]
    cdef int64_t i, j, rank
    for i in range(size):
        keys[i] = key_at(x, i, n)
    for i in range(size):
        rank = 0
        for j in range(i):
            rank += keys[j] <= keys[i]
        for j in range(i + 1, size):
            rank += keys[j] < keys[i]
        places[rank] = i
    for i in range(n.count):
        j = places[n.ranks[i] if n.ranked else i]
        if n.places:
            (<int64_t*>result)[i] = j
        else:
            (<Word*>result)[i] = x[j]


cdef inline int bit_length(uint64_t value) noexcept nogil:
    return 64 - leading_zeros(value | 1)


cdef inline bint is_wanted(Run run, Lines* n) noexcept nogil:
    cdef int64_t i
    cdef bint wanted = not n.ranked
    for i in range(n.ranked):
        wanted |= <uint64_t>(n.ranks[i] - run.start) < <uint64_t>run.count
    return wanted and run.count > 1


cdef inline int64_t distribute(Word* words, Run run, Word* spare, Run* pending, Lines* n) noexcept nogil:
    """Groups a run by the leading bits that differ. Small groups are sorted, and the others `pending`."""
    cdef int64_t ends[1 << MOST_BITS]
    cdef int64_t i, bucket, total = 0, done = 0, found = 0
    cdef Word low = words[run.start], high = low
    cdef Run group
    words += run.start
    for i in range(run.count):
        spare[i], low, high = words[i], min(low, words[i]), max(high, words[i])
    if low == high:
        return 0
    cdef int shift = max(0, bit_length(<uint64_t>high - low) - min(bit_length(run.count) - 4, MOST_BITS))
    cdef int64_t buckets = ((<uint64_t>high - low) >> shift) + 1
    memset(ends, 0, buckets * sizeof(int64_t))
    for i in range(run.count):
        ends[(<uint64_t>spare[i] - low) >> shift] += 1
    for bucket in range(buckets):
        ends[bucket], total = total, total + ends[bucket]
    for i in range(run.count):
        bucket = (<uint64_t>spare[i] - low) >> shift
        words[ends[bucket]] = spare[i]
        ends[bucket] += 1
    for bucket in range(buckets):
        # Neighbours are sorted together while they fit, since a call costs more than a few words do.
        if bucket + 1 < buckets and ends[bucket + 1] - done <= NETWORK // 2:
            continue
        group = Run(run.start + done, ends[bucket] - done)
        if is_wanted(group, n) and group.count > NETWORK:
            pending[found] = group
            found += 1
        elif is_wanted(group, n):
            (<sorter>n.sorters[Word is int64_t])(words + done, group.count, NULL)
        done = ends[bucket]
    return found


cdef inline void sort_words(Word* words, int64_t count, Lines* n) noexcept nogil:
    cdef int64_t waiting = 1, most = count // NETWORK
    cdef Run* pending = <Run*>malloc(most * sizeof(Run) + count * sizeof(Word)) if count > NETWORK else NULL
    if pending == NULL:
        if count > 1:
            (<sorter>n.sorters[Word is int64_t])(words, count, NULL)
        return
    pending[0] = Run(0, count)
    while waiting:
        waiting -= 1
        waiting += distribute(words, pending[waiting], <Word*>(pending + most), pending + waiting, n)
    free(pending)


cdef inline void sort_values(const Word* x, Word* result, int64_t count, Lines* n) noexcept nogil:
    """A float's word keeps all its bits. It is turned so far that the NaNs of both signs come last."""
    cdef Word magnitude = <Word>((1ULL << 8 * sizeof(Word) - 1) - 1) if n.floating else 0
    cdef Word turn = <Word>((1LL << (23 if Word is int32_t else 52)) - 1) if n.floating else 0
    cdef Word word
    cdef int64_t i
    for i in range(count):
        result[i] = (x[i] ^ (magnitude if x[i] < 0 else 0)) - turn
    sort_words(result, count, n)
    for i in range(count):
        word = result[i] + turn
        result[i] = word ^ (magnitude if word < 0 else 0)


cdef inline void sort_places(
    const Word* x, int64_t* words, int64_t count, Lines* n, bint leading
) noexcept nogil:
    """Sorts the positions in `words`. If they are the `leading` ones, they need not be there yet."""
    cdef int64_t i, j, start, place, tied = 0, low = INT64_MAX, high = INT64_MIN
    cdef int bits = bit_length(n.size - 1)
    cdef int64_t positions = (1LL << bits) - 1
    for i in range(count):
        place = i if leading else words[i]
        low, high = min(low, <int64_t>key_at(x, place, n)), max(high, <int64_t>key_at(x, place, n))
    cdef int dropped = max(0, bit_length(<uint64_t>high - low) + bits - 63)
    for i in range(count):
        place = i if leading else words[i]
        words[i] = (<uint64_t>key_at(x, place, n) - low) >> dropped << bits | place
    sort_words(words, count, n)
    # Where keys did not fit, those that now look equal are sorted again, by their low bits.
    for i in range(1, count if dropped else 0):
        tied |= words[i] ^ words[i - 1] <= positions
    i = 1 if tied else count
    while i < count:
        start = i - 1
        while i < count and words[i] ^ words[start] <= positions:
            i += 1
        if i - start > 1:
            for j in range(start, i):
                place = words[j] & positions
                words[j] = ((key_at(x, place, n) - low) & ((1LL << dropped) - 1)) << bits | place
            (<sorter>n.sorters[1])(words + start, i - start, NULL)
        i += 1
    for i in range(count):
        words[i] &= positions


cdef inline void pick_places(
    const Word* x, int64_t* words, int64_t count, Lines* n, bint leading
) noexcept nogil:
    """As `sort_places`, for the first few of at most `NETWORK`, by two passes in vectors for each."""
    cdef Word keys[NETWORK + BATCH]
    cdef Word places[NETWORK + BATCH]
    cdef Word key, place, taken = <Word>(INT32_MAX if Word is int32_t else INT64_MAX)
    cdef int64_t i, rank, padded = (count + BATCH - 1) // BATCH * BATCH
    for i in range(BATCH):
        keys[padded - BATCH + i] = places[padded - BATCH + i] = taken
    for i in range(count):
        place = <Word>(i if leading else words[i])
        keys[i], places[i] = key_at(x, i if leading else place, n), place
    place = taken
    for rank in range(n.count):
        key = taken
        for i in range(padded):
            keys[i] = taken if places[i] == place else keys[i]
            places[i] = taken if places[i] == place else places[i]
            key = min(key, keys[i])
        place = taken
        for i in range(padded):
            place = min(place, places[i] | (taken & -<Word>(keys[i] != key)))
        words[rank] = place


cdef inline void settle(const Word* x, int64_t* words, int64_t count, Lines* n, bint leading) noexcept nogil:
    if n.count <= FEW:
        pick_places(x, words, count, n, leading)
    else:
        sort_places(x, words, count, n, leading)


cdef inline void first_places(const Word* x, int64_t* words, int64_t room, Lines* n) noexcept nogil:
    """Collects what beats the last of the first `count` so far, and settles whenever `room` runs out."""
    cdef int64_t i, stop, held = n.count, start = room
    cdef Word bar, beaten
    settle(x, words, start, n, True)
    bar = key_at(x, words[n.count - 1], n)
    while start < n.size:
        stop, beaten = min(start + 2 * BATCH, n.size), 0
        for i in range(2 * BATCH):
            beaten |= key_at(x + stop - 2 * BATCH, i, n) < bar
        for i in range(start, stop if beaten else start):
            words[held] = i
            held += key_at(x, i, n) < bar
        if held > min(room - 2 * BATCH, 2 * n.count + 4) or (stop == n.size and held > n.count):
            settle(x, words, held, n, False)
            held, bar = n.count, key_at(x, words[n.count - 1], n)
        start = stop


cdef inline int64_t place_of(const Word* x, const Word* ordered, int64_t rank, Lines* n) noexcept nogil:
    """Where the value at `rank` of the `ordered` ones came from, had the sort been stable."""
    cdef Word key = key_at(ordered, rank, n)
    cdef int64_t i, equal, start = 0
    for i in range(n.size):
        rank -= key_at(x, i, n) < key
    while start + NETWORK <= n.size:
        equal = 0
        for i in range(NETWORK):
            equal += key_at(x + start, i, n) == key
        if equal > rank:
            break
        start, rank = start + NETWORK, rank - equal
    while rank >= 0:
        start, rank = start + 1, rank - (key_at(x, start, n) == key)
    return start - 1


cdef inline int sort_lines(
    const Word* x, char* results, Lines* n, int64_t first, int64_t last
) noexcept nogil:
    cdef int64_t i, line, size = n.size, room = size if n.ranked else min(size, max(2 * n.count, NETWORK))
    cdef int64_t* words = NULL
    cdef char* result
    if size > SHORT and (n.ranked or n.count < size):
        words = <int64_t*>malloc(room * sizeof(int64_t))
        if words == NULL:
            return FAILED
    for line in range(first, last):
        result = results + line * n.count * (8 if n.places else sizeof(Word))
        if size == 3:
            by_ranks(x + line * 3, result, n, 3)
        elif size == 4:
            by_ranks(x + line * 4, result, n, 4)
        elif size <= SHORT:
            by_ranks(x + line * size, result, n, size)
        elif n.places and not n.ranked:
            first_places(x + line * size, words if words else <int64_t*>result, room, n)
            for i in range(n.count if words else 0):
                (<int64_t*>result)[i] = words[i]
        else:
            sort_values(x + line * size, <Word*>words if words else <Word*>result, size, n)
            for i in range(n.ranked):
                if n.places:
                    (<int64_t*>result)[i] = place_of(x + line * size, <Word*>words, n.ranks[i], n)
                else:
                    (<Word*>result)[i] = (<Word*>words)[n.ranks[i]]
    free(words)
    return 0


cdef inline int sort_share(const Word* x, char* result, Lines n, int64_t part, int64_t parts) noexcept nogil:
    """Of one long line, each part sorts a range of keys, which a sample makes about equally full."""
    cdef Word sample[NETWORK]
    cdef int64_t i, start = 0, stop = 0, held
    cdef bint last = part + 1 == parts
    for i in range(NETWORK):
        sample[i] = key_at(x, n.size * i // NETWORK, &n)
    (<sorter>n.sorters[Word is int64_t])(sample, NETWORK, NULL)
    cdef Word key, low = sample[NETWORK * part // parts], high = sample[NETWORK * (part + 1) // parts - last]
    for i in range(n.size):
        start += (key_at(x, i, &n) < low) & (part > 0)
        stop += (key_at(x, i, &n) < high) | last
    i, held = 0, start
    while held < stop:
        if n.places:
            (<int64_t*>result)[held] = i
        else:
            (<Word*>result)[held] = x[i]
        key, i = key_at(x, i, &n), i + 1
        held += ((key >= low) | (part == 0)) & ((key < high) | last)
    if n.places:
        sort_places(x, <int64_t*>result + start, stop - start, &n, False)
    else:
        sort_values(<Word*>result + start, <Word*>result + start, stop - start, &n)
    return 0


cdef inline int sort_part(const Word* x, char* result, Lines n, int64_t part, int64_t parts) noexcept nogil:
    if n.lines == 1 < parts and n.count == n.size and not n.ranked:
        return sort_share(x, result, n, part, parts)
    return sort_lines(x, result, &n, n.lines * part // parts, n.lines * (part + 1) // parts)


cdef int sort "sort"(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    cdef Lines n = (<Lines*>sizes)[0]
    if n.itemsize == 4:
        return sort_part(<int32_t*>data[0], data[1], n, part, parts)
    return sort_part(<int64_t*>data[0], data[1], n, part, parts)


cdef int find(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    """`sizes` holds NumPy's argmax or argmin, and the lines' number, length and stride in bytes."""
    cdef int64_t line
    for line in range(sizes[1] * part // parts, sizes[1] * (part + 1) // parts):
        (<finder>sizes[0])(data[0] + line * sizes[3], sizes[2], <cnp.npy_intp*>data[1] + line, NULL)
    return 0


cdef inline void bisect(
    const Number* line, int64_t size, const Number* values, int64_t* places, int64_t count, bint right
) noexcept nogil:
    """Halves the ranges of several values in step, so that no load waits for a branch or for another."""
    cdef int64_t found[TOGETHER]
    cdef int64_t i, half
    for i in range(count):
        found[i] = 0
    while size:
        half, size = (size + 1) // 2, size // 2
        for i in range(count):
            found[i] += half & -<int64_t>(
                line[found[i] + half - 1] <= values[i] if right else line[found[i] + half - 1] < values[i]
            )
    for i in range(count):
        places[i] = found[i]


cdef inline void search_lines(
    const Number* lines, char** data, const int64_t* sizes, int64_t first, int64_t last
) noexcept nogil:
    cdef int64_t i, stop, size = sizes[2], count = sizes[3]
    cdef const Number* values = <Number*>data[1]
    cdef int64_t* places = <int64_t*>data[2]
    cdef const Number* line
    cdef Number infinity
    while first < last:
        line, stop = lines + first // count * size, min(last, first - first % count + count)
        i = first
        while i < stop:
            if i + TOGETHER > stop:
                bisect(line, size, values + i, places + i, stop - i, sizes[4])
            elif sizes[4]:
                bisect(line, size, values + i, places + i, TOGETHER, True)
            else:
                bisect(line, size, values + i, places + i, TOGETHER, False)
            i += TOGETHER
        if Number is float or Number is double:
            for i in range(first, stop):
                if values[i] != values[i]:  # NaNs are sorted last
                    infinity, places[i] = INFINITY, size
                    if not sizes[4]:
                        bisect(line, size, &infinity, places + i, 1, True)
        first = stop


cdef int search(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    """`sizes` holds the type's letter, the lines' number and length, the values for each, and the side."""
    cdef int64_t first = sizes[1] * sizes[3] * part // parts, last = sizes[1] * sizes[3] * (part + 1) // parts
    if sizes[0] == c"f":
        search_lines(<float*>data[0], data, sizes, first, last)
    elif sizes[0] == c"d":
        search_lines(<double*>data[0], data, sizes, first, last)
    elif sizes[0] == c"i":
        search_lines(<int32_t*>data[0], data, sizes, first, last)
    else:
        search_lines(<int64_t*>data[0], data, sizes, first, last)
    return 0


cdef int isin(char** data, const int64_t* sizes, int64_t part, int64_t parts) noexcept nogil:
    """`sizes` holds the numbers of int64 values and members. It declines members that lie far apart."""
    cdef const int64_t* values = <int64_t*>data[0]
    cdef const int64_t* members = <int64_t*>data[1]
    cdef int64_t i, low = members[0], high = low
    for i in range(sizes[1]):
        low, high = min(low, members[i]), max(high, members[i])
    cdef uint64_t span = <uint64_t>high - low
    cdef char* table = <char*>calloc(span + 2, 1) if span < <uint64_t>(4 * (sizes[0] + sizes[1])) else NULL
    if table == NULL:
        return FAILED
    cdef char* found = data[2]
    for i in range(sizes[1]):
        table[members[i] - low] = True
    for i in range(sizes[0] * part // parts, sizes[0] * (part + 1) // parts):
        found[i] = table[min(<uint64_t>values[i] - low, span + 1)]
    free(table)
    return 0


LONGEST_RANKS = MOST_RANKS
ROUTINES = {
    "sort": widest(sort_variants),
    "search": PyCapsule_New(<void*>search, NULL, NULL),
    "isin": PyCapsule_New(<void*>isin, NULL, NULL),
    "find": PyCapsule_New(<void*>find, NULL, NULL),
}

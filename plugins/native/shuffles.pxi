# Rearranging the lanes of several vectors.

from runtime.plugin.vector cimport lanes, unzip, vector

cdef enum:
    MOST_LANES = 16


cdef inline void unzip_all(vector* rows, int count) noexcept nogil:
    """Move the even elements of `count` vectors to the first half, and the odd ones to the second."""
    cdef vector old[MOST_LANES]
    cdef int i
    for i in range(count):
        old[i] = rows[i]
    for i in range(count // 2):
        unzip(&rows[i], &rows[count // 2 + i], &old[2 * i], &old[2 * i + 1])


cdef inline void unzip_by_lanes(vector* rows, int count) noexcept nogil:
    """Bring together the elements that share a lane: this transposes a square, and zips a pair."""
    unzip_all(rows, count)
    if lanes(rows) > 2:
        unzip_all(rows, count)
    if lanes(rows) > 4:
        unzip_all(rows, count)
    if lanes(rows) > 8:
        unzip_all(rows, count)

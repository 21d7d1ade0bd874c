# Comparing numbers as integers, which needs no branch and no special case for NaN.

from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t

ctypedef fused Word:
    int32_t
    int64_t


cdef inline Word key_of(Word bits, bint floating, Word flip) noexcept nogil:
    """An integer that orders as the number with these bits does, or with `flip` -1 as its negative.

    Both zeros get one key, and all NaNs the largest.
    """
    cdef Word largest = <Word>(INT32_MAX if Word is int32_t else INT64_MAX)
    cdef Word infinity = <Word>(0x7F800000 if Word is int32_t else 0x7FF0000000000000LL)
    cdef Word magnitude = bits & largest, sign = (bits ^ flip) >> (8 * sizeof(Word) - 1)
    cdef Word key = largest if magnitude > infinity else (magnitude ^ sign) - sign
    return (key & -<Word>floating) | ((bits ^ flip) & (<Word>floating - 1))

cpdef bint all_hold(list guards) except -1

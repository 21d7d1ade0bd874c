cdef enum:
    ADD, SUB, MUL, TRUEDIV, FLOORDIV, MOD, POW, MATMUL, AND, OR, XOR, LSHIFT, RSHIFT
    NEG, POS, ABS, INVERT, GETITEM, SETITEM, ASTYPE, STACK
    LT, LE, EQ, NE, GT, GE  # in CPython's order


cdef class Operation:
    cdef object call(self, tuple args, dict attrs)
    cdef object call_reusing(self, tuple args, dict attrs)


cdef list operators


cdef inline object call_operator(int slot, tuple args, bint reusing):
    """With `reusing`, the result may be written over the first operand, as in `Op.reusing`."""
    function = operators[slot]
    if not isinstance(function, Operation):
        return function(*args)
    if reusing:
        return (<Operation>function).call_reusing(args, None)
    return (<Operation>function).call(args, None)

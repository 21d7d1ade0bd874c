from libc.stdint cimport int16_t, int32_t, uint8_t

cdef enum:
    MAX_OPERANDS = 256
    MAX_OPERATIONS = 512

# An opcode is an action plus the source of its other argument. The action's result goes to `top`.
cdef enum:
    LOAD = 0
    PUSH = 1  # held = top, then load
    ADD = 2
    MULTIPLY = 3
    # Each of these differs from its reverse in the lowest bit.
    SUBTRACT = 4
    SUBTRACT_FROM = 5
    DIVIDE = 6
    DIVIDE_INTO = 7

cdef enum:
    MEMORY = 0
    SCALAR = 8
    HELD = 16

# These take no source.
cdef enum:
    STORE = 24
    NEGATE = 25
    SQUARE = 26
    STOP = 27

cdef struct Instruction:
    uint8_t opcode
    signed char advances  # all ones if the slot moves with the elements; 0 for scalars and temporaries
    int16_t slot  # the loop's operands come first, then the temporaries

cdef struct Header:
    # Instructions follow it, up to a STOP.
    int32_t operands
    int32_t temporaries


cdef bytes encode(object scalar, object operations, object outputs)

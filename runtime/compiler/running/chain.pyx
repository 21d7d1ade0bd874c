"""A run of arithmetic as one loop, interpreted on several vectors at a time.

The machine has two accumulators, `top` and `held`, that live in vector registers. Each instruction
works on all their vectors, which hides the cost of decoding it. Every operation rounds on its own,
so the results are the bits that separate loops would give.
"""

from libc.stdint cimport int64_t, uintptr_t

from ...core.dtypes cimport DType
from ...core.loop cimport Loop
from ...core.vector cimport (
    add, clear, divide, itemsize, load, load_first, multiply, negate, rt_f32x4, rt_f32x8, rt_f32x16,
    rt_f64x2, rt_f64x4, rt_f64x8, splat, store, store_first, subtract, vector,
)
from .chain_code cimport (
    ADD, DIVIDE, DIVIDE_INTO, HELD, LOAD, MAX_OPERANDS, MAX_OPERATIONS, MEMORY, MULTIPLY, NEGATE, PUSH,
    SCALAR, SQUARE, STORE, SUBTRACT, SUBTRACT_FROM, Header, Instruction, encode,
)

from ...core.loop import NativeLibrary

cdef extern from *:
    """
    RT_VECTOR_KERNELS(chain, "f->f", "d->d")
    """

cdef enum:
    WIDTH = 8  # vectors in an accumulator, at most
    TEMPORARY_BYTES = MAX_OPERATIONS * 64  # room for any chain at a width of one vector

cdef dict loops = {loop.outputs[0]: loop for loop in NativeLibrary(__name__).chain}


def merge_arithmetic(DType dtype, scalar, operations, outputs):
    """One loop that does all `operations` and writes the values in `outputs`.

    Values are numbered: first the inputs, then one per operation. An operation is ("neg", i), or
    (sign, i, j) with a sign from "+-*/". Input i has stride 0 if scalar[i]. The other operands are
    contiguous, and no output overlaps an input.
    """
    if dtype not in loops:
        raise TypeError(f"arithmetic is merged for float32 and float64, not {dtype}")
    cdef Loop loop = (<Loop>loops[dtype]).with_context(encode(scalar, operations, outputs))
    loop.inputs, loop.outputs = (dtype,) * len(scalar), (dtype,) * len(outputs)
    loop.cost = 1 + len(operations) // 2
    return loop


cdef inline char* address(const Instruction* code, char** slots, int64_t offset) noexcept nogil:
    return slots[code.slot] + (offset & code.advances)


# `source`, `action` and `width` are constants after inlining, and so is whether `part` is 0.
# Otherwise `part` is the number of lanes in use, in a pass over one vector.

cdef inline void apply(
    vector* top, vector* held, int source, int action, char* place, int width, int part
) noexcept nogil:
    cdef vector other
    cdef int i
    if source == SCALAR:
        splat(&other, place)
    for i in range(width):
        if source == HELD:
            other = held[i]
        elif source == MEMORY and part:
            load_first(&other, place, part)
        elif source == MEMORY:
            load(&other, place + i * sizeof(vector))
        if action == LOAD:
            top[i] = other
        elif action == PUSH:
            held[i], top[i] = top[i], other
        elif action == ADD:
            add(&top[i], &top[i], &other)
        elif action == MULTIPLY:
            multiply(&top[i], &top[i], &other)
        elif action == SUBTRACT:
            subtract(&top[i], &top[i], &other)
        elif action == SUBTRACT_FROM:
            subtract(&top[i], &other, &top[i])
        elif action == DIVIDE:
            divide(&top[i], &top[i], &other)
        else:
            divide(&top[i], &other, &top[i])


cdef inline void run_pass(
    vector* top, vector* held, const Instruction* code, char** slots, int64_t offset, int width, int part
) noexcept nogil:
    cdef int i, opcode
    cdef char* place
    while True:
        opcode, place = code.opcode, address(code, slots, offset)
        code += 1
        # The C compiler makes one jump table of this.
        if opcode == STORE:
            for i in range(width):
                if part:
                    store_first(&top[i], place, part)
                else:
                    store(&top[i], place + i * sizeof(vector))
        elif opcode == NEGATE:
            for i in range(width):
                negate(&top[i])
        elif opcode == SQUARE:
            for i in range(width):
                multiply(&top[i], &top[i], &top[i])
        elif opcode == MEMORY + LOAD:
            apply(top, held, MEMORY, LOAD, place, width, part)
        elif opcode == MEMORY + PUSH:
            apply(top, held, MEMORY, PUSH, place, width, part)
        elif opcode == MEMORY + ADD:
            apply(top, held, MEMORY, ADD, place, width, part)
        elif opcode == MEMORY + MULTIPLY:
            apply(top, held, MEMORY, MULTIPLY, place, width, part)
        elif opcode == MEMORY + SUBTRACT:
            apply(top, held, MEMORY, SUBTRACT, place, width, part)
        elif opcode == MEMORY + SUBTRACT_FROM:
            apply(top, held, MEMORY, SUBTRACT_FROM, place, width, part)
        elif opcode == MEMORY + DIVIDE:
            apply(top, held, MEMORY, DIVIDE, place, width, part)
        elif opcode == MEMORY + DIVIDE_INTO:
            apply(top, held, MEMORY, DIVIDE_INTO, place, width, part)
        elif opcode == SCALAR + LOAD:
            apply(top, held, SCALAR, LOAD, place, width, part)
        elif opcode == SCALAR + PUSH:
            apply(top, held, SCALAR, PUSH, place, width, part)
        elif opcode == SCALAR + ADD:
            apply(top, held, SCALAR, ADD, place, width, part)
        elif opcode == SCALAR + MULTIPLY:
            apply(top, held, SCALAR, MULTIPLY, place, width, part)
        elif opcode == SCALAR + SUBTRACT:
            apply(top, held, SCALAR, SUBTRACT, place, width, part)
        elif opcode == SCALAR + SUBTRACT_FROM:
            apply(top, held, SCALAR, SUBTRACT_FROM, place, width, part)
        elif opcode == SCALAR + DIVIDE:
            apply(top, held, SCALAR, DIVIDE, place, width, part)
        elif opcode == SCALAR + DIVIDE_INTO:
            apply(top, held, SCALAR, DIVIDE_INTO, place, width, part)
        elif opcode == HELD + ADD:
            apply(top, held, HELD, ADD, place, width, part)
        elif opcode == HELD + MULTIPLY:
            apply(top, held, HELD, MULTIPLY, place, width, part)
        elif opcode == HELD + SUBTRACT:
            apply(top, held, HELD, SUBTRACT, place, width, part)
        elif opcode == HELD + SUBTRACT_FROM:
            apply(top, held, HELD, SUBTRACT_FROM, place, width, part)
        elif opcode == HELD + DIVIDE:
            apply(top, held, HELD, DIVIDE, place, width, part)
        elif opcode == HELD + DIVIDE_INTO:
            apply(top, held, HELD, DIVIDE_INTO, place, width, part)
        else:
            return
        # Derivatives are mostly sums of products, and these branches are cheaper than the table.
        while code.opcode == MEMORY + MULTIPLY:
            apply(top, held, MEMORY, MULTIPLY, address(code, slots, offset), width, part)
            code += 1
        if code.opcode == HELD + ADD:
            apply(top, held, HELD, ADD, NULL, width, part)
            code += 1


cdef inline void run_passes(
    vector* tag, const Instruction* code, char** slots, int64_t start, int64_t end, int width, bint partial
) noexcept nogil:
    """Cover the bytes from `start` to `end`. A whole last pass backs up over elements already done."""
    cdef vector top[WIDTH]
    cdef vector held[WIDTH]
    cdef int64_t step = width * sizeof(vector)
    cdef int i
    for i in range(width):
        clear(&top[i])
        clear(&held[i])
    while start < end:
        if partial:
            run_pass(&top[0], &held[0], code, slots, start, 1, min(end - start, step) // itemsize(tag))
        else:
            run_pass(&top[0], &held[0], code, slots, min(start, end - step), width, 0)
        start += step


cdef int chain "chain"(
    vector* tag, char** data, int64_t count, const int64_t* strides, void* context
) noexcept nogil:
    cdef const Header* header = <Header*>context
    cdef const Instruction* code = <Instruction*>(header + 1)
    cdef char* slots[MAX_OPERANDS + MAX_OPERATIONS]
    cdef char memory[TEMPORARY_BYTES + 63]
    cdef char* temporaries = &memory[0] + (-<uintptr_t>&memory[0] & 63)
    # With 16 registers, two accumulators of 6 leave a few to work with.
    cdef int i, width = WIDTH if sizeof(vector) == 64 else 6
    cdef int64_t single = sizeof(vector), wide = width * single, narrow = wide // 2
    cdef int64_t done = 0, end = count * itemsize(tag)
    cdef int64_t room = TEMPORARY_BYTES // max(header.temporaries, 1)
    cdef int64_t step = wide if wide <= min(room, end) else narrow if narrow <= min(room, end) else single
    for i in range(header.operands):
        slots[i] = data[i]
    for i in range(header.temporaries):
        slots[header.operands + i] = temporaries + i * step
    if step == wide:
        done = end if end % wide > narrow else end - end % wide
        run_passes(tag, code, slots, 0, done, width, False)
    if step >= narrow:
        run_passes(tag, code, slots, done, end, width // 2, False)
    else:
        run_passes(tag, code, slots, 0, end, 1, True)
    return 0


cdef inline void specialise() noexcept:
    """Cython emits only the specialisations that it sees in use, and these are called from C."""
    <void>chain[rt_f32x4]
    <void>chain[rt_f64x2]
    <void>chain[rt_f32x8]
    <void>chain[rt_f64x4]
    <void>chain[rt_f32x16]
    <void>chain[rt_f64x8]

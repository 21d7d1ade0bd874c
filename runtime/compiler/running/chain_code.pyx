"""Turns a graph of arithmetic into the instructions that chain.pyx runs.

Values that are outputs or have several readers are stored, which cuts the graph into trees. Each
tree is computed in two accumulators in Sethi and Ullman's order: the harder branch first.
"""

cimport cython

cdef enum:
    NONE = -1
    MAX_VALUES = MAX_OPERANDS + MAX_OPERATIONS

cdef struct Value:
    int action  # for an operation; a unary one has no `right`
    int left, right
    int readers  # that are still to come
    int need  # accumulators to compute it; 0 for an input, or once it is stored
    int source, slot  # where an input or a stored value is
    int first_output  # with `next_output`, a linked list of the outputs that it fills

cdef dict ACTIONS = {"+": ADD, "-": SUBTRACT, "*": MULTIPLY, "/": DIVIDE, "neg": NEGATE}


cdef inline int reverse(int action) noexcept:
    """The action with its arguments exchanged."""
    return action ^ 1 if action >= SUBTRACT else action


@cython.final
cdef class Encoder:
    cdef Value values[MAX_VALUES]
    cdef int next_output[MAX_OPERANDS]
    # An operation takes at most a load, itself and a store; an output at most a load and a store.
    cdef Instruction code[3 * MAX_OPERATIONS + 2 * MAX_OPERANDS + 1]
    cdef int free_slots[MAX_OPERATIONS]
    cdef int inputs, count, length, free_count
    cdef int in_top  # the stored value that `top` still holds, or NONE
    cdef Header header

    cdef int read_graph(self, scalar, operations, outputs) except -1:
        cdef int i, action, left, right
        self.inputs = len(scalar)
        self.header.operands = self.inputs + len(outputs)
        if self.header.operands > MAX_OPERANDS or len(operations) > MAX_OPERATIONS:
            raise ValueError(
                f"a chain takes up to {MAX_OPERANDS} operands and {MAX_OPERATIONS} operations; "
                f"got {self.header.operands} and {len(operations)}"
            )
        for i in range(self.inputs):
            self.values[i] = Value(LOAD, NONE, NONE, 0, 0, SCALAR if scalar[i] else MEMORY, i, NONE)
        self.count = self.inputs
        for operation in operations:
            action = ACTIONS[operation[0]]
            left = self.checked(operation[1])
            right = NONE if action == NEGATE else self.checked(operation[2])
            if action == MULTIPLY and left == right:
                action, right = SQUARE, NONE
            self.values[self.count] = Value(action, left, right, 0, 0, MEMORY, NONE, NONE)
            self.count += 1
        for i in range(self.header.operands - self.inputs):
            left = self.checked(outputs[i])
            self.next_output[i], self.values[left].first_output = self.values[left].first_output, i
        return 0

    cdef int checked(self, int index) except -1:
        if not 0 <= index < self.count:
            raise ValueError(f"a chain refers to value {index}, where only {self.count} are defined")
        return index

    cdef void count_readers(self) noexcept:
        """Walking backwards leaves out the readers that are themselves dead."""
        cdef Value* value
        cdef int i
        for i in range(self.count - 1, self.inputs - 1, -1):
            value = &self.values[i]
            if value.readers or value.first_output != NONE:
                self.values[value.left].readers += 1
                if value.right != NONE:
                    self.values[value.right].readers += 1

    cdef void emit_trees(self) noexcept:
        cdef Value* value
        cdef int i, left, right
        self.in_top = NONE
        for i in range(self.count):
            value = &self.values[i]
            if i >= self.inputs:
                left = self.values[value.left].need
                right = self.values[value.right].need if value.right != NONE else 0
                value.need = left + 1 if left == right else max(left, right)
            if value.first_output != NONE or value.need and value.readers > 1:
                self.compute(i, LOAD)
                self.store(i)
        self.emit(STOP, 0)

    cdef void compute(self, int index, int start) noexcept:
        """Leave a value in `top`. Its first instruction is `start`: LOAD, or PUSH to keep the old one."""
        cdef Value* value = &self.values[index]
        cdef int first = value.left, second = value.right, action = value.action
        if not value.need:
            self.read(start, index)
            return
        if second != NONE and self.urgency(second) > self.urgency(first):
            first, second, action = second, first, reverse(action)
        self.compute(first, start)
        if second == NONE:
            self.emit(action, 0)
        elif self.values[second].need == 0:
            self.read(action, second)
        elif self.values[second].need == 1:
            self.compute(second, PUSH)
            self.emit(HELD + reverse(action), 0)
        else:
            self.store(first)
            self.compute(second, LOAD)
            self.read(reverse(action), first)
        self.in_top = NONE

    cdef int urgency(self, int index) noexcept:
        """Between equal needs, start with what needs no load."""
        return 2 * self.values[index].need + (index == self.in_top)

    cdef void read(self, int action, int index) noexcept:
        cdef Value* value = &self.values[index]
        if index != self.in_top or action != LOAD:
            self.emit(value.source + action, value.slot)
        self.in_top = index if action == LOAD else NONE
        value.readers -= 1
        if value.readers == 0 and value.slot >= self.header.operands:
            self.free_slots[self.free_count] = value.slot
            self.free_count += 1

    cdef void store(self, int index) noexcept:
        """Write `top` to the value's outputs, or else to a temporary."""
        cdef Value* value = &self.values[index]
        cdef int output = value.first_output
        if output == NONE:
            value.slot = self.take_temporary()
            self.emit(STORE, value.slot)
        while output != NONE:
            value.source, value.slot = MEMORY, self.inputs + output
            self.emit(STORE, value.slot)
            output = self.next_output[output]
        value.need, self.in_top = 0, index

    cdef int take_temporary(self) noexcept:
        if self.free_count:
            self.free_count -= 1
            return self.free_slots[self.free_count]
        self.header.temporaries += 1
        return self.header.operands + self.header.temporaries - 1

    cdef void emit(self, int opcode, int slot) noexcept:
        cdef bint advances = slot < self.header.operands and not SCALAR <= opcode < HELD
        self.code[self.length] = Instruction(opcode, -advances, slot)
        self.length += 1


cdef bytes encode(object scalar, object operations, object outputs):
    """A Header and its instructions."""
    cdef Encoder encoder = Encoder.__new__(Encoder)
    encoder.read_graph(scalar, operations, outputs)
    encoder.count_readers()
    encoder.emit_trees()
    cdef bytes header = (<char*>&encoder.header)[:sizeof(Header)]
    return header + (<char*>encoder.code)[:encoder.length * sizeof(Instruction)]

from .graph cimport Node
from .op cimport Record

cdef unsigned long long needed_values(Record op, tuple args) except? 1
cdef object record(Record op, tuple args, tuple arrays, dict attrs, object result)
cdef object record_traced(Record op, tuple tensors, dict attrs, tuple specs, object expansion)
cpdef tuple outputs_of(Node call)

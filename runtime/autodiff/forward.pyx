"""The forward sweep."""

from ..core.graph cimport APPLY, PICK, Node, ancestors
from ..core.tensor cimport Tensor
from .rules cimport check_integers, operands_of, push

from ..core.graph import deriving


cpdef list path_to(outputs, oldest):
    """The nodes from `oldest` on through which a derivative may reach `outputs`, inputs first."""
    cdef Tensor output
    return ancestors([output.node for output in outputs if output.node is not None], oldest, True)


cpdef object tangent_of(Node node, tuple tangents):
    """A node's tangent from those of its inputs, of which at least one is present."""
    cdef Py_ssize_t i
    if node.kind != APPLY:
        return tangents[0][node.index] if node.kind == PICK else tangents[0]
    for i in range(len(tangents)):
        if tangents[i] is not None:
            check_integers(node.op, <Node>node.inputs[i], node)
    return push(node.op, node.attrs, operands_of(node), tangents)


def push_forward(outputs, dict seeds):
    """The tangent of each output, from the tangents of some nodes. None is a true zero."""
    cdef Node node
    cdef Tensor output
    cdef tuple tangents
    cdef dict known = {node: seed for node, seed in seeds.items() if seed is not None}
    cdef list order = path_to(outputs, min([node.serial for node in seeds], default=0))
    cdef list wanted = [output.node for output in outputs]
    cdef dict last_user = {source: node for node in order for source in node.inputs}
    last_user.update(dict.fromkeys(wanted))
    with deriving():
        for node in order:
            tangents = tuple([known.get(source) for source in node.inputs])
            if node in seeds or all([tangent is None for tangent in tangents]):
                continue
            known[node] = tangent_of(node, tangents)
            for source in node.inputs:
                if last_user[source] is node:
                    known.pop(source, None)
    return [known.get(node) for node in wanted]

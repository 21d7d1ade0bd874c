"""One call of a function from fresh leaves, which every differentiating transform starts with."""

from ..core cimport dtypes
from ..core.convert cimport as_tensor
from ..core.graph cimport Scope
from ..core.tensor cimport Tensor, alias, snapshot
from .arithmetic cimport Cotangent, cotangent, filled_like

from ..core import trees
from ..plugin.registry import ops
from .forward import push_forward
from .leaves import check_exact, fresh_leaf, matching, or_zeros, released, results_of
from .reverse import sweep


cdef class Recording:
    """`f(*primals)`, kept so that derivatives can be pushed or pulled through it.

    `inputs` and `outputs` are the leaves of the two pytrees; `aux` is empty or holds one item.
    """

    cdef readonly str name
    cdef readonly list inputs, outputs
    cdef readonly tuple aux
    # The structure of a tuple of tensors, or of one tensor, is only worked out if it is asked for.
    cdef object known_input_tree, known_output_tree

    def __init__(self, str name, f, primals, bint has_aux=False, bint allow_int=False):
        self.name, self.inputs, values = name, [], tuple(primals)
        if not all([type(value) is Tensor for value in values]):
            values, self.known_input_tree = trees.tree_flatten(values)
        with Scope() as scope:
            for value in values:
                self.inputs.append(self.leaf_for(value, scope, allow_int))
            result = f(*self.like_inputs([snapshot(x) for x in self.inputs]))
            if has_aux and not (isinstance(result, (tuple, list)) and len(result) == 2):
                raise TypeError(f"{name}: with has_aux, the function must return (result, aux)")
            result, aux = result if has_aux else (result, None)
            values = [result]
            if type(result) is not Tensor:
                values, self.known_output_tree = trees.tree_flatten(result)
            self.outputs = results_of(values, name)
            if not allow_int:
                check_exact(self.inputs, self.outputs, name)
            self.within(scope)
        self.aux = (trees.tree_map(released, aux),) if has_aux else ()

    cdef Tensor leaf_for(self, value, Scope scope, bint allow_int):
        cdef Tensor x
        try:
            x = as_tensor(value)
            return alias(x) if allow_int and x.spec().dtype.category < dtypes.REAL else fresh_leaf(x, scope)
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}") from None

    cpdef within(self, Scope scope):
        """For a walk that must itself be recorded."""

    @property
    def input_tree(self):
        if self.known_input_tree is None:
            return trees.tree_structure(tuple(self.inputs))
        return self.known_input_tree

    @property
    def output_tree(self):
        return trees.tree_structure(0) if self.known_output_tree is None else self.known_output_tree

    cpdef tuple like_inputs(self, list leaves):
        return tuple(leaves) if self.known_input_tree is None else self.known_input_tree.unflatten(leaves)

    cpdef object like_outputs(self, list leaves):
        return leaves[0] if self.known_output_tree is None else self.known_output_tree.unflatten(leaves)

    def value(self):
        return self.like_outputs([released(output) for output in self.outputs])

    def check_holomorphic(self):
        for x in self.inputs + self.outputs:
            if x.dtype.kind != "c":
                raise TypeError(
                    f"{self.name}: with holomorphic=True, inputs and outputs must be complex; got {x.dtype}"
                )

    def given(self, tree, list values, structure, str what):
        """A user's tangents or cotangents, one per value; None stands for absent."""
        what = f"{self.name}: a {what}"
        try:
            leaves = leaves_up_to(structure, tree)
        except ValueError as error:
            raise ValueError(f"{what} must have the structure of its value: {error}") from None
        return [None if x is None else matching(x, y, what) for x, y in zip(leaves, values)]

    def push(self, tangents):
        """The tangent of each output, from that of each input."""
        found = push_forward(self.outputs, dict(zip([(<Tensor>x).node for x in self.inputs], tangents)))
        return [or_zeros(tangent, output) for tangent, output in zip(found, self.outputs)]

    cpdef list pull(self, cotangents, bint free=False):
        """The cotangent of each input, from that of each output."""
        cdef list roots = [], seeds = [], found
        cdef Tensor output
        for i, output in enumerate(self.outputs):
            if cotangents[i] is not None and output.node is not None:
                roots.append(output.node)
                seeds.append(cotangent(cotangents[i], None, True))
        found = sweep(roots, seeds, [(<Tensor>x).node for x in self.inputs], False, free)
        return [
            or_zeros((<Cotangent>found[i]).applied() if found[i] else None, self.inputs[i])
            for i in range(len(found))
        ]

    def gradients(self, bint holomorphic):
        """The gradient of the only output by each primal. It frees the recording."""
        if self.known_output_tree is not None and not (self.outputs and self.known_output_tree.is_leaf()):
            raise TypeError(f"{self.name}: the function must return one scalar, got {self.output_tree}")
        cdef Tensor y = self.outputs[0]
        if holomorphic:
            self.check_holomorphic()
        if y.spec().shape or (y.spec().dtype.kind in "bc" and not holomorphic):
            raise TypeError(
                f"{self.name}: the function must return a real scalar, got shape {y.shape} of {y.dtype}; "
                "sum it, or use vjp or jacobian"
            )
        cdef list found = self.pull([filled_like(y, 1)], True)
        return self.like_inputs([ops.conj(g) for g in found] if holomorphic else found)


cdef list leaves_up_to(structure, tree):
    """What `tree` has at each leaf of `structure`. One None may stand for a whole branch."""
    if tree is None or structure.is_leaf():
        return [tree] * structure.num_leaves
    branches = zip(structure.children(), structure.one_level().flatten_up_to(tree))
    return [leaf for child, branch in branches for leaf in leaves_up_to(child, branch)]


def split_arguments(str name, f, argnums, tuple args, dict kwargs):
    """`f` as a function of the arguments at `argnums` alone, and those arguments."""
    if not isinstance(argnums, (int, tuple, list, range)):
        raise TypeError(f"{name}: argnums must be an int or a tuple of ints, got {argnums!r:.60}")
    cdef list chosen = [argnums] if isinstance(argnums, int) else list(argnums)
    for i in chosen:
        if not -len(args) <= i < len(args):
            raise TypeError(f"{name}: argnums is {argnums}, but got {len(args)} positional argument(s)")
    if len(chosen) > 1 and len({i % len(args) for i in chosen}) < len(chosen):
        raise ValueError(f"{name}: argnums {argnums} names an argument twice")
    if len(chosen) == len(args) == 1 and not kwargs:
        return f, args

    def partial(*values):
        merged = list(args)
        for position, value in zip(chosen, values):
            merged[position] = value
        return f(*merged, **kwargs)

    return partial, [args[i] for i in chosen]

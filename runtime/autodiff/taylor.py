"""Taylor mode, for every op, from its first-order rule.

The k-th derivative of y along a curve is the (k-1)-th of y', and a rule gives y' as a graph of
ordinary ops. So the walk recurses into what the rules emit, one order lower each time. Equal nodes
share their series: tanh's rule names its slope, whose rule names tanh, and there the recursion
closes. Order k therefore costs about k**2.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import comb
from typing import Any

from ..core.graph import Node, NodeKind, Scope, deriving
from ..core.tensor import Tensor, contents, handle
from ..plugin.registry import ops
from ..plugin.rules import Partials, Selected, Transposes
from .arithmetic import plus, scaled, total_of
from .forward import path_to, tangent_of
from .leaves import fresh_leaf, node_behind, or_zeros
from .recording import Recording
from .rules import check_integers, operands_of, partial_of
from .transforms import Function
from .twins import content

MOST_ORDERS = 32
# Where each derivative of a function is a new op, the recursion closes only in their expansions.
# From this order on, that saves more than the ops' own rules do.
EXPANDING_ORDER = 5


class Series:
    """The derivatives of each node along one curve, computed on demand. None is a true zero."""

    def __init__(self, scope: Scope, leaves: dict[Node, list[Any]], order: int) -> None:
        self.scope, self.expands = scope, order >= EXPANDING_ORDER
        self.terms: dict[Node, list[Any]] = leaves
        self.first: dict[Node, Any] = {}  # a node's first derivative, partials or expansion
        self.shifted: dict[Node, Node] = {}  # a stand-in for x', and x
        self.twins: dict[Node, Node] = {}
        self.by_content: dict[Any, Node] = {}
        self.varying: dict[Node, bool] = {x: terms[0] is not None for x, terms in leaves.items()}

    def varies(self, node: Node | None) -> bool:
        if node is None or node.serial < self.scope.serial or not node.live:
            return False
        if node not in self.varying:
            self.varying[node] = any(self.varies(source) for source in node.inputs)
        return self.varying[node]

    def twin(self, node: Node) -> Node:
        """The first node that was seen to compute the same as this one."""
        if node not in self.twins:
            if node in self.shifted:
                key: Any = ("shifted", self.twin(self.shifted[node]))
            else:
                key = content(node, self.twin) if self.varies(node) or not node.inputs else node
            self.twins[node] = self.by_content.setdefault(key, node)
        return self.twins[node]

    def term(self, node: Node | None, order: int) -> Any:
        if node is None or not self.varies(node):
            return None
        if node in self.shifted:
            return self.term(self.shifted[node], order + 1)
        node = self.twin(node)
        terms = self.terms.setdefault(node, [])
        while len(terms) < order:
            terms.append(self.compute(node, len(terms) + 1))
        return terms[order - 1]

    def of(self, value: Any, order: int) -> Any:
        """A derivative of a tensor, a number or a tuple of them; order 0 is the value."""
        if not order:
            return value
        if isinstance(value, tuple):
            return tuple([self.of(item, order) for item in value])
        return self.term(contents(value)[1], order) if isinstance(value, Tensor) else None

    def compute(self, node: Node, order: int) -> Any:
        active = [i for i, source in enumerate(node.inputs) if self.term(source, 1) is not None]
        if not active:
            return None
        rules = node.op.rules if node.kind == NodeKind.APPLY else None
        if rules is None or (type(rules) is Transposes and rules.joint):
            terms = tuple([self.term(source, order) for source in node.inputs])
            return tangent_of(node, terms) if any(term is not None for term in terms) else None
        for i in active:
            check_integers(node.op, node.inputs[i], node)
        if node.shape is not None:
            if self.expands and type(rules) is Partials and node.op.function and node.op.arity == 1:
                if node not in self.first:
                    self.first[node] = node.op.function(handle(node.inputs[0]), **node.attrs or {})
                return self.of(self.first[node], order)
            if len(node.inputs) == 2 and (type(rules) is Transposes or node.op.arithmetic == "*"):
                a, b = map(handle, node.inputs)
                attrs = node.attrs or {}
                products = self.leibniz(lambda x, y: node.op(x, y, **attrs), a, b, order)
                return total_of(products, handle(node))
            if type(rules) is Partials:
                return self.by_partials(node, active, order)
        if node not in self.first:
            self.first[node] = tangent_of(node, tuple(map(self.stand_in, node.inputs)))
        return self.of(self.first[node], order - 1)

    def leibniz(
        self, product: Callable[[Any, Any], Any], a: Any, b: Any, order: int, shift: int = 0
    ) -> list[Any]:
        """The terms of a derivative of a product: of `a`, differentiated `shift` times, and `b`."""
        terms = []
        for j in range(order + 1):
            left = self.of(a, order - j + shift)
            right = None if left is None else self.of(b, j)
            term = None if right is None else product(left, right)
            if term is not None:
                terms.append(scaled(term, comb(order, j)))
        return terms

    def by_partials(self, node: Node, active: list[int], order: int) -> Any:
        operands = operands_of(node)
        if node not in self.first:
            self.first[node] = {i: partial_of(node.op, node.attrs, operands, i) for i in active}
        terms = []
        for i, partial in self.first[node].items():
            total, selected = None, type(partial) is Selected
            slope = partial.value if selected else partial
            for term in self.leibniz(scaled, operands[i], slope, order - 1, shift=1):
                total = plus(total, term)
            if total is not None:
                terms.append(ops.where(partial.mask, total, 0) if selected else total)
        return total_of(terms, operands[-1])

    def stand_in(self, node: Node) -> Tensor | None:
        """x' as a leaf, whose series is that of x, shifted."""
        slope = self.term(node, 1)
        if slope is None:
            return None
        leaf = fresh_leaf(slope, self.scope)
        self.shifted[node_behind(leaf)] = node
        self.varying[node_behind(leaf)] = True
        return leaf


class _Jet(Recording):
    def __init__(self, f: Function, primals: Sequence[Any], series: Sequence[Any]) -> None:
        self.orders = list(zip(*series))
        super().__init__("jet", f, primals)

    def within(self, scope: Scope) -> None:
        given = [self.given(terms, self.inputs, self.input_tree, "term") for terms in self.orders]
        leaves = {}
        for x, *terms in zip(self.inputs, *given):
            # The walk takes a true zero to mean that all higher terms are zero too.
            last = max([k for k, term in enumerate(terms) if term is not None], default=0)
            terms[:last] = [or_zeros(term, x) for term in terms[:last]]
            leaves[node_behind(x)] = terms
        series = Series(scope, leaves, len(given))
        with deriving():
            for node in path_to(self.outputs, scope.serial):
                series.term(node, len(given))
        self.terms = [[series.of(y, k + 1) for k in range(len(given))] for y in self.outputs]


def jet(fun: Function, primals: Sequence[Any], series: Sequence[Sequence[Any]]) -> tuple[Any, Any]:
    """`fun(*primals)` and its derivatives of order 1 to k along a curve, in Taylor mode.

    `series` holds, for each primal, the curve's derivatives of order 1 to k; None is a true zero.
    The second result has the structure of the first, with a list of k tensors for each leaf.
    """
    are_sequences = all(isinstance(x, (tuple, list)) for x in (primals, series))
    if not are_sequences or len(primals) != len(series):
        raise TypeError("jet: primals and series must be tuples, with one entry per argument")
    if not all(isinstance(terms, (tuple, list)) for terms in series):
        raise TypeError("jet: each entry of series must be a list or tuple, with a term per order")
    lengths = {len(terms) for terms in series}
    if len(lengths) != 1 or not 1 <= max(lengths) <= MOST_ORDERS:
        raise ValueError(
            f"jet: all series must have one length, from 1 to {MOST_ORDERS}; got {sorted(lengths)}"
        )
    call = _Jet(fun, primals, series)
    terms = [[or_zeros(term, y) for term in row] for row, y in zip(call.terms, call.outputs)]
    return call.value(), call.like_outputs(terms)

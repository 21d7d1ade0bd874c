"""The record of an op, and what follows from it without data: dtypes and shapes."""

from .dtypes cimport DType, as_dtype, promote_types, promote_weak
from .layout cimport Spec, make_spec
from .operators cimport Operation

import inspect

from .kernels import Elementwise
from .shapes import broadcast_shapes
from .signatures import signature_of

# Called before an op refuses a dtype, since a plugin that is not loaded yet may have the kernel.
kernel_finders = []


cdef class Record(Operation):
    """All that is stated about one op. The constructors of `runtime.plugin` describe the fields."""

    def __init__(
        self, str name, str kind, *, kernel=None, function=None, shape=None, promote=None, otherwise=None,
        rules=None, checks=None, arithmetic=None, arity=None, defaults=None, dtypes=None, devices=None,
        bint differentiable=True, doc=None, module=None,
    ):
        self.name, self.kind = name, kind
        self.kernel, self.function, self.shape_rule = kernel, function, shape
        self.promote, self.otherwise, self.rules, self.checks = promote, otherwise, rules, checks
        self.arithmetic, self.arity, self.defaults, self.dtypes = arithmetic, arity, defaults, dtypes
        self.devices, self.differentiable, self.promotions = devices or {}, differentiable, {}
        vars(self).update(__name__=name, __qualname__=name, __doc__=doc, __module__=module)

    def __repr__(self):
        return f"<{self.kind} op {self.name}>"

    @property
    def __signature__(self):
        return signature_of(self)

    def __get__(self, instance, owner):
        # Like a built-in function, an op does not bind. But with this, `help` shows it as a function.
        return self

    @property
    def label(self):
        """The op and its plugin, for errors. Until it is registered, its module stands for that."""
        plugin = self.plugin or vars(self).get("__module__")
        if plugin in (None, "builtin", "__main__") or plugin.startswith("runtime_plugins."):
            return self.name
        return f"{self.name} (plugin {plugin})"

    def use_kernel(self, kernel, tuple dtypes):
        """Change to a kernel that takes more dtypes."""
        self.kernel, self.dtypes = kernel, dtypes
        self.promotions.clear()

    cpdef tuple input_dtypes(self, tuple given, tuple weak=None):
        """What the inputs are cast to. `weak` marks Python scalars, which adapt to the tensors."""
        key = (given, weak)
        dtypes = self.promotions.get(key)
        if dtypes is not None:
            return dtypes
        if self.arity is not None and len(given) != self.arity:
            raise TypeError(f"expected {self.arity} operand(s), got {len(given)}")
        dtypes = given if weak is None else adapted(given, weak)
        if self.promote is not None:
            dtypes = tuple([as_dtype(dtype) for dtype in self.promote(*dtypes)])
            if len(dtypes) != len(given):
                raise TypeError(f"`promote` must give a dtype for each of {given}, and gave {dtypes}")
        if self.otherwise is not None and any([dtype.kind == "c" for dtype in dtypes]):
            dtypes = ()
        else:
            dtypes = kernel_dtypes(self, dtypes)
        if len(given) <= 8:
            self.promotions[key] = dtypes
        return dtypes

    cdef object infer(self, tuple specs, dict attrs):
        """The specs of the outputs, as a tuple; None if only the data can tell."""
        if isinstance(self.kernel, Elementwise):
            shape = broadcast_shapes(*[(<Spec>spec).shape for spec in specs])
            dtypes, _ = self.kernel.select(tuple([(<Spec>spec).dtype for spec in specs]), attrs or {})
            return tuple([make_spec(shape, dtype) for dtype in dtypes])
        if self.shape_rule is None:
            return None
        try:
            result = self.shape_rule(*specs, **(attrs or {}))
        except TypeError:
            check_call(self.shape_rule, specs, attrs or {})
            raise
        result = as_tuple(result)
        if not result or not all([isinstance(spec, Spec) for spec in result]):
            raise TypeError(f"the shape rule of {self.label} must return Specs, and returned {result!r:.80}")
        return result

    cdef unsigned long long reads_for(self, Py_ssize_t position) except? 1:
        """The values that the rule for one input reads: a bit per input, and bit 63 for the output."""
        if self.reads is None:
            self.reads = self.rules.reads() or (0,)
        return self.reads[min(position, len(self.reads) - 1)]


cdef int check_call(object shape_rule, tuple specs, dict attrs) except -1:
    """Raise if a call does not suit the parameters of the shape rule, which are those of the op."""
    signature = inspect.signature(shape_rule)
    try:
        signature.bind(*specs, **attrs)
    except TypeError:
        raise TypeError(
            f"expected {', '.join(signature.parameters)} (operands by position, attributes by keyword), "
            f"got {len(specs)} operand(s) and the attributes {list(attrs)}"
        ) from None
    return 0


cdef tuple kernel_dtypes(Record op, tuple dtypes, bint search=True):
    try:
        if isinstance(op.kernel, Elementwise):
            return op.kernel.input_dtypes(dtypes)
        if op.dtypes is not None and dtypes and dtypes[0] not in op.dtypes:
            raise TypeError(f"{dtypes[0]} is not supported; expected one of {op.dtypes}")
        return dtypes
    except TypeError:
        if not search:
            raise
    for find in kernel_finders:
        find()
    return kernel_dtypes(op, dtypes, False)


cdef tuple adapted(tuple dtypes, tuple weak):
    """`dtypes`, with the common one in place of each Python scalar's."""
    cdef DType common = None, dtype
    for dtype, is_weak in zip(dtypes, weak):
        if not is_weak:
            common = dtype if common is None else promote_types(common, dtype)
    for dtype, is_weak in zip(dtypes, weak):
        if is_weak:
            common = dtype if common is None else promote_weak(common, dtype)
    return tuple([common if is_weak else dtype for dtype, is_weak in zip(dtypes, weak)])


cpdef tuple as_tuple(object results):
    """An op returns its one output as it is, and several in a tuple or list. This gives a tuple."""
    return tuple(results) if isinstance(results, (tuple, list)) else (results,)


cpdef object one_or_tuple(object results):
    """The inverse of `as_tuple`."""
    return results[0] if len(results) == 1 else tuple(results)

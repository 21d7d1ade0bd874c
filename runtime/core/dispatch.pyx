"""Calling an op: find its plan and run it, and add a node if anyone is recording."""

cimport cython
from cpython.ref cimport Py_INCREF, PyObject
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.math cimport INFINITY

from .array cimport Array, from_scalar
from .convert cimport as_operand
from .dtypes cimport DType, as_dtype, widened
from .graph cimport Node, Scope, State, current_scope, current_trace, is_open, reads_input, thread_state
from .holders cimport Py_REFCNT
from .layout cimport Layout, Spec, make_layout, make_spec
from .op cimport Record, as_tuple, one_or_tuple
from .plans cimport Plan, find_plan, remember_plan
from .recording cimport needed_values, record, record_traced
from .tensor cimport Tensor, alias, constant, new_tensor, node_of

from .devices import backend, common_device
from .errors import MISUSES, blame_call, name_error
from .kernels import Elementwise, Transfer, View
from .plans import ANY_ATTRS
from .tensor import placeholder
from .windows import GeneralPlan


@cython.final
cdef class Op(Record):
    """An op. Call it with its operands by position and its attributes by keyword."""

    def __call__(self, *args, **attrs):
        return self.dispatch(args, with_defaults(self, attrs), False)

    def reusing(self, *args, **attrs):
        """Call the op when the first operand is about to be dropped or given the result.

        If nothing else holds that operand's memory, the result may be written there.
        """
        return self.dispatch(args, with_defaults(self, attrs), True)

    cdef object call(self, tuple args, dict attrs):
        return self.dispatch(args, attrs, False)

    cdef object call_reusing(self, tuple args, dict attrs):
        return self.dispatch(args, attrs, True)

    cdef object dispatch(self, tuple args, dict attrs, bint reuse):
        cdef State* state = thread_state()
        cdef bint has_scalars = False, tracked = False, traced = state.trace != NULL
        cdef Node node
        if state.watcher != NULL:
            return (<object>state.watcher).call(self, args, attrs or {}, state.deriving)
        for arg in args:
            if type(arg) is Tensor:
                traced |= (<Tensor>arg).array is None
                node = (<Tensor>arg).node
                if node is not None:
                    tracked |= is_open(node.scope) or (is_open(node.tape) and not state.no_grad)
            elif type(arg) is float or type(arg) is int or type(arg) is bool or type(arg) is complex:
                has_scalars = True
            else:
                return self.dispatch(operands(self, args), attrs, reuse)
        if self.function is not None and self.rules is None:
            if self.kernel is None or tracked or (traced and not keeps_kernels()):
                return expand(self, args, attrs)
        if traced:
            return trace(self, args, attrs)

        tracked &= self.differentiable
        cdef Plan plan = find_plan(self, args, attrs)
        if plan is None:
            layouts = tuple([(<Tensor>x).array.layout if type(x) is Tensor else type(x) for x in args])
            plan = make_plan(self, layouts, attrs)
            remember_plan(plan, self, layouts, ANY_ATTRS if isinstance(plan, GeneralPlan) else attrs)
        if not plan.runnable or (tracked and plan.needs_casts):
            return with_casts(self, args, attrs, plan.dtypes)
        reuse = reuse and is_spare(args[0]) and not (tracked and reads_input(needed_values(self, args), 0))
        cdef tuple arrays = args
        try:
            if has_scalars or not plan.brief:
                arrays = arrays_for(args, plan.dtypes)
            result = plan.run_reusing(arrays, attrs) if reuse else plan.run(arrays, attrs)
        except (OverflowError, MemoryError) as error:
            if type(error) is OverflowError and compares_with_int(self, args, plan.dtypes, attrs):
                return self.dispatch(saturated(args), attrs, False)
            name_error(error, self.name)
            raise
        if tracked:
            return record(self, args, arrays, attrs, result)
        if type(result) is Array:
            return new_tensor(<Array>result, None)
        return tuple([new_tensor(array, None) for array in result])


cdef bint keeps_kernels() except -1:
    """Whether what is traced will only be run, as a script or a program, and not be transformed."""
    scope = current_scope()
    return scope is current_trace() and not scope.keeps_composites


cdef inline tuple arrays_for(tuple args, tuple dtypes):
    cdef tuple arrays = PyTuple_New(len(args))
    cdef Py_ssize_t i
    for i in range(len(args)):
        arg = args[i]
        array = (<Tensor>arg).array if type(arg) is Tensor else from_scalar(arg, <DType>dtypes[i])
        Py_INCREF(array)
        PyTuple_SET_ITEM(arrays, i, array)
    return arrays


cdef inline bint is_spare(object arg) noexcept:
    return (
        type(arg) is Tensor
        and Py_REFCNT(<PyObject*>(<Tensor>arg).array) == 1
        and (<Tensor>arg).array.owns_buffer()
    )


cdef bint compares_with_int(Op op, tuple args, tuple dtypes, dict attrs) except -1:
    if not isinstance(op.kernel, Elementwise) or [type(arg) for arg in args].count(int) != 1:
        return False
    return op.kernel.select(dtypes, attrs or {})[0][0].kind == "b"


cdef tuple saturated(tuple args):
    """For a comparison, a Python integer that is beyond the other operand's range is as good as infinite."""
    return tuple([(INFINITY if arg > 0 else -INFINITY) if type(arg) is int else arg for arg in args])


cdef inline dict with_defaults(Op op, dict attrs):
    """All attributes of a call, or None if it has none."""
    if op.defaults is None or not (attrs or op.defaults):
        return attrs or None
    cdef dict merged = op.defaults | attrs
    if len(merged) != len(op.defaults):
        unknown = ", ".join(sorted(set(attrs) - set(op.defaults)))
        raise TypeError(f"{op.name}: unknown attribute {unknown}; it has {list(op.defaults) or 'none'}")
    return merged


cdef tuple operands(Op op, tuple args):
    """The arguments as tensors and Python scalars."""
    # A result must not look into a NumPy array that its owner may edit later.
    cdef bint borrow = op.function is None and not isinstance(op.kernel, (View, Transfer))
    try:
        return tuple([as_operand(arg, borrow) for arg in args])
    except (TypeError, ValueError) as error:
        name_error(error, op.name)
        raise


cdef object cast(object value, DType dtype):
    if type(value) is not Tensor:
        return constant(from_scalar(value, dtype))
    if (<Tensor>value).spec().dtype is dtype:
        return value
    return (<Tensor>value).astype(dtype)


cdef bint must_widen(Op op, tuple dtypes) except -1:
    return op.kernel is not None and op.kernel.widens and any([dtype.is_half for dtype in dtypes])


cdef object with_casts(Op op, tuple args, dict attrs, tuple dtypes):
    """Call `op` on operands cast to `dtypes`; where it has no kernel for those, do what stands in."""
    if len(dtypes) != len(args):
        return op.otherwise(*args, **(attrs or {}))
    args = tuple([cast(arg, dtype) for arg, dtype in zip(args, dtypes)])
    if not must_widen(op, dtypes):
        return op.dispatch(args, attrs, False)
    half = [dtype for dtype in dtypes if dtype.is_half][0]
    specs = infer(op, tuple([(<Tensor>arg).resolved().spec() for arg in args]), attrs)
    results = as_tuple(op.dispatch(tuple([cast(arg, widened(arg.dtype)) for arg in args]), attrs, False))
    if specs is None:
        wanted = [half if result.dtype is widened(half) else result.dtype for result in results]
    else:
        wanted = [spec.dtype for spec in specs]
    return one_or_tuple([cast(result, dtype) for result, dtype in zip(results, wanted)])


cdef object infer(Op op, tuple specs, dict attrs):
    """The specs of the outputs: by the op's rule, or by tracing a composite's function."""
    cdef Scope scope = current_trace()
    cdef Spec spec
    if scope is not None:
        scope.sizes.op = op.name
    try:
        if op.function is None:
            return op.infer(specs, attrs)
        with Scope() as scope:
            results = function_results(op, tuple([placeholder(spec, scope) for spec in specs]), attrs)
            return tuple([(<Tensor>tensor).spec() for tensor in results])
    except MISUSES as error:
        name_error(error, op.name)
        raise
    finally:
        scope = current_trace()
        if scope is not None:
            scope.sizes.op = ""


@cython.final
cdef class ExpansionPlan(Plan):
    """A composite's function, where it only computes the value."""

    def __init__(self, op):
        self.op = op

    cpdef object run(self, tuple arrays, dict attrs):
        results = function_results(self.op, tuple([new_tensor(array, None) for array in arrays]), attrs)
        return one_or_tuple([(<Tensor>result).array for result in results])


cdef Plan make_plan(Op op, tuple layouts, dict attrs):
    """A Python scalar stands in `layouts` as its type. If casts must come first, the plan cannot run."""
    cdef Plan plan
    weak = tuple([type(layout) is not Layout for layout in layouts])
    given = tuple([layout.dtype if type(layout) is Layout else as_dtype(layout) for layout in layouts])
    try:
        mixed = op.kernel is not None and op.kernel.mixes_devices
        device = common_device([x for x in layouts if type(x) is Layout and not mixed])
        dtypes = op.input_dtypes(given, weak if True in weak else None)
        needs_casts = any([a is not b and not w for a, b, w in zip(given, dtypes, weak)])
        if (
            len(dtypes) != len(given) or must_widen(op, dtypes)
            or (needs_casts and not isinstance(op.kernel, Elementwise))
        ):
            plan = Plan()
        else:
            layouts = tuple([make_layout(d, ()) if w else x for x, d, w in zip(layouts, dtypes, weak)])
            plan = plan_kernel(op, layouts, dtypes, attrs, device)
            plan.runnable = True
    except MISUSES as error:
        name_error(error, op.name)
        raise
    plan.dtypes, plan.needs_casts = dtypes, needs_casts
    return plan


cdef Plan plan_kernel(Op op, tuple layouts, tuple dtypes, dict attrs, str device):
    if op.function is not None and (op.kernel is None or device != "cpu"):
        return ExpansionPlan(op)
    specs = infer(op, tuple([make_spec(x.shape, dtype) for x, dtype in zip(layouts, dtypes)]), attrs)
    planner = op.kernel if device == "cpu" or op.kernel.plans_any_device else backend(device)
    return planner.plan(op, layouts, specs, attrs or {})


cdef object trace(Op op, tuple args, dict attrs):
    """Add a node for the op without running it."""
    cdef Tensor tensor
    cdef list given = [], weak = []
    args = tuple([(<Tensor>arg).resolved() if type(arg) is Tensor else arg for arg in args])
    for arg in args:
        if type(arg) is not Tensor:
            given.append(as_dtype(type(arg)))
            weak.append(True)
            continue
        tensor = arg
        if tensor.array is None and tensor.node.trace is None:
            raise RuntimeError(
                f"{op.name}: a value that this derivative needs is gone. To differentiate through a "
                "graph twice, pass retain_graph=True the first time"
            )
        given.append(tensor.spec().dtype)
        weak.append(tensor.node is not None and tensor.node.weak)
    try:
        dtypes = op.input_dtypes(tuple(given), tuple(weak) if True in weak else None)
        if len(dtypes) == len(args):
            args = tuple([cast(arg, dtype) for arg, dtype in zip(args, dtypes)])
    except (TypeError, OverflowError) as error:
        if type(error) is OverflowError and compares_with_int(op, args, dtypes, attrs):
            return trace(op, saturated(args), attrs)
        name_error(error, op.name)
        raise
    if len(dtypes) != len(args) or must_widen(op, dtypes):
        return with_casts(op, args, attrs, dtypes)
    if op.function is not None:
        results = function_results(op, args, attrs)
        specs = tuple([(<Tensor>result).spec() for result in results])
        return record_traced(op, args, attrs, specs, tuple([node_of(result) for result in results]))
    specs = infer(op, tuple([(<Tensor>arg).spec() for arg in args]), attrs)
    if specs is None:
        raise TypeError(
            f"{op.name}: the size of the result depends on the data, so it cannot be traced by jit or "
            "vmap; call it outside, or keep the size fixed with rt.where"
        )
    return record_traced(op, args, attrs, specs, None)


cdef object call_function(Op op, tuple args, dict attrs):
    try:
        return op.function(*args, **(attrs or {}))
    except MISUSES as error:
        if op.checks is not None:  # an op that the runtime made for itself is no news to the user
            blame_call(error, op, attrs)
        raise


cdef tuple function_results(Op op, tuple args, dict attrs):
    """The outputs of a composite that has a kernel or a rule, and so must give tensors."""
    results = call_function(op, args, attrs)
    cdef tuple outputs = as_tuple(results)
    if not outputs or not all([type(output) is Tensor for output in outputs]):
        raise TypeError(f"{op.label}: its function must return tensors, and returned {results!r:.60}")
    return outputs


cdef object expand(Op op, tuple args, dict attrs):
    """Run a composite's function. For `rt.trace`, the results are labelled with the op."""
    results = call_function(op, args, attrs)
    scope = current_trace()
    if scope is None or not scope.keeps_composites:
        return results
    inputs = [node_of((<Tensor>arg).resolved()) if type(arg) is Tensor else arg for arg in args]
    label = op, tuple(inputs), attrs
    labelled = tuple([alias(result) for result in as_tuple(results)])
    for index, result in enumerate(labelled):
        (<Tensor>result).node.detail, (<Tensor>result).node.index = label, index if len(labelled) > 1 else -1
    return labelled if isinstance(results, (tuple, list)) else labelled[0]

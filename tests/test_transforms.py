"""Every transform on every kind of op, nested in any order, against polynomial fits in NumPy."""

import functools
import itertools
import threading
from collections import namedtuple

import numpy as np
import pytest
from numpy.polynomial import Chebyshev
from numpy.testing import assert_allclose, assert_array_equal

import runtime as rt
from runtime.plugin import Spec, composite, custom, elementwise

RNG = np.random.default_rng(0)
X = np.array([[0.3, -0.7, 1.1], [0.9, 0.5, -0.2]])
V, U = RNG.uniform(-1, 1, (2, *X.shape))
W = RNG.normal(size=(3, 3))


def same_spec(x):
    return Spec(x.shape, x.dtype)


def _row_norm(x):
    return x / np.sqrt((x * x).sum(-1, keepdims=True))


def _row_norm_rule(t, x, out):  # the Jacobian is symmetric, so this serves either mode
    return (t - out * (out * t).sum(-1, keepdims=True)) / rt.sqrt((x * x).sum(-1, keepdims=True))


OUTSIDE = {
    "python_kernel": elementwise(
        "gauss", lambda x: np.exp(-x * x), [lambda x, out: -2 * x * out], dtypes=["float64"]
    ),
    "two_outputs": elementwise(
        "sincos",
        lambda x: (np.sin(x), np.cos(x)),
        [lambda x, out: (out[1], -out[0])],
        dtypes=["float64"],
        outputs=2,
    ),
    "only_jvp": custom("norm_by_jvp", _row_norm, same_spec, jvp=[_row_norm_rule]),
    "only_vjp": custom("norm_by_vjp", _row_norm, same_spec, vjp=[_row_norm_rule]),
    "composite": composite("wave", lambda x: rt.sin(x) * x),
    "compiled": rt.jit(lambda x: rt.tanh(x) * x.sum()),
}
REFERENCES = {
    "python_kernel": lambda x: np.exp(-x * x),
    "two_outputs": lambda x: (np.sin(x), np.cos(x)),
    "only_jvp": _row_norm,
    "only_vjp": _row_norm,
    "composite": lambda x: np.sin(x) * x,
    "compiled": lambda x: np.tanh(x) * x.sum(),
}


def outside(name):
    def f(xp, x):
        y = (REFERENCES if xp is np else OUTSIDE)[name](x * x + x)
        return y[0] * y[1] + y[1] if isinstance(y, tuple) else y * x

    return f


def updates(xp, x):
    y = x * x
    y[0, 1:] = xp.sin(x[1, :2])
    y[:, 0] *= x[:, 2]
    y += x
    return y * y


FUNCTIONS = {
    "unary": lambda xp, x: xp.exp(xp.sin(x)) + xp.tanh(x),
    "binary": lambda xp, x: xp.arctan2(x, x[::-1] + 2) * (x + 2) ** x / (2 + x[0]),
    "product": lambda xp, x: xp.tanh(x @ W) @ x.T @ x,
    "reduction": lambda xp, x: xp.exp(x).sum(0) * xp.mean(x * x, 1, keepdims=True),
    "extreme": lambda xp, x: xp.max(xp.exp(x), 1) * xp.min(x**3),
    "selection": lambda xp, x: xp.where(x > 0, x**3, xp.sin(x)) * xp.maximum(x, 0.4) * abs(x),
    "views": lambda xp, x: xp.sin(x.T.reshape(2, 3)[::-1, None] * x[0]),
    "joins": lambda xp, x: xp.stack(xp.split(xp.concatenate([x**3, W[:2]], 1), 2, 1)) ** 2,
    "updates": updates,
    "complex": lambda xp, x: abs(xp.exp(x * (1 + 2j)) + x[0]) + (1 / (x + 1j)).conj().imag,
    "constant": lambda xp, x: xp.floor(x) + 1,
    "identity": lambda xp, x: x,
    **{name: outside(name) for name in OUTSIDE},
}
EVERY_KIND = pytest.mark.parametrize("name", FUNCTIONS)


def fitted(g, order):
    """A derivative of g at 0."""
    points = 0.04 * np.cos(np.pi * (np.arange(40) + 0.5) / 40)
    values = np.array([g(t) for t in points])
    columns = values.reshape(len(points), -1).T
    found = [Chebyshev.fit(points, column, 12).deriv(order)(0) for column in columns]
    return np.reshape(found, values.shape[1:])


def close(got, want):
    assert_allclose(np.asarray(got), want, rtol=2e-6, atol=2e-6, strict=True)


def by_tape(g):
    def slope(t):
        outermost = not t.requires_grad
        t = (+t).requires_grad_()
        found = rt.autograd.grad(g(t), t, create_graph=not outermost, materialize_grads=True)
        return found[0]

    return slope


SLOPES = {
    "grad": rt.grad,
    "jvp": lambda g: lambda t: rt.jvp(g, (t,), (1.0,))[1],
    "vjp": lambda g: lambda t: rt.vjp(g, t)[1](1.0)[0],
    "tape": by_tape,
    "jacfwd": rt.jacfwd,
    "jacrev": rt.jacrev,
    "jet": lambda g: lambda t: rt.jet(g, (t,), ((None, 1.0),))[1][1],
    "vmap": lambda g: lambda t: rt.vmap(rt.grad(g))(rt.stack([t + 0.01, t]))[1],
    "grad of vmap": lambda g: rt.grad(lambda t: rt.vmap(g)(rt.stack([t + 0.01, t]))[1]),
    "jit": lambda g: rt.jit(rt.grad(g)),
}


@EVERY_KIND
def test_transforms_nest_in_any_order(name):
    def along(xp, t):
        return xp.sum(FUNCTIONS[name](xp, X + t * V))

    truth = [fitted(functools.partial(along, np), order) for order in range(4)]
    triples = list(itertools.product(SLOPES, repeat=3))
    start = list(FUNCTIONS).index(name)
    for nesting in [*zip(SLOPES), *itertools.product(SLOPES, repeat=2), *triples[start::37]]:
        g = functools.partial(along, rt)
        for transform in nesting:
            g = SLOPES[transform](g)
        try:
            close(g(rt.asarray(0.0)), truth[len(nesting)])
        except Exception as error:
            error.add_note(f"innermost first: {nesting}")
            raise


@EVERY_KIND
def test_jacobians_and_hessians(name):
    f, reference = (functools.partial(FUNCTIONS[name], xp) for xp in (rt, np))
    slope = fitted(lambda t: reference(X + t * V), 1)
    for jacobian in (rt.jacfwd, rt.jacrev, rt.jacobian):
        close(np.tensordot(jacobian(f)(X), V), slope)
    bent = [fitted(lambda t, d=d: reference(X + t * d), 2) for d in (V + U, V - U)]
    for second in (rt.hessian(f), rt.jacrev(rt.jacfwd(f))):
        close(np.tensordot(np.tensordot(second(X), V), U), (bent[0] - bent[1]) / 4)


@EVERY_KIND
def test_jet_follows_a_curve(name):
    value, terms = rt.jet(functools.partial(FUNCTIONS[name], rt), (X,), ((V, U, None, V),))
    for order, got in enumerate([value, *terms]):
        want = fitted(
            lambda t: FUNCTIONS[name](np, X + t * V + t**2 / 2 * U + t**4 / 24 * V), order
        )
        assert_allclose(np.asarray(got), want, rtol=1e-4, atol=1e-4, strict=True)


@EVERY_KIND
def test_laplacian(name):
    def f(point, xp=rt):
        return FUNCTIONS[name](xp, X + point[0] * V + point[1] * U + point[0] * point[1]).sum()

    def truth(point):
        return sum(fitted(lambda t, e=e: f(point + t * e, np), 2) for e in np.eye(2))

    points = np.array([[0.0, 0.0], [0.01, -0.01]])
    want = np.array([truth(point) for point in points])
    close(rt.laplacian(f)(points[0]), want[0])
    close(rt.laplacian(rt.vmap(f))(points), want)
    close(rt.vmap(rt.laplacian(f))(points), want)
    close(rt.jit(rt.laplacian(rt.vmap(f)))(points), want)

    def traced(point):
        return (rt.hessian(f)(point) * np.eye(2)).sum()

    for outer in (rt.grad, rt.jacfwd, rt.laplacian):
        close(outer(rt.laplacian(f))(points[0]), np.asarray(outer(traced)(points[0])))


@EVERY_KIND
@pytest.mark.parametrize("count", [0, 1, 3])
def test_vmap_equals_a_loop(name, count):
    batch = X + 0.1 * RNG.normal(size=(count, 2, *X.shape))
    want = np.array([[FUNCTIONS[name](np, x) for x in row] for row in batch])
    want = want.reshape(count, 2, *FUNCTIONS[name](np, X).shape)
    inner = rt.vmap(functools.partial(FUNCTIONS[name], rt))
    got = rt.vmap(inner, in_axes=-1, out_axes=1)(np.moveaxis(batch, 0, -1))
    close(got, want.swapaxes(0, 1))


Layer = namedtuple("Layer", ["weight", "bias"])


def model(parameters, x, scale=1.0):
    layer = parameters["layers"][0]
    return scale * (layer.weight * x + layer.bias).sum() * parameters["gain"]


PARAMETERS = {"layers": [Layer(np.array([1.0, 2.0]), 3.0)], "gain": 2.0, "absent": None}


def test_pytrees_keep_their_structure():
    x = np.array([4.0, 5.0])
    value, (by_parameters, by_x) = rt.value_and_grad(model, (0, -1))(PARAMETERS, x, scale=0.5)
    (layer,) = by_parameters["layers"]
    assert type(layer) is Layer and by_parameters["absent"] is None
    assert (value.item(), by_parameters["gain"].item(), layer.bias.item()) == (20, 10, 2)
    assert (layer.weight.tolist(), by_x.tolist()) == ([4, 5], [1, 2])
    tangent = {"layers": [Layer(None, 1.0)], "gain": 1.0, "absent": None}
    assert rt.jvp(model, (PARAMETERS, x), (tangent, None))[1].item() == 24
    assert rt.hessian(model)(PARAMETERS, x)["gain"]["layers"][0].weight.tolist() == [4, 5]
    for jacobian in (rt.jacfwd, rt.jacrev):
        found = jacobian(lambda a, b: {"p": a * b, "q": [b]}, (0, 1))(x, 2.0)
        assert found["p"][0].tolist() == [[2, 0], [0, 2]] and found["p"][1].tolist() == [4, 5]
        assert found["q"][0][0].tolist() == [0, 0] and found["q"][0][1].item() == 1
    value, terms = rt.jet(lambda p: {"y": p["a"] * p["a"]}, ({"a": 3.0},), ([{"a": 1.0}, None],))
    assert [value["y"].item(), *map(float, terms["y"])] == [9, 6, 2]


def test_aux_passes_through_without_a_graph():
    def f(x):
        return x**3, {"twice": 2 * x, "name": "cube"}

    results = [t(f, has_aux=True)(2.0) for t in (rt.grad, rt.jacfwd, rt.jacrev, rt.hessian)]
    results.append(rt.jvp(f, (2.0,), (1.0,), has_aux=True)[1:])
    _, pullback, aux = rt.vjp(f, 2.0, has_aux=True)
    for derivative, extra in [*results, (pullback(1.0)[0], aux)]:
        assert derivative.item() == 12 and extra["name"] == "cube"
        assert extra["twice"].item() == 4 and not extra["twice"].requires_grad
    assert rt.grad(lambda x: rt.grad(f, has_aux=True)(x)[1]["twice"])(2.0).item() == 2


def test_vmap_takes_prefixes_keywords_and_a_size():
    axes = {"layers": [Layer(1, None)], "gain": None, "absent": None}
    stacked = {**PARAMETERS, "layers": [Layer(np.array([[1.0, 0], [2, 1]]), 3.0)]}
    got = rt.vmap(model, (axes, None))(stacked, np.array([4.0, 5.0]), scale=np.array([1.0, 2.0]))
    assert got.tolist() == [40, 44]
    varying, fixed, tiled = rt.vmap(lambda x, y: (x, y, y), (0, None), (1, None, 0))(X, W)
    assert (varying.shape, fixed.shape, tiled.shape) == ((3, 2), (3, 3), (2, 3, 3))
    assert rt.vmap(lambda: 1.0, axis_size=3)().tolist() == [1, 1, 1]


def test_keywords_are_those_of_jax():
    z = np.array([0.3 + 0.4j, 1 - 1j])
    assert_allclose(rt.grad(fun=rt.sin, holomorphic=True)(z[0]), np.cos(z[0]))
    for jacobian in (rt.jacfwd, rt.jacrev, rt.jacobian):
        assert_allclose(jacobian(fun=rt.sin, holomorphic=True)(z), np.diag(np.cos(z)))
    assert_allclose(rt.hessian(fun=rt.sin, holomorphic=True)(z[0]), -np.sin(z[0]))
    for transform in (rt.grad, rt.jacrev):
        by_x, by_n = transform(lambda p: p[0] ** p[1], allow_int=True)((2.0, 3))
        assert (by_x.item(), by_n.item()) == (12, 0)


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(SLOPES, repeat=2)))
def test_perturbations_are_not_confused(outer, inner):
    def f(x):
        return x * SLOPES[inner](lambda y: x * y * y + y)(x)

    assert SLOPES[outer](f)(rt.asarray(2.0)).item() == 25  # of 2 x**3 + x


@pytest.mark.parametrize("transform", SLOPES)
def test_stop_gradient_blocks_every_transform(transform):
    slope = SLOPES[transform](lambda x: x * rt.stop_gradient({"x": x * x})["x"] + x.detach())
    assert slope(rt.asarray(3.0)).item() == 9


@pytest.mark.parametrize("transform", sorted(SLOPES.keys() - {"tape"}))
def test_a_result_is_attached_exactly_when_it_depends_on_an_outer_leaf(transform):
    w = rt.asarray(3.0, requires_grad=True)
    assert not SLOPES[transform](rt.sin)(rt.asarray(2.0)).requires_grad
    SLOPES[transform](lambda x: w * w * x * x)(rt.asarray(2.0)).backward()
    assert w.grad.item() == 24
    with rt.no_grad():
        slope = SLOPES[transform](lambda x: w * x * x)(w)
    assert slope.item() == 18 and not slope.requires_grad


def test_no_grad_does_not_affect_transforms():
    def f(x):
        with rt.no_grad():
            return x * x

    for transform in SLOPES.keys() - {"tape"}:
        assert SLOPES[transform](f)(rt.asarray(3.0)).item() == 6, transform


def test_a_pullback_can_be_called_again_and_ignores_later_updates():
    x, scale = rt.asarray([1.0, 2.0]), np.array([3.0, 4.0])
    _, pullback = rt.vjp(lambda x: x * x * scale, x)
    x += 1
    scale[:] = 0
    for _ in range(2):
        assert pullback(np.ones(2))[0].tolist() == [6, 16]


def test_python_control_flow_sees_values():
    def root(x):
        y = x
        while abs(y * y - x) > 1e-14:
            y = (y + x / y) / 2
        return y

    assert_allclose(rt.grad(rt.grad(root))(4.0), -1 / 32)


@pytest.mark.parametrize("transform", ["grad", "jvp", "tape", "jet", "vmap"])
def test_a_long_chain_does_not_recurse(transform):
    def chain(x):
        for _ in range(5000):
            x = x * 1.0001
        return x

    assert_allclose(SLOPES[transform](chain)(rt.asarray(1.0)), 1.0001**5000)


def test_threads_differentiate_independently():
    barrier, found = threading.Barrier(3), {}

    def work(power):
        def f(x):
            barrier.wait(30)
            y = x**power
            barrier.wait(30)
            return y

        found[power] = rt.grad(rt.grad(f))(2.0).item()

    threads = [threading.Thread(target=work, args=(power,)) for power in (3, 4)]
    for thread in threads:
        thread.start()
    with rt.no_grad():
        barrier.wait(30)
        barrier.wait(30)
    for thread in threads:
        thread.join()
    assert found == {3: 12, 4: 48}


def test_a_failure_leaves_no_transform_open():
    escaped = []

    def f(x):
        escaped.append(x * 2)
        raise KeyError("on purpose")

    for transform in (rt.grad, rt.vmap):
        with pytest.raises(KeyError):
            transform(f)(X)
    assert_array_equal(escaped[0], 2 * X)
    with pytest.raises(RuntimeError, match="escaped"):
        escaped[1] + 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rt.grad(rt.sin)(X), TypeError, r"grad.*real scalar.*\(2, 3\)"),
        (lambda: rt.grad(rt.sin)(1j), TypeError, "grad.*complex128"),
        (lambda: rt.grad(rt.sin, holomorphic=True)(1.0), TypeError, "grad.*holomorphic"),
        (lambda: rt.grad(lambda x: (x, x))(1.0), TypeError, "grad.*one scalar"),
        (lambda: rt.grad(lambda x: None)(1.0), TypeError, "grad.*one scalar"),
        (lambda: rt.grad(lambda x: "a")(1.0), TypeError, "grad.*return tensors"),
        (lambda: rt.grad(rt.sin)("a"), TypeError, "grad.*'a'"),
        (lambda: rt.grad(rt.sin)(True), TypeError, "grad.*bool"),
        (lambda: rt.grad(3.0), TypeError, "grad.*function"),
        (lambda: rt.grad(rt.sin, 1)(1.0), TypeError, "argnums is 1"),
        (lambda: rt.grad(rt.add, (0, 0))(1.0, 2.0), ValueError, "twice"),
        (lambda: rt.grad(rt.sin, has_aux=True)(1.0), TypeError, "has_aux"),
        (lambda: rt.jvp(rt.sin, X, X), TypeError, "jvp.*tuples"),
        (lambda: rt.jvp(rt.sin, (X,), (W,)), ValueError, r"jvp.*\(3, 3\).*\(2, 3\)"),
        (lambda: rt.jvp(rt.sin, (X,), (X, X)), ValueError, "jvp.*structure"),
        (lambda: rt.jvp(rt.sin, (1.0,), (1j,)), TypeError, "jvp.*complex128"),
        (lambda: rt.jvp(rt.negative, (1,), (0.5,)), TypeError, "jvp.*float64.*int64"),
        (lambda: rt.vjp(rt.sin, X)[1](1.0), ValueError, r"vjp.*\(2, 3\)"),
        (lambda: rt.vmap(rt.add)(X, W), ValueError, r"vmap.*\(2, 3\)"),
        (lambda: rt.vmap(rt.sin, axis_size=3)(X), ValueError, r"vmap.*different sizes"),
        (lambda: rt.vmap(rt.sin, 2)(X), ValueError, "vmap: axis 2"),
        (lambda: rt.vmap(rt.sin, None)(X), ValueError, "vmap.*mapped"),
        (lambda: rt.vmap(rt.sin, (0, 0))(X), ValueError, "vmap.*prefix"),
        (lambda: rt.vmap(rt.sin, 0, None)(X), ValueError, "vmap.*varies"),
        (lambda: rt.vmap(lambda x: x if x.sum() else -x)(X), TypeError, "rt.where"),
        (lambda: rt.jet(rt.sin, (1.0,), ([],)), ValueError, "jet.*length"),
        (lambda: rt.jet(rt.sin, (1.0,), (1.0,)), TypeError, "jet.*series"),
        (lambda: rt.laplacian(rt.sin)(1.0), TypeError, "laplacian.*points"),
        (lambda: rt.laplacian(rt.sum)(X), ValueError, r"laplacian.*per point of \(2, 3\)"),
    ],
)
def test_misuse_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("prepare", [lambda f: f, rt.jit])
def test_vmap_refuses_to_update_an_outside_tensor_and_keeps_it(prepare):
    total = rt.asarray([1.0, 2.0])

    def spill(x):
        total[0] = x.sum()
        return x

    def fill(x):
        own, scratch = rt.zeros(2), rt.ones(2)
        scratch[1] = x[0]
        own += scratch
        return own

    with pytest.raises(ValueError, match="vmap: the function updates a tensor that outlives it"):
        prepare(rt.vmap(spill))(rt.ones((3, 2)))
    assert total.tolist() == [1, 2]
    assert prepare(rt.vmap(fill))(rt.asarray([[5.0], [7.0]])).tolist() == [[1, 5], [1, 7]]

"""The promises about values, borders, kinks, masks, integers, halves and complex numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import runtime as rt
from runtime.core.tensor import contents

SIZES = pytest.mark.parametrize("size", [4, 100_000])


def by_tape(f):
    def gradient(x):
        x = rt.asarray(x, requires_grad=True)
        return rt.autograd.grad(f(x), x)[0]

    return gradient


GRADIENTS = {
    "grad": rt.grad,
    "tape": by_tape,
    "forward": rt.jacfwd,
    "batched": rt.jacrev,
    "compiled": lambda f: rt.jit(rt.grad(f)),
    "of compiled": lambda f: rt.grad(rt.jit(f)),
}


@pytest.fixture(params=GRADIENTS)
def gradient(request):
    """The gradient of the sum of a function's results, by each route in turn."""
    return lambda f, x: np.asarray(GRADIENTS[request.param](lambda x: f(x).sum())(rt.asarray(x)))


@SIZES
def test_an_update_changes_only_its_handle(size):
    x = rt.ones((2, size))
    row, flat, seen, copy, detached = x[0], x.reshape(-1), np.asarray(x), +x, x.detach()
    x[0, 1] = 5
    x += 1
    x %= 4
    row[2] = 9
    assert x[0, :3].tolist() == [2, 2, 2] and row[:3].tolist() == [1, 1, 9]
    assert all((np.asarray(each) == 1).all() for each in (flat, seen, copy, detached))


@SIZES
def test_an_update_may_read_its_own_target(size):
    x, want = rt.asarray(np.arange(size, dtype=float)), np.arange(size, dtype=float)
    for each in (x, want):
        each += each[::-1] ** 2
        each[1:] = each[:-1]
        each *= each
        each[:] = each[::-1]
    assert_array_equal(x, want)


def test_an_update_writes_in_place_when_nothing_else_holds_the_buffer():
    x = rt.zeros(1000)
    address = contents(x)[0].address
    x += 1
    x[3] = 2
    x %= 5
    assert contents(x)[0].address == address


def test_a_failed_update_leaves_its_target_alone():
    x, divisor = rt.full(5000, 7), rt.full(5000, 2)
    divisor[-1] = 0
    with pytest.raises(ZeroDivisionError):
        x %= divisor
    with pytest.raises(TypeError, match="float64"):
        x += 0.5
    y = rt.ones(5000)
    with pytest.raises(TypeError, match="complex128"):
        y *= 1j
    with pytest.raises(ValueError, match=r"\(1, 5000\)"):
        y += rt.ones((1, 5000))
    assert (np.asarray(x) == 7).all() and (np.asarray(y) == 1).all()


def test_assigning_to_a_temporary_raises():
    x = rt.zeros((2, 2))
    with pytest.raises(TypeError, match=r"x\[i, j\]"):
        x[0][1] = 1
    with pytest.raises(TypeError, match=r"x\[i, j\]"):
        x[0][1] += 1
    with pytest.raises(TypeError, match="temporary"):
        x.T[0] = 1


@SIZES
def test_updates_are_differentiable_and_spare_saved_operands(size):
    def f(x):
        y = rt.exp(x)
        z = y * y
        y *= x
        y[0] = 0
        x += 1
        return (y + z + x).sum()

    x = rt.full(size, 0.5)
    want = np.full(size, 1.5 * np.exp(0.5) + 2 * np.e + 1)
    want[0] = 2 * np.e + 1
    assert_allclose(rt.grad(f)(x), want)
    assert (np.asarray(x) == 0.5).all()


@SIZES
def test_a_sweep_overwrites_nothing_that_others_hold(size):
    x, seed = rt.full(size, 0.5).requires_grad_(), rt.full(size, 3.0)
    y = rt.exp(x)
    z = -(y * x) + y
    for _ in range(2):
        by_x, by_y = rt.autograd.grad(z, [x, y], seed, retain_graph=True)
        assert_allclose(by_x, np.full(size, -1.5 * np.exp(0.5)))
        assert_allclose(by_y, np.full(size, 1.5))
    rt.autograd.grad(z, x, seed)
    for held, value in ((x, 0.5), (seed, 3), (y, np.exp(0.5)), (z, np.exp(0.5) / 2)):
        assert_allclose(held.detach(), np.full(size, value))


def test_asarray_copies_unless_told_to_share():
    data = np.ones(100)
    copied, shared = rt.asarray(data), rt.asarray(data, copy=False)
    operand, view = rt.positive(data), rt.reshape(data, (10, 10))
    data[0] = 2
    assert [x.reshape(-1)[0].item() for x in (copied, shared, operand, view)] == [1, 2, 1, 1]
    shared += 1
    shared[1] = 7
    assert data[:2].tolist() == [2, 1]


def test_a_shared_buffer_is_copied_when_it_is_saved():
    data = np.full(100, 3.0)
    x = rt.asarray(data, copy=False, requires_grad=True)
    y = (x * x + x * data).sum()
    data[:] = 0
    assert rt.autograd.grad(y, x)[0].tolist() == [9] * 100


def test_a_gradient_does_not_look_into_the_cotangent_it_came_from():
    seed = np.ones(100)
    (found,) = rt.vjp(lambda x: x + 1, np.zeros(100))[1](seed)
    seed[:] = 0
    assert found.tolist() == [1] * 100


def test_numpy_sees_a_tensor_in_place_and_cannot_write():
    x = rt.ones(100)
    seen = np.asarray(x)
    assert np.shares_memory(seen, np.asarray(x)) and np.array(x).flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        seen[0] = 2
    with pytest.raises(ValueError, match="WRITEABLE"):
        seen.flags.writeable = True


@pytest.mark.parametrize("convert", [np.asarray, float, complex, rt.Tensor.item, rt.Tensor.tolist])
def test_a_conversion_that_would_cut_a_gradient_raises(convert):
    with pytest.raises(TypeError, match="detach"):
        rt.grad(lambda x: x * convert(x))(2.0)
    taped = rt.asarray(2.0, requires_grad=True)
    if convert is np.asarray:
        with pytest.raises(TypeError, match="detach"):
            convert(taped)
    else:
        assert convert(taped) == 2


@pytest.mark.parametrize(
    ("f", "x", "want"),
    [
        (abs, [0.0], [0]),
        (rt.nn.relu, [0.0], [0]),
        (lambda x: abs(x[0] + 1j * x[1]), [0.0, 0.0], [0, 0]),
        (lambda x: rt.hypot(x[0], x[1]), [0.0, 0.0], [0, 0]),
        (lambda x: rt.atan2(x[0], x[1]), [0.0, 0.0], [0, 0]),
        (lambda x: rt.linalg.vector_norm(x), [0.0, 0.0], [0, 0]),
        (lambda x: rt.std(x), [2.0, 2.0], [0, 0]),
        (rt.max, [3.0, 1.0, 3.0, 3.0, 3.0], [0.25, 0, 0.25, 0.25, 0.25]),
        (lambda x: rt.maximum(x[0], x[1]), [1.0, 1.0], [0.5, 0.5]),
        (lambda x: rt.clip(x, 0, 1), [-1.0, 0.0, 1.0, 2.0], [0, 1, 1, 0]),
    ],
)
def test_kinks(gradient, f, x, want):
    assert gradient(f, x).tolist() == want


ROUTES = {
    "nothing": lambda y: y,
    "elementwise": lambda y: rt.exp(rt.log(y)) * 1.0,
    "cast": lambda y: y.astype(rt.float32).astype(rt.complex128).real,
    "broadcast": lambda y: rt.broadcast_to(y, (2, 3))[1],
    "implicit broadcast": lambda y: (y + np.zeros((2, 1)))[0],
    "reshape": lambda y: y.reshape(3, 1).T.reshape(3),
    "index": lambda y: y[::-1][::-1],
    "gather": lambda y: y[np.array([0, 1, 2])],
    "concat": lambda y: rt.concat([y[:1], y[1:]]),
    "stack": lambda y: rt.stack([y, y])[0],
    "sum": lambda y: rt.stack([y, y], 1).sum(1) / 2,
    "merge": lambda y: y + y - y,
    "compiled call": rt.jit(lambda y: y * 1.0),
}


@pytest.mark.parametrize("route", ROUTES)
def test_what_where_did_not_select_contributes_nothing(gradient, route):
    def f(x):
        return rt.where(x > 0, ROUTES[route](rt.sqrt(x)), 3 * x)

    assert_allclose(gradient(f, [-1.0, 0.0, 4.0]), [3, 3, 0.25])


def test_what_an_extreme_did_not_select_contributes_nothing(gradient):
    assert gradient(lambda x: rt.maximum(rt.sqrt(x), 1.0), [0.0, 4.0]).tolist() == [0, 0.25]
    assert gradient(lambda x: rt.minimum(1 / x, 1.0), [0.0, 2.0]).tolist() == [0, -0.25]
    assert gradient(lambda x: rt.clip(rt.log(x), -1, 1), [0.0, 1.0]).tolist() == [0, 1]
    assert gradient(lambda x: rt.max(rt.sqrt(x)), [0.0, 4.0]).tolist() == [0, 0.25]


def test_merged_cotangents_join_their_masks(gradient):
    def f(x):
        y = rt.sqrt(x)
        return rt.where(x > 2, y, 0) + rt.where((x > 0) & (x < 5), 2 * y, 0)

    assert gradient(f, [-1.0, 1.0, 4.0, 16.0]).tolist() == [0, 1, 0.75, 0.125]


def test_a_mask_protects_a_broadcast_operand(gradient):
    x = np.array([-1.0, 4.0])
    assert gradient(lambda w: rt.where(x > 0, w * rt.sqrt(x), 0), 1.0) == 2


def test_higher_orders_inherit_the_mask(gradient):
    def f(x):
        return rt.where(x > 0, x * rt.sqrt(x), x * x * x)

    def forward(f):
        return lambda x: rt.jvp(f, (x,), (rt.ones_like(x),))[1]

    def reverse(f):
        return rt.grad(lambda x: f(x).sum())

    x = [-1.0, 0.0, 4.0]
    for inner in (forward, reverse):
        assert_allclose(gradient(inner(f), x), [-6, 0, 0.375])
        assert_allclose(gradient(inner(reverse(f)), x), [6, 6, -3 / 64])
    assert_allclose(rt.jet(f, (np.array(x),), ([np.ones(3), None],))[1][1], [-6, 0, 0.375])
    assert_allclose(rt.laplacian(lambda p: f(p[:, 0]))(np.array(x)[:, None]), [-6, 0, 0.375])


def test_an_extreme_that_is_nan_does_not_hide_it(gradient):
    for extreme in (rt.max, rt.min):
        assert np.isnan(gradient(lambda x, f=extreme: f(rt.sqrt(x)), [-1.0, 4.0])[0])


def test_zero_times_infinity_is_never_a_silent_zero(gradient):
    assert gradient(lambda x: rt.sqrt(x) ** 2, [0.0]) != 0
    assert np.isnan(gradient(lambda x: rt.where(x < 0, rt.sqrt(x), 0), [-1.0]))


def test_an_integer_has_an_exact_gradient_along_an_integer_path():
    big = 2**30 + 1
    found = rt.grad(lambda n: (n * n * 3 - n[0]).sum())(rt.asarray([big, 2]))
    assert found.dtype == rt.int64 and found.tolist() == [6 * big - 2, 12]


@pytest.mark.parametrize(
    "f", [rt.sin, lambda n: n / 2, lambda n: n * 1.5, lambda n: n.astype(rt.float32), rt.mean]
)
def test_differentiating_by_an_integer_through_floats_raises(gradient, f):
    with pytest.raises(TypeError, match="int64"):
        gradient(f, [1, 2])


@pytest.mark.parametrize("wrap", [lambda f: f, rt.jit])
@pytest.mark.parametrize("around", [lambda m, n: m, lambda m, n: m * n])
def test_a_path_that_returns_to_the_integers_raises_too(gradient, wrap, around):
    rounded = wrap(lambda n: (n * 1.5).astype(int))
    with pytest.raises(TypeError, match="not all integer"):
        gradient(lambda n: around(rounded(n), n), [1, 2])
    with pytest.raises(TypeError, match="not all integer"):
        rt.jvp(rounded, (rt.asarray([1, 2]),), (rt.asarray([1, 1]),))
    assert gradient(lambda n: n * rounded(n.detach()), [2, 4]).tolist() == [3, 6]


def test_integer_results_of_floats_are_constants(gradient):
    assert gradient(lambda x: x * x.astype(rt.int32) + (x > 0), [2.5]).tolist() == [2]


@pytest.mark.parametrize("half", [rt.float16, rt.bfloat16])
def test_halves_compute_and_accumulate_in_float32(half):
    ones = rt.ones((8192, 2), half)
    for total in (ones.sum(0)[0], ones[:, 0] @ ones[:, 1], rt.mean(ones * 1024) * 8):
        assert total.dtype == half and float(total) == 8192
    by_bias = rt.grad(lambda bias: (ones + bias).sum())(rt.zeros(2, half))
    assert by_bias.dtype == half and float(by_bias[0]) == 8192
    assert float(rt.hypot(rt.asarray(768, half), rt.asarray(1024, half))) == 1280


@pytest.mark.parametrize("half", [rt.float16, rt.bfloat16])
def test_the_cotangents_of_a_half_accumulate_in_float32(half):
    def f(x):
        return rt.stack([x * 1 for _ in range(4096)]).sum()

    found = rt.grad(f)(rt.ones((), half))
    assert found.dtype == half and float(found) == 4096


def test_a_derivative_of_a_half_does_not_overflow_on_the_way():
    x, y, g = (rt.asarray(value, rt.float16) for value in (60000, 0.125, 2**-10))
    assert float(rt.vjp(rt.remainder, x, y)[1](g)[1]) == -468.75
    small = rt.asarray(2**-20, rt.float16)
    assert float(rt.vjp(rt.log, small)[1](g)[0]) == 1024
    assert float(rt.jvp(rt.log, (small,), (g,))[1]) == 1024


def test_reverse_mode_conjugates_and_forward_mode_does_not():
    z, g = np.array([0.3 + 0.4j, 1 - 2j]), np.array([1 + 1j, 2 - 3j])
    matrix = np.array([[1j, 2], [3, 4 - 1j]])
    assert_allclose(rt.jvp(rt.sin, (z,), (g,))[1], np.cos(z) * g)
    assert_allclose(rt.vjp(rt.sin, z)[1](g)[0], np.cos(z).conj() * g)
    assert_allclose(rt.vjp(lambda z: matrix @ z, z)[1](g)[0], matrix.conj().T @ g)
    assert_allclose(rt.vjp(lambda z: z * 2j, z)[1](g)[0], -2j * g)
    assert_allclose(rt.jvp(rt.conj, (z,), (g,))[1], g.conj())
    for gradient in (rt.grad, by_tape):
        assert_allclose(gradient(lambda z: (abs(z) ** 2).sum())(z), 2 * z)
        assert_allclose(gradient(lambda z: z.imag.sum())(z), [1j, 1j])
        assert_allclose(gradient(lambda z: rt.angle(z).sum())(z), 1j / z.conj())
        by_real = gradient(lambda x: rt.exp(1j * x).real.sum())(z.real)
        assert_allclose(np.asarray(by_real), -np.sin(z.real), strict=True)


def test_a_gradient_has_the_dtype_of_its_input(gradient):
    found = rt.grad(lambda x: (x * np.array([1.0, 2.0])).sum())(rt.ones(2, rt.float32))
    assert found.dtype == rt.float32 and found.tolist() == [1, 2]
    assert gradient(lambda x: rt.tanh(x * 2.5) ** 2, np.ones(2, "float32")).dtype == "float32"


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_any_number_of_threads_gives_the_same_bits(dtype):
    rng = np.random.default_rng(0)
    x, w = (rt.asarray(rng.normal(size=shape), dtype) for shape in ((3001, 70), (70, 70)))

    def loss(w):
        return rt.mean(rt.tanh(x @ w + w[0]) ** 2)

    def results():
        found = [x.sum(), x.sum(0), x.T.sum(0), rt.exp(x.T), rt.max(x, 0), x.T @ x]
        found += [rt.grad(loss)(w), rt.jit(rt.grad(loss))(w)]
        return [np.asarray(each).tobytes() for each in found]

    former, seen = rt.get_num_threads(), []
    try:
        for count in (1, 2, 5, 2):
            rt.set_num_threads(count)
            seen.append(results())
    finally:
        rt.set_num_threads(former)
    assert all(each == seen[0] for each in seen)

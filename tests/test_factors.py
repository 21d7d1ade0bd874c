"""The compiled factorisations against NumPy, and the solvers that are built on them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import runtime as rt

RNG = np.random.default_rng(0)
SIZES = [1, 2, 5, 16, 17, 33, 70, 161]
DTYPES = ["float32", "float64"]


def normal(*shape, dtype="float64"):
    real, imaginary = RNG.normal(size=(2, *shape))
    return (real + 1j * imaginary if "complex" in dtype else real).astype(dtype)


def regular(*shape, dtype="float64"):
    """Well conditioned, and in need of pivoting."""
    q = np.linalg.qr(normal(*shape, shape[-1], dtype=dtype))[0]
    return (q * RNG.uniform(0.7, 1.4, shape[-1])).astype(dtype)


def assert_near(got, want, dtype):
    assert got.dtype == getattr(rt, dtype) and got.shape == want.shape
    assert_allclose(got, want, rtol=0, atol=200 * np.finfo(dtype).eps * abs(want).max(initial=1))


def layouts(x):
    """The same values by rows, by columns, backwards, and with gaps."""
    yield rt.asarray(x)
    yield rt.asarray(x.mT.copy()).mT
    yield rt.asarray(x[..., ::-1, ::-1].copy())[..., ::-1, ::-1]
    yield rt.asarray(x.repeat(2, -1))[..., ::2]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", SIZES)
def test_lu_and_cholesky_agree_with_numpy(n, dtype):
    a, b = regular(2, n, dtype=dtype), normal(2, n, n + 40, dtype=dtype)
    gram = a @ a.mT
    littered = gram + np.triu(np.full((n, n), np.nan, dtype), 1)
    for x, y, z in zip(layouts(a), layouts(b), layouts(littered)):
        assert_near(rt.linalg.solve(x, y), np.linalg.solve(a, b), dtype)
        assert_near(rt.linalg.solve(x, y[0, :, 0]), np.linalg.solve(a, b[0, :, 0]), dtype)
        assert_near(rt.linalg.inv(x), np.linalg.inv(a), dtype)
        assert_near(rt.linalg.det(x), np.linalg.det(a), dtype)
        assert_near(rt.stack(rt.linalg.slogdet(x)), np.stack(np.linalg.slogdet(a)), dtype)
        assert_near(rt.linalg.cholesky(z), np.linalg.cholesky(gram), dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [3, 70])
def test_gradients_that_use_the_factors(n, dtype):
    a, b, w = regular(n, dtype=dtype), normal(n, dtype=dtype), normal(n, dtype=dtype)
    by_a, by_b = rt.grad(lambda a, b: rt.linalg.solve(a, b) @ w, (0, 1))(*map(rt.asarray, (a, b)))
    assert_near(by_b, np.linalg.solve(a.T, w), dtype)
    assert_near(by_a, -np.outer(np.linalg.solve(a.T, w), np.linalg.solve(a, b)), dtype)
    assert_near(rt.grad(rt.linalg.det)(rt.asarray(a)), np.linalg.det(a) * np.linalg.inv(a).T, dtype)

    def likelihood(k):
        factor = rt.linalg.cholesky(k)
        return b @ rt.linalg.cho_solve((factor, True), b) + 2 * rt.sum(rt.log(rt.diagonal(factor)))

    inverse = np.linalg.inv(a @ a.T)
    want = inverse - np.outer(inverse @ b, inverse @ b)
    assert_near(rt.jit(rt.grad(likelihood))(rt.asarray(a @ a.T)), want, dtype)


def test_second_derivatives_and_batches_of_solve_with_its_factors():
    a, b = rt.asarray(regular(2, 3)), rt.asarray(normal(2, 3))

    def found(solve):
        hessian = rt.hessian(lambda a, b: rt.sum(rt.sin(solve(a, b))))
        axes = [((0, 0), a, b), ((0, None), a, b[0]), ((None, 0), a[0], b)]
        return rt.stack([rt.vmap(hessian, each)(*operands) for each, *operands in axes])

    assert_allclose(found(rt.linalg.solve), found(lambda a, b: rt.linalg.inv(a) @ b), atol=1e-11)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("mode", ["reduced", "complete"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (4, 1), (5, 5), (90, 33), (33, 90), (2, 65, 65)])
def test_qr_has_the_signs_of_lapack(shape, mode, dtype):
    a = regular(*shape[:-2], max(shape), dtype=dtype)[..., : shape[-2], : shape[-1]]
    for x in layouts(a):
        for got, want in zip(rt.linalg.qr(x, mode), np.linalg.qr(a, mode)):
            assert_near(got, want, dtype)


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_qr_of_dependent_columns_at_any_scale(scale):
    for a in (
        np.ones((40, 40)),
        np.zeros((3, 2)),
        np.triu(normal(4, 4)),
        normal(9, 2) @ normal(2, 6),
    ):
        q, r = map(np.asarray, rt.linalg.qr(rt.asarray(a * scale)))
        assert_allclose(q @ (r / scale), a, atol=1e-13)
        assert_allclose(q.T @ q, np.eye(len(r)), atol=1e-13)


@pytest.mark.parametrize("dtype", [*DTYPES, "complex128"])
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("n", [0, 1, 7, 150])
def test_solve_triangular_reads_only_its_triangle(n, lower, dtype):
    full, b = (
        normal(2, n, n, dtype=dtype) / (n + 3) + 2 * np.eye(n, dtype=dtype),
        normal(n, 3, dtype=dtype),
    )
    for unit in (False, True):
        read = np.tri(n, k=-unit, dtype=bool) if lower else np.tri(n, k=-unit, dtype=bool).T
        a = np.where(read, full, 0) + unit * np.eye(n, dtype=dtype)
        for x in layouts(np.where(read, full, np.nan)):
            for trans, matrix in (("N", a), (1, a.mT), ("C", a.conj().mT)):
                got = rt.linalg.solve_triangular(x, b, trans, lower, unit)
                assert_near(got, np.linalg.solve(matrix, b), dtype)


@pytest.mark.parametrize("lower", [False, True])
def test_cho_solve_solves_the_factored_system(lower):
    a = (lambda z: z @ z.conj().mT)(regular(2, 4, dtype="complex128"))
    for b in (normal(4), normal(4, 2), normal(3, 1, 4, 2)):
        got = rt.linalg.cho_solve(rt.linalg.cho_factor(a, lower), b)
        assert_near(got, np.linalg.solve(a, b), "complex128")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(1, 1), (5, 5), (90, 33), (2, 33, 90)])
def test_pinv_drops_just_the_small_singular_values(shape, dtype):
    u, s, vh = np.linalg.svd(normal(*shape), full_matrices=False)
    for least, scale in ((0.5, 1), (0.5, 1e-30), (0.02, 1), (0.005, 1), (0, 1)):
        s[...], s[..., 1:2] = 1, least
        want = vh.mT * ((s > 0.01) / np.maximum(s, 0.01))[..., None, :] @ u.mT
        for x in layouts((scale * u * s[..., None, :] @ vh).astype(dtype)):
            assert_near(rt.linalg.pinv(x, 0.01) * scale, want, dtype)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("shape", [(6, 3), (3, 3), (2, 5)])
def test_lstsq_gives_what_numpy_does(shape, dtype):
    a = normal(*shape, dtype=dtype)
    for b in (normal(shape[0]), normal(shape[0], 2)):
        traced = rt.trace(lambda a: tuple(rt.linalg.lstsq(a, b)), rt.Spec((None, None), dtype))  # noqa: B023
        for results in (rt.linalg.lstsq(a, b), traced(rt.asarray(a))):
            for got, want in zip(results, np.linalg.lstsq(a, b)):
                assert got.shape == np.shape(want)
                assert_allclose(got, want, atol=1e-12)


def test_lstsq_of_dependent_and_of_nearly_dependent_columns():
    a, b = normal(6, 2) @ normal(2, 4), normal(6)
    result = rt.linalg.lstsq(a, b)
    assert result.rank == 2
    assert_allclose(result.solution, np.linalg.lstsq(a, b)[0])
    powers = np.vander(t := np.linspace(0, 1, 50), 13)
    assert_allclose(powers @ rt.linalg.lstsq(powers, np.exp(t)).solution, np.exp(t), atol=1e-13)


def test_lstsq_has_the_derivatives_of_the_normal_equations():
    def third(solve):
        return rt.jacfwd(rt.hessian(lambda x: rt.sum(rt.sin(solve(x[:, :2], x[:, 2])))))(x)

    x = rt.asarray(regular(4)[:, :3] + 0.2)
    want = third(lambda a, b: rt.linalg.solve(a.T @ a, a.T @ b))
    assert_allclose(third(lambda a, b: rt.linalg.lstsq(a, b).solution), want, atol=1e-9)


@pytest.mark.parametrize("name", ["eigh", "eig", "qr", "svd", "pinv", "slogdet"])
def test_a_rule_that_is_replayed_in_reverse_keeps_its_own_derivatives(name):
    def f(a):
        results = getattr(rt.linalg, name)(a + a.T)
        return sum(rt.sum(abs(y) ** 4) for y in (results if name != "pinv" else [results]))

    a, t = rt.asarray(np.diag([1.0, 2, 4]) + 0.2 * normal(3, 3)), rt.asarray(normal(3, 3))
    want = rt.jvp(lambda a: rt.jvp(f, (a,), (t,))[1], (a,), (t,))[1]
    for _ in range(3):
        assert_allclose(rt.sum(rt.grad(f)(a) * t), rt.jvp(f, (a,), (t,))[1])
        assert_allclose(rt.sum(rt.grad(lambda a: rt.sum(rt.grad(f)(a) * t))(a) * t), want)
        x = rt.asarray(a, requires_grad=True)
        (slope,) = rt.autograd.grad(f(x), [x], create_graph=True)
        assert_allclose(rt.sum(rt.autograd.grad(rt.sum(slope * t), [x])[0] * t).item(), want)


@pytest.mark.parametrize("dtype", DTYPES)
def test_lapacks_loops_on_strided_stacks(dtype):
    a = normal(3, 20, 6, 6, dtype=dtype)
    for x in layouts(a):
        w, v = rt.linalg.eigh(x)
        assert_near(v * w[..., None, :] @ v.mT, np.tril(a) + np.tril(a, -1).mT, dtype)
        assert_near(rt.linalg.eigvalsh(x), np.linalg.eigvalsh(a), dtype)
        u, s, vh = rt.linalg.svd(x[..., :4])
        assert_near(u[..., :4] * s[..., None, :] @ vh, a[..., :4], dtype)
        assert_near(rt.linalg.svdvals(x[..., :4, :]), np.linalg.svdvals(a[..., :4, :]), dtype)
        w, v = rt.linalg.eig(x)
        assert_near(abs(x @ v - v * w[..., None, :]), np.zeros_like(a), dtype)
        assert_near(rt.real(rt.sum(rt.linalg.eigvals(x), -1)), np.linalg.trace(a), dtype)


@pytest.mark.parametrize("dtype", ["float64", "complex64", "complex128"])
def test_eig_has_the_order_and_the_signs_of_numpy(dtype):
    a = normal(4, 5, 5, dtype=dtype)
    for got, want in zip(rt.linalg.eig(a), np.linalg.eig(a)):
        assert_near(got, want, np.promote_types(dtype, "F").name)


def test_determinants_leave_the_range_only_if_the_result_does():
    a = rt.diag(rt.asarray([1e200, 1e200, -1e-200, 1e-200]))
    assert_allclose(rt.linalg.det(a), -1)
    assert_allclose(rt.stack(rt.linalg.slogdet(1e100 * a)), [-1, 400 * np.log(10)])
    assert_allclose(rt.linalg.slogdet(rt.eye(2) * (1 + 2.0**-40)).logabsdet, 2.0**-39)
    assert [y.item() for y in rt.linalg.slogdet(rt.ones((3, 3)))] == [0, -np.inf]
    assert rt.linalg.det(rt.ones((20, 20))).item() == 0


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_nan_shows_in_its_own_matrix_alone():
    a = regular(2, 20)
    a[0, 7, 3] = np.nan
    for f in (rt.linalg.inv, rt.linalg.det, lambda a: rt.linalg.qr(a).R):
        assert [rt.any(rt.isnan(y)).item() for y in f(rt.asarray(a))] == [True, False]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rt.linalg.solve(rt.ones((2, 2)), rt.ones(2)), np.linalg.LinAlgError, "Singular"),
        (lambda: rt.linalg.inv(rt.stack([rt.eye(2), rt.ones((2, 2))])), ValueError, "Singular"),
        (lambda: rt.linalg.solve_triangular(0 * rt.eye(2), rt.ones(2)), ValueError, "Singular"),
        (lambda: rt.linalg.cholesky(rt.diag(20.0 - rt.arange(30))), ValueError, "positive"),
        (lambda: rt.linalg.eig(rt.full((2, 2), np.inf)), np.linalg.LinAlgError, "infs or NaNs"),
        (lambda: rt.linalg.solve(rt.ones((2, 3)), rt.ones(2)), ValueError, "solve: .* square"),
        (lambda: rt.linalg.solve_triangular(rt.eye(2), rt.ones(2), 3), ValueError, "trans is 3"),
        (lambda: rt.linalg.cho_solve(rt.eye(2), rt.ones(2)), TypeError, "expected a pair"),
        (lambda: rt.linalg.lstsq(rt.eye(2), rt.ones(3)), ValueError, "lstsq: .* do not suit"),
        (lambda: rt.linalg.lstsq(rt.eye(2), 1.0), ValueError, "lstsq: .* do not suit"),
        (lambda: rt.ops.solve(*[rt.eye(2)] * 3), ValueError, "are not those of"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("shape", [(330,), (300, 6)])
def test_the_same_bits_at_any_thread_count(shape):
    a, before = rt.asarray(regular(*shape)), rt.get_num_threads()

    def results(threads):
        rt.set_num_threads(threads)
        return [rt.linalg.inv(a), rt.linalg.cholesky(a @ a.mT), *rt.linalg.qr(a)]

    try:
        one, three = results(1), results(3)
    finally:
        rt.set_num_threads(before)
    for x, y in zip(one, three):
        assert_array_equal(x, y)
    for got, want in zip(
        three,
        (
            a.mT @ rt.linalg.inv(a @ a.mT),
            np.linalg.cholesky(np.asarray(a @ a.mT)),
            *np.linalg.qr(np.asarray(a)),
        ),
    ):
        assert_allclose(got, want, atol=1e-12)

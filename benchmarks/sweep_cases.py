"""What `sweep.py` times: each public elementwise op of the registry, and a statement for the rest.

A case is Python source. Spellings are separated by " | ": we run the first, and each peer the first
that it can run to the same result. Functions are named without their module. The variables are:

    x, y, z   matrices             v, u     vectors of n elements     w       a row of x
    a         positive definite    p        probabilities like x      line    a sorted row
    b         a mask like x        mask     one like v                order   argsort of x's rows
    i         indices into v       r, c     a row, a column for each row of x
    n, rows, columns, dtype        the size, shape and dtype of x
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import runtime as rt

Interval = tuple[float, float]

STATEMENTS = {
    "operators": """
        x + y
        x * 2.5
        x ** 2
        x ** 1.7
        x * y + z
        where(b, x, y)
        clip(x, 0.8, 1.2)
        polygamma(1, x)
        masked_fill(x, b, 0.0) | where(b, 0.0, x)
        erfcx(x)
        polyval(w[:4], x)
    """,
    "reductions": """
        sum(x)
        sum(x, 0)
        sum(x, 1)
        mean(x, 1)
        amax(x)
        amax(x, 1)
        amin(x, 0)
        prod(x, 0)
        var(x, correction=1)
        std(x, 1, correction=1)
        all(b)
        any(b, 1)
        count_nonzero(x)
        argmax(x)
        argmax(x, 1)
        argmin(x, 0)
        cumsum(v, 0)
        cumsum(x, 0)
        cumprod(x, 1)
        cummax(x, 1) | maximum.accumulate(x, 1)
        cummin(x, 0) | minimum.accumulate(x, 0)
        logsumexp(x, 1)
        logcumsumexp(x, 1) | logaddexp.accumulate(x, 1) | cumlogsumexp(x, 1)
        diff(x)
        linalg.norm(x)
        linalg.vector_norm(x, axis=1)
        linalg.matrix_norm(x, ord=1)
        linalg.vecdot(x, x)
        vdot(v, u)
        einsum('ij,ij->i', x, x)
        linalg.trace(x) | trace(x)
    """,
    "networks": """
        softmax(x, 1)
        log_softmax(x, 1)
        gelu(x, approximate='tanh') | gelu(x, approximate=True)
        glu(x)
        swiglu(x, y) | silu(x) * y
        layer_norm(x, (columns,), w, w) | standardize(x) * w + w
        rms_norm(x, (columns,), w, 1e-5) | x * rsqrt(mean(x * x, 1, keepdims=True) + 1e-5) * w
        batch_norm(x, None, None, w, w, True) | standardize(x, 0) * w + w
        group_norm(x, 1, w, w) | standardize(x) * w + w
        instance_norm(x[None]) | standardize(x[None])
        cross_entropy(x, c) | -mean(take_along_axis(log_softmax(x, 1), c[:, None], 1))
        nll_loss(x, c) | -mean(take_along_axis(x, c[:, None], 1))
        binary_cross_entropy(x / 2, p) | -mean(p * log(x / 2) + (1 - p) * log1p(-x / 2))
        binary_cross_entropy_with_logits(x, p) | mean(logaddexp(0, x) - x * p)
        kl_div(x, p, reduction='sum') | sum(xlogy(p, p) - p * x)
        mse_loss(x, p) | mean((x - p) ** 2)
        l1_loss(x, p) | mean(abs(x - p))
        huber_loss(x, p) | mean(where(abs(x - p) < 1, (x - p) ** 2 / 2, abs(x - p) - 0.5))
        smooth_l1_loss(x, p) | mean(where(abs(x - p) < 1, (x - p) ** 2 / 2, abs(x - p) - 0.5))
        embedding(r, x) | x[r]
        one_hot(c, columns)
    """,
    "shapes": """
        reshape(x, (-1,))
        permute_dims(x, (1, 0)) | permute(x, (1, 0))
        moveaxis(x, 0, 1)
        expand_dims(v, 0) | unsqueeze(v, 0)
        broadcast_to(w, (rows, columns))
        flip(x, (1,))
        diagonal(x)
        diag(a[0])
        diag_embed(a[0]) | diag(a[0])
        tril(x)
        triu(x)
        roll(x, 1, 1)
        fft.fftshift(x)
        fft.ifftshift(v)
        tile(x, (1, 2))
        repeat(v, 2) | repeat_interleave(v, 2)
        pad(x, 1) | pad(x, (1, 1, 1, 1))
        pad(x, 1, 'edge') | pad(x[None], (1, 1, 1, 1), 'replicate')[0]
        concat([x, x], axis=1)
        stack([v, u])
        split(v, 2) | chunk(v, 2)
    """,
    "indexing": """
        v[3]
        x[1, 2]
        x[1:, ::2]
        x[:, None]
        v[i]
        x[r]
        x[r, c]
        v[mask]
        take(x, c[:columns], 1) | index_select(x, 1, c[:columns])
        take_along_axis(x, order, 1) | gather(x, 1, order)
        gather_nd(x, stack([r, c], 1)) | x[r, c]
        v[3] = 1.0; v | v.at[3].set(1.0)
        v[2:5] = 0.0; v | v.at[2:5].set(0.0)
        v[i] = 1.0; v | v.at[i].set(1.0)
        v[mask] = 0.0; v | where(mask, 0.0, v)
        put_along_axis(x, order, p, 1) | scatter(x, 1, order, p)
        index_add(x, 0, r, x) | x.at[r].add(x)
        scatter_add(v, 0, i, u) | v.at[i].add(u)
        scatter_max(v, 0, i, u) | scatter_reduce(v, 0, i, u, 'amax') | v.at[i].max(u)
        scatter_min(v, 0, i, u) | scatter_reduce(v, 0, i, u, 'amin') | v.at[i].min(u)
        scatter_nd_add(v, i[:, None], u) | index_add(v, 0, i, u) | v.at[i].add(u)
        segment_sum(v, i, n) | index_add(zeros_like(v), 0, i, v) | zeros_like(v).at[i].add(v)
        bincount(i, v, minlength=n) | bincount(i, v, length=n)
    """,
    "sorting": """
        sort(v)
        sort(x)
        argsort(v, stable=True)
        median(v) | quantile(v, 0.5)
        topk(x, 2) | top_k(x, 2) | sort(x)[:, :-3:-1]
        kthvalue(x, 2) | partition(x, 1)[:, 1]
        searchsorted(line, v)
        interp(v, line, w)
        nonzero(mask) | nonzero(mask, as_tuple=True)
        flatnonzero(mask) | nonzero(mask, as_tuple=True)
        unique(i)
        isin(i, r[:100])
    """,
    "creation": """
        zeros(n, dtype=dtype)
        full_like(x, 2.0)
        arange(n, dtype=dtype)
        linspace(0, 1, n, dtype=dtype)
        eye(min_side, dtype=dtype)
        asarray([1.0, 2.0], dtype=dtype)
        copy(x) | clone(x)
        astype(x, float16) | x.to(float16)
        astype(x, int32) | x.to(int32)
        astype(i, dtype) | i.to(dtype)
        array(to_numpy(x)) | tensor(to_numpy(x))
        save(path, x); load(path) | save(x, path); load(path)
    """,
    "random": """
        rng.random(n, dtype) | rand(n, dtype=dtype) | random.uniform(key, (n,), dtype)
        rng.standard_normal(n, dtype) | randn(n, dtype=dtype) | random.normal(key, (n,), dtype)
        rng.uniform(-1, 1, n) | random.uniform(key, (n,), float64, -1, 1)
        rng.normal(1, 2, n) | normal(1, 2, (n,), dtype=float64)
        rng.integers(0, 1000, n) | randint(0, 1000, (n,)) | random.randint(key, (n,), 0, 1000)
        rng.permutation(n) | randperm(n) | random.permutation(key, n)
        rng.choice(v, n) | v[randint(0, n, (n,))] | random.choice(key, v, (n,))
        dropout(x, 0.5, rng=rng) | dropout(x, 0.5) | x * 2 * random.bernoulli(key, 0.5, x.shape)
    """,
    "products": """
        matmul(a, a)
        x @ w
        dot(a, a[0]) | mv(a, a[0])
        inner(a, a)
        tensordot(a, a, 1)
        addmm(a, a, a) | a + a @ a
        einsum('ij,jk,k', a, a, a[0])
        outer(a[0], a[1])
        kron(a, a[:2, :2])
        linalg.cross(x[:, :3], x[:, 1:4])
    """,
    "linalg": """
        linalg.solve(a, a[0] + 1)
        linalg.solve_triangular(a, a) | linalg.solve_triangular(a, a, upper=True)
        linalg.cho_solve((a, True), a[:2].T) | cholesky_solve(a[:2].T, tril(a))
        linalg.lstsq(a[:, ::2], a[:2].T)
        linalg.inv(a)
        linalg.det(a)
        linalg.slogdet(a)[1]
        linalg.cholesky(a + a.T)
        abs(linalg.qr(a)[0])
        linalg.eigh(a + a.T)
        linalg.eigvalsh(a + a.T)
        sum(linalg.eig(a)[0] ** 2).real
        sum(linalg.eigvals(a) ** 2).real
        linalg.svd(a, full_matrices=False)[1]
        linalg.svdvals(a)
        linalg.pinv(a)
        linalg.matrix_power(a, 3)
        linalg.matrix_rank(a)
    """,
    "fourier": """
        fft.fft(x)
        fft.ifft(x)
        fft.rfft(x)
        fft.irfft(x)
        fft.fftn(x)
        fft.ifftn(x)
        fft.rfftn(x)
        fft.irfftn(x)
        imag(conj(x * 1j))
    """,
    "transforms": """
        vmap(lambda row: sum(tanh(row) * w))(x)
        vmap(grad(lambda row: log(sum(exp(row * w)))))(x)
        hessian(lambda q: sum(sin(q) * roll(q, 1)))(a[0])
        jacfwd(lambda q: tanh(q) * sum(q))(a[0])
        jvp(lambda q: sin(q) * q, (v,), (u,))[1]
        adam_step(v, u, zero, zero, count)
        sgd_step(v, u, zero, count)
    """,
}
SIZED_BY_DATA = re.compile(r"bincount|^v\[mask\]$|nonzero\(mask|unique|to_numpy|path")
NO_GRADIENT = re.compile(r"\] = |_step\(|to_numpy|path|full_like")

# The peers' spellings of elementwise ops that they know by another name, or not at all.
OTHER_SPELLINGS = {
    "equal": "eq(x, y)", "bitwise_invert": "bitwise_not(x)", "copy": "clone(x)",
    "gelu": "gelu(x, approximate=False) | x * ndtr(x)", "frac": "x - trunc(x)",
    "lerp": "x + z * (y - x)", "logsigmoid": "log_expit(x) | log_sigmoid(x)",
    "sigmoid": "expit(x)", "relu": "maximum(x, 0)", "rsqrt": "1 / sqrt(x)",
    "softsign": "soft_sign(x)", "hardsigmoid": "hard_sigmoid(x)", "hardswish": "hard_swish(x)",
    "hardtanh": "hard_tanh(x) | clip(x, -1, 1)", "softplus": "logaddexp(x, 0)",
}  # fmt: skip


@dataclass(frozen=True)
class Case:
    group: str
    spellings: tuple[str, ...]
    domains: tuple[Interval, ...] = ((0.5, 1.5),) * 3  # of x, y and z
    kind: str = "f"  # of x, y and z: floats, integers or bools

    @property
    def compiles(self) -> bool:
        return not SIZED_BY_DATA.search(self.spellings[0])

    @property
    def may_differentiate(self) -> bool:
        return self.kind == "f" and not NO_GRADIENT.search(self.spellings[0])


def public_ops() -> dict[str, rt.plugin.Op]:
    names = {name for module in (rt, rt.special, rt.nn, rt.linalg, rt.fft) for name in dir(module)}
    return {op.name: op for op in rt.ops if op.name in names}


def elementwise_case(op: rt.plugin.Op) -> Case:
    arity = op.arity or len(op.checks.cases[0].operands)
    domain = op.checks.domain
    spellings = [f"{op.name}({', '.join('xyz'[:arity])})"]
    spellings += OTHER_SPELLINGS[op.name].split(" | ") if op.name in OTHER_SPELLINGS else []
    kind = {"bitwise": "i", "logical": "b"}.get(op.name.partition("_")[0], "f")
    domains = tuple(domain) if isinstance(domain, list) else (domain,) * arity
    return Case("elementwise", tuple(spellings), domains, kind)


def all_cases() -> Iterator[Case]:
    """An op that no statement calls is tried as elementwise: a new one runs, or fails loudly."""
    lines = [(group, x.strip()) for group, text in STATEMENTS.items() for x in text.splitlines()]
    stated = [Case(group, tuple(line.split(" | "))) for group, line in lines if line]
    called = {name for case in stated for name in re.findall(r"(\w+)\(", case.spellings[0])}
    called |= {"max", "min", "cumulative_sum", "cumulative_prod"}  # by their NumPy names
    for name, op in public_ops().items():
        takes_numbers = op.kind == "elementwise" and name not in ("where", "polygamma")
        if takes_numbers or name not in called:
            yield elementwise_case(op)
    yield from stated

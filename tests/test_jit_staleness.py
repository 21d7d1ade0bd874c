"""A compiled function never gives the answer to an earlier question."""

import collections
import dataclasses
import enum
import fractions
import functools
import itertools
import random
import sys
import types

import numpy as np
import pytest

import runtime as rt

X = rt.asarray([1.0, 2.0])

# Each defines `f`, and after the dashes changes something that it reads.
CHANGES = """
global: rate = 2; f = lambda x: x * rate -- rate = 3
global of a helper: rate = 2; g = lambda x: x * rate; f = lambda x: g(x) -- rate = 3
helper: g = rt.sin; f = lambda x: g(x) -- g = rt.cos
shadowed builtin: f = lambda x: abs(x) -- abs = rt.negative
type of a number: n = 1; f = lambda x: x.astype('int8') * n -- n = 1.0
sign of zero: z = 0.0; f = lambda x: x / z -- z = -0.0
cell: f = (lambda rate: lambda x: x * rate)(2) -- f.__closure__[0].cell_contents = 3
default: f = lambda x, rate=2: x * rate -- f.__defaults__ = (3,)
mutable default: f = lambda x, *, c=[2]: x * c[0] -- f.__kwdefaults__['c'][0] = 3
code: f = lambda x: x -- f.__code__ = (lambda x: -x).__code__
attribute of a function: f = lambda x: x * f.rate; f.rate = 2 -- f.rate = 3
in a comprehension: rate = 2; f = lambda x: sum([x * rate for _ in 'ab']) -- rate = 3
under a transform: rate = 2; f = rt.vmap(rt.grad(lambda x: x * rate)) -- rate = 3
under jit: rate = 2; g = rt.jit(lambda x: x * rate); f = lambda x: g(x) -- rate = 3
under no_grad: rate = 2; f = rt.no_grad()(lambda x: x * rate) -- rate = 3
partial: c = {'a': 2}; f = functools.partial(lambda x, c: x * c['a'], c=c) -- c['a'] = 3
tensor, updated: w = rt.ones(2); f = lambda x: x * rt.exp(w) -- w += 1
tensor, assigned: w = rt.ones(2); f = lambda x: x * w.sum() -- w[0] = 5
tensor, rebound: w = rt.ones(2); f = lambda x: x * w -- w = rt.zeros(1)
tensor, shared: a = np.ones(2); w = rt.asarray(a, copy=False); f = lambda x: x * w -- a[0] = 5
gradient: w = rt.ones(2); w.grad = rt.ones(2); f = lambda x: x * w.grad -- w.grad = rt.zeros(2)
no gradient: w = rt.ones(2); f = lambda x: x * (w.grad is None) -- w.grad = w
requires_grad: w = rt.ones(2); f = lambda x: x * w.requires_grad -- w.requires_grad_()
array: a = np.ones(2); f = lambda x: x * a -- a[0] = 5
array, through NumPy: a = np.ones(2); f = lambda x: x * a.sum() -- a[0] = 5
array, a view: a = np.ones(4); b = a[::2]; f = lambda x: x * b -- a[0] = 5
array of indices: a = np.zeros(2, int); f = lambda x: x[a] -- a[0] = 1
array from a cache: g = functools.cache(lambda: np.ones(2)); f = lambda x: x * g() -- g()[0] = 5
item: c = {'a': {'b': [2]}}; f = lambda x: x * c['a']['b'][0] -- c['a']['b'][0] = 3
item by a variable: c = {'a': 2}; f = lambda x: sum(x * c[k] for k in c) -- c['b'] = 3
item by get: c = {}; f = lambda x: x * c.get('a', 2) -- c['a'] = 3
length: c = [rt.sin]; f = lambda x: sum(g(x) for g in c) -- c.append(rt.cos)
set: c = set(); f = lambda x: x * ('a' in c) -- c.add('a')
chain: c = collections.ChainMap({'a': 2}); f = lambda x: x * c['a'] -- c['a'] = 3
namespace: c = Space(b=Space(a=2)); f = lambda x: x * c.b.a -- c.b.a = 3
attribute by name: c = Space(a=2); f = lambda x: x * getattr(c, 'a') -- c.a = 3
absent attribute: c = Space(); f = lambda x: x * getattr(c, 'a', 2) -- c.a = 3
all attributes: m = Model(); f = lambda x: x * len(vars(m)) -- m.extra = 3
module: f = lambda x: x * settings.rate -- settings.rate = 3
local import: exec('def f(x): import settings; return x * settings.rate') -- settings.rate = 3
self: m = Model(); f = m.forward -- m.rate = 3
callable object: m = f = Model() -- m.rate = 3
class attribute: m = f = Model() -- Model.shift = 3
class attribute, hidden: m = f = Model() -- m.shift = 3
class attribute, overridden: m = f = Child() -- Child.shift = 3
method: m = f = Model() -- Model.forward = lambda self, x: x
method, overridden: m = f = Child() -- m.forward = rt.sin
static method: f = lambda x: Model.twice(x) -- Model.twice = staticmethod(rt.sin)
property: m = Model(); f = lambda x: x * m.half -- m.rate = 3
cached property: m = Model(); f = lambda x: x * m.cached -- m.cached = 7
operator: m = Model(); f = lambda x: m @ x -- m.rate = 3
constructor: f = lambda x: Model()(x) -- START = 3
slot: m = Slotted(); m.rate = 2; f = lambda x: x * m.rate -- m.rate = 3
seed: rng = rt.random.default_rng(0); f = lambda x: x * (rng.state % 7) -- rng.random()
"""
CLASSES = """
START = 2
class Model:
    shift = 1
    def __init__(self): self.rate = START
    def __call__(self, x): return self.forward(x)
    def __matmul__(self, x): return x * self.rate
    def forward(self, x): return x * self.rate + self.shift
    half = property(lambda self: self.rate / 2)
    twice = staticmethod(lambda x: 2 * x)
    @functools.cached_property
    def cached(self): return 2
class Child(Model): pass
class Slotted: __slots__ = ['rate']
"""


@pytest.mark.parametrize("case", CHANGES.strip().splitlines(), ids=lambda case: case.split(":")[0])
def test_a_change_outside_is_seen(case, monkeypatch):
    settings = types.ModuleType("settings")
    settings.rate = 2
    monkeypatch.setitem(sys.modules, "settings", settings)
    names = {"__name__": "script", "Space": types.SimpleNamespace, "settings": settings}
    names |= {module.__name__: module for module in (functools, collections)} | {"rt": rt, "np": np}
    definition, change = case.split(": ", 1)[1].split(" -- ")
    exec(CLASSES + definition, names)
    compiled = rt.jit(names["f"])
    before = [repr(compiled(X)) for _ in range(3)]
    assert before == [repr(names["f"](X))] * 3
    assert compiled.trace_count == 1 + case.startswith("cached")
    exec(change, names)
    assert repr(compiled(X)) == repr(names["f"](X)) != before[0]


def test_what_is_not_read_causes_no_trace():
    state = types.SimpleNamespace(rate=2.0, steps=0, calls=0, log=[], table={"a": 1, "b": 2})
    w, counts, calls = rt.ones(2), collections.defaultdict(int), 0

    @rt.jit
    def f(x, scale):
        nonlocal calls
        calls += 1
        state.calls += 1
        counts["f"] += 1
        state.log.append(x.shape)
        return x * state.rate * state.table["a"] * w * scale

    for i in range(1, 5):
        assert f(rt.ones((i, 2)), i / 2).tolist() == [[i * i] * 2] * i
        state.steps, state.rate, state.table["b"] = i, float("2"), i
        w += 1
    assert f.trace_count == calls == state.calls == counts["f"] == len(state.log) == 1


def test_going_back_to_an_earlier_value_finds_its_program():
    mode = types.SimpleNamespace(training=True)
    f = rt.jit(lambda x: x * 2 if mode.training else x)
    for mode.training in (True, False) * 3:
        assert f(X).tolist() == (X * (1 + mode.training)).tolist()
    assert f.trace_count == 2


def counter():
    state = types.SimpleNamespace(t=0)

    def f(x):
        state.t += 1
        return x / state.t

    return f


def drawing(make, draw):
    source = make()
    return lambda x: x * draw(source)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (counter, "changes 't'"),
        (lambda: drawing(lambda: [1, 2, 3, 4], lambda c: c.pop()), "changes a list"),
        (lambda: drawing(lambda: np.random.default_rng(0), lambda r: r.normal()), "default_rng"),
        (lambda: drawing(lambda: np.random.seed(0), lambda _: np.random.rand()), "default_rng"),
        (lambda: drawing(lambda: random.seed(0), lambda _: random.random()), "default_rng"),
        (lambda: drawing(itertools.count, lambda c: next(c)), "iterator"),
    ],
)
def test_a_function_with_python_state_stays_right_and_warns(make, reason):
    eager = make()
    expected, compiled = [eager(X).tolist() for _ in range(4)], rt.jit(make())
    with pytest.warns(UserWarning, match=f"traced at every call: .*{reason}"):
        np.testing.assert_allclose([compiled(X).tolist() for _ in range(4)], expected)


def test_a_captured_generator_advances_as_it_would_eagerly():
    ours, theirs = rt.random.default_rng(1), rt.random.default_rng(1)
    f = rt.jit(lambda x: x + ours.normal(size=x.shape))
    for n in (2, 2, 5):
        np.testing.assert_allclose(f(rt.zeros(n)), theirs.normal(size=n))
        assert ours.random() == theirs.random()
    assert f.trace_count == 1


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: object
    note: object = dataclasses.field(default=0, compare=False)


Pair = collections.namedtuple("Pair", "a b")
Mode = enum.Enum("Mode", "A B")
DISTINCT = [1, 1.0, True, "1", None, 0.0, -0.0, 1j, (1,), [1], (1.0,), (1, 1), Pair(1, 1)]
DISTINCT += [Pair(1, True), Frozen(1), Frozen(1.0), Frozen(1, 1), {1: 1}, {True: 1}, {1}, {1.0}]
DISTINCT += [Mode.A, Mode.B, rt.float32, np.float32(1), fractions.Fraction(1), slice(1), range(1)]


def test_static_arguments_are_told_apart_and_equal_ones_share_a_program():
    f = rt.jit(lambda x, key: (x, repr(key)), static_argnums=1)
    for key in DISTINCT * 2:
        assert f(X, key)[1] == repr(key)
    for key in (Frozen(1), [1], Pair(1, 1), fractions.Fraction(1), float("1")):
        assert f(X, key)[1] == repr(key)
    assert f.trace_count == len(DISTINCT)
    assert f(X, key=2.5)[1] == "2.5"


def test_ints_and_bools_are_static_and_floats_are_not():
    f = rt.jit(lambda x, n: x * n)
    x = rt.ones(2, "int8")
    for n in (1, True, 1.0, 2.5, 1j, np.float32(2), 1, -0.0):
        assert repr(f(x, n)) == repr(x * n)
    assert f.trace_count == 5
    assert f(rt.ones(2, "float32"), 0.1).dtype is rt.float32


@pytest.mark.parametrize("make", [list, np.array, rt.asarray])
def test_a_static_argument_may_change_in_place(make):
    f, key = rt.jit(lambda x, key: x * key[0], static_argnums=-1), make([2.0])
    assert f(X, key).tolist() == [2, 4]
    key[0] = 3.0
    assert f(X, key).tolist() == [3, 6]


def test_a_compiled_method_sees_each_instance():
    @dataclasses.dataclass
    class Model:
        rate: float

        @rt.jit
        def forward(self, x):
            return x * self.rate

    a, b = Model(2), Model(3)
    assert [m.forward(X)[0] for m in (a, b, a)] == [2, 3, 2]
    a.rate = 4
    assert [m.forward(X)[0] for m in (a, b)] == [4, 3]
    assert [Model(i).forward(X)[0] for i in range(100)] == list(range(100))


def test_the_order_of_a_dict_is_part_of_the_call():
    f = rt.jit(lambda d, **named: rt.stack([*d.values(), *named.values()]))
    assert f({"a": 1.0, "b": 2.0}, p=3.0, q=4.0).tolist() == [1, 2, 3, 4]
    assert f({"b": 2.0, "a": 1.0}, q=4.0, p=3.0).tolist() == [2, 1, 4, 3]
    assert list(rt.jit(lambda x: {"b": x, "a": x})(X)) == ["b", "a"]


def test_the_grad_mode_is_seen():
    f = rt.jit(lambda x: x * rt.is_grad_enabled())
    assert f(X)[0] == 1
    with rt.no_grad():
        assert f(X)[0] == 0


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: x + y,
        lambda x, y: x.mean() + y / x.shape[0],
        lambda x, y: rt.grad(lambda x: rt.sum(x * y))(x),
        lambda x, y: x[-1] * len(x) + sum(y),
        lambda x, y: x[::2].sum() * rt.arange(y.size),
        lambda x, y: x * 2 if x.shape[0] == 1 else y,
        lambda x, y: rt.squeeze(y[:, None]),
    ],
)
def test_tracing_at_size_one_does_not_bake_it_in(f):
    compiled = rt.jit(f)
    for m, n in [(1, 1), (3, 3), (1, 3), (3, 1), (1, 1)]:
        x, y = rt.arange(1.0, m + 1), rt.arange(2.0, n + 2)
        np.testing.assert_allclose(compiled(x, y), f(x, y), strict=True)


@pytest.mark.parametrize(
    "use", [rt.sin, float, np.asarray, rt.jit(rt.sin), rt.grad(rt.sin), lambda x: X + x]
)
def test_a_traced_value_that_escapes_raises_when_used(use):
    kept, box = [], {}

    def f(x):
        kept.append(x.sum())
        box["x"] = x.sum()
        return x

    rt.jit(f)(X)
    for x in (kept[0], box["x"]):
        with pytest.raises(RuntimeError, match="escaped"):
            use(x)
        with pytest.raises(RuntimeError, match="escaped"):
            rt.jit(lambda y, x=x: x + y)(X)


def test_rebinding_captured_state_is_refused_and_loses_nothing():
    model = types.SimpleNamespace(w=X, layers=[{"w": X}])

    def by_attribute():
        model.w = model.w - 1

    def by_item():
        model.layers[0]["w"] = model.layers[0]["w"] - 1

    for step in (by_attribute, by_item):
        with pytest.raises(RuntimeError, match="update the tensor in place"):
            rt.jit(step)()
        assert model.w is X and model.layers[0]["w"] is X


def test_traced_tensors_in_an_unknown_container_are_refused():
    with pytest.raises(TypeError, match="inside a Frozen"):
        rt.jit(lambda x: Frozen([x]))(X)

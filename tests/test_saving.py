"""`rt.save` and `rt.load`."""

import collections
import dataclasses
import json
import os
import resource
import signal
import sys
import types
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import optree
import pytest
import safetensors.numpy

import runtime as rt
from runtime.plugin import ALL

X = np.arange(6.0).reshape(2, 3)
SAMPLE = Path(__file__).parent / "data" / "format_1.safetensors"


class Moments(NamedTuple):
    mean: Any
    step: int


@dataclasses.dataclass(frozen=True, slots=True)
class Settings:
    rate: float
    scale: Any = None
    made = []  # noqa: RUF012

    def __post_init__(self):
        self.made.append(self)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.safetensors"


def round_trip(path, tree, **options):
    rt.save(path, tree)
    return rt.load(path, **options)


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_every_bit_of_every_dtype_and_layout(path, dtype):
    bits = np.random.default_rng(0).integers(0, 2 if dtype is rt.bool else 256, (4, 96), np.uint8)
    x = rt.asarray(bits.view(dtype.dtype))
    views = [x, x.T, x[::-1, ::2], x[1, 2], x[:0], rt.broadcast_to(x[0], (2, x.shape[1]))]
    for view, back in zip(views, round_trip(path, views), strict=True):
        assert (back.dtype, back.shape) == (dtype, view.shape)
        assert np.asarray(back).tobytes() == np.asarray(view).tobytes()


def test_containers_and_plain_values(path):
    tree = {
        "z": [1, 2.0, True, None, "é\n", 1 - 2j, 2**80, float("inf"), -0.0, (), {}],
        3: Moments((0.1,), 7),
        ("a", 1): collections.OrderedDict(b=Settings(0.5), a=types.SimpleNamespace(x=1)),
    }
    assert repr(round_trip(path, tree)) == repr(tree)
    assert type(rt.load(path)[3]) is Moments
    assert round_trip(path, None) is None
    assert round_trip(path, X).tolist() == X.tolist()


def test_names_that_collide(path):
    tree = {"a.b": rt.asarray(1), "a": {"b": rt.asarray(2)}, "__metadata__": rt.asarray(3)}
    assert optree.tree_map(int, round_trip(path, tree)) == optree.tree_map(int, tree)


def test_parameters_come_back_as_parameters_and_stay_tied(path):
    w = rt.asarray(X, requires_grad=True)
    first, second, loss = round_trip(path, [w, w, w.sum()])
    assert first is second
    assert (first.requires_grad, first.is_leaf, loss.requires_grad) == (True, True, False)
    with pytest.raises(TypeError, match="detach"):
        rt.grad(lambda x: round_trip(path, x))(rt.asarray(1.0))


def test_classes_that_cannot_be_found_keep_their_fields_and_like_restores_them(path):
    local = collections.namedtuple("Local", "b a")
    record = dataclasses.make_dataclass("Record", ["pair", "table"])
    tree = record(local(1, None), collections.defaultdict(list, y=2, x=collections.deque([3])))
    back = round_trip(path, tree)
    assert (back.pair.b, back.pair.a, back.table["y"]) == (1, None, 2)
    assert repr(rt.load(path, like=tree)) == repr(tree)
    with pytest.raises(ValueError, match=r"at \['pair'\] the file has \['b', 'a'\].*a leaf"):
        rt.load(path, like=record(0, tree.table))


def test_loading_runs_no_constructor_and_imports_nothing(path):
    rt.save(path, Settings(0.1, rt.asarray(X)))
    made = len(Settings.made)
    assert type(rt.load(path)) is Settings
    assert len(Settings.made) == made
    for form in ("dataclass", "namedtuple"):
        for module, name in [("this", "s"), ("builtins", "print")]:
            about = {"type": form, "module": module, "name": name, "keys": ["x"], "items": [1]}
            text = json.dumps(about)
            header = {"format": "1", "tree": text, "crc32": str(zlib.crc32(text.encode()))}
            safetensors.numpy.save_file({}, path, {f"runtime.{k}": v for k, v in header.items()})
            assert rt.load(path).x == 1
    assert "this" not in sys.modules


def test_any_cut_or_changed_byte_is_noticed_or_harmless(path):
    tree = {"w": rt.asarray(X), "n": Moments(rt.asarray([1, 2], rt.int8), 5)}
    rt.save(path, tree)
    good = path.read_bytes()
    for i in range(len(good)):
        path.write_bytes(good[:i])
        with pytest.raises(ValueError, match="damaged"):
            rt.load(path)
        path.write_bytes(good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :])
        try:
            assert repr(rt.load(path)) == repr(tree)
        except ValueError as error:
            assert path.name in str(error)


@pytest.mark.parametrize("size", [2 << 20, (5 << 20) + 3])
def test_a_large_tensor_has_the_checksum_of_zlib(path, size):
    data = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    assert np.array_equal(round_trip(path, data), data)
    with safetensors.safe_open(path, "numpy") as file:
        assert json.loads(file.metadata()["runtime.tree"])["crc32"] == zlib.crc32(data)
    damaged = bytearray(path.read_bytes())
    damaged[size // 2] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(ValueError, match="damaged"):
        rt.load(path)


def test_a_failed_write_leaves_the_old_file(path):
    rt.save(path, [1])
    with pytest.raises(TypeError, match=r"object at \['a', 1\]"):
        rt.save(path, {"a": [X, object()]})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))  # as on a disk that fills up
    try:
        with pytest.raises(OSError, match="cannot write"):
            rt.save(path, rt.zeros(1 << 18))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert rt.load(path) == [1]
    assert os.listdir(path.parent) == [path.name]


def test_saving_again_keeps_the_mode_a_link_and_what_was_loaded(path):
    before = round_trip(path, X)
    path.chmod(0o640)
    (link := path.with_name("latest")).symlink_to(path)
    rt.save(link, -X)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    assert (before.tolist(), rt.load(path).tolist()) == (X.tolist(), (-X).tolist())


def test_bad_paths(path):
    with pytest.raises(FileNotFoundError):
        rt.load(path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        rt.save(path / "inner", X)
    with pytest.raises(FileExistsError, match="regular file"):
        rt.save(path.parent, X)
    with pytest.raises(TypeError, match="path comes first"):
        rt.save({"x": X}, path)
    np.savez(archive := path.with_suffix(".npz"), x=X)
    with pytest.raises(ValueError, match="zip archive"):
        rt.load(archive)


def test_a_later_format_is_refused(path):
    safetensors.numpy.save_file({}, path, {"runtime.format": "2"})
    with pytest.raises(ValueError, match="format 2"):
        rt.load(path)


def test_the_stored_sample_of_format_1_still_opens():
    # Never write this file again: it stands for the files that users have.
    tree = rt.load(SAMPLE)
    (w, b), state = tree["layers"][0], tree["state"]
    assert (w.dtype, w.requires_grad, w.tolist()) == (rt.float32, True, X.T.tolist())
    assert (b.dtype, b.tolist()) == (rt.bfloat16, [0.5, -3])
    assert (state.mean.tolist(), state.step) == ([1 + 2j], 7)
    assert (tree["settings"].rate, tree["settings"].scale) == (0.1, None)
    assert tree[1, "key"] == collections.OrderedDict(b=1j, a="text")


def test_files_of_and_for_pytorch(path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2)).bfloat16()
    save_file(model.state_dict(), path, {"format": "pt"})
    ours = rt.load(path)
    assert ours["0.weight"].dtype is rt.bfloat16
    assert {name: x.tolist() for name, x in ours.items()} == {
        name: x.tolist() for name, x in model.state_dict().items()
    }
    rt.save(path, [{"weight": rt.asarray(X.T, rt.bfloat16).T}])
    assert not model.load_state_dict(load_file(path), strict=False).unexpected_keys
    assert model[0].weight.tolist() == X.tolist()
    save_file({"small": torch.zeros(2, dtype=torch.float8_e4m3fn)}, path)
    with pytest.raises(ValueError, match="F8_E4M3"):
        rt.load(path)

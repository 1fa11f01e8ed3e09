"""What torch.save and TorchScript write around weights."""

import argparse
import collections
import dataclasses
import datetime
import enum
import fractions
import functools
import os
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing._internal.two_tensor import TwoTensor

from tests.weights.read_files import assert_same, checkpoint_command, network, under

pytestmark = pytest.mark.filterwarnings("ignore")
Pair = collections.namedtuple("Pair", "first second")


class Mode(enum.Enum):
    FAST = 1


@dataclasses.dataclass(slots=True)
class Config:
    rate: object


class Restored:
    def __init__(self, content):
        self.content = content

    def __getstate__(self):
        return [self.content]

    def __setstate__(self, state):
        [self.content] = state


class ByKeyword:
    def __new__(cls, *, size):
        return super().__new__(cls)

    def __getnewargs_ex__(self):
        return (), {"size": 3}


class Settings(dict):
    pass


class History(list):
    pass


class Tagged(torch.Tensor):
    pass


class OnAccelerator:
    """Pickled as PyTorch pickles a tensor of a device that has no storage, such as XLA's."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __reduce__(self):
        arguments = self.tensor, self.tensor.dtype, "xla:0", False
        return torch._utils._rebuild_device_tensor_from_cpu_tensor, arguments


def save_in_every_form(files, value):
    for protocol in range(1, 6):
        for zipped in (True, False):
            options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": zipped}
            torch.save(value, files / f"{protocol}-{zipped}", **options)


def test_unknown_objects_are_passed_over(files):
    ring = argparse.Namespace()
    ring.next = argparse.Namespace(next=ring)
    knot = ([],)
    knot[0].append(knot)
    objects = {
        "args": argparse.Namespace(lr=0.1, out=Path("runs")),
        "best": np.float64(0.9),
        "confusion": np.eye(3),
        "numpy": np.random.get_state(),
        "generator": np.random.default_rng(0),
        "python": random.getstate(),
        "kinds": [Mode.FAST, {1, 2}, frozenset("a"), range(3), slice(1), 1j, ..., int, len],
        "bytes": [b"ab", bytearray(b"ab"), 1 << 3000, "é" * 300],
        "time": [datetime.datetime.now(), fractions.Fraction(1, 3)],
        "classes": [Restored(1), Pair(1, 2), Settings(a=1), History([1]), ByKeyword(size=3)],
        "collections": [collections.Counter("aa"), collections.deque([1])],
        "factory": functools.partial(torch.optim.SGD, lr=0.1),
        "torch": [torch.float16, torch.device("cpu"), torch.Size([2]), torch.__version__],
        "keys": {(1, 2): 3, None: 4, 0.5: 5, Mode.FAST: 6, 1: 7, "1": 8},
        "cycles": [ring, knot],
    }
    state = network().state_dict()
    save_in_every_form(files, {"model": state, "epoch": 3, "steps": 1 << 40, "on": True} | objects)
    torch.save({"model": state, "epoch": 3, "config": Config(1)}, files / "slots")
    files.read("weights")
    assert not files.errors and len(files.tensors) == 11
    for name, tensors in files.tensors.items():
        assert_same(tensors, under("model/", state))
        others = files.others[name]
        assert others["epoch"] == "3" and not any(key.startswith("args") for key in others)
        assert name == "slots" or (others["steps"], others["on"]) == (str(1 << 40), "true")


def test_no_code_is_run_from_a_file(files, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"weight": MakesAFolder()}, files / "alone")
    torch.save({"weight": torch.ones(1), "hook": MakesAFolder()}, files / "beside")
    files.read("weights")
    files.assert_refused({"alone": "mkdir"})
    assert_same(files.tensors["beside"], {"weight": torch.ones(1)})
    assert not (tmp_path / "made").exists()


def test_tensors_in_wrappers_are_unwrapped(files):
    base = torch.tensor([[0, 1.5], [2.5, 0]])
    noted, parameter = base.clone(), nn.Parameter(base.clone())
    noted.note = parameter.note = argparse.Namespace()
    scales, zeros = torch.tensor([0.5, 0.25]), torch.tensor([1, 2])
    wrapped = {
        "subclass": base.as_subclass(Tagged),
        "noted": noted,
        "parameter": parameter,
        "buffer": nn.Buffer(base.clone()),
        "device": OnAccelerator(base),
        "coo": base.to_sparse(),
        "csr": base.to_sparse_csr(),
        "bsc": base.to_sparse_bsc((1, 1)),
        "quantized": torch.quantize_per_tensor(base, 0.5, 3, torch.quint8),
        "channels": torch.quantize_per_channel(base, scales, zeros, 0, torch.qint8),
    }
    save_in_every_form(files, wrapped | {"meta": base.to("meta")})
    files.read("weights")
    assert not files.errors
    for name, tensors in files.tensors.items():
        assert_same(tensors, dict.fromkeys(wrapped, base))
        assert files.others[name]["meta"] == "meta [2, 2]"
    shown = checkpoint_command("show", files / "2-True", "--json")["tensors"]
    assert {t["name"]: t["shape"] for t in shown} == dict.fromkeys([*wrapped, "meta"], [2, 2])


def test_a_tensor_that_cannot_be_read_is_named(files):
    ones = torch.ones(2)
    torch.save({"net": {"w": TwoTensor(ones, ones + 1)}, "b": ones}, files / "subclass")
    torch.save({"w": torch.nested.nested_tensor([ones, ones[:1]])}, files / "nested")
    torch.save(
        {"w": torch.sparse_coo_tensor([[5]], [1.0], [2], check_invariants=False)}, files / "outside"
    )
    torch.save({"w": ones}, files / "text", pickle_protocol=0)
    torch.jit.freeze(torch.jit.script(nn.Linear(2, 2).eval())).save(files / "frozen")
    files.read("weights")
    files.assert_refused(
        {
            "subclass": "at 'net/w', it has a tensor that only Python's 'torch.testing",
            "nested": "_rebuild_nested_tensor",
            "outside": "at 'w', it has a malformed tensor",
            "text": "protocol 0",
            "frozen": "before torch.jit.freeze",
        }
    )


def test_tensors_in_unknown_objects_are_kept(files):
    weight = torch.rand(2)
    owner = argparse.Namespace(rate=0.1, weight=weight)
    owner.itself = owner
    holders = {
        "attributes": owner,
        "entries": Settings(w=weight),
        "default": collections.defaultdict(list, w=weight),
        "tuple": Pair(1, weight),
        "list": History([weight]),
        "state": Restored(weight),
        "slots": Config(weight),
        "keyed": {(0, 1): weight},
    }
    torch.save(holders, files / "holders")
    torch.save(weight, files / "tensor")
    torch.save([weight, weight], files / "list")
    files.read("weights")
    names = ["attributes/weight", "entries/w", "default/w", "tuple/1", "list/0", "state/state/0"]
    names += ["slots/state/1/rate", "keyed/#0"]
    assert_same(files.tensors["holders"], dict.fromkeys(names, weight))
    assert_same(files.tensors["tensor"], {"0": weight})
    assert_same(files.tensors["list"], {"0": weight, "1": weight})


def test_whole_modules_give_their_state_dicts(files):
    model = network()
    model.append(model[0])
    model[2].register_buffer("cache", torch.ones(2), persistent=False)
    save_in_every_form(files, model)
    files.read("weights")
    assert not files.errors
    for tensors in files.tensors.values():
        assert_same(tensors, model.state_dict())


def test_torchscript_archives_give_their_state_dicts(files):
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.sizes, self.names = network().eval(), [1, 2], {"a": [0.5]}

        def forward(self, x):
            return self.body(x) * self.sizes[0] * self.names["a"][0]

    model = Scaled()
    torch.jit.script(model).save(files / "scripted")
    torch.jit.trace(model, torch.ones(2, 2)).save(files / "traced")
    files.read("weights")
    assert_same(files.tensors["scripted"], model.state_dict())
    assert_same(files.tensors["traced"], model.state_dict())


def test_a_file_that_was_zipped_again(files, tmp_path, monkeypatch):
    state = {"w": torch.rand(600, 600), "empty": torch.ones(0)}
    torch.save(state, tmp_path / "model.pt")
    for name, limit in (("deflated", zipfile.ZIP64_LIMIT), ("zip64", 1000)):
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", limit)
        source = zipfile.ZipFile(tmp_path / "model.pt")
        with source, zipfile.ZipFile(files / name, "w", zipfile.ZIP_DEFLATED) as target:
            target.writestr("__MACOSX/._model", "ab")
            for member in source.namelist():
                target.writestr(member, source.read(member))
    files.read("weights")
    assert_same(files.tensors["deflated"], state)
    assert_same(files.tensors["zip64"], state)


def test_a_small_pickle_cannot_stand_for_a_huge_value(files):
    doubled = deep = [torch.ones(1)]
    for _ in range(60):
        doubled = [doubled, doubled]
    for _ in range(70):
        deep = [deep]
    crowd = [argparse.Namespace(weight=torch.ones(1)) for _ in range(20)]
    for member in crowd:
        member.friends = crowd
    torch.save({"x": doubled}, files / "doubled")
    torch.save({"x": deep}, files / "deep")
    torch.save({"x": crowd}, files / "crowd")
    files.read("weights")
    files.assert_refused({"doubled": "too often", "deep": "deeper than 64"})
    assert len(files.tensors["crowd"]) == 20

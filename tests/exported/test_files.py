"""Files that are of another kind, hold code, or are damaged."""

import contextlib
import json
import random
import zipfile

import pytest
import torch
from torch import nn
from torch.export.pt2_archive._package import package_pt2
from torch.testing._internal.two_tensor import TwoTensor

from tests.exported.driver import LibTorchError, RefusedError, export
from tests.exported.models import Net, rows

PROGRAM = "model/models/model.json"
WEIGHTS = "model/data/weights/model_weights_config.json"


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_zip(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.fixture
def linear(cpp):
    model = nn.Sequential(nn.Linear(4, 2))
    cpp.load(export(model, rows(3)))
    return model


def test_a_file_that_was_zipped_again(cpp, linear):
    members = members_of(cpp.path)
    for root in ("", "my model/"):
        renamed = {root + name.removeprefix("model/"): content for name, content in members.items()}
        write_zip(cpp.path, renamed | {"__MACOSX/._model": b"?"}, zipfile.ZIP_DEFLATED)
        cpp.load(None)
        cpp.agrees(linear, [rows(2)])


def test_an_export_from_a_gpu_runs_anywhere(cpp):
    model = Net(lambda net, x: net.fc(x) + torch.arange(4, device=x.device))
    cpp.load(export(model, rows(3)))
    members = members_of(cpp.path)
    for name in (PROGRAM, WEIGHTS):
        members[name] = members[name].replace(b'"cpu", "index": null', b'"cuda", "index": 0')
    write_zip(cpp.path, members)
    cpp.load(None)
    cpp.agrees(model, [rows(2)])


@pytest.mark.filterwarnings("ignore")
def test_files_of_other_kinds(cpp, linear):
    whole = cpp.path.read_bytes()
    cases = {
        "an empty file": lambda: cpp.path.write_bytes(b""),
        "not a zip file": lambda: cpp.path.write_text("version https://git-lfs"),
        "cut short": lambda: cpp.path.write_bytes(whole[:-100]),
        "one of torch.save": lambda: torch.save(linear.state_dict(), cpp.path),
        "TorchScript": lambda: torch.jit.script(linear).save(cpp.path),
        "another zip file": lambda: write_zip(cpp.path, {"a": b""}),
        "No such file|does not exist": cpp.path.unlink,
    }
    for message, write in cases.items():
        write()
        with pytest.raises(RefusedError, match=f"model.pt2.*({message})"):
            cpp.load(None)


EDITS = [
    (PROGRAM, '"major": 8', '"major": 9', "schema 9.20 of PyTorch '2.14"),
    (
        PROGRAM,
        "aten.linear",
        "aten.curved",
        r"aten.curved.default in layer '0' \(.*no such operator",
    ),
    (
        PROGRAM,
        "torch.ops.aten.linear.default",
        "os.system",
        "os.system.*nor one that computes a size",
    ),
    (PROGRAM, "aten.linear", "aten.from_file", "may not open files"),
    (
        PROGRAM,
        '"name": "bias"',
        '"name": "offset"',
        "given 'offset', but this LibTorch has aten::linear",
    ),
    (
        PROGRAM,
        "aten.linear.default",
        "higher_order.flex_attention",
        "flex_attention.*not supported",
    ),
    (WEIGHTS, '"as_int": 2}', '"as_int": 2000}', r"'0.weight': its shape is \[2000, 4\]"),
    (WEIGHTS, '"dtype": 7', '"dtype": 99', "unknown dtype 99"),
    (WEIGHTS, '"0.bias"', '"1.bias"', "no values for '0.bias'"),
    ("model/archive_version", "0", "1", "archive has the version '1'"),
    ("model/byteorder", "little", "big", "not little-endian"),
]


def test_what_is_unknown_is_named(cpp, linear):
    members = members_of(cpp.path)
    for name, before, after, message in EDITS:
        assert before in members[name].decode()
        write_zip(cpp.path, members | {name: members[name].decode().replace(before, after)})
        with pytest.raises(RefusedError, match=message):
            cpp.load(None)


def test_a_damaged_weight(cpp, linear):
    weight = linear[0].weight.detach().numpy().tobytes()
    cpp.path.write_bytes(cpp.path.read_bytes().replace(weight, bytes(len(weight))))
    with pytest.raises(RefusedError, match="weight_0"):
        cpp.load(None)


def test_pickled_weights_are_refused(cpp):
    model = nn.Linear(4, 2)
    model.bias = nn.Parameter(TwoTensor(torch.ones(2), torch.ones(2)))
    with pytest.raises(RefusedError, match="'bias': it is a pickled Python object"):
        cpp.load(export(model, rows(3)))


def test_weights_with_no_values_are_refused(cpp):
    with torch.device("meta"):
        program = export(nn.Linear(4, 2), rows(3))
    with pytest.raises(RefusedError, match="has no values.*meta device"):
        cpp.load(program)


def test_operators_of_ones_own(cpp):
    library = torch.library.Library("studio", "DEF")
    for name in ("twice", "thrice"):
        library.define(f"{name}(Tensor x) -> Tensor")
        library.impl(name, lambda x: 2 * x, "CompositeImplicitAutograd")
    with pytest.raises(
        RefusedError, match=r"studio.thrice.default \(models.py.*has not registered it"
    ):
        cpp.load(export(Net(lambda net, x: torch.ops.studio.thrice(x)), rows(3)))
    model = Net(lambda net, x: torch.ops.studio.twice(net.fc(x)))
    with pytest.raises(RefusedError, match="only if you name their namespace"):
        cpp.load(export(model, rows(3)))
    cpp.load(None, operators=["studio"])
    cpp.agrees(model, [rows(2)])


def test_several_programs(cpp):
    models = {name: nn.Linear(4, 2) for name in ("actor", "critic")}
    programs = {name: export(model, rows(3)) for name, model in models.items()}
    package_pt2(str(cpp.path), exported_programs=programs)
    with pytest.raises(RefusedError, match="has the programs 'actor', 'critic'"):
        cpp.load(None)
    cpp.load(None, program="critic")
    cpp.agrees(models["critic"], [rows(2)])

    package_pt2(
        str(cpp.path),
        exported_programs=dict(zip(("train", "eval"), programs.values(), strict=True)),
    )
    with pytest.raises(RefusedError, match="to be of one model, but they differ in 'weight'"):
        cpp.load(None)


def places_in(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    )
    for key in keys:
        yield value, key
        yield from places_in(value[key])


def test_seeded_edits_of_the_json_never_crash(cpp):
    def branches(net, x):
        with torch.no_grad():
            scale = x.abs().view(x.shape[0] * 2, 2).mean()
        return torch.cond(scale > 0, torch.sin, torch.cos, (net.norm(net.fc(x)),))

    cpp.load(export(Net(branches, norm=nn.BatchNorm1d(4)), rows(3)))
    members = members_of(cpp.path)
    chance = random.Random(0)
    loaded = 0
    for _ in range(400):
        name = chance.choice([PROGRAM, PROGRAM, WEIGHTS])
        tree = json.loads(members[name])
        places = list(places_in(tree))
        (parent, key), (other, other_key) = chance.sample(places, 2)
        if chance.random() < 0.2:
            del parent[key]
        else:
            copied = json.loads(json.dumps(other[other_key]))
            parent[key] = chance.choice([copied, None, -1, 0, 2**62, "", "x", [], {}])
        write_zip(cpp.path, members | {name: json.dumps(tree)})
        try:
            cpp.load(None)
        except RefusedError:
            continue
        loaded += 1
        with contextlib.suppress(RefusedError, LibTorchError):
            cpp.forward([rows(2)])
    assert 40 < loaded < 360

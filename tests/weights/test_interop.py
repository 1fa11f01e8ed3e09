"""Firesteel's files against Python's safetensors, and torch.save's files against Firesteel."""

import json
from pathlib import Path

import pytest
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_model, save_file, save_model

from tests.weights.read_files import assert_same, checkpoint_command

FORMAT_1 = Path(__file__).parents[1] / "checkpoint/format1/checkpoint_4.safetensors"
DTYPES = [f"{kind}{bits}" for kind in ("uint", "int") for bits in (8, 16, 32, 64)]
DTYPES += ["float16", "bfloat16", "float32", "float64", "complex64"]
DTYPES += ["float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "float4_e2m1fn_x2"]


def every_dtype():
    noise = torch.randint(0, 256, (2, 16), dtype=torch.uint8, generator=torch.manual_seed(0))
    tensors = {name: noise.clone().view(getattr(torch, name)) for name in DTYPES}
    return tensors | {"bool": noise > 99, "scalar": torch.tensor(1.5), "empty": torch.ones(0, 3)}


def test_every_dtype_comes_back_through_firesteel(files):
    save_file(every_dtype(), files / "safetensors")
    torch.save(every_dtype(), files / "torch")
    files.read("weights")
    assert not files.errors
    assert_same(files.tensors["safetensors"], every_dtype())
    assert_same(files.tensors["torch"], every_dtype())


def test_a_header_is_taken_exactly_if_the_reference_takes_it(files):
    def entry(name="w", dtype='"U8"', shape="[2]", offsets="[0,2]", more=""):
        return f'"{name}":{{"dtype":{dtype},"shape":{shape},"data_offsets":{offsets}{more}}}'

    def header(*entries):
        return "{" + ",".join(entries) + "}"

    headers = [header(entry()) + tail for tail in ("", "   ", "\n", "\0", "\0junk", "{}")]
    for metadata in ("null", "{}", '{"a":"b"}', '{"a":1}', '{"a":null}', '{"a":{}}', "[]"):
        headers.append(header(f'"__metadata__":{metadata}', entry()))
    for shape in ("[1,2,1]", "[]", "[2.0]", "[2e0]", "[-1,-2]", '["2"]', "[2,true]", "2", "[3]"):
        headers.append(header(entry(shape=shape)))
    for offsets in ("[0,2,2]", "[2,0]", "[0,2.0]", "[false,2]", "[1,3]", "[0]"):
        headers.append(header(entry(offsets=offsets)))
    headers += [
        header(entry(dtype='"u8"')),
        header(entry(dtype='"F16"', shape="[]")),
        header(entry(more=',"unknown":1')),
        header(entry(name="")),
        header(entry(name="\\ud800")),
        header(entry(), entry("empty", shape="[0]", offsets="[2,2]")),
        header(entry(), entry("inside", shape="[0]", offsets="[1,1]")),
        header(entry(), entry("twin")),
        header(entry("b", shape="[1]", offsets="[1,2]"), entry("a", shape="[1]", offsets="[0,1]")),
        header(entry(shape="[1]", offsets="[0,1]")),
    ]
    refused = set()
    for index, text in enumerate(headers):
        (files / str(index)).write_bytes(len(text).to_bytes(8, "little") + text.encode() + b"ab")
        try:
            safe_open(files / str(index), "pt")
        except SafetensorError:
            refused.add(text)
    files.read("weights")
    assert 0 < len(refused) < len(headers)
    assert {headers[int(name)] for name in files.errors} == refused


def test_state_dicts_of_torch_save(files):
    model = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 2), torch.nn.BatchNorm2d(3))
    base = torch.arange(12.0).view(3, 4)
    state = model.to(memory_format=torch.channels_last).state_dict()
    state.update(view=base[1:, ::2], tied=base, transposed=base.T, expanded=base[0].expand(2, 4))
    state.update(parameter=model[0].weight, conjugate=torch.tensor([1 + 2j]).conj())
    torch.save(state, files / "zip")
    torch.save(state, files / "old", _use_new_zipfile_serialization=False)
    torch.save({"epoch": 3, "lr": [0.1], "model": state}, files / "nested")
    files.read("weights")
    assert not files.errors
    for name in ("zip", "old"):
        assert_same(files.tensors[name], state)
    assert_same(files.tensors["nested"], {f"model/{name}": t for name, t in state.items()})


@pytest.mark.parametrize(
    ("save", "stem"), [(save_file, "model.safetensors"), (torch.save, "pytorch_model.bin")]
)
def test_sharded_models(files, save, stem):
    weights = {"a": torch.rand(2), "b": torch.rand(3)}
    for folder in ("whole", "partial"):
        (files / folder).mkdir()
        index = {"metadata": {}, "weight_map": {name: f"{name}-{stem}" for name in weights}}
        (files / folder / f"{stem}.index.json").write_text(json.dumps(index, indent=2))
        for name, tensor in weights.items():
            save({name: tensor}, files / folder / f"{name}-{stem}")
    (files / "partial" / f"b-{stem}").unlink()
    files.read("weights")
    assert_same(files.tensors["whole"], weights)
    files.assert_refused({"partial": f"b-{stem}: No such file"})
    shown = checkpoint_command("show", files / "whole", "--json")["tensors"]
    assert [(tensor["name"], tensor["shape"]) for tensor in shown] == [("a", [2]), ("b", [3])]


def test_a_tied_model_goes_both_ways(files, tmp_path):
    def tied():
        shared = torch.nn.Linear(2, 2)
        model = torch.nn.Sequential(torch.nn.Embedding(3, 2), shared, shared, torch.nn.Linear(2, 3))
        model[3].weight = model[0].weight
        return model

    source, target = tied(), tied()
    save_model(source, files / "tied")
    files.load_into(target)
    load_model(target, files.result("tied"))
    assert_same(target.state_dict(), source.state_dict())
    assert "0.weight" in files.tensors["tied"]


@pytest.mark.parametrize("zipped", [True, False])
def test_every_cut_of_a_torch_file_is_refused(files, tmp_path, zipped):
    torch.save({"w": torch.ones(3)}, tmp_path / "good", _use_new_zipfile_serialization=zipped)
    files.write_every_cut((tmp_path / "good").read_bytes())
    files.read("weights")
    assert files.errors and not files.tensors


def test_python_opens_a_checkpoint():
    with safe_open(FORMAT_1, "pt") as file:
        assert file.metadata()["firesteel.format"] == "1"
        state = json.loads(file.metadata()["firesteel.state"])
        name = state["tracked"]["model"]["parameters"]["weight"]["$tensor"]
        assert (name, state["iteration"]) == ("tracked/model/weight", 4)
        assert file.get_tensor(name).item() == pytest.approx(0.054)


def test_the_checkpoint_command(tmp_path):
    good = FORMAT_1.read_bytes()
    (tmp_path / FORMAT_1.name).write_bytes(good)
    save_file({"w": torch.ones(2, 3)}, tmp_path / "model.safetensors")
    [listed] = [
        c for c in checkpoint_command("list", tmp_path, "--json")["checkpoints"] if c["info"]
    ]
    assert (listed["name"], listed["bytes"]) == (FORMAT_1.name, len(good))
    assert listed["info"]["iteration"] == 4
    assert FORMAT_1.name in checkpoint_command("list", tmp_path)

    shown = checkpoint_command("show", tmp_path, "--json")
    assert (shown["format"], shown["state"]["epoch"]) == (1, 1)
    assert "tracked/model/weight" in checkpoint_command("show", FORMAT_1)
    plain = checkpoint_command("show", tmp_path / "model.safetensors", "--json")
    assert plain["tensors"] == [{"name": "w", "dtype": "Float", "shape": [2, 3], "bytes": 24}]
    assert checkpoint_command("verify", tmp_path, "--json")["ok"]

    (tmp_path / "bad.safetensors").write_bytes(good[:-1] + bytes([good[-1] ^ 1]))
    report = checkpoint_command("verify", tmp_path, "--json", status=1)
    assert [Path(f["path"]).name for f in report["files"] if f["error"]] == ["bad.safetensors"]
    assert "checksum" in checkpoint_command("verify", tmp_path / "bad.safetensors", status=1)
    assert "No such file" in checkpoint_command("list", tmp_path / "missing", status=1)
    checkpoint_command("verify", status=2)

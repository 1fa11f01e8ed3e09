"""The weights in a .pt2 file, and the zip file around them."""

import contextlib
import itertools
import struct
import zipfile

import pytest
import torch
from torch import nn

from tests.exported.driver import RefusedError, export
from tests.exported.models import Net, rows
from tests.exported.test_module import tied
from tests.exporter.pt2 import assert_agrees, load_programs


def stored_weights(path):
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
        return [one for one in archive.infolist() if "/weights/weight_" in one.filename]


def test_names_ties_and_frozen_weights(exporter):
    cpp, model = exporter.driver, tied()
    torch.export.save(export(model, rows(3)), cpp.path, extra_files={"é.txt": "é"})
    cpp.load(None)
    before = cpp("describe")
    path = exporter.write("out.pt2")
    extra = {"é.txt": ""}
    program = torch.export.load(path, extra_files=extra)
    assert extra == {"é.txt": "é"}
    torch.testing.assert_close(program.state_dict, model.state_dict())
    assert {name: weight.requires_grad for name, weight in program.named_parameters()} == {
        name: weight.requires_grad
        for name, weight in model.named_parameters(remove_duplicate=False)
    }
    assert [name for name, _ in program.named_buffers()] == ["seen", "table"]
    assert (
        len({program.state_dict[n].data_ptr() for n in ("fc.weight", "head.weight", "mirror")}) == 1
    )
    assert_agrees(program.module(), model, rows(5))

    distinct = [*model.fc.parameters(), model.head.bias, model.seen]
    distinct += [*model.unused.parameters(), *model.halves]
    assert sum(one.file_size for one in stored_weights(path)) == sum(w.nbytes for w in distinct)
    cpp("load", path=str(path))
    assert cpp("describe") == before


def test_any_strides_and_dtype(exporter):
    model = Net(lambda net, x: net.fc(x))
    base = torch.arange(24.0).reshape(4, 6)
    dtypes = [torch.bool, torch.int8, torch.bfloat16, torch.complex64, torch.float8_e4m3fn]
    buffers = [base.to(dtype) for dtype in dtypes]
    buffers += [base[:, :2], base[1:, ::2], base[2].expand(3, 6), base.clone()[:, 1]]
    buffers += [torch.randn(2, 3, 2, 2).to(memory_format=torch.channels_last), rows(0), base[3, 5]]
    for i, buffer in enumerate(buffers):
        model.register_buffer(f"b{i}", buffer)
    state = load_programs(exporter.from_trace(model, [rows(3)], "out.pt2"))["model"].state_dict
    torch.testing.assert_close(state, model.state_dict(), rtol=0, atol=0)
    assert state["b9"].stride() == model.b9.stride()
    state["b5"][2, 0] = -1
    assert state["b6"][1, 0] == state["b7"][2, 0] == -1


def test_from_a_device(exporter, device):
    model = Net(lambda net, x: net.head(net.fc(x)) + torch.arange(4), head=nn.Linear(4, 4))
    model.head.weight = model.fc.weight
    on_cpu = exporter.from_program(model, [rows(3)], "out.pt2").read_bytes()
    exporter.driver.load(None, device)
    path = exporter.write("other.pt2")
    assert path.read_bytes() == on_cpu
    assert_agrees(load_programs(path)["model"].module(), model, rows(5))


def test_the_data_is_aligned(exporter):
    path = exporter.from_program(tied(), [rows(3)], "out.pt2")
    content = path.read_bytes()
    for member in stored_weights(path):
        lengths = struct.unpack_from("<HH", content, member.header_offset + 26)
        assert (member.header_offset + 30 + sum(lengths)) % 64 == 0


def test_a_name_that_python_cannot_hold(exporter):
    exporter.driver.load(export(Net(lambda net, x: net.hidden(x), hidden=nn.Linear(4, 4)), rows(3)))
    path = exporter.driver.path
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(b"hidden", b"forward"))
    exporter.driver.load(None)
    with pytest.raises(RefusedError, match="'forward.weight', since 'forward' is the name of one"):
        exporter.write("out.pt2")


def test_a_full_disk_leaves_the_old_file(exporter):
    cpp = exporter.driver
    cpp.load(export(nn.Linear(4, 4), rows(3)))
    whole = exporter.write("out.pt2").read_bytes()
    path = cpp.folder / "full" / "out.pt2"
    path.parent.mkdir()
    path.write_bytes(b"old")
    for after in itertools.count():
        cpp("fault", after=after)
        with contextlib.suppress(RefusedError):
            exporter.write("full/out.pt2")
        cpp("fault")
        assert list(path.parent.iterdir()) == [path]
        if path.read_bytes() != b"old":
            break
    assert after > 10
    assert path.read_bytes() == whole


@pytest.mark.full
def test_an_archive_above_4_gb(exporter):
    cpp = exporter.driver
    model = Net(lambda net, x: net.fc(x) + net.large[-4:] + net.last)
    model.register_buffer("large", torch.empty(2**32 + 4, dtype=torch.uint8))
    model.register_buffer("last", rows(1))
    model.large[-4:] = torch.tensor([1, 2, 3, 4])
    x = rows(5)
    expected = model(x)
    cpp.load(export(model, rows(3)))
    del model
    cpp.path.unlink()
    path = exporter.write("large.pt2", training=False)
    try:
        cpp.load(export(nn.Linear(4, 4), rows(3)))  # Frees its memory.
        weights = stored_weights(path)
        assert weights[-2].file_size == 2**32 + 4
        assert weights[-1].header_offset > 2**32
        torch.testing.assert_close(torch.export.load(path).module()(x), expected)
        cpp("load", path=str(path))
        assert cpp("describe")["buffers"] == ["seen", "large", "last"]
    finally:
        path.unlink()
        cpp.load(None)

"""The ports and weights of an ONNX file, and the second file of a large one."""

import itertools

import onnx
import pytest
import torch
from torch import nn
from torch.export import Dim

from tests.exported.driver import Driver, RefusedError, export
from tests.exporter.support import Exporter, assert_close, onnx_session, run_onnx


def shapes_of(ports):
    dims = {port.name: port.type.tensor_type.shape.dim for port in ports}
    return {name: [d.dim_param or d.dim_value for d in dims[name]] for name in dims}


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(100, 8)
        self.head = nn.Linear(8, 100, bias=False)
        self.head.weight = self.table.weight
        self.unused = nn.Linear(2, 2)
        self.scale = nn.Parameter(torch.randn(8, 2)[:, 0])

    def forward(self, ids, labels):
        logits = self.head(self.table(ids) * self.scale)
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())
        return {"loss": loss, "logits": logits.reshape(labels.shape[0], -1, 100)}


def tokens(batch, length=5):
    return [torch.randint(100, (batch, length)) for _ in range(2)]


@pytest.mark.parametrize("device", ["cpu", "xla"])
def test_weights_are_there_once_under_their_names(exporter, device):
    path = exporter.onnx_agrees(Tied().eval(), tokens, device=device)
    file = onnx.load(path)
    names = {one.name for one in file.graph.initializer if not one.name.startswith("constant")}
    assert names == {"table.weight", "scale"}
    assert (file.producer_name, file.ir_version) == ("firesteel", 11)
    assert [(one.domain, one.version) for one in file.opset_import] == [("", 23)]
    assert exporter.write("again.onnx").read_bytes() == path.read_bytes()


def test_an_input_goes_with_the_outputs_that_need_it(exporter):
    model = Tied().eval()
    sizes = {0: Dim("batch"), 1: Dim("length")}
    exporter.driver.load(torch.export.export(model, (*tokens(3),), dynamic_shapes=[sizes, sizes]))
    session = onnx_session(exporter.write("logits.onnx", outputs=["logits"]))
    assert [port.name for port in session.get_inputs()] == ["ids"]
    inputs = tokens(2, 9)
    assert_close(run_onnx(session, inputs[:1]), model(*inputs)["logits"].detach())


def test_only_an_inputs_axis_gives_its_name(exporter):
    path = exporter.from_trace(lambda x: (x + 1, x.flatten(), x.flatten() * 2), [torch.ones(3, 2)])
    graph = onnx.load(path).graph
    assert shapes_of(graph.input) == {"input": ["batch", 2]}
    assert list(shapes_of(graph.output).values()) == [
        ["batch", 2],
        ["output_1_dim0"],
        ["output_2_dim0"],
    ]


def test_unusual_ports(exporter):
    class Ports(nn.Module):
        def __init__(self):
            super().__init__()
            self.x = nn.Parameter(torch.randn(2))

        def forward(self, x, unused, count):
            y = x * count
            ports = {"x": x, "weight": self.x, "y": y, "same": y, "none": None}
            return ports | {"size": x.shape[0] + count, "fixed": 2.5}

    model = Ports()
    examples = (torch.ones(3), torch.ones(2), 4)
    shapes = [{0: Dim.DYNAMIC}, None, Dim.DYNAMIC]
    exporter.driver.load(torch.export.export(model, examples, dynamic_shapes=shapes))
    session = onnx_session(exporter.write("ports.onnx"))
    names = [port.name for port in session.get_outputs()]
    assert names == ["x_1", "weight", "y", "same", "size", "fixed"]
    x = torch.randn(5)
    got = run_onnx(session, {"x": x, "unused": torch.ones(2), "count": torch.tensor(7)})
    numbers = [torch.tensor(12), torch.tensor(2.5).double()]
    assert_close(got, [x, model.x.detach(), x * 7, x * 7, *numbers])


def test_weights_of_every_dtype(exporter):
    class Stored(nn.Module):
        def __init__(self):
            super().__init__()
            names = "bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 bfloat16"
            for name in f"{names} float64 float8_e4m3fn float8_e5m2".split():
                self.register_buffer(f"a_{name}", torch.arange(4).to(getattr(torch, name)))

        def forward(self, x):
            return [x + buffer.float() for buffer in self.buffers()]

    exporter.onnx_agrees(Stored(), lambda batch: [torch.randn(batch, 4)])


def small_pair(exporter, seed):
    """Loads a model that is written as two files. Returns a check that a file holds it."""
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(20, 30), nn.Linear(30, 40)).eval()
    x = torch.randn(3, 20)
    exporter.driver.load(export(model, x))
    exporter.driver("most_onnx_bytes", bytes=1000)
    return lambda path: torch.allclose(run_onnx(onnx_session(path), [x])[0], model(x), atol=1e-5)


@pytest.fixture
def own_exporter(tmp_path):
    driver = Driver(tmp_path)
    yield Exporter(driver)
    driver.close()


def test_a_pair_of_files_replaces_only_its_own(own_exporter):
    exporter = own_exporter
    small_pair(exporter, 1)
    path = exporter.write("out/m.onnx")
    path.chmod(0o600)
    holds_new = small_pair(exporter, 2)
    exporter.write("out/m.onnx")
    [data] = path.parent.glob("*.data")
    assert holds_new(path) and data.stat().st_mode == path.stat().st_mode
    tensors = onnx.load(path, load_external_data=False).graph.initializer
    offsets = [int(e.value) for one in tensors for e in one.external_data if e.key == "offset"]
    assert offsets == [0, 4096]

    kept = path.rename(path.with_name("best.onnx"))
    small_pair(exporter, 3)
    exporter.write("out/m.onnx")
    exporter.driver("most_onnx_bytes")
    exporter.write("out/m.onnx")
    assert set(path.parent.iterdir()) == {path, kept, data} and holds_new(kept)


def test_a_full_disk_leaves_a_whole_pair(own_exporter):
    exporter = own_exporter
    holds_old = small_pair(exporter, 1)
    path = exporter.write("out/m.onnx")
    old_files = set(path.parent.iterdir())
    holds_new = small_pair(exporter, 2)
    for after in itertools.count():
        exporter.driver("fault", after=after)
        with pytest.raises(RefusedError, match="the disk is full|No space"):
            exporter.write("out/m.onnx")
        if holds_new(path):  # Only the last sync has failed.
            break
        assert holds_old(path) and set(path.parent.iterdir()) == old_files
    assert after > 10


@pytest.mark.full
def test_a_killed_export_leaves_a_whole_pair(tmp_path):
    for after in itertools.count(-1):
        exporter = Exporter(Driver(tmp_path))
        holds_new = small_pair(exporter, 1 if after < 0 else 2)
        exporter.driver("fault", after=after, stops=True)
        if after < 0:
            holds_old, path = holds_new, exporter.write("m.onnx")
        else:
            with pytest.raises(AssertionError, match="the driver ended"):
                exporter.write("m.onnx")
        exporter.driver.close()
        if not holds_old(path):
            break
    assert holds_new(path) and after > 10


@pytest.mark.full
def test_a_model_above_two_gigabytes(own_exporter):
    model = nn.Embedding(540_000, 1024, _weight=torch.zeros(540_000, 1024)).eval()
    ids = torch.tensor([0, 539_999, 530_000])
    model.weight.data[ids] = torch.randn(3, 1024)
    expected = model(ids).detach()
    own_exporter.driver.load(export(model, ids))
    del model
    path = own_exporter.write("large.onnx")
    [data] = path.parent.glob("large.onnx.*.data")
    assert data.stat().st_size > 2**31 > 10_000 > path.stat().st_size
    assert_close(run_onnx(onnx_session(path), [ids]), expected)
    for file in (data, own_exporter.driver.path):
        file.unlink()

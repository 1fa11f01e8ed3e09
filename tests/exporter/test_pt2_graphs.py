"""PyTorch runs each kind of node in a .pt2 file, and its tools take the file."""

import copy

import pytest
import torch
from torch import nn
from torch.export.passes import move_to_device_pass
from torch.export.pt2_archive._package import package_pt2

from tests.exported.driver import export
from tests.exported.models import Net, rows
from tests.exported.test_graphs import CONTROL_FLOW, PLAIN, Block, stacked
from tests.exporter.pt2 import assert_agrees, load_programs, saved_again

FULL = pytest.mark.full
QUICK = {"sizes", "no_grad", "changed_buffer", "indexed", "several_outputs", "norms"}


@pytest.mark.parametrize("name", [n if n in QUICK else pytest.param(n, marks=FULL) for n in PLAIN])
def test_an_exported_model(exporter, name):
    model = PLAIN[name]()
    if name.endswith("buffer"):  # One program cannot show that it changes in evaluation mode too.
        pair = dict.fromkeys(["train", "eval"], export(model, rows(3)))
        package_pt2(str(exporter.driver.path), exported_programs=pair)
        exporter.driver.load(None)
    else:
        exporter.driver.load(export(model, rows(3)))
    for mode, program in load_programs(exporter.write("out.pt2")).items():
        module, expected = program.module(), copy.deepcopy(model).train(mode == "train")
        for count in (5, 2, 1):
            assert_agrees(module, expected, rows(count), tolerance=1e-4)


def test_a_decomposed_model_returns_its_changes(exporter):
    def changes_all(net, x):
        y = net.norm(net.fc(x)).sin()
        x.mul_(2)
        return y

    model = Net(changes_all, norm=nn.BatchNorm1d(4))
    exporter.driver.load(export(model, rows(3)).run_decompositions())
    module = load_programs(exporter.write("out.pt2"))["train"].module()
    x, y = rows(5).expand(2, 5, 4).clone()
    with torch.no_grad():
        torch.testing.assert_close((module(x), x), (model(y), y))
    torch.testing.assert_close(module.state_dict(), model.state_dict())


@pytest.mark.parametrize("name", CONTROL_FLOW)
def test_control_flow(exporter, name):
    exported, in_python = CONTROL_FLOW[name]
    model = Net(exported).eval()
    exporter.driver.load(export(model, rows(3)))
    path = exporter.write("out.pt2", training=False)
    module = saved_again(load_programs(path)["model"]).module()
    exporter.driver("load", path=str(path))
    model.function = in_python
    for count, first, shift in ((5, 2.5, 2), (2, 0.5, -2)):
        x = rows(count) + shift
        x[0, 0] = first
        exporter.driver.agrees(model, [x])
        with torch.no_grad():
            torch.testing.assert_close(module(x), model(x))


def test_autocast_and_nested_regions(exporter):
    @torch.compiler.nested_compile_region
    def region(x):
        return x.sin() * 2

    def mixed(net, x):
        with torch.autocast("cpu", torch.bfloat16):
            low = net.fc(x)
            with torch.autocast("cpu", enabled=False):
                high = net.fc(x)
        return low.float() * high, low, region(high)

    model = Net(mixed)
    exporter.driver.load(export(model, rows(3)))
    assert_agrees(load_programs(exporter.write("out.pt2"))["model"].module(), model, rows(5))


class Busy(nn.Module):
    """Much of what a traced graph has, and an exported one has not."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv1d(2, 4, 3, stride=2), nn.BatchNorm1d(4), nn.ReLU(True))
        self.head = nn.Linear(2, 3)
        self.table = torch.tensor([1.0, 2.0, 3.0])

    def forward(self, x):
        y = self.layers(x).transpose(1, 2).clone()
        y[:, 0] += 1
        low, high = y.chunk(2, dim=2)
        y = self.head((low * high.detach()).reshape(-1, 2)) * self.table
        steps = torch.arange(y.shape[0])[:, None]
        return y.masked_fill(steps == 1, -torch.inf).softmax(0) * y + steps, y.max(1).indices


def test_a_traced_model_and_pytorchs_tools(exporter):
    model = Busy().eval()
    axes = {"input": ["batch", "", "length"]}
    path = exporter.from_trace(
        model, [torch.randn(1, 2, 9)], "out.pt2", axes=axes, limits={"length": {"min": 5}}
    )
    program = load_programs(path)["model"]
    assert "torch.ops.aten.arange" in str(program)
    decomposed = saved_again(program.run_decompositions(), may_warn=True).module()
    modules = [program.module(), saved_again(program).module(), torch.export.unflatten(program)]
    for batch, length in ((4, 12), (1, 5), (2, 31)):
        x = torch.randn(batch, 2, length)
        for module in modules:
            assert_agrees(module, model, x)
        torch.testing.assert_close(decomposed(x), model(x))
    on_meta = move_to_device_pass(program, "meta").module()
    assert on_meta(x.to("meta"))[0].shape == model(x)[0].shape


@FULL
def test_compile(exporter):
    model = Busy().eval()
    path = exporter.from_trace(model, [torch.randn(3, 2, 9)], "out.pt2")
    module = torch.export.load(path).module()
    module.compile(backend="aot_eager")
    for batch in (4, 2, 1):
        assert_agrees(module, model, torch.randn(batch, 2, 9))


def test_unflatten_tells_the_pieces_of_a_traced_call_apart(exporter):
    def in_turns(net, x):
        return net.pair.b(net.pair.a(net.pair.b(net.fc(net.pair.a(x)))))

    model = Net(in_turns, pair=nn.ModuleDict({"a": nn.Linear(4, 4), "b": nn.Linear(4, 4)}))
    for function in (in_turns, lambda net, x: net.pair.b(net.fc(net.pair.a(x)))):
        model.function = function
        program = torch.export.load(exporter.from_trace(model, [rows(3)], "out.pt2"))
        assert_agrees(torch.export.unflatten(program), model, rows(5))


def test_layers_survive(exporter):
    model = Net(stacked, blocks=nn.ModuleList([Block(), Block()]))
    cpp = exporter.driver
    cpp.load(export(model, rows(3)))
    path = exporter.write("out.pt2")
    unflattened = torch.export.unflatten(torch.export.load(path))
    x = rows(6)
    torch.testing.assert_close(unflattened(x), model.eval()(x))
    torch.testing.assert_close(unflattened.fc(x), model.fc(x))

    nodes = []
    for file in (cpp.path, path):
        cpp("load", path=str(file))
        cpp("checkpoint", layers=["blocks.*"])
        nodes.append(cpp.agrees(copy.deepcopy(model).train(), [x], 1e-4).nodes)
    assert nodes[0] == nodes[1]

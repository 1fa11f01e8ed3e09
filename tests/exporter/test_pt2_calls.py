"""Python calls a .pt2 file as it called the model, and the file refuses other sizes."""

import collections

import pytest
import torch
from torch import nn
from torch.export import Dim

from tests.exported.driver import RefusedError, export
from tests.exported.models import Net, rows
from tests.exported.test_module import Nested, Pair, Rounds, Two
from tests.exporter.pt2 import assert_agrees, load_programs


def module_in(path):
    return load_programs(path)["model"].module()


def test_nested_and_fixed_arguments(exporter):
    def inputs(count):
        return rows(count), {"rows": [rows(count), rows(count)]}

    scale = torch.randn(())
    exporter.driver.load(export(Nested(), *inputs(3), 3, scale=scale, flag=False))
    program = load_programs(exporter.write("out.pt2"))["model"]
    module = program.module()
    assert_agrees(module, Nested(), *inputs(5), 3, scale=scale, flag=False)
    with pytest.raises(AssertionError, match="times == 3"):
        module(*inputs(5), 4, scale=scale, flag=False)
    args, kwargs = program.example_inputs
    assert not args[0].any()
    assert module(*args, **kwargs)["rest"][2] == 3

    module = module_in(exporter.write("out.pt2", outputs=["rest.0", "scores.total"]))
    given = inputs(4)
    expected = Nested()(*given, 3, scale=scale)
    torch.testing.assert_close(
        module(*given, 3, scale=scale, flag=False),
        {"rest.0": expected["rest"][0], "scores.total": expected["scores"].total},
    )


def test_containers_of_other_classes_and_an_int(exporter):
    class Takes(nn.Module):
        def forward(self, pair, named, count, rate=0.5, how="sum"):
            y = (pair.low + pair.high).repeat(count, 1) * named[7] * rate
            return y * 2 if pair.low.shape[0] % 2 == 0 else y

    def inputs(size, count):
        return Pair(rows(size), rows(size)), collections.OrderedDict({7: rows(1)}), count, 0.25, "a"

    any_rows = {0: Dim.DYNAMIC}
    shapes = Pair(any_rows, any_rows), collections.OrderedDict({7: None}), Dim.DYNAMIC, None, None
    exporter.driver.load(torch.export.export(Takes(), inputs(4, 3), dynamic_shapes=shapes))
    module = module_in(exporter.write("out.pt2"))
    assert_agrees(module, Takes(), *inputs(6, 5))
    with pytest.raises(AssertionError, match="% 2"):
        module(*inputs(5, 5))


def test_an_input_that_no_kept_output_needs_goes(exporter):
    class Both(nn.Module):
        def forward(self, x, y, times):
            return {"a": x * times, "b": y + 1}

    exporter.driver.load(export(Both(), x=rows(3), y=rows(2), times=2))
    y = rows(5)
    assert module_in(exporter.write("out.pt2", outputs=["b"]))(y=y).equal(y + 1)


def test_ranges_and_derived_sizes_of_an_export(exporter):
    count = Dim("count", min=3, max=9)
    shapes = {0: count}, {0: 2 * count}
    cpp = exporter.driver
    cpp.load(torch.export.export(Two(), (rows(3), rows(6)), dynamic_shapes=shapes))
    path = exporter.write("out.pt2")
    module = module_in(path)
    assert_agrees(module, Two(), rows(9), rows(18))
    cpp("load", path=str(path))
    for x, y in ((2, 4), (10, 20), (4, 7)):
        with pytest.raises(AssertionError, match="Guard failed"):
            module(rows(x), rows(y))
        with pytest.raises(RefusedError):
            cpp.forward([rows(x), rows(y)])


def test_the_limits_and_names_of_a_trace(exporter):
    def function(x, y):
        return x.reshape(x.shape[0], -1, 4).sum(2), (y * 2,)

    path = exporter.from_trace(
        function,
        [torch.randn(3, 8), torch.randn(3)],
        "out.pt2",
        input_names=["my pixels", "class"],
        axes={"my pixels": ["batch", "width"]},
        limits={"batch": {"min": 2, "max": 6}, "width": {"multiple_of": 4}},
    )
    module = module_in(path)
    x, y = torch.randn(6, 20), torch.randn(6)
    torch.testing.assert_close(module(x, y), function(x, y))
    cpp = exporter.driver
    cpp("load", path=str(path))
    got = cpp.forward({"class": y, "my pixels": x}).outputs
    torch.testing.assert_close(got, {"0": function(x, y)[0], "1.0": y * 2})
    for batch, width, other in ((1, 8, 1), (7, 8, 7), (3, 6, 3), (3, 0, 3), (3, 8, 4)):
        inputs = [torch.randn(batch, width), torch.randn(other)]
        with pytest.raises(AssertionError, match="Guard failed"):
            module(*inputs)
        with pytest.raises(RefusedError):
            cpp.forward(inputs)


def test_what_the_reader_refuses_it_refuses_again(exporter):
    cpp = exporter.driver
    x = rows(3)
    cpp.load(export(Two(), x, y=x))
    cpp("load", path=str(exporter.write("out.pt2")))
    with pytest.raises(RefusedError, match="one tensor for both 'x' and 'y'"):
        cpp.forward([x, x + 1])

    cpp.load(export(Rounds(4, 4), x))
    cpp("load", path=str(exporter.write("out.pt2")))
    place = r"test_module.py:\d+"
    with pytest.raises(RefusedError, match=rf"\({place}: `return Straight.*Function \({place}"):
        cpp.forward([x])


def test_a_cast_model(exporter):
    model = Net(lambda net, x: net.norm(net.fc(x)).sin(), norm=nn.BatchNorm1d(4))
    exporter.driver.load(export(model, rows(3)))
    exporter.driver("to_double")
    path = exporter.write("out.pt2")
    program = load_programs(path)["model"]
    assert program.example_inputs[0][0].dtype == torch.double
    assert_agrees(program.module(), model.double().eval(), rows(5).double(), tolerance=1e-12)
    exporter.driver("load", path=str(path))
    exporter.driver.agrees(model.train(), [rows(5).double()], 1e-12)

"""An exported model as a module: its weights, its inputs and outputs, and its errors."""

import collections
import dataclasses

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import checkpoint

from tests.exported.driver import RefusedError, export
from tests.exported.models import Net, rows


def tied():
    model = Net(
        lambda net, x: (
            net.head(net.fc(x).tanh()) @ net.mirror + net.halves[0] * net.halves[1] + net.table
        ),
        head=nn.Linear(4, 4),
        unused=nn.Sequential(nn.Identity(), nn.Linear(1, 1)),
        halves=nn.ParameterList(torch.randn(2, 4).unbind()),
    )
    model.head.weight = model.fc.weight
    model.mirror = nn.Parameter(model.fc.weight.detach().t())
    model.fc.bias.requires_grad_(False)
    model.register_buffer("table", torch.arange(4).expand(1, -1), persistent=False)
    return model


def test_names_ties_and_frozen_weights(cpp):
    model = tied()
    torch.export.save(export(model, rows(3)), cpp.path, extra_files={"note.txt": "é"})
    cpp.load(None)
    got = cpp("describe")
    distinct = [id(weight) for weight in model.parameters()]
    assert got["parameters"] == [
        [name, weight.requires_grad, distinct.index(id(weight))]
        for name, weight in model.named_parameters(remove_duplicate=False)
    ]
    assert got["buffers"] == [name for name, _ in model.named_buffers()]
    assert [name for name, _ in got["modules"]] == [name for name, _ in model.named_modules()]
    assert got["inputs"] == [["x", "Float", [[1, None], [4, 4]]]]
    assert got["extra_files"] == {"note.txt": "é"}
    cpp.agrees(model, [rows(5)])


@pytest.mark.parametrize("within_parent", [False, True])
def test_clone(cpp, within_parent):
    model = Net(lambda net, x: net.head(net.fc(x)), head=nn.Linear(4, 4))
    model.head.weight = model.fc.weight
    cpp.load(export(model, rows(3)))
    cpp("clone", within=str(cpp.path) if within_parent else "")
    for weight in model.parameters():
        weight.data.mul_(2)
    cpp.agrees(model, [rows(5)])


def test_cast(cpp):
    model = Net(lambda net, x: net.norm(net.fc(x)).sin(), norm=nn.BatchNorm1d(4))
    cpp.load(export(model, rows(3)))
    cpp("to_double")
    cpp.agrees(model.double(), [rows(5).double()], 1e-12)

    cpp.load(export(Net(lambda net, x: net.fc(x).to(torch.float32)), rows(3)))
    with pytest.raises(RefusedError, match="cannot be cast to Double, since aten.to.dtype"):
        cpp("to_double")


def test_a_replaced_layer_is_refused(cpp):
    cpp.load(export(Net(lambda net, x: net.fc(x)), rows(3)))
    cpp("replace", layer="fc")
    with pytest.raises(RefusedError, match="its layer 'fc' has been replaced"):
        cpp.forward([rows(2)])


Pair = collections.namedtuple("Pair", "low high")
pytree._register_namedtuple(Pair, serialized_type_name="Pair")


@dataclasses.dataclass
class Scores:
    total: torch.Tensor
    absent: None
    pair: Pair


torch.export.register_dataclass(Scores, serialized_type_name="Scores")


class Nested(nn.Module):
    def forward(self, x, more, times=3, *, scale, flag=True):
        y = (x + more["rows"][1] - more["rows"][0]) * times * scale
        return {
            "scores": Scores(y.sum(), None, Pair(y.min(), y.max())),
            "rest": [y, None, x.shape[0]],
        }


def test_nested_inputs_and_outputs(cpp):
    def inputs(count):
        return {
            "x": rows(count),
            "more": {"rows": [rows(count), rows(count)]},
            "scale": torch.randn(()),
        }

    x, more, scale = inputs(3).values()
    cpp.load(export(Nested(), x, more, 3, scale=scale, flag=False))
    given = inputs(5)
    got = cpp.agrees(Nested(), given | {"times": 3, "flag": False})
    names = ["scores.total", "scores.pair.low", "scores.pair.high", "rest.0", "rest.1", "rest.2"]
    assert list(got.outputs) == names

    x, (first, second), scale = given["x"], given["more"]["rows"], given["scale"]
    for other in (
        {"x": x, "more.rows.0": first, "more.rows.1": second, "scale": scale},
        {"0": x, "1": first, "2": second, "3": scale},
        [x, first, second, scale],
    ):
        assert next(iter(cpp.forward(other).outputs.values())) == got.outputs["scores.total"]
    with pytest.raises(RefusedError, match="has fixed the input 'times' as 3"):
        cpp.forward(given | {"times": 4})
    with pytest.raises(RefusedError, match="got the input 'x' twice"):
        cpp.forward(given | {"0": x})


def test_the_keys_of_a_lone_dict_are_the_inputs(cpp):
    model = Net(lambda net, batch: net.fc(batch["a"]) * batch["b"])
    cpp.load(export(model, {"a": rows(3), "b": rows(3)}))
    batch = {"a": rows(5), "b": rows(5)}
    torch.testing.assert_close(cpp.forward(batch).outputs["0"], model(batch))


def test_an_int_that_varies(cpp):
    class Repeats(nn.Module):
        def forward(self, x, count):
            return x.repeat(count, 1)

    cpp.load(torch.export.export(Repeats(), (rows(2), 3), dynamic_shapes=(None, Dim.DYNAMIC)))
    cpp.agrees(Repeats(), {"x": rows(2), "count": 5})


class Two(nn.Module):
    def forward(self, x, y):
        return x.sum() + y.sum()


WRONG_INPUTS = [
    ({"x": rows(4)}, "the input 'y' is missing; .* 'x', 'y'"),
    ({"x": rows(4), "z": rows(8)}, "it has no input 'z'; it was exported with 'x', 'y'"),
    ([rows(4)], r"expected 2 inputs \('x', 'y'\), got 1"),
    ([rows(4).double(), rows(8)], "'x' to have the dtype float32, got float64"),
    ([rows(4)[0], rows(8)], r"'x' to have the shape \[3..9, 4\], got \[4\]"),
    ([rows(10), rows(20)], r"'x' to have the shape \[3..9, 4\], got \[10, 4\]"),
    ([rows(2), rows(4)], r"'x' to have the shape \[3..9, 4\], got \[2, 4\]"),
    ([rows(4)[:, :3], rows(8)], r"got \[4, 3\]. If dimension 1 should vary, export with"),
    ([rows(4), rows(7)], r"holds only where y.size\(0\) == .*x.size\(0\).*x \[4, 4\], y \[7, 4\]"),
    ({"x": rows(4), "y": 3}, "the input 'y'"),
]


def test_wrong_inputs(cpp):
    count = Dim("count", min=3, max=9)
    cpp.load(
        torch.export.export(Two(), (rows(3), rows(6)), dynamic_shapes=({0: count}, {0: 2 * count}))
    )
    cpp.agrees(Two(), [rows(9), rows(18)])
    for inputs, message in WRONG_INPUTS:
        with pytest.raises(RefusedError, match=f"^model.pt2: .*{message}"):
            cpp.forward(inputs)


def test_inputs_that_the_export_merged(cpp):
    x = rows(3)
    cpp.load(export(Two(), x, y=x))
    cpp.agrees(Two(), [x, x.clone()])
    with pytest.raises(RefusedError, match="one tensor for both 'x' and 'y'"):
        cpp.forward([x, x + 1])


def test_sizes_that_python_would_treat_otherwise_are_refused(cpp):
    model = Net(lambda net, x: net.fc(x) * (2 if x.shape[0] % 3 == 0 else 1))
    cpp.load(export(model, rows(3)))
    cpp.agrees(model, [rows(9)])
    with pytest.raises(RefusedError, match=r"holds only where \(x.size\(0\) % 3\) == 0"):
        cpp.forward([rows(4)])


def test_an_operators_error_has_the_python_line(cpp):
    class Looks(nn.Embedding):
        def forward(self, ids):
            return self.weight[ids]

    cpp.load(export(nn.Sequential(Looks(3, 2)), torch.tensor([0, 1])))
    place = r"aten.index.Tensor in layer '0' \(test_module.py:\d+: `return self.weight\[ids\]`\)"
    with pytest.raises(RefusedError, match=place + ": index 7 is out of bounds"):
        cpp.forward([torch.tensor([7])])


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(_context, x):
        return x.round()

    @staticmethod
    def backward(_context, gradient):
        return gradient


class Rounds(nn.Linear):
    def forward(self, x):
        return StraightThrough.apply(super().forward(x))


def rounded(x):
    return StraightThrough.apply(x)


class RoundsThroughHelper(nn.Linear):
    def forward(self, x):
        y = super().forward(x)
        return rounded(y)


class Recomputes(nn.Linear):
    reentrant = True

    def forward(self, x):
        return checkpoint(torch.sin, super().forward(x), use_reentrant=self.reentrant)


def test_a_lost_backward_pass_is_refused(cpp):
    model = Rounds(4, 4)
    cpp.load(export(model, rows(3)))
    with pytest.raises(
        RefusedError, match=r"autograd.Function \(test_module.py:\d+: `return Straight"
    ):
        cpp.forward([rows(2)])
    x = rows(2)
    assert cpp.forward([x], grad=False).outputs["0"].equal(model(x))
    cpp.load(None, differentiate=True)
    assert not cpp.forward([x]).gradients["weight"].any()


def test_a_function_behind_a_helper_is_refused(cpp):
    cpp.load(export(RoundsThroughHelper(4, 4), rows(3)))
    with pytest.raises(RefusedError, match=r"autograd.Function \(.*`return rounded\(y\)`"):
        cpp.forward([rows(2)])


def test_batch_norm_refuses_one_sample(cpp):
    cpp.load(export(nn.BatchNorm1d(4), rows(3)))
    with pytest.raises(RefusedError, match="more than 1 value for each channel"):
        cpp.forward([rows(1)])


def test_the_guards_of_a_strict_export(cpp):
    class Scales(nn.Linear):
        def forward(self, times, x, y):
            return super().forward(x) * y * times

    model, sizes = Scales(4, 4), (None, {0: Dim.DYNAMIC}, {0: Dim.DYNAMIC})
    cpp.load(torch.export.export(model, (2, rows(3), rows(3)), dynamic_shapes=sizes, strict=True))
    cpp.agrees(model, {"times": 2, "x": rows(5), "y": rows(5)})


@pytest.mark.parametrize("reentrant", [False, True])
def test_pythons_own_checkpointing(cpp, reentrant):
    model = Recomputes(4, 4)
    model.reentrant = reentrant
    cpp.load(export(model, rows(3)), differentiate=True)
    if reentrant:
        with pytest.raises(RefusedError, match="autograd.Function.*use_reentrant=False"):
            cpp.forward([rows(2)])
    else:
        cpp.agrees(model, [rows(2)])


def test_strict_export(cpp):
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(0.5))
    cpp.load(
        torch.export.export(model, (rows(3),), dynamic_shapes=({0: Dim.DYNAMIC},), strict=True)
    )
    cpp.agrees(model, {"input": rows(5)})
    cpp.train(False)
    cpp.agrees(model.eval(), {"input": rows(1)})

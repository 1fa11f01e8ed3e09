"""ONNX's views, parts, factories and computed sizes give PyTorch's results at every size."""

import math

import pytest
import torch
from torch import nn

from tests.exported.driver import RefusedError
from tests.exporter.support import Function, assert_close, onnx_operators, onnx_session, run_onnx

aten = torch.ops.aten
both_ways = pytest.mark.parametrize("traced", [False, True], ids=["program", "traced"])


def block(batch, length=7):
    return [torch.randn(batch, length, 6)]


def views(x):
    b, n, _ = x.shape
    return (
        x.reshape(b, -1),
        x.view(b * n, 2, 3),
        x.sum(2).view_as(x[..., 0]),
        x[:, :0].reshape(b, 0, 3),
        x.flatten(),
        x.flatten(1),
        x.flatten(0, 1),
        x.sum().flatten(),
        x.unflatten(2, (-1, 2)),
        x[:, :1, None].squeeze((1, 2)),
        x.squeeze(2),
        x[0, :1].squeeze(),
        x.unsqueeze(-2),
        x.permute(2, 0, -2).transpose(0, 1),
        x[0].t(),
        x[0].T,
        x.mT,
        x.swapaxes(0, 2),
        x.movedim((0, 2), (1, 0)),
        x[:, :1].expand(2, -1, n, 6),
        x[0].expand_as(x),
        *torch.broadcast_tensors(x[:, :1], x[0], x.sum()),
        *torch.meshgrid(x[:, 0, 0], x[0, :, 0], x[0, 0], indexing="xy"),
        x.repeat(2, 1, b, 1),
        x.tile(2, 1),
        x.flip(0, -1),
        x.roll((-9, b), (1, 2)),
        x.roll(4),
        x.rot90(3, (1, 2)),
        x.unfold(1, 3, 2),
        x.clone(memory_format=torch.contiguous_format).as_strided((b, 3, 2), (n * 6, 2, 5), 1),
        x.long().to(torch.uint8).type_as(x).double(),
        (x > 0).half().clone().contiguous().detach(),
        aten.permute_copy(aten.view_copy(x, [-1, 1, 3, 2]), [3, 1, 2, 0]),
    )


def parts(x):
    _, n, _ = x.shape
    return (
        x[:, 1:-1, ::2],
        x[:, n // 2 :],
        x[:, -100:100:3],
        x[-1, n - 2],
        x.narrow(1, -3, 2),
        x.narrow(1, 1, n - 2),
        *x.split(4, -1),
        *x.split([1, n - 3, 2], 1),
        *x.chunk(4, 2),
        *x.chunk(2, 1),
        *x.tensor_split(4, 2),
        *x.tensor_split([2, 1, 9], 2),
        *x.unbind(2),
        torch.cat([x.long(), torch.empty(0), x.double()], -2),
        torch.stack([x, x > 0], -1),
        torch.hstack([x, x]),
        torch.vstack([x[0, 0], x[0]]),
        torch.dstack([x[0], x[0]]),
        torch.column_stack([x[0, :, 0], x[0]]),
        x.slice_scatter(x[:, 1:-2] * 2, 1, 1, -2),
        x.slice_scatter(x[:, 1::2] * 2, 1, 1, None, 2),
        x.select_scatter(x[:, 0], 1, -1),
    )


def diagonals(x):
    return (
        (x @ x.mT).diagonal(0, 1, 2),
        x[:, :4].diagonal(-3, 2, 1),
        x[:, :4].diagonal(9, 1, 2),
        x[:, :3].diagonal_scatter(x[:, 0, :3], 1, 1, 2),
        x.diag_embed(),
        x[0].diag_embed(-1, 2, 0),
        x[0].diag_embed(2, 0, 1),
        x[0, 0].diag(1),
        x[0, :4].diag(-1),
        x.tril(-1),
        (x > 0).triu(x.shape[1] - 4),
        (x * 9).short().triu(),
        torch.tril_indices(5, 4, -1),
    )


def factories(x):
    b, n, _ = x.shape
    return (
        torch.zeros(b, 2),
        torch.ones(n, dtype=torch.bool),
        torch.full((b, n), -math.inf),
        torch.full((2,), n),
        torch.full_like(x, 2.5, dtype=torch.int32),
        torch.empty_like(x).fill_(3),
        torch.ones_like(x).fill_(x[0, 0, 0]),
        x.clone().zero_(),
        x.new_ones(n, b),
        x.new_full((400, 1), 7, dtype=torch.half),
        x.new_zeros(()),
        torch.eye(n, 4),
        torch.arange(n),
        torch.arange(n, -3, -2, dtype=torch.float32),
        torch.arange(0.5, n, 0.3),
        torch.linspace(-1, n, 6),
        torch.linspace(0, 20, 7, dtype=torch.long),
        torch.logspace(0, 1, 1, 2),
        torch.scalar_tensor(n),
    )


@both_ways
@pytest.mark.parametrize("family", [views, parts, diagonals, factories])
def test_family(exporter, family, traced):
    axes = {"axes": {"input": ["batch", "length"]}, "limits": {"length": {"min": 5}}}
    sizes = ((3, 7), (1, 5), (4, 12))
    exporter.onnx_agrees(family, block, sizes, traced, **(axes if traced else {}))


def test_elements_of_every_dtype_can_be_moved(exporter):
    def moved(x):
        y = x.new_ones(x.shape[0], 400, 6)
        y[:, 1::2][:, :7] = x
        y[0].diagonal().zero_()
        return y, x.repeat(1, 2, 1).flip(1).mT, x[:, :1].expand_as(x).tril(), x.chunk(2, 2)[1]

    names = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float64"]
    dtypes = [getattr(torch, name) for name in names]
    exporter.onnx_agrees(
        lambda x: [y.float() for dtype in dtypes for y in moved((x.abs() * 3).to(dtype))],
        block,
        traced=True,
    )


def test_sizes_that_only_a_trace_leaves_dynamic(exporter):
    def model(x):
        b = x.shape[0]
        spaced = torch.linspace(-1, 1, b), torch.logspace(0, 1, b), torch.triu_indices(b, 3)
        return *spaced, x[:, :, 0].diagonal(1), x[:, :, 0].diag(-1)

    exporter.onnx_agrees(model, block, ((3,), (1,), (11,)), traced=True)


def test_sizes_are_computed_as_in_python(exporter):
    def sizes(x):
        b, n, _ = x.shape
        numbers = [(b - n) // 2, (b - n) % 3, -n, n**2, n / b, math.trunc(-n / 4)]
        numbers += [torch.sym_max(b, n), torch.sym_min(b, 2), torch.sym_float(n) ** -0.5, x.numel()]
        return [x[0, 0] * number for number in numbers] + [x.long().sum().item() * x]

    exporter.onnx_agrees(sizes, block, ((3, 7), (1, 2), (9, 4)))


def test_a_count_of_parts_that_follows_a_size_fails_where_it_would_differ(exporter):
    path = exporter.from_program(lambda x: x.chunk(3), block(6))
    with pytest.raises(Exception, match="the model needs|must give 3 parts"):
        run_onnx(onnx_session(path), block(4))


def test_strides_of_a_view_are_refused(exporter):
    with pytest.raises(RefusedError, match=r"as_strided.*lies in memory"):
        exporter.from_program(lambda x: x.mT.as_strided((2, 2), (1, 2)), block(3))


def test_an_operator_with_no_rule_is_named(exporter):
    with pytest.raises(RefusedError, match=r"aten\.view\.dtype.*no rule"):
        exporter.from_program(lambda x: x.view(torch.int32), block(3))


def test_equal_work_is_done_once_and_weights_come_rearranged(exporter):
    class Twice(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.randn(100, 6))

        def forward(self, x):
            x.cos()
            return x @ self.weight.t(), (x @ self.weight.t()).sin()

    assert onnx_operators(exporter.onnx_agrees(Twice(), block)) == ["MatMul", "Sin"]


def test_random_numbers_have_their_distributions(exporter):
    def draws(x):
        weights = torch.tensor([1.0, 0, 3]).expand(x.shape[0], 3)
        return (
            torch.rand_like(x) * torch.rand(x.shape),
            torch.randn(x.shape),
            torch.normal(x + 2, 3),
            torch.empty_like(x).uniform_(-1, 5),
            torch.randint(2, 5, x.shape),
            torch.bernoulli(x + 0.25),
            torch.empty_like(x).exponential_(2),
            torch.multinomial(weights, 2)[:, 0],
            torch.multinomial(weights, 5, replacement=True),
            torch.randperm(x.shape[0]) / x.shape[0],
        )

    evaluated = nn.Sequential(nn.Dropout(), Function(draws)).eval()
    session = onnx_session(exporter.from_program(evaluated, [torch.zeros(4)]))
    x = torch.zeros(200_000)
    for got, expected in zip(run_onnx(session, [x]), draws(x), strict=True):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        assert_close(torch.std_mean(got.double()), torch.std_mean(expected.double()), 0.05)


def test_each_run_draws_anew(exporter):
    evaluated = nn.Sequential(nn.Dropout(), Function(lambda x: x + torch.rand(()))).eval()
    session = onnx_session(exporter.from_program(evaluated, [torch.zeros(4)]))
    draws = torch.cat([run_onnx(session, [torch.zeros(1)])[0] for _ in range(2000)])
    assert_close(torch.stack(torch.std_mean(draws)), torch.tensor([12**-0.5, 0.5]), 0.05)


def test_the_numbers_of_a_saved_trace_decide_no_dtype(exporter):
    exporter.onnx_agrees(lambda x: x * 2.5, lambda n: [torch.arange(n)], traced=True)

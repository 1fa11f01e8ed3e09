"""ONNX has no writes in place, so each must reach all tensors that share its memory."""

import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export.pt2_archive._package import package_pt2

from tests.exported.driver import RefusedError, export
from tests.exporter.support import assert_close, onnx_session, run_onnx

both_ways = pytest.mark.parametrize("traced", [False, True], ids=["program", "traced"])


def block(batch):
    return [torch.randn(batch, 4, 6)]


def writes(x):
    y = torch.zeros(x.shape[0], 7, 6)
    row = y[0]
    y[:, 1:5] = x
    row.relu_()
    first, second = y.chunk(2, 2)
    second.mul_(first)
    y.unbind(1)[2].add_(1)
    y.reshape(-1)[3:9] = 5
    F.dropout(y.contiguous().float(), 0.5, training=False).sub_(2)
    apart = y.transpose(1, 2).contiguous().neg_()
    y[:, torch.tensor([0, 6])] = x[:, :2]
    y.masked_fill_(y > 1, -7)
    y[0, :6].fill_diagonal_(9)

    narrow = x.half()
    narrow.add_(x.double())
    truths = x.clone().lt_(0)
    repeated = x[0, 0].clone()
    repeated.expand(3, 6)[1].add_(1)
    turned = x.clone()
    earlier = turned[:, 0]
    turned.transpose_(1, 2).unsqueeze_(0)[0, :, 2].zero_()
    return y, row, first, apart, narrow, truths, repeated, turned, earlier


@both_ways
def test_writes(exporter, traced):
    exporter.onnx_agrees(writes, block, traced=traced)


def test_results_given_by_out(exporter):
    def into(x):
        y = x.clone()
        torch.mul(x[:, 0], x[:, 1], out=y[:, 2])
        values, indices = x[..., 0].clone(), x[..., 0].long()
        torch.max(y, 2, out=(values, indices))
        return y, values, indices

    exporter.onnx_agrees(into, block, traced=True)


@both_ways
def test_a_write_to_an_input_is_seen_by_what_reads_it(exporter, traced):
    def model(x):
        x[:, 1].mul_(2)
        return x + 1

    write = exporter.from_trace if traced else exporter.from_program
    session = onnx_session(write(model, block(3)))
    [x] = block(5)
    assert_close(run_onnx(session, [x]), model(x.clone()))


VIEWS = [
    lambda y: y.transpose(0, -1),
    lambda y: y.movedim(0, -1),
    lambda y: y[..., 1:],
    lambda y: y[::2],
    lambda y: y[-1] if y.dim() > 1 else y,
    lambda y: y.unsqueeze(1),
    lambda y: y.narrow(-1, 0, (y.shape[-1] + 1) // 2),
    lambda y: y.chunk(2, -1)[-1],
    lambda y: y.unbind(-1)[0] if y.dim() > 1 else y,
    lambda y: y.diagonal(0, 0, -1) if y.dim() > 1 else y,
    lambda y: y.unfold(0, 1, 2),
    lambda y: y.flatten(),
    lambda y: y.contiguous(),
    lambda y: y.detach(),
]
WRITES = [
    lambda y, number: y.add_(number),
    lambda y, number: y.mul_(-0.5),
    lambda y, number: y.fill_(number),
    lambda y, number: y.copy_(y.flip(0) + number),
    lambda y, number: y.clamp_(max=0.3),
]


def random_writes(seed):
    """Of one tensor for each sample, so that no view depends on the batch."""

    def model(x):
        chooser = random.Random(seed)
        tensors = [x.sum(0).repeat(2, 1).view(2, 4, 6).clone()]
        for step in range(40):
            y = chooser.choice(tensors)
            if chooser.random() < 0.4:
                chooser.choice(WRITES)(y, step)
            elif (view := chooser.choice(VIEWS)(y)).numel() > 0:
                tensors.append(view)
        return tuple(y + 1 for y in tensors)

    return model


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(i, marks=pytest.mark.full) for i in range(4, 60))]
)
def test_random_views_and_writes(exporter, seed):
    exporter.onnx_agrees(random_writes(seed), block, traced=seed % 2 == 1)


class Counting(nn.Module):
    def __init__(self, uses_count):
        super().__init__()
        self.uses_count = uses_count
        self.register_buffer("calls", torch.zeros(2))
        self.register_buffer("last", torch.zeros(6))

    def forward(self, x):
        self.calls[0] += 1
        self.last.copy_(x[0, 0])
        with torch.no_grad():
            y = x * self.last
            y[:, 0] += 1
        return y + self.calls[0] if self.uses_count else y


@pytest.mark.parametrize("decomposed", [False, True])
def test_state_is_refused_only_if_a_result_depends_on_it(exporter, decomposed):
    def write(model):
        program = export(model, *block(3))
        programs = {"eval": program.run_decompositions() if decomposed else program}
        package_pt2(str(exporter.driver.path), exported_programs=programs)
        exporter.driver.load(None)
        return exporter.write("state.onnx")

    x = block(5)
    assert_close(
        run_onnx(onnx_session(write(Counting(False).eval())), x), Counting(False).eval()(*x)
    )
    with pytest.raises(RefusedError, match="changes .calls."):
        write(Counting(True).eval())

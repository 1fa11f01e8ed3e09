"""Each kind of node gives Python's results, on each device."""

import math

import pytest
import torch
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop
from torch.nn import functional

from tests.exported.driver import RefusedError, export
from tests.exported.models import Net, rows


def size_arithmetic(net, x):
    n = x.shape[0]
    numbers = [-n // 4, -n % 4, n / 2, n**2, torch.sym_max(n, 4), torch.sym_min(n, 2.5), n << 1]
    numbers += [math.trunc(n * 0.7), torch.sym_sqrt(n), torch.sym_ite(n > 4, n, 2 * n), x.numel()]
    return torch.stack([net.fc(x) * number for number in numbers]).view(len(numbers), n * 4)


def without_gradient(net, x):
    with torch.no_grad():
        scale = net.fc(x).exp() * torch.tensor([1.0, 2.0, 3.0, 4.0])
    return net.fc(x) * scale


def changed_buffer(net, x):
    y = net.fc(x) + net.seen
    net.seen[1:].add_(x.mean(0)[1:])
    return y


def assigned_buffer(net, x):
    y = net.fc(x) + net.seen
    net.seen = 0.9 * net.seen + x.mean(0)
    return y


def indexed(net, x):
    y = net.fc(x).clone()
    y[:, torch.tensor([0, 2])] = 1.5
    y[0] += 1
    return y.masked_fill(x > 0.5, -math.inf).softmax(0).nan_to_num() * y + y.max(1).values[:, None]


def several_outputs(net, x):
    a, b = net.fc(x).chunk(2, dim=1)
    return a * b, (a.argmax(1), x.shape[0] * 2), {"half": x.long() + 1 > 0.5}


def attends(net, x):
    y = net.encoder(net.fc(x)[:, None].expand(-1, 3, -1) * torch.arange(3)[:, None])
    return net.lstm(y)[0]


def resizes(net, x):
    image = net.fc(x).view(-1, 1, 2, 2)
    image = functional.interpolate(image, scale_factor=2, mode="bilinear")
    return functional.max_pool2d(functional.pad(net.up(image), (1, 1, 1, 1), mode="reflect"), 2)


PLAIN = {
    "sizes": lambda: Net(size_arithmetic),
    "no_grad": lambda: Net(without_gradient),
    "changed_buffer": lambda: Net(changed_buffer),
    "assigned_buffer": lambda: Net(assigned_buffer),
    "indexed": lambda: Net(indexed),
    "several_outputs": lambda: Net(several_outputs),
    "norms": lambda: Net(
        lambda net, x: net.norms(net.fc(x)[..., None] * torch.arange(3)).square(),
        norms=nn.Sequential(
            nn.BatchNorm1d(4), nn.Tanh(), nn.InstanceNorm1d(4, track_running_stats=True)
        ),
    ),
    "attends": lambda: Net(
        attends,
        encoder=nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, batch_first=True),
        lstm=nn.LSTM(4, 3, batch_first=True),
    ),
    "resizes": lambda: Net(resizes, up=nn.ConvTranspose2d(1, 2, 3)),
}


@pytest.mark.parametrize("name", PLAIN)
def test_plain(cpp, name, device):
    model = PLAIN[name]()
    cpp.load(export(model, rows(3)), device)
    for count in (5, 2, 1):
        cpp.agrees(model, {"x": rows(count)}, 1e-4)


@pytest.mark.parametrize("name", ["changed_buffer", "norms", "resizes"])
def test_decomposed(cpp, name, device):
    model = PLAIN[name]()
    cpp.load(export(model, rows(3)).run_decompositions(), device)
    for count in (5, 2):
        cpp.agrees(model, [rows(count)], 1e-4)


def branches(net, x):
    return torch.cond(x.sum() > 0, lambda y: net.fc(y), lambda y: net.fc(y).cos(), (x,))


def loops(net, x):
    return while_loop(
        lambda i, y: i < x[0, 0], lambda i, y: (i + 1, net.fc(y).tanh()), (x.new_zeros(()), x)
    )[1]


def loops_in_python(net, x):
    y = x
    for _ in range(math.ceil(x[0, 0])):
        y = net.fc(y).tanh()
    return y


def scans(net, x):
    last, each = scan(lambda sum_, row: (sum_ + net.fc(row), sum_ * row), torch.ones(4), x)
    return each + last


def scans_in_python(net, x):
    sums = torch.cat([torch.zeros(1, 4), net.fc(x).cumsum(0)]) + 1
    return sums[:-1] * x + sums[-1]


CONTROL_FLOW = {
    "cond": (branches, lambda net, x: net.fc(x) if x.sum() > 0 else net.fc(x).cos()),
    "while_loop": (loops, loops_in_python),
    "map": (
        lambda net, x: map_rows(lambda row: net.fc(row).sin(), x),
        lambda net, x: net.fc(x).sin(),
    ),
    "scan": (scans, scans_in_python),
    "mask": (lambda net, x: net.fc(x)[x > 0] * x.argmax().item(),) * 2,
}


@pytest.mark.parametrize("name", CONTROL_FLOW)
def test_control_flow(cpp, name, device):
    if name == "mask" and device == "xla":
        pytest.skip("a shape that depends on the data is computed on the CPU")
    exported, in_python = CONTROL_FLOW[name]
    model = Net(exported)
    cpp.load(export(model, rows(3)), device)
    model.function = in_python
    for count, first, shift in ((5, 2.5, 2), (2, 0.5, -2), (1, 3.5, 0)):
        x = rows(count) + shift
        x[0, 0] = first
        cpp.agrees(model, [x])


def test_autocast_regions(cpp, device):
    def mixed(net, x):
        with torch.autocast("cpu", torch.bfloat16):
            low = net.fc(x)
            with torch.autocast("cpu", enabled=False):
                high = net.fc(x)
        return low.float() * high, low, high, net.fc(x)

    model = Net(mixed)
    cpp.load(export(model, rows(3)), device)
    got = cpp.agrees(model, {"x": rows(5)}, 2e-2)
    assert [y.dtype for y in got.outputs.values()][1:] == [torch.bfloat16, torch.float, torch.float]


def test_autocast_leaves_tables_of_positions_exact(cpp, device):
    def rotates(net, x):
        positions = torch.arange(x.shape[0], dtype=torch.float32)[:, None]
        return net.fc(x) @ net.seen[:, None], positions @ net.frequencies

    model = Net(rotates)
    model.register_buffer("frequencies", torch.ones(1, 2), persistent=False)
    cpp.load(export(model, rows(3)), device)
    product, angles = cpp.forward({"x": rows(300)}, amp="bf16").outputs.values()
    assert product.dtype == torch.bfloat16
    assert angles[:, 0].tolist() == list(range(300))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        # Before a batch norm, a bias would have only rounding errors for a gradient.
        linear = nn.Linear(4, 4, bias=False)
        self.inner = nn.Sequential(linear, nn.BatchNorm1d(4), nn.Tanh(), nn.Dropout(0.3))

    def forward(self, x):
        return (x + self.inner(x).view(x.shape[0], 2, 2).flatten(1)) / x.shape[0]


def stacked(net, x):
    x = net.fc(x)
    for block in [*net.blocks, net.blocks[0]]:
        x = block(x)
    return x.square() * x.shape[0]


def test_checkpointed_layers_change_no_result(cpp, device):
    model = Net(stacked, blocks=nn.ModuleList([Block(), Block()]))
    x = rows(6)
    cpp.load(export(model, rows(3)), device)
    whole = cpp.agrees(model, [x]) if device == "cpu" else cpp.forward([x])
    cpp.load(None, device)
    cpp("checkpoint", layers=["blocks.*"])
    checkpointed = cpp.forward([x])
    for part in ("outputs", "gradients", "buffers"):
        torch.testing.assert_close(
            getattr(checkpointed, part), getattr(whole, part), rtol=1e-4, atol=1e-4
        )
    # Each of the three calls is one node of the backward pass.
    assert checkpointed.nodes <= 3 + 4 < whole.nodes / 3

    with pytest.raises(RefusedError, match=r"such as 'fc', 'blocks.0'.*got 'blocks'.*add \"\.\*\""):
        cpp("checkpoint", layers=["blocks"])
    cpp("checkpoint", layers=[])
    assert cpp.forward([x]).nodes == whole.nodes

"""Puts many layers into one model, since an export takes longer than a layer."""

import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from tests.exporter.support import Function, as_module, onnx_operators

# The batch, the height and the width.
IMAGES = ((3, 12, 14), (1, 9, 7), (2, 16, 11))
DTYPES = [torch.float32, pytest.param(torch.float64, marks=pytest.mark.full)]


class Each(nn.Module):
    """Gives its input to each layer. Every weight and statistic is random."""

    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.ModuleList(map(as_module, layers))
        for name, tensor in self.state_dict().items():
            if tensor.is_floating_point():
                tensor.uniform_(0.5 if "running_var" in name else -0.5, 0.7)
        self.eval()

    def forward(self, *inputs):
        return tuple(tree_leaves([layer(*inputs) for layer in self.layers]))


def on(view, *layers):
    return nn.Sequential(Function(view), Each(*layers))


def on_rows(*layers):
    return on(lambda x: x[..., 0], *layers)


def on_volumes(*layers):
    return on(lambda x: torch.stack([x, x.sin(), x.cos(), -x], 2), *layers)


def on_one(*layers):
    return on(lambda x: x[0], *layers)


def images(dtype=torch.float32):
    return lambda batch, height, width: [torch.randn(batch, 4, height, width, dtype=dtype)]


def check_images(exporter, dtype, *layers, sizes=IMAGES, traced=False):
    """`traced` is for layers of which `torch.export` narrows the sizes down."""
    options = dict(axes={"input": ["batch", "", "height", "width"]}) if traced else dict(dynamic=4)
    path = exporter.onnx_agrees(Each(*layers).to(dtype), images(dtype), sizes, traced, **options)
    return set(onnx_operators(path))

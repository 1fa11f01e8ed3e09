"""Padding, pooling and resizing in ONNX read the pixels that PyTorch reads, at any size."""

from itertools import product

import pytest
import torch
from torch import nn
from torch.nn import functional as F  # noqa: N812

from tests.exported.driver import RefusedError
from tests.exporter.layers import (
    DTYPES,
    IMAGES,
    Each,
    check_images,
    on,
    on_one,
    on_rows,
    on_volumes,
)


@pytest.mark.parametrize("dtype", DTYPES)
def test_padding_and_shuffling(exporter, dtype):
    def fold(x):
        columns = F.unfold(x, (2, 3), (2, 1), (1, 0), (1, 2))
        return columns, F.fold(columns, x.shape[-2:], (2, 3), (2, 1), (1, 0), (1, 2))

    modes = ("constant", "reflect", "replicate", "circular")
    operators = check_images(
        exporter,
        dtype,
        lambda x: [F.pad(x, p, mode) for mode in modes for p in ((1, 2, 0, 3), (-1, 2, 1, -2))],
        lambda x: [F.pad(x, (-4, 5, 0, 0), mode) for mode in ("reflect", "replicate")],
        lambda x: F.pad(x, (0, x.size(2) % 4, 0, 0, 1, 0), value=-2.5),
        lambda x: F.pad(x > 0, (1, 1), value=True),
        # The zeros count, unlike the pooling's own padding.
        nn.Sequential(nn.ZeroPad2d(1), nn.MaxPool2d(2, 1)),
        nn.Sequential(nn.ZeroPad2d(1), nn.AvgPool2d(3, 1, 1, count_include_pad=False)),
        on_rows(nn.ReflectionPad1d(2), nn.CircularPad1d((2, 1))),
        on_volumes(nn.ReplicationPad3d(1), nn.PixelShuffle(2)),
        fold,
        on_one(fold, nn.PixelShuffle(2)),
        nn.Sequential(nn.PixelShuffle(2), Each(nn.Identity(), nn.PixelUnshuffle(2))),
        nn.ChannelShuffle(2),
    )
    assert {"Pad", "Col2Im", "DepthToSpace"} <= operators


@pytest.mark.parametrize("dtype", DTYPES)
def test_pooling(exporter, dtype):
    @torch.jit.script  # A trace would fix the size.
    def unpool(x):
        values, indices = F.max_pool2d_with_indices(x, [2, 2])
        return torch.ops.aten.max_unpool2d(values, indices, x.shape[-2:])

    operators = check_images(
        exporter,
        dtype,
        nn.MaxPool2d(2),
        # Equal values show which index wins.
        on(torch.round, nn.MaxPool2d((3, 2), (2, 3), 1, (1, 2), True, ceil_mode=True)),
        *(nn.AvgPool2d((3, 2), (2, 3), 1, *flags) for flags in product((False, True), repeat=2)),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True, divisor_override=5),
        *(nn.AdaptiveAvgPool2d(size) for size in (1, (5, 3), (20, None))),
        nn.AdaptiveMaxPool2d(1),
        nn.AdaptiveMaxPool2d((4, 5), return_indices=True),
        on(lambda x: x[..., :6, :6], nn.AdaptiveAvgPool2d(3), nn.AdaptiveMaxPool2d((2, 3))),
        on_rows(nn.AvgPool1d(3), nn.AdaptiveAvgPool1d(4), nn.AdaptiveMaxPool1d(2, True)),
        on_volumes(nn.MaxPool3d(2, return_indices=True), nn.AvgPool3d(2), nn.AdaptiveAvgPool3d(3)),
        on_one(nn.MaxPool2d(3), nn.AdaptiveAvgPool2d(1), nn.AdaptiveAvgPool2d(5), unpool),
        unpool,
        traced=True,
    )
    own = {"MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"}
    assert own <= operators or dtype == torch.float64


def test_kernels_that_follow_the_input(exporter):
    @torch.jit.script  # A trace would fix the kernels.
    def pool(x):
        rows = x.flatten(2)
        return (
            F.avg_pool2d(x, x.shape[2:]),
            F.max_pool1d(rows, rows.size(2)),
            torch.ops.aten.fractional_max_pool2d(x, [2, 2], [4, 3], x[:, :, 0, :2].sigmoid()),
        )

    check_images(exporter, torch.float32, pool, traced=True)


def resize(mode, **options):
    return lambda x: F.interpolate(x, mode=mode, **options)


def resizings(mode, **options):
    return (
        *(resize(mode, scale_factor=s, **options) for s in (2, 0.5, (1.1, 2.1), (0.7, 3))),
        resize(mode, size=(22, 5), **options),
        lambda x: F.interpolate(x, (x.size(3) + 3, x.size(2)), mode=mode, **options),
    )


@pytest.mark.parametrize("dtype", DTYPES)
def test_resizing(exporter, dtype):
    operators = check_images(
        exporter,
        dtype,
        *resizings("nearest"),
        *resizings("nearest-exact"),
        *resizings("bilinear"),
        resize("bilinear", scale_factor=1.7, align_corners=True),
        resize("bicubic", scale_factor=(1.1, 0.6)),
        resize("bicubic", size=(1, 9), align_corners=True),
        resize("bicubic", size=(5, 20), antialias=True),
        resize("bilinear", scale_factor=0.4, antialias=True),
        on_rows(resize("linear", size=5), resize("nearest", scale_factor=1.1)),
        on_volumes(resize("trilinear", scale_factor=2), resize("nearest", size=(3, 5, 7))),
        traced=dtype == torch.float32,
    )
    assert ("Resize" in operators) == (dtype == torch.float32)


@pytest.mark.full
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("mode", "corners", "smooth"),
    [("nearest", None, False), ("nearest-exact", None, False)]
    + list(product(("bilinear", "bicubic"), (False, True), (False, True))),
)
def test_resizing_at_many_sizes(exporter, dtype, mode, corners, smooth):
    sizes = [IMAGES[0], *((1, height, width) for height in range(4, 100, 5) for width in (4, 26))]
    layers = resizings(mode, align_corners=corners, antialias=smooth)
    check_images(exporter, dtype, *layers, sizes=sizes)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sampling_on_grids(exporter, dtype):
    def sample(x):
        matrix = x[:, 0, :2, :3]
        grids = [F.affine_grid(matrix, x.shape, corners) for corners in (False, True)]
        modes = (("bilinear", "zeros"), ("nearest", "border"), ("bicubic", "reflection"))
        volume = x[:, None]
        return (
            [F.grid_sample(x, grids[c], *mode, bool(c)) for mode in modes for c in (0, 1)],
            F.affine_grid(matrix, (x.size(0), 1, 1, 5), True),
            F.grid_sample(volume, F.affine_grid(x[:, 0, :3, :4], volume.shape, True)),
        )

    assert {"GridSample", "AffineGrid"} <= check_images(exporter, dtype, sample, traced=True)


def test_what_onnx_cannot_do_is_refused(exporter):
    pixels = torch.zeros(3, 3, 4, 4, dtype=torch.uint8)
    with pytest.raises(RefusedError, match=r"upsample_bilinear2d.*does not round"):
        exporter.from_program(resize("bilinear", size=7), [pixels])

"""The ONNX of PyTorch's layers gives PyTorch's results, at other sizes than the example's."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F  # noqa: N812

from tests.exported.driver import export
from tests.exporter.layers import (
    DTYPES,
    IMAGES,
    Each,
    check_images,
    images,
    on,
    on_one,
    on_rows,
    on_volumes,
)
from tests.exporter.support import Function, assert_close, onnx_operators, onnx_session, run_onnx


@pytest.mark.parametrize("dtype", DTYPES)
def test_convolutions(exporter, dtype):
    operators = check_images(
        exporter,
        dtype,
        nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), groups=2),
        nn.Conv2d(4, 2, (2, 4), padding="same", dilation=(3, 1), bias=False),
        nn.Conv2d(4, 2, 3, padding="valid"),
        nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect"),
        nn.ConvTranspose2d(4, 6, 3, (2, 3), 1, (1, 2), groups=2),
        nn.ConvTranspose2d(4, 2, 3, (1, 2), 1, 2, dilation=3),
        nn.Sequential(nn.Conv2d(4, 16, 1), nn.BatchNorm2d(16), nn.ReLU6(), nn.AvgPool2d(3, 2, 1)),
        on_rows(nn.Conv1d(4, 3, 2, 2), nn.ConvTranspose1d(4, 3, 2, 2)),
        on_volumes(nn.Conv3d(4, 2, 2, padding="same"), nn.ConvTranspose3d(4, 2, 2, 2)),
        on_one(nn.Conv2d(4, 2, 3), nn.ConvTranspose2d(4, 2, 3)),
        nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 2, 3)),
        nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 2, 3), dim=None),
    )
    assert {"Conv", "ConvTranspose"} <= operators


def test_a_kernel_for_each_sample(exporter):
    @torch.jit.script  # A trace would fix the groups.
    def convolve(x):
        kernels = x[:, :, :3, :3].reshape(-1, 2, 3, 3)
        merged = x[:, :2].reshape(1, -1, 6, 6)
        return F.conv2d(merged, kernels, x[:, :2, 0, 0].flatten(), groups=x.size(0))

    exporter.onnx_agrees(convolve, lambda batch: [torch.randn(batch, 4, 6, 6)], traced=True)


def test_linear_layers(exporter):
    class Bilinear(nn.Bilinear):
        def forward(self, x):
            return super().forward(x, x[..., :2])

    rows = on(lambda x: x[:, 0], nn.Linear(4, 3), nn.Linear(4, 3, bias=False), Bilinear(4, 2, 3))
    model = Each(
        rows,
        nn.Linear(4, 5),
        Bilinear(4, 2, 3, bias=False),
        on(lambda x: x[0, 0], nn.Linear(4, 3)),
        lambda x: F.linear(x, x[0, 0]),
    )
    path = exporter.onnx_agrees(model, lambda *sizes: [torch.randn(*sizes, 4)], ((3, 5), (1, 2)))
    assert {"Gemm", "MatMul"} <= set(onnx_operators(path))


def test_a_tied_weight_is_stored_once(exporter):
    model = nn.Sequential(nn.Embedding(500, 32), nn.Linear(32, 500, bias=False))
    model[1].weight = model[0].weight
    path = exporter.onnx_agrees(model, lambda batch: [torch.randint(500, (batch, 3))])
    assert path.stat().st_size < 1.2 * model[0].weight.nbytes


@pytest.mark.parametrize("dtype", DTYPES)
def test_norms(exporter, dtype):
    operators = check_images(
        exporter,
        dtype,
        nn.BatchNorm2d(4, eps=0.1),
        nn.BatchNorm2d(4, affine=False),
        nn.BatchNorm2d(4, track_running_stats=False),
        nn.InstanceNorm2d(4),
        nn.InstanceNorm2d(4, affine=True, track_running_stats=True),
        nn.GroupNorm(2, 4, eps=0.1),
        on(lambda x: x + 50, nn.GroupNorm(1, 4, affine=False)),
        on(lambda x: x.mean((2, 3)), nn.BatchNorm1d(4), nn.GroupNorm(1, 4)),
        on(lambda x: x.movedim(1, -1), nn.LayerNorm(4), nn.LayerNorm(4, bias=False), nn.RMSNorm(4)),
        lambda x: (F.layer_norm(x, x.shape[2:]), F.rms_norm(x / 1000, x.shape[1:])),
        nn.LocalResponseNorm(2, alpha=0.5),
        on_one(nn.InstanceNorm2d(4, affine=True)),
        lambda x: (F.cosine_similarity(x, x[:1, :1].cos()), F.cosine_similarity(x * 0, x, -1)),
        lambda x: [
            F.pairwise_distance(x, x.sin(), p, keepdim=p == 1) for p in (1, 2, 3, torch.inf)
        ],
        lambda x: [F.pdist(x[0, 0], p) for p in (1, 2)],
    )
    assert {"BatchNormalization", "LayerNormalization", "RMSNormalization"} <= operators
    assert ("InstanceNormalization" in operators) == (dtype == torch.float32)


@pytest.mark.parametrize("dtype", DTYPES)
def test_activations(exporter, dtype):
    plain = (nn.ReLU, nn.ReLU6, nn.Hardtanh, nn.LeakyReLU, nn.PReLU, nn.RReLU, nn.ELU, nn.SELU)
    plain += (nn.GELU, nn.SiLU, nn.Mish, nn.Softplus, nn.Softsign, nn.Hardsigmoid, nn.Hardswish)
    plain += (nn.Hardshrink, nn.Softshrink, nn.Tanhshrink, nn.LogSigmoid)
    model = Each(
        *(layer() for layer in plain),
        nn.PReLU(4),
        nn.ELU(0.3),
        nn.CELU(0.4),
        nn.GELU("tanh"),
        nn.Softplus(2, 1),
        nn.Threshold(0.2, -3),
        nn.GLU(1),
        nn.Softmax(1),
        nn.LogSoftmax(-1),
        nn.Softmin(0),
        lambda x: torch.ops.aten.elu(x, 0.5, 2, 3),
        lambda x: (x[0, 0, 0].softmax(0), x.float().log_softmax(1, torch.float64)),
        lambda x: (F.relu(x.long()), F.hardtanh(x.long(), -2, 3)),
    ).to(dtype)

    def inputs(batch):
        return [torch.randn(batch, 4, 4, dtype=dtype) * torch.tensor([0.3, 1, 5, 200])]

    operators = set(onnx_operators(exporter.onnx_agrees(model, inputs)))
    assert {"Relu", "Clip", "PRelu", "Gelu", "Mish", "HardSwish", "LogSoftmax"} <= operators


@pytest.mark.parametrize(
    "dtype", [torch.half, pytest.param(torch.bfloat16, marks=pytest.mark.full)]
)
def test_narrow_dtypes(exporter, dtype):
    layers = Each(
        nn.Sequential(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.GELU(), nn.MaxPool2d(2)),
        nn.Sequential(nn.GroupNorm(2, 4), nn.SiLU(), nn.AdaptiveAvgPool2d(4), nn.Linear(4, 4)),
        nn.Sequential(nn.ReflectionPad2d(1), nn.Upsample((5, 4), mode="bilinear"), nn.LayerNorm(4)),
        nn.Sequential(nn.Upsample(scale_factor=2), nn.PReLU(), nn.Softmax(1)),
        lambda x: (F.scaled_dot_product_attention(x, x, x), F.mse_loss(x, -x)),
    ).to(dtype)
    widen = Function(lambda results: [y.float() for y in results])
    model = nn.Sequential(Function(lambda x: x.to(dtype)), layers, widen)
    session = onnx_session(exporter.from_program(model, images()(*IMAGES[0]), dynamic=4))
    inputs = images()(*IMAGES[2])
    assert_close(run_onnx(session, inputs), model(*inputs), 8 * torch.finfo(dtype).eps)


def test_dropout_does_nothing_in_evaluation(exporter):
    layers = (nn.Dropout(), nn.Dropout2d(), nn.AlphaDropout(), nn.FeatureAlphaDropout())
    path = exporter.from_program(Each(*layers).train(), images()(*IMAGES[0]))
    inputs = images()(1, *IMAGES[0][1:])
    assert_close(run_onnx(onnx_session(path), inputs), inputs * len(layers))


def test_dropout_that_stays_on_is_random(exporter):
    def drop(x):
        functions = (F.dropout, F.dropout, F.dropout1d, F.alpha_dropout, F.feature_alpha_dropout)
        return [function(x, 0.25, True) for function in functions]

    session = onnx_session(exporter.from_trace(drop, [torch.ones(3, 40, 2)]))
    x = torch.ones(200, 40, 2)
    results = run_onnx(session, [x])
    for got, expected in zip(results, drop(x), strict=True):
        assert_close(got.unique(), expected.unique())
        assert (got == got.min()).float().mean() == pytest.approx(0.25, abs=0.03)
        assert got[..., 0].equal(got[..., 1]) == expected[..., 0].equal(expected[..., 1])
    assert not results[0].equal(results[1])
    assert not results[0].equal(run_onnx(session, [x])[0])


@pytest.mark.parametrize("dtype", DTYPES)
def test_embeddings(exporter, dtype):
    class Bags(nn.EmbeddingBag):
        def forward(self, ids):
            flat = ids.flatten()
            offsets = torch.cat([flat.new_tensor([0, 0, 1]), flat.new_full([1], flat.size(0))])
            weights = flat.to(dtype).cos() if self.mode == "sum" else None
            return super().forward(ids), super().forward(flat, offsets, weights)

    model = Each(
        nn.Embedding(5, 3, padding_idx=1),
        *(Bags(5, 3, mode=m, padding_idx=p) for m in ("sum", "mean", "max") for p in (None, -2)),
        Bags(5, 3, include_last_offset=True),
        nn.Embedding(5, 3, max_norm=0.5),
    ).to(dtype)
    exporter.onnx_agrees(model, lambda *sizes: [torch.randint(5, sizes)], ((3, 4), (1, 2), (9, 2)))


@pytest.mark.full
def test_decomposed_layers(exporter):
    class Bilinear(nn.Bilinear):
        def forward(self, x):
            return super().forward(x, x)

    model = Each(
        nn.Sequential(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.MaxPool2d(2)),
        nn.Sequential(nn.ConvTranspose2d(4, 2, 2), nn.ReflectionPad2d(1), nn.AdaptiveAvgPool2d(3)),
        nn.Sequential(nn.LayerNorm(14), nn.ELU(), nn.Softmax(1), nn.ZeroPad2d(1), nn.LogSoftmax(2)),
        nn.InstanceNorm2d(4),
        nn.RReLU(),
        Bilinear(14, 14, 2),
        lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
    )
    exporter.driver.load(export(model, *images()(*IMAGES[0])).run_decompositions())
    inputs = images()(5, *IMAGES[0][1:])
    assert_close(run_onnx(onnx_session(exporter.write("out.onnx")), inputs), model(*inputs))

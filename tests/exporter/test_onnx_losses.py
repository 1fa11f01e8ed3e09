"""The losses that models compute inside, in ONNX."""

import pytest
import torch
from torch.nn import functional as F  # noqa: N812

from tests.exporter.layers import DTYPES

REDUCTIONS = ("none", "mean", "sum")


@pytest.mark.parametrize("dtype", DTYPES)
def test_losses_of_classes(exporter, dtype):
    def losses(x, target):
        weight = torch.arange(4, dtype=dtype) + 0.5
        rows, classes = x[..., 0], target[:, 0]
        masked = target.masked_fill(target == 2, -100)
        results = [
            F.cross_entropy(x, target * 0, ignore_index=0),
            F.cross_entropy(rows[0], classes[0], weight, reduction="none"),
            F.multi_margin_loss(rows[0], classes[:1], reduction="none"),
        ]
        for reduction in REDUCTIONS:
            results += [
                F.cross_entropy(x, masked, reduction=reduction),
                F.cross_entropy(x, masked, weight, reduction=reduction, label_smoothing=0.2),
                F.cross_entropy(
                    x, x.sin().softmax(1), weight, reduction=reduction, label_smoothing=0.1
                ),
                F.nll_loss(rows, classes, weight, ignore_index=1, reduction=reduction),
                F.multi_margin_loss(rows, classes, 2, 0.5, weight, reduction=reduction),
                F.multilabel_margin_loss(rows, x[..., 1].argsort() - 1, reduction=reduction),
            ]
        return results

    def inputs(batch, length):
        return [torch.randn(batch, 4, length, dtype=dtype), torch.randint(4, (batch, length))]

    exporter.onnx_agrees(losses, inputs, ((3, 5), (1, 2), (6, 7)), dynamic=3)


@pytest.mark.parametrize("dtype", DTYPES)
def test_losses_of_items(exporter, dtype):
    def losses(x, y):
        share, weight = y.clamp(0, 1), y[0].abs()
        return [
            F.mse_loss(x, y),
            F.l1_loss(x, y, reduction="sum"),
            *(F.smooth_l1_loss(x, y, reduction="none", beta=beta) for beta in (0.0, 0.7)),
            F.huber_loss(x, y, delta=0.6),
            F.soft_margin_loss(x, y.sign()),
            F.binary_cross_entropy(x.clamp(0, 1), share, weight),
            F.binary_cross_entropy_with_logits(x * 50, share, weight, pos_weight=weight + 1),
            F.kl_div(x, share, reduction="batchmean"),
            F.kl_div(x, y, reduction="none", log_target=True),
        ]

    exporter.onnx_agrees(losses, lambda batch: list(torch.randn(2, batch, 5, dtype=dtype).clone()))


def test_losses_that_are_made_of_other_operators(exporter):
    def losses(x):
        y, signs = x.cos(), x[:, 0].sign()
        return (
            F.cosine_embedding_loss(x, y, signs),
            F.hinge_embedding_loss(x[:, 1], signs),
            F.margin_ranking_loss(x[:, 1], y[:, 1], signs),
            F.poisson_nll_loss(x, y.abs() * 3, full=False),
            F.triplet_margin_loss(x, y, x.sin(), swap=True),
        )

    exporter.onnx_agrees(losses, lambda batch: [torch.randn(batch, 5)])


def test_ctc_loss(exporter):
    def losses(x, targets, steps, lengths):
        x = x.transpose(0, 1).log_softmax(-1)
        return (
            *(
                F.ctc_loss(x, targets, steps, lengths, 0, name, name != "none")
                for name in REDUCTIONS
            ),
            F.ctc_loss(x, targets.flatten() - 1, steps, lengths * 0 + 4, 2, zero_infinity=True),
        )

    def inputs(batch):
        steps, lengths = torch.randint(2, 9, (batch,)), torch.randint(5, (batch,))
        return [torch.randn(batch, 8, 3), torch.randint(1, 3, (batch, 4)), steps, lengths]

    exporter.onnx_agrees(losses, inputs, ((3,), (1,), (40,)), traced=True)

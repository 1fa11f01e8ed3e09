"""Arrays as data, the losses, the optimizers and the metrics, against a plain PyTorch loop."""

import math

import numpy as np
import pytest
import torch
from pytest import approx
from sklearn import metrics
from torch import nn
from torch.nn import functional as F

from tests.command.support import (
    PLAIN,
    assert_same_weights,
    batches_of,
    export,
    loaded,
    plain_loop,
    refusal,
    train,
)

CLASSES = "--loss cross_entropy"


def npz(path, **arrays):
    np.savez(path, **arrays)
    return path


def test_the_defaults_are_adamw_on_a_cosine_and_it_leaves_the_demos_files(points, out):
    flags = f"{CLASSES} --no-shuffle --epochs 20 --validation {points.held_out}"
    result = train(points.file, points.data, out, flags)
    model = points.model()
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1]},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0},
    ]

    def rate(step):
        return 1e-3 * (
            (step + 1) / 3 if step < 2 else (1 + math.cos(math.pi * (step - 2) / 38)) / 2
        )

    batches = batches_of(points.training, 32)
    plain_loop(model, batches, points.loss, 20, torch.optim.AdamW(groups), rate)
    assert_same_weights(loaded(points.model(), out), model)

    y, guesses = points.validation["target"], model(points.validation["input"]).argmax(1)
    assert result["loss"] == approx(points.loss(model, points.validation).item(), rel=1e-5)
    assert result["accuracy"] == approx(metrics.accuracy_score(y, guesses))
    assert result["f1"] == approx(metrics.f1_score(y, guesses, average="macro"))
    counts = ["iterations", "optimizer_steps", "evaluated_samples", "resumed_from_iteration"]
    assert [result[name] for name in ["device", *counts]] == ["cpu", 40, 40, 21, 0]
    assert "validation/accuracy" in (out / "metrics.csv").read_text()
    assert "<html" in (out / "report.html").read_text()
    assert list(out.glob("events.out.tfevents.*"))


def test_accumulation_clipping_and_a_linear_schedule(points, out):
    flags = "--batch-size 8 --accumulate 2 --clip 0.3 --schedule linear --warmup 1 --momentum 0.5"
    train(points.file, points.data, out, f"{CLASSES} {PLAIN} --epochs 1 {flags}")
    model = points.model()
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.5)
    rates = [0.05, 0.1, 0.2 / 3, 0.1 / 3]
    batches = batches_of(points.training, 16)
    plain_loop(model, batches, points.loss, 1, optimizer, rates.__getitem__, clip=0.3)
    assert_same_weights(loaded(points.model(), out), model)


@pytest.mark.parametrize("flag", ["--freeze 0", "--train-only 2.*"])
def test_freezing(points, out, flag):
    train(points.file, points.data, out, f"{CLASSES} {PLAIN} {flag} --checkpoint-activations 2")
    model = points.model()
    model[0].requires_grad_(False)
    plain_loop(model, batches_of(points.training, 32), points.loss, 3)
    assert_same_weights(loaded(points.model(), out), model)


def test_numpys_types_are_cast(points, out, tmp_path):
    x, y = points.training["input"].double(), points.training["target"].int()[:, None]
    data = npz(tmp_path / "a.npz", input=x, target=y, notes=["text", "is not read"])
    result = train(points.file, data, out, f"{CLASSES} {PLAIN} --epochs 1 --batch-size 50")
    assert result["measured_on"] == "training"
    assert result["loss"] == approx(points.loss(points.model(), points.training).item())
    expected = plain_loop(points.model(), [points.training], points.loss)
    assert_same_weights(loaded(points.model(), out), expected)


@pytest.mark.parametrize(
    "name", ["mse", "huber", "binary_cross_entropy_with_logits", "cross_entropy"]
)
def test_targets_of_reals(points, out, tmp_path, name):
    batch = points.training | {"target": torch.rand(50, 3).softmax(1)}
    data = npz(tmp_path / "a.npz", **batch)
    result = train(points.file, data, out, f"{PLAIN} --loss {name} --validation {data}")
    function = getattr(F, name, None) or getattr(F, f"{name}_loss")

    def loss(model, batch):
        return function(model(batch["input"]), batch["target"])

    model = plain_loop(points.model(), batches_of(batch, 32), loss, 3)
    assert_same_weights(loaded(points.model(), out), model)
    assert result["loss"] == approx(loss(model, batch).item(), rel=1e-5)
    if name == "mse":
        assert result["mae"] == approx(F.l1_loss(model(batch["input"]), batch["target"]).item())


class OwnLoss(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embed, self.head = nn.Embedding(5, 2), nn.Linear(4, 1)

    def forward(self, kind, size, labels):
        guess = self.head(torch.cat([self.embed(kind), size], 1))[:, 0]
        return {"loss": F.mse_loss(guess, labels), "guess": guess}


def test_a_model_with_its_own_loss_and_several_inputs(out, tmp_path):
    batch = {"kind": torch.arange(40) % 5, "size": torch.randn(40, 2), "labels": torch.randn(40)}
    file = export(OwnLoss(), tmp_path / "own.pt2", batch)
    data = npz(tmp_path / "a.npz", **batch)
    result = train(file, data, out, f"{PLAIN} --validation {data} --keep last")
    model = plain_loop(OwnLoss(), batches_of(batch, 32), lambda m, b: m(**b)["loss"], 3)
    assert_same_weights(loaded(OwnLoss(), out), model)
    outputs = model(**batch)
    assert result["loss"] == approx(outputs["loss"].item(), rel=1e-5)
    r2 = metrics.r2_score(batch["labels"], outputs["guess"].detach())
    assert result["r2"] == approx(r2, rel=1e-3)

    batch["kind"][37] = 5
    message = refusal(file, npz(tmp_path / "b.npz", **batch), tmp_path / "other")
    assert "sample 38 of" in message and "the largest 'kind', 5" in message


def changed(tensor, value):
    tensor = tensor.double()
    tensor[41] = value
    return tensor


@pytest.mark.parametrize(
    "change, flags, expected",
    [
        ({}, "", "no output 'loss'"),
        ({}, "--loss mse", "the shape [batch, 3] and the target [batch]"),
        ({}, "--loss nll", "give --loss cross_entropy"),
        ({"target": lambda y: changed(y, 3)}, CLASSES, "sample 42 of"),
        ({"target": lambda y: changed(y, -1)}, CLASSES, "a label is from 0 to 2"),
        ({"target": lambda y: changed(y, 0.5)}, CLASSES, "has 0.5"),
        ({"target": lambda y: y[1:]}, CLASSES, "'input' has 50 and 'target' has 49"),
        ({"input": lambda x: changed(x, math.nan)}, CLASSES, "NaN or infinity in 'input'"),
        ({"input": lambda x: changed(x, 1e300)}, CLASSES, "fit the type Float"),
        ({"input": lambda x: x[:, 1:]}, CLASSES, "takes 'input' [any, 4]"),
        ({}, f"{CLASSES} --freeze body", "'body' names no parameter"),
        ({}, f"{CLASSES} --freeze *", "no parameter of the model learns"),
        ({}, f"{CLASSES} --patience 2", "need --validation"),
        ({}, f"{CLASSES} --validation-fraction 0.2 --monitor mae", "'loss', 'accuracy', 'f1'"),
        ({}, f"{CLASSES} --max-length 9", "--max-length is a flag for Text"),
    ],
)
def test_a_mismatch_is_found_before_training(points, out, tmp_path, change, flags, expected):
    arrays = {name: change.get(name, torch.clone)(x) for name, x in points.training.items()}
    assert expected in refusal(points.file, npz(tmp_path / "a.npz", **arrays), out, flags)


def test_a_rate_that_is_no_number_is_a_wrong_call(points, out):
    assert "--lr" in refusal(points.file, points.data, out, f"{CLASSES} --lr nan", status=2)


class Noisy(nn.Linear):
    def forward(self, input):
        return super().forward(input + torch.randn_like(input) if self.training else input)


def test_only_validation_needs_a_model_that_can_switch_its_mode(points, out, tmp_path):
    file = export(Noisy(4, 3), tmp_path / "noisy.pt2", {"input": torch.ones(2, 4)})
    flags = f"{CLASSES} --validation-fraction 0.2"
    assert "validation needs evaluation mode" in refusal(file, points.data, out, flags)
    assert train(file, points.data, out, CLASSES)["iterations"] == 6


def test_a_fixed_batch_size(points, out, tmp_path):
    file = export(points.model(), tmp_path / "fixed.pt2", {"input": torch.ones(8, 4)}, dynamic=())
    for flags in ["", "--batch-size 10", f"--drop-last --validation {points.held_out}"]:
        message = refusal(file, points.data, out, f"{CLASSES} {flags}")
        assert "exactly 8 samples" in message and "dynamic_shapes" in message
    train(file, points.data, out, f"{CLASSES} {PLAIN} --drop-last")
    model = plain_loop(points.model(), batches_of(points.training, 8)[:-1], points.loss, 3)
    assert_same_weights(loaded(points.model(), out), model)


def test_batch_norm_trains_even_if_exported_for_evaluation_and_skips_a_lone_sample(
    points, out, tmp_path
):
    def normed():
        return points.model().insert(1, nn.BatchNorm1d(8))

    file = export(normed().eval(), tmp_path / "norm.pt2", {"input": torch.ones(2, 4)})
    train(file, points.data, out, f"{CLASSES} {PLAIN} --batch-size 7")
    model = plain_loop(normed(), batches_of(points.training, 7)[:-1], points.loss, 3)
    assert_same_weights(loaded(normed(), out), model)


@pytest.mark.parametrize("with_logits", [False, True])
def test_a_first_output_of_one_number_is_the_loss(out, tmp_path, with_logits):
    class Scored(nn.Linear):
        def forward(self, x, y):
            logits = super().forward(x)
            loss = F.cross_entropy(logits, y)
            return (loss, logits) if with_logits else loss

    def loss_of(model, batch):
        return F.cross_entropy(nn.Linear.forward(model, batch["x"]), batch["y"])

    torch.manual_seed(0)
    model, arrays = Scored(4, 3), {"x": torch.randn(10, 4), "y": torch.randint(3, (10,))}
    file, data = export(model, tmp_path / "m.pt2", arrays), npz(tmp_path / "d.npz", **arrays)
    result = train(file, data, out, f"{PLAIN} --epochs 1 --batch-size 4 --validation {data}")
    plain_loop(model, batches_of(arrays, 4), loss_of)
    assert_same_weights(loaded(Scored(4, 3), out), model)
    assert result["loss"] == approx(loss_of(model, arrays).item(), rel=1e-5)


def test_tags_have_their_classes_last_whatever_the_length(out, tmp_path):
    torch.manual_seed(0)
    model, tokens = nn.Embedding(5, 5), torch.randint(5, (8, 5))
    arrays = {"input": tokens, "target": (tokens + 1) % 5}
    file = export(model, tmp_path / "m.pt2", {"input": tokens})
    train(file, npz(tmp_path / "d.npz", **arrays), out, f"{PLAIN} {CLASSES} --epochs 1")
    plain_loop(model, [arrays], lambda m, b: F.cross_entropy(m(b["input"]).mT, b["target"]))
    assert_same_weights(loaded(nn.Embedding(5, 5), out), model)

"""`firesteel export`, and the model.onnx that `firesteel train` leaves."""

import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from tests.command.support import FIRESTEEL, export, files_in, loaded, refusal, train
from tests.exporter.support import assert_close, onnx_session, run_onnx
from tests.xla.processes import run

CLASSES = "--loss cross_entropy"
X = torch.linspace(-2, 2, 20).view(5, 4)


def exported(*words):
    return run(FIRESTEEL, "export", *words).stdout


def refused(folder, *words, status=1):
    before = files_in(folder)
    message = run(FIRESTEEL, "export", *words, status=status).stderr
    assert files_in(folder) == before
    return message


def assert_computes(path, model, x=X):
    for rows in x, x[:1]:
        if path.suffix == ".onnx":
            assert_close(run_onnx(onnx_session(path), [rows]), model.eval()(rows))
        else:
            assert_close(torch.export.load(path).module()(input=rows), model.eval()(rows))


@pytest.fixture(scope="module")
def overfitted(points, tmp_path_factory):
    """A run whose best model is not its last."""
    folder = tmp_path_factory.mktemp("overfitted")
    wrong = points.validation | {"target": (points.validation["target"] + 1) % 3}
    save_file(wrong, folder / "wrong.safetensors")
    flags = f"{CLASSES} --lr 0.1 --validation {folder}/wrong.safetensors"
    result = train(points.file, points.data, folder / "run", flags)
    assert result["model_from_iteration"] < result["iterations"]
    return folder / "run"


def test_a_runs_folder_gives_the_model_that_is_its_result(points, overfitted, tmp_path):
    best = loaded(points.model(), overfitted)
    assert_computes(overfitted / "model.onnx", best)
    said = exported(points.file, "--checkpoint", overfitted, "--out", tmp_path / "a.onnx")
    assert f"weights of {overfitted}/model.safetensors" in said
    assert_computes(tmp_path / "a.onnx", best)
    exported(points.file, overfitted / "model.safetensors", tmp_path / "b.pt2")
    assert_computes(tmp_path / "b.pt2", best)
    train(tmp_path / "b.pt2", points.data, tmp_path / "again", CLASSES)

    unfinished = shutil.copytree(overfitted, tmp_path / "unfinished")
    (unfinished / "model.safetensors").unlink()
    assert f"{unfinished}/best/" in exported(points.file, unfinished, "-o", tmp_path / "c.onnx")
    assert_computes(tmp_path / "c.onnx", best)


def test_with_no_checkpoint_it_converts_the_file(points, tmp_path):
    assert f"weights of {points.file}" in exported(points.file, tmp_path / "a.onnx")
    assert_computes(tmp_path / "a.onnx", points.model())


class Tuned(nn.Module):
    """Its first layer is frozen, and so large that a checkpoint leaves it to `frozen/`."""

    def __init__(self):
        super().__init__()
        self.wide = nn.Linear(4, 70_000).requires_grad_(False)
        self.norm = nn.BatchNorm1d(7)
        self.head = nn.Linear(7, 3)
        self.register_buffer("shift", torch.ones(7), persistent=False)

    def forward(self, input):
        return self.head(self.norm(self.wide(input).unflatten(1, (7, -1)).amax(2)) + self.shift)


def test_a_checkpoint_brings_its_frozen_weights_and_its_statistics(points, out, tmp_path):
    example = {"input": X}
    train(export(Tuned(), tmp_path / "first.pt2", example), points.data, out, CLASSES)
    assert list(out.glob("checkpoints/frozen/*"))
    other = export(Tuned(), tmp_path / "other.pt2", example)
    exported(other, out / "checkpoints", tmp_path / "a.onnx")
    assert_computes(tmp_path / "a.onnx", loaded(Tuned(), out))


def test_one_of_a_programs_models_must_be_named(tmp_path):
    """A released run, with an EMA and the gradients of an open window."""
    folder = Path(__file__).parents[1] / "released/c5ee632/runs/stopped/window/checkpoints"
    layers = nn.Linear(4, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh(), nn.Identity()
    model = nn.Sequential(*layers, nn.Linear(8, 3))
    words = export(model, tmp_path / "model.pt2", {"input": X}), folder, tmp_path / "a.onnx"
    message = refused(tmp_path, *words)
    assert "--under" in message and "gradients" not in message
    stored = load_file(folder / "checkpoint_13.safetensors")
    for place in "tracked.model", "tracked.EMAHandler.model":
        assert f"'{place}'" in message
        assert f"'{place}' in" in exported(*words, "--under", place)
        prefix = place.replace(".", "/") + "/"
        model.load_state_dict({name: stored[prefix + name] for name in model.state_dict()})
        assert_computes(tmp_path / "a.onnx", model)


@pytest.mark.parametrize(
    "change",
    [
        lambda weights: {k: v for k, v in weights.items() if k != "2.bias"},
        lambda weights: weights | {"2.bias": torch.ones(4)},
        lambda weights: weights | {"2.bias2": torch.ones(3)},
    ],
)
def test_weights_that_do_not_fit_leave_the_old_file(points, overfitted, tmp_path, change):
    save_file(change(load_file(overfitted / "model.safetensors")), tmp_path / "weights")
    (tmp_path / "a.onnx").write_text("old")
    message = refused(tmp_path, points.file, tmp_path / "weights", tmp_path / "a.onnx")
    assert "2.bias" in message and ".strict" not in message


def test_wrong_calls_change_nothing(points, overfitted, tmp_path):
    model, out = shutil.copy(points.file, tmp_path / "model.pt2"), tmp_path / "a.onnx"
    weights = shutil.copy(overfitted / "model.safetensors", tmp_path)
    (tmp_path / "link.pt2").symlink_to(model)
    (tmp_path / "empty").mkdir()
    for same in model, tmp_path / "link.pt2":
        assert "this command reads" in refused(tmp_path, model, weights, same)
    assert ".onnx" in refused(tmp_path, model, weights)
    for nothing in tmp_path / "empty", tmp_path / "missing", "":
        assert "cannot read" in refused(tmp_path, model, "--checkpoint", nothing, "--out", out)
    assert "--out" in refused(tmp_path, model, status=2)
    assert "--checkpoint" in refused(tmp_path, model, out, "--under", "ema", status=2)
    assert "INPUT=" in refused(tmp_path, model, out, "--axes", "batch", status=2)
    refused(tmp_path, model, weights, weights, out, status=2)


class WithLoss(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 3)

    def forward(self, input, target):
        logits = self.linear(input)
        return {"loss": nn.functional.cross_entropy(logits, target), "logits": logits}


def ports(path):
    session = onnx_session(path)
    return {port.name: port.shape for port in session.get_inputs() + session.get_outputs()}


def test_a_model_with_its_own_loss_is_exported_without_it(points, out, tmp_path):
    example = {"input": X, "target": torch.zeros(5, dtype=torch.long)}
    file, path = export(WithLoss(), tmp_path / "own.pt2", example), tmp_path / "a.onnx"
    train(file, points.data, out)
    assert_computes(out / "model.onnx", loaded(WithLoss(), out).linear)
    exported(file, path)
    assert list(ports(path)) == ["input", "target", "loss", "logits"]
    exported(file, path, "--outputs", "logits", "--output-names", "y", "--axes", "input=rows")
    assert ports(path) == {"input": ["rows", 4], "y": ["rows", 3]}
    assert "'logits'" in refused(tmp_path, file, path, "--outputs", "scores")


def test_a_fixed_batch_must_be_asked_for(points, out, tmp_path):
    file = export(points.model(), tmp_path / "fixed.pt2", {"input": X}, dynamic=())
    assert "give --fixed-batch" in refused(tmp_path, file, tmp_path / "a.onnx")
    exported(file, tmp_path / "a.onnx", "--fixed-batch")
    train(file, points.data, out, CLASSES)
    for path in tmp_path / "a.onnx", out / "model.onnx":
        assert ports(path) == {"input": [5, 4], "output": [5, 3]}


class Spectral(nn.Linear):
    def forward(self, input):
        return super().forward(torch.linalg.svdvals(input.unflatten(1, (2, 2))))


def test_training_succeeds_where_onnx_cannot_be_written(points, out, tmp_path):
    file = export(Spectral(2, 3), tmp_path / "svd.pt2", {"input": X})
    words = FIRESTEEL, "train", file, "--data", points.data, "--out", out, *CLASSES.split()
    said = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    assert "no model.onnx" in said and "svd" in said
    assert (out / "result.json").exists() and not (out / "model.onnx").exists()


def test_a_run_leaves_no_onnx_of_other_weights(points, out):
    out.mkdir()
    (out / "model.onnx").write_text("mine")
    assert "has 'model.onnx'" in refusal(points.file, points.data, out, CLASSES)
    (out / "model.onnx").unlink()
    train(points.file, points.data, out, CLASSES)
    train(points.file, points.data, out, CLASSES, "--epochs=4", "--no-onnx")
    assert not (out / "model.onnx").exists()

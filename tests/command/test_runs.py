"""Resuming, the best model, and other ways to start the command."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
import torch
from pytest import approx
from safetensors.torch import save_file
from torch import nn

from tests.command.support import (
    PLAIN,
    assert_same_weights,
    batches_of,
    command,
    export,
    loaded,
    plain_loop,
    refusal,
    stop,
    train,
)
from tests.xla.processes import needs_libtpu

CLASSES = "--loss cross_entropy"
needs_gloo = pytest.mark.skipif(
    "FIRESTEEL_TEST_NO_GLOO" in os.environ, reason="this build lacks Gloo's headers"
)


def test_the_command_uses_only_the_public_api():
    text = "".join(path.read_text() for path in Path(__file__).parents[2].glob("cli/train/*"))
    assert set(re.findall(r"#include .(firesteel/.*).", text)) == {"firesteel/firesteel.h"}
    assert "detail::" not in text


def test_it_resumes_bit_for_bit_after_each_signal(points, out, tmp_path):
    model = points.model().insert(2, nn.Dropout(0.2))
    file = export(model, tmp_path / "dropout.pt2", {"input": torch.ones(2, 4)})
    flags = f"{CLASSES} --validation-fraction 0.2 --batch-size 3 --accumulate 2 --epochs 30"
    whole = train(file, points.data, tmp_path / "whole", flags)
    flags += " --checkpoint-every 5"
    words = command(file, points.data, out, flags)
    assert stop(words, out, signal.SIGTERM) == 128 + signal.SIGTERM
    assert stop(words, out, signal.SIGKILL) == -signal.SIGKILL
    assert not (out / "result.json").exists()
    for _ in range(2):  # The second time, it has finished already.
        resumed = train(file, points.data, out, flags)
        assert resumed["resumed_from_iteration"] > 0
        assert resumed | {"resumed_from_iteration": 0} == whole
        weights = [(run / "model.safetensors").read_bytes() for run in (out, tmp_path / "whole")]
        assert weights[0] == weights[1]


def test_more_epochs_go_on_at_the_new_rate(points, out):
    train(points.file, points.data, out, f"{CLASSES} {PLAIN} --epochs 1")
    result = train(points.file, points.data, out, f"{CLASSES} {PLAIN} --epochs 3 --lr 0.02")
    assert (result["resumed_from_iteration"], result["iterations"]) == (2, 6)
    batches = batches_of(points.training, 32)
    model = plain_loop(
        points.model(), batches, points.loss, 3, rate=lambda i: 0.1 if i < 2 else 0.02
    )
    assert_same_weights(loaded(points.model(), out), model)


def test_another_runs_folder_is_refused_and_left_as_it_is(points, out, tmp_path):
    train(points.file, points.data, out, CLASSES)
    model = points.model()
    model[1] = nn.ReLU()
    other = export(model, tmp_path / "relu.pt2", {"input": torch.ones(2, 4)})
    assert "another model" in refusal(other, points.data, out, CLASSES)
    data = tmp_path / "other.safetensors"
    save_file(points.training | {"target": points.training["target"].roll(1)}, data)
    assert "other data" in refusal(points.file, data, out, CLASSES)
    flags = f"{CLASSES} --validation {data}"
    assert "other validation data" in refusal(points.file, points.data, out, flags)

    pretrained = tmp_path / "pretrained"
    pretrained.mkdir()
    save_file(model.state_dict(), pretrained / "model.safetensors")
    assert "has 'model.safetensors'" in refusal(points.file, points.data, pretrained, CLASSES)


def test_it_stops_early_and_the_result_is_the_best_model(points, out, tmp_path):
    wrong = points.training | {"target": (points.training["target"] + 1) % 3}
    save_file(wrong, tmp_path / "wrong.safetensors")
    flags = f"{CLASSES} {PLAIN} --validation {tmp_path}/wrong.safetensors --epochs 9 --patience 2"
    batches = batches_of(points.training, 32)
    for keep, epochs in [("best", 1), ("last", 3)]:
        result = train(points.file, points.data, out, f"{flags} --keep {keep}")
        assert (result["epochs"], result["model_from_iteration"]) == (3, 2 * epochs)
        model = plain_loop(points.model(), batches, points.loss, epochs)
        assert_same_weights(loaded(points.model(), out), model)
        assert result["loss"] == approx(points.loss(model, wrong).item(), rel=1e-5)


def test_a_run_that_diverges_has_no_result(points, out, tmp_path):
    save_file(points.training | {"target": torch.ones(50, 3)}, tmp_path / "a.safetensors")
    flags = f"{PLAIN} --loss mse --lr 1e9 --batch-size 2"
    words = command(points.file, tmp_path / "a.safetensors", out, flags)
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 1 and "lower --lr" in done.stderr
    assert not (out / "model.safetensors").exists()


@pytest.mark.parametrize(
    "launch, device",
    [
        pytest.param("launch --nproc 2", "cpu", marks=needs_gloo, id="ranks"),
        pytest.param("", "xla", id="xla"),
        pytest.param("launch --replicas 2", "xla", id="xla_replicas"),
    ],
)
def test_every_way_to_share_a_batch_gives_the_same(points, out, launch, device):
    flags = f"{CLASSES} {PLAIN} --validation {points.held_out} --device {device}"
    result = train(points.file, points.data, out, flags, launch=launch)
    model = plain_loop(points.model(), batches_of(points.training, 32), points.loss, 3)
    assert_same_weights(loaded(points.model(), out), model)
    assert result["loss"] == approx(points.loss(model, points.validation).item(), rel=1e-5)
    assert result["device"].startswith(device)


def test_xla_records_its_step_for_a_planner_and_it_writes_nothing(points, out, tmp_path):
    """This stands in for `firesteel plan`, which needs libtpu."""
    chip = {
        "platform": "tpu",
        "kind": "TPU v5 lite",
        "tpu_version": "v5e",
        "name": "xla:0",
        "chip": 0,
    }
    (tmp_path / "devices.json").write_text(json.dumps([chip]))
    flags = f"{CLASSES} --validation {points.held_out} --device auto --epochs 1"
    environment = os.environ | {"FIRESTEEL_PLAN_FOLDER": str(tmp_path)}
    subprocess.run(command(points.file, points.data, out, flags), env=environment, check=True)
    step = json.loads((tmp_path / "step.json").read_text())
    assert step["parameter_bytes"] == 4 * sum(p.numel() for p in points.model().parameters())
    assert (step["host_reads"], step["fallbacks"]) == (0, {})
    assert not out.exists()


@needs_libtpu
def test_xla_plans_it(points, out, monkeypatch):
    monkeypatch.delenv("XLA_FLAGS", raising=False)  # They are those of the CPU's plugin.
    flags = f"{CLASSES} --device auto"
    words = command(points.file, points.data, out, flags, launch="plan --json --tpu v5e-1")
    [plan] = json.loads(subprocess.check_output(words))["plans"]
    assert plan["fits"]

"""The demo on replicas, as `firesteel launch` starts it."""

import json

import torch
from safetensors.torch import load_file

from tests.xla.processes import DEMO, FIRESTEEL, run


def train(out, replicas, *flags, **variables):
    command = DEMO, "--device=xla", "--limit=96", "--batch-size=48", "--out", out, *flags
    done = run(FIRESTEEL, "launch", "--replicas", replicas, "--", *command, **variables)
    result = json.loads((out / "result.json").read_text())
    return done, result, load_file(out / "model.safetensors")


def test_replicas_match_one_device_and_resume_bit_for_bit(tmp_path):
    shared = {"FIRESTEEL_XLA_CACHE": tmp_path / "cache", "FIRESTEEL_QUIET": None}
    flags = "--epochs=2", "--checkpoint-every=1"
    done, result, weights = train(tmp_path / "four", 4, *flags, **shared)
    assert "each batch is split among 4 replicas" in done.stderr
    assert (result["iterations"], result["evaluated_samples"]) == (4, 96)

    _, alone, _ = train(tmp_path / "one", 1, *flags, **shared)
    assert abs(result["loss"] - alone["loss"]) < 1e-3

    *_, older, newest = sorted((tmp_path / "four/checkpoints").glob("*.safetensors"))
    newest.unlink()
    _, resumed, again = train(tmp_path / "four", 4, *flags, **shared)
    assert 0 < resumed["resumed_from_iteration"] < 4, older
    assert all(torch.equal(again[name], weights[name]) for name in weights)


def test_replicas_need_an_xla_device(tmp_path):
    command = DEMO, "--device=cpu", "--limit=8", "--out", tmp_path
    done = run(FIRESTEEL, "launch", "--replicas", 2, "--", *command, status=1)
    assert "expected an XLA device for 2 replicas, got cpu" in done.stderr

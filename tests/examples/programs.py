"""Runs the examples as a user does."""

import json
import subprocess
from pathlib import Path

import pytest
from safetensors.torch import load_file

from tests.xla.processes import BUILD, run

PROBE = BUILD / "tests/bin/example_probe"
GPT2, RESNET = "distilbert/distilgpt2", "timm/resnet18.a1_in1k"
TEXT = "The engine's loop isn't  hidden:\n\n it ran 1,407 steps (3 epochs) at the café on XLA."

# Most of a short run on XLA is compiling, so there each example runs only once by default.
full_on_xla = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("xla", marks=pytest.mark.full), "cuda"], indirect=True
)


def train(name, device, out, *flags):
    """The example's result.json, with the weights that it saved and the compiles that it took."""
    command = BUILD / "bin" / name, "--device", device, "--out", out, *flags
    done = run(*command, FIRESTEEL_XLA_CACHE=out.parent / "cache")
    assert done.report["fallbacks"] == {}
    assert "warning" not in done.stderr
    result = json.loads((out / "result.json").read_text())
    assert result["device"].startswith(device)
    extra = {"weights": load_file(out / "model.safetensors"), "compiles": done.report["compiles"]}
    return result | extra


def same(weights, others):
    return weights.keys() == others.keys() and all(weights[k].equal(others[k]) for k in weights)


def fetch(model, file="model.safetensors"):
    done = subprocess.run([PROBE, "file", model, file], capture_output=True, text=True)
    if "cannot be downloaded" in done.stderr or "libcurl" in done.stderr:
        pytest.skip(f"the model hub is out of reach: {done.stderr}")
    assert done.returncode == 0, done.stderr
    return Path(done.stdout)


def gpt2_output(model, device, folder, text=TEXT):
    (folder / "text").write_text(text)
    run(PROBE, "gpt2", model, device, folder / "text", folder / "output")
    output = load_file(folder / "output")
    return output["input"][0], output["logits"]

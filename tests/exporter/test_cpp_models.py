"""Models that are written in C++ give the same results in ONNX Runtime and in PyTorch."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load

from tests.exporter.support import assert_close, onnx_session, run_onnx

PROGRAM = Path(os.environ["FIRESTEEL_BUILD_DIR"]) / "tests/bin/export_specimens"
NAMES = subprocess.check_output([PROGRAM], text=True).split()
NAMES += [f"random.{seed}" for seed in range(200)]
CALLS = ["call0/", "call1/", "call2/"]

# By model and step: words of the error.
REFUSED = {
    "nn.batch_norm_with_no_momentum": {"pt2": ".training = false"},
    "nn.cross_map_lrn": {"pt2": "autograd::Function"},
}
QUICK = re.compile(
    r"(example|workload)\..*|nn\.(batch_norm.*|conv1d|dropout|embedding_bag.*|fold|gru"
    r"|kinked_activations|losses_of_classes|pad1d|pool1d|self_attention|upsample1d)|random\.[0-2]"
)


class Exports:
    """The files of one model at a time."""

    def __init__(self, device, folder):
        self.folder = folder
        self.command = [PROGRAM, device, folder]
        self.process = None

    def make(self, name):
        """Returns the errors."""
        if self.process is None or self.process.poll() is not None:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(self.command, stdin=pipe, stdout=pipe, text=True)
        for file in self.folder.iterdir():
            file.unlink()
        print(name, file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, f"the program ended with {self.process.wait()}"
        self.record = load((self.folder / "record.safetensors").read_bytes())
        return json.loads(line)

    def named(self, prefix):
        return {k.removeprefix(prefix): v for k, v in self.record.items() if k.startswith(prefix)}

    def listed(self, prefix):
        named = self.named(prefix)
        return [named[str(i)].clone() for i in range(len(named))]

    def check_onnx(self):
        session = onnx_session(self.folder / "model.onnx")
        for call in CALLS:
            outputs = run_onnx(session, self.listed(call + "input/"))
            assert_close(outputs, self.listed(call + "output/"))

    def check_pt2(self):
        model = torch.export.load(self.folder / "model.pt2").module()
        for call in CALLS:
            inputs = self.listed(call + "input/")
            inputs[0].requires_grad_(inputs[0].is_floating_point())
            model.zero_grad()
            outputs = torch.utils._pytree.tree_leaves(model(*inputs))
            assert_close(outputs, self.listed(call + "output/"))
            sum(loss_of(output) for output in outputs if output.requires_grad).backward()
            leaves = dict(model.named_parameters(remove_duplicate=False), x0=inputs[0])
            gradients = {name: leaf.grad for name, leaf in leaves.items() if leaf.grad is not None}
            torch.testing.assert_close(
                gradients, self.named(call + "gradient/"), rtol=1e-4, atol=1e-4
            )

    def check_training(self):
        assert self.named("module/")
        torch.testing.assert_close(
            self.named("loaded/"), self.named("module/"), rtol=1e-4, atol=1e-5
        )


def loss_of(output):
    return (output.flatten() * torch.arange(output.numel()).cos()).sum() / output.numel() ** 0.5


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """By device."""
    made = {d: Exports(d, tmp_path_factory.mktemp(d)) for d in ["cpu", "xla", "cuda"]}
    yield made
    for one in made.values():
        if one.process is not None:
            one.process.communicate()


def check(exports, name):
    errors = exports.make(name)
    refused = REFUSED.get(name, {})
    if "onnx" not in errors:
        exports.check_onnx()
    if "pt2" not in errors:
        exports.check_pt2()
        if "training" not in errors:
            exports.check_training()
    assert errors.keys() == refused.keys(), errors
    for step, words in refused.items():
        assert words in errors[step]
        assert not (exports.folder / f"model.{step}").exists()


def full(name):
    return pytest.param(name, marks=pytest.mark.full)


@pytest.mark.parametrize("name", [name if QUICK.fullmatch(name) else full(name) for name in NAMES])
def test_on_the_cpu(exports, name):
    check(exports["cpu"], name)


@pytest.mark.parametrize("device", ["xla", "cuda"], indirect=True)
@pytest.mark.parametrize(
    "name",
    ["example.discriminator", *map(full, ["example.gpt2", "kind.mobile", "random.0"])],
)
def test_on_an_accelerator(exports, name, device):
    check(exports[device], name)

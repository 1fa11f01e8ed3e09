"""Drives the read_files program, which runs one of Firesteel's readers on a folder of files."""

import json
import os
import resource
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import nn

BUILD = Path(os.environ["FIRESTEEL_BUILD_DIR"])
SANITIZED = "FIRESTEEL_TEST_PRELOAD" in os.environ
needs_memory_cap = pytest.mark.skipif(SANITIZED, reason="ASan cannot run under a cap on memory")


def cap_memory():
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))


class Files:
    """Write files to `files / NAME`, call `read`, and look at `tensors`, `others` and `errors`."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "in").mkdir()

    def __truediv__(self, name):
        return self.folder / "in" / name

    def result(self, name):
        return self.folder / "out" / name

    def read(self, reader, *arguments):
        words = [BUILD / "tests/bin/read_files", reader, self.folder, *arguments]
        subprocess.run(words, check=True, timeout=300, preexec_fn=cap_memory)
        results = list((self.folder / "out").iterdir())
        self.errors = {
            p.stem: p.read_text(errors="replace") for p in results if p.suffix == ".error"
        }
        self.tensors = {p.name: load_file(p) for p in results if p.suffix != ".error"}
        self.others = {name: safe_open(self.result(name), "pt").metadata() for name in self.tensors}

    def load_into(self, model, under=""):
        """Loads each file, strictly, into a C++ module with the names and ties of `model`."""
        torch.save(model.state_dict(), self.folder / "module.pt")
        self.read("into", self.folder / "module.pt", under)

    def assert_refused(self, causes):
        for name, cause in causes.items():
            assert name in self.errors[name] and cause in self.errors[name], self.errors[name]

    def write_every_cut(self, data):
        for size in range(len(data)):
            (self / f"cut{size}").write_bytes(data[:size])


def assert_same(got, expected):
    def describe(tensor):
        flat = tensor.detach().resolve_conj().contiguous().flatten()
        return tensor.dtype, tensor.shape, flat.view(torch.uint8).tolist()

    assert {k: describe(v) for k, v in got.items()} == {k: describe(v) for k, v in expected.items()}


def network():
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Sequential(nn.Linear(3, 1, False)))
    model(torch.randn(4, 2))
    return model


def under(prefix, state):
    return {prefix + name: tensor for name, tensor in state.items()}


def checkpoint_command(*arguments, status=0):
    words = [BUILD / "bin/firesteel", "checkpoint", *arguments]
    done = subprocess.run(words, capture_output=True, text=True, preexec_fn=cap_memory)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout) if "--json" in arguments else done.stdout + done.stderr

"""Exported models with their batches, trained by program.cpp and by a plain loop in Python."""

import copy
import json
import os
import subprocess
from types import SimpleNamespace

import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional

from tests.exported.driver import export
from tests.xla.processes import BUILD, FIRESTEEL


def joined(batches):
    """One large batch, whose sequences are padded to one length."""

    def padded(name, tensor):
        if tensor.dim() != 2 or tensor.is_floating_point():
            return tensor
        missing = max(batch[name].size(1) for batch in batches) - tensor.size(1)
        return functional.pad(tensor, (0, missing), value=-100 if name == "labels" else 0)

    return {name: torch.cat([padded(name, one[name]) for one in batches]) for name in batches[0]}


def loss_of(model, batch):
    if "target" in batch:
        return functional.cross_entropy(model(batch["x"]), batch["target"])
    return model(**batch)["loss"]


class Problem:
    def __init__(self, folder, model, batches, dynamic=1):
        self.folder, self.model, self.batches = folder, model, batches
        example = {name: tensor for name, tensor in batches[0].items() if name != "target"}
        self.loss = "outside" if "target" in batches[0] else "own"
        torch.export.save(export(model, **example, dynamic=dynamic), folder / "model.pt2")
        named = {f"{i}/{k}": v.clone() for i, one in enumerate(batches) for k, v in one.items()}
        save_file(named, folder / "batches")

    def run(self, device="cpu", launch=(), variables=None, **given):
        command = [BUILD / "tests/bin/exported_training", self.folder]
        command.append(json.dumps({"device": device, "loss": self.loss} | given))
        settings = {"FIRESTEEL_XLA_FALLBACK": "error", "GLOO_SOCKET_IFNAME": "lo"}
        settings["FIRESTEEL_XLA_CACHE"] = str(self.folder / "programs")
        done = subprocess.run(
            [FIRESTEEL, "launch", *launch, "--", *command] if launch else command,
            env=os.environ | settings | (variables or {}),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done

    def in_firesteel(self, device="cpu", **given):
        done = self.run(device, **given)
        assert "capture:" not in done.stderr, done.stderr
        weights = {k: v.clone() for k, v in load_file(self.folder / "result").items()}
        return SimpleNamespace(weights=weights, **json.loads(done.stdout[done.stdout.index("{") :]))

    def in_python(self, epochs=1, window=1, after_step=lambda step, model, loss: None):
        """A window is one large batch. A batch with no label steps with a gradient of 0."""
        model = copy.deepcopy(self.model)
        optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.5)
        starts = range(0, len(self.batches), window)
        torch.manual_seed(0)
        for step, start in enumerate(list(starts) * epochs, 1):
            optimizer.zero_grad()
            loss = loss_of(model, joined(self.batches[start : start + window]))
            loss.backward()
            optimizer.step()
            after_step(step, model, loss)
        return model

    def assert_trained_alike(self, got, model, share=1e-3):
        """The two differ by at most that share of how far the training has moved the weights."""
        start, end = self.model.state_dict(), model.state_dict()

        def distance(other):
            return torch.cat([(end[k] - other[k]).flatten().double() for k in floats]).norm()

        floats = [name for name, tensor in end.items() if tensor.is_floating_point()]
        assert distance(got.weights) < share * distance(start)
        assert all(got.weights[name].equal(end[name]) for name in end.keys() - floats)

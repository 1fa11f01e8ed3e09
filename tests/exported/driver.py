"""Exports models, runs them in C++ through driver.cpp, and compares the results with Python's."""

import json
import os
import subprocess
import warnings
from pathlib import Path
from types import SimpleNamespace

import torch
from safetensors.torch import load_file, save_file
from torch.export import Dim
from torch.utils import _pytree as pytree


class RefusedError(Exception):
    """Firesteel threw one of its own errors."""


class LibTorchError(Exception):
    pass


def export(model, *args, dynamic=1, **kwargs):
    """The first `dynamic` dimensions of each tensor are dynamic, where the model allows it."""

    def sizes(value):
        if isinstance(value, torch.Tensor):
            return {i: Dim.AUTO for i in range(min(dynamic, value.dim()))}
        return None

    shapes = torch.export.ShapesCollection()
    for leaf in pytree.tree_leaves((args, kwargs)):
        if sizes(leaf):
            shapes[leaf] = sizes(leaf)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return torch.export.export(model, args, kwargs, dynamic_shapes=shapes)


class Driver:
    def __init__(self, folder):
        self.folder = folder
        self.process = subprocess.Popen(
            [Path(os.environ["FIRESTEEL_BUILD_DIR"]) / "tests/bin/exported_driver"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"FIRESTEEL_XLA_FALLBACK": "error"},
        )

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0

    def __call__(self, command, **given):
        print(json.dumps({"command": command} | given), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, f"the driver ended with {self.process.wait()}"
        answer = json.loads(line)
        if "error" in answer:
            raise RefusedError(answer["error"])
        if "libtorch_error" in answer:
            raise LibTorchError(answer["libtorch_error"])
        return answer["result"]

    @property
    def path(self):
        return self.folder / "model.pt2"

    def load(self, exported, device="cpu", **options):
        """`exported` is a program, or None for the file that is at `path`."""
        if exported is not None:
            torch.export.save(exported, self.path)
        self("load", path=str(self.path), **options)
        self("to", device=device)

    def train(self, on=True, layer=""):
        self("train", on=on, layer=layer)

    def forward(self, inputs, seed=0, **options):
        """Takes a dict or a list, and runs the backward pass of the first output's sum."""
        tensors = {}

        def store(tensor):
            name = str(len(tensors))
            tensors[name] = tensor.clone(memory_format=torch.contiguous_format)
            return name

        inputs = pytree.tree_map_only(torch.Tensor, store, inputs)
        file = self.folder / "tensors"
        save_file(tensors, file)
        answer = self("forward", inputs=inputs, file=str(file), seed=seed, **options)
        stored = {name: tensor.clone() for name, tensor in load_file(f"{file}.out").items()}

        def part(kind):
            return {k.removeprefix(kind): v for k, v in stored.items() if k.startswith(kind)}

        outputs = {name: stored.get(f"output/{name}", number) for name, number in answer["outputs"]}
        return SimpleNamespace(
            outputs=outputs,
            gradients=part("gradient/"),
            buffers=part("buffer/"),
            nodes=answer["nodes"],
        )

    def agrees(self, model, inputs, tolerance=1e-5, seed=0):
        """Asserts that the outputs, gradients and buffers are those of `model` in Python."""
        got = self.forward(inputs, seed)
        model.zero_grad()
        torch.manual_seed(seed)
        outputs = pytree.tree_leaves(
            model(**inputs) if isinstance(inputs, dict) else model(*inputs)
        )
        if outputs[0].requires_grad:
            outputs[0].sum().backward()
        weights = model.named_parameters(remove_duplicate=False)
        gradients = {name: weight.grad for name, weight in weights if weight.grad is not None}
        close = dict(rtol=10 * tolerance, atol=tolerance)
        if not isinstance(inputs, dict):
            outputs = outputs[:1]
        torch.testing.assert_close(list(got.outputs.values()), outputs, **close)
        torch.testing.assert_close(got.gradients, gradients, **close)
        buffers = dict(model.named_buffers(remove_duplicate=False))
        torch.testing.assert_close(got.buffers, buffers, **close)
        return got

"""Exports Python's models through Firesteel, and runs the files in ONNX Runtime and in PyTorch."""

import warnings

import onnx
import onnxruntime
import torch
from safetensors.torch import save_file
from torch.utils import _pytree as pytree

from tests.exported.driver import export


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def as_module(model):
    return model if isinstance(model, torch.nn.Module) else Function(model)


def onnx_session(path):
    """ONNX's checker must accept the file, and ONNX Runtime opens it with its own defaults."""
    onnx.checker.check_model(str(path), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(str(path), options)


def run_onnx(session, inputs):
    """Takes tensors by position or by name, and returns a list of all outputs."""
    names = [port.name for port in session.get_inputs()]
    named = inputs if isinstance(inputs, dict) else dict(zip(names, inputs, strict=True))
    feed = {name: named[name].detach().numpy() for name in names}
    return [torch.from_numpy(output) for output in session.run(None, feed)]


def onnx_operators(path):
    return [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]


def assert_close(got, expected, tolerance=1e-4):
    """Dtypes and shapes must be equal too."""
    got, expected = pytree.tree_leaves(got), pytree.tree_leaves(expected)
    torch.testing.assert_close(got, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


class Exporter:
    """Gives Python's models to `fs::export_model`, through tests/exported/driver.cpp."""

    def __init__(self, driver):
        self.driver = driver

    def write(self, name, examples=None, **options):
        """Exports what the driver has loaded. `options` are those of `fs::ExportOptions`."""
        path = self.driver.folder / name
        if examples is not None:
            options["examples"] = str(self.driver.folder / "examples")
            tensors = {str(i): x.contiguous().clone() for i, x in enumerate(examples)}
            save_file(tensors, options["examples"])
        self.driver("export", path=str(path), **options)
        return path

    def from_program(self, model, examples, name="out.onnx", dynamic=1, device="cpu", **options):
        """By way of `torch.export`, with the first `dynamic` axes dynamic where they can be."""
        self.driver.load(export(as_module(model), *examples, dynamic=dynamic), device)
        return self.write(name, examples, **options)

    def from_trace(self, model, examples, name="out.onnx", **options):
        """By way of TorchScript, which Firesteel traces as it does a model in C++."""
        script = self.driver.folder / "script.pt"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.jit.trace(as_module(model), tuple(examples), check_trace=False).save(str(script))
        return self.write(name, examples, script=str(script), **options)

    def onnx_agrees(self, model, make_inputs, sizes=((3,), (1,), (6,)), traced=False, **options):
        """Exports with `make_inputs(*sizes[0])`, and compares at all `sizes`. Returns the path.

        `model` is a module in evaluation mode, or a function. It may return many tensors, which
        is much faster than an export for each.
        """
        examples = make_inputs(*sizes[0])
        if traced:
            path = self.from_trace(model, examples, **options)
        else:
            path = self.from_program(model, examples, **{"dynamic": len(sizes[0])} | options)
        session = onnx_session(path)
        for size in sizes:
            inputs = make_inputs(*size)
            got = run_onnx(session, inputs)
            with torch.no_grad():
                assert_close(got, model(*inputs))
        return path

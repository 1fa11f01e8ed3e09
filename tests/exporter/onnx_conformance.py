"""Exports the samples of PyTorch's operator database to ONNX. Each must agree, or be refused."""

import argparse
import collections
import random
import re
import sys
import tempfile
import warnings
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from tests.exported.driver import Driver, RefusedError, export
from tests.exporter.support import Exporter, Function, assert_close, onnx_session, run_onnx

DTYPES = ["float32", "float64", "float16", "int64", "int32", "uint8", "bool"]
# Their results are random, or not set.
UNREPEATABLE = "empty|rand|dropout|bernoulli|multinomial|normal|uniform|rrelu|fractional|resize"
# In float16, PyTorch rounds or overflows on the way, where ONNX Runtime computes in float32.
ROUNDS_WITHIN = "conv_transpose|grid_sample|soft_margin_loss"
# Of equal values, these may give the index of any.
ANY_OF_EQUALS = ("topk", "kthvalue")


def is_plain(value):
    return (
        isinstance(value, torch.Tensor)
        and value.layout == torch.strided
        and str(value.dtype).removeprefix("torch.") in DTYPES
    )


def outcome_of(exporter, op, sample, dynamic):
    """Is "right", or "untried" if PyTorch cannot hand the call over. Throws if it is wrong."""
    leaves, tree = pytree.tree_flatten(([sample.input, *sample.args], sample.kwargs))
    inputs = {f"x{i}": x.contiguous() for i, x in enumerate(leaves) if is_plain(x)}

    def model(*tensors):
        given = dict(zip(inputs, tensors, strict=True))
        args, kwargs = tree.unflatten([given.get(f"x{i}", x) for i, x in enumerate(leaves)])
        results = tuple(pytree.tree_leaves(op(*args, **kwargs)))
        return results[:1] if op.name in ANY_OF_EQUALS else results

    def copies():
        return [x.clone() for x in inputs.values()]

    options = {"input_names": list(inputs), "dynamic_batch": False}
    try:
        expected = model(*copies())
        assert inputs and expected and all(map(is_plain, expected))
        if dynamic:
            assert not re.search("(batch|instance)_norm", op.name), "its mode would be switched"
            program = export(Function(model), *copies(), dynamic=8)
            torch.export.save(program, exporter.driver.path)
            assert_close(program.module()(*copies()), expected)
        else:
            options["script"] = str(exporter.driver.folder / "script.pt")
            torch.jit.trace(Function(model), copies(), check_trace=False).save(options["script"])
            with torch.jit.optimized_execution(False):
                assert_close(torch.jit.load(options["script"])(*copies()), expected)
    except Exception:
        return "untried"
    if dynamic:
        exporter.driver.load(None)
    session = onnx_session(exporter.write("out.onnx", copies(), **options))
    tolerance = 2e-2 if any(x.dtype == torch.float16 for x in (*expected, *copies())) else 2e-4
    got = run_onnx(session, inputs)
    if expected[0].dtype == torch.float16 and re.search(ROUNDS_WITHIN, op.name):
        exact = model(*(x.float() if x.is_floating_point() else x for x in copies()))
        expected = [x.half() for x in exact]
    assert_close(got, expected, tolerance)
    return "right"


def jobs(arguments):
    """For each entry and dtype, a label and some numbered samples."""
    for op in op_db:
        if not re.search(arguments.only, op.full_name) or re.search(UNREPEATABLE, op.name):
            continue
        for name in arguments.dtypes:
            if op.supports_dtype(getattr(torch, name), "cpu"):
                torch.manual_seed(arguments.seed)
                samples = list(enumerate(op.sample_inputs("cpu", getattr(torch, name))))
                random.Random(f"{arguments.seed} {name}").shuffle(samples)
                yield f"{op.full_name} {name}", op, samples[: arguments.samples]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtypes", nargs="+", default=DTYPES)
    parser.add_argument("--samples", type=int, default=4, help="for each entry and dtype")
    parser.add_argument("--only", default="", help="a pattern of entry names")
    parser.add_argument("--dynamic", action="store_true", help="by torch.export, all axes dynamic")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    counts = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        exporter = Exporter(Driver(Path(folder)))
        for label, op, samples in jobs(arguments):
            for index, sample in samples:
                try:
                    counts[outcome_of(exporter, op, sample, arguments.dynamic)] += 1
                except Exception as error:
                    outcome = "refused" if isinstance(error, RefusedError) else "WRONG"
                    counts[outcome] += 1
                    text = " ".join(str(error).split())[:300]
                    print(f"{outcome} {label} sample {index}: {text}", flush=True)
                    if outcome == "WRONG" or "has no rule" in text:
                        break
            if exporter.driver.process.poll() is not None:
                exporter = Exporter(Driver(Path(folder)))
        exporter.driver.close()
    print(dict(counts))
    return 1 if counts["WRONG"] or counts["right"] <= counts["refused"] else 0


if __name__ == "__main__":
    sys.exit(main())

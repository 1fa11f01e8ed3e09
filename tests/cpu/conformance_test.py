"""PyTorch's operator database inside a training step, captured and not, against plain PyTorch."""

import contextlib
import ctypes
import random
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db

from tests.xla.device import BUILD
from tests.xla.samples import WatchRandom, compare, evaluate, tensors_in

torch.ops.load_library(BUILD / "lib/step_runner.so")
CPU = torch.device("cpu")
FORMS = [
    (torch.float32, "values"),
    (torch.float32, "gradients"),
    (torch.float32, "in-place"),
    (torch.bool, "values"),
]


def in_step(function, capture):
    """The tensors that `function` returns as the model of a step."""
    errors = []

    @ctypes.CFUNCTYPE(None)
    def model():
        try:
            torch.ops.step_runner.give([tensor.detach() for tensor in tensors_in(function())])
        except Exception as error:
            errors.append(error)

    results = torch.ops.step_runner.step(ctypes.cast(model, ctypes.c_void_p).value, capture)
    if errors:
        raise errors[0]
    return results


def first_fault(op, dtype, form, count):
    torch.manual_seed(0)
    samples = list(op.sample_inputs("cpu", dtype, requires_grad=form == "gradients"))
    for index in random.Random(0).sample(range(len(samples)), min(count, len(samples))):

        def run(sample=samples[index]):
            return evaluate(op, sample, CPU, form)

        try:
            with WatchRandom() as watch:
                expected = tensors_in(run())
        except Exception:
            continue
        if watch.drew or any(tensor.layout != torch.strided for tensor in expected):
            continue
        for capture in (False, True):
            try:
                compare(in_step(run, capture), expected)
            except Exception as fault:
                text = " ".join(str(fault).split())[:200]
                return f"{op.full_name}, {dtype} {form} of sample {index}, {capture=}: {text}"
    return None


def first_accepted_mistake(op):
    for case in op.error_inputs("cpu") if op.error_inputs_func else []:

        def run(sample=case.sample_input):
            return evaluate(op, sample, CPU, "values")

        with contextlib.suppress(Exception):
            run()
            continue
        with contextlib.suppress(Exception):
            in_step(run, capture=False)
            return f"{op.full_name} accepts what PyTorch refuses with: {case.error_regex}"
    return None


def faults_in(entries, samples):
    warnings.simplefilter("ignore")
    faults = []
    for op in (op for op in entries if "empty" not in op.name):
        faults.append(first_accepted_mistake(op))
        for dtype, form in FORMS:
            needs = {"gradients": op.supports_autograd, "in-place": op.inplace_variant}
            if op.supports_dtype(dtype, "cpu") and needs.get(form, True):
                faults.append(first_fault(op, dtype, form, samples))
    return [fault for fault in faults if fault]


def test_every_operator_gives_what_it_gives_in_pytorch():
    assert faults_in(op_db, 30) == []

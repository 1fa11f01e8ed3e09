"""Runs the samples of one entry of PyTorch's operator database on the CPU and on XLA."""

import random
import re

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from tests.xla.device import XLA, fallbacks_since, report, sync

TOLERANCES = {torch.bfloat16: 4e-2, torch.float16: 1e-2}
# In these the CPU rounds to 16 bits after each step, and the device only once, at the end.
ROUNDED_AT_EACH_STEP = re.compile("addbmm|grid_sample|conv_transpose")
# The device rounds attention's weights to 16 bits, as flash attention does, and the CPU may not.
# The projection after it sums large terms, so each result is only as exact as the greatest.
AS_EXACT_AS_THE_GREATEST = "nn.functional.multi_head_attention_forward"


class WatchRandom(TorchDispatchMode):
    drew = False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        before = torch.get_rng_state()
        result = func(*args, **(kwargs or {}))
        self.drew |= not torch.equal(before, torch.get_rng_state())
        return result


def copy_to(device, tree, with_grad):
    """Keeps strides, offsets and the rest of the storage, on which some operators depend."""

    def move(value):
        if isinstance(value, torch.device) or (isinstance(value, str) and value == "cpu"):
            return device
        if not isinstance(value, torch.Tensor):
            return value
        length = value.untyped_storage().nbytes() // value.element_size()
        whole = value.detach().as_strided((length,), (1,), 0).to(device, copy=True)
        moved = whole.as_strided(value.shape, value.stride(), value.storage_offset()).detach()
        return moved.requires_grad_(with_grad and value.requires_grad)

    return tree_map(move, tree)


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def evaluate(op, sample, device, form):
    """The results, and the arguments as the call leaves them."""
    args, kwargs = copy_to(
        device, ([sample.input, *sample.args], sample.kwargs), form == "gradients"
    )
    if op.name == "tensor_split":  # Its positions must be on the CPU.
        args[1:] = sample.args
    if form == "in-place":
        return op.inplace_variant(*args, **kwargs), tensors_in(args)
    result = op(*args, **kwargs)
    if form == "out":
        out = tree_map(lambda tensor: tensor.new_empty(0), result)
        op(*args, **kwargs, out=out if isinstance(out, torch.Tensor) else tuple(out))
        return out
    if form != "gradients":
        return result, tensors_in(args)
    outputs = [t for t in tensors_in(sample.output_process_fn_grad(result)) if t.requires_grad]
    inputs = [t for t in tensors_in((args, kwargs)) if t.requires_grad]
    weights = [
        torch.arange(t.numel()).cos().reshape(t.shape).to(t.dtype).to(t.device) for t in outputs
    ]
    return torch.autograd.grad(outputs, inputs, weights, allow_unused=True)


def reference(op, sample, dtype, form):
    """What the CPU gives, or where that is too coarse, its result in float32, rounded once."""
    cpu = torch.device("cpu")
    if dtype not in TOLERANCES or not ROUNDED_AT_EACH_STEP.search(op.name):
        return evaluate(op, sample, cpu, form)
    wide = sample.transform(lambda x: x.float() if isinstance(x, torch.Tensor) else x)
    return tree_map(lambda x: x.to(dtype), evaluate(op, wide, cpu, form))


def compare(actual, expected, by_greatest=False):
    for got, wanted in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if wanted is None or isinstance(wanted, torch.dtype | str):
            assert got == wanted
            continue
        got, wanted = torch.as_tensor(got).detach().cpu(), torch.as_tensor(wanted).detach()
        is_real = wanted.is_floating_point() or wanted.is_complex()
        tolerance = TOLERANCES.get(wanted.dtype, 2e-4) if is_real else 0
        margin = tolerance
        if by_greatest and wanted.dtype in TOLERANCES:
            margin += 2 * torch.finfo(wanted.dtype).eps * float(wanted.nan_to_num().abs().max())
        torch.testing.assert_close(got, wanted, rtol=tolerance, atol=margin, equal_nan=True)


def check_refusals(op):
    """A call that PyTorch refuses must fail on XLA too, at the latest when a result is read."""
    cases = list(op.error_inputs("cpu")) if op.error_inputs_func else []
    for index, case in enumerate(cases):
        for device in ("cpu", XLA):
            try:
                results = evaluate(op, case.sample_input, torch.device(device), "values")
                [tensor.cpu() for tensor in tensors_in(results)]
                torch.ones(1, device=device).cpu()
            except Exception:
                continue
            if device == XLA:
                return {"error": f"case {index} was accepted: {case.error_regex}", "fallbacks": []}
            break
    return {"error": None, "fallbacks": []} if cases else None


def check(op, dtype, form, count, seed):
    """The first error and the fallbacks, or None if the entry has no repeatable sample."""
    if form == "errors":
        return check_refusals(op)
    torch.manual_seed(seed)
    samples = list(op.sample_inputs("cpu", dtype, requires_grad=form == "gradients"))
    order = random.Random(seed).sample(range(len(samples)), len(samples))
    before, checked, error = report(), 0, None
    for index in order:
        try:
            with WatchRandom() as watch:
                evaluate(op, samples[index], torch.device("cpu"), "values")
            expected = reference(op, samples[index], dtype, form)
        except Exception:
            continue
        if watch.drew or "empty" in op.name:
            continue
        checked += 1
        try:
            actual = evaluate(op, samples[index], XLA, form)
            sync()
            compare(actual, expected, by_greatest=op.name == AS_EXACT_AS_THE_GREATEST)
        except Exception as failure:
            error = f"sample {index}: " + " ".join(str(failure).split())[:300]
        if error or checked == count:
            break
    return {"error": error, "fallbacks": fallbacks_since(before)} if checked else None

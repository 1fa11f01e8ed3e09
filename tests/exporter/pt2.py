"""Loads Firesteel's .pt2 files in PyTorch, and compares them with their models."""

import io
import logging
import warnings
from unittest import mock

import torch
from torch.export.pt2_archive._package import load_pt2
from torch.utils import _pytree as pytree


def load_programs(file):
    """All programs by name. PyTorch may not warn, as it does when it has to unpickle an object."""
    with warnings.catch_warnings(), mock.patch.object(logging.Logger, "warning") as warning:
        warnings.simplefilter("error", UserWarning)
        programs = load_pt2(file).exported_programs
    warning.assert_not_called()
    return programs


def saved_again(program, may_warn=False):
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    return torch.export.load(file) if may_warn else load_programs(file)["model"]


def run(module, args, kwargs):
    """Returns the result, the gradients of the inputs and of each weight by name, and buffers."""

    def fresh(tensor):
        return tensor.detach().clone().requires_grad_(tensor.is_floating_point())

    args, kwargs = pytree.tree_map_only(torch.Tensor, fresh, (args, kwargs))
    module.zero_grad()
    torch.manual_seed(0)
    result = module(*args, **kwargs)
    if pytree.tree_leaves(result)[0].requires_grad:
        pytree.tree_leaves(result)[0].sum().backward()
    inputs = [getattr(leaf, "grad", None) for leaf in pytree.tree_leaves((args, kwargs))]
    # PyTorch loads a tied weight as one parameter for each name, and a graph reads one of them.
    tied, gradients = {}, {}
    for name, weight in sorted(module.named_parameters(remove_duplicate=False)):
        first = tied.setdefault((weight.data_ptr(), weight.shape, weight.stride()), name)
        if weight.grad is not None:
            gradients[first] = weight.grad
    # A buffer that was changed in place would lead the next backward pass into this one.
    for part in module.modules():
        part._buffers.update(
            {name: one.detach() for name, one in part.named_buffers(recurse=False)}
        )
    return result, inputs, gradients, dict(module.named_buffers(remove_duplicate=False))


def assert_agrees(module, model, /, *args, tolerance=1e-5, **kwargs):
    got, expected = run(module, args, kwargs), run(model, args, kwargs)
    assert pytree.tree_structure(got[0]) == pytree.tree_structure(expected[0])
    got, expected = ([pytree.tree_leaves(one[0]), *one[1:]] for one in (got, expected))
    torch.testing.assert_close(got, expected, rtol=10 * tolerance, atol=tolerance, equal_nan=True)

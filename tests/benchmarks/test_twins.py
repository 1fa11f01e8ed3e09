"""Each version of a workload has PyTorch's losses in its first three steps."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from systems import (
    EIGHT,
    FURTHER,
    HERE,
    SYSTEMS,
    count_flops,
    in_build,
    is_installed,
    python_of,
    settings_of,
)
from workloads import make_workload

STEPS = 3


def seeded(name):
    torch.manual_seed(0)
    return make_workload(name)


def losses_in_pytorch(name, device="cpu"):
    *parts, loss_fn = seeded(name)
    model, inputs, targets = (part.to(device) for part in parts)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = model(inputs, targets) if loss_fn is None else loss_fn(model(inputs), targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    # cuDNN multiplies in TF32, and chooses its kernels by timing them.
    return pytest.approx(losses, rel=1e-3 if device == "cpu" else 1e-2)


def losses_of(*command):
    answers = subprocess.check_output(command, input="1\n" * STEPS, text=True)
    return [float(line.split()[1]) for line in answers.splitlines()]


def losses_in_cpp(system, name, *file, device="cpu"):
    return losses_of(in_build("bin/bench_steps"), system, name, device, *file)


@pytest.mark.parametrize("name", EIGHT + FURTHER)
def test_cpp(name):
    assert losses_in_cpp("firesteel-tuned", name) == losses_in_pytorch(name)


@pytest.mark.skipif(
    not torch.cuda.is_available(), reason="this machine has no GPU, or this LibTorch has no CUDA"
)
@pytest.mark.parametrize("name", EIGHT + FURTHER)
def test_cpp_on_cuda(name):
    assert losses_in_cpp("firesteel-tuned", name, device="cuda") == losses_in_pytorch(name, "cuda")


@pytest.mark.full
@pytest.mark.parametrize("name", ["cnn", "ppo"])
def test_ignite(name):
    peer = sys.executable, HERE / "ignite_peer.py"
    assert losses_of(*peer, "ignite-tuned", name, "cpu") == losses_in_pytorch(name)


@pytest.mark.full
@pytest.mark.parametrize("system", ["libtorch", "firesteel", "firesteel-xla"])
@pytest.mark.parametrize("name", EIGHT + FURTHER)
def test_other_systems(name, system):
    if name not in SYSTEMS[system].lacks:
        assert losses_in_cpp(system, name) == losses_in_pytorch(name)


@pytest.mark.full
def test_exported(tmp_path):
    system = "firesteel-exported"
    names = [name for name in EIGHT + FURTHER if name not in SYSTEMS[system].lacks]
    subprocess.check_call([sys.executable, HERE / "export.py", tmp_path, *names])
    for name in names:
        losses = losses_in_cpp(system, name, tmp_path / f"{name}.pt2")
        assert losses == losses_in_pytorch(name), name


def weights_for_jax(model):
    """With the outputs last, and with the channels last in a flattened image."""
    channels = 1
    for module in model.modules():
        for weight in module.parameters(recurse=False):
            if weight.dim() == 4:
                channels = len(weight)
                yield weight.permute(2, 3, 1, 0)
            elif isinstance(module, torch.nn.Linear) and weight.dim() == 2:
                yield weight.unflatten(1, (channels, -1)).mT.flatten(1).T
            else:
                yield weight


@pytest.mark.full
@pytest.mark.parametrize("name", EIGHT)
def test_jax(name, tmp_path):
    if not is_installed("jax"):
        pytest.skip("JAX is not installed")
    model, inputs, targets, _ = seeded(name)
    inputs = inputs.permute(0, 2, 3, 1) if inputs.dim() == 4 else inputs
    file = tmp_path / "arrays.npz"
    np.savez(file, *(x.detach().numpy() for x in (inputs, targets, *weights_for_jax(model))))
    command = [python_of("jax"), Path(__file__).with_name("jax_losses.py"), name, file]
    variables = os.environ | settings_of("jax") | {"PYTHONPATH": str(HERE)}
    printed = subprocess.check_output(command, env=variables, text=True)
    assert list(map(float, printed.split())) == losses_in_pytorch(name)


def test_the_operations_are_counted():
    # A product has two more in the backward pass, but for the first layer's: that has one.
    assert count_flops("tiny", 60) == 2 * 32 * (2 * 16 * 64 + 3 * (64 * 64 + 64 * 4))
    pixels = 32 * 16 * 16
    block = pixels * (24 * 96 + 9 * 96 + 96 * 24) + 32 * 96 * 96
    assert count_flops("mobile", 60) == 2 * (2 * pixels * 27 * 24 + 3 * (3 * block + 32 * 24 * 10))
    block = 2 * 192 * (192 + 64) + 3 * 192 * 512 + 2 * 128 * 192
    assert count_flops("llama", 60) == 2 * 3 * 512 * (3 * block + 192 * 2048)

"""Pretrained models train on XLA as on the CPU, with no fallback and no compile after step 3."""

import copy
from collections import OrderedDict

import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

from tests.xla.device import XLA, fallbacks_since, report, sync


def language_model():
    no_dropout = {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", **no_dropout)
    return model, torch.randint(50257, (2, 16)), lambda net, x: net(x, labels=x).loss


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = (
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.conv2, self.bn2 = (
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*shortcut if stride > 1 else [])

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


def classifier():
    """ResNet-18 under timm's names, since timm needs a torchvision built for this PyTorch."""
    parts = {"conv1": nn.Conv2d(3, 64, 7, 2, 3, bias=False), "bn1": nn.BatchNorm2d(64)}
    parts["stem"] = nn.Sequential(nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))
    for i, width in enumerate([64, 128, 256, 512], 1):
        parts[f"layer{i}"] = nn.Sequential(
            Residual(max(width // 2, 64), width), Residual(width, width)
        )
    parts |= {"pool": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten(), "fc": nn.Linear(512, 1000)}
    model = nn.Sequential(OrderedDict(parts))
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))

    def loss(net, x):
        return nn.functional.cross_entropy(net(x), torch.arange(4, device=x.device))

    return model, torch.randn(4, 3, 64, 64), loss


def image_encoder():
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    return model, torch.randn(2, 3, 56, 56), lambda net, x: net(x).last_hidden_state.square().mean()


def train(model, batch, loss_of):
    optimizer = torch.optim.SGD(model.train().parameters(), 1e-5, momentum=0.9)
    losses, compiles = [], []
    for _ in range(5):
        optimizer.zero_grad()
        losses.append(loss_of(model, batch))
        losses[-1].backward()
        optimizer.step()
        sync()
        compiles.append(report()["compiles"])
    weights = torch.cat([weight.detach().cpu().flatten() for weight in model.parameters()])
    return [loss.item() for loss in losses], weights, compiles


@pytest.mark.parametrize("make", [language_model, classifier, image_encoder])
def test_five_steps(make):
    torch.manual_seed(0)
    model, batch, loss_of = make()
    start = torch.cat([weight.detach().flatten() for weight in model.parameters()])
    before = report()
    losses, weights, compiles = train(copy.deepcopy(model).to(XLA), batch.to(XLA), loss_of)
    expected_losses, expected_weights, _ = train(model, batch, loss_of)
    assert fallbacks_since(before) == []
    assert compiles[-1] == compiles[2]
    assert losses == pytest.approx(expected_losses, rel=1e-3)
    assert (weights - expected_weights).norm() < 0.02 * (expected_weights - start).norm()

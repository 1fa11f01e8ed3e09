"""Convolutional models."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from models import Workload


def cnn() -> Workload:
    model = nn.Sequential()
    for inputs, outputs in (1, 32), (32, 64):
        model.append(nn.Conv2d(inputs, outputs, 3, padding=1))
        model.extend([nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)])
    model.extend([nn.Flatten(), nn.Linear(3136, 10)])
    return Workload(model, torch.randn(64, 1, 28, 28), torch.randint(10, (64,)))


def batch_normed(inputs: int, outputs: int, size: int, groups: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = batch_normed(64, 64, 3), batch_normed(64, 64, 3)

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.second(self.first(x).relu())).relu()


def tower() -> Workload:
    model = nn.Sequential(nn.Conv2d(8, 64, 3, padding=1), *(Residual() for _ in range(4)))
    model.extend([nn.Conv2d(64, 2, 1), nn.Flatten(), nn.Linear(128, 64)])
    return Workload(model, torch.randn(64, 8, 8, 8), torch.randint(64, (64,)))


class InvertedResidual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.expand, self.depthwise = batch_normed(24, 96, 1), batch_normed(96, 96, 3, groups=96)
        self.gate, self.project = nn.Conv2d(96, 96, 1), nn.Conv2d(96, 24, 1)

    def forward(self, x: Tensor) -> Tensor:
        wide = silu(self.depthwise(silu(self.expand(x))))
        return x + self.project(wide * self.gate(wide.mean((2, 3), keepdim=True)).sigmoid())


def mobile() -> Workload:
    model = nn.Sequential(nn.Conv2d(3, 24, 3, 2, 1), *(InvertedResidual() for _ in range(3)))
    model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(24, 10)])
    return Workload(model, torch.randn(32, 3, 32, 32), torch.randint(10, (32,)))


def group_normed(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1)
    return nn.Sequential(convolution, nn.GroupNorm(8, outputs), nn.SiLU())


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.enter = group_normed(3, 32)
        self.down1, self.down2 = group_normed(32, 64, 2), group_normed(64, 128, 2)
        self.up2, self.merge2 = nn.ConvTranspose2d(128, 64, 2, 2), group_normed(128, 32)
        self.up1, self.merge1 = nn.Upsample(scale_factor=2), group_normed(64, 32)
        self.leave = nn.Conv2d(32, 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        top = self.enter(x)
        middle = self.down1(top)
        y = self.merge2(torch.cat([self.up2(self.down2(middle)), middle], 1))
        return self.leave(self.merge1(torch.cat([self.up1(y), top], 1)))


def unet() -> Workload:
    return Workload(UNet(), torch.randn(8, 3, 32, 32), torch.randn(8, 3, 32, 32), nn.MSELoss())

"""The models and batches of workloads.cpp, in Python."""

import torch
from torch import Tensor, nn

WIDTH, HEADS, VOCABULARY = 128, 4, 256
Workload = tuple[nn.Module, Tensor, Tensor]


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.project = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        heads = self.qkv(self.norm1(x)).view(*x.shape[:2], 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(*heads.unbind(), is_causal=True)
        y = x + self.project(attended.transpose(1, 2).flatten(2))
        return y + self.down(nn.functional.gelu(self.up(self.norm2(y))))


def perceptron(batch: int, inputs: int, first: int, second: int, classes: int) -> Workload:
    hidden = [nn.Linear(inputs, first), nn.ReLU(), nn.Linear(first, second), nn.ReLU()]
    model = nn.Sequential(*hidden, nn.Linear(second, classes))
    return model, torch.randn(batch, inputs), torch.randint(classes, (batch,))


def convolutional() -> Workload:
    model = nn.Sequential()
    for inputs, outputs in (1, 32), (32, 64):
        model.append(nn.Conv2d(inputs, outputs, 3, padding=1))
        model.extend([nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)])
    model.extend([nn.Flatten(), nn.Linear(3136, 10)])
    return model, torch.randn(64, 1, 28, 28), torch.randint(10, (64,))


def transformer() -> Workload:
    model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), *(Block() for _ in range(4)))
    model.extend([nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY), nn.Flatten(0, 1)])
    return model, torch.randint(VOCABULARY, (16, 64)), torch.randint(VOCABULARY, (16 * 64,))


def make_workload(name: str) -> Workload:
    if name == "tiny":
        return perceptron(32, 16, 64, 64, 4)
    if name == "mlp":
        return perceptron(64, 784, 256, 128, 10)
    return {"cnn": convolutional, "gpt": transformer}[name]()

import torch
from torch import nn


class Net(nn.Module):
    """A layer, a buffer, and whatever `function(self, ...)` does with them and with `parts`."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        self.fc = nn.Linear(4, 4)
        self.register_buffer("seen", torch.zeros(4))
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def rows(count):
    return torch.randn(count, 4)

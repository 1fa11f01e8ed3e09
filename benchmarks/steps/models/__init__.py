"""The models of the headers beside them, in PyTorch."""

from typing import NamedTuple

from torch import Tensor, nn


class Workload(NamedTuple):
    model: nn.Module
    inputs: Tensor
    targets: Tensor
    loss: nn.Module | None = nn.CrossEntropyLoss()
    """With None, the model takes the inputs and the targets, and returns the loss."""

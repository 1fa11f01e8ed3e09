import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from tests.command.support import export


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


class Points:
    """A classifier of 4 numbers into 3 classes, with 50 samples to train on and 21 to measure."""

    def __init__(self, folder):
        self.file = export(self.model(), folder / "points.pt2", {"input": torch.ones(2, 4)})
        x = torch.randn(71, 4)
        y = x[:, :3].argmax(1)
        self.training = {"input": x[:50], "target": y[:50]}
        self.validation = {"input": x[50:], "target": y[50:]}
        self.data, self.held_out = folder / "train.safetensors", folder / "held.safetensors"
        save_file(self.training, self.data)
        save_file(self.validation, self.held_out)

    @staticmethod
    def model():
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))

    @staticmethod
    def loss(model, batch):
        return nn.functional.cross_entropy(model(batch["input"]), batch["target"])


@pytest.fixture(scope="session")
def points(tmp_path_factory):
    return Points(tmp_path_factory.mktemp("points"))

"""The models and batches of workloads.cpp, in PyTorch."""

from collections.abc import Callable

from models import Workload, dense, images, sequences

MAKERS: dict[str, Callable[[], Workload]] = {
    "tiny": lambda: dense.perceptron(32, 16, 64, 64, 4),
    "mlp": lambda: dense.perceptron(64, 784, 256, 128, 10),
    "cnn": images.cnn,
    "gpt": sequences.gpt,
    "ppo": dense.ppo,
    "tower": images.tower,
    "mobile": images.mobile,
    "llama": sequences.llama,
    "recurrent": sequences.recurrent,
    "penalty": dense.penalty,
    "unet": images.unet,
    "encoder": sequences.encoder,
}


def make_workload(name: str) -> Workload:
    return MAKERS[name]()

"""What bench_checkpoint does, with torch.save and torch.load. It takes the same arguments."""

import os
import sys
import time
from pathlib import Path

import torch


def time_saves(folder: Path, state: dict[str, torch.Tensor]) -> None:
    for which in ("first", "later"):
        start = time.perf_counter()
        torch.save(state, folder / which)
        print(f"{which} stall={time.perf_counter() - start}")
        with (folder / which).open("rb") as file:
            os.fsync(file.fileno())
        if which == "later":
            (folder / "first").unlink()
        print(f"{which} durable save={time.perf_counter() - start}")


def time_loads(folder: Path, state: dict[str, torch.Tensor]) -> None:
    for mmap in (True, False):
        start = time.perf_counter()
        loaded = torch.load(folder / "later", mmap=mmap)
        if not mmap:
            print(f"load={time.perf_counter() - start}")
        for name, tensor in state.items():
            tensor.copy_(loaded[name])
        print(f"restore{' with mmap' if mmap else ''}={time.perf_counter() - start}")
        del loaded


if __name__ == "__main__":
    action, place, tensors, elements, wait = sys.argv[1:]
    weights = {f"weight{i}": torch.rand(int(elements)) for i in range(int(tensors))}
    time.sleep(float(wait) if action == "save" else 0)
    (time_saves if action == "save" else time_loads)(Path(place), weights)

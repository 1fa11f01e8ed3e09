"""What bench_checkpoint does, with torch.save and torch.load. It takes the same arguments."""

import os
import sys
import time
from pathlib import Path

import torch


def time_saves(folder: Path, tensors: int, elements: int) -> None:
    state = {f"weight{i}": torch.rand(elements) for i in range(tensors)}
    for which in ("first", "later"):
        start = time.perf_counter()
        torch.save(state, folder / which)
        print(f"{which} stall={time.perf_counter() - start}")
        with (folder / which).open("rb") as file:
            os.fsync(file.fileno())
        if which == "later":
            (folder / "first").unlink()
        print(f"{which} durable save={time.perf_counter() - start}")


def time_load(folder: Path) -> None:
    start = time.perf_counter()
    loaded = torch.load(folder / "later")
    print(f"load={time.perf_counter() - start}")
    del loaded


if __name__ == "__main__":
    if len(sys.argv) == 4:
        time_saves(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
    else:
        time_load(Path(sys.argv[1]))

"""Times a checkpoint beside torch.save and torch.load, in turns and each in a new process.

    ./run exec cmake --build build/pinned --target bench_checkpoint
    ./run exec python benchmarks/checkpoint/compare.py bench_checkpoint

A durable save ends when the file is synced and the one before it is removed. Both systems load
their file from the page cache: a load gives new tensors, and a restore fills those of a model.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ELEMENTS = 4 << 20
TENSOR_MIB = 16


def figures_of(command: list[str]) -> dict[str, float]:
    lines = subprocess.check_output(command, text=True).splitlines()
    return {name: float(value) for name, value in (line.split("=") for line in lines)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of bench_checkpoint")
    parser.add_argument("--mib", type=int, default=1024, help="the size of the state")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--wait", type=float, default=5, help="seconds before the first save, in place of training"
    )
    parser.add_argument("--folder", type=Path, default=Path(), help="on the disk to measure")
    arguments = parser.parse_args()
    tensors = max(arguments.mib // TENSOR_MIB, 1)
    peer = [sys.executable, str(Path(__file__).with_name("peer.py"))]
    programs = {"firesteel": [arguments.program], "torch": peer}

    results: dict[str, list[dict[str, float]]] = {system: [] for system in programs}
    for _ in range(arguments.rounds):
        for system, program in programs.items():
            with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
                state = [folder, str(tensors), str(ELEMENTS), str(arguments.wait)]
                saves = figures_of([*program, "save", *state])
                results[system].append(saves | figures_of([*program, "load", *state]))

    print(f"{tensors * TENSOR_MIB} MiB; seconds, as the median (least to most)")
    for figure in results["torch"][0]:
        for system, rounds in results.items():
            if figure not in rounds[0]:
                continue
            times = [result[figure] for result in rounds]
            spread = f"{min(times):.3f} to {max(times):.3f}"
            print(f"{figure:20}{system:11}{statistics.median(times):.3f} ({spread})")
    extra = max(result["extra bytes"] for result in results["firesteel"])
    print(f"extra memory of a Firesteel save: at most {extra / 2**20:.0f} MiB")


if __name__ == "__main__":
    main()

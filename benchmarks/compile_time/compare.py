"""Times the compiler on a file that includes <torch/torch.h>, with Firesteel's header and without.

    ./run exec python benchmarks/compile_time/compare.py

The two are compiled in turns, and the compiler's CPU time is taken.
"""

import argparse
import os
import resource
import statistics
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TORCH_ONLY = "#include <torch/torch.h>\nint main() { return torch::ones(1).item<int>(); }\n"
SOURCES = {"torch": TORCH_ONLY, "firesteel": "#include <firesteel/firesteel.h>\n" + TORCH_ONLY}


def seconds_to_compile(command: list[str], source: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, input=source, text=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", default=os.environ.get("CXX", "c++"))
    parser.add_argument(
        "--libtorch", default=os.environ.get("FIRESTEEL_TORCH", ROOT / ".deps/toolchain")
    )
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    command = [arguments.compiler, "-std=c++20", "-O2", "-c", "-o", os.devnull]
    headers = Path(arguments.libtorch) / "include"
    for folder in (ROOT, headers, headers / "torch/csrc/api/include"):
        command += ["-isystem", str(folder)]
    command += ["-x", "c++", "-"]

    times: dict[str, list[float]] = {name: [] for name in SOURCES}
    for _ in range(arguments.rounds):
        for name, source in SOURCES.items():
            times[name].append(seconds_to_compile(command, source))
    print("seconds, as the median (least to most)")
    for name, taken in times.items():
        print(f"{name:11}{statistics.median(taken):.2f} ({min(taken):.2f} to {max(taken):.2f})")
    added = statistics.median(times["firesteel"]) / statistics.median(times["torch"]) - 1
    print(f"Firesteel adds {added:.1%}")


if __name__ == "__main__":
    main()

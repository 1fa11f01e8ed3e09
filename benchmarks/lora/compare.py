"""Times a LoRA step of SmolLM2-135M in Firesteel and in Transformers, taking turns."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import torch
from safetensors.torch import save_file

sys.path.append(str(Path(__file__).resolve().parents[1] / "steps"))
from worker import Worker, WorkerFailed

HERE = Path(__file__).resolve().parent
THREADS = 2
SYSTEMS = ["firesteel", "firesteel-uncaptured", "transformers"]
# The shapes of the batches, which come in turn.
WORKLOADS = {"4x128": [(4, 128)], "8x32": [(8, 32)], "buckets": [(4, 32), (4, 64), (4, 96)]}
SETTINGS = {
    "OMP_NUM_THREADS": str(THREADS),
    "FIRESTEEL_QUIET": "1",
    "PYTHONPATH": str(HERE.parent / "steps"),
    "PYTHONDONTWRITEBYTECODE": "1",
}


def start(system: str, model: Path, batches: Path, stack: ExitStack) -> Worker:
    command: list[str | Path] = [sys.executable, HERE / "peer.py", batches]
    if system != "transformers":
        program = Path(os.environ["FIRESTEEL_BUILD_DIR"], "bin/bench_lora")
        command = [program, model, batches, *system.split("-")[1:]]
    return Worker(system, command, SETTINGS, stack)


def measure(workload: str, model: Path, batches: Path, rounds: int) -> None:
    torch.manual_seed(0)
    shapes = enumerate(WORKLOADS[workload])
    save_file({str(i): torch.randint(1000, 20000, shape) for i, shape in shapes}, batches)
    with ExitStack() as stack:
        workers = [start(system, model, batches, stack) for system in SYSTEMS]
        for worker in workers:
            worker.steps = len(WORKLOADS[workload])
            worker.seconds_each(2 * worker.steps - 1)  # Each shape has then come twice.
        table = [[worker.take_turn() / 1e3 for worker in workers] for _ in range(rounds)]
        for worker, times in zip(workers, zip(*table, strict=True), strict=True):
            step = f"{statistics.median(times):.0f} ({min(times):.0f} to {max(times):.0f})"
            peak = f"{(worker.peak_bytes() or 0) / 1e6:.0f}"
            cells = [workload, f"`{worker.system}`", step, f"{worker.startup_seconds:.1f}", peak]
            print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5, help="turns of each system (default 5)")
    parser.add_argument("--model", type=Path, help="a file of `peer.py --export`, to use again")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    with tempfile.TemporaryDirectory() as folder:
        model = arguments.model or Path(folder, "model.pt2")
        if not arguments.model:
            export = [sys.executable, HERE / "peer.py", "--export", model]
            subprocess.run(export, env=os.environ | SETTINGS, check=True)
        print("| Batch | System | Milliseconds a step | Seconds to the first | Peak memory, MB |")
        print("|---" * 5 + "|")
        for workload in arguments.workloads:
            measure(workload, model, Path(folder, "batches.safetensors"), arguments.rounds)


if __name__ == "__main__":
    try:
        main()
    except WorkerFailed as failure:
        sys.exit(f"bench: {failure}")

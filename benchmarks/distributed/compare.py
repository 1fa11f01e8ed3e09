"""Times a step on 2 processes of 1 thread, in Firesteel and in Ignite with DDP, taking turns."""

import argparse
import os
import statistics
import sys
from contextlib import ExitStack
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "steps"))
from worker import Worker, WorkerFailed

HERE = Path(__file__).resolve().parent
SYSTEMS = ["firesteel", "ignite", "firesteel-tuned", "ignite-tuned"]
WORKLOADS = ["tiny", "mlp", "cnn", "gpt"]
PROCESSES = 2


def start(system: str, workload: str, stack: ExitStack) -> Worker:
    programs = Path(os.environ["FIRESTEEL_BUILD_DIR"]) / "bin"
    ours = system.startswith("firesteel")
    program = [programs / "bench_distributed"] if ours else [sys.executable, HERE / "peer.py"]
    launch = [str(programs / "firesteel"), "launch", f"--nproc={PROCESSES}", "--"]
    settings = {
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "FIRESTEEL_QUIET": "1",
        "PYTHONPATH": str(HERE.parent / "steps"),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    worker = Worker(system, [*launch, *map(str, program), system, workload], settings, stack)
    worker.warm_up()
    return worker


def measure(workload: str, rounds: int) -> list[str]:
    with ExitStack() as stack:
        jobs = [start(system, workload, stack) for system in SYSTEMS]
        table = [[job.take_turn() for job in jobs] for _ in range(rounds)]
    return [
        f"{statistics.median(times):.0f} ({min(times):.0f} to {max(times):.0f})"
        for times in zip(*table, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=9, help="turns of each system (default 9)")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:PROCESSES])
    print("| Microseconds a step |", *(f"`{system}` |" for system in SYSTEMS))
    print("|---" * (len(SYSTEMS) + 1) + "|")
    for workload in arguments.workloads:
        cells = measure(workload, arguments.rounds)
        print(f"| `{workload}` |", *(f"{cell} |" for cell in cells), flush=True)


if __name__ == "__main__":
    try:
        main()
    except WorkerFailed as failure:
        sys.exit(f"bench: {failure}")

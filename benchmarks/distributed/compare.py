"""Times a step on 2 processes of 1 thread, in Firesteel and in Ignite with DDP, taking turns."""

import argparse
import math
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

HERE = Path(__file__).resolve().parent
SYSTEMS = ["firesteel", "ignite", "firesteel-tuned", "ignite-tuned"]
WORKLOADS = ["tiny", "mlp", "cnn", "gpt"]
PROCESSES = 2
TURN_SECONDS = 0.25


class Job:
    """One system on one workload."""

    def __init__(self, system: str, workload: str, stack: ExitStack) -> None:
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
        self.system = system
        self.process = stack.enter_context(
            subprocess.Popen(
                [*launch, *map(str, program), system, workload],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env=os.environ | settings,
            )
        )
        self.seconds_each(5)
        self.steps = 3
        for _ in range(2):
            self.steps = max(3, round(TURN_SECONDS / self.seconds_each(self.steps)))

    def seconds_each(self, steps: int) -> float:
        assert self.process.stdin and self.process.stdout
        print(steps, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"bench: {self.system} ended with status {self.process.wait()}")
        seconds, loss = map(float, answer.split())
        if not math.isfinite(loss):
            sys.exit(f"bench: {self.system} reached a loss of {loss}")
        return seconds / steps

    def take_turn(self) -> float:
        """The microseconds of a step."""
        time.sleep(0.02)
        return 1e6 * self.seconds_each(self.steps)


def measure(workload: str, rounds: int) -> list[str]:
    with ExitStack() as stack:
        jobs = [Job(system, workload, stack) for system in SYSTEMS]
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
    main()

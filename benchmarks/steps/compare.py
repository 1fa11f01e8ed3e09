"""Times one training step of each workload on each system, with the systems taking turns."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

WORKLOADS = ["tiny", "mlp", "cnn", "gpt"]
SYSTEMS = ["firesteel", "firesteel-xla", "libtorch", "ignite", "ignite-tuned"]
ROUND_SECONDS = 0.3
# OpenMP's threads spin for a while after their work, on the cores that the next system needs.
PAUSE_SECONDS = 0.25

Result = dict[str, str | float]


class Worker:
    """One system on one workload, in a process of its own."""

    def __init__(self, system: str, workload: str, stack: ExitStack) -> None:
        program = [str(Path(os.environ["FIRESTEEL_BUILD_DIR"]) / "bin/bench_steps")]
        if system.startswith("ignite"):
            program = [sys.executable, "-B", str(Path(__file__).with_name("ignite_peer.py"))]
        self.system = system
        self.process = stack.enter_context(
            subprocess.Popen(
                [*program, system, workload],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env=os.environ | {"OMP_NUM_THREADS": "2"},
            )
        )
        self.seconds_each(5)
        self.steps = max(3, round(ROUND_SECONDS / self.seconds_each(5)))
        self.steps = max(3, round(ROUND_SECONDS / self.seconds_each(self.steps)))

    def seconds_each(self, steps: int) -> float:
        assert self.process.stdin and self.process.stdout
        time.sleep(PAUSE_SECONDS)
        print(steps, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"bench: {self.system} ended with status {self.process.wait()}")
        return float(answer) / steps


def measure(workload: str, systems: list[str], rounds: int) -> list[Result]:
    with ExitStack() as stack:
        workers = [Worker(system, workload, stack) for system in systems]
        table = [[1e6 * w.seconds_each(w.steps) for w in workers] for _ in range(rounds)]
    return [
        {
            "workload": workload,
            "system": system,
            "median_us": round(statistics.median(times), 1),
            "min_us": round(min(times), 1),
            "max_us": round(max(times), 1),
        }
        for system, times in zip(systems, zip(*table, strict=True), strict=True)
    ]


def choose(parser: argparse.ArgumentParser, given: str, known: list[str]) -> list[str]:
    names = given.split(",")
    if unknown := [name for name in names if name not in known]:
        parser.error(f"expected some of {', '.join(known)}, got {', '.join(unknown)}")
    return names


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("--only", default=",".join(SYSTEMS), metavar="SYSTEM,...")
    parser.add_argument("--workloads", default=",".join(WORKLOADS), metavar="NAME,...")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    systems = choose(parser, arguments.only, SYSTEMS)
    if arguments.rounds < 1:
        parser.error(f"expected at least 1 round, got {arguments.rounds}")
    results: list[Result] = []
    for workload in choose(parser, arguments.workloads, WORKLOADS):
        rows = measure(workload, systems, arguments.rounds)
        results += rows
        for row in rows:
            line = "{workload:5} {system:16} {median_us:10.1f} us  ({min_us:.1f} to {max_us:.1f})"
            print(line.format(**row), file=sys.stderr if arguments.json else sys.stdout, flush=True)
    if arguments.json:
        print(json.dumps({"results": results}, indent=2))


if __name__ == "__main__":
    main()

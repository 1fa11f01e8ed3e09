"""Times one training step of each workload on each system, with the systems taking turns."""

import argparse
import json
import os
import statistics
import sys
from contextlib import ExitStack

from systems import SYSTEMS, THREADS, start
from tables import Result, format_tables

WORKLOADS = ["tiny", "mlp", "cnn", "gpt", "engine"]
ENGINES = ["firesteel", "ignite"]


def measure(workload: str, systems: list[str], device: str, rounds: int) -> list[Result]:
    with ExitStack() as stack:
        workers = []
        for system in systems:
            workers.append(start(system, workload, device, stack))
            workers[-1].warm_up()
        table = [[worker.take_turn() for worker in workers] for _ in range(rounds)]
        return [
            {
                "workload": workload,
                "system": worker.system,
                "median_us": round(statistics.median(times), 4),
                "min_us": round(min(times), 4),
                "max_us": round(max(times), 4),
                "startup_seconds": round(worker.startup_seconds, 3),
                "peak_bytes": worker.peak_bytes(),
            }
            for worker, times in zip(workers, zip(*table, strict=True), strict=True)
        ]


def choose(parser: argparse.ArgumentParser, given: str | None, known: list[str]) -> list[str]:
    names = known if given is None else list(dict.fromkeys(given.split(",")))
    if unknown := [name for name in names if name not in known]:
        parser.error(f"expected some of {', '.join(known)}, got '{', '.join(unknown)}'")
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("--only", metavar="SYSTEM,...", help=f"some of {', '.join(SYSTEMS)}")
    parser.add_argument("--workloads", metavar="NAME,...", help=f"some of {', '.join(WORKLOADS)}")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=7, help="turns of each system (default 7)")
    parser.add_argument("--json", action="store_true", help="print JSON in place of tables")
    # For ./run, which installs what this file then lists.
    parser.add_argument("--list-environments", metavar="FILE", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    on_cpu = arguments.device == "cpu"
    known = [name for name, system in SYSTEMS.items() if on_cpu or system.on_cuda]
    arguments.only = choose(parser, arguments.only, known)
    arguments.workloads = choose(parser, arguments.workloads, WORKLOADS)
    if arguments.rounds < 1:
        parser.error(f"expected at least 1 round, got {arguments.rounds}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    systems, device = arguments.only, arguments.device
    if arguments.list_environments:
        with open(arguments.list_environments, "w") as file:
            print(*{SYSTEMS[name].environment or "python" for name in systems}, file=file)
        return
    # XLA has no setting for its threads, and takes the cores that it is given.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    results: list[Result] = []
    engine: list[Result] = []
    for workload in arguments.workloads:
        print(f"bench: measuring {workload}", file=sys.stderr)
        if workload == "engine":
            engines = [name for name in systems if name in ENGINES]
            engine = measure(workload, engines, device, arguments.rounds)
        else:
            results += measure(workload, systems, device, arguments.rounds)
    if arguments.json:
        print(json.dumps({"results": results, "engine": engine}, indent=2))
    else:
        print(format_tables(results, engine))


if __name__ == "__main__":
    main()

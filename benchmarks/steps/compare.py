"""Times one training step of each workload on each system, with the systems taking turns."""

import argparse
import json
import os
import signal
import statistics
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from systems import (
    EIGHT,
    FURTHER,
    SYSTEMS,
    THREADS,
    count_flops,
    environment_to_install,
    export_models,
    is_installed,
    measure_peak,
    start,
)
from tables import Result, format_tables
from worker import Worker, WorkerFailed

WORKLOADS = [*EIGHT, *FURTHER, "engine"]
ENGINES = ["firesteel", "ignite"]


@contextmanager
def noting_failure(failures: list[str], workload: str) -> Iterator[None]:
    try:
        yield
    except WorkerFailed as failure:
        failures.append(f"{failure} on {workload}")


def measure(
    workload: str, systems: list[str], arguments: argparse.Namespace, failures: list[str]
) -> list[Result]:
    """A system that fails is named in `failures`, and the others go on."""
    times: dict[Worker, list[float]] = {}
    with ExitStack() as stack:
        for system in systems:
            with noting_failure(failures, workload):
                worker = start(system, workload, arguments.device, stack, arguments.timeout)
                worker.warm_up()
                times[worker] = []
        for _ in range(arguments.rounds):
            earlier, times = times, {}
            for worker, turns in earlier.items():
                with noting_failure(failures, workload):
                    times[worker] = [*turns, worker.take_turn()]
        return [
            {
                "workload": workload,
                "system": worker.system,
                "median_us": round(statistics.median(turns), 4),
                "min_us": round(min(turns), 4),
                "max_us": round(max(turns), 4),
                "startup_seconds": round(worker.startup_seconds, 3),
                "peak_bytes": worker.peak_bytes(),
            }
            for worker, turns in times.items()
        ]


def choose(parser: argparse.ArgumentParser, given: str | None, known: list[str]) -> list[str]:
    names = known if given is None else list(dict.fromkeys(given.split(",")))
    if unknown := [name for name in names if name not in known]:
        parser.error(f"expected some of {', '.join(known)}, got '{', '.join(unknown)}'")
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./run bench",
        description=__doc__,
        epilog="Example: ./run bench --only firesteel,ignite --workloads tiny,mlp. "
        "`./run bench products` times matrix products beside MKL, oneDNN and libxsmm. "
        "`./run bench xla` compiles steps for an accelerator, beside JAX.",
    )
    parser.add_argument("--only", metavar="SYSTEM,...", help=f"some of {', '.join(SYSTEMS)}")
    parser.add_argument("--workloads", metavar="NAME,...", help=f"some of {', '.join(WORKLOADS)}")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=7, help="turns of each system (default 7)")
    parser.add_argument("--json", action="store_true", help="print JSON in place of tables")
    parser.add_argument(
        "--timeout", type=float, default=900, help="seconds for a system to answer (default 900)"
    )
    # For ./run, which installs what is then listed.
    parser.add_argument("--list-environments", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    on_cpu = arguments.device == "cpu"
    known = [name for name, system in SYSTEMS.items() if on_cpu or system.on_cuda]
    arguments.systems = choose(parser, arguments.only, known)
    arguments.workloads = choose(parser, arguments.workloads, WORKLOADS)
    if arguments.rounds < 1:
        parser.error(f"expected at least 1 round, got {arguments.rounds}")
    if not 0 < arguments.timeout <= 1e6:
        parser.error(f"expected a timeout above 0 and up to 1000000, got {arguments.timeout}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if arguments.list_environments:
        print(*sorted({environment_to_install(name) or "" for name in arguments.systems}))
        return 0
    systems = list(filter(is_installed, arguments.systems))
    missing = [f"{name} is not installed" for name in arguments.systems if name not in systems]
    # A missing system is a failure only if it was asked for by name.
    failures, skipped = (missing, []) if arguments.only else ([], missing)
    # XLA has no setting for its threads, and takes the cores that it is given. On a GPU, the
    # threads of autograd and of the driver must not wait for a core.
    if arguments.device == "cpu":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    models = [name for name in arguments.workloads if name != "engine"]
    if "firesteel-exported" in systems and models:
        with noting_failure(failures, ", ".join(models)):
            export_models(models, arguments.timeout)
    # An exit by exception lets the systems that are stopped between their turns end too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    results: list[Result] = []
    engine: list[Result] = []
    gflop: dict[str, float] = {}
    peaks: list[float] = []
    for workload in arguments.workloads:
        print(f"bench: measuring {workload}", file=sys.stderr)
        if workload == "engine":
            engines = [name for name in systems if name in ENGINES]
            engine = measure(workload, engines, arguments, failures)
            continue
        able = [name for name in systems if workload not in SYSTEMS[name].lacks]
        measured = measure(workload, able, arguments, failures)
        results += measured
        if measured and arguments.device == "cpu":
            with noting_failure(failures, workload):
                peaks.append(measure_peak(arguments.rounds, arguments.timeout))
                gflop[workload] = count_flops(workload, arguments.timeout) / 1e9
    peak = max(peaks, default=None)
    if arguments.json:
        report = {"results": results, "engine": engine, "gflop": gflop, "peak_gflops": peak}
        print(json.dumps(report | {"failures": failures, "skipped": skipped}, indent=2))
    else:
        print(format_tables(results, engine, gflop, peak))
    for line in [*(f"skipped, since {cause}" for cause in skipped), *failures]:
        print(f"bench: {line}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

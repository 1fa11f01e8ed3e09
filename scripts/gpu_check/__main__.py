"""Builds Firesteel against the torch of python3, runs the CUDA suites, times the benchmark beside
Ignite, runs XLA's suites on the GPU, and writes one file of results. With the offline bundle it
needs no network.

Each stage has a time limit. Started again, the command goes on with what is unfinished. It starts
anew if nothing is, or if the sources have changed.

Exit status: 0 if all passed, 1 if something failed or a floor of speed was missed, 3 if a stage is
unfinished.
"""

import argparse
import signal
import sys
from pathlib import Path

from .machine import describe_machine
from .plan import STAGES, fingerprint, stages_to_run
from .results import Results
from .stage import Stage, stop_requested


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./run gpu",
        description=__doc__,
        epilog="Example: ./run gpu --out results.json",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("stage", nargs="?", choices=STAGES, help="run only this one")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="by default build/gpu/results.json"
    )
    parser.add_argument("--rehearse", action="store_true", help="use the CPU in place of a GPU")
    # For ./run, which asks before it installs anything.
    parser.add_argument("--check-flags", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    if arguments.check_flags:
        return 0
    machine = describe_machine()
    if not machine["gpus"] and not arguments.rehearse:
        sys.exit(f"gpu: torch {machine['torch']} sees no GPU; pass --rehearse to use the CPU")
    settings = [machine[key] for key in ("torch_folder", "gpus", "xla_plugin")]
    sources = fingerprint((settings, arguments.rehearse))
    results = Results(arguments.out, sources, machine, arguments.rehearse)
    names = stages_to_run(results, arguments.stage)
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: stop_requested.set())
    for name in names:
        work, seconds = STAGES[name]
        Stage(name, results, seconds).run(work)
        if stop_requested.is_set() or not results.has_build():
            break
    print(results.summary(list(STAGES)))
    statuses = {results.status(name) for name in ([arguments.stage] if arguments.stage else STAGES)}
    if "unfinished" in statuses or (stop_requested.is_set() and "not started" in statuses):
        return 3
    return 0 if statuses <= {"passed", "skipped"} else 1


sys.exit(main())

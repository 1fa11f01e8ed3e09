"""Times each workload beside Ignite, with benchmarks/steps/compare.py."""

import json
import os
import sys

from .machine import BUILD, ROOT
from .stage import Command, Stage

WORKLOADS = "tiny", "mlp", "cnn", "gpt"
# The systems that take turns, and the seconds that each has to answer. torch.compile is slow to
# start, so its turn comes when the other figures are safe.
GROUPS = {
    "": ("firesteel,firesteel-tuned,libtorch,ignite,ignite-tuned", 60),
    " beside torch.compile": ("firesteel-tuned,ignite-compile", 150),
}
JOB_SECONDS = 330


def run(stage: Stage) -> None:
    search_path = filter(None, [str(ROOT / ".deps/ignite"), os.environ.get("PYTHONPATH")])
    variables = {
        "FIRESTEEL_BUILD_DIR": str(BUILD),
        "FIRESTEEL_PYTHON": sys.executable,
        "PYTHONPATH": os.pathsep.join(search_path),
    }
    device = "cpu" if stage.results.rehearsal else "cuda"
    words = [sys.executable, "-B", "benchmarks/steps/compare.py", "--json", f"--device={device}"]
    for suffix, (systems, seconds) in GROUPS.items():
        for workload in WORKLOADS:
            if workload + suffix in stage.jobs:
                continue
            chosen = [f"--only={systems}", f"--workloads={workload}"]
            chosen += ["--rounds=5", f"--timeout={seconds}"]
            outcome = stage.execute(Command(words + chosen, variables, seconds=JOB_SECONDS))
            record = outcome.record()
            if outcome.stdout:
                report = json.loads(outcome.stdout)
                record["results"] = report["results"]
                if report["failures"]:
                    record["cause"] = "; ".join(report["failures"])
            stage.add(workload + suffix, record)

"""Times each workload beside Ignite, with benchmarks/steps/compare.py, and judges the floors."""

import json
import math
import sys

from .machine import BUILD, path_with_ignite
from .results import Record
from .stage import Command, Outcome, Stage

# How many times as fast as Ignite's best the step with capture must be.
FLOORS = {"tiny": 3, "mlp": 3, "ppo": 3} | dict.fromkeys(
    ["cnn", "gpt", "tower", "mobile", "llama", "recurrent", "penalty", "unet", "encoder"], 1
)
CAPTURED = "firesteel-tuned"
# Less than a stage has, or a job that hangs would be started again by every command.
JOB_SECONDS = 240


def judge(workload: str, results: list[Record]) -> Record | None:
    """None if one of the two sides has no time."""
    times = {row["system"]: row["median_us"] for row in results}
    peers = [name for name in times if name.startswith("ignite")]
    if CAPTURED not in times or not peers:
        return None
    best = min(peers, key=lambda name: times[name])
    # Rounded down, so that a miss never reads as the floor.
    speed_up = math.floor(100 * times[best] / times[CAPTURED]) / 100
    wanted = FLOORS[workload]
    return {"speed_up": speed_up, "over": best, "wanted": wanted, "met": speed_up >= wanted}


def record_of(workload: str, outcome: Outcome, rehearsal: bool) -> Record:
    record = outcome.record()
    if not outcome.stdout:
        return record
    report = json.loads(outcome.stdout)
    record["results"], causes = report["results"], report["failures"]
    if floor := judge(workload, report["results"]):
        record["floor"] = floor
        if not floor["met"] and not rehearsal:
            causes.append(f"it missed its floor of {floor['wanted']}x")
    if causes:
        # A warning there may say why the step was not captured.
        record.setdefault("output", outcome.stderr)
        record |= {"status": "failed", "cause": "; ".join(causes)}
    return record


def time_workloads(stage: Stage, systems: list[str], seconds_to_answer: int) -> None:
    variables = {
        "FIRESTEEL_BUILD_DIR": str(BUILD),
        "FIRESTEEL_PYTHON": sys.executable,
        "PYTHONPATH": path_with_ignite(),
    }
    rehearsal = stage.results.rehearsal
    words = [sys.executable, "-B", "benchmarks/steps/compare.py", "--json", "--rounds=5"]
    words += [f"--device={'cpu' if rehearsal else 'cuda'}", f"--only={','.join(systems)}"]
    words.append(f"--timeout={seconds_to_answer}")
    for workload in FLOORS:
        if workload not in stage.jobs:
            command = Command([*words, f"--workloads={workload}"], variables, seconds=JOB_SECONDS)
            stage.add(workload, record_of(workload, stage.execute(command), rehearsal))


def run(stage: Stage) -> None:
    time_workloads(stage, ["firesteel", CAPTURED, "libtorch", "ignite", "ignite-tuned"], 60)


def run_compiled(stage: Stage) -> None:
    time_workloads(stage, [CAPTURED, "ignite-compile"], 150)

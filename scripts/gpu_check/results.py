"""The file of results, which is also what a later command goes on from."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from .machine import BUILD

Record = dict[str, Any]


class Results:
    def __init__(self, out: Path | None, sources: str, machine: Record, rehearsal: bool) -> None:
        own = BUILD / "results.json"
        self.paths = [own] if out is None else [own, out]
        self.machine, self.rehearsal, self.sources = machine, rehearsal, sources
        earlier = json.loads(own.read_text()) if own.exists() else {}
        self.stages: Record = earlier["stages"] if earlier.get("sources") == sources else {}

    def status(self, stage: str) -> str:
        return str(self.stages.get(stage, {}).get("status", "not started"))

    def is_finished(self, stage: str) -> bool:
        return self.status(stage) in ("passed", "failed", "skipped")

    def has_build(self) -> bool:
        """Whether all that compiles has been compiled."""
        return self.is_finished("build") and "compile" in self.stages["build"]["jobs"]

    def save(self) -> None:
        """Whole or not at all, since the machine can be taken away at any moment."""
        keys = "rehearsal", "machine", "sources", "stages"
        text = json.dumps({key: getattr(self, key) for key in keys}, indent=1) + "\n"
        for path in self.paths:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                if path.is_dir():
                    sys.exit(f"gpu: expected a file to write the results to, got the folder {path}")
                partial = path.with_name(f"{path.name}.partial")
                partial.write_text(text)
                partial.replace(path)
            except OSError as error:
                sys.exit(f"gpu: cannot write the results to {path}: {error.strerror}")

    def summary(self, stages: list[str]) -> str:
        lines = ["", "A rehearsal on the CPU: nothing ran on a GPU."] if self.rehearsal else [""]
        for name in stages:
            lines.append(f"{name}: {self.status(name)}")
            if self.status(name) == "skipped":
                lines[-1] += f", since {self.stages[name]['reason']}"
            elif stage := self.stages.get(name):
                counts = Counter(job["status"] for job in stage["jobs"].values())
                jobs = "".join(f", {count} {status}" for status, count in sorted(counts.items()))
                lines[-1] += f" ({sum(stage['seconds']):.0f} s{jobs})"
                for title, job in sorted(stage["jobs"].items()):
                    lines += [f"  {title}: {note}" for note in notes_of(job)]
        if self.is_finished("build") and not self.has_build():
            lines.append("Nothing could be built. Mend that, and run ./run gpu again.")
        elif not all(map(self.is_finished, stages)):
            lines.append("Run ./run gpu again, with the same flags, to go on.")
        return "\n".join([*lines, f"The results are in {self.paths[-1]}"])


def notes_of(job: Record) -> list[str]:
    notes = [f"FAILED, {job['cause']}"] if job["status"] == "failed" else []
    notes += job.get("messages", [])
    if job["status"] == "skipped":
        notes.append("skipped, since " + job["notes"][0].partition(": ")[2])
    if times := [f"{row['system']} {row['median_us']:.0f}" for row in job.get("results", [])]:
        notes.append("microseconds a step: " + ", ".join(times))
    if floor := job.get("floor"):
        notes.append("with capture {speed_up:.2f}x {over}; the floor is {wanted}x".format(**floor))
    return notes

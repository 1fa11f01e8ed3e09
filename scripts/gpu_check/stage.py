"""A stage runs named jobs until its time is up, and records each one as it ends."""

import contextlib
import math
import os
import signal
import subprocess
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .machine import ROOT
from .results import Record, Results

SKIPPED = 77
HUNG = "it did not end in time"
KEPT_CHARACTERS = 30_000

stop_requested = threading.Event()


class OutOfTime(Exception):
    """The stage must end. The job that was running is not recorded, so the next command runs it."""


class NothingToRun(Exception):
    """The stage is skipped, for the reason that this holds."""


@dataclass
class Command:
    words: Sequence[str | Path]
    variables: Mapping[str, str] = field(default_factory=dict)
    folder: Path = ROOT
    seconds: float = math.inf
    """After that long it counts as hung, and fails."""


@dataclass
class Outcome:
    status: int | None
    """None if it hung."""
    stdout: str
    stderr: str
    seconds: float

    def record(self, kept_characters: int = KEPT_CHARACTERS) -> Record:
        output = self.stdout + self.stderr
        record: Record = {"status": "passed", "seconds": round(self.seconds, 1)}
        if notes := [line for line in output.splitlines() if line.startswith("skipped")]:
            record["notes"] = list(dict.fromkeys(notes))
        if self.status == SKIPPED and notes:
            record["status"] = "skipped"
        elif self.status != 0:
            if len(output) > kept_characters:
                half = kept_characters // 2
                output = f"{output[:half]}\n[...]\n{output[-half:]}"
            cause = HUNG if self.status is None else f"status {self.status}"
            record |= {"status": "failed", "cause": cause, "output": output}
        return record


def end(process: subprocess.Popen[bytes]) -> None:
    """Ends the process and its group. Ninja needs the first signal to end its compilers."""
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(3)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


class Stage:
    def __init__(self, name: str, results: Results, seconds: float) -> None:
        self.name, self.results = name, results
        self.is_new = name not in results.stages
        self.entry = results.stages.setdefault(name, {"seconds": [], "jobs": {}})
        self.jobs: dict[str, Record] = self.entry["jobs"]
        self.start = time.monotonic()
        self.deadline = self.start + seconds
        self.lock = threading.Lock()

    def run(self, work: Callable[["Stage"], None]) -> None:
        self.entry["status"] = "unfinished"
        self.results.save()
        print(f"gpu: {self.name}, for at most {self.deadline - self.start:.0f} s", flush=True)
        try:
            work(self)
            statuses = {job["status"] for job in self.jobs.values()}
            self.entry["status"] = "passed" if statuses - {"skipped"} == {"passed"} else "failed"
        except OutOfTime:
            pass  # It stays unfinished.
        except NothingToRun as reason:
            self.entry |= {"status": "skipped", "reason": str(reason)}
        except Exception as error:  # The later stages can still tell something.
            self.add_failure("the stage itself", repr(error), traceback.format_exc())
            self.entry["status"] = "failed"
        self.entry["seconds"].append(round(time.monotonic() - self.start))
        self.results.save()

    def add(self, name: str, record: Record) -> None:
        with self.lock:
            self.jobs[name] = record
            self.results.save()
            print(f"gpu: {name} {record['status']}", flush=True)

    def add_failure(self, name: str, cause: str, output: str = "") -> None:
        self.add(name, {"status": "failed", "cause": cause, "output": output})

    def run_job(self, name: str, command: Command) -> bool:
        """Runs it, unless an earlier command has. Returns whether it did not fail."""
        if name not in self.jobs:
            self.add(name, self.execute(command).record())
        return bool(self.jobs[name]["status"] != "failed")

    def require_time(self) -> None:
        if stop_requested.is_set() or time.monotonic() >= self.deadline:
            raise OutOfTime

    def execute(self, command: Command) -> Outcome:
        self.require_time()
        start = time.monotonic()
        with (
            tempfile.TemporaryFile("w+", errors="replace") as stdout,
            tempfile.TemporaryFile("w+", errors="replace") as stderr,
        ):
            try:
                process = subprocess.Popen(
                    command.words,
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=command.folder,
                    env={**os.environ, **command.variables},
                    start_new_session=True,
                )
            except OSError as error:
                return Outcome(127, "", str(error), 0)
            try:
                while (status := process.poll()) is None:
                    if time.monotonic() - start > command.seconds:
                        break
                    self.require_time()
                    time.sleep(0.05)
            finally:
                end(process)
            stdout.seek(0)
            stderr.seek(0)
            return Outcome(status, stdout.read(), stderr.read(), time.monotonic() - start)

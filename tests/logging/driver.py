"""Steers driver.cpp, and reads what it leaves."""

import json
import math
import os
import subprocess
import tempfile
import time
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

BUILD = Path(os.environ["FIRESTEEL_BUILD_DIR"])


def environment(**variables):
    """This process's, without what could send a request to a server that is not the test's own."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("MLFLOW_") and not name.lower().endswith("_proxy")
    }
    return {**kept, "MLFLOW_DISABLE_TELEMETRY": "true", **variables}


def encoded(value):
    if isinstance(value, float) and not math.isfinite(value):
        return {"real": str(value)}
    if isinstance(value, dict):
        return {name: encoded(item) for name, item in value.items()}
    if hasattr(value, "shape"):
        return {"shape": value.shape, "values": value.flatten().tolist()}
    return str(value) if isinstance(value, Path) else value


class Trainer:
    """Each method that is not defined here is a command of the driver."""

    def __init__(self, variables=None, **settings):
        self._errors = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._process = subprocess.Popen(
            [BUILD / "tests/bin/log_driver", json.dumps(encoded(settings))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            env=environment(**(variables or {})),
        )

    def __getattr__(self, command):
        def call(*arguments):
            line = json.dumps([command, *map(encoded, arguments)])
            print(line, file=self._process.stdin, flush=True)
            reply = self._process.stdout.readline()
            assert reply, self.warnings()
            return json.loads(reply)

        return call

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        if error:
            self.kill()
        elif self._process.returncode is None:
            self._process.stdin.close()
            assert self._process.wait() == 0, self.warnings()

    def kill(self):
        self._process.kill()
        self._process.wait()

    def warnings(self):
        self._errors.seek(0)
        return self._errors.read()


def read_events(folder):
    # With no purging, so that a step that was written twice shows twice.
    keep_all = {"scalars": 0, "histograms": 0}
    return EventAccumulator(str(folder), keep_all, purge_orphaned_data=False).Reload()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)

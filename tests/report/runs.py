"""Writes logs in the documented format, and runs `firesteel report` on them."""

import json
import math
import os
import subprocess
from pathlib import Path

BUILD = Path(os.environ["FIRESTEEL_BUILD_DIR"])
FIRESTEEL = BUILD / "bin/firesteel"
HEADER = "step,epoch,time,name,value\n"


def line(step, time=None, **sections):
    time = step if time is None else time
    return json.dumps({"version": 1, "step": step, "time": time, **sections}) + "\n"


def logged(value):
    return value if math.isfinite(value) else json.dumps(value)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def write_run(path, curves=None, parameters=None, goals=None):
    """`path` is a folder or a .jsonl file. Each curve's values get the steps 1, 2 and so on."""
    curves = {"loss": [1]} if curves is None else curves
    lines = [line(0, status="running", run="0" * 32), line(0, parameters=parameters or {})]
    steps = max(map(len, curves.values()), default=0)
    for i in range(steps):
        scalars = {name: logged(values[i]) for name, values in curves.items() if i < len(values)}
        lines.append(line(i + 1, scalars=scalars, **({"goals": goals} if goals else {})))
    lines.append(line(steps, status="finished", run="0" * 32))
    write(path if path.suffix == ".jsonl" else path / "report.jsonl", "".join(lines))


def train_sweep(folder, rates, widths, seeds):
    command = [BUILD / "tests/bin/report_sweep", folder, rates, widths, str(seeds)]
    subprocess.run(command, check=True)


def report(*arguments, cwd, **options):
    command = [FIRESTEEL, "report", *arguments]
    return subprocess.run(
        command, cwd=cwd, capture_output=True, encoding="utf-8", timeout=600, **options
    )


def ranking(*arguments, cwd, **options):
    done = report(*arguments, "--json", cwd=cwd, **options)
    assert done.returncode == 0, done.stderr
    document = json.loads(done.stdout)
    assert done.stderr.splitlines() == [f"firesteel: warning: {n}" for n in document["left_out"]]
    return document


def column(document, key="name"):
    return [run[key] for run in document["runs"]]

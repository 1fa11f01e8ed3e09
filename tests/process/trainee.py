"""Runs trainee.cpp, and reads what it leaves with Python's readers."""

import contextlib
import csv
import json
import os
import subprocess
from pathlib import Path

from safetensors.numpy import load_file

BUILD = Path(os.environ["FIRESTEEL_BUILD_DIR"])
FIRESTEEL = BUILD / "bin/firesteel"
TRAINEE = BUILD / "tests/bin/process_trainee"
ITERATIONS = 24


def train(folder, *words, status=0, shell="", stderr=subprocess.PIPE, **variables):
    """`shell` is what a shell gets after the command, such as a redirection."""
    # A child lacks the threads whose stacks point to their memory, and glibc leaks a locale's name.
    if any("child" in word or word in ("daemon", "system-locale") for word in words):
        variables["ASAN_OPTIONS"] = "detect_leaks=0"
    done = subprocess.run(
        ["sh", "-c", f'exec "$@" {shell}', "sh", TRAINEE, folder, *words],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdin=subprocess.DEVNULL,
        stderr=stderr,
        timeout=300,
    )
    assert done.returncode == status, done.stderr
    return (done.stderr or b"").decode()


@contextlib.contextmanager
def waiting(folder, *words):
    """A trainee at its `pause` or `linger`. It and its helper go on when the block ends."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([TRAINEE, folder, *words], **pipes) as process:
        assert process.stdout.readline() in (b"paused\n", b"finished\n")
        yield process


def result_in(folder):
    """All that does not depend on the clock. Fails if a file is not whole."""
    files = {
        path.name: {name: array.tobytes() for name, array in load_file(path).items()}
        for path in folder.glob("*.safetensors")
    }
    assert len(files) > ITERATIONS // 2
    with open(folder / "metrics.csv", newline="") as table:
        rows = list(csv.DictReader(table, strict=True))
    assert all(len(row) == 5 and float(row["time"]) > 0 for row in rows)
    losses = [(int(row["step"]), float(row["value"])) for row in rows if row["name"] == "loss"]
    assert len(losses) >= ITERATIONS // 2
    assert all(map(json.loads, (folder / "report.jsonl").read_text().splitlines()))
    assert (folder / "report.html").read_text().rstrip().endswith("</html>")
    assert (folder / ".firesteel-lock").read_bytes() == b""
    assert not list(folder.glob(".*partial"))
    return {"names": sorted(files), "weights": files["weights.safetensors"], "losses": losses}

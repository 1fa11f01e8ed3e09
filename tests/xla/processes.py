"""Runs the programs of a build."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

BUILD = Path(os.environ["FIRESTEEL_BUILD_DIR"])
FIRESTEEL = BUILD / "bin/firesteel"
DEMO = BUILD / "bin/fashion_mnist"
SCENARIOS = BUILD / "tests/bin/xla_scenarios"
FAKE_TPU = BUILD / "lib/fake_tpu.so"

needs_libtpu = pytest.mark.skipif(
    not os.environ.get("TPU_LIBRARY_PATH"),
    reason="libtpu is missing: set TPU_LIBRARY_PATH to the path of a libtpu.so",
)

needs_gpu_compiler = pytest.mark.skipif(
    not os.environ.get("FIRESTEEL_XLA_CUDA_PLUGIN"),
    reason="XLA's CUDA plugin is missing: set FIRESTEEL_XLA_CUDA_PLUGIN to its path",
)


def run(*command, status=0, **variables):
    """A variable that is None is unset. The result also has the process's XLA `report`."""
    with tempfile.NamedTemporaryFile("r") as report:
        wanted = os.environ | {"FIRESTEEL_XLA_REPORT": report.name} | variables
        environment = {name: str(value) for name, value in wanted.items() if value is not None}
        done = subprocess.run(
            list(map(str, command)), env=environment, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        done.report = json.load(report)
    return done

"""The real launchers of MPI: those of scripts/environments, and Debian's if installed."""

import shutil
from pathlib import Path

import pytest

DEPS = Path(__file__).parents[2] / ".deps"
OPEN_MPI_OPTIONS = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
MPI = {
    "mpich": [DEPS / "mpich/bin/mpiexec"],
    "openmpi": [DEPS / "openmpi/bin/mpirun", *OPEN_MPI_OPTIONS],
    "debian-mpich-full": ["mpiexec.mpich"],
    "debian-openmpi-full": ["mpirun.openmpi", *OPEN_MPI_OPTIONS],
}


def mpirun(name):
    if not shutil.which(MPI[name][0]):
        pytest.skip(f"{MPI[name][0]} is not installed")
    return MPI[name]

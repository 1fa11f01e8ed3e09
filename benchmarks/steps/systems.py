"""The systems of the benchmark, each of which runs in a process of its own."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from worker import Worker

HERE = Path(__file__).resolve().parent
DEPS = HERE.parents[1] / ".deps"
THREADS = 2


class System(NamedTuple):
    environment: str | None = None
    """The one of scripts/environments that its script needs. None for bench_steps."""
    script: str = "ignite_peer.py"
    on_cuda: bool = True


SYSTEMS = {
    "firesteel": System(),
    "firesteel-tuned": System(),
    "firesteel-xla": System(on_cuda=False),
    "libtorch": System(),
    "ignite": System("python"),
    "ignite-tuned": System("python"),
    "ignite-compile": System("python"),
    "torch-xla": System("torch-xla", on_cuda=False),
    "jax": System("jax", "jax_peer.py", on_cuda=False),
}


def environment_to_install(system: str) -> str | None:
    environment = SYSTEMS[system].environment
    return None if environment == "python" and os.environ.get("FIRESTEEL_PYTHON") else environment


def program_of(system: str) -> list[str | Path]:
    if SYSTEMS[system].environment is None:
        return [Path(os.environ["FIRESTEEL_BUILD_DIR"], "bin/bench_steps")]
    environment = environment_to_install(system)
    python = DEPS / environment / "bin/python" if environment else os.environ["FIRESTEEL_PYTHON"]
    return [python, HERE / SYSTEMS[system].script]


def is_installed(system: str) -> bool:
    return shutil.which(program_of(system)[0]) is not None


def start(system: str, workload: str, device: str, stack: ExitStack, timeout: float) -> Worker:
    build = Path(os.environ["FIRESTEEL_BUILD_DIR"])
    settings = {
        "OMP_NUM_THREADS": str(THREADS),
        "PJRT_DEVICE": "CPU",
        "FIRESTEEL_XLA_CACHE": "off",  # The peers compile in every process too.
        "CPU_NUM_DEVICES": "1",  # As the peers have by default.
        "JAX_PLATFORMS": "cpu",
        "TPU_SKIP_MDS_QUERY": "1",
        "FIRESTEEL_QUIET": "1",
        "TORCHINDUCTOR_CACHE_DIR": str(build / "inductor"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        # A peer starts as fast as it can: with its modules compiled, outside the checkout.
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(build / "pycache"),
    }
    if system == "torch-xla":  # Its wheel does not find the environment's libpython.
        settings["LD_LIBRARY_PATH"] = str(DEPS / "torch-xla/lib")
    command = [*program_of(system), system, workload, device]
    return Worker(system, command, settings, stack, timeout)

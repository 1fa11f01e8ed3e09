"""The systems of the benchmark, each of which runs in a process of its own."""

import math
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
DEPS = HERE.parents[1] / ".deps"
THREADS = 2
ROUND_SECONDS = 0.3
# OpenMP's threads spin for a while after their work, on the cores that the next system needs.
PAUSE_SECONDS = 0.25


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


def program_of(system: System, build: Path) -> list[str | Path]:
    if system.environment is None:
        return [build / "bin/bench_steps"]
    python: str | Path = DEPS / system.environment / "bin/python"
    if system.environment == "python":
        python = os.environ.get("FIRESTEEL_PYTHON", python)
    return [python, HERE / system.script]


class Worker:
    """One system on one workload, warmed up."""

    def __init__(self, system: str, workload: str, device: str, stack: ExitStack) -> None:
        build = Path(os.environ["FIRESTEEL_BUILD_DIR"])
        settings = {
            "OMP_NUM_THREADS": str(THREADS),
            "PJRT_DEVICE": "CPU",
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
        self.system = system
        time.sleep(PAUSE_SECONDS)
        start = time.perf_counter()
        self.process = stack.enter_context(
            subprocess.Popen(
                [*program_of(SYSTEMS[system], build), system, workload, device],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env=os.environ | settings,
            )
        )
        self.seconds_each(1)
        self.startup_seconds = time.perf_counter() - start
        self.steps = 1

    def warm_up(self) -> None:
        self.seconds_each(4)
        self.steps = 3
        for _ in range(2):
            self.steps = max(3, round(ROUND_SECONDS / self.seconds_each(self.steps)))

    def take_turn(self) -> float:
        """The microseconds of a step."""
        time.sleep(PAUSE_SECONDS)
        return 1e6 * self.seconds_each(self.steps)

    def seconds_each(self, steps: int) -> float:
        assert self.process.stdin and self.process.stdout
        print(steps, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"bench: {self.system} ended with status {self.process.wait()}")
        seconds, loss = map(float, answer.split())
        if not math.isfinite(loss):
            sys.exit(f"bench: {self.system} reached a loss of {loss}")
        return seconds / steps

    def peak_bytes(self) -> int:
        """The most memory that the process has had resident."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])

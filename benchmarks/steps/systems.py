"""The systems of the benchmark, each of which runs in a process of its own."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from worker import StoppingWorker, Worker, WorkerFailed

HERE = Path(__file__).resolve().parent
DEPS = HERE.parents[1] / ".deps"
THREADS = 2
EIGHT = ["tiny", "mlp", "cnn", "gpt", "ppo", "tower", "mobile", "llama"]
FURTHER = ["recurrent", "penalty", "unet", "encoder"]


class System(NamedTuple):
    environment: str | None = None
    """The one of scripts/environments that it needs."""
    script: str | None = None
    """None for bench_steps."""
    on_cuda: bool = True
    lacks: Sequence[str] = ()
    """The workloads that it does not run."""


SYSTEMS = {
    "firesteel": System(),
    "firesteel-tuned": System(),
    # Neither torch.export nor torch.compile takes a double backward.
    "firesteel-exported": System("python", lacks=["penalty"]),
    "firesteel-xla": System(on_cuda=False, lacks=FURTHER),
    "libtorch": System(),
    "ignite": System("python", "ignite_peer.py"),
    "ignite-tuned": System("python", "ignite_peer.py"),
    "ignite-compile": System("python", "ignite_peer.py", lacks=["penalty"]),
    "torch-xla": System("torch-xla", "ignite_peer.py", on_cuda=False, lacks=FURTHER),
    "jax": System("jax", "jax_peer.py", on_cuda=False, lacks=FURTHER),
}


def in_build(name: str) -> Path:
    return Path(os.environ["FIRESTEEL_BUILD_DIR"], name)


def environment_to_install(system: str) -> str | None:
    environment = SYSTEMS[system].environment
    return None if environment == "python" and os.environ.get("FIRESTEEL_PYTHON") else environment


def python_of(system: str) -> str | Path:
    environment = environment_to_install(system)
    return DEPS / environment / "bin/python" if environment else os.environ["FIRESTEEL_PYTHON"]


def program_of(system: str) -> list[str | Path]:
    script = SYSTEMS[system].script
    return [python_of(system), HERE / script] if script else [in_build("bin/bench_steps")]


def is_installed(system: str) -> bool:
    needed = python_of(system) if SYSTEMS[system].environment else program_of(system)[0]
    return shutil.which(needed) is not None


def settings_of(system: str) -> dict[str, str]:
    settings = {
        "OMP_NUM_THREADS": str(THREADS),
        "PJRT_DEVICE": "CPU",
        "FIRESTEEL_XLA_CACHE": "off",  # The peers compile in every process too.
        "CPU_NUM_DEVICES": "1",  # As the peers have by default.
        "JAX_PLATFORMS": "cpu",
        "TPU_SKIP_MDS_QUERY": "1",
        "FIRESTEEL_QUIET": "1",
        "TORCHINDUCTOR_CACHE_DIR": str(in_build("inductor")),
        # One on the CPU, where the benchmark has two cores.
        "TORCHINDUCTOR_COMPILE_THREADS": str(max(1, len(os.sched_getaffinity(0)) // 2)),
        # A peer starts as fast as it can: with its modules compiled, outside the checkout.
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(in_build("pycache")),
    }
    if system == "torch-xla":  # Its wheel does not find the environment's libpython.
        settings["LD_LIBRARY_PATH"] = str(DEPS / "torch-xla/lib")
    return settings


def output_of(system: str, command: Sequence[str | Path], timeout: float) -> str:
    variables = os.environ | settings_of(system)
    try:
        return subprocess.check_output(command, env=variables, text=True, timeout=timeout)
    except subprocess.SubprocessError as error:
        raise WorkerFailed(f"{system}: {error}") from None


def export_models(workloads: list[str], timeout: float) -> None:
    """Writes the files that `firesteel-exported` trains."""
    system, folder = "firesteel-exported", in_build("exported_workloads")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    names = [name for name in workloads if name not in SYSTEMS[system].lacks]
    output_of(system, [python_of(system), HERE / "export.py", folder, *names], timeout)


def count_flops(workload: str, timeout: float) -> int:
    return int(output_of("firesteel", [*program_of("firesteel"), "flops", workload], timeout))


def measure_peak(turns: int, timeout: float) -> float:
    """The processor's GFLOP/s on the benchmark's threads, in the best of the turns."""
    with ExitStack() as stack:
        worker = StoppingWorker("the peak", [*program_of("firesteel"), "peak"], {}, stack, timeout)
        return THREADS / float(min(worker.seconds_each(10) for _ in range(turns)))


def start(system: str, workload: str, device: str, stack: ExitStack, timeout: float) -> Worker:
    command = [*program_of(system), system, workload, device]
    if system == "firesteel-exported":
        command.append(in_build(f"exported_workloads/{workload}.pt2"))
    return StoppingWorker(system, command, settings_of(system), stack, timeout)

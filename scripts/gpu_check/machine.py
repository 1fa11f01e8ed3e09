"""Describes the machine. Run as a program, it prints the description."""

import json
import os
import platform
import subprocess
import sys
from importlib import metadata, util
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/gpu"
# What the CUDA suites that are written in Python import.
TEST_MODULES = "numpy", "PIL", "pytest", "safetensors"
XLA_PLUGIN = "jax_plugins/xla_cuda13/xla_cuda_plugin.so"


def describe_machine() -> dict[str, Any]:
    """Asks in another process, so that this one holds nothing on the GPU."""
    done = subprocess.run([sys.executable, __file__], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        cause = (done.stderr.splitlines() or [f"status {done.returncode}"])[-1]
        sys.exit(f"gpu: {sys.executable} cannot use torch ({cause}); set FIRESTEEL_PYTHON")
    description: dict[str, Any] = json.loads(done.stdout)
    return description


def path_with_ignite() -> str:
    """A value for PYTHONPATH."""
    return os.pathsep.join(filter(None, [str(ROOT / ".deps/ignite"), os.environ.get("PYTHONPATH")]))


def find_xla_plugin() -> str | None:
    """XLA's CUDA plugin: the one that is named, or else this Python's."""
    candidates = [Path(folder, XLA_PLUGIN) for folder in sys.path]
    named = os.environ.get("FIRESTEEL_XLA_CUDA_PLUGIN")
    return named or next((str(path) for path in candidates if path.is_file()), None)


def main() -> None:
    import torch

    gpus = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    packages = {each.name: each.version for each in metadata.distributions()}
    description = {
        "gpus": [torch.cuda.get_device_name(index) for index in gpus],
        "cores": len(os.sched_getaffinity(0)),
        "system": platform.platform(),
        "python": platform.python_version(),
        "torch": torch.__version__,
        "torch_folder": torch.__path__[0],
        "cuda_packages": {
            name: packages[name]
            for name in sorted(filter(None, packages))
            if name.startswith(("nvidia", "jax", "triton"))
        },
        "xla_plugin": find_xla_plugin(),
        "missing_test_modules": [name for name in TEST_MODULES if not util.find_spec(name)],
    }
    print(json.dumps(description))


if __name__ == "__main__":
    main()

"""The stages, and which of them a command has to run."""

import hashlib
import sys

from . import bench, build, suites, xla
from .machine import ROOT
from .results import Results

# Their limits, in seconds: each is under 9 minutes, and together they are under 28. torch.compile
# is slow to start, so its turn comes when all else is safe.
STAGES = {
    "build": (build.run, 420),
    "test": (suites.run, 300),
    "bench": (bench.run, 360),
    "xla": (xla.run, 270),
    "torch-compile": (bench.run_compiled, 300),
}
SOURCES = "benchmarks", "cli", "cmake", "examples", "firesteel", "tests"


def fingerprint(settings: object) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    files = [path for folder in SOURCES for path in (ROOT / folder).rglob("*")]
    for path in sorted([*ROOT.glob("CMake*"), *files]):
        if path.is_file() and path.suffix != ".pyc":
            digest.update(bytes(path.relative_to(ROOT)) + path.read_bytes())
    return digest.hexdigest()


def stages_to_run(results: Results, chosen: str | None) -> list[str]:
    """Also forgets what these stages are to do again."""
    if results.is_finished("build") and not results.has_build():
        results.stages.clear()
    if chosen is None:
        if all(map(results.is_finished, STAGES)):
            results.stages.clear()
        return [name for name in STAGES if not results.is_finished(name)]
    if chosen != "build" and not results.is_finished("build"):
        sys.exit(f"gpu: {chosen} needs a finished build of these sources; run ./run gpu build")
    if results.is_finished(chosen):
        for name in STAGES if chosen == "build" else [chosen]:
            results.stages.pop(name, None)
    return [chosen]

"""Runs clang-tidy on every source file of a build, in batches.

clang-tidy spends most of its time on LibTorch's headers, so the files of one folder and target are
read as one translation unit. A batch that passed is not read again until a file that it could
include has changed.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT_INCLUDE = re.compile(
    r'^#include ["<]((?:firesteel|tests|cli|examples|benchmarks)/.+)[">]', re.M
)
UNITY_INCLUDE = re.compile(r'^#include "(.+)"', re.M)


@dataclass
class Batch:
    flags: tuple[str, ...]
    sources: list[Path]


def read_batches(build: Path) -> list[Batch]:
    groups: dict[tuple[Path, str, tuple[str, ...]], list[Path]] = defaultdict(list)
    seen: set[Path] = set()
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags = tuple(words[: words.index("-o")])
        target = entry["output"].partition(".dir/")[0]
        sources = [Path(entry["file"])]
        if sources[0].parent.name == "Unity":
            sources = [Path(name) for name in UNITY_INCLUDE.findall(sources[0].read_text())]
        for source in sources:
            if source not in seen and not source.is_relative_to(build):
                seen.add(source)
                groups[source.parent, target, flags].append(source)
    return [Batch(flags, sorted(sources)) for (_, _, flags), sources in groups.items()]


def build_precompiled_headers(batches: list[Batch], build: Path) -> None:
    """Builds every precompiled header that a batch's flags name, and nothing else."""
    named = {build / flag for batch in batches for flag in batch.flags if flag.endswith(".pch")}
    targets = sorted(str(header.relative_to(build)) for header in named)
    if targets:
        subprocess.run(["cmake", "--build", str(build), "--target", *targets], check=True)


def fingerprint(batch: Batch) -> str:
    seen: set[Path] = set()
    waiting = [ROOT / ".clang-tidy", ROOT / "scripts/environments/lint.txt", *batch.sources]
    roots = [Path(flag[2:]) for flag in batch.flags if flag.startswith("-I")]
    digest = hashlib.sha256(repr(batch.flags).encode())
    while waiting:
        path = waiting.pop()
        if path not in seen and path.exists():
            seen.add(path)
            text = path.read_text()
            digest.update(text.encode())
            waiting += [root / name for name in PROJECT_INCLUDE.findall(text) for root in roots]
    return digest.hexdigest()


def check(batch: Batch, folder: Path, clang_tidy: str) -> bool:
    unit = folder / f"{fingerprint(batch)}.cpp"
    passed = unit.with_suffix(".passed")
    if passed.exists():
        return True
    unit.write_text("".join(f'#include "{source}"\n' for source in batch.sources))
    compiler, *flags = batch.flags
    # The compiler's own settings name its sysroot; clang-tidy lives elsewhere and would miss them.
    toolchain = Path(compiler).parent.parent
    flags += [f"--config={path}" for path in toolchain.glob("bin/*-clang++.cfg")]
    flags += [f"-resource-dir={path}" for path in toolchain.glob("lib/clang/*")]
    flags += [f"--gcc-toolchain={toolchain}", "-Wno-unused-command-line-argument"]
    command = [clang_tidy, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(unit), "--"]
    result = subprocess.run(command + flags, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        passed.touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("folders", type=Path, nargs="*", help="check only these folders")
    parser.add_argument("--clang-tidy", default="clang-tidy")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    folders = [folder.resolve() for folder in arguments.folders] or [ROOT]
    batches = [
        batch
        for batch in read_batches(build)
        if any(batch.sources[0].is_relative_to(folder) for folder in folders)
    ]
    build_precompiled_headers(batches, build)
    batches.sort(key=lambda batch: -len(batch.sources))
    (build / "tidy").mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(
            pool.map(lambda batch: check(batch, build / "tidy", arguments.clang_tidy), batches)
        )
    print(f"clang-tidy: {sum(results)} of {len(batches)} batches are clean")
    return 0 if batches and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

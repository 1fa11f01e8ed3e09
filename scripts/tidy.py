"""Runs clang-tidy on every source file of a build, in batches.

clang-tidy spends most of its time on LibTorch's headers, so the files of one folder and target are
read as one translation unit, and the precompiled headers are made again without their functions'
bodies. A batch that passed is not read again until a file that it could include has changed.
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


def read_batches(commands: list[dict[str, str]], build: Path) -> list[Batch]:
    groups: dict[tuple[Path, str, tuple[str, ...]], list[Path]] = defaultdict(list)
    seen: set[Path] = set()
    for entry in commands:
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


def outline_header(entry: dict[str, str], folder: Path) -> str:
    """Precompiles an entry's header without the bodies of its functions, and returns that file."""
    header = Path(entry["output"]).with_suffix("")
    digest = hashlib.sha256(entry["command"].encode() + header.read_bytes())
    for name in ("toolchain", "libraries", "gtest"):
        digest.update((ROOT / f"scripts/environments/{name}.txt").read_bytes())
    outline = folder / f"{digest.hexdigest()}.pch"
    if not outline.exists():
        folder.mkdir(exist_ok=True)
        words = shlex.split(entry["command"])
        words[words.index("-o") + 1] = str(outline)
        subprocess.run([*words, "-w", "-Xclang", "-skip-function-bodies"], check=True)
    return str(outline)


def fingerprint(batch: Batch) -> str:
    seen: set[Path] = set()
    settings = [".clang-tidy", "scripts/environments/lint.txt", "scripts/tidy.py"]
    waiting = [*(ROOT / name for name in settings), *batch.sources]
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


def check(batch: Batch, unit: Path, outlines: dict[str, str], clang_tidy: str) -> bool:
    unit.write_text("".join(f'#include "{source}"\n' for source in batch.sources))
    compiler, *flags = (outlines.get(flag, flag) for flag in batch.flags)
    # The compiler's own settings name its sysroot; clang-tidy lives elsewhere and would miss them.
    toolchain = Path(compiler).parent.parent
    flags += [f"--config={path}" for path in toolchain.glob("bin/*-clang++.cfg")]
    flags += [f"-resource-dir={path}" for path in toolchain.glob("lib/clang/*")]
    # Warnings are left to the compiler, which sees the bodies that use a name.
    flags += [f"--gcc-toolchain={toolchain}", "-w"]
    command = [clang_tidy, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(unit), "--"]
    result = subprocess.run(command + flags, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        unit.with_suffix(".passed").touch()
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
    commands = json.loads((build / "compile_commands.json").read_text())
    batches = [
        batch
        for batch in read_batches(commands, build)
        if any(batch.sources[0].is_relative_to(folder) for folder in folders)
    ]
    (build / "tidy").mkdir(exist_ok=True)
    units = {build / "tidy" / f"{fingerprint(batch)}.cpp": batch for batch in batches}
    waiting = [unit for unit in units if not unit.with_suffix(".passed").exists()]
    waiting.sort(key=lambda unit: -len(units[unit].sources))
    named = {flag for unit in waiting for flag in units[unit].flags}
    headers = {entry["output"]: entry for entry in commands if entry["output"] in named}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        made = pool.map(lambda entry: outline_header(entry, build / "outlines"), headers.values())
        outlines = dict(zip(headers, made, strict=True))
        results = pool.map(lambda u: check(units[u], u, outlines, arguments.clang_tidy), waiting)
        failures = list(results).count(False)
    print(f"clang-tidy: {len(units) - failures} of {len(units)} batches are clean")
    return 0 if units and not failures else 1


if __name__ == "__main__":
    sys.exit(main())

"""Creates a conda-forge environment with py-rattler."""

import argparse
import asyncio
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from rattler import Gateway, VirtualPackage, install, solve

HEADERS = "headers:"


def as_match_spec(spec: str) -> str:
    """rattler wants `name=version=build` written with spaces."""
    name, *rest = spec.split("=")
    return " ".join([name, f"{rest[0]}.*", *rest[1:]]) if rest else name


async def create(channel: str, prefix: Path, cache: Path, specs: list[str]) -> None:
    """Of a spec that starts with `headers:`, only the package's own headers are installed."""
    gateway = Gateway(cache_dir=cache / "repodata")

    async def records_of(wanted: list[str]) -> Any:
        return await solve(
            [channel],
            [as_match_spec(spec) for spec in wanted],
            gateway=gateway,
            virtual_packages=VirtualPackage.detect(),
        )

    headers = [spec.removeprefix(HEADERS) for spec in specs if spec.startswith(HEADERS)]
    records = await records_of([spec for spec in specs if not spec.startswith(HEADERS)])
    await install(records, target_prefix=prefix, cache_dir=cache, show_progress=False)
    if headers:
        names = {spec.split("=")[0] for spec in headers}
        records = [r for r in await records_of(headers) if r.name.normalized in names]
        await install(records, target_prefix=cache / "whole", cache_dir=cache, show_progress=False)
        shutil.copytree(cache / "whole/include", prefix / "include", dirs_exist_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channel", required=True)
    parser.add_argument("--prefix", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("specs", nargs="+")
    arguments = parser.parse_args()
    status = 0
    try:
        asyncio.run(create(arguments.channel, arguments.prefix, arguments.cache, arguments.specs))
    except Exception as error:
        print(*str(error).split(), file=sys.stderr, flush=True)  # ./run quotes the last line.
        status = 1
    # rattler's threads can still hold Python objects, and then crash the interpreter's shutdown.
    os._exit(status)


if __name__ == "__main__":
    main()

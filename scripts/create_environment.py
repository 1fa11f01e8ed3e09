"""Creates a conda-forge environment with py-rattler, on a machine that has no conda client."""

import argparse
import asyncio
import os
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


def as_match_spec(spec: str) -> str:
    """rattler wants `name=version=build` written with spaces."""
    name, *rest = spec.split("=")
    return " ".join([name, f"{rest[0]}.*", *rest[1:]]) if rest else name


async def create(prefix: Path, cache: Path, specs: list[str]) -> None:
    records = await solve(
        ["conda-forge"],
        [as_match_spec(spec) for spec in specs],
        gateway=Gateway(cache_dir=cache / "repodata"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, target_prefix=prefix, cache_dir=cache, show_progress=os.isatty(2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("specs", nargs="+")
    arguments = parser.parse_args()
    asyncio.run(create(arguments.prefix, arguments.cache, arguments.specs))
    # rattler's threads can still hold Python objects, and then crash the interpreter's shutdown.
    os._exit(0)


if __name__ == "__main__":
    main()

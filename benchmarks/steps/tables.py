"""The benchmark's results as the Markdown tables of docs/measurements.md."""

from collections.abc import Callable
from typing import Any

Result = dict[str, Any]

RATIOS = [
    ("firesteel", "ignite"),
    ("firesteel-tuned", "ignite-tuned"),
    ("firesteel-xla", "torch-xla"),
    ("firesteel-xla", "jax"),
]


def table(title: str, columns: list[str], rows: dict[str, list[str]]) -> str:
    lines = [[title, *columns], *([name, *cells] for name, cells in rows.items())]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def format_tables(results: list[Result], engine: list[Result]) -> str:
    workloads = list(dict.fromkeys(row["workload"] for row in results))
    by_system: dict[str, dict[str, Result]] = {}
    for row in results:
        by_system.setdefault(row["system"], {})[row["workload"]] = row

    def of_each(title: str, cell: Callable[[Result], str]) -> str:
        rows = {
            f"`{system}`": [cell(row[name]) if name in row else "failed" for name in workloads]
            for system, row in by_system.items()
        }
        return table(title, workloads, rows)

    def ratio(mine: Result | None, theirs: Result | None) -> str:
        return f"{theirs['median_us'] / mine['median_us']:.2f}x" if mine and theirs else ""

    def megabytes(row: Result) -> str:
        return f"{row['peak_bytes'] / 1e6:.0f}" if row["peak_bytes"] else ""

    ratios = {
        f"`{ours}` over `{peer}`": [
            ratio(by_system[ours].get(name), by_system[peer].get(name)) for name in workloads
        ]
        for ours, peer in RATIOS
        if ours in by_system and peer in by_system
    }
    times = "{median_us:.0f} ({min_us:.0f} to {max_us:.0f})"
    tables = [table("Speed-up", workloads, ratios)] if ratios else []
    if results:
        tables += [
            of_each("Microseconds a step", times.format_map),
            of_each("Seconds to the first step", "{startup_seconds:.2f}".format_map),
            of_each("Peak memory, MB", megabytes),
        ]
    if engine:
        rows = {f"`{row['system']}`": [f"{1e3 * row['median_us']:.0f}"] for row in engine}
        tables.append(table("Engine with one handler", ["Nanoseconds an iteration"], rows))
    return "\n\n".join(tables)

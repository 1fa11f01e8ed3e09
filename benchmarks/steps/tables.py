"""The benchmark's results as the Markdown tables of docs/measurements.md."""

from collections.abc import Callable
from statistics import geometric_mean
from typing import Any

from systems import EIGHT, FURTHER, SYSTEMS

Result = dict[str, Any]
BySystem = dict[str, dict[str, Result]]

# A system is compared with the fastest of its peers on each workload.
RATIOS = [
    ("firesteel", ["ignite"]),
    ("firesteel-tuned", ["ignite", "ignite-tuned", "ignite-compile"]),
    ("firesteel-exported", ["firesteel-tuned"]),
    ("firesteel-xla", ["torch-xla"]),
    ("firesteel-xla", ["jax"]),
]


def table(title: str, columns: list[str], rows: dict[str, list[str]]) -> str:
    lines = [[title, *columns], *([name, *cells] for name, cells in rows.items())]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def speed_ups(by_system: BySystem, workloads: list[str], whole: list[str]) -> str:
    """A row has a mean only if it has each workload of `whole`."""
    rows = {}
    for ours, peers in RATIOS:
        present = [peer for peer in peers if peer in by_system]
        ratios = {}
        for name in by_system.get(ours, {}).keys() & workloads:
            theirs = [by_system[p][name]["median_us"] for p in present if name in by_system[p]]
            if theirs:
                ratios[name] = min(theirs) / by_system[ours][name]["median_us"]
        if not ratios:
            continue
        if len(ratios) == len(whole):
            ratios["mean"] = geometric_mean(ratios.values())
        if len(present) == len(peers) > 1:
            peer = "Ignite's best"
        else:
            peer = " and ".join(f"`{name}`" for name in present)
        cells = [f"{ratios[name]:.2f}x" if name in ratios else "" for name in [*workloads, "mean"]]
        rows[f"`{ours}` over {peer}"] = cells
    return table("Speed-up", [*workloads, "geometric mean"], rows) if rows else ""


def tables_of(
    results: list[Result], whole: list[str], gflop: dict[str, float], peak: float | None
) -> list[str]:
    """The tables of one group of workloads."""
    workloads = [name for name in whole if any(row["workload"] == name for row in results)]
    if not workloads:
        return []
    by_system: BySystem = {}
    for row in results:
        if row["workload"] in whole:
            by_system.setdefault(row["system"], {})[row["workload"]] = row

    def rows_of(cell: Callable[[Result], str]) -> dict[str, list[str]]:
        def text(system: str, workload: str) -> str:
            if workload in by_system[system]:
                return cell(by_system[system][workload])
            return "" if workload in SYSTEMS[system].lacks else "failed"

        return {f"`{system}`": [text(system, name) for name in workloads] for system in by_system}

    def megabytes(row: Result) -> str:
        return f"{row['peak_bytes'] / 1e6:.0f}" if row["peak_bytes"] else ""

    tables = [speed_ups(by_system, workloads, whole)]
    if peak and gflop.keys() >= set(workloads):
        counts = {"GFLOP a step": [f"{gflop[name]:.3g}" for name in workloads]}
        shares = rows_of(
            lambda row: f"{1e6 * gflop[row['workload']] / row['median_us'] / peak:.0%}"
        )
        tables.append(table(f"Share of the peak, {peak:.0f} GFLOP/s", workloads, counts | shares))
    times = "{median_us:.0f} ({min_us:.0f} to {max_us:.0f})"
    return [
        *filter(None, tables),
        table("Microseconds a step", workloads, rows_of(times.format_map)),
        table("Seconds to the first step", workloads, rows_of("{startup_seconds:.2f}".format_map)),
        table("Peak memory, MB", workloads, rows_of(megabytes)),
    ]


def format_tables(
    results: list[Result], engine: list[Result], gflop: dict[str, float], peak: float | None
) -> str:
    tables = [*tables_of(results, EIGHT, gflop, peak), *tables_of(results, FURTHER, gflop, peak)]
    if engine:
        rows = {f"`{row['system']}`": [f"{1e3 * row['median_us']:.0f}"] for row in engine}
        tables.append(table("Engine with one handler", ["Nanoseconds an iteration"], rows))
    return "\n\n".join(tables)

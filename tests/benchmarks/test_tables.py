"""The figures of the benchmark's tables, from made-up times."""

from systems import EIGHT, FURTHER
from tables import format_tables


def rows_of(times, gflop=None, peak=None):
    """The cells of the first row of each name. `times` is by system and then by workload."""
    rest = {"min_us": 0, "max_us": 0, "startup_seconds": 0, "peak_bytes": None}
    results = [
        {"system": system, "workload": workload, "median_us": time, **rest}
        for system, row in times.items()
        for workload, time in row.items()
    ]
    lines = filter(None, format_tables(results, [], gflop or {}, peak).splitlines())
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    return {name: cells for name, *cells in reversed(rows)}


def test_the_tuned_step_is_compared_with_the_fastest_setting_of_each_workload():
    rows = rows_of(
        {
            "firesteel-tuned": dict.fromkeys(FURTHER, 10),
            "ignite": {"recurrent": 10, "penalty": 50, "unet": 90, "encoder": 90},
            "ignite-tuned": {"recurrent": 90, "penalty": 20, "unet": 90, "encoder": 20},
            "ignite-compile": {"recurrent": 90, "unet": 40, "encoder": 90},
        }
    )
    speed_ups = rows["`firesteel-tuned` over Ignite's best"]
    assert speed_ups == ["1.00x", "2.00x", "4.00x", "2.00x", "2.00x"]
    assert rows["`ignite-compile`"][1] == ""


def test_a_mean_needs_all_eight():
    ours = dict.fromkeys(EIGHT, 1)
    rows = rows_of({"firesteel": ours, "ignite": ours | {"tiny": 256}})
    assert rows["`firesteel` over `ignite`"][-1] == "2.00x"
    rows = rows_of({"firesteel": ours, "ignite": dict.fromkeys(EIGHT[1:], 3)})
    assert rows["`firesteel` over `ignite`"] == ["", *["3.00x"] * 7, ""]
    assert rows["`ignite`"][0] == "failed"


def test_the_share_of_the_peak():
    assert rows_of({"firesteel": {"gpt": 40_000}}, {"gpt": 6}, 200)["`firesteel`"] == ["75%"]

"""Compiles Firesteel's steps and JAX's for TPUs, and times Firesteel's recording at two depths."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEPTHS = 4, 40


def output_of(*command: str | Path) -> str:
    settings = {"JAX_PLATFORMS": "cpu", "TPU_SKIP_MDS_QUERY": "1", "FIRESTEEL_QUIET": "1"}
    return subprocess.check_output(command, env=os.environ | settings, text=True)


def compare_on_tpus(programs: Path, workload: str, slices: list[str]) -> None:
    bench = programs / "bench_xla"
    planner = programs / "firesteel", "plan", "--json", "--tpu", ",".join(slices)
    plans = json.loads(output_of(*planner, "--", bench, "train", workload))["plans"]
    script = ROOT / "benchmarks/steps/jax_program.py"
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(output_of(ROOT / ".deps/jax/bin/python", "-B", script, workload))
        file.flush()
        for name, plan in zip(slices, plans, strict=True):
            peer = json.loads(output_of(bench, "compile", name, file.name))
            pairs = (
                (plan["peak_bytes"] / 1e6, peer["bytes"] / 1e6),
                (plan["estimated_step_seconds"] * 1e6, peer["seconds"] * 1e6),
            )
            cells = [f"{ours:.1f} | {theirs:.1f} | {ours / theirs:.2f}x" for ours, theirs in pairs]
            print(f"| `{workload}` | {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tpu", default="v5e-1,v6e-1", help="slices, with commas")
    parser.add_argument("--workloads", default="cnn,gpt", help="with commas")
    arguments = parser.parse_args()
    programs = Path(os.environ["FIRESTEEL_BUILD_DIR"]) / "bin"

    print("| Workload | Slice | Peak, MB | JAX | Ratio | Estimate, µs | JAX | Ratio |")
    print("|---" * 8 + "|")
    for workload in arguments.workloads.split(","):
        compare_on_tpus(programs, workload, arguments.tpu.split(","))
    print("\n| Blocks | Recording, ms | For each block, µs |\n|---|---|---|")
    for blocks in DEPTHS:
        seconds = json.loads(output_of(programs / "bench_xla", "record", str(blocks)))["seconds"]
        print(f"| {blocks} | {1e3 * seconds:.2f} | {1e6 * seconds / blocks:.0f} |", flush=True)


if __name__ == "__main__":
    main()

"""Compiles Firesteel's steps and JAX's for accelerators, and times Firesteel's recording."""

import argparse
import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(os.environ["FIRESTEEL_BUILD_DIR"]) / "bin"
BENCH = PROGRAMS / "bench_xla"
JAX = ROOT / ".deps/jax/bin/python", "-B", ROOT / "benchmarks/steps/jax_program.py"
WORKLOADS = "tiny,mlp,cnn,gpt,ppo,tower,mobile,llama"
DEPTHS = 4, 40
SETTINGS = {
    "JAX_PLATFORMS": "cpu",
    "TPU_SKIP_MDS_QUERY": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "FIRESTEEL_QUIET": "1",
}


class TritonAbortError(RuntimeError):
    """XLA's GPU compiler ended its process, in the part that writes its own matrix products."""


def output_of(*command: str | Path, **variables: str) -> str:
    environment = os.environ | SETTINGS | variables
    done = subprocess.run(command, env=environment, text=True, capture_output=True)
    if done.returncode == -signal.SIGABRT and "triton" in done.stderr:
        raise TritonAbortError(done.stderr)
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} ended with status {done.returncode}:\n{done.stderr}")
    return done.stdout


def plan_of(flag: str, target: str, workload: str, precision: str) -> dict[str, Any]:
    planner = PROGRAMS / "firesteel", "plan", "--json", flag, target
    (plan,) = json.loads(output_of(*planner, "--", BENCH, "train", workload, precision))["plans"]
    return dict(plan)


def jax_on_gpu(gpu: str, workload: str, precision: str) -> dict[str, Any]:
    """JAX compiles its own step, with its own options, by the plugin and tools that `plan` uses."""
    plugin = Path(os.environ["FIRESTEEL_XLA_CUDA_PLUGIN"]).resolve()
    tools = plugin.parents[2] / "nvidia/cu13"
    usual = {"xla_gpu_cuda_data_dir": str(tools)} if (tools / "bin/ptxas").exists() else {}
    command = *JAX, workload, precision, "--gpu", output_of(BENCH, "describe", gpu), "--options"

    def compile_with(options: dict[str, Any]) -> dict[str, Any]:
        text = output_of(
            *command, json.dumps(options), PJRT_NAMES_AND_LIBRARY_PATHS=f"cuda:{plugin}"
        )
        return dict(json.loads(text))

    try:
        return compile_with(usual)
    except TritonAbortError:
        peer = compile_with(usual | {"xla_gpu_enable_triton_gemm": False})
        return peer | {"without_triton": True}


def cells(*pairs: tuple[float, float]) -> str:
    return " | ".join(f"{ours:.2f} | {theirs:.2f} | {ours / theirs:.2f}x" for ours, theirs in pairs)


def compare_on_gpu(gpu: str, workloads: list[str], precisions: list[str]) -> None:
    print(f"| Workload, on {gpu} | Precision | Peak, MB | JAX | Ratio | Compile, s | JAX | Ratio |")
    print("|---" * 8 + "|")
    footnote = ""
    for workload in workloads:
        for precision in precisions:
            plan = plan_of("--gpu", gpu, workload, precision)
            peer = jax_on_gpu(gpu, workload, precision)
            figures = cells(
                (plan["peak_bytes"] / 1e6, peer["peak_bytes"] / 1e6),
                (plan["compile_seconds"], peer["compile_seconds"]),
            )
            mark = " †" if "without_triton" in peer else ""
            print(f"| `{workload}`{mark} | {precision} | {figures} |", flush=True)
            if mark:
                footnote = "\n† JAX has xla_gpu_enable_triton_gemm off, or the compiler aborts.\n"
    print(footnote)


def compare_on_tpu(name: str, workloads: list[str], precisions: list[str]) -> None:
    print(
        f"| Workload, on {name} | Precision | Peak, MB | JAX | Ratio | Estimate, µs | JAX | Ratio |"
    )
    print("|---" * 8 + "|")
    for workload in workloads:
        for precision in precisions:
            plan = plan_of("--tpu", name, workload, precision)
            with tempfile.NamedTemporaryFile("w") as file:
                file.write(output_of(*JAX, workload, precision))
                file.flush()
                peer = json.loads(output_of(BENCH, "compile", name, file.name))
            figures = cells(
                (plan["peak_bytes"] / 1e6, peer["bytes"] / 1e6),
                (plan["estimated_step_seconds"] * 1e6, peer["seconds"] * 1e6),
            )
            print(f"| `{workload}` | {precision} | {figures} |", flush=True)
    print()


def time_recording() -> None:
    print("| Blocks | Recording, ms | For each block, µs |\n|---|---|---|")
    for blocks in DEPTHS:
        seconds = json.loads(output_of(BENCH, "record", str(blocks)))["seconds"]
        print(f"| {blocks} | {1e3 * seconds:.2f} | {1e6 * seconds / blocks:.0f} |", flush=True)


def main() -> None:
    def names(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(description=__doc__ + " Lists have commas.")
    parser.add_argument("--gpu", type=names, default=[], help="h100-1, unless --tpu is given")
    parser.add_argument("--tpu", type=names, default=[], help="slices, such as v5e-1")
    parser.add_argument("--workloads", type=names, default=WORKLOADS, help=f"of {WORKLOADS}")
    parser.add_argument("--precisions", type=names, default="float32,fastest,bf16")
    given = parser.parse_args()
    if unknown := set(given.workloads) - set(names(WORKLOADS)):
        parser.error(f"expected workloads of {WORKLOADS}, but got {','.join(sorted(unknown))}")
    if several := [name for name in given.gpu + given.tpu if not name.endswith("-1")]:
        parser.error(f"expected one device of each kind, as in h100-1, but got {several[0]}")
    for gpu in given.gpu or ([] if given.tpu else ["h100-1"]):
        compare_on_gpu(gpu, given.workloads, given.precisions)
    for name in given.tpu:
        compare_on_tpu(name, given.workloads, given.precisions)
    time_recording()


if __name__ == "__main__":
    main()

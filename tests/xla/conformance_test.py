"""PyTorch's operator database on the CPU plugin, and its programs on the real TPU compiler."""

import os
import random
import subprocess
import sys

from tests.xla.processes import SCENARIOS, needs_libtpu, run


def run_database(*flags, **variables):
    command = [sys.executable, "-B", "-m", "tests.xla.conformance", *flags]
    if sanitizer := os.environ.get("FIRESTEEL_TEST_PRELOAD"):
        variables |= {"LD_PRELOAD": sanitizer, "ASAN_OPTIONS": "detect_leaks=0"}
    subprocess.run(command, env=os.environ | variables, check=True)


def refused_by_tpu(folder, most=None):
    programs = sorted(folder.glob("*.mlir"))
    chosen = random.Random(0).sample(programs, min(most or len(programs), len(programs)))
    assert chosen
    print(f"compiling {len(chosen)} of {len(programs)} programs for v5e")
    return run(SCENARIOS, "compile_for_tpu", "v5e-1", *chosen).stdout


def dump_own_tests(folder):
    program = SCENARIOS.with_name("test_xla_operators")
    run(
        program,
        "--device=xla",
        "--gtest_filter=Random.*:TrainingOps.*:Models.*",
        FIRESTEEL_XLA_DUMP=folder,
    )


def test_sample():
    run_database("--share=0.08", "--samples=2")


@needs_libtpu
def test_sample_compiles_for_tpu(tmp_path):
    run_database("--share=0.03", "--samples=1", FIRESTEEL_XLA_DUMP=str(tmp_path))
    assert refused_by_tpu(tmp_path, 60) == ""


def test_whole():
    run_database("--modes", "float32", "--samples=8", "--seed=1")
    run_database("--modes", "gradients", "bfloat16", "int64", "errors", "--samples=3")
    run_database("--modes", "in-place", "out", "float16", "float64", "uint8", "bool", "--samples=2")


@needs_libtpu
def test_whole_compiles_for_tpu(tmp_path):
    run_database(
        "--modes",
        "float32",
        "gradients",
        "--samples=1",
        "--seed=2",
        FIRESTEEL_XLA_DUMP=str(tmp_path),
    )
    dump_own_tests(tmp_path)
    assert refused_by_tpu(tmp_path) == ""

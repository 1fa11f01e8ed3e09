"""PyTorch's operator database on the CPU plugin, and its programs on the TPU and GPU compilers."""

import os
import random
import subprocess
import sys

from tests.xla.processes import SCENARIOS, needs_gpu_compiler, needs_libtpu, run
from tests.xla.programs import dumping_for, refusals


def run_database(*flags, **variables):
    command = [sys.executable, "-B", "-m", "tests.xla.conformance", *flags]
    if sanitizer := os.environ.get("FIRESTEEL_TEST_PRELOAD"):
        variables |= {"LD_PRELOAD": sanitizer, "ASAN_OPTIONS": "detect_leaks=0"}
    subprocess.run(command, env=os.environ | variables, check=True)


def programs_in(folder, most=None):
    programs = sorted(folder.glob("*.mlir"))
    return random.Random(0).sample(programs, min(most or len(programs), len(programs)))


def dump_every_entry(variables, *modes):
    run_database("--modes", *modes, "--samples=1", "--seed=2", **variables)
    own_tests = "--gtest_filter=Attention.*:Random.*:TrainingOps.*:Models.*"
    run(SCENARIOS.with_name("test_xla_operators"), "--device=xla", own_tests, **variables)


def test_sample():
    run_database("--share=0.08", "--samples=2")


@needs_libtpu
def test_sample_compiles_for_tpu(tmp_path):
    run_database("--share=0.03", "--samples=1", **dumping_for("tpu", tmp_path))
    assert refusals("v5e-1", programs_in(tmp_path, 60)) == {}


@needs_gpu_compiler
def test_sample_compiles_for_gpu(tmp_path):
    run_database("--share=0.03", "--samples=1", "--seed=3", **dumping_for("cuda", tmp_path))
    assert refusals("h100-1", programs_in(tmp_path, 120)) == {}


def test_whole():
    run_database("--modes", "float32", "--samples=8", "--seed=1")
    run_database("--modes", "gradients", "bfloat16", "int64", "errors", "--samples=3")
    run_database("--modes", "in-place", "out", "float16", "float64", "uint8", "bool", "--samples=2")


@needs_libtpu
def test_whole_compiles_for_tpu(tmp_path):
    dump_every_entry(dumping_for("tpu", tmp_path), "float32", "gradients")
    assert refusals("v5e-1", programs_in(tmp_path)) == {}


@needs_gpu_compiler
def test_whole_compiles_for_gpu(tmp_path):
    dtypes = "float32", "bfloat16", "float16", "float64", "int64", "uint8", "bool"
    dump_every_entry(dumping_for("cuda", tmp_path), "gradients", *dtypes)
    assert refusals("h100-1", programs_in(tmp_path)) == {}

"""Builds the CUDA suites and the benchmark, and goes on past a file that does not compile."""

import re
import sys

from .machine import BUILD
from .stage import Command, Stage


def configure(stage: Stage) -> None:
    machine = stage.results.machine
    python = "" if machine["missing_test_modules"] else sys.executable
    options = "-DFIRESTEEL_BUILD_TESTS=ON", "-DFIRESTEEL_FETCH=OFF"
    words = ["cmake", "--fresh", "--preset", "system", "-G", "Ninja", "-B", str(BUILD), *options]
    words.append(f"-DFIRESTEEL_TEST_PYTHON={python}")
    if machine["xla_plugin"] and not stage.results.rehearsal:
        words.append("-DFIRESTEEL_TEST_XLA_ON_GPU=ON")
    outcome = stage.execute(Command(words, {"FIRESTEEL_TORCH": machine["torch_folder"]}))
    # It keeps the output also if it passed, since that names the compiler.
    record = outcome.record() | {"output": outcome.stdout + outcome.stderr}
    # Such as that a header is missing, so that NCCL or CUDA graphs are not compiled.
    messages = re.findall(r"^CMake (?:Warning|Error).*(?:\n  .*)*", outcome.stderr, re.M)
    stage.add("configure", record | {"messages": [" ".join(each.split()) for each in messages]})


def compile_targets(stage: Stage, *targets: str) -> None:
    words = "cmake", "--build", str(BUILD), "--target", *targets, "--", "-k0"
    outcome = stage.execute(Command(words))
    outcome.stdout = re.sub(r"^\[\d+/\d+\] .*\n", "", outcome.stdout, flags=re.M)
    errors = re.findall(r"^\S+: (?:fatal )?error: .*", outcome.stdout, re.M)
    stage.add("compile", outcome.record(kept_characters=1_000_000) | {"messages": errors[:10]})


def run(stage: Stage) -> None:
    if stage.is_new:
        # So that a program that no longer builds is not tested in its earlier form.
        for program in [*BUILD.glob("bin/*"), *BUILD.glob("tests/bin/*")]:
            program.unlink()
    if "configure" not in stage.jobs:
        configure(stage)
    if stage.jobs["configure"]["status"] != "failed":
        compile_targets(stage, "cuda_tests")

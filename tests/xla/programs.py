"""Gathers the programs that Firesteel writes for an accelerator, and gives them to its compiler."""

import json
import subprocess

from tests.xla.processes import BUILD, SCENARIOS

# The stand-ins compute on the CPU plugin. Unlike an accelerator, that would drop NaN from a
# maximum, and fail on batches of bfloat16 products in its library YNNPACK.
STAND_IN_FLAGS = "--xla_cpu_enable_fast_min_max=false --xla_cpu_experimental_ynn_fusion_type="


def dumping_for(platform, folder):
    """The variables with which a process writes its programs for "tpu" or "cuda" to `folder`."""
    return {
        "FIRESTEEL_XLA_PLUGIN": str(BUILD / f"lib/fake_{platform}.so"),
        "XLA_FLAGS": STAND_IN_FLAGS,
        "FIRESTEEL_XLA_DUMP": str(folder),
    }


def refusals(target, programs):
    """The compiler's error for each program that it refuses, or on which it ends its process."""
    assert programs
    print(f"compiling {len(programs)} programs for {target}")
    errors = []
    while left := programs[len(errors) :][:500]:
        command = [SCENARIOS, "compile_programs", target, *left]
        done = subprocess.run(command, capture_output=True, text=True)
        answers = [json.loads(line) for line in done.stdout.splitlines()]
        errors += answers
        if len(answers) < len(left):
            errors.append(f"crashed with status {done.returncode}: {done.stderr[:1000]}")
    return {str(path): error for path, error in zip(programs, errors, strict=True) if error}

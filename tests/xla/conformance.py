"""Drives PyTorch's operator database through libfiresteel.so, against the CPU.

Fails if an entry crashes, if one is wrong that known_failures.txt does not list, or if a run over
all entries misses the figures for float32.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import warnings
from pathlib import Path

MODES = {
    "float32": ("float32", "values"),
    "gradients": ("float32", "gradients"),
    "bfloat16": ("bfloat16", "values"),
    "int64": ("int64", "values"),
    "float16": ("float16", "values"),
    "float64": ("float64", "values"),
    "uint8": ("uint8", "values"),
    "bool": ("bool", "values"),
    "in-place": ("float32", "in-place"),
    "out": ("float32", "out"),
    "errors": ("float32", "errors"),
}
LEAST_RIGHT, LEAST_ON_DEVICE = 0.98, 0.70


def work(arguments):
    """Prints a line before and after each entry, so that the parent can tell which one crashed."""
    import torch
    from torch.testing._internal.common_methods_invocations import op_db

    from tests.xla.samples import check

    warnings.simplefilter("ignore")
    jobs = []
    for mode in arguments.modes:
        dtype, form = getattr(torch, MODES[mode][0]), MODES[mode][1]
        needs = {
            "gradients": "supports_autograd",
            "in-place": "inplace_variant",
            "out": "supports_out",
        }
        jobs += [
            (mode, op, dtype, form)
            for op in op_db
            if op.supports_dtype(dtype, "cpu")
            and getattr(op, needs.get(form, "name"))
            and re.search(arguments.only, op.full_name)
        ]
    chooser = random.Random(arguments.seed)
    jobs = [job for job in jobs if chooser.random() < arguments.share]
    for mode, op, dtype, form in jobs[arguments.resume_at :]:
        print("job", json.dumps([mode, op.full_name]), flush=True)
        result = check(op, dtype, form, arguments.samples, arguments.seed)
        print("result", json.dumps(result), flush=True)
    print("end", flush=True)


def gather_results():
    results, job = {}, None
    environment = os.environ | {"FIRESTEEL_XLA_FALLBACK": "allow"}
    while True:
        command = [
            sys.executable,
            "-m",
            __spec__.name,
            *sys.argv[1:],
            f"--resume-at={len(results)}",
        ]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=environment
        ) as worker:
            for line in worker.stdout:
                kind, _, text = line.strip().partition(" ")
                if kind == "end":
                    return {job: result for job, result in results.items() if result}
                if kind == "job":
                    job = tuple(json.loads(text))
                elif kind == "result":
                    results[job], job = json.loads(text), None
        if job is None:
            sys.exit(f"the worker ended with status {worker.returncode} outside any entry")
        crash = {
            "error": f"crashed with status {worker.returncode}",
            "fallbacks": [],
            "crashed": True,
        }
        results[job], job = crash, None


def known_failures():
    lines = Path(__file__).with_name("known_failures.txt").read_text().splitlines()
    rows = [line.split() for line in lines if line and not line.startswith("#")]
    return {(mode.rstrip(":"), entry) for mode, *entries in rows for entry in entries}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    parser.add_argument("--samples", type=int, default=0, help="for each entry; 0 means all")
    parser.add_argument("--share", type=float, default=1, help="of the entries, drawn at random")
    parser.add_argument("--only", default="", help="a pattern of entry names")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fallbacks", action="store_true", help="list the entries that fall back")
    parser.add_argument("--resume-at", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.resume_at is not None:
        return work(arguments)

    results, known = gather_results(), known_failures()
    passed = bool(results)
    for (mode, name), result in results.items():
        if result["error"] and ((mode, name) not in known or result.get("crashed")):
            passed = False
            print(f"WRONG {mode} {name}: {result['error']}")
        if arguments.fallbacks and result["fallbacks"]:
            print(f"falls back: {mode} {name}: {' '.join(result['fallbacks'])}")
    for mode in arguments.modes:
        own = [result for (its_mode, _), result in results.items() if its_mode == mode]
        right = [result for result in own if not result["error"]]
        on_device = [result for result in right if not result["fallbacks"]]
        shares = len(right) / max(len(own), 1), len(on_device) / max(len(own), 1)
        print(
            f"{mode}: {len(own)} entries, {len(right)} right ({shares[0]:.1%}), "
            f"{len(on_device)} right with no fallback ({shares[1]:.1%})"
        )
        if mode == "float32" and arguments.share == 1 and not arguments.only:
            passed &= shares[0] >= LEAST_RIGHT and shares[1] >= LEAST_ON_DEVICE
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())

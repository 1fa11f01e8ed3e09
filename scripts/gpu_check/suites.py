"""Runs the CUDA suites side by side, so that a case that crashes or hangs hides no other.

A CUDA error spoils its process for every later case. So a C++ suite that fails is run again with a
process for each case, and a Python suite, which is slow to run whole, always gets one for each.
Those for XLA have too many cases for that, and are first run whole too.
"""

import json
import re
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from .machine import BUILD, ROOT, path_with_ignite
from .results import Record
from .stage import HUNG, Command, Stage

SUITE_SECONDS = 120
XLA_SUITE_SECONDS = 240  # They compile hundreds of programs.
MOST_AT_ONCE = 6


def is_for_xla(name: str) -> bool:
    return name.endswith(".xla")


def properties_of(test: Record) -> Record:
    return {each["name"]: each["value"] for each in test["properties"]}


def list_suites(
    stage: Stage, is_chosen: Callable[[str, list[str]], bool], variables: dict[str, str]
) -> dict[str, Command]:
    """Chooses by name and labels. One that was not built has no words."""
    words = "ctest", "--test-dir", str(BUILD), "--show-only=json-v1", "--label-exclude", "full"
    tests = json.loads(stage.execute(Command(words)).stdout)["tests"]
    names = {t["name"] for t in tests if is_chosen(t["name"], properties_of(t)["LABELS"])}
    if stage.results.rehearsal:  # It adds each CUDA suite's run on the CPU.
        names |= {name.replace(".cuda", ".cpu") for name in names}
    variables = variables | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": path_with_ignite()}
    return {
        test["name"]: Command(
            test.get("command", []),
            variables
            | dict(each.split("=", 1) for each in properties_of(test).get("ENVIRONMENT", [])),
            Path(properties_of(test)["WORKING_DIRECTORY"]),
            XLA_SUITE_SECONDS if is_for_xla(test["name"]) else SUITE_SECONDS,
        )
        for test in tests
        if test["name"] in names
    }


def is_pytest(suite: Command) -> bool:
    return Path(suite.words[0]) == ROOT / "tests/support/pytest.sh"


def cases_of_pytest(stage: Stage, suite: Command) -> dict[str, Command]:
    listing = stage.execute(replace(suite, words=[*suite.words, "--collect-only"]))
    cases = re.findall(r"^\S*::(.+)", listing.stdout, re.M) if listing.status == 0 else []
    return {
        case: replace(
            suite, words=[f"{w}::{case}" if str(w).endswith(".py") else w for w in suite.words]
        )
        for case in cases
    }


def cases_of_gtest(stage: Stage, suite: Command) -> dict[str, Command]:
    # Under `firesteel launch`, the program comes after `--`.
    program = suite.words[suite.words.index("--") + 1 :] if "--" in suite.words else suite.words
    listing = stage.execute(replace(suite, words=[*program, "--gtest_list_tests"]))
    groups = re.findall(r"^(\S+\.)(?: .*)?\n((?:  .*\n)+)", listing.stdout, re.M)
    cases = [group + line.split()[0] for group, lines in groups for line in lines.splitlines()]
    return {case: replace(suite, words=[*suite.words, f"--gtest_filter={case}"]) for case in cases}


def run_or_split(stage: Stage, name: str, suite: Command) -> dict[str, Command]:
    """Returns the cases that are to run alone."""
    if not suite.words:
        stage.add_failure(name, "it was not built")
        return {}
    cases_of = cases_of_pytest if is_pytest(suite) else cases_of_gtest
    if is_pytest(suite) and not is_for_xla(name):
        cases = cases_of(stage, suite)
        if not cases:
            stage.run_job(name, suite)  # To record why.
    else:
        cases = {} if stage.run_job(name, suite) else cases_of(stage, suite)
    return {f"{name}:{case}": command for case, command in cases.items()}


def run_suites(stage: Stage, suites: dict[str, Command]) -> None:
    all_cases: dict[str, Command] = {}
    with ThreadPoolExecutor(min(MOST_AT_ONCE, stage.results.machine["cores"])) as pool:

        def start_cases(name: str) -> list[Future[bool]]:
            cases = run_or_split(stage, name, suites[name])
            all_cases.update(cases)
            return [pool.submit(stage.run_job, *case) for case in cases.items()]

        for suite in [pool.submit(start_cases, name) for name in suites]:
            for case in suite.result():
                case.result()
    # Processes take turns on a GPU, so a case that often waits for it may only have been slowed.
    for name, command in all_cases.items():
        if stage.jobs[name].get("cause") == HUNG and "alone" not in stage.jobs[name]:
            stage.add(name, stage.execute(command).record() | {"alone": True})


def run(stage: Stage) -> None:
    variables = {} if stage.results.rehearsal else {"FIRESTEEL_TEST_HAS_GPU": "1"}
    run_suites(stage, list_suites(stage, lambda _, labels: "cuda" in labels, variables))

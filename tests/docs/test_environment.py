"""docs/environment.md lists the environment variables that the sources use, and no others."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = ["firesteel", "cli", "examples", "benchmarks", "scripts", "cmake", "tests"]

# How each language spells a variable, as opposed to a macro or one of CMake's options.
QUOTED = r'"(FIRESTEEL_\w+)["=]'
EXPANDED = r"\$\{?(FIRESTEEL_\w+)"
OF_CMAKE = r"\$ENV\{(FIRESTEEL_\w+)"
SPELLINGS = {".cpp": QUOTED, ".h": QUOTED, ".py": QUOTED, ".sh": EXPANDED, ".cmake": OF_CMAKE}

# Names of dtypes, of MLflow's errors, of a metric, of PEFT's tasks and of a GPU's features.
NOT_VARIABLES = r"F8_\w+|RESOURCE_\w+|ROC_AUC|\w+_(LM|CLS|FEATURES)|FEATURE_EXTRACTION|QUESTION_ANS"
READ_BY_OTHER_LIBRARIES = {
    *("LC_ALL", "LC_CTYPE", "LANG"),
    *("https_proxy", "no_proxy"),
    "ATEN_CPU_CAPABILITY",
    "CUDA_VISIBLE_DEVICES",
    *("TPU_PROCESS_BOUNDS", "TPU_CHIPS_PER_PROCESS_BOUNDS", "TPU_PROCESS_ADDRESSES"),
    "CLOUD_TPU_TASK_ID",
}


def names_in(folders, suffix, pattern):
    files = [file for folder in folders for file in (ROOT / folder).rglob(f"*{suffix}")]
    return {name for file in files for name in re.findall(pattern, file.read_text())}


def library_strings(pattern):
    """The strings of the library and the command that match, also as the NAME of "NAME=VALUE"."""
    quoted = f'"({pattern})["=]'
    folders = ["firesteel", "cli"]
    return names_in(folders, ".cpp", quoted) | names_in(folders, ".h", quoted)


def listed():
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/environment.md").read_text(), re.M)
    return [name for cell in cells for name in re.findall(r"`(\w+)`", cell)]


def test_the_table_has_exactly_the_variables_of_firesteel():
    used = set(re.findall(EXPANDED, (ROOT / "run").read_text()))
    for suffix, pattern in SPELLINGS.items():
        used |= names_in(FOLDERS, suffix, pattern)
    macros = names_in(["firesteel"], ".h", r"#define (\w+)")
    assert {name for name in listed() if name.startswith("FIRESTEEL_")} == used - macros


def test_the_table_has_the_variables_of_other_tools_that_the_library_names():
    # Any string of capitals with an underscore counts, whichever function reads it.
    named = library_strings(r"[A-Z][A-Z0-9]*_[A-Z0-9_]*[A-Z0-9]")
    named = {name for name in named if not re.fullmatch(NOT_VARIABLES, name)}
    assert {"HF_TOKEN", "MASTER_PORT", "MLFLOW_TRACKING_TOKEN", "TPU_WORKER_ID"} <= named
    assert named - set(listed()) == set()


def test_the_table_has_no_variable_of_another_tool_that_nothing_uses():
    others = {name for name in listed() if not name.startswith("FIRESTEEL_")}
    of_scripts = names_in(["scripts"], ".sh", r"\w+") | names_in(["cmake"], ".cmake", r"\w+")
    assert others - library_strings(r"\w+") - of_scripts - READ_BY_OTHER_LIBRARIES == set()


def test_no_variable_is_listed_twice():
    assert sorted(listed()) == sorted(set(listed()))

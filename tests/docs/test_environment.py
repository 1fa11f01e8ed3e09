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


def names_in(folders, suffix, pattern):
    files = [file for folder in folders for file in (ROOT / folder).rglob(f"*{suffix}")]
    return {name for file in files for name in re.findall(pattern, file.read_text())}


def listed():
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/environment.md").read_text(), re.M)
    return [name for cell in cells for name in re.findall(r"`(\w+)`", cell)]


def test_the_table_has_exactly_the_variables_of_firesteel():
    used = set(re.findall(EXPANDED, (ROOT / "run").read_text()))
    for suffix, pattern in SPELLINGS.items():
        used |= names_in(FOLDERS, suffix, pattern)
    macros = names_in(["firesteel"], ".h", r"#define (\w+)")
    assert {name for name in listed() if name.startswith("FIRESTEEL_")} == used - macros


def test_the_table_has_the_variables_of_other_tools_that_the_library_reads():
    call = r'(?:variable|getenv|setting|is_exported)(?:<\w+>)?\((?:[\w.]+, |"", )?"([A-Z][A-Z_]+)"'
    read = names_in(["firesteel", "cli"], ".cpp", call)
    assert {"HF_TOKEN", "MASTER_PORT", "MLFLOW_TRACKING_TOKEN", "PJRT_DEVICE"} <= read
    assert read - set(listed()) == set()


def test_no_variable_is_listed_twice():
    assert sorted(listed()) == sorted(set(listed()))

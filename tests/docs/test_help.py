"""Every command explains itself, with an example whose flags exist."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.xla.processes import BUILD, DEMO, FIRESTEEL, run

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted(main.parent.name for main in ROOT.glob("examples/*/main.cpp"))


def help_of(*words):
    return subprocess.check_output([*words, "--help"], text=True)


def check_help(program, *command):
    """Returns the commands under this one."""
    text = help_of(program, *command)
    usage, found, example = text.partition("Example: ")
    assert found, f"{program.name} {command} has no example"
    words = shlex.split(example.split("\n\n")[0])
    assert Path(words[0]).name == program.name and words[1 : 1 + len(command)] == list(command)
    children = re.findall(r"^  (\w+) ", re.split("SUBCOMMANDS:|Commands:|$", usage)[1], re.M)
    if not children:
        own = words[: words.index("--")] if "--" in words else words
        assert [word for word in own if word.startswith("--") and word not in usage] == []
    return children


def check_tree(program, *command):
    return 1 + sum(check_tree(program, *command, child) for child in check_help(program, *command))


def test_the_firesteel_command():
    assert check_tree(FIRESTEEL) >= 10


def test_run_answers_without_installing_anything(tmp_path):
    names = ["benchmarks", "examples", "run", "scripts"]
    for name in names:
        (tmp_path / name).symlink_to(ROOT / name)
    scripts = "".join(path.read_text() for path in [ROOT / "run", *ROOT.glob("scripts/*.sh")])
    commands = set(re.findall(r"^run_(\w+)\(\)", scripts, re.M)) - {"ctest"}
    assert commands == set(check_help(tmp_path / "run"))
    check_tree(tmp_path / "run")
    assert sorted(path.name for path in tmp_path.iterdir()) == names


def test_run_lists_the_flags_of_the_demo():
    def flags(*words):
        return set(re.findall(r"--[a-z-]+", help_of(*words))) - {"--help"}

    assert flags(ROOT / "run", "demo") == flags(DEMO)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example(name, tmp_path):
    program = BUILD / "bin" / name
    check_help(program)
    assert "--unknown" in run(program, "--unknown", status=2).stderr
    assert "'abacus'" in run(program, "--device=abacus", "--out", tmp_path, status=1).stderr
    assert f"## {name}\n" in (ROOT / "docs/examples.md").read_text()

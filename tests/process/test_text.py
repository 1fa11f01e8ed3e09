"""Locales, and names that are not plain text."""

import os
import re
import shutil
import subprocess

import pytest

from tests.process.trainee import FIRESTEEL, result_in, train

COMMANDS_TO_A_TERMINAL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@pytest.fixture(scope="module")
def turkish(tmp_path_factory):
    """It has a decimal comma, groups of thousands, and an I whose lower case is not i."""
    folder = tmp_path_factory.mktemp("locales")
    command = ["localedef", "-i", "tr_TR", "-f", "ISO-8859-9", folder / "tr_TR"]
    if not shutil.which("localedef") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("this machine has no sources of locales (Debian's `locales`)")
    return {"LOCPATH": folder, "LC_ALL": "tr_TR"}


@pytest.mark.parametrize("device", ["cpu", "xla"])
def test_a_run_that_groups_digits_resumes_and_logs_as_any_other(tmp_path, undisturbed, device):
    train(tmp_path, device, "grouping", "stop")
    assert "resuming after iteration 15 " in train(tmp_path, device, "grouping")
    assert result_in(tmp_path) == undisturbed(device)
    assert "1234.5" in (tmp_path / "report.jsonl").read_text()


@pytest.mark.parametrize("device", ["cpu", "xla"])
def test_a_run_moves_between_system_locales(tmp_path, undisturbed, turkish, device):
    train(tmp_path / "a", device, "system-locale", "stop", **turkish)
    train(tmp_path / "a", device)
    train(tmp_path / "b", device, "stop")
    train(tmp_path / "b", device, "system-locale", **turkish)
    assert result_in(tmp_path / "a") == result_in(tmp_path / "b") == undisturbed(device)


def test_odd_names_are_saved_and_printed_as_text(tmp_path, undisturbed):
    folder = tmp_path / os.fsdecode(b"r\xe9sultats \x1b[2J")
    printed = train(folder, "odd-names", "stop") + train(folder, "odd-names")
    assert "resuming after iteration 15 " in printed
    assert "warning" not in printed
    assert "caf\ufffd ?]0;title??[31m?" in printed
    last = max(folder.glob("checkpoint_*"), key=os.path.getmtime)
    for command in (
        ["checkpoint", "list", folder],
        ["checkpoint", "show", last],
        ["checkpoint", "verify", folder],
        ["checkpoint", "show", folder / "missing"],
        ["report", folder, "--rank", "loss", "--output", tmp_path / "page.html"],
        [folder.name],
        ["report", "--" + folder.name],
        ["launch", "--nproc", "1", "--", folder / "missing"],
    ):
        done = subprocess.run([FIRESTEEL, *command], capture_output=True)
        assert done.stdout or done.stderr
        printed += (done.stdout + done.stderr).decode()
    assert not COMMANDS_TO_A_TERMINAL.search(printed)
    assert result_in(folder.rename(tmp_path / "plain")) == undisturbed()

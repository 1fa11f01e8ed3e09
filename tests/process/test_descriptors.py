"""Closed descriptors, pipes with no reader, and full devices."""

import os
import subprocess

import pytest

from tests.process.trainee import FIRESTEEL, result_in, train


@pytest.mark.parametrize("closed", [">&- 2>&-", "2>&-", "<&- >&- 2>&-", "2>/dev/full"])
def test_files_are_whole_when_nothing_can_be_printed(tmp_path, undisturbed, closed):
    train(tmp_path, shell=closed)
    assert result_in(tmp_path) == undisturbed()


def test_files_are_whole_when_the_program_closes_its_descriptors(tmp_path, undisturbed):
    train(tmp_path, "close-late")
    assert result_in(tmp_path) == undisturbed()


def test_training_goes_on_when_the_reader_of_its_bar_and_notices_has_gone(tmp_path, undisturbed):
    reader, writer = os.pipe()
    os.close(reader)
    train(tmp_path, "stop", stderr=writer)
    (tmp_path / "checkpoint_99.safetensors").write_text("damaged, which gets a warning")
    train(tmp_path, stderr=writer)
    os.close(writer)
    (tmp_path / "checkpoint_99.safetensors").unlink()
    assert result_in(tmp_path) == undisturbed()


@pytest.mark.parametrize("output", [">/dev/full", ">&-"])
def test_a_command_fails_if_its_output_is_lost(tmp_path, output):
    train(tmp_path, "stop")
    for command in (["--version"], ["ops"], ["checkpoint", "list", tmp_path], ["report", tmp_path]):
        shell = ["sh", "-c", f'exec "$@" {output}', "sh", FIRESTEEL, *command]
        done = subprocess.run(shell, stderr=subprocess.PIPE, text=True)
        assert done.returncode == 1, command
        assert "cannot write to the standard output" in done.stderr

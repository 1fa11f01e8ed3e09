import functools
import json
import os
import pathlib
import subprocess


@functools.cache
def run_once(program, device):
    """Never raises for a status, so that a failing program is not run again for each test."""
    path = pathlib.Path(os.environ["FIRESTEEL_BUILD_DIR"], "tests/bin", program)
    return subprocess.run([path, device], stdout=subprocess.PIPE, check=False)


@functools.cache
def printed_by(program, device):
    """The JSON that one of the tests' own programs prints for a device."""
    run = run_once(program, device)
    run.check_returncode()
    return json.loads(run.stdout)

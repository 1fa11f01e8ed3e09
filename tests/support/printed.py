import functools
import json
import os
import pathlib
import subprocess


@functools.cache
def printed_by(program, device):
    """The JSON that one of the tests' own programs prints for a device."""
    path = pathlib.Path(os.environ["FIRESTEEL_BUILD_DIR"], "tests/bin", program)
    return json.loads(subprocess.run([path, device], stdout=subprocess.PIPE, check=True).stdout)

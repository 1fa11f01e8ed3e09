import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

MODES = {"unchanged": 0, "L": 1, "RGB": 3, "RGBA": 4}
TYPES = {"Byte": "u1", "UInt16": "u2", "UInt32": "u4", "UInt64": "u8", "Char": "i1", "Short": "i2"}
TYPES |= {"Int": "i4", "Long": "i8", "Half": "f2", "Float": "f4", "Double": "f8"}


class Reader:
    """Drives read_images. Images come back as NumPy arrays of [height, width, channels]."""

    def __init__(self, process, file):
        self.process = process
        self.file = file

    def ask(self, path, mode=None, **request):
        request |= {"path": str(path)} | ({"mode": MODES[mode]} if mode else {})
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        answer = json.loads(self.process.stdout.readline())
        values = np.empty(answer["shape"], TYPES[answer["type"]])
        assert self.process.stdout.readinto(values.data) == values.nbytes
        return answer | {"values": values}

    def __call__(self, data, mode=None, **request):
        self.file.write_bytes(data)
        answer = self.ask(self.file, mode, **request)
        assert "error" not in answer, answer["error"]
        return answer["values"].transpose(1, 2, 0)

    def error(self, data, mode=None, **request):
        self.file.write_bytes(data)
        error = self.ask(self.file, mode, **request)["error"]
        assert str(self.file) in error
        return error

    def folder(self, path, mode=None, **request):
        return self.ask(path, mode, folder=True, **request)


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Whatever the tests give it, the reader must live, and no library may print."""
    folder = tmp_path_factory.mktemp("reader")
    program = Path(os.environ["FIRESTEEL_BUILD_DIR"]) / "tests/bin/read_images"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        open(folder / "stderr", "wb") as log,
        subprocess.Popen(program, stderr=log, **pipes) as run,
    ):
        yield Reader(run, folder / "image")
    assert (run.returncode, (folder / "stderr").read_text()) == (0, "")

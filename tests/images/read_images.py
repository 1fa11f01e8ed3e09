"""Drives the read_images program, which runs one of Firesteel's readers on a folder of files."""

import os
import subprocess
from pathlib import Path

from safetensors.torch import load_file


class Files:
    """Write files to `files / NAME`, call `read`, and look at `tensors` and `errors` by NAME."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "in").mkdir()

    def __truediv__(self, name):
        return self.folder / "in" / name

    def read(self, reader):
        program = Path(os.environ["FIRESTEEL_BUILD_DIR"]) / "tests/bin/read_images"
        subprocess.run([program, reader, self.folder], check=True, timeout=120)
        results = list((self.folder / "out").iterdir())
        self.errors = {
            p.stem: p.read_text(errors="replace") for p in results if p.suffix == ".error"
        }
        self.tensors = {p.name: load_file(p) for p in results if p.suffix != ".error"}

    def assert_refused(self, causes):
        for name, cause in causes.items():
            assert name in self.errors[name] and cause in self.errors[name], self.errors[name]

    def write_every_cut(self, data):
        for size in range(len(data)):
            (self / f"cut{size}").write_bytes(data[:size])

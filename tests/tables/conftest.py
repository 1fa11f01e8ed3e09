"""The fixture `csv`, which reads text with Firesteel's read_csv through the read_table program."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest


@dataclass
class Table:
    names: list
    rows: list
    categories: dict


class Reader:
    def __init__(self, process, path):
        self.process, self.path = process, path

    def attempt(self, content, **options):
        """The table in this text or these bytes, or the message that it was refused with."""
        self.path.write_bytes(content.encode() if isinstance(content, str) else content)
        request = {"path": str(self.path), "options": options}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        if "error" in answer:
            assert str(self.path) in answer["error"]
            return answer["error"]
        number = int if options.get("dtype") == "int64" else float
        values = [number(value) for value in answer["values"].split()]
        width = len(answer["names"])
        rows = [values[i : i + width] for i in range(0, len(values), width)]
        return Table(answer["names"], rows, answer["categories"])

    def read(self, content, **options):
        table = self.attempt(content, **options)
        assert isinstance(table, Table), table
        return table

    def error(self, content, **options):
        message = self.attempt(content, **options)
        assert isinstance(message, str), message
        return message


@pytest.fixture(scope="session")
def csv(tmp_path_factory):
    program = Path(os.environ["FIRESTEEL_BUILD_DIR"]) / "tests/bin/read_table"
    pipe = subprocess.PIPE
    with subprocess.Popen([program], stdin=pipe, stdout=pipe, encoding="utf-8") as process:
        yield Reader(process, tmp_path_factory.mktemp("tables") / "table.csv")
    assert process.returncode == 0

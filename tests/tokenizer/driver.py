"""Firesteel's tokenizer, in a process of driver.cpp."""

import json
import os
import subprocess
from pathlib import Path


class Refused(Exception):
    pass


class Driver:
    def __init__(self, environment=None):
        self.process = subprocess.Popen(
            [Path(os.environ["FIRESTEEL_BUILD_DIR"]) / "tests/bin/tokenizer_driver"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            env=environment,
        )

    def _call(self, **call):
        print(json.dumps(call, ensure_ascii=False), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        if "error" in reply:
            raise Refused(reply["error"])
        return reply["value"]

    def load(self, source, **options):
        return self._call(load=str(source), **options)

    def encode(self, text, special=True):
        return self._call(text=text, special=special)

    def encode_pair(self, text, second, special=True):
        """The ids and their types."""
        return self._call(text=text, second=second, special=special)

    def decode(self, ids, special=False):
        return self._call(ids=ids, special=special)

    def close(self):
        self.process.communicate()

import json
import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def ask():
    """A function that sends its arguments to driver.cpp. What Firesteel throws is a ValueError."""
    driver = Path(os.environ["FIRESTEEL_BUILD_DIR"]) / "tests/bin/text_driver"
    with subprocess.Popen([driver], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def send(**request):
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            answer = json.loads(process.stdout.readline())
            if "error" in answer:
                if "cannot be downloaded" in answer["error"] or "libcurl" in answer["error"]:
                    pytest.skip(f"the model hub is out of reach: {answer['error']}")
                raise ValueError(answer["error"])
            return answer["result"]

        yield send

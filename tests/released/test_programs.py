"""The released examples work with today's library, and the copies are as they were released."""

import hashlib
import json
import re
from pathlib import Path

from tests.released.stored import RELEASE
from tests.xla.processes import BUILD, run


def test_the_released_demo_learns_and_resumes(tmp_path):
    def train(epochs):
        flags = "--device=cpu", "--limit=1024", "--batch-size=32", f"--epochs={epochs}"
        run(BUILD / "tests/bin/released_fashion_mnist", *flags, "--out", tmp_path)
        return json.loads((tmp_path / "result.json").read_text())

    assert train(epochs=1)["iterations"] == 32
    result = train(epochs=2)
    assert (result["resumed_from_iteration"], result["iterations"]) == (32, 64)
    assert result["accuracy"] > 0.7


def test_a_copy_changes_only_by_an_upgrade_step():
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    steps = set(re.findall(r"^### (.+)", changelog, re.M))
    for line in (RELEASE / "SHA256SUMS").read_text().splitlines():
        released, name = line.split("  ")
        content = (RELEASE / name).read_bytes()
        if hashlib.sha256(content).hexdigest() == released:
            continue
        assert name.endswith((".cpp", ".h", ".md")), f"{name} is stored data, and never changes"
        taken = set(re.findall(r"// Upgraded: (.+)", content.decode()))
        assert taken, f"{name} was edited, and names no upgrade step"
        assert taken <= steps, f"{name} names a step that CHANGELOG.md lacks"

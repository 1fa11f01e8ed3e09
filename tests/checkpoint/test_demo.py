"""The demo, killed and started again, ends with the same bytes as an unbroken run."""

import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

EPOCH_LENGTH = 32


class Demo:
    def __init__(self, out, device, epochs):
        self.out = out
        program = Path(os.environ["FIRESTEEL_BUILD_DIR"]) / "bin/fashion_mnist"
        flags = f"--device {device} --epochs {epochs} --limit 128 --batch-size 4 --accumulate 3"
        self.command = [program, *flags.split(), "--checkpoint-every", "2", "--out", out]
        self.environment = os.environ | {"FIRESTEEL_XLA_CACHE": str(out.parent / "cache")}

    def start(self):
        self.process = subprocess.Popen(self.command, env=self.environment)

    def finish(self):
        subprocess.run(self.command, env=self.environment, check=True, timeout=600)
        result = json.loads((self.out / "result.json").read_text())
        return result.pop("resumed_from_iteration"), result

    def weights(self):
        return (self.out / "model.safetensors").read_bytes()

    def saved_iteration(self):
        names = self.out.glob("checkpoints/checkpoint_*.safetensors")
        return max((int(path.stem.partition("_")[2]) for path in names), default=0)

    def saved_in_open_window(self):
        data = (
            self.out / f"checkpoints/checkpoint_{self.saved_iteration()}.safetensors"
        ).read_bytes()
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        return any(name.startswith("tracked/accumulator/gradients/") for name in header)

    def is_saving(self):
        return any(self.out.glob("checkpoints/.*.firesteel-partial"))

    def wait_until(self, condition):
        deadline = time.monotonic() + 300
        while not condition():
            assert self.process.poll() is None and time.monotonic() < deadline
            time.sleep(0.0002)

    def run_to(self, iteration):
        goal = max(iteration, self.saved_iteration() + 1)
        self.start()
        self.wait_until(lambda: self.saved_iteration() >= goal)

    def freeze_in_a_save(self, condition):
        """Stops the process inside the first save at which `condition` holds."""
        while True:
            self.wait_until(self.is_saving)
            self.process.send_signal(signal.SIGSTOP)
            os.waitpid(self.process.pid, os.WUNTRACED)
            if self.is_saving() and condition():
                return
            self.process.send_signal(signal.SIGCONT)
            time.sleep(0.001)

    def end(self, number):
        self.process.send_signal(number)
        return self.process.wait(timeout=300)


@pytest.fixture
def demo_in(tmp_path):
    demos = []

    def make(name, device, epochs):
        demos.append(Demo(tmp_path / name, device, epochs))
        return demos[-1]

    yield make
    for demo in demos:
        if hasattr(demo, "process"):
            demo.end(signal.SIGKILL)


@pytest.mark.parametrize("device", ["cpu", "xla"])
@pytest.mark.parametrize(("kills", "epochs"), [(3, 4), (30, 16)], ids=["short", "full"])
def test_kills_change_no_byte(demo_in, device, kills, epochs):
    unbroken = demo_in("unbroken", device, epochs)
    resumed_from, expected = unbroken.finish()
    assert (resumed_from, expected["iterations"]) == (0, epochs * EPOCH_LENGTH)

    chance = random.Random(kills)
    demo = demo_in("broken", device, epochs)
    for kill, goal in enumerate(sorted(chance.sample(range(epochs * EPOCH_LENGTH // 2), kills))):
        if kill % 10 == 9:
            demo.start()
            time.sleep(chance.uniform(0, 0.4))
        else:
            demo.run_to(goal)
            time.sleep(chance.uniform(0, 0.01))
            if kill % 3 == 0:
                demo.freeze_in_a_save(demo.saved_in_open_window)
        assert demo.end(signal.SIGKILL) == -signal.SIGKILL

    demo.run_to(0)
    assert demo.end(signal.SIGTERM) == 128 + signal.SIGTERM
    assert not (demo.out / "result.json").exists()
    stopped_at = demo.saved_iteration()
    assert demo.finish() == (stopped_at, expected)
    assert demo.weights() == unbroken.weights()
    assert not demo.is_saving()

    assert demo.finish() == (expected["iterations"], expected)
    assert demo.weights() == unbroken.weights()


def test_a_second_run_on_cpu_is_refused_and_more_epochs_are_not(demo_in):
    first = demo_in("run", "cpu", 2)
    first.run_to(1)
    first.process.send_signal(signal.SIGSTOP)
    second = subprocess.run(first.command, capture_output=True, text=True, timeout=300)
    assert second.returncode == 1 and "another run is using" in second.stderr
    first.process.send_signal(signal.SIGCONT)
    assert first.process.wait(timeout=300) == 0

    resumed_from, result = demo_in("run", "cpu", 3).finish()
    assert (resumed_from, result["iterations"]) == (2 * EPOCH_LENGTH, 3 * EPOCH_LENGTH)

"""A process that is sent a number of steps, and answers with their seconds and the last loss."""

import contextlib
import math
import os
import select
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

ROUND_SECONDS = 0.3
# OpenMP's threads spin for a while after their work, on the cores that the next system needs.
PAUSE_SECONDS = 0.25


class WorkerFailed(Exception):
    pass


class Worker:
    """One system on one workload."""

    def __init__(
        self,
        system: str,
        command: Sequence[str | Path],
        settings: dict[str, str],
        stack: ExitStack,
        timeout: float | None = None,
    ) -> None:
        self.system, self.timeout = system, timeout
        self.make_room()
        start = time.perf_counter()
        self.process = stack.enter_context(
            subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env=os.environ | settings,
            )
        )
        stack.callback(self.process.send_signal, signal.SIGCONT)  # A stopped one could not end.
        self.seconds_each(1)
        self.startup_seconds = time.perf_counter() - start
        self.steps = 1

    def make_room(self) -> None:
        time.sleep(PAUSE_SECONDS)

    def warm_up(self) -> None:
        self.seconds_each(4)
        self.steps = 3
        for _ in range(2):
            self.steps = max(3, round(ROUND_SECONDS / self.seconds_each(self.steps)))

    def take_turn(self) -> float:
        """The microseconds of a step."""
        self.make_room()
        return 1e6 * self.seconds_each(self.steps)

    def seconds_each(self, steps: int) -> float:
        assert self.process.stdin and self.process.stdout
        with contextlib.suppress(BrokenPipeError):  # Its end shows in the answer.
            os.write(self.process.stdin.fileno(), b"%d\n" % steps)
        if not select.select([self.process.stdout], [], [], self.timeout)[0]:
            self.process.kill()
            raise WorkerFailed(f"{self.system} gave no answer in {self.timeout:g} s")
        answer = self.process.stdout.readline()
        if not answer:
            raise WorkerFailed(f"{self.system} ended with status {self.process.wait()}")
        try:
            seconds, loss = map(float, answer.split())
        except ValueError:
            self.process.kill()
            raise WorkerFailed(f"{self.system} printed {answer!r} in place of its time") from None
        if not math.isfinite(loss):
            raise WorkerFailed(f"{self.system} reached a loss of {loss}")
        return seconds / steps

    def peak_bytes(self) -> int | None:
        """The most memory that the process has had resident. Some sandboxes do not tell."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        words = status.partition("VmHWM:")[2].split()
        return 1024 * int(words[0]) if words else None


class StoppingWorker(Worker):
    """For a system of one process. It is stopped between its turns, so the next need not wait."""

    def make_room(self) -> None:
        pass

    def seconds_each(self, steps: int) -> float:
        self.process.send_signal(signal.SIGCONT)
        try:
            return super().seconds_each(steps)
        finally:
            self.process.send_signal(signal.SIGSTOP)

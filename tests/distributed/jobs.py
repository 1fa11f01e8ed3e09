"""Starts jobs of several processes, for the tests here and in tests/launchers."""

import contextlib
import ipaddress
import os
import re
import signal
import socket
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

BUILD = Path(os.environ["FIRESTEEL_BUILD_DIR"])
PATIENCE = 600
LOOPBACK = {"127.0.0.1"}
# The tests may run under a launcher themselves.
OF_LAUNCHERS = re.compile(
    "SLURM|SBATCH_|SALLOC_|OMPI_|PMI|MPI_|MASTER_|TORCHELASTIC_|RANK$|WORLD_SIZE"
)


class Jobs:
    """Starts commands, and knows all that descends from them by a mark in the environment."""

    def __init__(self):
        self.mark = uuid.uuid4().hex

    def start(self, *command, **variables):
        environment = {
            name: os.environ[name] for name in os.environ if not OF_LAUNCHERS.match(name)
        }
        environment["JOB_MARK"] = self.mark
        environment |= {name: str(value) for name, value in variables.items()}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(
            list(map(str, command)), env=environment, text=True, errors="replace", **pipes
        )

    def run(self, *command, **variables):
        return finish(self.start(*command, **variables))

    def living(self, variable=""):
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            try:
                text = path.read_bytes()
            except OSError:
                continue
            if self.mark.encode() in text and b"\0" + variable.encode() in b"\0" + text:
                found.append(int(path.parent.name))
        return found


def watched_jobs():
    """The body of a fixture, which fails if a process is left."""
    started = Jobs()
    yield started
    left = started.living()
    for process in left:
        os.kill(process, signal.SIGKILL)
    assert left == []


def finish(process):
    out, error = process.communicate(timeout=PATIENCE)
    return subprocess.CompletedProcess(process.args, process.returncode, out, error)


def lines_of(*results):
    for result in results:
        assert result.returncode == 0, result.stderr
    return sorted(line for result in results for line in result.stdout.splitlines())


def wait_until(condition, pause=0.002):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)


def launch(*options):
    return [BUILD / "bin/firesteel", "launch", *options, "--"]


def torchrun(*options):
    return [sys.executable, "-m", "torch.distributed.run", "--no-python", *options]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def by_hand(rank, size, port):
    return {"RANK": rank, "WORLD_SIZE": size, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}


def listening_addresses(processes):
    """Those on which the processes listen, in whichever network namespace they are."""
    found = set()
    for process in map(Path("/proc").joinpath, map(str, processes)):
        links = set()
        for descriptor in (process / "fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                links.add(os.readlink(descriptor))
        for table in process.glob("net/tcp*"):
            for row in map(str.split, table.read_text().splitlines()):
                if row[3] == "0A" and f"socket:[{row[9]}]" in links:
                    words = textwrap.wrap(row[1].partition(":")[0], 8)
                    address = b"".join(bytes.fromhex(word)[::-1] for word in words)
                    found.add(str(ipaddress.ip_address(address)))
    return found

"""Two hosts on this machine, with a cable between them and no way out, and a Slurm on them."""

import os
import shutil
import subprocess
import time

import pytest

ADDRESSES = {"host0": "198.51.100.1", "host1": "198.51.100.2"}


def check(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if result.returncode != 0:
        raise OSError(result.stderr.strip())


class Hosts:
    """Each has its own name, network and processes. As on Debian, it resolves its own name to
    127.0.1.1. All that runs on them ends with `close`."""

    def __init__(self, folder):
        self.folder = folder
        self.holders = {}
        self.inits = {}
        self.as_root = [] if os.getuid() == 0 else ["--user", "--preserve-credentials"]

    def open(self):
        """Raises OSError where this machine cannot."""
        for name in ADDRESSES:
            self.add(name)
        cable = f"ip link add eth0 type veth peer name eth0 netns {self.inits['host1']}"
        check(*self.in_network_of("host0"), *cable.split())
        for name, address in ADDRESSES.items():
            table = self.folder / f"{name}.hosts"
            known = {"localhost": "127.0.0.1"} | ADDRESSES | {name: "127.0.1.1"}
            table.write_text("".join(f"{known[host]} {host}\n" for host in known))
            script = (
                f'hostname {name}; mount --bind "$0" /etc/hosts; ip link set lo up;'
                f"ip address add {address}/24 dev eth0; ip link set eth0 up"
            )
            check(*self.on(name), "sh", "-ec", script, table)

    def add(self, name):
        command = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
        if self.as_root and self.inits:
            command = ["nsenter", "--target", self.inits["host0"], *self.as_root, *command]
        elif self.as_root:
            command.append("--map-root-user")
        # The shell is the host's init: it collects the processes that have lost their parents.
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        holder = subprocess.Popen([*command, "bash", "-c", "echo; cat; exit"], text=True, **pipes)
        self.holders[name] = holder
        if not holder.stdout.readline():
            raise OSError(holder.stderr.read().strip())
        children = ["pgrep", "--parent", str(holder.pid)]
        self.inits[name] = subprocess.check_output(children, text=True).strip()

    def on(self, name):
        """The words that run a command on that host."""
        spaces = ["--net", "--uts", "--pid", "--mount", f"--wd={self.folder}"]
        return ["nsenter", "--target", self.inits[name], *self.as_root, *spaces]

    def in_network_of(self, name):
        return ["nsenter", "--target", self.inits[name], *self.as_root, "--net"]

    def close(self):
        for holder in self.holders.values():
            holder.communicate()


SLURM_CONF = """\
ClusterName=test
SlurmctldHost=host0({host0})
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
LaunchParameters=use_interactive_step
NodeName=host0 NodeAddr={host0} CPUs=4
NodeName=host1 NodeAddr={host1} CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""


def start_slurm(hosts):
    """Returns the words that run a command on the login node, which is host0."""
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    names = "munged", "slurmctld", "slurmd", "sbatch"
    munged, slurmctld, slurmd, _ = programs = [shutil.which(name, path=path) for name in names]
    if not all(programs):
        pytest.skip("this machine has no Slurm (Debian's slurm-wlm)")
    if hosts.as_root:
        pytest.skip("Slurm's daemons need root")
    folder = hosts.folder
    (folder / "slurm.conf").write_text(SLURM_CONF.format(folder=folder, **ADDRESSES))
    (folder / "state").mkdir()
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]

    def on(name):
        return [*hosts.on(name), "env", f"SLURM_CONF={folder}/slurm.conf"]

    try:
        check(*on("host0"), munged, "--force", f"--socket={folder}/munge.socket", *files)
        check(*on("host0"), slurmctld)
        for name in ADDRESSES:
            check(*on(name), slurmd)
    except OSError as error:
        pytest.skip(f"Slurm cannot start here: {error}")
    idle = [*on("host0"), "sinfo", "--noheader", "--states=idle", "--format=%D %t"]
    deadline = time.monotonic() + 60
    while subprocess.run(idle, capture_output=True, text=True).stdout.split() != ["2", "idle"]:
        if time.monotonic() > deadline:
            logs = [log.read_text().splitlines()[-1:] for log in folder.glob("*.log")]
            pytest.skip(f"Slurm's nodes do not come up here: {logs}")
        time.sleep(0.1)
    return on("host0")

"""What rank.cpp prints, and the variables that launchers give it.

Those of Slurm 22.05, Open MPI 4.1 and 5.0, and MPICH 4.0 and 5.0 are as the real ones set them.
"""

import random

from tests.distributed.jobs import BUILD

RANK = BUILD / "tests/bin/launched_rank"
FIRESTEEL = BUILD / "bin/firesteel"
ALONE = ["rank 0 of 1 local 0 node 0 sum 0"]


def world(size, hosts=1, total=None):
    each = size // hosts
    total = size * (size - 1) // 2 if total is None else total
    return [
        f"rank {rank} of {size} local {rank % each} node {rank // each} sum {total}"
        for rank in range(size)
    ]


def new_number():
    return random.SystemRandom().randrange(1, 60_000_000)


def batch_script(job, tasks=2, nodes="host0"):
    return {
        "ENVIRONMENT": "BATCH",
        "SLURM_CLUSTER_NAME": "test",
        "SLURM_JOB_ID": job,
        "SLURM_JOB_NODELIST": nodes,
        "SLURM_JOB_NUM_NODES": 2 if "[" in nodes else 1,
        "SLURM_NTASKS": tasks,
        "SLURM_PROCID": 0,
        "SLURM_LOCALID": 0,
        "SLURM_NODEID": 0,
    }


def srun(job, rank, tasks=2, step=0, nodes="host0"):
    script = batch_script(job, tasks, nodes)
    each = tasks // script["SLURM_JOB_NUM_NODES"]
    return script | {
        "SLURM_STEP_ID": step,
        "SLURM_STEP_NODELIST": nodes,
        "SLURM_STEP_NUM_NODES": script["SLURM_JOB_NUM_NODES"],
        "SLURM_STEP_NUM_TASKS": tasks,
        "SLURM_PROCID": rank,
        "SLURM_LOCALID": rank % each,
        "SLURM_NODEID": rank // each,
    }


def open_mpi(job, rank, size=2, each=2):
    return {
        "OMPI_COMM_WORLD_RANK": rank,
        "OMPI_COMM_WORLD_SIZE": size,
        "OMPI_COMM_WORLD_LOCAL_RANK": rank % each,
        "OMPI_COMM_WORLD_LOCAL_SIZE": each,
        "PMIX_NAMESPACE": f"prterun-host0-{job}@1",
    }


def mpich(rank, size=2, each=2):
    return {
        "PMI_RANK": rank,
        "PMI_SIZE": size,
        "MPI_LOCALRANKID": rank % each,
        "MPI_LOCALNRANKS": each,
    }


def read_until(stream, text):
    """The first line that has `text`."""
    seen = []
    for line in stream:
        if text in line:
            return line
        seen.append(line)
    raise AssertionError(f"no {text!r} in {seen}")

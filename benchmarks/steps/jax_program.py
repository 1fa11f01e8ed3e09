"""jax_program.py WORKLOAD: prints JAX's training step for a TPU, as StableHLO."""

import sys

from jax_peer import make_step
from jax_workloads import make_workload

work = make_workload(sys.argv[1])
step, state = make_step(work)
print(step.trace(state, work.inputs, work.targets).lower(lowering_platforms=("tpu",)).as_text())

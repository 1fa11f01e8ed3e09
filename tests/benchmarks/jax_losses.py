"""jax_losses.py WORKLOAD FILE: prints three steps' losses, from the file's batch and weights."""

import sys

import jax
import numpy as np
from jax_peer import make_step
from jax_workloads import make_workload

work = make_workload(sys.argv[1])
inputs, targets, *weights = np.load(sys.argv[2]).values()
own, structure = jax.tree.flatten(work.weights)
given = [x.shape for x in (inputs, targets, *weights)]
assert given == [x.shape for x in (work.inputs, work.targets, *own)]
step, state = make_step(work._replace(weights=structure.unflatten(map(jax.numpy.array, weights))))
for _ in range(3):
    state, loss = step(state, inputs, targets)
    print(loss)

"""jax_peer.py SYSTEM WORKLOAD DEVICE: as bench_steps, for one jitted JAX step with Optax."""

import sys
from typing import Any

import jax
import optax
from jax_workloads import Tree, Workload, make_workload
from serve import serve


def make_step(work: Workload) -> tuple[Any, Tree]:
    """`step(state, inputs, targets) -> (state, loss)`, which donates, and the first state."""
    optimizer = optax.adamw(1e-3, weight_decay=1e-2)

    def loss_of(weights: Tree, buffers: Tree, inputs: Any, targets: Any) -> tuple[Any, Tree]:
        outputs, buffers = work.forward(weights, buffers, inputs)
        outputs = jax.tree.map(lambda output: output.astype("float32"), outputs)
        return work.loss(outputs, targets).mean(), buffers

    def step(state: Tree, inputs: Any, targets: Any) -> tuple[Tree, Any]:
        weights, buffers, moments = state
        differentiate = jax.value_and_grad(loss_of, has_aux=True)
        (loss, buffers), gradients = differentiate(weights, buffers, inputs, targets)
        updates, moments = optimizer.update(gradients, moments, weights)
        return (optax.apply_updates(weights, updates), buffers, moments), loss

    state = work.weights, work.buffers, optimizer.init(work.weights)
    return jax.jit(step, donate_argnums=0), state


def main() -> None:
    work = make_workload(sys.argv[2])
    step, state = make_step(work)

    def take_steps(steps: int) -> float:
        nonlocal state
        for _ in range(steps):
            state, loss = step(state, work.inputs, work.targets)
        jax.block_until_ready(state)
        return float(loss)

    serve(take_steps)


if __name__ == "__main__":
    main()

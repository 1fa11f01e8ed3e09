"""Prints JAX's training step for a TPU as StableHLO, or compiles it for a GPU that is not here."""

import argparse
import json
import time
from typing import Any

import jax
from jax.experimental import topologies
from jax_peer import make_step
from jax_workloads import PRODUCTS, make_workload


def compile_for_gpu(step: Any, arguments: Any, description: str, options: dict[str, Any]) -> None:
    gpus = topologies.get_topology_desc("gpu", "cuda", target_config=description, topology="1x1x1")
    place = jax.sharding.SingleDeviceSharding(gpus.devices[0])
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place), arguments
    )
    lowered = step.lower(*shapes)
    start = time.perf_counter()
    memory = lowered.compile(options).memory_analysis()
    seconds = time.perf_counter() - start
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    print(json.dumps({"peak_bytes": held + memory.temp_size_in_bytes, "compile_seconds": seconds}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload")
    parser.add_argument("precision", choices=["float32", "fastest", "bf16"])
    parser.add_argument("--gpu", help="XLA's description of it")
    parser.add_argument("--options", type=json.loads, default={}, help="the compiler's, as JSON")
    given = parser.parse_args()
    if given.precision == "float32":
        jax.config.update("jax_default_matmul_precision", "highest")
    if given.precision == "bf16":
        PRODUCTS.set(jax.numpy.bfloat16)
    work = make_workload(given.workload)
    step, state = make_step(work)
    arguments = state, work.inputs, work.targets
    if given.gpu:
        compile_for_gpu(step, arguments, given.gpu, given.options)
    else:
        print(step.trace(*arguments).lower(lowering_platforms=("tpu",)).as_text())


if __name__ == "__main__":
    main()

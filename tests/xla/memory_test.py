"""The benchmark's steps need little more memory than JAX's, by XLA's compiler for an H100."""

import pytest

from benchmarks.xla.compare import JAX, jax_on_gpu, plan_of
from tests.xla.processes import needs_gpu_compiler


@needs_gpu_compiler
@pytest.mark.skipif(not JAX[0].exists(), reason="JAX is not installed")
@pytest.mark.parametrize("precision", ["float32", "fastest", "bf16"])
@pytest.mark.parametrize("workload", ["cnn", "gpt", "llama"])
def test_peak_memory(workload, precision):
    ours = plan_of("--gpu", "h100-1", workload, precision)["peak_bytes"]
    assert ours <= 1.1 * jax_on_gpu("h100-1", workload, precision)["peak_bytes"]

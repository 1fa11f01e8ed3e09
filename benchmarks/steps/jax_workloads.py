"""The models and batches of workloads.cpp, in JAX, with the layouts that are usual there."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

WIDTH, HEADS, VOCABULARY = 128, 4, 256
EPSILON, MOMENTUM = 1e-5, 0.1
Tree = Any
RANDOM = np.random.default_rng(0)


class Workload(NamedTuple):
    forward: Callable[[Tree, Tree, Array], tuple[Array, Tree]]
    """`(weights, buffers, inputs)` to the logits and the new buffers."""
    weights: Tree
    buffers: Tree
    inputs: Array
    targets: Array


def normal(*shape: int) -> Array:
    return jnp.asarray(RANDOM.standard_normal(shape, np.float32))


def integers(limit: int, *shape: int) -> Array:
    return jnp.asarray(RANDOM.integers(limit, size=shape, dtype=np.int32))


def new_layer(*shape: int) -> Tree:
    """A weight whose last axis is the outputs, and a bias, drawn as PyTorch draws them."""
    bound = np.prod(shape[:-1]) ** -0.5
    sizes = shape, shape[-1:]
    return [jnp.asarray(RANDOM.uniform(-bound, bound, size), jnp.float32) for size in sizes]


def new_norm(width: int) -> Tree:
    return [jnp.ones(width), jnp.zeros(width)]


def linear(layer: Tree, x: Array) -> Array:
    return x @ layer[0] + layer[1]


def layer_norm(norm: Tree, x: Array) -> Array:
    return jax.nn.standardize(x, epsilon=EPSILON) * norm[0] + norm[1]


def batch_norm(norm: Tree, running: Tree, x: Array) -> tuple[Array, Tree]:
    mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
    count = x.size // x.shape[-1]
    seen = variance * count / (count - 1), mean
    running = [old + MOMENTUM * (new - old) for old, new in zip(running, seen, strict=True)]
    return (x - mean) * lax.rsqrt(variance + EPSILON) * norm[0] + norm[1], running


def perceptron(batch: int, *widths: int) -> Workload:
    def forward(weights: Tree, buffers: Tree, x: Array) -> tuple[Array, Tree]:
        for layer in weights[:-1]:
            x = jax.nn.relu(linear(layer, x))
        return linear(weights[-1], x), buffers

    weights = [new_layer(*pair) for pair in pairwise(widths)]
    return Workload(forward, weights, [], normal(batch, widths[0]), integers(widths[-1], batch))


def convolutional() -> Workload:
    def forward(weights: Tree, buffers: Tree, x: Array) -> tuple[Array, Tree]:
        layouts, window, updated = ("NHWC", "HWIO", "NHWC"), (1, 2, 2, 1), []
        for ((kernel, bias), norm), running in zip(weights[:-1], buffers, strict=True):
            x = lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layouts)
            x, running = batch_norm(norm, running, x + bias)
            x = lax.reduce_window(jax.nn.relu(x), -jnp.inf, lax.max, window, window, "VALID")
            updated.append(running)
        return linear(weights[-1], x.reshape(len(x), -1)), updated

    blocks = [[new_layer(3, 3, *pair), new_norm(pair[1])] for pair in pairwise((1, 32, 64))]
    weights, buffers = [*blocks, new_layer(3136, 10)], [new_norm(32), new_norm(64)]
    return Workload(forward, weights, buffers, normal(64, 28, 28, 1), integers(10, 64))


def new_block() -> Tree:
    attention = [new_norm(WIDTH), new_layer(WIDTH, 3 * WIDTH), new_layer(WIDTH, WIDTH)]
    return [*attention, new_norm(WIDTH), new_layer(WIDTH, 4 * WIDTH), new_layer(4 * WIDTH, WIDTH)]


def block(weights: Tree, x: Array) -> Array:
    norm1, qkv, project, norm2, up, down = weights
    heads = linear(qkv, layer_norm(norm1, x)).reshape(*x.shape[:2], 3, HEADS, -1)
    attended = jax.nn.dot_product_attention(*jnp.unstack(heads, axis=2), is_causal=True)
    y = x + linear(project, attended.reshape(x.shape))
    return y + linear(down, jax.nn.gelu(linear(up, layer_norm(norm2, y)), approximate=False))


def transformer() -> Workload:
    def forward(weights: Tree, buffers: Tree, tokens: Array) -> tuple[Array, Tree]:
        table, *blocks, norm, head = weights
        x = table[tokens]
        for layers in blocks:
            x = block(layers, x)
        return linear(head, layer_norm(norm, x)).reshape(-1, VOCABULARY), buffers

    weights = [normal(VOCABULARY, WIDTH), *(new_block() for _ in range(4))]
    weights += [new_norm(WIDTH), new_layer(WIDTH, VOCABULARY)]
    tokens, targets = integers(VOCABULARY, 16, 64), integers(VOCABULARY, 16 * 64)
    return Workload(forward, weights, [], tokens, targets)


def make_workload(name: str) -> Workload:
    if name == "tiny":
        return perceptron(32, 16, 64, 64, 4)
    if name == "mlp":
        return perceptron(64, 784, 256, 128, 10)
    return {"cnn": convolutional, "gpt": transformer}[name]()

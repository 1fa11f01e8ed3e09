"""The models and batches of workloads.cpp, in JAX, with the layouts that are usual there.

The weights are in the order of PyTorch's `parameters()`.
"""

from collections.abc import Callable
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

WIDTH, HEADS, VOCABULARY = 128, 4, 256
EPSILON, MOMENTUM = 1e-5, 0.1
LOG_ROOT_TWO_PI = 0.9189385332046727
Tree = Any
RANDOM = np.random.default_rng(0)
PRODUCTS: ContextVar[Any] = ContextVar("the dtype of the products", default=jnp.float32)


class Workload(NamedTuple):
    forward: Callable[[Tree, Tree, Array], tuple[Tree, Tree]]
    """`(weights, buffers, inputs)` to the outputs and the new buffers."""
    weights: Tree
    buffers: Tree
    inputs: Array
    targets: Array
    loss: Callable[[Tree, Array], Array] = optax.softmax_cross_entropy_with_integer_labels
    """`(outputs, targets)` to what the step takes the mean of."""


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


def cast(x: Array) -> Array:
    """As PyTorch's autocast casts the operands of a product."""
    return x.astype(PRODUCTS.get())


def multiply(x: Array, weight: Array) -> Array:
    return cast(x) @ cast(weight)


def linear(layer: Tree, x: Array) -> Array:
    return multiply(x, layer[0]) + cast(layer[1])


def attend(*heads: Array) -> Array:
    return jax.nn.dot_product_attention(*map(cast, heads), is_causal=True)


def convolve(kernel: Array, x: Array, stride: int = 1) -> Array:
    return lax.conv_general_dilated(
        cast(x),
        cast(kernel),
        (stride, stride),
        [(len(kernel) // 2,) * 2] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // kernel.shape[2],
    )


def layer_norm(norm: Tree, x: Array) -> Array:
    return jax.nn.standardize(x, epsilon=EPSILON) * norm[0] + norm[1]


def batch_norm(norm: Tree, running: Tree, x: Array) -> tuple[Array, Tree]:
    x = x.astype(jnp.float32)
    mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
    count = x.size // x.shape[-1]
    seen = variance * count / (count - 1), mean
    running = [old + MOMENTUM * (new - old) for old, new in zip(running, seen, strict=True)]
    return cast((x - mean) * lax.rsqrt(variance + EPSILON) * norm[0] + norm[1]), running


def perceptron(batch: int, *widths: int) -> Workload:
    def forward(weights: Tree, buffers: Tree, x: Array) -> tuple[Array, Tree]:
        for layer in weights[:-1]:
            x = jax.nn.relu(linear(layer, x))
        return linear(weights[-1], x), buffers

    weights = [new_layer(*pair) for pair in pairwise(widths)]
    return Workload(forward, weights, [], normal(batch, widths[0]), integers(widths[-1], batch))


def convolutional() -> Workload:
    def forward(weights: Tree, buffers: Tree, x: Array) -> tuple[Array, Tree]:
        window, updated = (1, 2, 2, 1), []
        for ((kernel, bias), norm), running in zip(weights[:-1], buffers, strict=True):
            x, running = batch_norm(norm, running, convolve(kernel, x) + cast(bias))
            x = lax.reduce_window(jax.nn.relu(x), -jnp.inf, lax.max, window, window, "VALID")
            updated.append(running)
        return linear(weights[-1], x.reshape(len(x), -1)), updated

    blocks = [[new_layer(3, 3, *pair), new_norm(pair[1])] for pair in pairwise((1, 32, 64))]
    weights, buffers = [*blocks, new_layer(3136, 10)], [new_norm(32), new_norm(64)]
    return Workload(forward, weights, buffers, normal(64, 28, 28, 1), integers(10, 64))


def new_block() -> Tree:
    attention = [new_layer(WIDTH, 3 * WIDTH), new_layer(WIDTH, WIDTH)]
    wide = [new_layer(WIDTH, 4 * WIDTH), new_layer(4 * WIDTH, WIDTH)]
    return [new_norm(WIDTH), new_norm(WIDTH), *attention, *wide]


def block(weights: Tree, x: Array) -> Array:
    norm1, norm2, qkv, project, up, down = weights
    heads = linear(qkv, layer_norm(norm1, x)).reshape(*x.shape[:2], 3, HEADS, -1)
    attended = attend(*jnp.unstack(heads, axis=2))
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


def ppo() -> Workload:
    def network(layers: Tree, x: Array) -> Array:
        for layer in layers[:-1]:
            x = jnp.tanh(linear(layer, x))
        return linear(layers[-1], x)

    def forward(weights: Tree, buffers: Tree, x: Array) -> tuple[Tree, Tree]:
        log_deviation, actor, critic = weights
        return (log_deviation, network(actor, x), network(critic, x)[:, 0]), buffers

    def loss(outputs: Tree, rollout: Array) -> Array:
        log_deviation, means, values = outputs
        advantages = rollout[:, 7]
        z = (rollout[:, :6] - means) / jnp.exp(log_deviation)
        log_chances = (-0.5 * z**2 - log_deviation - LOG_ROOT_TWO_PI).sum(-1)
        ratio = jnp.exp(log_chances - rollout[:, 6])
        gain = jnp.minimum(ratio * advantages, ratio.clip(0.8, 1.2) * advantages).mean()
        error = ((values - rollout[:, 8]) ** 2).mean()
        entropy = (log_deviation + (0.5 + LOG_ROOT_TWO_PI)).sum()
        return -gain + 0.5 * error - 0.01 * entropy

    networks = [[new_layer(*pair) for pair in pairwise((17, 64, 64, last))] for last in (6, 1)]
    rollout = normal(64, 9)
    rollout = rollout.at[:, 6].set((-0.5 * rollout[:, :6] ** 2 - LOG_ROOT_TWO_PI).sum(-1))
    return Workload(forward, [jnp.zeros(6), *networks], [], normal(64, 17), rollout, loss)


def new_normed(*shape: int) -> Tree:
    return [new_layer(*shape)[0], new_norm(shape[-1])]


def normed(layer: Tree, old: Tree, new: list[Tree], x: Array) -> Array:
    """A convolution and its batch norm, whose statistics are the next of `old` and join `new`."""
    x, running = batch_norm(layer[1], old[len(new)], convolve(layer[0], x))
    new.append(running)
    return x


def biased(layer: Tree, x: Array, stride: int = 1) -> Array:
    return convolve(layer[0], x, stride) + cast(layer[1])


def tower() -> Workload:
    def forward(weights: Tree, buffers: Tree, x: Array) -> tuple[Array, Tree]:
        stem, *blocks, head, last = weights
        updated: list[Tree] = []
        x = biased(stem, x)
        for first, second in blocks:
            y = jax.nn.relu(normed(first, buffers, updated, x))
            x = jax.nn.relu(x + normed(second, buffers, updated, y))
        return linear(last, biased(head, x).reshape(len(x), -1)), updated

    blocks = [[new_normed(3, 3, 64, 64) for _ in range(2)] for _ in range(4)]
    weights = [new_layer(3, 3, 8, 64), *blocks, new_layer(1, 1, 64, 2), new_layer(128, 64)]
    buffers = [new_norm(64) for _ in range(8)]
    return Workload(forward, weights, buffers, normal(64, 8, 8, 8), integers(64, 64))


def mobile() -> Workload:
    def forward(weights: Tree, buffers: Tree, x: Array) -> tuple[Array, Tree]:
        stem, *blocks, last = weights
        updated: list[Tree] = []
        x = biased(stem, x, stride=2)
        for expand, depthwise, gate, project in blocks:
            wide = jax.nn.silu(normed(expand, buffers, updated, x))
            wide = jax.nn.silu(normed(depthwise, buffers, updated, wide))
            opening = jax.nn.sigmoid(biased(gate, wide.mean((1, 2), keepdims=True)))
            x = x + biased(project, wide * opening)
        return linear(last, x.mean((1, 2))), updated

    def new_inverted_residual() -> Tree:
        widening = [new_normed(1, 1, 24, 96), new_normed(3, 3, 1, 96)]
        return [*widening, new_layer(1, 1, 96, 96), new_layer(1, 1, 96, 24)]

    blocks = [new_inverted_residual() for _ in range(3)]
    weights = [new_layer(3, 3, 3, 24), *blocks, new_layer(24, 10)]
    buffers = [new_norm(96) for _ in range(6)]
    return Workload(forward, weights, buffers, normal(32, 32, 32, 3), integers(10, 32))


def llama() -> Workload:
    angles = np.tile(np.outer(np.arange(128), 1e4 ** (np.arange(16) / -16)), 2)[:, None]
    cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)

    def rms_norm(weight: Array, x: Array) -> Array:
        return x * lax.rsqrt((x**2).mean(-1, keepdims=True) + 1e-6) * weight

    def rotated(x: Array) -> Array:
        first, second = jnp.split(x, 2, -1)
        return x * cos + jnp.concatenate([-second, first], -1) * sin

    def forward(weights: Tree, buffers: Tree, tokens: Array) -> tuple[Array, Tree]:
        table, *blocks, norm, head = weights
        x = table[tokens]
        for norm1, norm2, *qkv, project, gate, up, down in blocks:
            y = rms_norm(norm1, x)
            query, key, value = (multiply(y, each).reshape(*tokens.shape, -1, 32) for each in qkv)
            y = attend(rotated(query), rotated(key), value)
            x = x + multiply(y.reshape(x.shape), project)
            y = rms_norm(norm2, x)
            x = x + multiply(jax.nn.silu(multiply(y, gate)) * multiply(y, up), down)
        return multiply(rms_norm(norm, x), head).reshape(tokens.size, -1), buffers

    def new_llama_block() -> Tree:
        shapes = [*((192, width) for width in (192, 64, 64, 192, 512, 512)), (512, 192)]
        return [jnp.ones(192), jnp.ones(192), *(new_layer(*shape)[0] for shape in shapes)]

    weights = [normal(2048, 192), *(new_llama_block() for _ in range(3))]
    weights += [jnp.ones(192), new_layer(192, 2048)[0]]
    return Workload(forward, weights, [], integers(2048, 4, 128), integers(2048, 4 * 128))


def make_workload(name: str) -> Workload:
    if name == "tiny":
        return perceptron(32, 16, 64, 64, 4)
    if name == "mlp":
        return perceptron(64, 784, 256, 128, 10)
    later = {"ppo": ppo, "tower": tower, "mobile": mobile, "llama": llama}
    return {"cnn": convolutional, "gpt": transformer, **later}[name]()

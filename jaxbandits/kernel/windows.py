"""Convolutions and the other operations on a sliding window, written in JAX."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax


def convolve(
    x: Array,
    weights: Array,
    *,
    window_strides: Sequence[int],
    padding: Sequence[tuple[int, int]],
    lhs_dilation: Sequence[int],
    rhs_dilation: Sequence[int],
    dimension_numbers: Any,
    feature_group_count: int,
    batch_group_count: int,
    preferred_element_type: Any,
) -> Array:
    """Each place of the result is a product of the weights with one window."""
    x_axes, weight_axes, result_axes = dimension_numbers
    dtype, groups = preferred_element_type or x.dtype, feature_group_count * batch_group_count
    x, weights = x.transpose(x_axes).astype(dtype), weights.transpose(weight_axes).astype(dtype)
    outputs, features, *window = weights.shape
    if batch_group_count > 1:
        x = x.reshape(groups, len(x) // groups, *x.shape[1:]).swapaxes(0, 1)
    else:
        x = x.reshape(len(x), groups, features, *x.shape[2:])
    weights = weights.reshape(groups, outputs // groups, features, *window)

    def product(part: Array, is_inside: Array) -> Array:
        """Padding adds nothing, even under a weight that is not finite."""
        used = jnp.where(jnp.broadcast_to(is_inside, weights.shape), weights, 0)
        inner = list(range(3, 4 + len(window)))
        return jnp.einsum(part, [0, 1, *inner], used, [1, 2, *inner], [0, 1, 2]).reshape(
            -1, outputs
        )

    geometry = window, window_strides, padding, lhs_dilation, rhs_dilation
    result = _slide(product, x, *geometry)
    return jnp.moveaxis(result, range(result.ndim), result_axes)


def reduce_window(
    reduce: Callable[[Array, Sequence[int]], Array],
    x: Array,
    *,
    window_dimensions: Sequence[int],
    window_strides: Sequence[int],
    padding: Sequence[tuple[int, int]],
    base_dilation: Sequence[int],
    window_dilation: Sequence[int],
) -> Array:
    def reduced(part: Array, is_inside: Array) -> Array:
        neutral = reduce(jnp.zeros(0, x.dtype), (0,))
        return reduce(jnp.where(is_inside, part, neutral), tuple(range(x.ndim)))

    geometry = window_dimensions, window_strides, padding, base_dilation, window_dilation
    return _slide(reduced, x, *geometry)


def _slide(
    function: Callable[[Array, Array], Array],
    x: Array,
    window: Sequence[int],
    strides: Sequence[int],
    padding: Sequence[tuple[int, int]],
    dilation: Sequence[int],
    window_dilation: Sequence[int],
) -> Array:
    """Apply a function to each window over the last axes, and to the mask of what is not padding
    in it. The windows' places become the last axes of the result."""
    whole = x.shape[: x.ndim - len(window)]
    gaps = [(*ends, step - 1) for ends, step in zip(padding, dilation, strict=True)]
    is_inside = lax.pad(jnp.ones(x.shape[len(whole) :], bool), False, gaps)
    x = lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0)] * len(whole) + gaps)
    spans = [(size - 1) * step + 1 for size, step in zip(window, window_dilation, strict=True)]
    sizes = zip(x.shape[len(whole) :], spans, strides, strict=True)
    counts = [(size - span) // stride + 1 for size, span, stride in sizes]
    if min(*counts, *window, x.size) < 1:
        raise NotImplementedError

    def at(number: Array) -> Array:
        def cut(array: Array) -> Array:
            for axis in range(-len(window), 0):
                start = number // math.prod(counts[axis:][1:]) % counts[axis] * strides[axis]
                array = lax.dynamic_slice_in_dim(array, start, spans[axis], axis)
                array = lax.slice_in_dim(array, 0, None, window_dilation[axis], axis)
            return array

        return function(cut(x), cut(is_inside))

    results = jnp.moveaxis(lax.map(at, jnp.arange(math.prod(counts), dtype=jnp.uint32)), 0, -1)
    return results.reshape(*results.shape[:-1], *counts)

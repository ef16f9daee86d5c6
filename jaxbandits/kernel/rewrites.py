"""Operations that are written in JAX itself, in terms of those that have a rule.

Each function takes the operands and the parameters of the primitive that it replaces.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax


def mapped_while(
    test: Callable[..., Any], body: Callable[..., Any], tested: int, used: int, *operands: Array
) -> list[Array]:
    """A `while` that `vmap` has given an array of tests. Each element stops when its own fails.

    The operands are `tested` constants of the test, `used` constants of the body, and the carry.
    """

    def going(carry: list[Array]) -> Array:
        flags: Array = test(*operands[:tested], *carry)[0]
        return flags

    def step(carry: list[Array]) -> list[Array]:
        flags, after = going(carry), body(*operands[tested : tested + used], *carry)
        return [
            lax.select(lax.broadcast_in_dim(flags, old.shape, range(flags.ndim)), new, old)
            for old, new in zip(carry, after, strict=True)
        ]

    return lax.while_loop(lambda carry: going(carry).any(), step, list(operands[tested + used :]))


def _lu(matrices: Array) -> Any:
    """Gaussian elimination with partial pivoting: the factors, the swaps and the permutation."""
    if matrices.ndim > 2:
        return lax.map(_lu, matrices)
    rows, columns = (jnp.arange(size, dtype=jnp.int32) for size in matrices.shape)

    def eliminate(carry: tuple[Array, Array], k: Array) -> tuple[tuple[Array, Array], Array]:
        a, order = carry
        pivot = lax.argmax(jnp.where(rows >= k, jnp.abs(a[:, k]), -1), 0, jnp.int32)
        a, order = (x.at[k].set(x[pivot]).at[pivot].set(x[k]) for x in (a, order))
        factors = (a[:, k] / jnp.where(a[k, k] == 0, 1, a[k, k]))[:, None]
        reduced = jnp.where((columns == k)[None], factors, a - factors * a[k][None])
        return (jnp.where((rows > k)[:, None] & (columns >= k)[None], reduced, a), order), pivot

    (factors, order), pivots = lax.scan(eliminate, (matrices, rows), rows[: len(columns)])
    return factors, pivots, order


def _sort(*operands: Array, dimension: int, num_keys: int, is_stable: bool) -> list[Array]:
    """A stable sort, with NaN last. Each element's place is the number of those before it."""
    operands = tuple(jnp.moveaxis(operand, dimension, -1) for operand in operands)
    places = lax.broadcasted_iota(jnp.int32, operands[0].shape, operands[0].ndim - 1)
    precedes = places[..., None, :] < places[..., None]
    for key in reversed(operands[:num_keys]):
        a, b = key[..., None, :], key[..., None]
        less, more = (
            (a < b) | (jnp.isnan(b) > jnp.isnan(a)),
            (b < a) | (jnp.isnan(a) > jnp.isnan(b)),
        )
        precedes = less | (precedes & ~more)
    ranks = precedes.sum(axis=-1, dtype=jnp.int32)
    placed = (jnp.put_along_axis(x, ranks, x, axis=-1, inplace=False) for x in operands)
    return [jnp.moveaxis(operand, -1, dimension) for operand in placed]


def _random_gamma(keys: Array, shapes: Array, *, log_space: bool) -> Array:
    """`jax.random.gamma`, on which beta, Dirichlet, χ² and Student's t are built."""
    keys = jax.vmap(lambda key: jax.random.split(key, shapes.size // keys.size))(keys.ravel())
    draws: Array = lax.map(
        lambda one: _gamma(one[0], one[1], log_space), (keys.ravel(), shapes.ravel())
    )
    return draws.reshape(shapes.shape)


def _gamma(key: Array, shape: Array, log_space: bool) -> Array:
    """Marsaglia and Tsang (2000). It splits its keys as JAX does, so the draws are JAX's."""
    zero, uniform = jnp.zeros_like(shape), functools.partial(jax.random.uniform, dtype=shape.dtype)
    d = jnp.where(shape >= 1, shape, shape + 1) - 1 / 3
    c = (1 / 3) / jnp.sqrt(d)

    def draw_normal(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, own = jax.random.split(carry[0])
        x = jax.random.normal(own, dtype=shape.dtype)
        return key, x, 1 + x * c

    def propose(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, normal_key, uniform_key = jax.random.split(carry[0], 3)
        _, x, v = lax.while_loop(lambda now: now[2] <= 0, draw_normal, (normal_key, zero, zero))
        square, cube, u = x * x, v * v * v, uniform(uniform_key)
        bound = square / 2 + d * (1 - cube + jnp.log(cube))
        return key, cube, (u >= 1 - 0.0331 * square**2) & (jnp.log(u) >= bound)

    key, boost_key = jax.random.split(key)
    cube = lax.while_loop(lambda carry: carry[2], propose, (key, zero, jnp.asarray(True)))[1]
    log_boost = jnp.log1p(-uniform(boost_key))
    log_boost = jnp.where((shape >= 1) | (log_boost == 0), 0, log_boost / shape)
    return jnp.log(d * cube) + log_boost if log_space else d * cube * jnp.exp(log_boost)


def _tile(array: Array, *, reps: tuple[int, ...]) -> Array:
    for axis, count in enumerate(reps):
        array = jnp.take(array, jnp.arange(count * array.shape[axis]), axis, mode="wrap")
    return array


REWRITES: dict[str, Callable[..., Any]] = {
    "lu": _lu,
    "random_gamma": _random_gamma,
    "sort": _sort,
    "tile": _tile,
}

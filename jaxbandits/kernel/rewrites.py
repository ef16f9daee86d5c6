"""Operations that are written in JAX itself, in terms of those that have a rule.

Each function takes the operands and the parameters of the primitive that it replaces. It raises
`NotImplementedError` for a form that it does not cover.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.kernel import decompositions, windows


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


def _top_k(x: Array, *, k: int, axis: int = -1, is_stable: bool = True) -> list[Array]:
    """Unlike `sort`, it goes by IEEE's total order: -NaN < -inf < -0 < +0 < inf < NaN."""
    axis %= x.ndim
    rising = x
    if jnp.issubdtype(x.dtype, jnp.floating):
        bits = lax.bitcast_convert_type(x, f"int{8 * x.dtype.itemsize}")
        rising = jnp.where(bits < 0, bits ^ jnp.iinfo(bits.dtype).max, bits)
    places = lax.broadcasted_iota(jnp.int32, x.shape, axis)
    if not 0 < k <= x.shape[axis].bit_length():
        ordered = lax.sort((~rising, x, places), axis)
        return [lax.slice_in_dim(array, 0, k, axis=axis) for array in ordered[1:]]

    def following(last: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        """A pass for each of a few elements is quicker than sorting them all."""
        is_left = (rising < last[0]) | ((rising == last[0]) & (places > last[1]))
        best = jnp.where(is_left, rising, lowest).max(axis, keepdims=True)
        place = jnp.where(is_left & (rising == best), places, x.shape[axis]).min(axis)
        return (best, jnp.expand_dims(place, axis)), place

    lowest, highest = rising.min(axis, keepdims=True), rising.max(axis, keepdims=True)
    start = highest, jnp.full(highest.shape, -1, jnp.int32)
    chosen = jnp.moveaxis(lax.scan(following, start, length=k)[1], 0, axis)
    return [jnp.take_along_axis(x, chosen, axis, mode="clip"), chosen]


def _cumulative_logsumexp(x: Array, *, axis: int, reverse: bool) -> Array:
    def add(total: Array, row: Array) -> tuple[Array, Array]:
        total = jnp.logaddexp(total, row)
        return total, total

    rows = jnp.moveaxis(x, axis, 0)
    start = jnp.full(rows.shape[1:], -jnp.inf, x.dtype)
    return jnp.moveaxis(lax.scan(add, start, rows, reverse=reverse)[1], 0, axis)


def _sin_pi(x: Array) -> Array:
    """sin(πx), which `betaln` calls since jax 0.12."""
    whole = jnp.round(x)
    sine = jnp.sin(math.pi * (x - whole))
    return jnp.where(x == whole, 0 * x, jnp.where(whole % 2 == 0, sine, -sine))


def _log2(x: Array) -> Array:
    """n + log2(m), where x = 2ⁿm and m is within √2 of 1."""
    mantissa, exponent = jnp.frexp(x)
    is_low = mantissa < math.sqrt(0.5)
    whole = jnp.where(is_low, exponent - 1, exponent).astype(x.dtype)
    return whole + jnp.log(jnp.where(is_low, 2 * mantissa, mantissa)) / math.log(2)


def _exp2(x: Array) -> Array:
    """2ⁿ exp(r ln 2), where x = n + r and n is the nearest integer."""
    info, integer = jnp.finfo(x.dtype), f"int{8 * x.dtype.itemsize}"
    whole = jnp.round(jnp.clip(x, 2 * info.minexp, -2 * info.minexp))
    result, n = jnp.exp((x - whole) * math.log(2)), whole.astype(integer)
    for half in (n >> 1, n - (n >> 1)):  # 2ⁿ itself may be out of range
        result *= lax.bitcast_convert_type((half + (info.maxexp - 1)) << info.nmant, x.dtype)
    return result


def _random_gamma(keys: Array, shapes: Array, *, log_space: bool) -> Array:
    """`jax.random.gamma`, on which beta, Dirichlet, χ² and Student's t are built."""
    keys = jax.vmap(lambda key: jax.random.split(key, shapes.size // keys.size))(keys.ravel())
    draws: Array = lax.map(
        lambda pair: _gamma(pair[0], pair[1], log_space), (keys.ravel(), shapes.ravel())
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
        _, x, v = lax.while_loop(lambda carry: carry[2] <= 0, draw_normal, (normal_key, zero, zero))
        square, cube, u = x * x, v * v * v, uniform(uniform_key)
        bound = square / 2 + d * (1 - cube + jnp.log(cube))
        return key, cube, (u >= 1 - 0.0331 * square**2) & (jnp.log(u) >= bound)

    key, boost_key = jax.random.split(key)
    cube = lax.while_loop(lambda carry: carry[2], propose, (key, zero, jnp.asarray(True)))[1]
    log_boost = jnp.log1p(-uniform(boost_key))
    log_boost = jnp.where((shape >= 1) | (log_boost == 0), 0, log_boost / shape)
    return jnp.log(d * cube) + log_boost if log_space else d * cube * jnp.exp(log_boost)


def _random_poisson(key: Array, means: Array, *, dtype: Any) -> Array:
    """Knuth's method below a mean of 10, and Hörmann's (1993) above. Keys are split as in JAX."""
    if key.ndim:
        draws: Array = lax.map(lambda pair: _random_poisson(*pair, dtype=dtype), (key, means))
        return draws
    uniform = functools.partial(jax.random.uniform, shape=means.shape, dtype=jnp.float32)
    is_large = (means >= 10) & jnp.isfinite(means)
    limit = jnp.where(means < 10, -means, 0)

    def multiply(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, count, log_product = carry
        key, own = jax.random.split(key)
        return key, count + (log_product > limit), log_product + jnp.log(uniform(own))

    b = 0.931 + 2.53 * jnp.sqrt(means)
    a = -0.059 + 0.02483 * b

    def propose(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, count, pending = carry
        key, u_key, v_key = jax.random.split(key, 3)
        u, v = uniform(u_key) - 0.5, uniform(v_key)
        edge = 0.5 - jnp.abs(u)
        k = jnp.floor((2 * a / edge + b) * u + means + 0.43)
        height = jnp.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b))
        is_below = height <= k * jnp.log(means) - means - lax.lgamma(k + 1)
        is_sure = (edge >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        accepted = is_sure | (is_below & (k >= 0) & ((edge >= 0.013) | (v <= edge)))
        return key, jnp.where(pending, k.astype(dtype), count), pending & ~accepted

    start = key, jnp.full(means.shape, -1, dtype), jnp.zeros(means.shape, jnp.float32)
    counts = lax.while_loop(lambda carry: (carry[2] > limit).any(), multiply, start)[1]
    counts = lax.while_loop(lambda carry: carry[2].any(), propose, (key, counts, is_large))[1]
    return jnp.where(means == 0, 0, counts)


def _polynomial(x: Array, *coefficients: Array) -> Array:
    """Horner's rule, for coefficients that begin with the constant term."""
    return functools.reduce(
        lambda total, coefficient: total * x + coefficient,
        coefficients[-2::-1],
        coefficients[-1] + jnp.zeros_like(x),
    )


def _tile(array: Array, *, reps: tuple[int, ...]) -> Array:
    for axis, count in enumerate(reps):
        array = jnp.take(array, jnp.arange(count * array.shape[axis]), axis, mode="wrap")
    return array


REWRITES: dict[str, Callable[..., Any]] = {
    "conv_general_dilated": windows.convolve,
    "cumlogsumexp": _cumulative_logsumexp,
    "eigh": decompositions.eigh,
    "fmuladd": lambda a, b, c: a * b + c,
    "log2": lambda x: jnp.log(x) / math.log(2),
    "lu": decompositions.lu,
    "lu_pivots_to_permutation": decompositions.pivots_to_permutation,
    "one_minus_square": lambda x: (1 + x) * (1 - x),
    "polynomial": _polynomial,
    "qr": decompositions.qr,
    "random_gamma": _random_gamma,
    "random_poisson": _random_poisson,
    "reduce_window_max": functools.partial(windows.reduce_window, lax.reduce_max),
    "reduce_window_min": functools.partial(windows.reduce_window, lax.reduce_min),
    "reduce_window_sum": functools.partial(windows.reduce_window, lax.reduce_sum),
    "sinpi": _sin_pi,
    "svd": decompositions.svd,
    "tile": _tile,
    "top_k": _top_k,
}
if jax.__version_info__ >= (0, 12, 1):  # from which they are exact at powers of two
    REWRITES |= {"exp2": _exp2, "log2": _log2}

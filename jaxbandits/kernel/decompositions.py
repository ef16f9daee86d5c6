"""Decompositions of a matrix, written in JAX in terms of operations that have a rule.

Jacobi's rotations visit the same entries in every lane, and each lane stops when its own matrix has
converged. They work on rows, which lie together in memory.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.kernel.ir import UNROLL

T = TypeVar("T")

_MOST_SWEEPS = 40
"""Convergence is quadratic, and takes about ten sweeps at most."""


def _batched(function: Callable[..., Any]) -> Callable[..., Any]:
    """Apply a function of one matrix to each of a batch."""

    @functools.wraps(function)
    def for_each(matrices: Array, **params: Any) -> Any:
        if matrices.ndim > 2:
            return lax.map(functools.partial(for_each, **params), matrices)
        return function(matrices, **params)

    return for_each


@_batched
def lu(matrix: Array) -> tuple[Array, Array, Array]:
    """Gaussian elimination with partial pivoting: the factors, the swaps and the permutation."""
    rows, columns = (jnp.arange(size, dtype=jnp.int32) for size in matrix.shape)

    def eliminate(carry: tuple[Array, Array], k: Array) -> tuple[tuple[Array, Array], Array]:
        a, order = carry
        pivot = lax.argmax(jnp.where(rows >= k, jnp.abs(a[:, k]), -1), 0, jnp.int32)
        a, order = (x.at[k].set(x[pivot]).at[pivot].set(x[k]) for x in (a, order))
        factors = (a[:, k] / jnp.where(a[k, k] == 0, 1, a[k, k]))[:, None]
        reduced = jnp.where((columns == k)[None], factors, a - factors * a[k][None])
        return (jnp.where((rows > k)[:, None] & (columns >= k)[None], reduced, a), order), pivot

    (factors, order), pivots = lax.scan(eliminate, (matrix, rows), rows[: len(columns)])
    return factors, pivots, order


def pivots_to_permutation(pivots: Array, *, permutation_size: int) -> Array:
    if pivots.ndim > 1:
        each = functools.partial(pivots_to_permutation, permutation_size=permutation_size)
        orders: Array = lax.map(each, pivots)
        return orders

    def swap(k: Array, order: Array) -> Array:
        return order.at[k].set(order[pivots[k]]).at[pivots[k]].set(order[k])

    order: Array = lax.fori_loop(0, len(pivots), swap, jnp.arange(permutation_size, dtype="int32"))
    return order


@_batched
def qr(matrix: Array, *, full_matrices: bool, pivoting: bool = False, **unused: Any) -> list[Array]:
    """Householder's reflections, with LAPACK's signs."""
    if pivoting or not matrix.size:
        raise NotImplementedError
    places, steps = jnp.arange(len(matrix)), jnp.arange(min(matrix.shape))

    def reflected(rows: Array, v: Array, tau: Array) -> Array:
        return rows - jnp.outer(tau * (rows @ v), v)

    def eliminate(columns: Array, k: Array) -> tuple[Array, tuple[Array, Array]]:
        x, _ = _scaled(jnp.where(places >= k, _row(columns, k), 0))
        head, tail = _row(x, k), jnp.where(places > k, x, 0)
        is_done, beta = (tail == 0).all(), -jnp.copysign(jnp.sqrt(x @ x), head)
        v = jnp.where(places == k, 1, tail / jnp.where(is_done, 1, head - beta))
        tau = jnp.where(is_done, 0, (beta - head) / beta)
        return reflected(columns, v, tau), (v, tau)

    columns, reflections = lax.scan(eliminate, matrix.T, steps)
    count = len(places if full_matrices else steps)
    basis = jnp.eye(count, len(places), dtype=matrix.dtype)
    basis, _ = lax.scan(lambda q, h: (reflected(q, *h), None), basis, reflections, reverse=True)
    return [basis.T, jnp.triu(columns.T[:count])]


@_batched
def eigh(matrix: Array, *, lower: bool, subset_by_index: Any, **unused: Any) -> list[Array]:
    """Jacobi's method. The eigenvalues rise. A matrix that is not finite gives NaN."""
    if subset_by_index not in (None, (0, len(matrix))) or not matrix.size:
        raise NotImplementedError
    triangle, scale = _scaled(jnp.tril(matrix if lower else matrix.T))
    places, eps = jnp.arange(len(matrix)), float(jnp.finfo(matrix.dtype).eps)

    def matters(entry: Array, left: Array, right: Array) -> Array:
        """Whether an entry is more than rounding, beside the diagonal in its row and its column."""
        return entry * entry > eps**2 * jnp.abs(left * right) + eps**4

    def rotate(state: list[Array], p: Any, q: Any) -> list[Array]:
        diagonal, rest, vectors = state
        left, right, entry = _row(diagonal, p), _row(diagonal, q), _row(_row(rest, p), q)
        tangent = jnp.where(matters(entry, left, right), _tangent(left, right, entry), 0)
        for k, sign, row in zip((p, q), (-1, 1), _rotated(rest, p, q, tangent), strict=True):
            row = jnp.where((places == p) | (places == q), 0, row)
            rest = _with_row(_with_row(rest, k, row), k, row, axis=1)
            diagonal = _with_row(diagonal, k, _row(diagonal, k) + sign * tangent * entry)
        return [diagonal, rest, _with_rotation(vectors, p, q, tangent)]

    def goes_on(state: list[Array]) -> Array:
        return matters(state[1], state[0][:, None], state[0][None]).any()

    below, identity = jnp.tril(triangle, -1), jnp.eye(len(matrix), dtype=matrix.dtype)
    start = [jnp.where(identity > 0, triangle, 0).sum(1), below + below.T, identity]
    values, _, vectors = _sweeps(len(matrix), rotate, goes_on, start)
    values, order = lax.sort_key_val(values, places)
    return _unless_infinite(scale, [vectors[order].T, values * scale])


@_batched
def svd(
    matrix: Array, *, full_matrices: bool, compute_uv: bool, subset_by_index: Any, **unused: Any
) -> list[Array]:
    """Hestenes' one-sided Jacobi method rotates the rows until they are orthogonal.

    Their lengths are then the singular values, and `qr` completes them to a basis, even if some
    are zero. A matrix that is not finite gives NaN.
    """
    if subset_by_index not in (None, (0, min(matrix.shape))) or not matrix.size:
        raise NotImplementedError
    is_tall, eps = matrix.shape[0] > matrix.shape[1], float(jnp.finfo(matrix.dtype).eps)
    rows, scale = _scaled(matrix.T if is_tall else matrix)
    tolerance = eps * (1 + math.sqrt(rows.shape[1]))

    def rotate(state: list[Array], p: Any, q: Any) -> list[Array]:
        has_moved, *matrices = state
        a, b = _row(matrices[0], p), _row(matrices[0], q)
        left, right, entry = a @ a, b @ b, a @ b
        matters = jnp.abs(entry) > tolerance * jnp.sqrt(left) * jnp.sqrt(right)
        matters &= jnp.minimum(left, right) > eps**4
        tangent = jnp.where(matters, _tangent(left, right, entry), 0)
        has_moved = matters | (has_moved & (q > 1))  # the pair (0, 1) begins a sweep
        return [has_moved, *(_with_rotation(one, p, q, tangent) for one in matrices)]

    start = [jnp.asarray(len(rows) > 1), rows]
    start += [jnp.eye(len(rows), dtype=matrix.dtype)] if compute_uv else []
    _, rows, *rotation = _sweeps(len(rows), rotate, lambda state: state[0], start)
    lengths = jnp.sqrt(jnp.square(rows).sum(1))
    order = jnp.argsort(-lengths)
    results = [lengths[order] * scale]
    if compute_uv:
        basis, triangle = qr(rows[order].T, full_matrices=full_matrices)
        signs = jnp.where(jnp.diagonal(triangle) < 0, -1, 1).astype(matrix.dtype)
        short = rotation[0][order] * signs[:, None]
        results += [basis, short] if is_tall else [short.T, basis.T]
    return _unless_infinite(scale, results)


def _sweeps(
    size: int, rotate: Callable[[T, Any, Any], T], goes_on: Callable[[T], Array], start: T
) -> T:
    """Rotate each pair of rows p < q in turn, again and again."""

    def sweep(state: T) -> T:
        if size <= UNROLL:
            for p, q in itertools.combinations(range(size), 2):
                state = rotate(state, p, q)
            return state
        pairs = tuple(places.astype(np.int32) for places in np.triu_indices(size, 1))
        return lax.scan(lambda state, pair: (rotate(state, *pair), None), state, pairs)[0]

    return lax.while_loop(
        lambda carry: (carry[0] < _MOST_SWEEPS) & goes_on(carry[1]),
        lambda carry: (carry[0] + 1, sweep(carry[1])),
        (0, start),
    )[1]


def _tangent(left: Array, right: Array, entry: Array) -> Array:
    """That of the smaller angle which makes [[left, entry], [entry, right]] diagonal."""
    zeta = (right - left) / (2 * entry)
    root = jnp.minimum(jnp.sqrt(1 + zeta * zeta), 1 + jnp.abs(zeta))  # the square may overflow
    return 1 / (zeta + jnp.where(zeta < 0, -root, root))


def _rotated(matrix: Array, p: Any, q: Any, tangent: Array) -> tuple[Array, Array]:
    """Rows p and q after a rotation, in Rutishauser's form, which keeps their lengths best."""
    secant = jnp.sqrt(1 + tangent * tangent)
    sine, half = tangent / secant, tangent / (1 + secant)
    a, b = _row(matrix, p), _row(matrix, q)
    return a - sine * (b + half * a), b + sine * (a - half * b)


def _with_rotation(matrix: Array, p: Any, q: Any, tangent: Array) -> Array:
    a, b = _rotated(matrix, p, q, tangent)
    return _with_row(_with_row(matrix, p, a), q, b)


def _row(array: Array, k: Any) -> Array:
    row: Array = lax.dynamic_index_in_dim(array, k, keepdims=False, allow_negative_indices=False)
    return row


def _with_row(array: Array, k: Any, row: Array, axis: int = 0) -> Array:
    new: Array = lax.dynamic_update_index_in_dim(array, row, k, axis, allow_negative_indices=False)
    return new


def _scaled(x: Array) -> tuple[Array, Array]:
    """Divide by a power of two, so that the largest entry is near 1 and its square is safe. Return
    that power too. It is infinite if any entry is not finite."""
    integer, info = f"int{8 * x.dtype.itemsize}", jnp.finfo(x.dtype)
    bits = lax.bitcast_convert_type(jnp.maximum(jnp.abs(x).max(), info.tiny), integer)
    scale = lax.bitcast_convert_type(bits & ((2**info.nexp - 1) << info.nmant), x.dtype)
    return x / scale, scale


def _unless_infinite(scale: Array, results: list[Array]) -> list[Array]:
    return [jnp.where(jnp.isfinite(scale), result, jnp.nan) for result in results]

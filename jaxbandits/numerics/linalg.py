"""Linear algebra for one run, in forms that stay fast under `vmap`.

On a CPU a LAPACK call or a matrix product costs far more than the arithmetic of a small matrix.
So up to `UNROLL_LIMIT` dimensions everything is spelt out in scalars, which XLA fuses and
vectorises across runs. Above it, unrolling compiles too slowly and the library routines serve.
"""

import functools
import operator
from collections.abc import Iterable

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.numerics.pytree import Scalar

UNROLL_LIMIT = 6


def _total(terms: Iterable[Array]) -> Array:
    total: Array = functools.reduce(operator.add, terms)
    return total


def dot(a: Array, vector: Array) -> Array:
    """`a @ vector`, for a vector or a matrix `a`."""
    (dim,) = vector.shape
    if dim > UNROLL_LIMIT:
        return a @ vector
    return _total(a[..., i] * vector[i] for i in range(dim))


def matmul(a: Array, b: Array) -> Array:
    """`a @ b`, for two matrices."""
    if len(b) > UNROLL_LIMIT:
        return a @ b
    return _total(jnp.outer(a[:, i], b[i]) for i in range(len(b)))


def norm(vector: Array) -> Array:
    return jnp.sqrt(dot(vector, vector))


def row_norms(rows: Array, transform: Array | None = None) -> Array:
    """|Ax| for each row x, where A is `transform` or else the identity."""
    if rows.shape[1] > UNROLL_LIMIT:
        return jnp.sqrt(jnp.square(rows if transform is None else rows @ transform.T).sum(axis=1))
    columns = rows.T if transform is None else [dot(rows, row) for row in transform]
    return jnp.sqrt(_total(column**2 for column in columns))


def unit(vector: Array) -> Array:
    """`vector` scaled to length 1. Zero stays zero."""
    length = norm(vector)
    return vector / jnp.where(length > 0, length, 1)


def into_ball(vector: Array, radius: Scalar) -> Array:
    """The point of the ball of `radius` that is nearest to `vector`."""
    return vector * (radius / jnp.maximum(norm(vector), radius))


def weighted_gram(rows: Array, weights: Array) -> Array:
    """Σ w x x' over the rows x."""
    count, dim = rows.shape
    if dim > UNROLL_LIMIT:
        return (rows.T * weights[None, :]) @ rows
    # Runs that share their arms share these products, and the sum is one matrix product for all.
    products = (rows[:, :, None] * rows[:, None, :]).reshape(count, dim * dim)
    return (weights @ products).reshape(dim, dim)


def spanning_rows(rows: Array) -> tuple[Array, Array]:
    """The indices (d,) of rows that span all the others, and how many of them are needed. Each is
    the row farthest from the span of those before it."""
    negligible = 1e-4 * row_norms(rows).max()

    def choose_next(rest: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        lengths = row_norms(rest)
        index = jnp.argmax(lengths >= (1 - 1e-5) * lengths.max())  # not left to rounding
        direction = unit(rest[index])
        return rest - jnp.outer(dot(rest, direction), direction), (
            index,
            lengths[index] > negligible,
        )

    indices, needed = jax.lax.scan(choose_next, rows, length=rows.shape[1])[1]
    return indices.astype(jnp.int32), needed.sum(dtype=jnp.int32)


def cholesky(moment: Array, ridge: Scalar) -> Array:
    """The lower triangular C with CC' = `moment` + `ridge` I, for a semidefinite `moment`."""
    if len(moment) > UNROLL_LIMIT:
        factor: Array = jnp.linalg.cholesky(
            moment + ridge * jnp.eye(len(moment), dtype=moment.dtype)
        )
        return factor
    return _lower(_cholesky_entries(moment, ridge))


def whitener(moment: Array, ridge: Scalar) -> Array:
    """The inverse W of `cholesky`. For V = `moment` + `ridge` I, V⁻¹ = W'W: |x|_{V⁻¹} = |Wx|."""
    dim = len(moment)
    if dim > UNROLL_LIMIT:
        identity = jnp.eye(dim, dtype=moment.dtype)
        return jax.scipy.linalg.solve_triangular(cholesky(moment, ridge), identity, lower=True)
    factor = _cholesky_entries(moment, ridge)
    inverse: list[list[Array]] = []
    for i in range(dim):
        scale = 1 / factor[i][i]
        row = [-scale * _total(factor[i][k] * inverse[k][j] for k in range(j, i)) for j in range(i)]
        inverse.append([*row, scale])
    return _lower(inverse)


def solve(whiten: Array, vector: Array) -> Array:
    """V⁻¹ `vector`, given the `whitener` of V."""
    return dot(whiten.T, dot(whiten, vector))


def _cholesky_entries(moment: Array, ridge: Scalar) -> list[list[Array]]:
    factor: list[list[Array]] = []
    for i in range(len(moment)):
        row: list[Array] = []
        for j in range(i):
            row.append((moment[i, j] - sum(row[k] * factor[j][k] for k in range(j))) / factor[j][j])
        # No pivot of V is below the ridge, so the floor only undoes rounding.
        pivot = jnp.maximum(moment[i, i] + ridge - sum(entry**2 for entry in row), ridge)
        factor.append([*row, jnp.sqrt(pivot)])
    return factor


def _lower(rows: list[list[Array]]) -> Array:
    zero = jnp.zeros_like(rows[0][0])
    return jnp.stack([jnp.stack(row + [zero] * (len(rows) - len(row))) for row in rows])

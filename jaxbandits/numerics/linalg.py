"""Linear algebra for one run."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.numerics.pytree import Scalar


def norm(vector: Array) -> Array:
    return jnp.sqrt(vector @ vector)


def row_norms(rows: Array, transform: Array | None = None) -> Array:
    """|Ax| for each row x, where A is `transform` or else the identity."""
    rows = rows if transform is None else rows @ transform.T
    return jnp.sqrt(jnp.vecdot(rows, rows))


def unit(vector: Array) -> Array:
    """`vector` scaled to length 1. Zero stays zero."""
    length = norm(vector)
    return vector / jnp.where(length > 0, length, 1)


def into_ball(vector: Array, radius: Scalar) -> Array:
    """The point of the ball of `radius` that is nearest to `vector`."""
    return vector * (radius / jnp.maximum(norm(vector), radius))


def weighted_gram(rows: Array, weights: Array) -> Array:
    """Σ w x x' over the rows x."""
    return (rows.T * weights[None, :]) @ rows


def spanning_rows(rows: Array) -> tuple[Array, Array]:
    """The indices (d,) of rows that span all the others, and how many of them are needed. Each is
    the row farthest from the span of those before it."""
    negligible = 1e-4 * row_norms(rows).max()

    def choose_next(rest: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        lengths = row_norms(rest)
        index = jnp.argmax(lengths >= (1 - 1e-5) * lengths.max())  # not left to rounding
        direction = unit(rest[index])
        return rest - jnp.outer(rest @ direction, direction), (
            index,
            lengths[index] > negligible,
        )

    indices, needed = jax.lax.scan(choose_next, rows, length=rows.shape[1])[1]
    return indices.astype(jnp.int32), needed.sum(dtype=jnp.int32)


def cholesky(moment: Array, ridge: Scalar) -> Array:
    """The lower triangular C with CC' = `moment` + `ridge` I, for a semidefinite `moment`.

    If the ridge is smaller than the rounding errors in `moment`, the sum may not be definite. Only
    then is its diagonal raised, by a relative √ε.
    """

    def factor(diagonal: Array) -> Array:
        gram = jnp.where(jnp.eye(len(moment), dtype=bool), diagonal, moment)
        return lax.linalg.cholesky(gram, symmetrize_input=False)

    exact, raised = factor(moment + ridge), 1 + math.sqrt(jnp.finfo(moment.dtype).eps)
    root: Array = lax.cond(
        jnp.isnan(exact[-1, -1]), lambda: factor(raised * moment + ridge), lambda: exact
    )
    return root


def whitener(moment: Array, ridge: Scalar) -> Array:
    """The inverse W of `cholesky`. For V = `moment` + `ridge` I, V⁻¹ = W'W: |x|_{V⁻¹} = |Wx|."""
    identity = jnp.eye(len(moment), dtype=moment.dtype)
    return jax.scipy.linalg.solve_triangular(cholesky(moment, ridge), identity, lower=True)


def solve(whiten: Array, vector: Array) -> Array:
    """V⁻¹ `vector`, given the `whitener` of V."""
    return whiten.T @ (whiten @ vector)

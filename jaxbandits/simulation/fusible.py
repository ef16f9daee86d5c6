"""The forms of a run's operations that suit XLA under `vmap`.

XLA hands each product, factorisation and triangular solve to a library, however small it is. Those
calls would take most of a round's time, so small ones are spelt out as plain arithmetic.

Under `vmap`, a `cond` takes both of its branches. So one with a solver in it becomes a loop, which
is skipped if no run needs it. And the shortcut of `choose` gives way to its false branch.
The items of `for_each` are computed all at once, since XLA pays for every operation that it calls.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import jaxpr_as_fun

from jaxbandits.jaxprs import contains, in_scope, rewritten, scan_counts
from jaxbandits.numerics.choice import SHORTCUT
from jaxbandits.numerics.solvers import INDEPENDENT
from jaxbandits.simulation.callbacks import portable

T = TypeVar("T")

SMALL = 6
"""The largest order of a matrix that is spelt out. Compile time grows with its cube."""


def fusible(function: Callable[..., T]) -> Callable[..., T]:
    """The same function of one run, in those forms."""
    return rewritten(function, _plain_form)


def _plain_form(equation: Any) -> Callable[..., Any] | None:
    name, params = equation.primitive.name, equation.params
    if name == "cond" and in_scope(equation, SHORTCUT):
        return lambda _, *operands: jaxpr_as_fun(params["branches"][0])(*operands)
    if name == "cond":
        branches = params["branches"]
        is_costly = len(branches) == 2 and contains(branches[1].jaxpr.eqns, ["while"])
        return functools.partial(_only_if_needed, *branches) if is_costly else None
    if name == "scan" and in_scope(equation, INDEPENDENT):
        shared, _ = scan_counts(params)
        axes = [None] * shared + [0] * (len(equation.invars) - shared)
        body: Callable[..., Any] = jaxpr_as_fun(params["jaxpr"])
        return jax.vmap(body, axes)
    if name not in ("cholesky", "triangular_solve", "dot_general"):
        return portable(equation)
    first, result = equation.invars[0].aval, equation.outvars[0].aval
    sizes = [variable.aval.size for variable in equation.invars]
    if not jnp.issubdtype(result.dtype, jnp.floating) or 0 in sizes:
        return None
    if name == "dot_general":
        contracted, batched = params["dimension_numbers"]
        terms = math.prod(first.shape[axis] for axis in contracted[0])
        results = result.size // math.prod(first.shape[axis] for axis in batched[0])
        product = functools.partial(_product, contracted, batched, result.dtype)
        return product if terms <= SMALL or results <= 4 * SMALL**2 else None
    if first.shape[-1] > SMALL:
        return None
    return _cholesky if name == "cholesky" else functools.partial(_triangular_solve, **params)


def _only_if_needed(otherwise: Any, costly: Any, which: Array, *operands: Array) -> Any:
    """A loop of at most one pass."""

    def once(carry: tuple[Any, Any]) -> tuple[Any, Any]:
        _, tied = lax.optimization_barrier((carry[0], operands))  # or XLA moves it out of the loop
        return False, jaxpr_as_fun(costly)(*tied)

    start = which > 0, jaxpr_as_fun(otherwise)(*operands)
    return lax.while_loop(lambda carry: carry[0], once, start)[1]


def _product(contracted: Any, batched: Any, dtype: Any, a: Array, b: Array) -> Array:
    """Lay both factors on the axes (batch, a's own, b's own, terms), multiply them, and sum."""
    own = [
        [axis for axis in range(x.ndim) if axis not in (*batched[side], *contracted[side])]
        for side, x in enumerate((a, b))
    ]
    a = a.astype(dtype).transpose(*batched[0], *own[0], *contracted[0])
    b = b.astype(dtype).transpose(*batched[1], *own[1], *contracted[1])
    rows, columns, terms = np.cumsum([len(batched[0]), len(own[0]), len(own[1])]).tolist()
    products = jnp.expand_dims(a, range(columns, terms)) * jnp.expand_dims(b, range(rows, columns))
    return products.sum(axis=tuple(range(terms, products.ndim)))


def _cholesky(a: Array) -> Array:
    """As in JAX, the factor of an indefinite matrix is all NaN."""
    size, zero = a.shape[-1], jnp.zeros_like(a[..., 0, 0])
    c = [[zero] * size for _ in range(size)]
    for j in range(size):
        for i in range(j, size):
            rest = functools.reduce(
                operator.sub, (c[i][k] * c[j][k] for k in range(j)), a[..., i, j]
            )
            c[i][j] = jnp.sqrt(jnp.where(rest > 0, rest, jnp.nan)) if i == j else rest / c[j][j]
    factor = jnp.stack([jnp.stack(row, axis=-1) for row in c], axis=-2)
    return jnp.where(jnp.isnan(c[-1][-1])[..., None, None], jnp.nan, factor)


def _triangular_solve(
    a: Array,
    b: Array,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> Array:
    """Every variant is substitution in AX = B, once A and B are transposed as they need."""
    shape = b.shape
    if b.ndim < a.ndim:
        b = b[..., None]
    elif not left_side:
        b = b.mT
    if transpose_a == left_side:
        a, lower = a.mT, not lower
    rows: dict[int, Array] = {}
    for i in range(a.shape[-1])[:: 1 if lower else -1]:
        known = (a[..., i, k, None] * row for k, row in rows.items())
        rest = functools.reduce(operator.sub, known, b[..., i, :])
        rows[i] = rest if unit_diagonal else rest / a[..., i, i, None]
    return jnp.stack([rows[i] for i in sorted(rows)], axis=-2 if left_side else -1).reshape(shape)

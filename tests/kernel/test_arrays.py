"""Views, indexing and reductions against XLA. Hypothesis draws shapes, dtypes and lanes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax

from tests.kernel.harness import check, compiled

SIZES = st.sampled_from([1, 2, 3, 4, 5, 9, 17])
"""On both sides of the limits of registers, unrolling and tiles."""


@st.composite
def cases(draw):
    """Two matrices and some indices for each run. Whole numbers keep every sum exact."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    dtype = draw(st.sampled_from(["float32", "float64", "int32"]))
    runs, rows, columns = draw(st.sampled_from([3, 9])), draw(SIZES), draw(SIZES)
    x, y = rng.integers(-4, 5, (2, runs, rows, columns)).astype(dtype)
    if dtype != "int32":
        for odd in (np.nan, np.inf, -np.inf):
            x[rng.random(x.shape) < 0.3 / (rows * columns)] = odd
    wild = rng.choice([-(2**31), -rows - 1, -1, rows, rows + 1, 2**31 - 1], (runs, 3))
    indices = np.where(rng.random((runs, 3)) < 0.4, wild, rng.integers(0, rows, (runs, 3)))
    options = {
        "shared": draw(st.sets(st.integers(0, 2))),
        "lanes": draw(st.sampled_from([4, 8, 1])),
    }
    return (x, y, indices.astype("int32")), options


def views(x, y, _):
    return [
        *(x.T, x[::-1], x[:, ::2], x[1:, -1], x[:0], x.ravel(), (x + y).reshape(x.shape[::-1])),
        lax.reshape(x, x.shape, (1, 0)),
        jnp.broadcast_to(x[:, None], (len(x), 2, x.shape[1])).transpose(2, 0, 1),
        *(jnp.concatenate([x, y[:, :1]], 1), jnp.stack([x, y], 1), jnp.tile(x, (2, 3))),
        *(jnp.split(x, [1], 1), jnp.unstack(x + y)[-1], jnp.roll(x, 1, 0), jnp.tril(x)),
        lax.pad(x, y[0, 0], [(1, 2, 0), (-1, 2, 1)]),
        *(jnp.diagonal(x), jnp.kron(y[:2, :2], x), jnp.outer(x[0], y[:, 0]), jnp.diff(x, axis=0)),
    ]


def reads(x, y, i):
    return [
        *(x[i[0]], x[i[0], i[1]], (x + y)[:, i[2]], x[i], x[i, i[::-1]], x[i[:, None], i[None]]),
        *(x.at[i].get(mode="fill"), x.at[i].get(mode="fill", fill_value=7), x[i.astype("uint8")]),
        lax.dynamic_slice(x * y, (i[0], i[1]), [(size + 1) // 2 for size in x.shape]),
        jnp.take(x, i, axis=1, mode="wrap"),
        jnp.take_along_axis(x, y.astype("int32"), axis=1),
        jax.vmap(lambda row, place: row[place])(x, y[:, 0].astype("int32")),
    ]


def updates(x, y, i):
    rows = jnp.resize(y, (3, x.shape[1]))
    return [
        *(x.at[i[0]].set(y[0]), x.at[i[0], i[1]].set(5), x.at[:, i[1]].add(y[:, 0])),
        *(getattr(x.at[i], name)(rows) for name in ("add", "subtract", "multiply", "min", "max")),
        *(x.at[i].add(rows, mode="clip"), x.at[i[0]].apply(jnp.square), x.at[0].set(x[-1])),
        lax.dynamic_update_slice(x, y[: (len(y) + 1) // 2, :1], (i[0], i[1])),
        jax.vmap(lambda row, place: row.at[place].add(1))(x, y[:, 0].astype("int32")),
        x,
    ]


def reductions(x, y, _):
    functions = jnp.sum, jnp.max, jnp.min, jnp.argmax, jnp.argmin, jnp.any, jnp.all
    return [
        *(function(x, axis) for function in functions for axis in (0, 1, None)),
        *(jnp.sign(y).prod(1), jnp.logical_xor.reduce(y > 0, 0), (y > 0).max(0), x[:0].sum(0)),
        *(y.cumsum(0), lax.cummax(x, 1, reverse=True), lax.cummin(y, 0), jnp.sign(y).cumprod(1)),
        lax.reduce((y, -y), (y.dtype.type(0),) * 2, lambda a, b: (a[0] + b[0], a[1] + b[1]), (0,)),
        jnp.sqrt(jnp.square(y.ravel())).sum(),
    ]


def products(x, y, _):
    return [
        *(
            x @ y.T,
            y.T @ x,
            x @ y[0],
            y[:, 0] @ x,
            x[0] @ y[0],
            jnp.vecdot(x, y),
            (x > 0) @ (y.T > 0),
        ),
        *(jnp.tensordot(x, y), jnp.einsum("ij,ik->ikj", x, y), jnp.einsum("ij,kj,kl->li", y, y, y)),
    ]


def sorts(x, y, _):
    return [
        jnp.sort(x, 0),
        jnp.argsort(x, 1),
        jnp.lexsort((x[0], y[0])),
        jnp.argsort(-y[0]),
        lax.top_k(x, 1),
        jnp.searchsorted(jnp.sort(y[0]), x),
    ]


@pytest.mark.parametrize("function", [views, reads, updates, reductions, products, sorts])
@given(case=cases())
@settings(max_examples=5)
def test_against_xla(function, case):
    check(function, *case[0], **case[1])


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_no_index_reaches_memory_that_is_not_the_arrays(dtype, float64):
    """Not even if the program promises that its indices are in range."""

    def function(x, i):
        promised = x.at[i].get(mode="promise_in_bounds")
        return promised, x.at[i].set(-1, mode="promise_in_bounds"), x + 0

    limits = np.iinfo(dtype)
    indices = np.array([limits.max, limits.max // 2, 2**30, 40, 41, limits.min or 99], dtype)
    x = np.arange(6 * 40.0).reshape(6, 40)
    read, written, untouched = compiled(function, [x, indices])(x, indices)
    assert all(value in row for value, row in zip(read, x, strict=True))
    assert ((written == x) | (written == -1)).all()
    assert (untouched == x).all()


def test_a_long_chain_of_operations_compiles():
    def function(x):
        for step in range(400):
            x = jnp.maximum(x - step, -x)
        return x

    check(function, np.arange(60, dtype="float32").reshape(3, 20))


def test_roots_of_which_only_the_first_are_shared():
    x, y = np.arange(18, dtype="float32").reshape(2, 3, 3)
    check(lambda x, y: jnp.sqrt(jnp.stack([x, y]).ravel()).sum(), x, y, shared=[0])


def test_what_newer_versions_of_jax_make_primitives_of():
    def function(x):
        gradient = jax.grad(lambda x: lax.cond(x[0] > 0.3, jnp.tanh, jnp.sin, x).sum())(x)
        special = jax.scipy.special.ndtri(x), jnp.log2(x), jnp.polyval(x, x)
        return gradient, *special, jnp.nonzero(x > 0.5, size=2), jax.device_put(x)

    check(function, np.random.default_rng(0).random((5, 6), "float32"), scale=1)

"""Convolutions against NumPy, and the other forms of a sliding window against XLA."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.kernel.harness import assert_same, check, compiled

slow = pytest.mark.slow


@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=slow)])
def test_convolve_and_correlate(dtype):
    def function(x, y, xp=jnp):
        cases = itertools.product([xp.convolve, xp.correlate], ["full", "same", "valid"])
        return [one(x[:size], y, mode) for (one, mode), size in zip(cases, sizes, strict=True)]

    rng, sizes = np.random.default_rng(0), [20, 9, 3, 2, 20, 20]
    x, y = rng.random((6, 20)).astype(dtype), rng.random((6, 5)).astype(dtype)
    x[1] *= 1e30
    x[2] *= 1e-30
    x[3, 7], x[4, 1] = np.nan, np.inf
    with jax.enable_x64(dtype == "float64"):
        found = compiled(function, [x, y], lanes=4)(x, y)
    runs = [function(*run, xp=np) for run in zip(x, y, strict=True)]
    assert_same(found, list(map(np.stack, zip(*runs, strict=True))))


def test_a_long_window_keeps_its_digits():
    x = np.full((1, 100_000), 0.1, "float32")
    found = compiled(lambda x: jnp.convolve(x, x[2:], "valid"), [x], lanes=1)(x)
    np.testing.assert_allclose(found, 99_998 * float(x[0, 0]) ** 2, rtol=2e-6)


@slow
def test_the_other_forms():
    def function(x, y):
        def each(x, y):
            return jax.vmap(jnp.convolve)(x, y)

        weights, numbers = y.reshape(2, 2, 3), ("NWC", "IOW", "WNC")
        return [
            *(each(x, y), jax.vmap(jnp.convolve, (None, 0))(x[0], y)),
            jax.grad(lambda x, y: jnp.square(each(x, y)).sum(), (0, 1))(x, y),
            lax.conv_general_dilated(
                x.reshape(2, 9, 2), weights, [2], [(3, -1)], [2], [3], numbers
            ),
            jax.scipy.signal.convolve2d(x, y[:2], "same"),
            lax.reduce_window(x, 0.0, lax.add, (2, 3), (1, 2), "SAME", (1, 2), (2, 1)),
            lax.reduce_window(x, -np.inf, lax.max, (1, 4), (1, 1), "SAME"),
        ]

    rng = np.random.default_rng(0)
    check(function, *(rng.integers(-4, 5, (5, 4, n)).astype("float32") for n in (9, 3)), lanes=4)

"""`sort` and `top_k` against XLA, with ties and every kind of NaN, and what they cost."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.kernel.counting import counting, iterations
from tests.kernel.harness import assert_same, by_xla, compiled

ODD = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1, 1, -1, 2.5]


def test_every_length_is_sorted():
    def function(x):
        return [jnp.argsort(x[:size]) for size in sizes]

    sizes = [*range(1, 14), 31, 32, 33, 100, 1000]
    x = np.random.default_rng(0).integers(0, 40, (200, 1000), "int32")
    for size, order in zip(sizes, compiled(function, [x])(x), strict=True):
        np.testing.assert_array_equal(order, np.argsort(x[:, :size], kind="stable"))


@pytest.mark.parametrize("lanes", [8, pytest.param(1, marks=pytest.mark.slow)])
def test_ties_and_nans_fall_as_on_xla(lanes):
    def function(x, shared):
        table, flags = x.reshape(20, 30), x > 0
        results = [
            *(jnp.sort(x), jnp.argsort(x, descending=True), jnp.argsort(table, 0)),
            *(jnp.lexsort((x, flags, shared)), lax.sort_key_val(shared, x), jnp.nanmedian(x)),
            *(lax.top_k(x, 3), lax.top_k(x, 200), lax.top_k(table, 5), lax.top_k(flags, 2)),
            lax.top_k(jnp.where(flags, jnp.iinfo("int32").min, 0).at[5:].set(-(2**31)), 7),
        ]
        return results, jnp.signbit(results[0]), jnp.signbit(results[6][0])

    rng = np.random.default_rng(0)
    x = np.array([rng.choice(rng.choice(ODD, 1 + run), 600) for run in range(11)], "float32")
    arguments = x, rng.integers(0, 3, x.shape, "uint8")
    found = compiled(function, arguments, shared=[1], lanes=lanes)(*arguments)
    assert_same(found, by_xla(function, arguments, shared=[1]))


@pytest.mark.parametrize(
    ("function", "most"), [(jnp.median, 50), (lambda x: lax.top_k(x, 4)[1], 20)], ids=["all", "few"]
)
def test_the_work_for_each_element_is_small(function, most):
    x = np.random.default_rng(0).random((8, 10_000), "float32")
    with counting():
        found, work = iterations(compiled(function, [x]), x)
    assert_same(found, jax.vmap(function)(x))
    assert work < most * 10_000

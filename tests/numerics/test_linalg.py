import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxbandits.numerics import linalg


@pytest.mark.parametrize("dim", [1, 2, 5, 40])
def test_agrees_with_numpy(dim, float64):
    rng = np.random.default_rng(dim)
    rows, weights, vector = rng.normal(size=(9, dim)), rng.random(9), rng.normal(size=dim)
    moment = np.einsum("n,ni,nj->ij", weights, rows, rows)
    gram = moment + 0.3 * np.eye(dim)

    @jax.jit
    def ours():
        whiten = linalg.whitener(moment, 0.3)
        factored = linalg.weighted_gram(rows, jnp.array(weights)), linalg.cholesky(moment, 0.3)
        return *factored, linalg.solve(whiten, vector), linalg.row_norms(rows, whiten)

    widths = np.sqrt(np.einsum("ni,ij,nj->n", rows, np.linalg.inv(gram), rows))
    theirs = moment, np.linalg.cholesky(gram), np.linalg.solve(gram, vector), widths
    for found, expected in zip(ours(), theirs, strict=True):
        assert_allclose(found, expected, atol=1e-12)


@given(st.lists(st.floats(-1e3, 1e3), min_size=3, max_size=3), st.floats(1e-3, 1e3))
def test_into_ball_keeps_the_direction_and_caps_the_length(vector, radius):
    length = np.linalg.norm(vector)
    expected = np.array(vector) * (radius / length if length > radius else 1)
    assert_allclose(linalg.into_ball(jnp.array(vector), radius), expected, rtol=1e-5, atol=1e-30)


def test_a_ridge_below_the_rounding_of_the_moment_still_factors():
    x = jnp.array([0.6, 0.8])
    assert np.isfinite(linalg.whitener(1e6 * jnp.outer(x, x), 1e-6)).all()

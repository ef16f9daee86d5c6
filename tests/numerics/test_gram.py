"""Gram matrices, dense and in blocks, against NumPy on the whole matrix."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from jaxbandits.numerics.gram import DisjointArms, Gram, dense


@pytest.mark.parametrize(("blocks", "width"), [(1, 1), (1, 5), (1, 40), (4, 1), (3, 12)])
def test_agrees_with_numpy(blocks, width, float64):
    rng, dim = np.random.default_rng(width), blocks * width
    rows = rng.normal(size=(9, dim)) * (
        rng.integers(blocks, size=(9, 1)) == np.arange(dim) // width
    )
    weights, vector, features = (
        rng.random(9),
        rng.normal(size=dim),
        rng.normal(size=(blocks, width)),
    )

    @jax.jit
    def ours(rows, weights, vector, arms):
        gram = Gram.of(rows[1:], 2 * weights[1:], blocks).faded(0.5).plus(rows[0], weights[0])
        factor, squares = gram.factor(0.3), Gram.of(rows, weights**2, blocks)
        widths = [
            (factor.widths(one), factor.widths_around(one, squares, 0.3)) for one in (rows, arms)
        ]
        return gram @ vector, factor.solve(vector), dense(arms), arms @ vector, *widths

    def moment(weights):
        return np.einsum("n,ni,nj->ij", weights, rows, rows)

    inverse, arms = np.linalg.inv(moment(weights) + 0.3 * np.eye(dim)), block_diag(*features)
    norms = inverse, inverse @ (moment(weights**2) + 0.3 * np.eye(dim)) @ inverse
    widths = [[np.sqrt(np.diag(one @ norm @ one.T)) for norm in norms] for one in (rows, arms)]
    theirs = moment(weights) @ vector, inverse @ vector, arms, arms @ vector, *widths
    found = ours(rows, weights, vector, DisjointArms(features))
    for one, expected in zip(found, theirs, strict=True):
        assert_allclose(one, expected, atol=1e-11)


def test_a_ridge_below_the_rounding_of_the_sum_still_factors():
    x = jnp.array([0.6, 0.8])
    assert np.isfinite(Gram(1e6 * jnp.outer(x, x)).factor(1e-6).matrix).all()

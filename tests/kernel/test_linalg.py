import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.kernel.harness import check, matrices


@pytest.mark.parametrize(
    ("dim", "dtype", "shared", "lanes"),
    [
        (1, "float32", (), 4),
        (3, "float64", (1,), 4),
        (6, "float32", (0,), 8),
        (19, "float64", (), 1),
    ],
)
def test_what_a_textbook_policy_needs(dim, dtype, shared, lanes):
    def function(gram, b):
        pivoted = gram[::-1] + 0.1 * b[:, 1:]
        return [
            *(jnp.linalg.inv(pivoted), jnp.linalg.solve(pivoted, b[:, 0]), lax.linalg.lu(b)),
            *(jnp.linalg.cholesky(jnp.stack([gram, 2 * gram])), jnp.linalg.slogdet(pivoted)[1]),
            jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(gram), b),
            *(jax.nn.softmax(b), jax.nn.logsumexp(b), jnp.linalg.norm(b, axis=0), b.std()),
        ]

    check(function, *matrices(dim, dtype), shared=shared, lanes=lanes, scale=10)


@pytest.mark.parametrize("dim", [2, 11])
def test_every_kind_of_triangular_solve(dim):
    def function(a, b):
        names = "left_side", "lower", "transpose_a", "unit_diagonal"
        return [
            lax.linalg.triangular_solve(
                a, b if flags[0] else b.T, **dict(zip(names, flags, strict=True))
            )
            for flags in itertools.product([True, False], repeat=4)
        ]

    gram, b = matrices(dim, "float64")
    check(function, gram + 0.1 * b[..., 1:], b, lanes=4, scale=10)


@pytest.mark.parametrize("dim", [2, 7])
def test_a_matrix_that_cannot_be_factored_spoils_only_its_own_lane(dim):
    gram, _ = matrices(dim, "float32")
    gram[1, -1, -1], gram[2, 0, 0], gram[3] = -1, np.nan, 0
    factors = check(jnp.linalg.cholesky, gram, scale=1)
    assert np.isnan(factors[:, 0, 0]).tolist() == [False, True, True, True, False]

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxbandits.estimators.history import ByRound, Ring, page_rows

CAPACITY = 1001  # its last page overlaps the one before


@jax.jit
def summed(rows, rounds, kept):
    """The weighted total reward, and the number of rows that were read for it."""
    history = ByRound(Ring(rows, rounds), kept, jnp.log(0.999))
    return history.total(lambda page: (page.rewards.sum(), jnp.int32(len(page.rewards))))


@pytest.mark.parametrize("rounds", [0, 1, 143, 144, 1001, 1002, 2500])
@pytest.mark.parametrize("kept", [1, 300, 5000])
def test_a_pass_sums_the_rounds_that_count_and_reads_little_else(rounds, kept):
    rewards, rows = np.random.default_rng(0).random(rounds), np.zeros((CAPACITY, 2), np.float32)
    for t, reward in enumerate(rewards):
        rows[t % CAPACITY, 1] = reward
    total, read = summed(rows, rounds, kept)
    counted = rewards[::-1][: min(kept, CAPACITY)]
    assert total == pytest.approx(counted @ 0.999 ** np.arange(len(counted)), rel=1e-4)
    assert len(counted) <= read < len(counted) + 2 * page_rows(CAPACITY)

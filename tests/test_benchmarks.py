"""The baselines do the product's work. No time is measured here."""

from dataclasses import replace

import pytest

from benchmarks import compare
from benchmarks.timing import Entrant, race
from benchmarks.work import Work


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["lb-weight-ucb", "glb-weight-ucb"])
def test_every_contender_reaches_the_same_regret(policy):
    work = Work(policy, (0.9, 0.98), trials=20, horizon=500)
    ours, *others = race(
        [Entrant(name, work, 0) for name in ("product", "plain_jax", "numpy_loop")]
    )
    for other in others:
        assert abs(compare.regret_gap(ours, other)[1]) < compare.MOST_STANDARD_ERRORS
        wrong = replace(other, regret=1.25 * other.regret)
        assert compare.regret_gap(ours, wrong)[1] > compare.MOST_STANDARD_ERRORS

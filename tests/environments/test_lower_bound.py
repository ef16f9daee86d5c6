import numpy as np
import pytest

import jaxbandits as jb
from tests.helpers import simulate


def world(dim=2, **drift):
    return {"dim": dim, "arms": "corners", "drift": {"kind": "lower-bound", **drift}}


@pytest.mark.slow
def test_the_family_is_the_proofs_and_costs_uniform_play_what_it_says():
    """At d = 3 and T = 1,000, these have H = (3,000 c/B)^(2/3) = 100, 25, 400 and 100 rounds."""
    table = world(3, budget=[3, 24], scale=[1, 8]) | {"radius": 2}
    result = simulate(table, "uniform", horizon=1000, trials=48, record="theta", workers=1)
    for row, block in zip(result.summary().itertuples(), [100, 400, 25, 100], strict=True):
        thetas = result.data["theta"].to_numpy()[row.Index]
        size = row.drift_scale * np.sqrt(3 / (4 * block))
        np.testing.assert_allclose(np.abs(thetas), size, rtol=1e-6)
        steps = np.linalg.norm(np.diff(thetas, axis=1), axis=2)
        assert (np.flatnonzero(steps.any(axis=0)) + 1).tolist() == list(range(block, 1000, block))
        assert abs(np.sign(thetas[:, ::block]).mean()) < 0.15
        lengths = result.data["path_length"].to_numpy()[row.Index]
        np.testing.assert_allclose(lengths, steps.sum(axis=1), rtol=1e-5)
        assert lengths.max() <= row.drift_budget
        assert row.regret_mean == pytest.approx(1000 * size * np.sqrt(3), rel=0.01)
        assert row.arm_count == 8


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (world(), "drift.budget is required"),
        (world(budget=0.1), "drift.budget = 0.1 must be from 0.2 to 200 at horizon = 100"),
        (world(budget=201), "drift.budget = 201 must be from"),
        (world(budget=25) | {"radius": 0.4}, "a norm of 0.5 at horizon = 100, above radius = 0.4"),
        (world(17, budget=4), r"arms.kind = 'corners' has 2\^17 arms"),
        (world(budget=4) | {"arms": {"kind": "corners", "count": 3}}, "count is not a setting"),
    ],
)
def test_what_the_family_cannot_hold_is_refused(table, message):
    with pytest.raises(jb.InputError, match=message):
        simulate(table, "uniform", horizon=100)

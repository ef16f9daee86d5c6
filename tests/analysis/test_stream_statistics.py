import json

import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits.analysis.stream_statistics import replicates
from tests.analysis.synthetic import planted

GAMMAS = [0.5, 0.9, 0.99, 0.999]


def on_data(means, fixed):
    """`means` (config, block) are planted as the rewards of 100 rounds a block."""
    configs = {"label": "a", "gamma": GAMMAS, "dim": 2}
    data = planted(configs, np.zeros((4, 1)), policy_axes={"a": ["gamma"]}).data
    for name, values in (("reward", means), ("regret", 1 - means), ("rounds", means**0)):
        data[f"block_{name}"] = ("config", "trial", "block"), 100 * values[:, None]
    for name, values in (("reward", fixed), ("rounds", 1)):
        data[f"fixed_block_{name}"] = ("config", "block"), 100 * values + 0 * means
    return jb.Result(data.assign_attrs(stream=json.dumps({"kind": "table", "warnings": []})))


def test_replicates_give_a_ratio_and_the_jackknifes_error():
    rng = np.random.default_rng(0)
    rounds = rng.integers(50, 150, 20)
    sums = rng.binomial(rounds, 0.3)
    values, left_out = replicates(sums, rounds), (sums.sum() - sums) / (rounds.sum() - rounds)
    assert values.mean() == pytest.approx(sums.sum() / rounds.sum())
    assert stats.sem(values) == pytest.approx(np.sqrt(19 * left_out.var()), rel=0.03)


def test_the_range_is_paired_by_block_so_a_shared_season_does_not_widen_it():
    rng = np.random.default_rng(1)
    season = rng.random(20)
    means = season + np.array([[0], [0.05], [0.051], [0.02]]) + rng.normal(0, 0.005, (4, 20))
    result = on_data(means, season)
    best = result.best().iloc[0]
    assert (best.gamma_low, best.gamma_high) == (0.9, 0.99)
    assert 0.04 < best.gain_low < 0.05 < best.gain_high < 0.06
    low, high = stats.ttest_1samp(means[0], 0).confidence_interval()
    assert result.summary().loc[0, ["reward_low", "reward_high"]].tolist() == pytest.approx(
        [low, high]
    )


def test_the_gain_of_the_luckiest_of_equal_settings_is_not_inflated():
    rng = np.random.default_rng(2)
    rows = [on_data(rng.normal(size=(4, 20)), 0).best().iloc[0] for _ in range(60)]
    assert np.mean([row.reward_mean for row in rows]) > 0.15
    assert abs(np.mean([row.gain for row in rows])) < 0.1

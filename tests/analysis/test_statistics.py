import numpy as np
import pytest
from scipy import stats

from tests.analysis.synthetic import planted

RNG = np.random.default_rng


def test_intervals_are_students():
    final = RNG(0).normal(100, 10, (2, 9))
    result = planted({"label": ["a", "b"]}, final)
    row = result.summary().iloc[1]
    assert (row.ci_low, row.ci_high) == pytest.approx(
        stats.ttest_1samp(final[1], 0).confidence_interval()
    )
    assert row.regret_sd == pytest.approx(stats.tstd(final[1]))
    (row,) = result.differences().itertuples()
    assert (row.label, row.other, row.trials) == ("b", "a", 9)
    assert (row.ci_low, row.ci_high) == pytest.approx(
        stats.ttest_rel(final[1], final[0]).confidence_interval()
    )


def test_the_best_of_many_equal_settings_is_not_quoted_too_low():
    configs = [{"label": "a", "radius": r, "ridge": v} for r in range(200) for v in range(50)]
    result = planted(configs, RNG(0).normal(100, 10, (10_000, 10)), ["radius"], {"a": ["ridge"]})
    assert result.summary().groupby("radius").regret_mean.min().mean() < 94
    best = result.best()
    assert best.regret_mean.mean() == pytest.approx(100, abs=1)
    assert ((best.ci_low < 100) & (best.ci_high > 100)).mean() == pytest.approx(0.95, abs=0.04)


def test_the_best_setting_is_found_and_compared_on_the_held_out_trials():
    configs = {"label": ["a", "a", "a", "b"], "ridge": [1, 2, 3, 1]}
    final = np.array([[5, 0, 5, 0], [1, 7, 1, 9], [np.nan] * 4, [0, 10, 0, 20]])
    result = planted(configs, final, policy_axes={"a": ["ridge"]})
    best = result.best()[["ridge", "trials", "regret_mean"]]
    assert best.values.tolist() == [[2, 2, 8], [1, 4, 7.5]]
    assert result.differences()[["trials", "difference"]].values.tolist() == [[2, 7]]


@pytest.mark.filterwarnings("error")
def test_one_trial_gives_no_interval_and_no_held_out_regret():
    result = planted({"label": "a", "ridge": [1, 2]}, [[2.0], [1.0]], policy_axes={"a": ["ridge"]})
    assert result.summary().regret_mean.tolist() == [2, 1]
    assert result.summary().ci_low.isna().all()
    assert result.best().ridge.item() == 2
    assert result.best().regret_mean.isna().all()

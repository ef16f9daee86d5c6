import dataclasses

import numpy as np
import pandas as pd
import pytest

import jaxbandits as jb
from jaxbandits.analysis.report import scaling_notes
from jaxbandits.analysis.statistics import scaling
from jaxbandits.analysis.statistics.minimax import Trials
from jaxbandits.analysis.statistics.scaling_request import Request
from tests.analysis.synthetic import planted
from tests.helpers import simulate

X = 1000.0 * 2 ** np.arange(6)


def curves(rng, exponent, trials):
    """Skewed noise, most of which a trial shares across the points, as its arms make it do."""
    shared, own = rng.lognormal(0, 0.3, trials), rng.lognormal(0, 0.2, (len(X), trials))
    return X[:, None] ** exponent * shared * own


@pytest.mark.slow
@pytest.mark.parametrize("trials", [8, 24, 100])
def test_a_planted_exponent_is_recovered_and_covered_at_the_stated_rate(trials):
    rng = np.random.default_rng(trials)
    law, resampling = law_of(curves(rng, 0.7, trials)), Trials(trials, is_split=False)

    def fit(regrets):
        resampled = np.stack([resampling.resample(point[None, None]) for point in regrets])
        fitted = dataclasses.replace(law, regrets=regrets, resampled=resampled)
        return fitted.exponent, *fitted.interval

    found, low, high = np.transpose([fit(curves(rng, 0.7, trials)) for _ in range(600)])
    assert found.mean() == pytest.approx(0.7, abs=0.004)
    assert np.mean((low < 0.7) & (high > 0.7)) == pytest.approx(0.95, abs=0.03)


def test_each_axis_is_fitted_with_the_others_held_fixed():
    configs = pd.DataFrame(
        {"label": "a", "horizon": t, "radius": s, "c_mu": 2.0**-s} for t in X for s in (1, 2, 3)
    )
    regret = configs.horizon ** (configs.radius / 4)
    configs["theory_rate"] = configs.horizon**0.75 / configs.c_mu**0.5
    fits = planted(configs, np.outer(regret, [1, 2]), ["horizon", "radius"]).scaling()
    in_time, in_slope = (rows for _, rows in fits.table.groupby("axis"))
    assert in_time.radius.tolist() == [1, 2, 3]
    np.testing.assert_allclose(in_time.exponent, [0.25, 0.5, 0.75])
    np.testing.assert_allclose(in_slope.exponent, np.log2(X) / 4)
    assert (set(in_time.theory), set(in_slope.theory)) == ({0.75}, {0.5})
    assert any("moves the gaps" in text for text in fits.notes)
    assert list(fits.plot()) == ["scaling_horizon", "scaling_inverse_c_mu"]


def law_of(regrets):
    result = planted({"label": "a", "horizon": X}, regrets, ["horizon"])
    (law,), _ = scaling.find_laws(result.analysis, Request())
    return law


def bent(slopes, noise, trials=20, seed=0):
    means = 2.0 ** np.cumsum([0, *slopes])
    return means[:, None] * np.random.default_rng(seed).lognormal(0, noise, (len(X), trials))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("slopes", "noise", "trials", "expected"),
    [
        ([0.7] * 5, 0, 20, True),
        ([0.7, 0.7, 0.3, 0.7, 0.7], 0.02, 20, False),  # the ends agree
        ([0.7, 0.71, 0.72, 0.74, 0.76], 1e-4, 20, True),  # significant, but small
        ([0.7, 0.7, 0.3, 0.7, 0.7], 1, 4, True),  # large, but not significant
        ([0.7, 0.7, 0.3, 0.7, 0.7], 0, 1, True),
    ],
)
def test_a_bend_must_be_both_significant_and_large(slopes, noise, trials, expected):
    law = law_of(bent(slopes, noise, trials))
    assert law.is_power_law is expected
    assert scaling.table([law], Request()).power_law.item() is expected
    assert ("no power law" in scaling_notes.explain([law])) is not expected
    if not expected:
        assert sorted(law.bend) == pytest.approx([0.3, 0.7], abs=0.03)


def test_a_true_power_law_is_seldom_denied():
    rng, law = np.random.default_rng(0), law_of(bent([1] * 5, 0))
    laws = [dataclasses.replace(law, regrets=curves(rng, 0.7, 20)) for _ in range(400)]
    assert 0.01 < np.mean([not one.is_power_law for one in laws]) < 0.07


def test_the_fits_of_one_policy_share_a_paragraph():
    configs = pd.DataFrame(
        {"label": "a", "horizon": t, "gamma": g} for g in (0.5, 0.9, 0.99) for t in X
    ).assign(theorem_gamma=0.9, theory_rate=lambda rows: rows.horizon**0.75)
    regret = configs.horizon**configs.gamma + 300 * (configs.gamma == 0.9) * 30
    result = planted(configs, np.outer(regret, [1, 2]), ["horizon"], {"a": ["gamma"]})
    _, paragraph, *caveats = scaling_notes.notes(*scaling.find_laws(result.analysis, Request()))
    assert "to 0.99 (gamma = 0.99). Against the theory's 0.75: 2 below it, 1 above it" in paragraph
    assert "no power law in 1 of these 3 fits: at gamma = 0.9 " in paragraph
    assert sum("the theorem's γ" in text for text in caveats) == 1


def notes_on(configs, regret, trials=(1, 2), axes=None):
    swept = [axis for axis in ("horizon", "dim") if axis in configs]
    return " ".join(planted(configs, np.outer(regret, trials), swept, axes).scaling().notes)


def test_another_gamma_is_noted_only_of_a_policy_that_has_a_rate():
    configs = pd.DataFrame(
        {"label": label, "horizon": t, "gamma": gamma, "theorem_gamma": 0.9}
        for label, gamma in (("a", 0.9), ("b", 0.5))
        for t in X
    )
    rate = configs.horizon**0.75
    assert "another γ" not in notes_on(configs.assign(theory_rate=rate[configs.label == "a"]), rate)
    assert "another γ was played in fits of b." in notes_on(configs.assign(theory_rate=rate), rate)


def test_a_note_says_only_what_its_fits_show():
    configs = pd.DataFrame({"label": "a", "horizon": X, "theory_rate": X**0.75})
    assert "0.75, in line with the theory's 0.75" in notes_on(configs, X**0.75)
    assert "0.50, beside the theory's 0.75" in notes_on(configs, X**0.5, trials=[1])
    assert "its rate is 0 or unknown" in notes_on(configs.assign(theory_rate=0.0), X)

    configs = pd.DataFrame({"label": "a", "dim": [2, 4, 8], "arm_count": [2, 4, 8]})
    assert "number of arms fixed" not in notes_on(configs, configs.dim)
    assert "number of arms fixed" in notes_on(configs.assign(arm_count=9), configs.dim)

    configs = pd.DataFrame({"label": "a", "horizon": t, "ridge": r} for t in X for r in (0, 1))
    notes = notes_on(configs, configs.horizon * configs.ridge, axes={"a": ["ridge"]})
    assert "a, at ridge = 0: too few points" in notes


def test_each_world_is_fitted_alone():
    configs = [{"world": w, "label": "a", "horizon": t} for w in ("slow", "fast") for t in X]
    configs += [{"world": "still", "label": label, "horizon": 50} for label in "ab"]
    regret = [*X**0.5, *X**0.9, 1, 1]
    result = planted(configs, np.outer(regret, [1, 2]), ["horizon"])
    laws, skipped = scaling.find_laws(result.analysis, Request())
    assert not skipped
    table = scaling.table(laws, Request())
    assert dict(zip(table.world, table.exponent.round(6), strict=True)) == {
        "slow": 0.5,
        "fast": 0.9,
    }
    assert scaling_notes.notes(laws, [])[2].startswith("a, world = fast, in horizon: measured 0.90")


def test_tuning_follows_the_best_setting_and_fits_the_other_trials():
    configs = pd.DataFrame({"label": "a", "horizon": t, "window": w} for t in X for w in X)
    regret = configs.horizon**0.5 * (1 + np.abs(np.log(configs.window / configs.horizon)))
    choosers_grow_faster = np.stack([regret * configs.horizon, regret] * 2, axis=1)
    result = planted(configs, choosers_grow_faster, ["horizon"], {"a": ["window"]})
    assert len(result.scaling().table) == 6
    (row,) = result.scaling(tune=["window"]).table.itertuples()
    assert (row.exponent, row.trials, row.tuned) == (pytest.approx(0.5), 2, "window")
    with pytest.raises(jb.InputError, match="Did you mean 'window'"):
        result.scaling(tune=["widow"])


@pytest.mark.parametrize(
    ("axis", "values", "message"),
    [
        ("horizon", [10, 20], "too few points"),
        ("path_length", [0, 1, 2], "gave 2 with distinct positive"),
        ("radius", [1, 2, 3], "no exponent to fit: .* radius under a curved link"),
        ("noise", [1, 2, 3], "no exponent to fit"),
    ],
)
def test_too_few_points_is_a_clear_error(axis, values, message):
    result = planted({"label": "a", "c_mu": 1.0, axis: values}, np.ones((len(values), 3)), [axis])
    with pytest.raises(jb.InputError, match=message):
        result.scaling()


@pytest.mark.slow
def test_the_theorys_exponent_allows_for_a_path_that_follows_the_horizon():
    world = {"drift": {"path_length": {"of": "horizon", "power": 0.5}}}
    result = simulate(world, "lb-weight-ucb", horizon=[16, 32, 64], trials=2)
    assert result.scaling().table.theory.item() == 3 / 4 + 1 / 8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("horizon", "drift", "exponent", "theory"),
    [
        ([2000 * 2**n for n in range(6)], {"turns": 1}, 0.88, 0.75),
        (16000, {"path_length": [2, 4, 8, 16, 32, 64]}, 0.13, 0.25),
    ],
)
def test_the_rotation_has_the_exponents_of_a_separate_implementation(
    horizon, drift, exponent, theory
):
    result = simulate({"drift": drift}, "lb-weight-ucb", horizon=horizon, trials=48)
    (row,) = result.scaling().table.itertuples()
    assert row.exponent == pytest.approx(exponent, abs=0.02)
    assert row.theory == theory

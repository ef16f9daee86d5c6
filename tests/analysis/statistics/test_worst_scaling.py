"""Worst cases and other axes, on planted regrets whose exponents are known."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb
from jaxbandits.analysis.statistics.law import slope
from jaxbandits.analysis.statistics.minimax import Trials, percentiles
from jaxbandits.experiments import reading
from jaxbandits.run.execute import local_threads
from jaxbandits.studies.tune.study import Study
from tests.analysis.synthetic import planted
from tests.helpers import command, simulate
from tests.own import Pendulum

T = 64.0 ** np.arange(1, 5)


def grid(**axes):
    return pd.DataFrame(itertools.product(*axes.values()), columns=list(axes)).assign(label="a")


def exact(configs, regret, of_world, of_policy=(), trials=4):
    final = np.outer(regret, np.ones(trials))
    return planted(configs, final, of_world, {"a": list(of_policy)})


def peak(values, top):
    """1 at `top`, and less on both sides."""
    return 1 / (1 + np.abs(np.log(values / top)))


@pytest.fixture(scope="module")
def saddle():
    """The best memory is T^(2/3), and its worst radius T^(-1/3), where the regret is T^(2/3)."""
    configs = grid(horizon=T, radius=4.0 ** -np.arange(6), gamma=1 - 16.0 ** -np.arange(1, 6))
    t, s, m = configs.horizon, configs.radius, 1 / (1 - configs.gamma)
    regret = t ** (2 / 3) * peak(s, t ** (-1 / 3)) / peak(m, t ** (2 / 3))
    return configs, regret


def test_the_minimax_setting_and_its_world_are_followed_along_the_axis(saddle):
    configs, regret = saddle
    t, s = configs.horizon, configs.radius
    # This memory is free in the others' worst worlds, and ruinous only at the radius 1.
    regret = regret.mask(configs.gamma == configs.gamma.max(), t * (s == 1) * 9 + 1)
    fits = exact(configs, regret, ["horizon", "radius"], ["gamma"]).scaling("gamma", worst="radius")
    (row,) = fits.table.itertuples()
    assert_allclose(
        [row.exponent, row.memory_exponent, row.radius_exponent], [2 / 3, 2 / 3, -1 / 3]
    )
    assert (row.tuned, row.worst, row.trials, row.at_edge) == ("gamma", "radius", 2, "gamma")
    assert_allclose(fits.points[["x", "memory", "radius"]], np.c_[T, T ** (2 / 3), T ** (-1 / 3)])
    assert_allclose(fits.points.regret_mean, regret[fits.points.config])
    assert fits.points.at_edge.tolist() == ["gamma", "", "", ""]
    assert "The best memory goes from 16 to 65,536, with the exponent 0.67" in fits.notes[1]
    assert "The best gamma is the smallest tried at 1 of 4 points" in fits.notes[1]

    figures = fits.plot()
    assert list(figures) == ["scaling_horizon", "scaling_horizon_choices"]
    memory, radius = figures["scaling_horizon_choices"].axes
    assert (memory.get_ylabel(), radius.get_ylabel()) == ("Best memory", "Worst radius")
    assert_allclose(radius.lines[0].get_ydata(), T ** (-1 / 3))
    assert memory.lines[1].get_xdata().tolist() == [64]


def test_worst_alone_holds_the_policys_settings_and_flags_an_edge():
    configs = grid(horizon=T, radius=[1 / 64, 1 / 16, 1 / 4, 1], ridge=[1, 2])
    t, s = configs.horizon, configs.radius
    regret = np.where(configs.ridge == 1, t**0.75 * peak(s, 1 / 4), t**0.9 * s)
    configs["theory_rate"] = np.where(s == 1, t**0.75, t**0.5)
    fits = exact(configs, regret, ["horizon", "radius"], ["ridge"]).scaling(worst=["radius"])
    assert_allclose(fits.table.exponent, [0.75, 0.9])
    assert fits.table.theory.tolist() == [0.75, 0.75]  # that of the family, and not of one world
    assert fits.table.at_edge.tolist() == ["", "radius"]
    assert "largest tried at 4 of 4 points with ridge = 2, so a worse world" in fits.notes[1]


def test_the_trials_that_choose_are_not_fitted():
    configs = grid(horizon=T, noise=[1, 2])
    t, is_first = configs.horizon, configs.noise == 1
    choosing, measuring = np.where(is_first, t**2, 1), np.where(is_first, t**0.5, t)
    result = planted(configs, np.c_[choosing, measuring, choosing, measuring], ["horizon", "noise"])
    assert result.scaling(worst="noise").table.exponent.item() == pytest.approx(0.5)


def fit(regrets, trials):
    """The exponent and its interval, from regrets on (point, setting, world, trial)."""
    chosen = [point[trials.choose(point)][trials.measuring].mean() for point in regrets]
    resampled = slope(T, np.stack([trials.resample(point) for point in regrets]))
    return slope(T, np.array(chosen)), *percentiles(resampled, trials.count // 2)


def noisy(rng, means, trials, sd):
    shape = (*means.shape, trials)
    own = rng.lognormal(-(sd**2) / 2, sd, shape)
    return means[..., None] * rng.lognormal(0, 0.2, trials) * own


@pytest.mark.slow
def test_choosing_among_alike_worlds_adds_no_bias_and_the_interval_covers():
    """The noise shrinks with T, so the greatest of the means would flatten the line."""
    rng, trials = np.random.default_rng(0), Trials(16, is_split=True)
    means, sd = (
        np.tile(T[:, None, None] ** 0.7, (1, 1, 8)),
        np.c_[[0.8, 0.5, 0.2, 0.1]][..., None, None],
    )
    draws = [noisy(rng, means, 16, sd) for _ in range(300)]
    found, low, high = np.transpose([fit(regrets, trials) for regrets in draws])
    naive = np.mean([slope(T, regrets.mean(axis=3).max(axis=(1, 2))) for regrets in draws])
    assert naive < 0.685
    assert found.mean() == pytest.approx(0.7, abs=0.005)
    assert np.mean((low < 0.7) & (high > 0.7)) >= 0.93


@pytest.mark.slow
def test_the_interval_covers_the_minimax_exponent_because_the_choice_is_resampled():
    """A wrong choice costs much here, and the trials that measure have almost no noise."""
    rng, trials = np.random.default_rng(1), Trials(24, is_split=True)
    means = T[:, None, None] ** 0.7 * np.outer([1.2, 1, 1.2], [0.8, 1, 0.8])
    covered, if_fixed = [], []
    for _ in range(200):
        regrets = noisy(rng, means, 24, np.tile([0.4, 0.01], 12))
        kept = np.array([point[trials.choose(point)] for point in regrets])[:, None, None]
        for tally, (_, low, high) in (
            (covered, fit(regrets, trials)),
            (if_fixed, fit(kept, trials)),
        ):
            tally.append(low < 0.7 < high)
    assert np.mean(covered) >= 0.93
    assert np.mean(if_fixed) < 0.7


def test_the_bootstrap_is_the_choice_repeated_on_resampled_trials():
    regrets, trials = np.random.default_rng(0).random((3, 4, 7)), Trials(7, is_split=True)
    expected = []
    for measuring, choosing in zip(*trials._weights, strict=True):
        means = regrets[..., ::2] @ choosing
        best = min(range(3), key=lambda setting: max(means[setting]))
        expected.append(regrets[best, means[best].argmax(), 1::2] @ measuring)
    assert_allclose(trials.resample(regrets), expected)


def test_a_world_that_went_non_finite_is_the_worst():
    configs = grid(horizon=T, noise=[1, 2], ridge=[1, 2])
    final = np.outer(configs.horizon * configs.ridge, np.ones(4))
    final[(configs.noise == 2) & (configs.ridge == 1) & (configs.horizon == 64), 0] = np.nan
    result = planted(configs, final, ["horizon", "noise"], {"a": ["ridge"]})
    assert result.scaling("ridge", worst="noise").points.ridge.tolist() == [2, 1, 1, 1]
    fits = result.scaling(worst="noise")
    assert fits.table.points.tolist() == [3, 4]
    assert "at ridge = 1: points whose horizon or regret is 0 or NaN" in fits.notes[-1]


def test_the_worst_of_labelled_worlds():
    turning = grid(world=["turning"], horizon=T, radius=[0.5, 1])
    configs = pd.concat([turning, grid(world=["jumps"], horizon=T)], ignore_index=True)
    t = configs.horizon
    regret = np.where(configs.world == "jumps", t, 4096**0.5 * t**0.5 * configs.radius * 0.9)
    result = exact(configs, regret, ["horizon", "radius"])
    points = result.scaling(worst=["world", "radius"]).points
    assert points.world.tolist() == ["turning", "jumps", "jumps", "jumps"]
    assert points.at_edge.tolist() == ["radius", "", "", ""]
    table = result.scaling(worst="radius").table
    assert table[["world", "worst", "trials"]].values.tolist() == [
        ["turning", "radius", 2],
        ["jumps", "", 4],
    ]
    with pytest.raises(jb.InputError, match="the worlds differ in their values of radius"):
        result.scaling(worst="world")


def test_along_takes_a_setting_of_the_world_or_of_the_policy_or_a_constant():
    configs = grid(horizon=T, noise=[1, 2, 4], gamma=[0.9, 0.99, 0.999])
    configs["path_length"] = configs.horizon**0.5
    regret = configs.horizon**0.8 * configs.noise**1.5 * (1 - configs.gamma) ** 0.25
    result = exact(configs, regret, ["horizon", "noise"], ["gamma"])
    assert set(result.scaling().table.axis) == {"horizon"}
    for axis, exponent, count in (
        ("noise", 1.5, 12),
        ("gamma", -0.25, 12),
        ("path_length", 1.6, 9),
    ):
        table = result.scaling(along=axis).table
        assert table.axis.tolist() == [axis] * count
        assert_allclose(table.exponent, exponent)
    fits = result.scaling("gamma", worst="noise", along=["horizon", "path_length"])
    assert_allclose(fits.table.exponent, [0.8, 1.6])


def test_a_measured_axis_is_the_budget_that_holds_all_the_worlds():
    configs = grid(turns=[1, 2, 4], radius=[0.5, 1])
    configs["path_length"] = 6 * configs.turns * configs.radius
    regret = np.where((configs.turns == 1) == (configs.radius == 1), configs.turns, 0.1)
    fits = exact(configs, regret, ["turns", "radius"]).scaling(worst="radius")
    assert fits.points[["x", "radius"]].values.tolist() == [[6, 1], [12, 0.5], [24, 0.5]]


def test_regret_over_uniform_plays_is_taken_in_the_same_world_and_trials():
    configs = grid(horizon=T, noise=[1, 2], name=["a", "uniform"])
    configs = configs.assign(label=configs.pop("name"), drift="lower-bound")
    share = np.where(configs.label == "a", np.where(configs.noise == 1, 0.8, 0.1), 1)
    luck = np.random.default_rng(0).lognormal(0, 0.5, 8)
    final = np.outer(configs.horizon ** (2 / 3) * configs.noise * share, luck)
    result = planted(configs, final, ["horizon", "noise"])
    fits = result.scaling(worst="noise")
    assert_allclose(fits.table.over_uniform, [0.8, 1])
    assert_allclose(fits.points[["over_uniform_low", "over_uniform_high"]][:4], 0.8)
    (axes,) = fits.plot()["scaling_horizon_over_uniform"].axes
    assert_allclose(axes.lines[0].get_ydata(), 0.8)
    assert "Its regret is 0.80 of uniform play's" in fits.notes[1]
    assert "needs the policy uniform" not in fits.notes[-1]
    assert "needs the policy uniform" in result.select("a").scaling().notes[-1]


BAD = [
    ({"worst": "raduis"}, "worst: no world sweeps 'raduis'. Did you mean 'radius'"),
    ({"worst": "dim"}, "worst: no world sweeps 'dim'"),
    ({"worst": "world"}, "worst: no world sweeps 'world'"),
    ({"worst": "ridge"}, "worst: no world sweeps 'ridge'. Did you mean tune?"),
    ({"tune": "radius"}, "tune: no policy sweeps 'radius'. Did you mean worst?"),
    ({"worst": 3}, "worst = 3 must be the name of a setting"),
    ({"along": "horizn"}, "along: 'horizn' is neither swept nor measured. Did you mean 'horizon'"),
    ({"along": "regret_mean"}, "neither swept nor measured"),
    ({"along": "radius", "worst": "radius"}, "'radius' cannot be the axis, since worst chooses it"),
    ({"worst": ["radius", "horizon"], "tune": "ridge"}, "worst leaves no axis"),
]


@pytest.mark.parametrize(("request_", "message"), BAD)
def test_a_bad_request_is_named_by_a_result_and_by_a_file(request_, message, tmp_path):
    configs = grid(horizon=T, radius=[1, 2], ridge=[1, 2])
    with pytest.raises(jb.InputError, match=message):
        exact(configs, configs.horizon, ["horizon", "radius"], ["ridge"]).scaling(**request_)
    table = {"horizon": [8, 16, 32], "environment": {"radius": [1, 2]}, "scaling": request_}
    with pytest.raises(jb.InputError, match=f"^scaling\\..*{message}"):
        reading.from_table(table | {"policy": {"name": "oful", "ridge": [1, 2]}}, tmp_path)


def test_what_only_the_runs_can_show_is_named_too():
    configs = grid(horizon=T, radius=[1, 2]).assign(dim=2)
    with pytest.raises(jb.InputError, match="nothing that is swept moves dim"):
        exact(configs, configs.horizon, ["horizon", "radius"]).scaling(along="dim")
    with pytest.raises(jb.InputError, match="worst needs at least 2 trials"):
        exact(configs, configs.horizon, ["horizon", "radius"], trials=1).scaling(worst="radius")


def test_a_folder_is_fitted_as_it_last_was_or_else_as_its_file_asks(saddle, tmp_path):
    result = exact(*saddle, ["horizon", "radius"], ["gamma"])
    asked = result.analysis.experiment | {"scaling": {"tune": ["gamma"], "worst": ["radius"]}}
    result = jb.Result(result.data.assign_attrs(experiment=json.dumps(asked)))
    for fits in (result.scaling(), result.default_scaling(tmp_path)):
        assert fits.table[["tuned", "worst"]].values.tolist() == [["gamma", "radius"]]
    last = result.scaling(worst="horizon", along="gamma").table
    last.to_csv(tmp_path / "scaling.csv", index=False)
    pd.testing.assert_frame_equal(result.default_scaling(tmp_path).table, last)


@pytest.mark.slow
def test_the_axis_is_the_constant_that_a_setting_is_seen_to_move():
    worlds = [
        {"label": "own", "drift": {"kind": Pendulum, "period": [20, 40, 80]}},
        {
            "label": "jumps",
            "drift": {"kind": "piecewise", "changes": {"of": "horizon", "power": [0.2, 0.4, 0.6]}},
        },
        {"label": "hard", "drift": {"kind": "lower-bound", "budget": [2, 6, 18]}},
    ]
    result = simulate(worlds, "uniform", horizon=160, trials=4, workers=1)
    assert result.scaling().table.axis.tolist() == ["path_length", "changes", "path_length"]
    fits = result.scaling(along="drift_period")
    assert fits.points.x.tolist() == [20, 40, 80]
    assert "nothing that is swept in hard moves drift_period" in fits.notes[-1]


@pytest.mark.slow
def test_the_preset_shows_the_theorems_exponent_and_the_lower_bounds():
    table, _ = reading.load("scaling-worst-horizon")
    policies = [policy | {"exploration": 0.15} for policy in table.pop("policy")]
    request = table.pop("scaling")
    fits = simulate(table.pop("environment"), policies, **table).scaling(**request).table
    assert_allclose(fits.exponent, [3 / 4, 2 / 3], atol=0.04)
    assert fits.at_edge.tolist() == ["", ""]


@pytest.mark.slow
def test_winners_that_were_tuned_at_each_point_make_one_law(tmp_path):
    rule = {"of": "path_length", "power": -0.5, "times": [10, 30, 90]}
    table = {"horizon": 300, "trials": 4, "scaling": {"tune": "gamma_times"}}
    table["environment"] = {"drift": {"path_length": [1, 8, 64]}}
    study = Study(table | {"policy": {"name": "lb-weight-ucb", "gamma": rule}}, tmp_path, False)
    with local_threads(1) as threads, study.running(threads, None, False, False) as result:
        fits = result.scaling()
    assert fits.table[["axis", "points", "trials"]].values.tolist() == [["path_length", 3, 4]]
    assert_allclose(
        fits.points.regret_mean, result.summary().sort_values("path_length").regret_mean
    )


@pytest.mark.slow
def test_the_commands_fit_as_the_file_asks_and_then_as_the_flags_do(tmp_path):
    (tmp_path / "file.toml").write_text(
        """
        horizon = 200
        trials = 4
        scaling = { worst = "radius", tune = "gamma_times" }
        environment = { radius = [0.2, 0.5, 1], drift = { path_length = [1, 4, 16] } }
        [[policy]]
        name = "lb-weight-ucb"
        gamma = { of = "path_length", power = -0.5, times = [20, 80] }
        """
    )
    printed = command("run", "file.toml", "--out", "out", "--workers", 1, cwd=tmp_path).stdout
    assert "in path_length, at the worst radius" in " ".join(printed.split())
    assert "memory_exponent" in pd.read_csv(tmp_path / "out/scaling.csv")
    assert (tmp_path / "out/figures/scaling_path_length_choices.pdf").exists()
    command("scaling", "out", "--worst", "path_length", "--along", "radius", cwd=tmp_path)
    table = pd.read_csv(tmp_path / "out/scaling.csv")
    assert table[["axis", "worst"]].values.tolist() == [["radius", "path_length"]] * 2

"""Titles, maths, subsets, reward, quantiles, time, log axes and colours, in tables and figures."""

import io
import json
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from typer.testing import CliRunner

import jaxbandits as jb
from jaxbandits.analysis import labels
from jaxbandits.analysis.figures import palette
from jaxbandits.cli.commands import app
from jaxbandits.policies.base import naming
from jaxbandits.policies.registry import ALGORITHMS
from tests.analysis.synthetic import on_data, planted

OURS = r"Ours, $\gamma = 1 - T^{-1/2}$ for \$5"
WORLD = r"$P_T \propto \sqrt{T}$"


def legend(figure):
    return [text.get_text().replace("\n", " ") for text in figure.legends[0].texts]


@pytest.fixture(scope="module")
def result():
    """Of the two γ, the first has less regret and the second more reward."""
    entries = [("oful", "oful", 1), ("sw-ucb", "sw-ucb", 1)]
    entries += [(OURS, "lb-weight-ucb", 0.9), (OURS, "lb-weight-ucb", 0.99)]
    configs = [
        {"label": label, "policy": name, "world": world, "gamma": gamma}
        for label, name, gamma in entries
        for world in ("still", WORLD)
        if (label, world) != ("sw-ucb", WORLD)
    ]
    noise = np.random.default_rng(0).exponential(size=(2, len(configs), 12))
    levels = np.c_[10 * np.arange(1, len(configs) + 1)]
    data = planted(configs, levels + noise[0], policy_axes={OURS: ["gamma"]}).data
    data["reward_mean"] = ("config", "trial"), (levels + noise[1]) / 100
    timings = [
        {"label": label, "world": world, "runs": 12, "rounds": 1200, "seconds": seconds}
        for label, world, seconds in [
            ("oful", "still", 0.012),
            ("oful", WORLD, 0.036),
            (OURS, "still", 0.6),
        ]
    ]
    data = data.assign_coords(config=range(len(configs)))
    return jb.Result(data.assign_attrs(timings=json.dumps(timings)))


def test_policies_appear_under_their_titles_and_labels_stay(result):
    literal = OURS.replace("$", r"\$")
    assert legend(result.plot("regret")) == ["OFUL", "SW-UCB", f"{literal}, at its best setting"]
    assert re.findall(r"^(OFUL|SW-UCB) &", result.latex(), re.MULTILINE) == ["OFUL", "SW-UCB"]
    assert r"\textbackslash{}gamma" in result.latex()
    assert result.best().label.unique().tolist() == ["oful", "sw-ucb", OURS]


def test_a_given_label_wins_and_no_two_titles_are_alike():
    def titles(by_label, given=()):
        policies = {label: {"title": title} for label, title in by_label.items()}
        return list(labels.titles(policies, given).values())

    assert titles({"oful": "OFUL"}, ["oful"]) == ["oful"]
    assert titles({"oful": "OFUL", "oful (ridge = 2)": "OFUL"}) == ["OFUL", "OFUL (ridge = 2)"]
    assert titles({"sw-ucb": "SW-UCB", "SWUCB": "SW-UCB"}) == ["sw-ucb", "SWUCB"]
    assert titles({"oful": "OFUL", "OFUL": "SW-UCB"}, ["OFUL"]) == ["oful", "OFUL"]


def test_a_name_that_only_joins_the_tables_of_several_worlds_gives_way_to_the_title():
    data = planted({"label": ["oful"]}, np.ones((1, 2))).data
    own = {"name": "oful", "label": "oful"}
    for table, title in ((own, "oful"), ({"label": "oful", "tables": [own, own]}, "OFUL")):
        described = data.assign_attrs(experiment=json.dumps({"policy": [table]}))
        assert jb.Result(described).analysis.titles == {"oful": title}


def test_a_subset_has_the_order_the_numbers_and_the_colours(result):
    chosen = result.select([OURS, "OFUL"])
    assert chosen.summary().label.tolist() == [OURS] * 4 + ["oful"] * 2
    assert chosen.data.config.values.tolist() == list(range(6))
    whole, part = (one.best().set_index(["label", "world"]).regret_mean for one in (result, chosen))
    pd.testing.assert_series_equal(part, whole[part.index])
    assert chosen.differences().other.unique().tolist() == [OURS]
    whole, part = (
        [line.get_color() for line in one.plot("regret").axes[0].lines] for one in (result, chosen)
    )
    assert part == [whole[2], whole[0]]
    assert [axes.get_title() for axes in result.select("sw-ucb").plot("regret").axes] == ["still"]
    assert len(result.summary()) == 7


def test_a_subset_on_data_keeps_its_numbers():
    means = np.random.default_rng(0).uniform(size=(3, 20))
    configs = {"label": list("aab"), "gamma": [0.9, 1, 1]}
    whole = on_data(means, 0.3, configs, axes={"a": ["gamma"]})
    part = whole.select(["b", "a"], measure="reward")
    assert part.best().reward_mean.tolist() == whole.best().reward_mean.tolist()[::-1]
    with pytest.raises(jb.InputError, match="quantiles need independent trials"):
        whole.plot(quantiles=(0.1, 0.9))
    with pytest.raises(jb.InputError, match="needs a simulated world with an oracle"):
        whole.select(measure="regret")


def test_the_held_out_curve_on_data_is_exact_at_any_checkpoints():
    means = np.random.default_rng(0).uniform(size=(4, 20))
    by_round, rounds = np.repeat(1 - means, 100, axis=1), np.array([1, 100, 101, 2000])
    data = on_data(means, 0.3).data
    data["rounds"].values = np.tile(rounds, (4, 1))
    data["regret"].values = by_round.cumsum(axis=1)[:, None, rounds - 1]
    choices = [np.delete(means, block, axis=1).sum(axis=1).argmax() for block in range(20)]
    assert len(set(choices)) > 1
    expected = by_round[np.repeat(choices, 100), np.arange(2000)].cumsum()[rounds - 1]
    np.testing.assert_allclose(jb.Result(data).analysis.held_out_regret(0, "a")[1], expected)


def test_reward_chooses_and_scores_in_place_of_regret(result):
    by_reward = result.select(measure="reward")
    ours = by_reward.best().query("label == @OURS")
    assert ours.gamma.tolist() == [0.99, 0.99]
    rewards = result.data.reward_mean.values[:, 1::2].mean(axis=1)
    np.testing.assert_allclose(ours.reward_mean, rewards[5:])
    assert "Reward per round, as mean" in by_reward.latex()
    figures = by_reward.plot(bounds=True)
    assert list(figures) == ["reward", "reward_by_gamma", "differences"]
    markers = figures["reward"].axes[0].lines[1::2]  # No curve was kept, so none is made up.
    np.testing.assert_allclose([line.get_xdata()[0] for line in markers], rewards[[0, 2, 5]])


def test_recorded_rewards_give_the_curve():
    data = planted({"label": ["a"]}, np.ones((1, 2))).data
    data["rounds"] = data["rounds"].astype(int)
    data["observed_reward"] = ("config", "trial", "t"), np.full((1, 2, 100), [[1.0], [3.0]])
    (line,) = jb.Result(data).select(measure="reward").plot("reward").axes[0].lines
    assert line.get_xydata().tolist() == [[t, 2 * t] for t in (0, 25, 50, 75, 100)]


def test_quantile_bands():
    final = np.arange(11.0)[None] ** 2
    figure = planted({"label": ["a"]}, final).plot("regret", quantiles=(0.1, 0.8))
    (line,), (band,) = figure.axes[0].lines, figure.axes[0].collections
    corners = band.get_paths()[0].vertices
    assert line.get_ydata()[-1] == 25
    assert set(corners[corners[:, 0] == 100, 1]) == {1, 64}
    assert legend(figure)[-1] == "median, and the 10% to 80% quantiles over trials"


def test_log_spaced_checkpoints_get_log_axes():
    data = planted({"label": ["a", "b"]}, np.array([[1.0, 9], [2, 3]])).data
    experiment = json.loads(data.experiment) | {"checkpoints": {"count": 4, "scale": "log"}}
    data = data.assign_attrs(experiment=json.dumps(experiment))
    for sign, scale in ((1, "log"), (0, "linear"), (-1, "linear")):
        figure = jb.Result(data.assign(regret=sign * data.regret)).plot("regret")
        figure.savefig(io.BytesIO(), dpi=20)
        (axes,) = figure.axes
        assert (axes.get_xscale(), axes.get_yscale()) == ("log", scale)
        assert axes.get_xlim() == pytest.approx((25, 100))


def test_the_column_of_time(result):
    table = result.latex(width="page", time=True)
    assert "Time per run (ms)" in table
    assert re.findall(r"& (\S+) \\\\$", table, re.MULTILINE) == ["2", "?", "50"]
    assert "no standard error" not in table
    with pytest.raises(jb.InputError, match="does not hold the running time"):
        planted({"label": ["a"]}, np.ones((1, 2))).latex(time=True)


@pytest.mark.slow
def test_maths_reaches_figures_latex_and_the_page(result, tmp_path):
    paper = result.select(maths=True)
    figure = paper.plot("regret", width="column")
    assert legend(figure)[-1] == f"{OURS}, at its best setting"
    assert figure.axes[1].get_title() == WORLD
    page = paper.report(tmp_path, time=True).read_text(encoding="utf-8")
    assert r'alt="$\gamma = 1 - T^{-1/2}$"' in page
    assert "> for $5" in page
    files = sorted((tmp_path / "latex").glob("*.tex"))
    assert r"$\gamma = 1 - T^{-1/2}$" in (tmp_path / "latex/comparison.tex").read_text()
    assert all(WORLD in file.read_text() for file in files)
    awkward = planted({"label": [r"$γ² \in \mathbb{R}$ 5% $\text{a b}\%$ & x_1"]}, np.ones((1, 2)))
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx,amsmath,amssymb}\begin{document}"
        + "".join(file.read_text() + "\n" for file in files)
        + awkward.select(maths=True).latex()
        + r"\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_only_the_labels_dollars_are_maths():
    marked = labels.with_maths("$x$ costs $1 or $2", {"$x$"})
    assert labels.pieces(marked)[1::2] == ["$x$", r"\$", r"\$"]


@pytest.mark.parametrize(
    ("label", "reason"),
    [
        (r"$\nope$", r"Unknown symbol: \\nope"),
        (r"$\input{file}$", r"Unknown symbol: \\input"),
        ("$x^{2$", "Expected"),
        ("costs $5", r"a \$ opens no formula"),
        ("$\theta$", "it holds a control character"),
    ],
)
def test_bad_maths_is_refused_by_label(label, reason):
    with pytest.raises(
        jb.InputError, match=f"the label '{re.escape(label)}' has bad maths: {reason}"
    ):
        planted({"label": [label]}, np.ones((1, 2))).select(maths=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"policies": ["ofu"]}, "there is no policy 'ofu'. Did you mean 'oful'"),
        ({"policies": ["oful", "OFUL"]}, "named twice"),
        *(({"policies": bad}, "must be a label, or a list") for bad in ([], 3, {"oful"})),
        ({"measure": "rewards"}, "Did you mean 'reward'"),
        ({"maths": "yes"}, "must be True or False"),
    ],
)
def test_a_bad_selection(result, arguments, message):
    with pytest.raises(jb.InputError, match=message):
        result.select(**arguments)


@pytest.mark.parametrize("bad", [0.9, (10, 90), (0.9, 0.1), (0.6, 0.9), (0.1, np.nan), "ab"])
def test_bad_quantiles(result, bad):
    with pytest.raises(jb.InputError, match="must be two numbers from 0 to 1"):
        result.plot(quantiles=bad)


def test_no_two_policies_share_a_colour():
    built_in = {name: {"name": name, "look": naming(cls).look} for name, cls in ALGORITHMS.items()}
    for count, least_gap in ((0, 0.08), (300, 0)):
        own = {f"mine {number}": {"name": "Mine", "look": None} for number in range(count)}
        looks = palette.looks(built_in | own)
        colours = np.array([to_rgb(look["color"]) for look in looks.values()])
        gaps = np.linalg.norm(colours[:, None] - colours, axis=2) + np.eye(len(colours))
        assert gaps.min() > least_gap


@pytest.mark.slow
def test_the_commands(tmp_path):
    policies = ["oful", {"name": "sw-ucb", "label": "$w$ = 9", "window": 9}, "uniform"]
    jb.simulate({}, policies, horizon=40, trials=4, workers=1, progress=False, out=tmp_path)

    def run(command, *options):
        shown = ["--policy", "$w$ = 9", "--policy", "oful", "--measure", "reward", "--maths"]
        outcome = CliRunner().invoke(app, [command, str(tmp_path), *shown, *options])
        assert outcome.exit_code == 0, outcome.exception
        return outcome.stdout

    assert re.search(
        r"Reward per round +Time per run.*\$w\$ = 9.*OFUL", run("table", "--time"), re.S
    )
    paper = jb.load(tmp_path).select(["$w$ = 9", "oful"], measure="reward", maths=True)
    assert run("table", "--time", "--latex", "page") == paper.latex(width="page", time=True)
    assert "reward.pdf" in run("plot", "--quantiles", "0.1", "0.9")
    run("report", "--time")
    assert (tmp_path / "latex/comparison.tex").read_text() == paper.latex(time=True)

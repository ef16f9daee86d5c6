import io

import numpy as np
import pytest
from matplotlib.text import Text

from jaxbandits.analysis.figures import palette
from jaxbandits.policies.base import naming
from jaxbandits.policies.registry import ALGORITHMS
from tests.analysis.synthetic import planted
from tests.helpers import RELEASED

GAMMAS, LENGTHS = 1 - np.geomspace(0.1, 1e-4, 64), np.geomspace(0.1, 100, 32)


@pytest.fixture(scope="module")
def sweep():
    configs = [
        {"label": "lb-weight-ucb", "path_length": length, "gamma": gamma, "theorem_gamma": 0.95}
        for length in LENGTHS
        for gamma in GAMMAS
    ]
    final = np.tile(10 + np.abs(np.arange(64) - 21), 32)[:, None] + np.zeros(4)
    return planted(configs, final, ["path_length"], {"lb-weight-ucb": ["gamma"]}).plot()


def test_thousands_of_configs_get_a_few_panels_and_lines(sweep):
    assert list(sweep) == ["regret", "regret_by_gamma", "regret_by_path_length", "heatmap"]
    for figure in sweep.values():
        assert len(figure.axes) <= 6
        assert all(len(axes.lines) <= 3 for axes in figure.axes)


def test_the_best_and_the_theorems_gamma_are_marked(sweep):
    _, star, theorem = sweep["regret_by_gamma"].axes[0].lines
    assert (star.get_xdata()[0], star.get_ydata()[0]) == pytest.approx((100, 10))  # γ = 0.99
    assert theorem.get_xdata()[0] == pytest.approx(20)
    best, theorem = sweep["heatmap"].axes[0].lines
    np.testing.assert_allclose(best.get_xydata(), np.c_[np.arange(32), np.full(32, 21)])
    np.testing.assert_allclose(theorem.get_ydata(), 21 * np.log10(2))  # 21 cells to a decade


def test_a_heat_map_ticks_a_few_of_many_swept_values(sweep):
    axes = sweep["heatmap"].axes[0]
    for axis, swept in ((axes.xaxis, LENGTHS), (axes.yaxis, GAMMAS)):
        shown = [float(label.get_text()) for label in axis.get_ticklabels()]
        assert 3 <= len(shown) <= 16
        np.testing.assert_allclose(shown, swept[axis.get_ticklocs().astype(int)], rtol=5e-3)


@pytest.mark.parametrize("trials", [1, 4])
def test_awkward_sweeps_draw(trials):
    configs = [
        {"label": label, "path_length": length, "dim": dim, "gamma": gamma, "ridge": ridge}
        for label in "ab"
        for length in (0, 5)
        for dim in (1, 2)
        for gamma in (0.5, 0.99, 1)
        for ridge in (1, 100)
    ]
    final = np.random.default_rng(0).random((len(configs), trials))
    final[:6], final[7] = 0, np.nan
    axes = dict.fromkeys("ab", ("gamma", "ridge"))
    figures = planted(configs, final, ["path_length", "dim"], axes).plot()
    for figure in figures.values():
        figure.savefig(io.BytesIO(), dpi=30)
    assert figures["regret_by_gamma"].axes[0].get_xticklabels()[-1].get_text() == "1"


def test_labels_stay_text():
    labels = ["_hidden", r"$\nope$ <b>"]
    figure = planted({"label": labels}, np.ones((2, 3))).plot()["regret"]
    figure.savefig(io.BytesIO())  # as mathematics, \nope would raise
    shown = [text.get_text().replace(r"\$", "$") for text in figure.legends[0].findobj(Text)]
    assert set(labels) <= set(shown)


def looks(names):
    """By label, for policies with these names."""
    usual = {name: naming(cls).look for name, cls in ALGORITHMS.items()}
    return palette.looks({k: {"name": name, "look": usual.get(name)} for k, name in names.items()})


def test_a_policy_keeps_its_colour_and_no_two_lines_look_alike():
    alone = looks({"x": "oful"})["x"]
    crowd = looks({f"user {n}": "own" for n in range(20)} | {"a": "oful", "b": "oful"})
    assert crowd["a"] == alone
    assert len({look["color"] for look in crowd.values()}) == 22


def test_a_users_policy_keeps_its_colour_among_others():
    alone = looks({"mine": "Learner"})["mine"]
    others = {name: name for name in RELEASED} | {"yours": "Learner"}
    assert looks(others | {"mine": "Learner"})["mine"] == alone
    crowd = {f"user {n}": "Learner" for n in range(9)} | {"a": "oful", "b": "oful"}
    assert looks(crowd) == looks(dict(reversed(crowd.items())))


def test_lines_differ_in_greyscale():
    labels = [*ALGORITHMS, *(f"user {n}" for n in range(10))]
    lines = planted({"label": labels}, np.ones((len(labels), 3))).plot("regret").axes[0].lines
    patterns = {(str(line._unscaled_dash_pattern), line.get_marker()) for line in lines}
    assert len(patterns) == len(labels)

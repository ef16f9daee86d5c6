"""Figures at the widths of a paper, in several worlds, and on the user's own axes."""

import io
import itertools
import re

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

import jaxbandits as jb
from jaxbandits.analysis.figures import saving
from tests.analysis.synthetic import planted

LONG = "a policy of my own, whose label goes on for quite a while"
GAMMAS = [0.9, 0.97, 0.99, 0.997, 0.999, 1]
HORIZONS = [10_000, 30_000, 100_000, 300_000]


def in_worlds(horizons):
    """`horizons` has each world's. The policy "oful" is absent from the last world."""
    configs = [
        {"world": world, "label": label, "horizon": horizon, "gamma": gamma}
        for world, own in horizons.items()
        for horizon in own
        for label, gammas in {"oful": [1], "lb-weight-ucb": GAMMAS, LONG: [np.nan]}.items()
        for gamma in gammas
        if (label, world) != ("oful", list(horizons)[-1])
    ]
    levels = {world: 10**place for place, world in enumerate(horizons)} if len(horizons) < 5 else {}
    means = [
        levels.get(one["world"], 1)
        * one["horizon"] ** 0.5
        * (len(one["label"]) / 10 + abs(np.nan_to_num(one["gamma"]) - 0.99))
        for one in configs
    ]
    noise = 1 + 0.01 * np.random.default_rng(0).normal(size=(len(configs), 6))
    swept = ["horizon"] * any(len(own) > 1 for own in horizons.values())
    return planted(configs, np.c_[means] * noise, swept, {"lb-weight-ucb": ["gamma"]})


@pytest.fixture(scope="module")
def three():
    return in_worlds({"short": HORIZONS[:3], r"$\still$": [500], "long": HORIZONS[1:]})


def drawn_texts(figure, monkeypatch):
    """Each line of text that reaches the page, with its size and its box."""
    found, draw = [], RendererAgg.draw_text

    def spy(renderer, gc, x, y, text, font, angle, ismath=False, mtext=None):
        width, height, descent = renderer.get_text_width_height_descent(text, font, ismath)
        y = renderer.height - y
        box = (x - height + descent, y, height, width) if angle else (x, y - descent, width, height)
        found.append((text, font.get_size_in_points(), Bbox.from_bounds(*box)))
        draw(renderer, gc, x, y, text, font, angle, ismath, mtext)

    with monkeypatch.context() as patch, saving.laid_out(figure, 144):
        patch.setattr(RendererAgg, "draw_text", spy)
        figure.savefig(io.BytesIO(), dpi=144)
    return found


@pytest.mark.parametrize(("width", "inches"), [("column", 3.25), ("page", 6.75)])
def test_printed_text_is_readable_and_has_room(three, width, inches, monkeypatch):
    figures = three.plot(width=width) | three.scaling().plot(width=width)
    assert len(figures) == 6
    for name, figure in figures.items():
        texts, page = drawn_texts(figure, monkeypatch), figure.get_size_inches() * 144
        assert figure.get_figwidth() == inches
        assert min(size for _, size, _ in texts) >= 7
        for text, _, box in texts:
            assert min(*box.min, *(page - box.max)) >= 0, (name, text)
        for (one, _, a), (other, _, b) in itertools.combinations(texts, 2):
            assert not a.padded(-0.5).overlaps(b.padded(-0.5)), (name, one, other)


def test_a_pdf_has_the_exact_width_and_truetype_fonts(three, tmp_path):
    before = dict(mpl.rcParams)
    with mpl.rc_context({"savefig.bbox": "tight"}):
        figure = three.plot("regret", width=4, world="long")
        saving.Figures(ours=figure).save(tmp_path)
    figure.savefig(tmp_path / "theirs.pdf")
    for name in ("ours", "theirs"):
        pdf = (tmp_path / f"{name}.pdf").read_bytes()
        assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) == 4 * 72
        assert b"/FontFile2" in pdf
        assert b"/Type3" not in pdf
    assert dict(mpl.rcParams) == before


def test_pdf_pages_encode_text_for_the_fonts_that_they_embed(tmp_path):
    result = planted({"label": ["oful"]}, np.ones((1, 3)))
    for name, save in (("ours", saving.PrintableFigure.savefig), ("plain", Figure.savefig)):
        with PdfPages(tmp_path / name, metadata={"CreationDate": None}) as pages:
            save(result.plot("regret"), pages, format="pdf")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "plain").read_bytes()


def test_every_world_has_a_titled_panel():
    worlds = [f"world {number}" for number in range(12)]
    figures = in_worlds({world: [100] for world in worlds}).plot()
    assert list(figures) == ["regret", "regret_by_gamma", "differences"]
    for figure in figures.values():
        assert [axes.get_title() for axes in figure.axes] == worlds
    assert figures["differences"].axes[-1].get_xlabel().endswith("that of LB-WeightUCB")


def test_every_world_on_data_has_a_titled_panel():
    x = np.random.default_rng(0).normal(size=600)
    data = {"kind": "labelled", "path": {"x": x, "y": np.where(x > 0, "up", "down")}, "label": "y"}
    worlds = [{"label": f"world {number}", "data": data} for number in range(7)]
    figures = jb.simulate(worlds, [{"name": "lb-weight-ucb", "gamma": [0.9, 1]}], trials=1).plot()
    assert list(figures) == ["reward_by_gamma", "gain", "regret"]
    for figure in figures.values():
        assert [axes.get_title() for axes in figure.axes] == [one["label"] for one in worlds]


def test_worlds_are_not_mixed_along_a_swept_setting(three):
    short, long = three.plot("regret_by_horizon").axes
    assert (short.get_title(), long.get_title()) == ("short", "long")
    for axes, horizons, level in ((short, HORIZONS[:3], 1), (long, HORIZONS[1:], 100)):
        expected = level * np.sqrt(horizons) * (len(LONG) / 10 + 0.99)
        np.testing.assert_allclose(axes.lines[-1].get_xydata(), np.c_[horizons, expected], 0.03)
    titles = [axes.get_title() for axes in three.plot("regret").axes]
    assert titles[2:5] == ["short, $T$ = 100,000", r"\$\still\$", "long, $T$ = 30,000"]


def test_heat_maps_are_by_world_and_tick_the_swept_values(three):
    short, _, long, _ = three.plot("heatmap").axes[:4]
    for axes, horizons in ((short, HORIZONS[:3]), (long, HORIZONS[1:])):
        assert [one.get_text() for one in axes.get_xticklabels()] == [f"{T:,}" for T in horizons]
        assert [float(one.get_text()) for one in axes.get_yticklabels()] == GAMMAS


def test_scaling_tells_several_gammas_apart_and_keeps_the_colours(three):
    regret = {line.get_label(): line for line in three.plot("regret").axes[0].lines}
    single, _, _, several, _, strip = three.scaling().plot()["scaling_horizon"].axes[:6]
    assert single.lines[0].get_color() == regret["OFUL"].get_color()
    assert several.get_title() == "LB-WeightUCB, short"
    colours = [line.get_color() for line in several.lines]
    assert len(set(colours)) == len({line.get_marker() for line in several.lines}) == len(GAMMAS)
    assert regret["LB-WeightUCB, at its best setting"].get_color() in colours
    assert strip.get_legend().texts[0].get_text().startswith("γ = 0.9: 0.5")


def test_scaling_marks_what_is_no_power_law():
    configs = [{"label": label, "horizon": T} for label in "ab" for T in (10, 100, 1000)]
    final = np.c_[[1, 2, 4, 1, 1, 10]] * (1 + 0.01 * np.random.default_rng(0).normal(size=(6, 8)))
    figure = planted(configs, final, ["horizon"]).scaling().plot()["scaling_horizon"]
    assert ["no power law" in line.get_label() for line in figure.axes[0].lines] == [False, True]


def test_the_users_axes_get_labelled_lines_and_nothing_else_changes(three):
    figure = Figure((5, 2))
    ax, other = figure.subplots(1, 2)
    assert three.plot("regret_by_gamma", world=r"$\still$", ax=ax) is ax
    texts = [text.get_text().replace("\n", " ") for text in ax.legend().texts]
    assert texts == ["OFUL", "LB-WeightUCB", LONG, "best setting, scored on held-out trials"]
    assert figure.get_size_inches().tolist() == [5, 2]
    assert ax.get_ylim()[0] == 0
    assert (figure.legends, figure.get_layout_engine(), other.has_data()) == ([], None, False)

    other.set_title("mine")
    for scale in (1, 50):
        planted({"label": [f"_{scale}"]}, np.full((1, 3), scale)).plot("regret", ax=other)
    assert len(other.legend().texts) == 2
    assert other.get_title() == "mine"
    assert other.get_ylim()[1] >= 50


def test_each_panel_takes_one_of_the_users_axes(three):
    axes = Figure().subplots(2, 1)
    three.plot("regret_by_horizon", ax=axes)
    assert [one.get_title() for one in axes] == ["short", "long"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "regert"}, "no figure 'regert'. Did you mean 'regret'"),
        ({"name": "heatmap", "world": r"$\still$"}, "has no figure 'heatmap'"),
        ({"world": "lang"}, "no world 'lang'. Did you mean 'long'"),
        ({"name": "regret", "ax": Figure().subplots()}, "7 panels, but ax has 1"),
        ({"name": "regret", "ax": Figure()}, "ax must be a Matplotlib Axes"),
        ({"ax": Figure().subplots()}, "ax needs the name of one figure: regret, "),
        ({"name": "regret", "ax": Figure().subplots(), "width": 3}, "width does not go with ax"),
        *(({"width": bad}, "must be 'column'") for bad in ("wide", 0, True, np.nan, [3])),
    ],
)
def test_bad_arguments(three, arguments, message):
    with pytest.raises(jb.InputError, match=message):
        three.plot(**arguments)

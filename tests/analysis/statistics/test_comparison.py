import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits.analysis.report import latex
from jaxbandits.analysis.report.escaping import escape
from jaxbandits.analysis.statistics.comparison import Comparison, decimals
from tests.analysis.synthetic import planted

LABELS = ["LB-WeightUCB", "D-LinUCB", "MASTER+OFUL (n = 13)", "mine", "uniform"]
AWKWARD = [
    "[θ̂]_$1 & 5% #{~^\\",
    "*Σ γ≥½ é ą ж 中 🙂",
    'a--b "c" <|>\n\n!`',
    "W" * 70,
    "so long " * 12,
]
WORLDS = ["rotation", "abrupt changes", "late rewards", *(f"walk {n}" for n in range(9))]


def study(labels, worlds):
    """The first policy sweeps γ, and the last is absent from the second world."""
    rng = np.random.default_rng(0)
    configs = pd.DataFrame(
        {"label": label, "world": world, "gamma": gamma}
        for label in labels
        for world in worlds
        for gamma in ([0.9, 0.99, 0.999] if label == labels[0] else [np.nan])
        if [label, world] != [labels[-1], *worlds[1:2]]
    )
    means = rng.uniform(600, 1400, (len(configs), 1))
    final = rng.normal(means, means**2 / 5000, (len(configs), 20))
    return planted(configs, final, policy_axes={labels[0]: ["gamma"]})


def test_ties_are_paired_and_corrected_within_a_column():
    rng = np.random.default_rng(0)
    shared, noise = rng.normal(1000, 100, 20), stats.zscore(rng.normal(size=20), ddof=1)
    ts = [0, 2.3, 1, 10]  # alone, a t of 2.3 rejects; as the second of three, it does not
    assert 0.025 < 2 * stats.t.sf(2.3, 19) < 0.05
    final = np.array([shared + (t > 0) * noise + t / np.sqrt(20) for t in ts])
    cells = [row[0] for row in Comparison(planted({"label": list("abcd")}, final).analysis).cells]
    assert [cell.is_top for cell in cells] == [True, True, True, False]
    assert (cells[0].mean, cells[0].error) == (f"{shared.mean():.0f}", f"{stats.sem(shared):.0f}")


@pytest.mark.filterwarnings("error")
def test_one_trial_gives_no_tie_and_a_failed_run_is_never_best():
    result = planted({"label": list("abc")}, [[np.nan], [2.0], [1.0]])
    assert latex.comparison(result.analysis).count(r"\textbf") == 1
    assert "a & n/a \\\\\nb & 2.000 \\\\\nc & \\textbf{1.000}" in latex.comparison(result.analysis)


@pytest.mark.parametrize(
    ("means", "errors", "expected"),
    [
        ([1067], [3.8], 1),
        ([1067, 1500], [17, 80], 0),
        ([0.9, 0.8], [0.0042, 0.005], 4),
        ([1000, 900, 800], [0.03, 20, 30], 2),
        ([12.5], [1e-16], 2),
        ([], [], 3),
    ],
)
def test_digits_follow_the_standard_error(means, errors, expected):
    assert decimals(means, errors) == expected


def test_the_table_has_the_best_tables_numbers_and_marks():
    result = study(LABELS, WORLDS[:3])
    text, best = latex.comparison(result.analysis, width="page"), result.best()
    for label, rows in best.groupby("label"):
        title = label.replace("uniform", "Uniform")
        line = next(line for line in text.splitlines() if line.startswith(f"{title} &"))
        cells = dict(zip(WORLDS, line.split(" & ")[1:], strict=False))
        for row in rows.itertuples():
            mean, error = map(float, re.findall(r"[\d.]+", cells[row.world])[:2])
            assert mean == pytest.approx(row.regret_mean, abs=0.5)
            assert error == pytest.approx(row.regret_sd / np.sqrt(row.trials), abs=0.5)
            assert ("dagger" in cells[row.world]) == bool(row.at_edge)
    assert "dagger" in text
    assert re.search(r"^Uniform & [^&]* & -- &", text, re.MULTILINE)
    with pytest.raises(jb.InputError, match="Allowed: column, page"):
        latex.comparison(result.analysis, width="wide")


def test_a_heading_names_only_what_its_world_sweeps():
    configs = {"label": "a", "world": list("xxy"), "radius": [0.12341, 0.12342, 1.0]}
    headings = Comparison(planted(configs, np.ones((3, 2)), ["radius"]).analysis).headings
    assert headings == ["x, radius = 0.12341", "x, radius = 0.12342", "y"]


def test_text_stays_text():
    assert escape("γ_θ̂ é--") == r"$\gamma$\_$\hat{\theta}$ \'{e}-{}-"
    assert "[U+4E2D]" in escape("中")


@pytest.mark.slow
@pytest.mark.parametrize("width", ["column", "page"])
@pytest.mark.parametrize(
    ("labels", "worlds"),
    [(LABELS, WORLDS[:1]), (LABELS, WORLDS[:3]), (LABELS, WORLDS), (AWKWARD, AWKWARD)],
    ids=["1", "3", "12", "awkward"],
)
def test_it_compiles_and_fits_a_paper_in_two_columns(labels, worlds, width, tmp_path):
    table = latex.comparison(study(labels, worlds).analysis, width=width)
    (tmp_path / "table.tex").write_text(table, encoding="utf-8")
    kind = "table" if width == "column" else "table*"
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
        r"\setlength{\textwidth}{6.75in}\setlength{\columnsep}{0.25in}"
        r"\let\resize\resizebox"
        r"\renewcommand{\resizebox}[3]{\sbox0{#3}\typeout{WIDTHS \the\wd0 /\the\linewidth}"
        r"\resize{#1}{#2}{\usebox0}}"
        rf"\begin{{document}}Text.\begin{{{kind}}}\caption{{Results.}}\input{{table}}\end{{{kind}}}"
        r"\end{document}"
    )
    done = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"],
        cwd=tmp_path,
        capture_output=True,
    )
    log = (tmp_path / "paper.log").read_text(errors="replace")
    assert done.returncode == 0, log
    assert not re.search("Overfull|Float too large|Missing character", log), log
    natural, line = map(float, re.search(r"WIDTHS ([\d.]+)pt/([\d.]+)pt", log).groups())
    assert labels is AWKWARD or 9 * line / natural >= 7, "the type is below 7 points"


@pytest.mark.parametrize(
    ("axes", "over"),
    [
        ({}, "over 7 trials."),
        ({"a": ["gamma"], "b": ["gamma"]}, "over 3 of 7 trials."),
        ({"a": ["gamma"]}, "over 3 of 7 trials."),
    ],
)
def test_the_legend_counts_the_trials_behind_each_mean(axes, over):
    gammas = {label: [0.9, 0.99] if label in axes else [0.9] for label in "ab"}
    configs = [{"label": label, "gamma": gamma} for label in "ab" for gamma in gammas[label]]
    final = np.random.default_rng(0).normal(size=(len(configs), 7))
    analysis = planted(configs, final, policy_axes=axes).analysis
    assert len(analysis.sample(0, "a")) == (3 if axes else 7)
    assert over in Comparison(analysis).legend("Bold")

"""The quick way to PNG and PDF gives what Matplotlib's own way does."""

import gc
import io
import re
import zlib

import matplotlib as mpl
import numpy as np
import pytest
from fontTools.pens.recordingPen import DecomposingRecordingPen
from fontTools.ttLib import TTFont
from matplotlib.figure import Figure
from PIL import Image

from jaxbandits.analysis.figures import pdf, saving
from tests.analysis.synthetic import planted


def drawn(label):
    configs = [
        {"label": label, "path_length": length, "gamma": gamma}
        for length in (1, 10)
        for gamma in (0.9, 0.99)
    ]
    final = 1e7 * np.random.default_rng(0).uniform(1, 9, (4, 4))  # An offset moves the titles.
    result = planted(configs, final, ["path_length"], {label: ["gamma"]})
    return result.plot("regret", width="column")


def plainly(figure, suffix):
    """Save with none of our shortcuts."""
    with mpl.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
        figure.set_dpi(200)
        figure.get_layout_engine().execute(figure)
        figure.set_layout_engine(None)
        Figure.savefig(figure, buffer := io.BytesIO(), format=suffix, dpi=200)
    return buffer.getvalue()


def streams(content):
    """Each stream of a PDF, by the number of its object."""
    found = re.finditer(rb"(\d+) 0 obj\n(?:(?!endobj).)*?stream\n(.*?)\nendstream", content, re.S)
    return {int(match[1]): zlib.decompress(match[2]) for match in found}


def outlines(content):
    """For each font of a PDF, the width and the outline that each character code draws."""
    by_number, fonts = streams(content), []
    files, maps = (
        re.findall(rb"/%s (\d+)" % key, content) for key in (b"FontFile2", b"CIDToGIDMap")
    )
    for file, map_ in zip(files, maps, strict=True):
        font, shapes = TTFont(io.BytesIO(by_number[int(file)])), {}
        glyphs, numbers = font.getGlyphSet(), np.frombuffer(by_number[int(map_)], ">u2")
        for code in np.flatnonzero(numbers):
            glyph = glyphs[font.getGlyphName(numbers[code])]
            glyph.draw(pen := DecomposingRecordingPen(glyphs))
            shapes[code] = glyph.width, pen.value
        fonts.append(shapes)
    return fonts


@pytest.mark.slow
def test_the_files_hold_the_pixels_the_page_and_the_glyphs_of_matplotlibs_own():
    labels = {"usual": "mine", "rare": "Ÿ Жук first"}  # The second needs a wider copy of the font.
    files = saving.Figures({name: drawn(label) for name, label in labels.items()}).files()
    assert list(files) == ["usual.png", "usual.pdf", "rare.png", "rare.pdf"]
    assert gc.isenabled()
    for name, label in labels.items():
        ours, theirs = (
            Image.open(io.BytesIO(png))
            for png in (files[f"{name}.png"], plainly(drawn(label), "png"))
        )
        np.testing.assert_array_equal(ours.convert("RGBA"), theirs)
        assert ours.info["dpi"] == theirs.info["dpi"]
        ours, theirs = files[f"{name}.pdf"], plainly(drawn(label), "pdf")
        assert next(iter(streams(ours).values())) == next(iter(streams(theirs).values()))
        assert sum(map(len, outlines(ours))) > 20
        assert outlines(ours) == outlines(theirs)


def test_another_matplotlib_and_a_transparent_background_take_effect(monkeypatch):
    monkeypatch.setattr(pdf, "_KNOWN_VERSIONS", [])
    figure = Figure((1, 1))
    figure.text(0.5, 0.5, "a")
    with mpl.rc_context({"savefig.transparent": True}):
        files = saving.Figures(one=figure).files()
    assert Image.open(io.BytesIO(files["one.png"])).getpixel((0, 0))[3] == 0
    assert [list(font) for font in outlines(files["one.pdf"])] == [[ord("a")]]


def test_a_figure_that_was_saved_follows_later_changes():
    figure = planted({"label": ["a"]}, np.ones((1, 2))).plot("regret")
    figure.savefig(io.BytesIO(), dpi=20)
    figure.axes[0].set_xticks([7, 70])
    figure.savefig(io.BytesIO(), dpi=20)
    assert [tick.label1.get_text() for tick in figure.axes[0].xaxis.majorTicks[:2]] == ["7", "70"]

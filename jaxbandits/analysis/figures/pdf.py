"""Matplotlib's PDF, without its cost of reading a whole font for every file.

Matplotlib cuts each font down to the glyphs of a file. Nearly all of that time goes to the rules
for kerning and ligatures, which a PDF never reads, and to thousands of glyphs that are not used.
So it is handed a small copy of the font, which all the files share.
"""

# Matplotlib does not type its PDF back end.
# mypy: allow-untyped-calls

import dataclasses
import io
import string
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import matplotlib as mpl
from fontTools import subset
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_pdf import FigureCanvasPdf, PdfFile, RendererPdf
from matplotlib.figure import Figure

_USUAL = string.ascii_letters + string.digits + " %'(),-./:=[]_+−γθλ"
"""What a small copy holds before any figure asks for it."""
_TABLES = {"head", "hhea", "hmtx", "maxp", "name", "post", "OS/2", "PCLT", "cmap"}
_TABLES |= {"glyf", "loca", "cvt ", "fpgm", "prep", "gasp", "CFF "}
"""The tables that describe a font, and those that hold its outlines and their hints."""
_KNOWN_VERSIONS = [(3, 11)]
"""Those of Matplotlib that embed fonts as `_File` expects. Any other takes its own, slower way."""


@dataclasses.dataclass
class SmallFonts:
    """Copies of fonts in a folder, which hold the glyphs that have been asked for."""

    folder: Path
    _copies: dict[Any, tuple[Any, Mapping[int, int]]] = dataclasses.field(default_factory=dict)

    def holding(self, font: Any, glyphs: Collection[int]) -> tuple[Any, Mapping[int, int]]:
        """Return a copy of the font with these glyphs, and the number that each has there."""
        _, numbers = self._copies.get(font, (None, {}))
        if not numbers or not all(glyph in numbers for glyph in glyphs):
            self._copies[font] = self._copy(font, {*numbers, *glyphs})
        return self._copies[font]

    def _copy(self, font: Any, glyphs: set[int]) -> tuple[Any, Mapping[int, int]]:
        options = subset.Options(glyph_names=True, notdef_outline=True, font_number=font.face_index)
        # Matplotlib keeps an open font by its path, so each copy has a path of its own.
        path = self.folder / f"{len(list(self.folder.iterdir()))}.ttf"
        with subset.load_font(font, options) as whole:
            options.drop_tables = [tag for tag in whole.reader.tables if tag not in _TABLES]
            subsetter = subset.Subsetter(options)
            subsetter.populate(gids=glyphs, text=_USUAL)
            subsetter.subset(whole)
            whole.save(path)
        return type(font)(str(path), 0), subsetter.glyph_index_map


class _File(PdfFile):
    _character_tracker: Any

    def __init__(self, filename: Any, fonts: SmallFonts) -> None:
        super().__init__(filename)
        self._small_fonts = fonts

    def embedTTF(self, filename: Any, subset_index: int, charmap: Mapping[int, int]) -> Any:
        small, numbers = self._small_fonts.holding(filename, charmap.values())
        characters = self._character_tracker.glyph_maps  # They let a reader copy the text.
        characters[small] = characters[filename]
        renumbered = {code: numbers[glyph] for code, glyph in charmap.items()}
        return super().embedTTF(small, subset_index, renumbered)


class FigureCanvas(FigureCanvasPdf):
    """What `savefig` looks for in a module that is named as its back end."""

    def print_pdf(self, filename: Any, *, fonts: SmallFonts, **_: Any) -> None:  # type: ignore[override]
        figure, file = self.figure, _File(filename, fonts)
        dpi, (width, height) = figure.dpi, figure.get_size_inches()
        file.newPage(width, height)
        figure.set_dpi(72)
        vectors = RendererPdf(file, dpi, height, width)
        renderer: Any = MixedModeRenderer(figure, width, height, dpi, vectors)
        figure.draw(renderer)
        renderer.finalize()
        file.finalize()
        file.close()


def render(figure: Figure, dpi: float, fonts: SmallFonts) -> bytes:
    """Return the figure's PDF. `dpi` is that of any images in it."""
    is_known = mpl.__version_info__[:2] in _KNOWN_VERSIONS
    options: Any = {"backend": f"module://{__name__}", "fonts": fonts} if is_known else {}
    figure.savefig(buffer := io.BytesIO(), format="pdf", dpi=dpi, **options)
    return buffer.getvalue()

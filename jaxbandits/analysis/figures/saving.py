"""Figures as files, and in a notebook."""

import base64
import html
import io
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from jaxbandits.analysis.figures.measuring import measured_once
from jaxbandits.garbage import collected_later
from jaxbandits.store.files import write

_DPI, _NOTEBOOK_DPI = 200, 110
_TRUETYPE: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}


class PrintableFigure(Figure):
    """A figure that embeds TrueType fonts. Publishers refuse Type 3, Matplotlib's default."""

    def savefig(self, fname: Any, **options: Any) -> None:
        # PdfPages embeds its fonts when it closes, as the caller's own settings say by then.
        backend = sys.modules.get("matplotlib.backends.backend_pdf")
        is_page = backend is not None and isinstance(fname, backend.PdfPages)
        with mpl.rc_context({} if is_page else _TRUETYPE), measured_once(self):
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        return _png(self)


class Figures(dict[str, Figure]):
    """Matplotlib figures by name."""

    def save(self, directory: str | PathLike[str]) -> list[Path]:
        """Write each as PNG and as PDF, and return the files."""
        Path(directory).mkdir(parents=True, exist_ok=True)
        contents = {Path(directory, name): content for name, content in self.files().items()}
        for path, content in contents.items():
            write(path, content)
        return list(contents)

    @collected_later()
    def files(self) -> dict[str, bytes]:
        """Render each as PNG and as PDF, by file name."""
        from jaxbandits.analysis.figures import pdf  # slow to import, and a notebook needs none

        pictures, pages = {}, {}
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
            ThreadPoolExecutor(1) as aside,
        ):
            fonts = pdf.SmallFonts(Path(folder))
            for name, figure in self.items():
                with laid_out(figure, _DPI):
                    pictures[name] = aside.submit(_encoded, picture(figure, _DPI), _DPI)
                    pages[name] = pdf.render(figure, _DPI, fonts)
        contents: dict[str, bytes] = {}
        for name, page in pages.items():
            contents |= {f"{name}.png": pictures[name].result(), f"{name}.pdf": page}
        return contents

    def _repr_html_(self) -> str:
        return "\n".join(image(name, _png(figure)) for name, figure in self.items())


@contextmanager
def laid_out(figure: Figure, dpi: float) -> Iterator[None]:
    """Solve the layout once for all that the block saves, and save at the figure's exact size."""
    engine, own_dpi, own_canvas = figure.get_layout_engine(), figure.dpi, figure.canvas
    if not isinstance(own_canvas, FigureCanvasAgg):
        FigureCanvasAgg(figure)  # It keeps its renderer, and with that the measures of all text.
    settings: Any = {"figure.autolayout": False, "figure.constrained_layout.use": False}
    with mpl.rc_context(settings | {"savefig.bbox": "standard"} | _TRUETYPE), measured_once(figure):
        try:
            figure.set_dpi(dpi)
            if engine is not None:
                engine.execute(figure)
            figure.set_layout_engine(None)
            yield
        finally:
            figure.set_dpi(own_dpi)
            figure.set_layout_engine(engine)
            figure.set_canvas(own_canvas)


def picture(figure: Figure, dpi: float) -> Image.Image:
    """Draw a figure that is `laid_out` at this `dpi`."""
    figure.savefig(buffer := io.BytesIO(), format="rgba", dpi=dpi)
    size = figure.canvas.get_width_height(physical=True)
    return Image.frombuffer("RGBA", size, buffer.getvalue())


def _encoded(pixels: Image.Image, dpi: float) -> bytes:
    """Return the PNG of a `picture`. Other threads can run meanwhile."""
    pixels.save(buffer := io.BytesIO(), "png", dpi=(dpi, dpi))
    return buffer.getvalue()


def data_address(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64," + base64.b64encode(content).decode()


def image(name: str, content: bytes, kind: str = "png") -> str:
    """An HTML element that holds the whole image."""
    source = data_address(content, kind)
    return f'<img src="{source}" alt="{html.escape(name)}" style="max-width:100%">'


def _png(figure: Figure) -> bytes:
    with laid_out(figure, _NOTEBOOK_DPI):
        return _encoded(picture(figure, _NOTEBOOK_DPI), _NOTEBOOK_DPI)

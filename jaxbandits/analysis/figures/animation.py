"""θ_t, its estimate and the confidence ellipse, moving round by round."""

import io
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from PIL import Image

from jaxbandits.analysis.figures import saving, style
from jaxbandits.analysis.figures.canvas import Canvas
from jaxbandits.analysis.figures.view import View
from jaxbandits.analysis.statistics.ellipses import Ellipses, recover
from jaxbandits.analysis.statistics.regret import Analysis
from jaxbandits.errors import InputError
from jaxbandits.store.files import write

_DPI, _FRAMES_PER_SECOND = 90, 10
_MOST_FRAMES = 1000
_TRAIL = 0.1
"""The share of the horizon that the trail of θ_t covers."""


class Animation:
    """One run at d = 2. A notebook plays it, and `save` writes it as a GIF."""

    def __init__(self, analysis: Analysis, config: int | None, trial: int, frames: int) -> None:
        if not isinstance(frames, int | np.integer) or not 2 <= frames <= _MOST_FRAMES:
            raise InputError(f"frames = {frames!r} must be a whole number from 2 to {_MOST_FRAMES}")
        self.ellipses: Ellipses = recover(analysis, config, trial)
        """What is drawn, for every round."""
        horizon = len(self.ellipses.theta)
        self._indices = np.unique(np.linspace(0, horizon - 1, frames).round().astype(int))
        view, config = View(analysis), self.ellipses.config
        label = str(view.rows.at[config, "label"])
        self._title = style.heading(view.titles[label], view.place(config) | view.setting(config))
        self._colour = view.looks[label]["color"]

    def save(self, path: str | PathLike[str]) -> Path:
        """Write a GIF, and return its path."""
        path = Path(path)
        if path.suffix.lower() != ".gif":
            raise InputError(f"{path} must end in .gif")
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path, self.gif())
        return path

    def gif(self) -> bytes:
        """Render the GIF, and return its bytes."""
        canvas = Canvas()
        (axes,) = canvas.panels(1, size=(3.8, 3.6))
        frames = self._frames(axes)
        next(frames)
        figure = canvas.finish([axes], title=self._title)
        with saving.laid_out(figure, _DPI):
            first, *rest = [_picture(figure), *(_picture(figure) for _ in frames)]
        buffer, milliseconds = io.BytesIO(), 1000 // _FRAMES_PER_SECOND
        first.save(buffer, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0)
        return buffer.getvalue()

    def _frames(self, axes: Axes) -> Iterator[None]:
        """Draw each frame in turn."""
        run, colour, horizon = self.ellipses, self._colour, len(self.ellipses.theta)
        fill = to_rgba(colour, 0.15)
        (ellipse,) = axes.fill([0], [0], fc=fill, ec=colour, label="confidence ellipse")
        (estimate,) = axes.plot([], [], "P", color=colour, label="estimate")
        (trail,) = axes.plot([], [], color="#777777", linewidth=1.5)
        (theta,) = axes.plot([], [], "o", color="black", mfc="white", label="true θ")
        # The first ellipses are far larger than the rest, and may leave the frame.
        extents = np.abs(run.estimate) + np.sqrt(np.diagonal(run.shape, 0, 1, 2).clip(0))
        reach = 1.1 * max(np.quantile(extents.max(axis=1), 0.9), np.abs(run.theta).max(), 1e-9)
        axes.set(xlim=(-reach, reach), ylim=(-reach, reach), xlabel="θ₁", ylabel="θ₂", aspect=1)
        axes.locator_params(nbins=6)
        for index in self._indices:
            ellipse.set_xy(run.outline(index))
            estimate.set_data(run.estimate[[index]].T)
            theta.set_data(run.theta[[index]].T)
            trail.set_data(run.theta[max(index - round(_TRAIL * horizon), 0) : index + 1].T)
            axes.title.set_text(f"Round {index + 1:,} of {horizon:,}")
            yield

    def _repr_html_(self) -> str:
        return saving.image("animation", self.gif(), "gif")


def _picture(figure: Figure) -> Image.Image:
    return saving.picture(figure, _DPI).convert("RGB")

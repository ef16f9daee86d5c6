"""Measuring a panel's ticks and labels once for each place that the panel takes.

Matplotlib finds an axis's ticks, and measures their labels, up to six times in each pass of the
layout and in each drawing, since it cannot know that nothing has changed.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

_OF_AXES = ("_update_title_position",)
_OF_AXIS = ("_update_ticks", "_get_ticklabel_bboxes", "_update_label_position")
"""Matplotlib's private methods. If one is renamed, figures are only slower."""


@contextmanager
def measured_once(figure: Figure) -> Iterator[None]:
    """Within the block, the figure's ticks, labels and fonts must stay as they are."""
    with ExitStack() as stack:
        for axes in figure.axes:
            for owner, name in _methods(axes):
                setattr(owner, name, _until_it_moves(figure, axes, getattr(owner, name)))
                stack.callback(delattr, owner, name)
        yield


def _methods(axes: Axes) -> list[tuple[Any, str]]:
    """Those that no outer block has replaced. A polar or 3D panel has other ways to move."""
    if axes.name != "rectilinear":
        return []
    methods = [*product([axes], _OF_AXES), *product([axes.xaxis, axes.yaxis], _OF_AXIS)]
    return [(own, name) for own, name in methods if hasattr(own, name) and name not in vars(own)]


def _until_it_moves(figure: Figure, axes: Axes, method: Callable[..., Any]) -> Callable[..., Any]:
    last, answer = None, None

    def remembering(*arguments: Any, **options: Any) -> Any:
        nonlocal last, answer
        place = figure.dpi, axes.bbox.get_points().tobytes(), axes.viewLim.get_points().tobytes()
        if place != last:
            last, answer = place, method(*arguments, **options)
        return answer

    return remembering

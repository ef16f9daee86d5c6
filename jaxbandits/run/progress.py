"""What a job says of itself on standard error. One that is over within a second says nothing."""

import functools
import sys
import threading
from collections.abc import Callable
from time import monotonic
from typing import Any

from jaxbandits.run.forecast import Forecast

QUIET_SECONDS = 1.0

_BAR = "{percentage:3.0f}% of {total_fmt} rounds |{bar:24}| {rate_fmt}, {remaining} left"
_SECONDS_IN_A_LOG = 5


class Progress:
    """Says that compiling takes a while, and then gives an estimate and a bar if playing does."""

    def __init__(self, rounds: int, stored: int, forecast: Callable[[], Forecast | None]) -> None:
        """There are `rounds` to play besides those `stored`. `forecast` gives None until it can."""
        self._rounds, self._stored, self._played = rounds, stored, 0
        self._forecast, self._start = forecast, monotonic()
        self._playing_since: float | None = None
        self._has_spoken = False
        self._bar: Any = None

    def advance(self, rounds: int) -> None:
        self._played += rounds
        if self._bar is not None:
            self._bar.update(rounds)
        elif (now := monotonic()) - self._start >= QUIET_SECONDS and self._played < self._rounds:
            self._speak(now)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _speak(self, now: float) -> None:
        ahead = self._forecast()
        if not self._has_spoken and (ahead is None or not self._played):
            print("Compiling, and timing the first rounds", file=sys.stderr, flush=True)
        self._has_spoken = True
        if ahead is None:
            return
        self._playing_since = self._playing_since or now
        if max(ahead.run_seconds, now - self._playing_since) >= QUIET_SECONDS:
            left = ahead.run_seconds * (1 - self._played / self._rounds)
            print(f"Estimated time: {ahead.describe(left)}", file=sys.stderr)
            total, initial = self._stored + self._rounds, self._stored + self._played
            self._bar = progress_bar(
                _BAR, total=total, initial=initial, unit="", unit_scale=True, delay=0
            )


def progress_bar(
    layout: str, *, is_shown: bool = True, delay: float = QUIET_SECONDS, **options: Any
) -> Any:
    """Make one of tqdm's bars, which appears after the `delay`."""
    is_shown = is_shown and sys.stderr is not None  # pythonw has none
    return _bar_class()(
        bar_format=layout,
        disable=not is_shown,
        delay=delay,
        smoothing=0,
        miniters=0,
        mininterval=0.2 if is_shown and sys.stderr.isatty() else _SECONDS_IN_A_LOG,
        **options,
    )


@functools.cache
def _bar_class() -> type:
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval, _lock = 0, threading.RLock()  # or tqdm starts a thread and a process

    return Bar

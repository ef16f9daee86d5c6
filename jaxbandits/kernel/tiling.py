"""Tiles: the results of a reduction that share one pass over its terms, in registers.

A tile changes which sums are in flight together, and never the order of a sum's own terms.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

from jaxbandits.kernel.elementwise import minimum
from jaxbandits.kernel.graph import Shape
from jaxbandits.kernel.ir import Code, Index, Position

SPELT_OUT = 12
"""The triangle of a matrix of up to this order is written element by element, with no loop."""

_IN_FLIGHT = 8
"""The number of independent additions that hides the latency of each."""


@dataclasses.dataclass(frozen=True)
class Terms:
    """What a product knows of its terms. Its operands may be triangular."""

    since: int | None = None
    """An axis of the result. The terms before an element's position on it are zero."""
    until: int | None = None
    """Another. The terms after that position are zero."""
    loads: tuple[int, int] = (1, 1)
    """The registers that a term fills for each row of a tile, and for each column."""

    def are_zero(self, index: Index, term: Index) -> bool:
        """Whether a term of an element is known to be zero."""
        first = None if self.since is None else index[self.since]
        last = None if self.until is None else index[self.until]
        return _precedes(term[0], first) or _precedes(last, term[0]) if term else False

    def range(self, tile: Sequence[Index], count: int) -> tuple[Position, Position]:
        """The terms that some element of a tile needs."""
        start = 0 if self.since is None else _ends(tile, self.since)[0]
        return start, count if self.until is None else _ends(tile, self.until)[1] + 1


def _precedes(a: Position | None, b: Position | None) -> bool:
    return isinstance(a, int) and isinstance(b, int) and a < b


def _ends(tile: Sequence[Index], axis: int) -> tuple[Position, Position]:
    positions = [index[axis] for index in tile]
    known = sorted(position for position in positions if isinstance(position, int))
    return (known[0], known[-1]) if known else (positions[0], positions[-1])


def strips(
    code: Code, start: Position, stop: int, most: int, until: Position | None = None
) -> Iterator[list[Position]]:
    """Loop over a range in groups of at most `most`, or over those groups that begin before
    `until`. The last group may repeat its last member."""
    size = _even(stop, most)
    if start == 0 and size == stop:
        yield list(range(stop))
        return
    is_even = start == 0 and stop % size == 0
    for first in code.loop(start, stop if until is None else until, size):
        members = [first + offset for offset in range(size)]
        yield [member if is_even else minimum(member, member.like(stop - 1)) for member in members]


def tiles(
    code: Code, shape: Shape, span: int, terms: Terms, count: int, lower: bool
) -> Iterator[list[Index]]:
    """Loop over the indices of `shape` in blocks of its last two axes, which share their loads.

    Each result has `count` terms, and its totals take `span` registers. If `lower`, the blocks
    above the diagonal are left out.
    """
    if len(shape) == 1:
        for columns in strips(code, 0, shape[0], max(_IN_FLIGHT // span, 2)):
            yield [(column,) for column in columns]
        return
    height, width = block(code, shape, span, terms, count)
    for outer in code.indices(shape[:-2]):
        if lower and shape[-1] <= SPELT_OUT:
            below = [(i, j) for i in range(shape[-1]) for j in range(i + 1)]
            below.sort(key=lambda place: (place[0] // height, place[1]))
            size = _even(len(below), height * width)
            for first in range(0, len(below), size):
                yield [(*outer, *place) for place in below[first : first + size]]
            continue
        for rows in strips(code, 0, shape[-2], height):
            for columns in strips(code, 0, shape[-1], width, rows[-1] + 1 if lower else None):
                # The operands of the shorter side stay in registers while the others pass by.
                if height < width:
                    yield [(*outer, i, j) for j, i in itertools.product(columns, rows)]
                else:
                    yield [(*outer, i, j) for i, j in itertools.product(rows, columns)]


def block(code: Code, shape: Shape, span: int, terms: Terms, count: int) -> tuple[int, int]:
    """Choose the height and the width of the cheapest tile that fits in the registers."""
    room = max(code.processor.registers // span, 4)
    fitting = [
        (_even(shape[-2], height), _even(shape[-1], width))
        for height, width in itertools.product(range(1, _IN_FLIGHT + 1), repeat=2)
        if height * width + min(height, width) < room
    ]

    def cost(sizes: tuple[int, int]) -> float:
        height, width = sizes
        work = max(height * width * span, _IN_FLIGHT)
        loads = height * terms.loads[0] + width * terms.loads[1]
        passes = math.ceil(shape[-2] / height) * math.ceil(shape[-1] / width)
        by_axis = dict[int | None, int](enumerate(sizes, len(shape) - 2))
        zeros = sum(by_axis.get(axis, 1) - 1 for axis in {terms.since, terms.until})
        return passes * (max(work, loads) + (work + loads) / 4) * (count + zeros)

    return min(fitting, key=cost)


def _even(total: int, most: int) -> int:
    """The least size of group that needs no more groups than the size `most` does."""
    return math.ceil(total / math.ceil(total / most))

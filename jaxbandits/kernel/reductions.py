"""Rules for sums, maxima and the other reductions.

Terms are combined in index order. A long sum is a tree of short ones, as it is in XLA, so that its
rounding error grows with the logarithm of its length.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from jaxbandits.kernel.arrays import Array, Buffer, Registers, flat, fold
from jaxbandits.kernel.elementwise import convert, maximum, minimum
from jaxbandits.kernel.emitter import Emitter, rule
from jaxbandits.kernel.graph import DType, Op, Shape
from jaxbandits.kernel.indexing import inserted
from jaxbandits.kernel.ir import BOOL, UNROLL, Code, Index, Position, Value
from jaxbandits.kernel.tiling import Terms, tiles

Step: TypeAlias = Callable[[Index, Index, Sequence[Value] | None], Sequence[Value]]
"""Takes an index of the result, an index of the terms, and the totals before that term, which are
None if it is known to be the first. It returns the totals after it."""
Merge: TypeAlias = Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]]
"""Takes the totals of two stretches of terms, and returns those of both."""

_FUSED_TERMS = 16
"""A result with more elements than this, and at most this many terms in each, fuses into its
consumer."""
_BRANCHES = 64
"""The most terms, or partial sums, that one node of a long sum's tree adds."""

_COMBINE: dict[str, Callable[[Value, Value], Value]] = {
    "sum": operator.add,
    "prod": operator.mul,
    "max": maximum,
    "min": minimum,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def _neutral(code: Code, name: str, dtype: DType) -> Value:
    if name not in ("max", "min"):
        return code.constant({"prod": 1, "and": -1}.get(name, 0), dtype)
    if dtype.kind in "iu":
        return code.constant(np.iinfo(dtype).min if name == "max" else np.iinfo(dtype).max, dtype)
    low, high = (False, True) if dtype == BOOL else (-math.inf, math.inf)
    return code.constant(low if name == "max" else high, dtype)


def _added(a: Sequence[Value], b: Sequence[Value]) -> list[Value]:
    return [a[0] + b[0]]


def accumulate(
    emitter: Emitter,
    op: Op,
    sources: Sequence[Array],
    over: Shape,
    first: list[Value],
    step: Step,
    merge: Merge = _added,
    finish: Callable[[Sequence[Value]], list[Value]] = list,
    product: Terms | None = None,
) -> list[Array]:
    """Fold `step` over the indices of `over`, for each element of the operation's results.

    `first` has the starting totals. The first ones that `finish` gives become the results, and any
    others are scratch. Only a long sum needs `merge`. A `product` describes its terms.
    """
    code, output, count = emitter.code, op.outputs[0], math.prod(over)
    shape, terms = output.shape, product or Terms()
    varying = output in emitter.varying
    gains_by_tiles = product is not None and emitter.is_reread(output)
    is_long_enough = output.size > _FUSED_TERMS or code.processor.is_in_order
    is_fused = count <= _FUSED_TERMS and is_long_enough and not gains_by_tiles
    if is_fused or count <= UNROLL or (code.is_small(shape) and code.is_small((count,))):

        def element(number: int, index: Index) -> Value:
            totals = None
            for term in np.ndindex(over):
                totals = totals if terms.are_zero(index, term) else step(index, term, totals)
            return finish(totals or first)[number]

        return [
            Array.derived(shape, functools.partial(element, number), *sources)
            for number in range(len(op.outputs))
        ]

    def totals_of(tile: Sequence[Index]) -> list[list[Value]]:
        def advance(term: Index, totals: list[Value]) -> list[Value]:
            each = zip(tile, _grouped(totals, len(first)), strict=True)
            return [total for index, own in each for total in step(index, term, own)]

        def join(a: Sequence[Value], b: Sequence[Value]) -> list[Value]:
            pairs = zip(_grouped(a, len(first)), _grouped(b, len(first)), strict=True)
            return [total for pair in pairs for total in merge(*pair)]

        start = first * len(tile)
        if op.params.get("is_long"):
            totals = _fold_as_tree(over, start, varying, advance, join)
        elif (needed := terms.range(tile, count)) != (0, count):
            totals = fold(((term,) for term in code.range(*needed)), start, varying, advance)
        else:
            totals = fold(_terms(code, over, sources, varying), start, varying, advance)
        return [finish(own) for own in _grouped(totals, len(first))]

    storages: Sequence[Buffer | Registers]
    if code.is_small(shape):  # LLVM drops the totals that nothing reads
        columns = list(zip(*totals_of(list(np.ndindex(shape))), strict=True))
        storages = [Registers(code, column) for column in columns[: len(op.outputs)]]
    else:
        storages = buffers = [emitter.buffer(output) for output in op.outputs]
        span = sum(code.span(total.dtype, varying) for total in first)
        lower = not any(map(emitter.triangles.is_read_above, op.outputs))
        for tile in tiles(code, shape, span, terms, count, lower):
            for index, totals in zip(tile, totals_of(tile), strict=True):
                for buffer, total in zip(buffers, totals, strict=False):
                    buffer.store(total, flat(index, shape))
    return [Array.stored(code, shape, storage) for storage in storages]


def _terms(code: Code, over: Shape, sources: Sequence[Array], varying: bool) -> Iterator[Index]:
    """Loop over the terms of a reduction.

    A GPU takes a few terms in each iteration, which share the loop's instructions and wide loads.
    A CPU takes a vector's square roots one iteration early. A square root is slow, and the
    instructions that wait for one keep it from starting the next.
    """
    if code.processor.is_in_order and len(over) == 1:
        yield from ((term,) for group in code.groups(over[0], UNROLL) for term in group)
        return
    roots = {
        root: None for x in sources for root in x.roots if root.shape == over and len(over) == 1
    }
    early = {root: Buffer.holding(root.at(0), varying) for root in roots}
    for index in code.indices(over):
        for root, cell in early.items():
            following = code.position(index[0]) + 1
            root.supply(cell.load(), *index)
            cell.store(root.at(minimum(following, following.like(over[0] - 1))))
        yield index


def _fold_as_tree(
    over: Shape,
    first: list[Value],
    varying: bool,
    advance: Callable[[Index, list[Value]], Sequence[Value]],
    merge: Merge,
) -> list[Value]:
    """Like `fold` over the indices of `over`, but no running total takes many terms."""
    code = first[0].code

    def node(outer: Index, start: Position, span: int) -> list[Value]:
        """The totals of the terms whose index is `outer`, and then within `span` of `start`."""
        size, *inner = over[len(outer) :]
        stop = size if span == size else code.intrinsic("smin", code.position(start) + span, size)
        width = 1
        while width * _BRANCHES < span:
            width *= _BRANCHES

        def branch(place: Position, totals: list[Value]) -> Sequence[Value]:
            if width > 1:
                return merge(totals, node(outer, place, width))
            if inner:
                return merge(totals, node((*outer, place), 0, inner[0]))
            return advance((*outer, place), totals)

        return fold(code.loop(start, stop, width), first, varying, branch)

    return node((), 0, over[0])


def _grouped(values: Sequence[Value], size: int) -> list[list[Value]]:
    return [list(values[start : start + size]) for start in range(0, len(values), size)]


def _term(x: Array, axes: Sequence[int], index: Index, term: Index) -> Value:
    kept, reduced = iter(index), iter(term)
    return x.at(*(next(reduced if axis in axes else kept) for axis in range(len(x.shape))))


def _reduced_shape(x: Array, axes: Sequence[int]) -> Shape:
    return tuple(x.shape[axis] for axis in sorted(axes))


@rule(*(f"reduce_{name}" for name in _COMBINE))
def _reduce_by_name(emitter: Emitter, op: Op, x: Array) -> list[Array]:
    name, axes = op.name.removeprefix("reduce_"), op.params["axes"]
    if name in ("max", "min") and op.outputs[0].dtype.kind == "f":
        return _float_extreme(emitter, op, x, name)

    def step(index: Index, term: Index, totals: Sequence[Value] | None) -> list[Value]:
        return [_COMBINE[name]((totals or first)[0], _term(x, axes, index, term))]

    first = [_neutral(emitter.code, name, op.outputs[0].dtype)]
    return accumulate(emitter, op, [x], _reduced_shape(x, axes), first, step)


def _float_extreme(emitter: Emitter, op: Op, x: Array, name: str) -> list[Array]:
    """Compare the floats' bits as integers, which is quicker than an IEEE maximum for each term.

    Among floats of one sign, the bits rise with the size, up to NaN. So three integer extremes
    find the outermost float of each sign, and the innermost of the losing sign. One of them wins.
    """
    axes, dtype = op.params["axes"], op.outputs[0].dtype
    kinds = "i", "u", "i" if name == "max" else "u"

    def bits(value: Value) -> list[Value]:
        return [value.cast("bitcast", f"{kind}{dtype.itemsize}") for kind in kinds]

    def step(index: Index, term: Index, totals: Sequence[Value] | None) -> list[Value]:
        terms = bits(_term(x, axes, index, term))
        return list(map(operator.call, (maximum, maximum, minimum), totals or first, terms))

    def finish(totals: Sequence[Value]) -> list[Value]:
        floats = (total.cast("bitcast", dtype) for total in totals)
        return [functools.reduce(_COMBINE[name], floats)]

    first = bits(_neutral(emitter.code, name, dtype))
    return accumulate(emitter, op, [x], _reduced_shape(x, axes), first, step, finish=finish)


@rule("reduce")
def _reduce(emitter: Emitter, op: Op, *operands: Array) -> list[Array]:
    arrays, axes = operands[: len(op.outputs)], op.params["dimensions"]
    first = [initial.at() for initial in operands[len(op.outputs) :]]

    def merge(a: Sequence[Value], b: Sequence[Value]) -> list[Value]:
        return emitter.apply(op.graphs["jaxpr"], [*a, *b])

    def step(index: Index, term: Index, totals: Sequence[Value] | None) -> list[Value]:
        return merge(totals or first, [_term(x, axes, index, term) for x in arrays])

    return accumulate(emitter, op, arrays, _reduced_shape(arrays[0], axes), first, step, merge)


@rule("argmax", "argmin")
def _arg_extreme(emitter: Emitter, op: Op, x: Array) -> list[Array]:
    """The first extreme element wins, and NaN counts as the most extreme."""
    code, axes, dtype = emitter.code, op.params["axes"], op.outputs[0].dtype

    def step(index: Index, term: Index, totals: Sequence[Value] | None) -> list[Value]:
        place, value = convert(code.position(term[0]), dtype), _term(x, axes, index, term)
        if not totals:
            return [place, value]
        best = totals[1]
        wins = ~(value <= best if op.name == "argmax" else value >= best) & best.equals(best)
        return [wins.where(place, totals[0]), wins.where(value, best)]

    first = [code.constant(0, dtype), _neutral(code, op.name[3:], op.inputs[0].dtype)]
    return accumulate(emitter, op, [x], _reduced_shape(x, axes), first, step)


@rule("cumsum", "cumprod", "cummax", "cummin")
def _cumulative(emitter: Emitter, op: Op, x: Array) -> Array:
    """A long sum keeps its running total in float64."""
    code, (output,), axis, name = emitter.code, op.outputs, op.params["axis"], op.name[3:]
    buffer, length = emitter.buffer(output), x.shape[axis]
    dtype = np.dtype(np.float64) if op.params.get("is_long") else output.dtype
    total = Buffer.on_stack(code, 1, dtype, buffer.varying)
    for outer in code.indices(x.shape[:axis] + x.shape[axis + 1 :]):
        total.store(_neutral(code, name, dtype))
        for count in code.range(0, length):
            index = inserted(outer, axis, length - 1 - count if op.params["reverse"] else count)
            total.store(_COMBINE[name](total.load(), convert(x.at(*index), dtype)))
            buffer.store(convert(total.load(), output.dtype), flat(index, x.shape))
    return Array.stored(code, x.shape, buffer)

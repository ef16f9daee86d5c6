"""Rules for the operations that move elements about.

Every index that the program computes passes through `_clamped`, so no input can make a kernel
touch memory that is not its own.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from jaxbandits.kernel.arrays import Array, Buffer, Registers, flat
from jaxbandits.kernel.elementwise import maximum, minimum
from jaxbandits.kernel.emitter import Emitter, rule
from jaxbandits.kernel.graph import Op, Shape, window_of
from jaxbandits.kernel.ir import BOOL, INDEX, Index, Position, Value


def inserted(index: Index, axis: int, position: Position) -> Index:
    return (*index[:axis], position, *index[axis:])


def _shifted(index: Index, starts: Sequence[Position]) -> Index:
    return tuple(i + start for i, start in zip(index, starts, strict=True))


def _along(axis: int, rank: int, start: int) -> Index:
    return inserted((0,) * (rank - 1), axis, start)


def _clamped(start: Value, last: int) -> tuple[Position, Value]:
    """Move an index of any integer type into [0, last], and say whether it was there already."""
    start = start.resized(INDEX) if start.dtype.itemsize < INDEX.itemsize else start
    clamped = minimum(maximum(start, start.like(0)), start.like(last))
    return clamped.resized(INDEX) if last else 0, clamped.equals(start)


@rule("broadcast_in_dim")
def _broadcast(emitter: Emitter, op: Op, x: Array) -> Array:
    axes = list(zip(op.params["broadcast_dimensions"], x.shape, strict=True))
    return x.view(op.outputs[0].shape, lambda i: [i[axis] if n > 1 else 0 for axis, n in axes])


@rule("transpose")
def _transpose(emitter: Emitter, op: Op, x: Array) -> Array:
    axes = np.argsort(op.params["permutation"])
    return x.view(op.outputs[0].shape, lambda i: [i[axis] for axis in axes])


@rule("rev")
def _reverse(emitter: Emitter, op: Op, x: Array) -> Array:
    def source(index: Index) -> Index:
        flipped = op.params["dimensions"]
        return tuple(x.shape[a] - 1 - i if a in flipped else i for a, i in enumerate(index))

    return x.view(x.shape, source)


@rule("reshape", "squeeze")
def _reshape(emitter: Emitter, op: Op, x: Array) -> Array:
    (output,) = op.outputs
    if op.name == "reshape" and (order := op.params["dimensions"]) is not None:
        x = x.view(tuple(x.shape[a] for a in order), lambda i: [i[a] for a in np.argsort(order)])
    if x.storage is None and [n for n in x.shape if n > 1] == [n for n in output.shape if n > 1]:

        def source(index: Index) -> Index:
            long = (i for i, size in zip(index, output.shape, strict=True) if size > 1)
            return tuple(next(long) if size > 1 else 0 for size in x.shape)

        return x.view(output.shape, source)
    return Array.stored(x.code, output.shape, x.storage or emitter.copy(x, output))


@rule("slice")
def _slice(emitter: Emitter, op: Op, x: Array) -> Array:
    starts = [int(start) for start in op.params["start_indices"]]
    strides = [int(stride) for stride in op.params["strides"] or [1] * len(starts)]

    def source(index: Index) -> Index:
        return _shifted(tuple(i * step for i, step in zip(index, strides, strict=True)), starts)

    return x.view(op.outputs[0].shape, source)


@rule("split")
def _split(emitter: Emitter, op: Op, x: Array) -> list[Array]:
    def part(shape: Shape, start: int) -> Array:
        return x.view(shape, lambda i: _shifted(i, _along(op.params["axis"], len(shape), start)))

    starts = itertools.accumulate(map(int, op.params["sizes"]), initial=0)
    return [part(output.shape, start) for output, start in zip(op.outputs, starts, strict=False)]


@rule("unstack")
def _unstack(emitter: Emitter, op: Op, x: Array) -> list[Array]:
    return [row(x, number, op.params["axis"]) for number in range(len(op.outputs))]


def row(x: Array, position: Position, axis: int = 0) -> Array:
    return x.view(x.shape[:axis] + x.shape[axis + 1 :], lambda i: inserted(i, axis, position))


@rule("concatenate", "stack")
def _concatenate(emitter: Emitter, op: Op, *parts: Array) -> Array:
    code, (output,) = emitter.code, op.outputs
    axis = op.params["axis" if op.name == "stack" else "dimension"]
    values: dict[Position, Value] = {}
    buffer, start = None if code.is_small(output.shape) else emitter.buffer(output), 0
    for part in parts:
        for index in code.indices(part.shape) if buffer else np.ndindex(part.shape):
            place = inserted(index, axis, 0) if op.name == "stack" else index
            position = flat(_shifted(place, _along(axis, len(place), start)), output.shape)
            if buffer:
                buffer.store(part.at(*index), position)
            else:
                values[position] = part.at(*index)
        start += 1 if op.name == "stack" else part.shape[axis]
    storage = buffer or Registers(code, [values[place] for place in range(output.size)])
    return Array.stored(code, output.shape, storage)


@rule("pad")
def _pad(emitter: Emitter, op: Op, x: Array, padding: Array) -> Array:
    code, shape = emitter.code, op.outputs[0].shape
    if not x.size:
        return padding.view(shape, lambda index: ())

    def element(index: Index) -> Value:
        source, inside = list[Position](), code.constant(True, BOOL)
        for i, size, (low, _, gap) in zip(index, x.shape, op.params["padding_config"], strict=True):
            offset = code.position(i) - int(low)
            position, is_within = _clamped(offset / int(gap + 1), size - 1)
            inside &= is_within & (offset % int(gap + 1)).equals(0)
            source.append(position if shape[len(source)] != size or low or gap else i)
        return inside.where(x.at(*source), padding.at())

    return Array.derived(shape, element, x, padding)


def _starts(starts: Sequence[Array], outer: Shape, inner: Shape) -> list[Position]:
    return [_clamped(x.at(), n - m)[0] for x, n, m in zip(starts, outer, inner, strict=True)]


@rule("dynamic_slice")
def _dynamic_slice(emitter: Emitter, op: Op, x: Array, *starts: Array) -> Array:
    shape = op.outputs[0].shape
    corner = _starts(starts, x.shape, shape)
    is_free = x.is_free and emitter.varying.isdisjoint(op.inputs[1:])  # a gather is slow
    return Array.derived(shape, lambda i: x.at(*_shifted(i, corner)), x, free=is_free)


@rule("dynamic_update_slice")
def _dynamic_update(emitter: Emitter, op: Op, x: Array, update: Array, *starts: Array) -> Array:
    corner = _starts(starts, x.shape, update.shape)
    buffer, (update,) = _prepare_update(emitter, op, x, [update])
    for index in emitter.code.indices(update.shape):
        buffer.store(update.at(*index), flat(_shifted(index, corner), x.shape))
    return Array.stored(emitter.code, x.shape, buffer)


def _prepare_update(
    emitter: Emitter, op: Op, x: Array, operands: Sequence[Array]
) -> tuple[Buffer, list[Array]]:
    """The buffer in which to update `x`, and the next operands, computed first if they read it."""
    operands = [
        emitter.stored(operand, variable) if x.storage in operand.reads else operand
        for operand, variable in zip(operands, op.inputs[1:], strict=False)
    ]
    return emitter.writable(x, op.outputs[0], operands), operands


def _locate(
    index: Index,
    starts: Array,
    shape: Shape,
    sizes: Sequence[int],
    numbers: Sequence[Sequence[int]],
) -> tuple[Index, Value]:
    """Find the element of an array of `shape` that belongs to one element of a gather or scatter.

    `sizes` are those of a window, and `numbers` are XLA's dimension numbers. The second result says
    whether the window lay within the array before it was moved there.
    """
    window_axes, collapsed, started, batched, batched_starts = numbers
    outer = tuple(i for axis, i in enumerate(index) if axis not in window_axes)
    offsets = (index[axis] for axis in window_axes)
    place = [0 if axis in (*collapsed, *batched) else next(offsets) for axis in range(len(shape))]
    for axis, outer_axis in zip(batched, batched_starts, strict=True):
        place[axis] = outer[outer_axis]
    inside = starts.code.constant(True, BOOL)
    for number, axis in enumerate(started):
        start, is_within = _clamped(starts.at(*outer, number), shape[axis] - sizes[axis])
        place[axis] += start
        inside &= is_within
    return tuple(place), inside


@rule("gather")
def _gather(emitter: Emitter, op: Op, x: Array, starts: Array) -> Array:
    (output,), params = op.outputs, op.params

    def element(index: Index) -> Value:
        numbers = params["dimension_numbers"]
        place, inside = _locate(index, starts, x.shape, params["slice_sizes"], numbers)
        if params["mode"].name != "FILL_OR_DROP":
            return x.at(*place)
        return inside.where(x.at(*place), emitter.code.constant(params["fill_value"], output.dtype))

    return Array.derived(output.shape, element, x, starts)


@rule("scatter", "scatter-add", "scatter-sub", "scatter-mul", "scatter-min", "scatter-max")
def _scatter(emitter: Emitter, op: Op, x: Array, starts: Array, updates: Array) -> Array:
    numbers, sizes = op.params["dimension_numbers"], window_of(op)
    buffer, (starts, updates) = _prepare_update(emitter, op, x, [starts, updates])
    for index in emitter.code.indices(updates.shape):
        place, inside = _locate(index, starts, x.shape, sizes, numbers)
        position = flat(place, x.shape)
        old, new = buffer.load(position), updates.at(*index)
        if "update_jaxpr" in op.graphs:
            (new,) = emitter.apply(op.graphs["update_jaxpr"], [old, new])
        buffer.store(new if op.params["mode"].name == "CLIP" else inside.where(new, old), position)
    return Array.stored(emitter.code, x.shape, buffer)

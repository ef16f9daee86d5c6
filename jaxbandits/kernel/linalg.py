"""Rules for products, Cholesky factors and triangular solves. Each lane has its own matrices."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext

from jaxbandits.kernel.arrays import Array, Buffer, flat, fold
from jaxbandits.kernel.elementwise import convert
from jaxbandits.kernel.emitter import Emitter, rule
from jaxbandits.kernel.graph import Op, Shape
from jaxbandits.kernel.ir import BOOL, UNROLL, Code, Index, Position, Value
from jaxbandits.kernel.reductions import accumulate
from jaxbandits.kernel.special import multiply_add
from jaxbandits.kernel.tiling import SPELT_OUT, Terms, strips
from jaxbandits.kernel.triangles import Half

_STRIP = 8
"""The number of independent sums in flight, which hides the latency of each addition."""
_PANEL = 3
"""The rows or columns that are eliminated together, so that one load serves several sums."""


@rule("dot_general")
def _dot(emitter: Emitter, op: Op, a: Array, b: Array) -> list[Array]:
    (contracted, batched), dtype = op.params["dimension_numbers"], op.outputs[0].dtype
    batch_rank, a_rank = len(batched[0]), len(a.shape) - len(contracted[0])

    def factor(side: int, index: Index, term: Index) -> Value:
        x = (a, b)[side]
        free = iter(index[a_rank:] if side else index[batch_rank:a_rank])
        fixed = dict(zip(batched[side], index, strict=False))
        fixed |= dict(zip(contracted[side], term, strict=True))
        place = [fixed[axis] if axis in fixed else next(free) for axis in range(len(x.shape))]
        return convert(x.at(*place), dtype)

    def step(index: Index, term: Index, totals: Sequence[Value] | None) -> list[Value]:
        x, y = factor(0, index, term), factor(1, index, term)
        if not totals:
            return [x * y]
        if dtype.kind == "f":
            return [multiply_add(x, y, totals[0])]
        return [totals[0] | (x & y) if dtype == BOOL else totals[0] + x * y]

    over = tuple(a.shape[axis] for axis in contracted[0])
    zero = emitter.code.constant(0, dtype)
    return accumulate(emitter, op, [a, b], over, [zero], step, product=_terms(emitter, op))


def _terms(emitter: Emitter, op: Op) -> Terms:
    """Find the terms of a product that a triangular operand makes zero."""
    contracted, batched = op.params["dimension_numbers"]
    ends, kept = dict[str, int](), len(batched[0])
    for x, summed, shared in zip(op.inputs, contracted, batched, strict=True):
        free = [axis for axis in range(len(x.shape)) if axis not in (*summed, *shared)]
        kept += len(free)
        rows, columns, zeros = len(x.shape) - 2, len(x.shape) - 1, emitter.triangles.zeros(x)
        if (tuple(summed), free[-1:]) == ((rows,), [columns]):
            zeros = zeros.mirrored
        elif (tuple(summed), free[-1:]) != ((columns,), [rows]):
            continue
        ends |= {"until" if side is Half.ABOVE else "since": kept - 1 for side in zeros}
    a, b = (emitter.code.span(x.dtype, x in emitter.varying) for x in op.inputs)
    return Terms(ends.get("since"), ends.get("until"), (a, b))


class _Matrix:
    """One matrix of a batch in a buffer."""

    def __init__(self, buffer: Buffer, shape: Shape, place: Callable[..., Index]) -> None:
        self._buffer, self._shape, self._place = buffer, shape, place

    def __getitem__(self, index: Index) -> Value:
        return self._buffer.load(flat(self._place(*index), self._shape))

    def __setitem__(self, index: Index, value: Value) -> None:
        self._buffer.store(value, flat(self._place(*index), self._shape))


def _subtract_products(
    first: list[Value],
    terms: tuple[Position, Position],
    varying: bool,
    left: Callable[[Position], list[Value]],
    right: Callable[[Position], list[Value]],
) -> list[Value]:
    """Subtract Σ left(k)[m] right(k)[n], over k in a range, from each first[m, n] by rows."""

    def step(k: Position, totals: list[Value]) -> list[Value]:
        pairs = itertools.product([-x for x in left(k)], right(k))
        return [multiply_add(*pair, total) for pair, total in zip(pairs, totals, strict=True)]

    return fold(first[0].code.range(*terms), first, varying, step)


def _less_products(total: Value, left: Sequence[Value], right: Sequence[Value]) -> Value:
    """Subtract Σ left[k] right[k], over all of `left`."""
    for x, y in zip(left, right, strict=False):
        total = multiply_add(-x, y, total)
    return total


def _panels(code: Code, size: int, most: int) -> Iterator[Sequence[Position]]:
    """Loop over the rows of a matrix in groups. A small one is one group."""
    return code.groups(size, size if size <= SPELT_OUT else most)


def _strip(code: Code, buffer: Buffer) -> int:
    """The number of rows or columns whose sums, across a panel, fit in the registers."""
    room = code.processor.registers // code.span(buffer.dtype, buffer.varying)
    return max(min((room - _PANEL - 1) // _PANEL, _STRIP), 1)


@rule("cholesky")
def _cholesky(emitter: Emitter, op: Op, a: Array) -> Array:
    """As in JAX, the factor of an indefinite matrix has NaN throughout its triangle."""
    code, (output,), size = emitter.code, op.outputs, a.shape[-1]
    buffer, needs_zeros = emitter.buffer(output), emitter.triangles.is_read_above(output)

    def factorise(batch: Index) -> None:
        c = _Matrix(buffer, a.shape, lambda i, j: (*batch, i, j))

        def remainders(rows: Sequence[Position], panel: Sequence[Position]) -> list[list[Value]]:
            """What the columns before the panel leave of these rows in each of its columns."""
            flattened = _subtract_products(
                [a.at(*batch, i, j) for i in rows for j in panel],
                (0, panel[0]),
                buffer.varying,
                lambda k: [c[i, k] for i in rows],
                lambda k: [c[j, k] for j in panel],
            )
            return [flattened[n * len(panel) :][: len(panel)] for n in range(len(rows))]

        def eliminate(panel: Sequence[Position]) -> None:
            corner, scales = remainders(panel, panel), list[Value]()

            def finish(i: Position, row: list[Value], n: int) -> None:
                """Turn the n-th remainder of row i into an entry of the factor."""
                c[i, panel[n]] = row[n] = _less_products(row[n], corner[n][:n], row) * scales[n]
                if needs_zeros:
                    c[panel[n], i] = row[n].like(0)

            for n, (j, row) in enumerate(zip(panel, corner, strict=True)):
                pivot = _less_products(row[n], row[:n], row)
                c[j, j] = root = (pivot > 0).where(code.intrinsic("sqrt", pivot), math.nan)
                scales.append(1 / root)
                for i, lower in zip(panel[n + 1 :], corner[n + 1 :], strict=True):
                    finish(i, lower, n)
            below = panel[-1] + 1
            for rows in [] if below == size else strips(code, below, size, _strip(code, buffer)):
                for i, row in zip(rows, remainders(rows, panel), strict=True):
                    for n in range(len(panel)):
                        finish(i, row, n)

        for panel in _panels(code, size, _PANEL):
            eliminate(panel)

        last = c[size - 1, size - 1]  # a NaN in any column reaches it
        is_definite = last.equals(last)
        with code.when((~is_definite).any()) if size > UNROLL else nullcontext():
            for index in code.indices((size, size), lower=True):
                c[index] = is_definite.where(c[index], math.nan)

    for batch in code.indices(a.shape[:-2]):
        factorise(batch)
    return Array.stored(code, a.shape, buffer)


@rule("triangular_solve")
def _triangular_solve(emitter: Emitter, op: Op, a: Array, b: Array) -> Array:
    """Every variant is forward substitution in AX = B, once its indices are swapped or reversed."""
    code, params, size = emitter.code, op.params, a.shape[-1]
    buffer, is_left = emitter.buffer(op.outputs[0]), params["left_side"]
    is_vector = len(b.shape) < len(a.shape)
    is_transposed = params["transpose_a"] == is_left
    columns = 1 if is_vector else b.shape[-1 if is_left else -2]
    # If B is a triangle like A, so is X, as in an inverse. Its column j then begins at row j.
    is_triangle = bool(emitter.triangles.zeros(op.outputs[0]))

    def ordered(i: Position) -> Position:
        return i if params["lower"] != is_transposed else size - 1 - i

    def solve(batch: Index) -> None:
        def coefficient(i: Position, k: Position) -> Value:
            return a.at(*batch, *(ordered(i), ordered(k))[:: -1 if is_transposed else 1])

        def place(i: Position, j: Position) -> Index:
            pair = ordered(i), ordered(j) if is_triangle else j
            return (*batch, pair[0]) if is_vector else (*batch, *pair[:: 1 if is_left else -1])

        x = _Matrix(buffer, b.shape, place)

        def scale_of(i: Position) -> Value | None:
            return None if params["unit_diagonal"] else 1 / coefficient(i, i)

        def substitute(
            panel: Sequence[Position],
            scales: Sequence[Value | None],
            strip: Sequence[Position],
            first: Position,
        ) -> None:
            """Solve for a panel of rows in a strip of columns, which are zero before `first`."""
            totals = _subtract_products(
                [b.at(*place(i, j)) for j in strip for i in panel],
                (first, panel[0]),
                buffer.varying,
                lambda k: [x[k, j] for j in strip],
                lambda k: [coefficient(i, k) for i in panel],
            )
            for m, j in enumerate(strip):
                column = totals[m * len(panel) :]
                for n, (i, scale) in enumerate(zip(panel, scales, strict=True)):
                    row = [coefficient(i, k) for k in panel[:n]]
                    total = _less_products(column[n], row, column)
                    x[i, j] = column[n] = total if scale is None else total * scale

        if is_triangle:
            for i, j in code.indices((size, size), lower=True):
                x[j, i] = code.constant(0, buffer.dtype)
        for panel in _panels(code, size, _STRIP - 1 if columns == 1 else _PANEL):
            scales = list(map(scale_of, panel))
            if size > SPELT_OUT:
                until = panel[-1] + 1 if is_triangle else None
                for strip in strips(code, 0, columns, _strip(code, buffer), until):
                    substitute(panel, scales, strip, strip[0] if is_triangle else 0)
            elif is_triangle:
                for j in range(size):
                    substitute(panel[j:], scales[j:], [j], j)
            else:
                for column in code.range(0, columns):
                    substitute(panel, scales, [column], 0)

    for batch in code.indices(a.shape[:-2]):
        solve(batch)
    return Array.stored(code, b.shape, buffer)

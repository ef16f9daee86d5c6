"""Rules for products, Cholesky factors and triangular solves. Each lane has its own matrices."""

import math
from collections.abc import Callable, Sequence

from jaxbandits.kernel.arrays import Array, Buffer, flat, fold
from jaxbandits.kernel.elementwise import convert
from jaxbandits.kernel.emitter import Emitter, rule
from jaxbandits.kernel.graph import Op, Shape
from jaxbandits.kernel.ir import BOOL, UNROLL, Index, Position, Value
from jaxbandits.kernel.reductions import accumulate, strips
from jaxbandits.kernel.special import multiply_add

_STRIP = 8
"""The number of independent sums in flight, which hides the latency of each addition."""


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
    return accumulate(emitter, op, [a, b], over, [emitter.code.constant(0, dtype)], step)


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
    count: Position,
    varying: bool,
    common: Callable[[Position], Value],
    own: Callable[[Position], list[Value]],
) -> list[Value]:
    """Subtract Σ common(k) own(k)[n], over k below `count`, from each first[n]."""

    def step(k: Position, totals: list[Value]) -> list[Value]:
        factor = -common(k)
        return [multiply_add(factor, x, total) for x, total in zip(own(k), totals, strict=True)]

    return fold(first[0].code.range(0, count), first, varying, step)


@rule("cholesky")
def _cholesky(emitter: Emitter, op: Op, a: Array) -> Array:
    """One column at a time. As in JAX, the factor of an indefinite matrix is all NaN."""
    code, (output,), size = emitter.code, op.outputs, a.shape[-1]
    buffer = emitter.copy(emitter.zeros(output), output)

    def factorise(batch: Index) -> None:
        c = _Matrix(buffer, a.shape, lambda i, j: (*batch, i, j))

        def remainders(rows: Sequence[Position], j: Position) -> list[Value]:
            first = [a.at(*batch, i, j) for i in rows]
            return _subtract_products(
                first, j, buffer.varying, lambda k: c[j, k], lambda k: [c[i, k] for i in rows]
            )

        for j in code.range(0, size):
            (pivot,) = remainders([j], j)
            c[j, j] = root = (pivot > 0).where(code.intrinsic("sqrt", pivot), math.nan)
            scale = 1 / root
            below = ([i] for i in code.range(j + 1, size))
            for rows in below if size <= UNROLL else strips(code, j + 1, size, _STRIP // 2):
                for i, remainder in zip(rows, remainders(rows, j), strict=True):
                    c[i, j] = remainder * scale

    for batch in code.indices(a.shape[:-2]):
        factorise(batch)
    factor = Array.stored(code, a.shape, buffer)

    def element(index: Index) -> Value:
        last = factor.at(*index[:-2], size - 1, size - 1)  # a NaN in any column reaches it
        return last.equals(last).where(factor.at(*index), math.nan)

    return Array.derived(a.shape, element, factor)


@rule("triangular_solve")
def _triangular_solve(emitter: Emitter, op: Op, a: Array, b: Array) -> Array:
    """Every variant is forward substitution in AX = B, once its indices are swapped or reversed."""
    code, params, size = emitter.code, op.params, a.shape[-1]
    buffer, is_left = emitter.buffer(op.outputs[0]), params["left_side"]
    is_vector = len(b.shape) < len(a.shape)
    is_transposed = params["transpose_a"] == is_left
    columns = 1 if is_vector else b.shape[-1 if is_left else -2]

    def ordered(i: Position) -> Position:
        return i if params["lower"] != is_transposed else size - 1 - i

    def solve(batch: Index) -> None:
        def coefficient(i: Position, k: Position) -> Value:
            return a.at(*batch, *(ordered(i), ordered(k))[:: -1 if is_transposed else 1])

        def place(i: Position, j: Position) -> Index:
            pair = (ordered(i), j) if is_left else (j, ordered(i))
            return (*batch, ordered(i)) if is_vector else (*batch, *pair)

        x = _Matrix(buffer, b.shape, place)

        def substitute(i: Position, strip: Sequence[Position]) -> None:
            first = [b.at(*place(i, j)) for j in strip]
            totals = _subtract_products(
                first,
                i,
                buffer.varying,
                lambda k: coefficient(i, k),
                lambda k: [x[k, j] for j in strip],
            )
            for j, total in zip(strip, totals, strict=True):
                x[i, j] = total if params["unit_diagonal"] else total * (1 / coefficient(i, i))

        for strip in strips(code, 0, columns, _STRIP):
            for i in code.range(0, size):
                substitute(i, strip)

    for batch in code.indices(a.shape[:-2]):
        solve(batch)
    return Array.stored(code, b.shape, buffer)

"""The rule for `sort`: a network whose comparisons do not depend on the data.

All lanes and threads therefore visit the same places. It makes about n log₂²(n)/4 comparisons.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from jaxbandits.kernel.arrays import Array, Buffer, flat
from jaxbandits.kernel.elementwise import maximum, minimum, ordered
from jaxbandits.kernel.emitter import Emitter, rule
from jaxbandits.kernel.graph import DType, Op, Var
from jaxbandits.kernel.indexing import inserted
from jaxbandits.kernel.ir import INDEX, Code, Index, Position, Value


@rule("sort")
def _sort(emitter: Emitter, op: Op, *operands: Array) -> list[Array]:
    """Sort the keys along with their places, which break ties. The results read through those."""
    code, shape, axis = emitter.code, op.outputs[0].shape, op.params["dimension"]
    operands = tuple(
        x if x.is_free else emitter.stored(x, variable)
        for x, variable in zip(operands, op.inputs, strict=True)
    )
    keys = operands[: op.params["num_keys"]]
    varying = not emitter.varying.isdisjoint(op.inputs[: len(keys)])

    def scratch(dtype: DType) -> Buffer:
        variable = Var(shape, np.dtype(f"i{dtype.itemsize}") if dtype.kind == "f" else dtype)
        emitter.varying.update([variable] if varying else [])
        return emitter.buffer(variable)

    columns = [scratch(variable.dtype) for variable in op.inputs[: len(keys)]] + [scratch(INDEX)]
    for index in code.indices(shape):
        row = [*(_rank(key.at(*index)) for key in keys), code.position(index[axis])]
        for column, value in zip(columns, row, strict=True):
            column.store(value, flat(index, shape))
    for outer in code.indices(shape[:axis] + shape[axis + 1 :]):
        for pair in _network(code, shape[axis]):
            _put_in_order(columns, *(flat(inserted(outer, axis, i), shape) for i in pair))
    places = Array.stored(code, shape, columns[-1])

    def in_order(x: Array) -> Array:
        def element(index: Index) -> Value:
            return x.at(*index[:axis], places.at(*index), *index[axis + 1 :])

        return Array.derived(shape, element, x, places)

    return list(map(in_order, operands))


def _rank(x: Value) -> Value:
    """An integer that sorts as JAX sorts `x`. The two zeros are equal, and every NaN is last."""
    if x.dtype.kind != "f":
        return x
    rank = ordered(x)
    return x.differs(x).where(np.iinfo(rank.dtype).max, x.equals(0).where(0, rank))


def _network(code: Code, size: int) -> Iterator[tuple[Value, Value]]:
    """Loop over the pairs of Batcher's merge exchange: Algorithm 5.2.2M of Knuth, in its names."""
    levels = math.ceil(math.log2(size))
    top = code.position(2**levels // 2)
    for level in code.loop(0, levels):
        p = top >> level
        for step in code.loop(0, level + 1):
            is_first = step.equals(0)
            d, r = is_first.where(p, (top << 1 >> step) - p), is_first.where(0, p)
            # Each i below size - d that has i & p = r is paired with i + d.
            whole, rest = (size - d) & -(p << 1), (size - d) & ((p << 1) - 1)
            for number in code.loop(0, (whole >> 1) + minimum(maximum(rest - r, r.like(0)), p)):
                i = number + (number & -p) + r
                yield i, i + d


def _put_in_order(columns: Sequence[Buffer], low: Position, high: Position) -> None:
    """Swap two rows in the lanes where the first column that differs has them out of order."""
    pairs = [(column.load(low), column.load(high)) for column in columns]
    swaps = pairs[-1][0] > pairs[-1][1]
    for a, b in reversed(pairs[:-1]):
        swaps = (a > b) | (a.equals(b) & swaps)
    for column, (a, b) in zip(columns, pairs, strict=True):
        column.store(swaps.where(b, a), low)
        column.store(swaps.where(a, b), high)

"""The compiler's own form of a program: a flat list of operations on typed variables."""

import dataclasses
import hashlib
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Shape: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype[Any]

CONTROL = ("scan", "while", "cond")


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Var:
    """An array that is assigned once. A random key is a single uint64."""

    shape: Shape
    dtype: DType
    constant: NDArray[Any] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Op:
    """An operation, under the name and with the parameters of its JAX primitive."""

    name: str
    inputs: list[Var]
    outputs: list[Var]
    params: dict[str, Any]
    graphs: dict[str, "Graph"]
    """The bodies of a loop, the branches of a `cond`, or the function of a reduction."""
    has_effects: bool = False


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Graph:
    inputs: list[Var]
    ops: list[Op]
    outputs: list[Var]

    def walk(self) -> Iterator[Op]:
        """Yield every operation, including those of nested graphs."""
        for op in self.ops:
            yield op
            for graph in op.graphs.values():
                yield from graph.walk()

    def variables(self) -> Iterator[Var]:
        """Yield every variable but the constants, including those of nested graphs."""
        yield from self.inputs
        for op in self.ops:
            yield from op.outputs
            for graph in op.graphs.values():
                yield from graph.variables()

    def digest(self) -> str:
        """Hash the operations and constants. Names, comments and line numbers play no part."""
        numbers: dict[Var, int] = {}

        def describe(var: Var) -> str:
            if var in numbers:
                return str(numbers[var])
            numbers[var] = len(numbers)
            value = "" if var.constant is None else checksum(var.constant)
            return f"{var.dtype.str}{var.shape}{value!r}"

        lines = [" ".join(map(describe, self.inputs))]
        for op in self.ops:
            nested = {role: graph.digest() for role, graph in op.graphs.items()}
            variables = " ".join(map(describe, op.inputs + op.outputs))
            lines.append(f"{op.name} {sorted(op.params.items())} {nested} {variables}")
        lines.append(" ".join(map(describe, self.outputs)))
        return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def window_of(scatter: Op) -> list[int]:
    """The size, on each axis of its array, of what a scatter writes at one index."""
    numbers, (array, _, updates) = scatter.params["dimension_numbers"], scatter.inputs
    dropped = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    window = (updates.shape[axis] for axis in numbers.update_window_dims)
    return [1 if axis in dropped else next(window) for axis in range(len(array.shape))]


def checksum(array: NDArray[Any]) -> bytes:
    """Hash the elements, without a copy if they are in order."""
    return hashlib.sha256(array.ravel().view(np.uint8).data).digest()


def without_dead_code(graph: Graph) -> Graph:
    """Drop the operations whose results are never used."""
    live, kept = set(graph.outputs), []
    for op in reversed(graph.ops):
        if op.has_effects or not live.isdisjoint(op.outputs):
            kept.append(op)
            live.update(op.inputs)
    return Graph(graph.inputs, kept[::-1], graph.outputs)


def with_fused_products(graph: Graph) -> Graph:
    """Turn ab ± c into one operation with one rounding, where nothing else uses the product.

    XLA does the same. It is not left to LLVM, whose choice would depend on the lanes.
    """
    uses = Counter(graph.outputs + [variable for op in graph.ops for variable in op.inputs])
    products = {
        op.outputs[0]: op.inputs
        for op in graph.ops
        if op.name == "mul" and uses[op.outputs[0]] == 1
        if op.outputs[0].dtype.kind == "f" and op.params.get("out_dtype") is None
    }

    def fused(op: Op) -> Op:
        for side in (1, 0) if op.name in ("add", "sub") else ():
            if op.inputs[side] in products and op.inputs[side].shape == op.outputs[0].shape:
                inputs = [*products[op.inputs[side]], op.inputs[1 - side]]
                params = {"negated": ("addend", "product")[side] if op.name == "sub" else None}
                return Op("multiply_add", inputs, op.outputs, params, {})
        return op

    return without_dead_code(Graph(graph.inputs, list(map(fused, graph.ops)), graph.outputs))

"""From a graph to an LLVM module, whose function `@run` computes one vector of runs.

`@run(pointers, heap, control)` finds its inputs, its outputs and its large constants through
`pointers`. It adds its progress to `control[STEPS]`, and returns early once `control[STOP]` is not
zero. It runs on every CPU, and a `target` adds the entry point that calls it.
"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from jaxbandits.kernel import constants, control, indexing, linalg, maps, reductions, sorting  # noqa: F401
from jaxbandits.kernel.arrays import Array, Buffer
from jaxbandits.kernel.elementwise import ELEMENTWISE
from jaxbandits.kernel.emitter import RULES, Emitter
from jaxbandits.kernel.graph import CONTROL, Graph, Op, Var
from jaxbandits.kernel.ir import TYPES, Code, Processor, Value
from jaxbandits.kernel.lanes import varying_variables
from jaxbandits.kernel.memory import ALIGNMENT, Memory
from jaxbandits.kernel.triangles import Triangles

STOP, STEPS = range(2)

MAX_ELEMENTS = 2**31 - 1
"""The most elements in one array, over all of its lanes, since positions have 32 bits."""


@dataclasses.dataclass(frozen=True)
class Module:
    text: str
    heap_bytes: int


@functools.lru_cache(maxsize=1024)
def unsupported(graph: Graph) -> str | None:
    """Name the first operation that the kernel cannot compile, if there is one."""
    for op in graph.walk():
        if op.name not in RULES or _is_resizing_bitcast(op):
            return op.name
        if op.name not in CONTROL and any(inner.name not in ELEMENTWISE for inner in _nested(op)):
            return f"{op.name} by a function that is not elementwise"
        for variable in op.inputs + op.outputs:
            if variable.dtype not in TYPES:
                return f"{op.name} of {variable.dtype}"
            if variable.size > MAX_ELEMENTS:
                return f"{op.name} of {variable.size:,} elements"
    for variable in graph.inputs + graph.outputs:
        if variable.dtype not in TYPES:
            return f"an array of {variable.dtype}"
    return None


def _nested(op: Op) -> Iterator[Op]:
    return (inner for graph in op.graphs.values() for inner in graph.walk())


def _is_resizing_bitcast(op: Op) -> bool:
    return op.name == "bitcast_convert_type" and op.inputs[0].shape != op.outputs[0].shape


def generate(graph: Graph, varies: Sequence[bool], lanes: int, processor: Processor) -> Module:
    """Write the module. `varies` marks the inputs with a value for each lane, as outputs have."""
    code = Code(lanes, processor)
    inputs = [variable for variable, differs in zip(graph.inputs, varies, strict=True) if differs]
    varying = varying_variables(graph, inputs if lanes > 1 else [])
    sizes = [variable.size for variable in (*varying, *graph.outputs)]
    if max(sizes, default=0) * lanes > MAX_ELEMENTS:
        raise ValueError(f"an array of {max(sizes):,} elements is too large for {lanes} lanes")

    def word(number: int) -> tuple[str, Value]:
        address = code.assign(f"getelementptr i64, ptr %control, i32 {number}")
        return address, code.execute(f"load volatile i64, ptr {address}", np.dtype("i8"), False)

    def count_step() -> None:
        address, steps = word(STEPS)
        code.write(f"store volatile {steps + 1}, ptr {address}")

    def stop_if_asked() -> None:
        with code.when(word(STOP)[1].differs(0)):
            code.write(f"ret void\n{code.fresh('unreachable')}:")

    def buffer(number: int, variable: Var, varies: bool) -> Buffer:
        slot = code.assign(f"getelementptr ptr, ptr %pointers, i32 {number}")
        return Buffer(code, code.assign(f"load ptr, ptr {slot}"), variable.dtype, varies)

    code.on_iteration = stop_if_asked
    arguments = [
        Array.stored(code, variable.shape, buffer(number, variable, variable in varying))
        for number, variable in enumerate(graph.inputs)
    ]
    memory = Memory(code)
    emitter = Emitter(graph, memory, varying, Triangles(graph), count_step)
    for number, array in enumerate(constants.large(graph), len(graph.inputs + graph.outputs)):
        emitter.outside[id(array)] = buffer(number, Var(array.shape, array.dtype), False)
    for number, result in enumerate(emitter.run(graph, arguments)):
        result.copy_to(buffer(len(arguments) + number, graph.outputs[number], lanes > 1))
    code.write("ret void")
    header = "internal void @run(ptr noalias %pointers, ptr noalias %heap, ptr %control)"
    # Left to itself, LLVM spills vectors to places that may straddle two cache lines.
    function = code.function(f"{header} noinline nounwind alignstack({ALIGNMENT})")
    return Module("\n".join([*code.definitions.values(), function]), memory.heap_bytes)

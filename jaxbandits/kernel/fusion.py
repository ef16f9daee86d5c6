"""Which arrays are worth storing: those whose elements would otherwise be computed repeatedly."""

import math
from collections import defaultdict
from collections.abc import Hashable

from jaxbandits.kernel.arrays import is_tiny
from jaxbandits.kernel.elementwise import ELEMENTWISE
from jaxbandits.kernel.graph import Graph, Op, Var

_TOLERATED = 1.25
"""An array stays lazy if its elements are read at most this many times each, on average."""
_IN_A_BRANCH = 0.1
"""What a read in a `cond` counts for. A branch that needs an array often will store it itself."""
_VIEWS = {"broadcast_in_dim", "rev", "slice", "squeeze", "transpose"}


def worth_storing(graph: Graph) -> set[Var]:
    """Count the reads of each variable, from the outputs back to the inputs.

    Reads are counted by the loop that makes them. If several elementwise operations in one loop
    read a variable, they all read the same element, which is computed once.
    """
    reads: dict[Var, dict[Hashable, float]] = defaultdict(dict)
    for number, variable in enumerate(graph.outputs):
        reads[variable][number] = variable.size

    def is_reread(variable: Var) -> bool:
        return sum(reads[variable].values()) > _TOLERATED * variable.size

    stored = set[Var]()
    for op in reversed(graph.ops):
        output = op.outputs[0]
        if op.name not in _VIEWS:
            stored.update(filter(is_reread, op.outputs))
        is_lazy = output not in stored and not is_tiny(output.shape)
        loops: dict[Hashable, float] = reads[output] if is_lazy else {op: output.size}
        for variable in op.inputs:
            if op.name in ELEMENTWISE and variable.shape == output.shape:
                reads[variable] |= loops
            elif op.name in ELEMENTWISE or op.name in (*_VIEWS, "dynamic_slice"):
                reads[variable][op] = sum(loops.values())
            else:
                reads[variable][op] = _reads(op, variable)
    return stored | set(filter(is_reread, graph.inputs))


def _reads(op: Op, variable: Var) -> float:
    if op.name in ("scan", "while", "triangular_solve"):
        return math.inf
    if op.name == "cond":
        return _IN_A_BRANCH * variable.size
    if op.name == "dot_general":
        contracted = op.params["dimension_numbers"][0][0]
        work = op.outputs[0].size * math.prod(op.inputs[0].shape[axis] for axis in contracted)
        return variable.size if is_tiny(op.outputs[0].shape) else work  # one pass serves them all
    return max(variable.size, op.outputs[0].size)

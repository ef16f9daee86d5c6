"""The kernel on a CPU: which runs share a vector, and where the kernel is the better choice."""

import functools
import math
from collections.abc import Callable, Iterable
from threading import Condition
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from jaxbandits.backends.batch import AXES, ENVIRONMENT, SETTING, TRIAL, Batch, Executable, Shape
from jaxbandits.backends.program import Program
from jaxbandits.kernel import codegen, target
from jaxbandits.kernel.graph import Graph, Op, Var
from jaxbandits.kernel.runtime import Kernel, Monitor

_LANE_COST = {
    (SETTING,): 1.0,
    (ENVIRONMENT,): 1.4,
    (ENVIRONMENT, SETTING): 1.4,
    (TRIAL,): 1.7,
    (TRIAL, SETTING): 1.7,
    (ENVIRONMENT, TRIAL): 1.9,
    (ENVIRONMENT, TRIAL, SETTING): 1.9,
}
"""The relative cost of a run when these axes fill the lanes. Settings share the most work."""
_CACHE_BYTES = 2**13
"""A vector spans several registers only while each array of a loop's state stays within this."""
_MOST_BYTES = 2**27
"""The most that the lanes of one array may take, unless there is only one."""
_ORDER_PER_RUN = 64
"""The kernel keeps up with LAPACK while a matrix has at most this many rows for each run."""
_JACOBI_ORDER_PER_LANE = 8
"""The same for `eigh` and `svd`, for each run of one vector. They do more work than LAPACK's."""


class Lanes(NamedTuple):
    axes: tuple[int, ...]
    """The axes whose runs go side by side. The kernel loops over the others."""
    width: int


def obstacle(program: Program) -> str | None:
    """Say why the kernel cannot run the program, if it cannot."""
    if target.host() is None:
        return "the kernel runs only on x86-64 and 64-bit Arm, under Linux or macOS"
    operation = codegen.unsupported(program.trace.graph)
    return operation and f"the kernel lacks the operation `{operation}`"


@functools.lru_cache(maxsize=1024)
def is_quicker(program: Program, shape: Shape) -> bool:
    """The kernel beats XLA unless a few runs factor large matrices, where LAPACK is quicker."""
    runs = math.prod(shape)
    largest = dict.fromkeys(("cholesky", "lu", "qr", "triangular_solve"), _ORDER_PER_RUN * runs)
    largest |= dict.fromkeys(("eigh", "svd"), _JACOBI_ORDER_PER_LANE * min(max(runs, 2), 8))

    def keeps_up(op: Op) -> bool:
        name, sizes = op.params.get("stands_for", (op.name, None))
        return name not in largest or min((sizes or op.inputs[0].shape)[-2:]) <= largest[name]

    return all(map(keeps_up, program.trace.graph.walk()))


def executable(program: Program, batch: Batch[Any], usual: Shape) -> Executable:
    host = target.host()
    assert host is not None
    lanes = arrange(program.trace.graph, usual, host.vector_bytes // (8 if program.x64 else 4))
    axes = {axis for axis in lanes.axes if usual[axis] > 1}
    varies = tuple(not axes.isdisjoint(own) for own in batch.axes)
    compiled = kernel(program, varies, lanes.width, host)
    return functools.partial(call_in_groups, compiled, lanes.axes, varies)


@cached(LRUCache(256), condition=Condition())  # other threads wait, and do not compile it too
def kernel(program: Program, varies: tuple[bool, ...], lanes: int, host: target.Target) -> Kernel:
    return Kernel(program.trace.graph, varies, lanes, host)


@functools.lru_cache(maxsize=1024)
def arrange(graph: Graph, shape: Shape, register: int) -> Lanes:
    """Choose the cheapest way to fill vectors, given how many numbers a register holds.

    Part of a round's time does not grow with the lanes: shared work, and waiting for results. A
    vector of several registers spreads that over more runs. No choice here changes any result.
    """
    ops = list(graph.walk())
    loops = [op for op in ops if op.name == "while" or op.params.get("counted")]
    state = _largest(carry for op in loops for carry in op.outputs[: op.params.get("num_carry")])
    largest = _largest(variable for op in ops for variable in op.outputs)
    widest = min(4 * register, max(register, _CACHE_BYTES // state), _MOST_BYTES // largest)
    widths = [width for width in (1, 2, 4, 8, 16, 32) if width <= max(widest, 1)]

    def cost(lanes: Lanes) -> float:
        runs = math.prod(shape[axis] for axis in lanes.axes)
        vectors = math.prod(shape) // runs * math.ceil(runs / lanes.width)
        return vectors * (register + max(lanes.width, register // 2) * _LANE_COST[lanes.axes])

    return min((Lanes(axes, width) for width in widths for axes in _LANE_COST), key=cost)


def _largest(arrays: Iterable[Var]) -> int:
    return max([1, *(variable.nbytes for variable in arrays)])


def call_in_groups(
    kernel: Callable[..., list[NDArray[Any]]],
    lane_axes: tuple[int, ...],
    varies: tuple[bool, ...],
    batch: Batch[Any],
    monitor: Monitor,
) -> list[NDArray[Any]]:
    """Merge the three axes into a kernel's groups and runs, call it, and split them again."""
    order = [*(axis for axis in AXES if axis not in lane_axes), *lane_axes]
    shape, split = [batch.shape[axis] for axis in order], len(AXES) - len(lane_axes)
    outer, inner = shape[:split], shape[split:]

    def merged(leaf: NDArray[Any], varies: bool) -> NDArray[Any]:
        own = leaf.shape[3:]
        if leaf.shape[:3] == (1, 1, 1):
            return leaf[0, ...]
        leaf = leaf.transpose(*order, *range(3, leaf.ndim))
        runs = inner if varies else [1] * len(inner)
        return np.broadcast_to(leaf, (*outer, *runs, *own)).reshape(math.prod(outer), -1, *own)

    arguments = list(map(merged, batch.leaves, varies))
    outputs = kernel(arguments, math.prod(outer), math.prod(inner), monitor=monitor)
    restored = [order.index(axis) for axis in AXES]
    return [
        output.reshape(*shape, *output.shape[2:]).transpose(*restored, *range(3, output.ndim + 1))
        for output in outputs
    ]

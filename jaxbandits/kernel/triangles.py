"""Which half of a square matrix is zero, or is never read, so that no work is spent on it.

Textbook JAX has no triangular or symmetric type. But `tril` and `eye` are comparisons of indices,
which can be worked out while compiling, and a Cholesky factor depends on only half of its operand.
A matrix is the last two axes of an array. Leaving out a term that is known to be zero changes no
finite result.
"""

import enum
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxbandits.kernel.elementwise import ELEMENTWISE
from jaxbandits.kernel.graph import CONTROL, Graph, Op, Var

_LARGEST_MASK = 2**20
_ON_INDICES: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "eq": np.equal,
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "lt": np.less,
}


class Half(enum.Flag):
    """Sides of the diagonal, which belongs to neither."""

    NONE = 0
    ABOVE = enum.auto()
    BELOW = enum.auto()
    BOTH = ABOVE | BELOW

    @property
    def mirrored(self) -> "Half":
        return self if self in (Half.NONE, Half.BOTH) else ~self


class Triangles:
    """What is known of the matrices in a graph, and in those that are nested in it."""

    def __init__(self, graph: Graph) -> None:
        self.masks: dict[Var, NDArray[Any]] = {}
        """The arrays that depend on nothing but their indices, in shapes that broadcast to them."""
        self.idle: dict[Op, int] = {}
        """The selections that change nothing, each with the place of the operand that it gives."""
        self._zeros: dict[Var, Half] = {}
        self._find_zeros(graph)
        self._unread = {variable for variable in graph.variables() if _is_square(variable, "f")}
        self._unread.difference_update(graph.outputs)
        count = -1
        while count != len(self._unread):  # a loop may hand a matrix on to a later iteration
            count = len(self._unread)
            self._find_reads(graph)

    def zeros(self, variable: Var) -> Half:
        """The sides on which a matrix is zero."""
        if not _is_square(variable):
            return Half.NONE
        if (mask := self._mask(variable)) is not None:
            return _where(mask == 0, variable)
        return self._zeros.get(variable, Half.NONE)

    def is_read_above(self, variable: Var) -> bool:
        """False for a matrix whose elements above the diagonal need not be computed."""
        return variable not in self._unread

    def _mask(self, variable: Var) -> NDArray[Any] | None:
        is_known = variable.constant is not None and variable.size <= _LARGEST_MASK
        return variable.constant if is_known else self.masks.get(variable)

    def _find_zeros(self, graph: Graph) -> None:
        for op in graph.ops:
            if op.name in CONTROL:
                for nested in op.graphs.values():
                    for operand, inner in _unchanging(op, nested):
                        self._zeros[inner] = self.zeros(operand)
                    self._find_zeros(nested)
                for place, output in enumerate(op.outputs if op.name == "cond" else ()):
                    each = (self.zeros(branch.outputs[place]) for branch in op.graphs.values())
                    self._zeros[output] = functools.reduce(Half.__and__, each)
            elif len(op.outputs) == 1 and (_is_square(output := op.outputs[0]) or not output.shape):
                if (mask := self._folded(op)) is not None:
                    self.masks[output] = mask
                elif output.shape:
                    self._zeros[output] = self._zeros_of(op)

    def _folded(self, op: Op) -> NDArray[Any] | None:
        (output,), operands = op.outputs, list[NDArray[Any]]()
        for variable in op.inputs:
            if (mask := self._mask(variable)) is None:
                return None
            operands.append(mask)
        if math.prod(output.shape[-2:]) > _LARGEST_MASK or output.dtype.kind not in "biuf":
            return None
        axes = range(len(output.shape))
        if op.name == "iota" and (axis := op.params["dimension"]) in axes[-2:]:
            positions = np.arange(output.shape[axis]).astype(output.dtype)
            return np.expand_dims(positions, [a for a in axes if a != axis])
        if op.name == "broadcast_in_dim":
            kept = op.params["broadcast_dimensions"]
            whole = np.expand_dims(operands[0], tuple(range(len(kept) - operands[0].ndim)))
            whole = whole.transpose(*np.argsort(kept))
            return np.expand_dims(whole, [axis for axis in axes if axis not in kept])
        if op.name == "convert_element_type" and np.isin(operands[0], (0, 1)).all():
            return operands[0].astype(output.dtype)
        if op.name in _ON_INDICES and all(x.dtype.kind == "i" for x in operands):
            return np.asarray(_ON_INDICES[op.name](*operands))
        return None

    def _zeros_of(self, op: Op) -> Half:
        (output,), zeros = op.outputs, list(map(self.zeros, op.inputs))
        rank = len(output.shape)
        match op.name:
            case "cholesky":
                return Half.ABOVE
            case "triangular_solve":
                own = Half.ABOVE if op.params["lower"] else Half.BELOW
                return zeros[1] & (own.mirrored if op.params["transpose_a"] else own)
            case "transpose" if tuple(op.params["permutation"][-2:]) == (rank - 1, rank - 2):
                return zeros[0].mirrored
            case "reshape" | "squeeze" if op.params["dimensions"] is None or op.name == "squeeze":
                return zeros[0] if op.inputs[0].shape[-2:] == output.shape[-2:] else Half.NONE
            case "select_n" if len(zeros) == 3:
                return self._zeros_of_selection(op)
        return Half.NONE

    def _zeros_of_selection(self, op: Op) -> Half:
        (output,), (test, no, yes) = op.outputs, op.inputs
        zeros = self.zeros(no) & self.zeros(yes)
        if (mask := self._mask(test)) is None:
            return zeros
        for place, kept, other in ((1, mask == 0, yes), (2, mask != 0, no)):
            own, filling = self.zeros(op.inputs[place]), self._mask(other)
            zeros |= own & _where(kept, output)
            is_zero = filling is not None and not filling.any()
            if is_zero and (kept | _sides(own, output)).all():
                self.idle[op] = place
        return zeros

    def _find_reads(self, graph: Graph) -> None:
        for op in reversed(graph.ops):
            if op.name not in CONTROL:
                self._unread.difference_update(self._reads_above(op))
                continue
            self._unread.difference_update(_cut_or_stacked(op))
            for nested in op.graphs.values():
                self._find_reads(nested)
            for source, target in _flows(op):
                if self.is_read_above(target):
                    self._unread.discard(source)

    def _reads_above(self, op: Op) -> Sequence[Var]:
        """The operands of which an operation may read an element above the diagonal."""
        if op.name == "cholesky":
            return []
        if op.name == "triangular_solve" and op.params["lower"]:
            return op.inputs[1:]
        if op.name == "slice" and _is_square(op.inputs[0]):
            is_lower = op.params["limit_indices"][-1] <= op.params["start_indices"][-2] + 1
            return [] if is_lower else op.inputs
        if op.name in ELEMENTWISE and not self.is_read_above(op.outputs[0]):
            return []
        return op.inputs


def _is_square(variable: Var, kinds: str = "biuf") -> bool:
    shape = variable.shape
    return len(shape) > 1 and shape[-1] == shape[-2] > 1 and variable.dtype.kind in kinds


def _sides(half: Half, matrix: Var) -> NDArray[np.bool_]:
    below = np.tri(matrix.shape[-1], k=-1, dtype=bool)
    return np.where(below, Half.BELOW in half, below.T & (Half.ABOVE in half))


def _where(holds: NDArray[np.bool_], matrix: Var) -> Half:
    """The sides on which something holds throughout."""
    sides = (side for side in Half if (holds | ~_sides(side, matrix)).all())
    return functools.reduce(Half.__or__, sides, Half.NONE)


def _unchanging(op: Op, nested: Graph) -> Iterator[tuple[Var, Var]]:
    """Pair the operands of a loop or a branch with the inputs of `nested` that always hold them."""
    if op.name == "cond":
        return zip(op.inputs[1:], nested.inputs, strict=True)
    if op.name == "scan":
        return zip(op.inputs[: op.params["num_consts"]], nested.inputs, strict=False)
    tested, used = op.params["cond_nconsts"], op.params["body_nconsts"]
    own = slice(tested) if nested is op.graphs["cond_jaxpr"] else slice(tested, tested + used)
    return zip(op.inputs[own], nested.inputs, strict=False)


def _flows(op: Op) -> Iterator[tuple[Var, Var]]:
    """Pair each value that crosses the edge of a loop or a branch with what it becomes."""
    for nested in op.graphs.values():
        yield from _unchanging(op, nested)
        if op.name == "cond":
            yield from zip(nested.outputs, op.outputs, strict=True)
    if op.name == "cond":
        return
    if op.name == "scan":
        body, first, count = op.graphs["jaxpr"], op.params["num_consts"], op.params["num_carry"]
        starts, carry = op.inputs[first : first + count], body.inputs[first : first + count]
    else:
        test, body = op.graphs["cond_jaxpr"], op.graphs["body_jaxpr"]
        tested, used = op.params["cond_nconsts"], op.params["body_nconsts"]
        starts, carry = op.inputs[tested + used :], body.inputs[used:]
        yield from zip(carry, test.inputs[tested:], strict=True)
    for start, before, after, last in zip(starts, carry, body.outputs, op.outputs, strict=False):
        yield from ((before, last), (start, before), (after, before))
        yield last, before  # on a GPU the loop pauses, and goes on from its results


def _cut_or_stacked(op: Op) -> list[Var]:
    """The arrays that a `scan` takes apart into rows, and the rows that it stacks."""
    if op.name != "scan":
        return []
    first, count = op.params["num_consts"], op.params["num_carry"]
    return op.inputs[first + count :] + op.graphs["jaxpr"].outputs[count:]

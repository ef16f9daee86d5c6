"""The arguments of many runs, on the three axes (environment, trial, setting).

An array has length 1 along each axis on which it is the same for all runs. A back end computes
what follows from it once, so a trial's arms, noise and best mean serve all of its settings.
"""

import dataclasses
import itertools
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, Self, TypeAlias, TypeVar

import jax
import numpy as np
from numpy.typing import NDArray

from jaxbandits.backends.program import Program
from jaxbandits.kernel.runtime import Monitor
from jaxbandits.numerics.pytree import cast

T = TypeVar("T")

AXES = ENVIRONMENT, TRIAL, SETTING = range(3)
Shape: TypeAlias = tuple[int, int, int]

_SHARED_BYTES = 2**20
_converting, _conversions = threading.Lock(), weakref.WeakValueDictionary[Any, NDArray[Any]]()


def structure(tree: Any) -> Any:
    """Return a key that is equal for pytrees which differ only in their scalar leaves."""
    leaves, definition = jax.tree.flatten(tree)
    return definition, tuple(id(leaf) if getattr(leaf, "ndim", 0) else None for leaf in leaves)


@dataclasses.dataclass(frozen=True)
class Batch(Generic[T]):
    """A pytree whose leaves all begin with the three axes. Settings are float64 until `cast`."""

    leaves: list[NDArray[Any]]
    model: T
    """A pytree of the same structure."""
    axes: tuple[frozenset[int], ...]
    """For each leaf, the axes along which it differs. Taking a part of the batch leaves them as
    they are, so that all the parts share one compilation."""
    shape: Shape

    @classmethod
    def stack(cls, trees: Sequence[T], axis: int) -> Self:
        """Lay pytrees of one `structure` along an axis."""
        stacked = jax.tree.map(lambda *xs: xs[0] if np.ndim(xs[0]) else np.array(xs), *trees)
        firsts, leaves, axes = jax.tree.leaves(trees[0]), [], []
        for first, leaf in zip(firsts, jax.tree.leaves(cast(stacked, float, np)), strict=True):
            leaf = np.asarray(leaf)[None] if np.ndim(first) else leaf
            differs = len(leaf) > 1 and (leaf != leaf[0]).any()
            leaf = leaf if differs else leaf[:1]
            leaves.append(leaf.reshape(_along(axis, len(leaf)) + leaf.shape[1:]))
            axes.append(frozenset([axis] if differs else []))
        return cls(leaves, trees[0], tuple(axes), _along(axis, len(trees)))

    @staticmethod
    def of_trials(seed: int, trials: Iterable[int]) -> "Batch[Any]":
        """The seed and the number of each trial."""
        numbers = np.array(trials, np.int32).reshape(1, -1, 1)
        leaves = [np.full((1, 1, 1), seed, np.uint32), numbers]
        return Batch(leaves, (0, 0), (frozenset(), frozenset([TRIAL])), (1, numbers.size, 1))

    @staticmethod
    def join(*batches: "Batch[Any]") -> "Batch[Any]":
        """A batch of the tuple of their pytrees."""
        height, depth, width = map(max, zip(*(batch.shape for batch in batches), strict=True))
        return Batch(
            [leaf for batch in batches for leaf in batch.leaves],
            tuple(batch.model for batch in batches),
            tuple(axes for batch in batches for axes in batch.axes),
            (height, depth, width),
        )

    @property
    def tree(self) -> T:
        tree: T = jax.tree.unflatten(jax.tree.structure(self.model), self.leaves)
        return tree

    @property
    def first(self) -> T:
        """The pytree of the first run."""
        return dataclasses.replace(self, leaves=[leaf[0, 0, 0, ...] for leaf in self.leaves]).tree

    def take(self, axis: int, places: Sequence[int]) -> Self:
        leaves = [
            leaf.take(places, axis) if axis in axes else leaf
            for leaf, axes in zip(self.leaves, self.axes, strict=True)
        ]
        shape = resized(self.shape, axis, len(places))
        return dataclasses.replace(self, leaves=leaves, shape=shape)

    def cast(self, dtype: str) -> Self:
        leaves = [_converted(x, dtype) if x.dtype == float else x for x in self.leaves]
        return dataclasses.replace(self, leaves=leaves)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the model's arrays out, or a worker would be sent each of them twice."""

        def outline(x: Any) -> Any:
            return jax.ShapeDtypeStruct(x.shape, x.dtype) if getattr(x, "ndim", 0) else x

        return vars(self) | {"model": jax.tree.map(outline, self.model)}

    def axes_of_outputs(self, program: Program) -> tuple[frozenset[int], ...]:
        """For each leaf of the program's result, the axes along which it may differ."""
        marks = [program.outputs_affected_by([axis in own for own in self.axes]) for axis in AXES]
        return tuple(frozenset(itertools.compress(AXES, own)) for own in zip(*marks, strict=True))


Executable: TypeAlias = Callable[[Batch[Any], Monitor], list[NDArray[Any]]]
"""Computes a batch. It returns the leaves of the program's result, with all three axes in full."""


def resized(shape: Shape, axis: int, length: int) -> Shape:
    height, depth, width = (length if other == axis else shape[other] for other in AXES)
    return height, depth, width


def _converted(leaf: NDArray[Any], dtype: str) -> NDArray[Any]:
    """The chunks that run side by side share one conversion of a large array, such as θ's path."""
    if leaf.nbytes < _SHARED_BYTES or (leaf.dtype == dtype and leaf.flags.c_contiguous):
        return leaf.astype(dtype, copy=False)
    with _converting:
        if (found := _conversions.get((id(leaf), dtype))) is None:
            found = _conversions[id(leaf), dtype] = leaf.astype(dtype, order="C")
            weakref.finalize(found, id, leaf)  # the leaf, and so its `id`, lasts as long as this
        return found


def _along(axis: int, length: int) -> Shape:
    return resized((1, 1, 1), axis, length)

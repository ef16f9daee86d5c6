"""Running totals as they stood after some chosen rounds, in memory that does not grow with time."""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from jaxbandits.numerics.pytree import Pytree, static


class Curves(Pytree):
    """Each stride writes the next `window` entries. Those beyond its end are written again."""

    rounds: Array
    """(chosen + window,): rising, counted from 1, and padded with rounds that never come."""
    totals: dict[str, Array]
    """(chosen + window,) for each name."""
    finished: Array
    """The number of chosen rounds that have been played."""
    window: int = static()
    """The most chosen rounds in one stride."""

    @classmethod
    def empty(cls, rounds: NDArray[np.int64], stride: int, zeros: dict[str, Array]) -> Self:
        window = int(np.unique_counts((rounds - 1) // stride).counts.max())
        padded = np.pad(rounds, (0, window), constant_values=np.iinfo(np.int32).max)
        totals = {name: jnp.full(len(padded), zero) for name, zero in zeros.items()}
        return cls(jnp.asarray(padded, jnp.int32), totals, jnp.int32(0), window)

    def extended(self, played: Array | int, running: dict[str, Array]) -> Self:
        """Take in the totals after each round of a stride, which follows `played` rounds."""
        offsets = lax.dynamic_slice_in_dim(self.rounds, self.finished, self.window) - played - 1
        totals = {
            name: lax.dynamic_update_slice_in_dim(
                self.totals[name], values.take(offsets, mode="clip"), self.finished, axis=0
            )
            for name, values in running.items()
        }
        within = offsets < len(next(iter(running.values())))
        return self.replace(totals=totals, finished=self.finished + within.sum(dtype=jnp.int32))

    def at(self, places: NDArray[np.intp]) -> dict[str, Array]:
        """The totals after the chosen rounds with these positions."""
        return {name: values[places] for name, values in self.totals.items()}

"""Running a graph on a GPU: one run in each thread, in as few launches as progress allows."""

import functools
import math
import time
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from jaxbandits.kernel import stages, threads
from jaxbandits.kernel.graph import Graph, Var
from jaxbandits.kernel.nvptx import Card
from jaxbandits.kernel.runtime import Monitor, check_argument
from jaxbandits.kernel.threads import WARP, Scope
from jaxbandits.kernel.triangles import Triangles

_SECONDS = 0.5
"""About the longest that a launch should take. A card that drives a display allows a few."""
_GROWTH = 32
"""A launch takes at most this many times the steps of the last that was timed."""


class ThreadKernel:
    """A graph, compiled for a kind of card. On the device, every array is plain bytes."""

    def __init__(self, graph: Graph, scopes: Sequence[Scope], room: int, card: Card) -> None:
        """`scopes` are those of the inputs. A launch may hand `room` bytes to each group."""
        self._graph, self._card = graph, card
        self._stages = cut = stages.cut(graph, [scope is Scope.THREAD for scope in scopes], room)
        self._scopes = dict(zip(graph.inputs, scopes, strict=True))
        self._scopes |= dict.fromkeys((cut.is_fresh, cut.steps), Scope.ALL)
        self._scopes |= dict.fromkeys(cut.own.saved, Scope.THREAD)
        triangles = Triangles(graph)
        self.modules = [
            threads.generate(part, list(map(self._scope, part.inputs)), scope, triangles)
            for part, scope in ((cut.shared.graph, Scope.GROUP), (cut.own.graph, Scope.THREAD))
        ]
        self.code = [card.compile(module) for module in self.modules]
        self.advance = jax.jit(self._advance, static_argnums=(0, 1))
        self._paces: dict[int, int] = {}
        """The steps that fit in a launch, by the number of threads."""

    def __call__(
        self,
        arguments: Sequence[NDArray[Any]],
        groups: int,
        runs: int,
        device: Any,
        monitor: Monitor | None = None,
    ) -> list[NDArray[Any]]:
        """Like a call of `runtime.Kernel`."""
        cut, count, monitor = self._stages, groups * runs, monitor or Monitor()
        given = jax.device_put(self.laid_out(arguments, groups, runs), device)
        with jax.default_device(device):
            saved = _zeros(self.saved_sizes(groups, runs))
        done = 0
        while done < cut.length:
            monitor.raise_if_stopped()
            steps = min(self._paces.get(count, 1), cut.capacity, cut.length - done)
            start, orders = time.perf_counter(), self.orders(groups, runs, done, steps)
            results, saved = jax.block_until_ready(self.advance(groups, runs, orders, given, saved))
            fitting = steps * _SECONDS / (time.perf_counter() - start)
            self._paces[count] = int(np.clip(fitting, 1, _GROWTH * self._paces.get(count, 1)))
            done += steps
            monitor.report(done * cut.progress)

        def by_run(raw: NDArray[np.uint8], variable: Var) -> NDArray[Any]:
            warps = math.ceil(count / WARP)
            values = raw[: Scope.THREAD.nbytes(variable, count, groups)].view(variable.dtype)
            values = values.reshape(warps, variable.size, WARP).swapaxes(1, 2)
            return values.reshape(warps * WARP, variable.size)[:count]

        return [
            by_run(raw, variable).reshape(groups, runs, *variable.shape)
            for raw, variable in zip(jax.device_get(results), self._graph.outputs, strict=True)
        ]

    def laid_out(
        self, arguments: Sequence[NDArray[Any]], groups: int, runs: int
    ) -> list[NDArray[np.uint8]]:
        """The bytes of the graph's inputs, each in the shape of its scope."""
        count, arrays = groups * runs, []
        for variable, argument in zip(self._graph.inputs, arguments, strict=True):
            scope = self._scope(variable)
            shape = 1 if scope is Scope.ALL else groups, runs if scope is Scope.THREAD else 1
            check_argument(argument, variable, *shape)
            values = np.broadcast_to(argument, (*shape, *variable.shape))
            if scope is Scope.THREAD:
                values = np.pad(values.reshape(count, variable.size), [(0, -count % WARP), (0, 0)])
                values = values.reshape(len(values) // WARP, WARP, variable.size).swapaxes(1, 2)
            arrays.append(_raw(values))
        return arrays

    def saved_sizes(self, groups: int, runs: int) -> tuple[int, ...]:
        saved = self._stages.shared.saved + self._stages.own.saved
        return tuple(
            max(self._scope(variable).nbytes(variable, groups * runs, groups), 1)
            for variable in saved
        )

    @staticmethod
    def orders(groups: int, runs: int, done: int, steps: int) -> list[NDArray[np.uint8]]:
        """The `sizes` of the two stages, and the inputs `is_fresh` and `steps`."""
        sizes = np.array([[groups, 1], [groups * runs, runs]], np.int32)
        return list(map(_raw, (*sizes, np.array(done == 0), np.array(steps, np.int32))))

    def _advance(
        self,
        groups: int,
        runs: int,
        orders: list[jax.Array],
        given: list[jax.Array],
        saved: list[jax.Array],
    ) -> tuple[list[jax.Array], list[jax.Array]]:
        """Launch the two stages. Return the graph's outputs so far, and what to save."""
        cut = self._stages
        variables = cut.is_fresh, cut.steps, *self._graph.inputs, *cut.shared.saved, *cut.own.saved
        arrays = dict(zip(variables, (*orders[2:], *given, *saved), strict=True))

        def launch(number: int, stage: stages.Stage, count: int) -> tuple[list[Any], list[Any]]:
            inputs = [orders[number], *(arrays[variable] for variable in stage.graph.inputs)]
            outputs = self.modules[number].outputs
            sizes = [max(scope.nbytes(variable, count, groups), 1) for variable, scope in outputs]
            *written, _ = self._card.launch(self.code[number], count, inputs, sizes)
            split = len(written) - len(stage.saved)
            return written[:split], written[split:]

        handed, shared = launch(0, cut.shared, groups)
        arrays.update(zip(cut.shared.graph.outputs, handed, strict=False))
        results, own = launch(1, cut.own, groups * runs)
        return results, shared + own

    def _scope(self, variable: Var) -> Scope:
        return self._scopes.get(variable, Scope.GROUP)


def _raw(values: NDArray[Any]) -> NDArray[np.uint8]:
    """An empty array gets a byte, so that it has an address."""
    return values.ravel().view(np.uint8) if values.size else np.zeros(1, np.uint8)


@functools.partial(jax.jit, static_argnums=0)
def _zeros(sizes: tuple[int, ...]) -> list[jax.Array]:
    return [jnp.zeros(size, np.uint8) for size in sizes]

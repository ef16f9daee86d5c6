"""From a jaxpr to a `Graph`.

Any jaxpr can be converted, whether or not the kernel has a rule for each of its operations.
"""

import functools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import jax
import numpy as np
from jax.extend import core

from jaxbandits import jaxprs
from jaxbandits.kernel import constants
from jaxbandits.kernel.graph import (
    CONTROL,
    DType,
    Graph,
    Op,
    Var,
    with_fused_products,
    without_dead_code,
)
from jaxbandits.kernel.in_place import arranged_in_place
from jaxbandits.kernel.ir import TYPES
from jaxbandits.kernel.rewrites import REWRITES, mapped_while

LONGEST_PLAIN_SUM = 256
"""A sum of more floats than this is marked as long, since one running total would lose digits."""

_IDENTITIES = {
    "copy",
    "device_put",
    "name",
    "optimization_barrier",
    "random_clone",
    "stop_gradient",
}
_IGNORED = {
    *("sharding", "out_sharding", "weak_type", "precision", "accuracy", "unroll", "computation"),
    *("indices_are_sorted", "unique_indices", "update_consts", "branches_platforms", "impl"),
    *("ft_in", "ft_out"),
}
"""Parameters that do not change what an operation means."""


def convert(jaxpr: Any) -> Graph:
    """Inline the calls of a jaxpr, merge repeated operations, and drop unused ones."""
    inputs = [_variable(variable.aval) for variable in jaxprs.opened(jaxpr)[0].invars]
    converter = _Converter()
    outputs = converter.inline(jaxpr, inputs)
    graph = with_fused_products(without_dead_code(Graph(inputs, converter.ops, outputs)))
    return arranged_in_place(graph)


class _Converter:
    def __init__(self) -> None:
        self.ops: list[Op] = []
        self._known: dict[Any, list[Var]] = {}
        self._scalars: dict[tuple[DType, bytes], Var] = {}

    def inline(self, closed: Any, arguments: Sequence[Var]) -> list[Var]:
        return jaxprs.evaluate(closed, arguments, self._equation, self._constant)

    def _equation(self, equation: Any, inputs: list[Var]) -> list[Var]:
        name, params = equation.primitive.name, equation.params
        if name in _IDENTITIES:
            return inputs
        if call := jaxprs.called(equation, inputs):
            return self.inline(*call)
        if name == "convert_element_type" and inputs[0].dtype == params["new_dtype"]:
            return inputs
        if name == "platform_index":
            choices = [names is None or "cpu" in names for names in params["platforms"]]
            return [self._constant(choices.index(True), equation.outvars[0].aval)]
        if name == "cond" and inputs[0].constant is not None:
            return self.inline(params["branches"][int(inputs[0].constant)], inputs[1:])
        if rewrite := _rewrite_of(equation):
            with suppress(NotImplementedError):
                return self._rewritten(equation, rewrite, inputs)
        return self._add(equation, inputs)

    def _rewritten(
        self, equation: Any, rewrite: Callable[..., Any], inputs: list[Var]
    ) -> list[Var]:
        """The loops that stand for an operation keep its name, and its first operand's shape."""
        first, avals = len(self.ops), [variable.aval for variable in equation.invars]
        outputs = self.inline(jax.make_jaxpr(rewrite)(*avals), inputs)
        for op in self.ops[first:]:
            if op.name in CONTROL and equation.primitive.name in REWRITES:
                op.params["stands_for"] = equation.primitive.name, inputs[0].shape
        return outputs

    def _add(self, equation: Any, inputs: list[Var]) -> list[Var]:
        name, (params, graphs) = equation.primitive.name, _parameters(equation)
        if name.startswith("random_") and _has_foreign_keys(equation):
            params["generator"] = [str(v.aval.dtype) for v in equation.invars + equation.outvars]
            name += " with another generator than the default"
        outputs = [_variable(variable.aval) for variable in equation.outvars]
        if not graphs and not equation.effects:
            signature = name, *inputs, repr(params)
            if signature in self._known:
                return self._known[signature]
            self._known[signature] = outputs
        self.ops.append(Op(name, inputs, outputs, params, graphs, bool(equation.effects)))
        return outputs

    def _constant(self, value: Any, aval: Any) -> Var:
        variable = _variable(aval)
        if _is_key(aval):
            words = np.asarray(jax.random.key_data(value), np.uint64)
            value = words[..., 0] << np.uint64(32) | np.bitwise_xor.reduce(words[..., 1:], axis=-1)
        array = constants.frozen(np.asarray(value, variable.dtype))
        variable = Var(variable.shape, variable.dtype, array)
        if array.shape:
            return variable
        return self._scalars.setdefault((array.dtype, array.tobytes()), variable)


def _rewrite_of(equation: Any) -> Callable[..., Any] | None:
    name, params = equation.primitive.name, _meaningful(equation.params)
    if name == "while" and jaxprs.is_mapped_while(equation):
        test, body = (core.jaxpr_as_fun(params[key]) for key in ("cond_jaxpr", "body_jaxpr"))
        counts = params["cond_nconsts"], params["body_nconsts"]
        return functools.partial(mapped_while, test, body, *counts)
    if name == "call_hi_primitive":  # since jax 0.11, a function that JAX itself can spell out
        return functools.partial(equation.primitive.to_lojax, **params)
    if name in ("empty", "empty2"):
        return lambda: jax.numpy.zeros(equation.outvars[0].aval.shape, params["dtype"])
    if name in REWRITES and not _has_foreign_keys(equation) and not _has_foreign_floats(equation):
        return functools.partial(REWRITES[name], **params)
    return None


def _parameters(equation: Any) -> tuple[dict[str, Any], dict[str, Graph]]:
    """Split an equation's parameters into plain values and nested graphs."""
    name, given = equation.primitive.name, _meaningful(equation.params)
    if name == "cond":
        return {}, {str(number): convert(branch) for number, branch in enumerate(given["branches"])}
    graphs = {key: convert(value) for key, value in given.items() if _is_jaxpr(value)}
    params = {key: value for key, value in given.items() if key not in graphs}
    if name == "scan":
        params["num_consts"], params["num_carry"] = jaxprs.scan_counts(equation.params)
    if name == "gather" and _is_key(equation.outvars[0].aval):
        params["fill_value"] = 2**64 - 1  # JAX fills each word of a missing key with ones
    if name in ("scan", "while"):
        params["counted"] = jaxprs.in_scope(equation, jaxprs.PROGRESS)
    if _is_long_sum(equation):
        params["is_long"] = True
    return params, graphs


def _is_long_sum(equation: Any) -> bool:
    params = equation.params
    match equation.primitive.name:
        case "reduce_sum":
            axes = params["axes"]
        case "reduce":
            axes = params["dimensions"]
        case "cumsum":
            axes = [params["axis"]]
        case "dot_general":
            axes = params["dimension_numbers"][0][0]
        case _:
            return False
    terms = math.prod(equation.invars[0].aval.shape[axis] for axis in axes)
    return terms > LONGEST_PLAIN_SUM and any(v.aval.dtype.kind == "f" for v in equation.outvars)


def _meaningful(params: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in params.items() if key not in _IGNORED}


def _variable(aval: Any) -> Var:
    if not hasattr(aval, "dtype"):  # a token, which orders side effects
        return Var((), np.dtype(object))
    return Var(tuple(aval.shape), np.dtype(np.uint64 if _is_key(aval) else aval.dtype))


def _is_key(aval: Any) -> bool:
    return bool(jax.numpy.issubdtype(aval.dtype, jax.dtypes.prng_key))


def _has_foreign_keys(equation: Any) -> bool:
    """Whether it has keys that are not of JAX's default generator, partitionable Threefry."""
    keys = [v.aval for v in equation.invars + equation.outvars if _is_key(v.aval)]
    is_default = jax.config.values["jax_threefry_partitionable"]
    return any(not is_default or str(key.dtype) != "key<fry>" for key in keys)


def _has_foreign_floats(equation: Any) -> bool:
    """Whether it takes complex or half-precision numbers."""
    dtypes = [variable.aval.dtype for variable in equation.invars]
    return any(jax.numpy.issubdtype(one, np.inexact) and one not in TYPES for one in dtypes)


def _is_jaxpr(value: Any) -> bool:
    return isinstance(value, core.Jaxpr | core.ClosedJaxpr)

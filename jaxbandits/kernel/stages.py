"""Cutting a program in time, and between what a group of runs shares and what is each run's own.

A GPU's threads cannot be stopped or watched, so the program's main loop is made to pause after
some number of its steps and to go on in a later launch. And threads do not share work as lanes do,
so whatever is the same for a whole group moves to a stage of its own, which runs once for each.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from jaxbandits.kernel.graph import Graph, Op, Var, without_dead_code


@dataclasses.dataclass(frozen=True)
class Stage:
    graph: Graph
    """Its inputs end with `saved`, and its outputs with the values that those have next time."""
    saved: list[Var]


@dataclasses.dataclass(frozen=True)
class Stages:
    shared: Stage
    """It runs first, once for each group. Its other outputs are inputs of `own`."""
    own: Stage
    """It runs once for each run. Its other outputs are the program's, after the last step."""
    is_fresh: Var
    """An input that says to begin the loop, and to ignore what was saved."""
    steps: Var
    """An input that says how many steps to take."""
    length: int
    """The steps of the whole loop."""
    capacity: int
    """The most steps in one launch."""
    progress: int
    """The iterations of the counted loop in each step."""


def cut(graph: Graph, varies: Sequence[bool], room: int) -> Stages:
    """`varies` marks the inputs that differ within a group. The shared stage may hand over about
    `room` bytes for the steps of a launch.

    The main loop is the first `scan` that has a counted one inside it, and only a carry.
    """
    place = next((n for n, op in enumerate(graph.ops) if _is_main_loop(op)), None)
    if place is None:
        idle = Op("scan", [], [], _scan_parameters(0, 0, 1), {"jaxpr": Graph([], [], [])})
        graph, place = dataclasses.replace(graph, ops=[idle, *graph.ops]), 0
    loop = graph.ops[place]
    body, split = loop.graphs["jaxpr"], loop.params["num_consts"]
    own = set(itertools.compress(graph.inputs, varies))
    shared_before, own_before = _divide(graph.ops[:place], own)

    count = -1
    while count != len(own):  # a step's result may make the next step's inputs a run's own
        count = len(own)
        own.update(b for a, b in zip(loop.inputs, body.inputs, strict=True) if a in own)
        _divide(body.ops, own)
        own.update(b for a, b in zip(body.outputs, body.inputs[split:], strict=True) if a in own)
    shared_step, own_step = _divide([part for op in body.ops for part in _parted(op, own)], own)
    is_own = [carried in own for carried in body.inputs[split:]]
    is_shared = [not flag for flag in is_own]
    own.update(itertools.compress(loop.outputs, is_own))
    shared_after, own_after = _divide(graph.ops[place + 1 :], own)

    own_body = _closed(own_step, list(itertools.compress(body.outputs, is_own)))
    rows = [row for row in own_body.inputs if row not in own and row not in body.inputs[:split]]
    row_bytes = sum(row.nbytes for row in rows)
    capacity = int(np.clip(room // max(row_bytes, 1), 1, loop.params["length"]))
    stacks = [Var((capacity, *row.shape), row.dtype) for row in rows]
    is_fresh, steps = Var((), np.dtype(bool)), Var((), np.dtype(np.int32))

    def part_of_loop(
        kept: list[bool], ops: list[Op], reads: bool
    ) -> tuple[list[Op], list[Var], list[Var]]:
        """The loop over some of the carry, which reads the rows or writes them. Returns its
        operations, the carry as it was saved, and the carry as it ends."""
        first, before, after, last = (
            list(itertools.compress(variables, kept))
            for variables in (loop.inputs[split:], body.inputs[split:], body.outputs, loop.outputs)
        )
        step = _closed(ops, after + ([] if reads else rows))
        constants = [n for n in range(split) if body.inputs[n] in step.inputs]
        inputs = [_like(steps), *(body.inputs[n] for n in constants), *before]
        saved, start = list(map(_like, last)), list(map(_like, last))
        choices = [
            Op("select_n", [is_fresh, old, new], [chosen], {}, {})
            for old, new, chosen in zip(saved, first, start, strict=True)
        ]
        scan = Op(
            "scan",
            [steps, *(loop.inputs[n] for n in constants), *start, *(stacks if reads else [])],
            last + ([] if reads else stacks),
            _scan_parameters(1 + len(constants), len(last), capacity) | {"is_partial": True},
            {"jaxpr": dataclasses.replace(step, inputs=inputs + (rows if reads else []))},
        )
        return [*choices, scan] if scan.outputs else [], saved, last

    ops, saved, last = part_of_loop(is_own, own_step, reads=True)
    own_stage = _stage([*own_before, *ops, *own_after], graph.outputs, saved, last)
    given = {*graph.inputs, is_fresh, steps, *saved}
    handed = [variable for variable in own_stage.graph.inputs if variable not in given]
    ops, saved, last = part_of_loop(is_shared, shared_step, reads=False)
    shared_stage = _stage([*shared_before, *ops, *shared_after], handed, saved, last)
    progress = sum(op.params.get("length", 0) for op in body.walk() if op.params.get("counted"))
    length = loop.params["length"]
    return Stages(shared_stage, own_stage, is_fresh, steps, length, capacity, progress)


def _is_main_loop(op: Op) -> bool:
    if op.name != "scan":
        return False
    carried = op.params["num_carry"]
    has_only_carry = len(op.outputs) == carried == len(op.inputs) - op.params["num_consts"]
    has_counted = any(inner.params.get("counted") for inner in op.graphs["jaxpr"].walk())
    return has_only_carry and has_counted and op.params["length"] > 0


def _divide(ops: Iterable[Op], own: set[Var]) -> tuple[list[Op], list[Op]]:
    """The operations of the shared stage and of the other. The latter's results join `own`.

    Both stages make what is a constant or a broadcast, which costs less than handing it over.
    """
    shared_ops, own_ops, fixed = [], [], set[Var]()
    for op in ops:
        is_shared = own.isdisjoint(op.inputs)
        is_fixed = all(variable.constant is not None or variable in fixed for variable in op.inputs)
        fixed.update(op.outputs if is_fixed else ())
        if is_shared:
            shared_ops.append(op)
        else:
            own.update(op.outputs)
        if not is_shared or is_fixed or op.name == "broadcast_in_dim":
            own_ops.append(op)
    return shared_ops, own_ops


def _parted(op: Op, own: set[Var]) -> list[Op]:
    """Take out of a run's own `scan` the reductions that are the same for its whole group, such as
    the best mean of each round. They get a `scan` before it, whose rows it reads."""
    if op.name != "scan" or own.isdisjoint(op.inputs):
        return [op]
    body, first = op.graphs["jaxpr"], op.params["num_consts"]
    given = dict(zip(body.inputs, op.inputs, strict=True))
    inner = {variable for variable, operand in given.items() if operand in own}
    inner.update(body.inputs[first:][: op.params["num_carry"]])
    shared_ops = _divide(body.ops, inner)[0]
    reductions = [one for one in shared_ops if _is_worth_handing(one)]
    if not reductions:
        return [op]
    rows = [row for one in reductions for row in one.outputs]
    stacks = [Var((op.params["length"], *row.shape), row.dtype) for row in rows]
    step = _closed(shared_ops, rows)
    inputs = [variable for variable in body.inputs if variable in step.inputs]
    constants = len(set(inputs) & set(body.inputs[:first]))
    before = Op(
        "scan",
        [given[variable] for variable in inputs],
        stacks,
        _scan_parameters(constants, 0, op.params["length"]),
        {"jaxpr": dataclasses.replace(step, inputs=inputs)},
    )
    rest = Graph(
        body.inputs + rows, [one for one in body.ops if one not in reductions], body.outputs
    )
    graphs = {"jaxpr": without_dead_code(rest)}
    return [before, dataclasses.replace(op, inputs=op.inputs + stacks, graphs=graphs)]


def _is_worth_handing(op: Op) -> bool:
    is_reduction = op.name.startswith(("reduce", "argm"))
    return is_reduction and not op.outputs[0].shape and op.inputs[0].size > 1


def _closed(ops: list[Op], outputs: list[Var]) -> Graph:
    """The graph of those operations that are needed. Its inputs are whatever else they read."""
    ops = without_dead_code(Graph([], ops, outputs)).ops
    made = {variable for op in ops for variable in op.outputs}
    read = dict.fromkeys([*(variable for op in ops for variable in op.inputs), *outputs])
    inputs = [variable for variable in read if variable not in made and variable.constant is None]
    return Graph(inputs, ops, outputs)


def _stage(ops: list[Op], outputs: list[Var], saved: list[Var], last: list[Var]) -> Stage:
    graph = _closed(ops, outputs + last)
    inputs = [variable for variable in graph.inputs if variable not in saved] + saved
    return Stage(dataclasses.replace(graph, inputs=inputs), saved)


def _like(variable: Var) -> Var:
    return Var(variable.shape, variable.dtype)


def _scan_parameters(constants: int, carried: int, length: int) -> dict[str, int]:
    sizes = {"num_consts": constants, "num_carry": carried, "length": length}
    return sizes | {"reverse": False, "counted": False}

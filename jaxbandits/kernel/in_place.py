"""Arranging a graph so that a large state changes in place, and a step costs what it touches.

An array is overwritten only once nothing else needs it. So an update waits for the other readers of
the old array, and a `where` between two states becomes a branch, which needs only one of them.
No operation is changed, and so no result is.
"""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from jaxbandits.kernel.graph import Graph, Op, Var, without_dead_code

_LARGE = 64
"""An array with at most this many elements costs no more to copy than a branch does."""


def arranged_in_place(graph: Graph) -> Graph:
    """The same computation with fewer copies. Its nested graphs must be arranged already."""
    if all(variable.size <= _LARGE for variable in graph.inputs):
        return graph
    graph = _without_idle_choices(graph)
    while choices := _choices_of_state(graph):
        graph = _with_branch(graph, choices)
    return _with_reads_first(graph)


def edits(op: Op) -> Iterator[tuple[Var, Var]]:
    """Yield each result that may be an operand with few changes or none, and that operand."""
    if op.name in ("dynamic_update_slice", "reshape") or op.name.startswith("scatter"):
        yield op.outputs[0], op.inputs[0]
    elif op.name == "cond":
        for branch in op.graphs.values():
            yield from _edits_by(branch, op.inputs[1:], op.outputs)
    elif op.name == "scan":
        carry = op.outputs[: op.params["num_carry"]]
        yield from zip(carry, op.inputs[op.params["num_consts"] :], strict=False)
    elif op.name == "while":
        yield from zip(op.outputs, op.inputs[-len(op.outputs) :], strict=True)


def _edits_by(branch: Graph, operands: list[Var], results: list[Var]) -> Iterator[tuple[Var, Var]]:
    origins = _origins(branch.inputs, (pair for op in branch.ops for pair in edits(op)))
    for result, output in zip(results, branch.outputs, strict=True):
        for operand, variable in zip(operands, branch.inputs, strict=True):
            if variable in origins[output] and operand.shape == result.shape:
                yield result, operand


def _origins(starts: Iterable[Var], links: Iterable[tuple[Var, Var]]) -> dict[Var, set[Var]]:
    """The `starts` that each variable leads back to. Links are (later, earlier), in order."""
    origins = defaultdict(set, {start: {start} for start in starts})
    for later, earlier in links:
        origins[later] |= origins[earlier]
    return origins


@dataclasses.dataclass(frozen=True)
class _Choice:
    """A `where` by one flag for the whole array."""

    op: Op
    flag: Var
    is_state: bool
    """Whether a large input of the graph reaches an output through it, by nothing but edits."""
    is_edited: tuple[bool, ...]
    """Whether the case for false, and that for true, come from such an input."""


def _choices_of_state(graph: Graph) -> list[_Choice]:
    """Find the last choice of a state, with others by its flag. None depends on another."""
    spread = {op.outputs[0]: op.inputs[0] for op in graph.ops if op.name == "broadcast_in_dim"}
    flags, links = {}, list[tuple[Var, Var]]()
    for op in graph.ops:
        links += edits(op)
        if op.name == "select_n" and len(op.inputs) == 3:
            flag = op.inputs[0]
            while flag.shape and flag in spread:
                flag = spread[flag]
            if not flag.shape and flag.dtype == bool:
                flags[op] = flag
                links += [(op.outputs[0], case) for case in op.inputs[1:]]
    origins = _origins((one for one in graph.inputs if one.size > _LARGE), links)
    ends = _origins(graph.outputs, (link[::-1] for link in reversed(links)))
    choices = []
    for op, flag in flags.items():
        is_state = bool(origins[op.outputs[0]] and ends[op.outputs[0]])
        is_edited = tuple(bool(origins[case]) for case in op.inputs[1:])
        choices.append(_Choice(op, flag, is_state, is_edited))
    last = next((choice for choice in reversed(choices) if choice.is_state), None)
    if last is None:
        return []
    unaffected = set(_partition(graph.ops, set(last.op.outputs))[0])
    group = [choice for choice in choices if choice.flag is last.flag and choice.op in unaffected]
    earlier = set(_needed(graph.ops, [case for choice in group for case in choice.op.inputs]))
    return [choice for choice in group if choice.op not in earlier]


def _with_branch(graph: Graph, choices: list[_Choice]) -> Graph:
    """Replace the choices by a `cond`, and move into each branch what only it needs."""
    flag, states = choices[-1].flag, [choice for choice in choices if choice.is_state]
    is_edited = [any(choice.is_edited[side] for choice in states) for side in (0, 1)]
    is_reset = not all(is_edited)  # then the state goes on as it did, and the branch overwrites it
    selects = [choice.op for choice in (states if is_reset else choices)]
    before, after = _partition(graph.ops, {op.outputs[0] for op in selects})
    cases = [[op.inputs[1 + side] for op in selects] for side in (0, 1)]
    cones = [_needed(before, values) for values in cases]

    wanted = [flag, *graph.outputs, *(variable for op in after for variable in op.inputs)]
    wanted += cases[is_edited.index(True)] if is_reset else []
    pinned = {*cones[0]} & {*cones[1]} | {*filter(_is_counted, before)}
    wanted += [variable for op in pinned for variable in op.outputs]
    outside = dict.fromkeys(_needed([op for op in before if op not in selects], wanted))
    bodies = [[op for op in cone if op not in outside] for cone in cones]

    made = {variable for body in bodies for op in body for variable in op.outputs}
    read = [*cases[0], *cases[1], *(one for body in bodies for op in body for one in op.inputs)]
    operands = [one for one in dict.fromkeys(read) if one not in made and one.constant is None]
    branches = {
        str(side): arranged_in_place(Graph(operands, bodies[side], cases[side])) for side in (0, 1)
    }
    cond = Op("cond", [flag, *operands], [op.outputs[0] for op in selects], {}, branches)
    return Graph(graph.inputs, [*outside, cond, *after], graph.outputs)


def _is_counted(op: Op) -> bool:
    """Whether it is or holds the loop over rounds, which `stages` looks for outside any branch."""
    nested = (inner for graph in op.graphs.values() for inner in graph.walk())
    return any(one.params.get("counted") for one in (op, *nested))


def _without_idle_choices(graph: Graph) -> Graph:
    """Drop each `where` between a large array and itself, as of a leaf that nothing changed."""
    same, ops = dict[Var, Var](), []
    for op in graph.ops:
        inputs = [same.get(variable, variable) for variable in op.inputs]
        if op.name == "select_n" and len(set(inputs[1:])) == 1 and inputs[1].size > _LARGE:
            same[op.outputs[0]] = inputs[1]
        else:
            ops.append(op if inputs == op.inputs else dataclasses.replace(op, inputs=inputs))
    outputs = [same.get(variable, variable) for variable in graph.outputs]
    return without_dead_code(Graph(graph.inputs, ops, outputs)) if same else graph


def _with_reads_first(graph: Graph) -> Graph:
    """Put each edit of a large array after the other operations that read the old one."""

    def delayed(ops: list[Op], edit: Op) -> list[Op]:
        old = {operand for _, operand in edits(edit) if operand.size > _LARGE}
        if not old or edit.name == "reshape" or _is_counted(edit):
            return ops
        start = ops.index(edit)
        stop = 1 + max(n for n in range(start, len(ops)) if not old.isdisjoint(ops[n].inputs))
        before, after = _partition(ops[start + 1 : stop], set(edit.outputs))
        return [*ops[:start], *before, edit, *after, *ops[stop:]]

    return dataclasses.replace(graph, ops=functools.reduce(delayed, graph.ops, graph.ops))


def _needed(ops: list[Op], variables: list[Var]) -> list[Op]:
    return without_dead_code(Graph([], ops, variables)).ops


def _partition(ops: list[Op], variables: set[Var]) -> tuple[list[Op], list[Op]]:
    """Split operations into those that do not depend on the variables, and those that do."""
    free, dependent, reached = [], [], set(variables)
    for op in ops:
        if reached.isdisjoint(op.inputs):
            free.append(op)
        else:
            dependent.append(op)
            reached.update(op.outputs)
    return free, dependent

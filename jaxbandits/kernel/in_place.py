"""Arranging a graph so that a large state changes in place, and a step costs what it touches.

An array is overwritten only once nothing else needs it. So an update waits for the other readers of
the old array. A `where` between an array and its update undoes that update, and any other `where`
between two states becomes a branch, which needs only one of them. No arithmetic is changed.
"""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from jaxbandits.kernel.graph import Graph, Op, Var, window_of, without_dead_code

_LARGE = 64
"""An array with at most this many elements costs no more to copy than a branch does."""
_FEW = 4
"""An update is worth undoing if the array is at least this many times as large."""


def arranged_in_place(graph: Graph) -> Graph:
    """The same computation with fewer copies. Its nested graphs must be arranged already."""
    if all(variable.size <= _LARGE for variable in graph.inputs):
        return graph
    graph = _with_undoing(graph)
    while choices := _choices_of_state(graph):
        graph = _with_branch(graph, choices)
    return _with_reads_first(graph)


def edits(op: Op) -> Iterator[tuple[Var, Var]]:
    """Yield each result that may be an operand with few changes or none, and that operand."""
    if _is_update(op) or op.name == "reshape":
        yield op.outputs[0], op.inputs[0]
    elif op.name == "cond":
        for branch in op.graphs.values():
            yield from _edits_by(branch, op.inputs[1:], op.outputs)
    elif op.name == "scan":
        carry = op.outputs[: op.params["num_carry"]]
        yield from zip(carry, op.inputs[op.params["num_consts"] :], strict=False)
    elif op.name == "while":
        yield from zip(op.outputs, op.inputs[-len(op.outputs) :], strict=True)


def _is_update(op: Op) -> bool:
    return op.name == "dynamic_update_slice" or op.name.startswith("scatter")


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


def _flags(graph: Graph) -> dict[Op, Var]:
    """Find each `where` that goes by one flag for the whole array, and that flag."""
    spread = {op.outputs[0]: op.inputs[0] for op in graph.ops if op.name == "broadcast_in_dim"}
    flags = {}
    for op in graph.ops:
        if op.name == "select_n" and len(op.inputs) == 3:
            flag = op.inputs[0]
            while flag.shape and flag in spread:
                flag = spread[flag]
            if not flag.shape and flag.dtype == bool:
                flags[op] = flag
    return flags


def _with_undoing(graph: Graph) -> Graph:
    """Replace each `where` between a large array and a few updates of it, or none, by undoing them.

    The old array is then not needed, even if the flag was computed from the new one.
    """
    flags, same, ops = _flags(graph), dict[Var, Var](), list[Op]()
    updates: dict[Var, Op] = {}

    def undone(flag: Var, cases: list[Var]) -> Var | None:
        for side in (0, 1):
            chain, array = [], cases[side]
            while array is not cases[1 - side] and array in updates:
                chain.append(updates[array])
                array = chain[-1].inputs[0]
            if array is cases[1 - side]:
                array = cases[side]
                for update in chain:
                    ops.extend(_undo(update, array, flag, side))
                    array = ops[-1].outputs[0]
                return array
        return None

    for given in graph.ops:
        inputs = [same.get(variable, variable) for variable in given.inputs]
        is_large = given.outputs and given.outputs[0].size > _LARGE
        if given in flags and is_large and (result := undone(flags[given], inputs[1:])):
            same[given.outputs[0]] = result
            continue
        ops.append(op := dataclasses.replace(given, inputs=inputs))
        if _is_update(op) and 0 < _written(op).size * _FEW <= op.outputs[0].size:
            updates[op.outputs[0]] = op
    outputs = [same.get(variable, variable) for variable in graph.outputs]
    return without_dead_code(Graph(graph.inputs, ops, outputs)) if same else graph


def _written(update: Op) -> Var:
    return update.inputs[1 if update.name == "dynamic_update_slice" else 2]


def _undo(update: Op, array: Var, flag: Var, kept: int) -> list[Op]:
    """Write back into `array` what the update overwrote, unless the flag has the value `kept`."""
    written, result = _written(update), Var(array.shape, array.dtype)
    before, now, chosen = (Var(written.shape, written.dtype) for _ in range(3))
    if update.name == "dynamic_update_slice":
        read, place, params = "dynamic_slice", update.inputs[2:], {}
        write = Op(update.name, [array, chosen, *place], [result], {}, {})
    else:
        read, place = "gather", update.inputs[1:2]
        params = update.params | {"slice_sizes": window_of(update), "fill_value": 0}
        write = Op("scatter", [array, *place, chosen], [result], update.params, {})
    return [
        Op(read, [update.inputs[0], *place], [before], params, {}),
        Op(read, [array, *place], [now], params, {}),
        Op("select_n", [flag, *((before, now) if kept else (now, before))], [chosen], {}, {}),
        write,
    ]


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
    flags, links = _flags(graph), list[tuple[Var, Var]]()
    for op in graph.ops:
        links += [(op.outputs[0], case) for case in op.inputs[1:]] if op in flags else edits(op)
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

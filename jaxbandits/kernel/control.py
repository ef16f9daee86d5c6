"""Rules for loops and branches.

Where the lanes disagree on a test, the code runs for as long as any lane needs it, and each lane
keeps only the results that it asked for. A branch that no lane takes costs nothing. Bodies and
branches work in the buffers of their operands, so an array costs only what they change of it.
"""

from collections.abc import Iterable, Sequence

from jaxbandits.kernel.arrays import Array, Buffer, flat
from jaxbandits.kernel.emitter import Emitter, rule
from jaxbandits.kernel.graph import Op, Var
from jaxbandits.kernel.in_place import edits
from jaxbandits.kernel.indexing import row
from jaxbandits.kernel.ir import Value


class _Carry:
    """The buffers that hold a loop's variables from one iteration to the next."""

    def __init__(
        self, emitter: Emitter, variables: Sequence[Var], operands: Sequence[Array], first: int
    ) -> None:
        """Start the variables at `operands[first:]`, in those operands' own buffers if possible."""
        self._emitter, self._variables = emitter, variables
        self.buffers = [
            emitter.writable(operands[place], variable, [*operands[:place], *operands[place + 1 :]])
            for place, variable in enumerate(variables, first)
        ]

    def read(self) -> list[Array]:
        return _arrays(self._emitter, self._variables, self.buffers)

    def write(self, before: Sequence[Array], after: Sequence[Array]) -> None:
        """Store an iteration's results."""
        rows = zip(self.buffers, self._variables, before, after, strict=True)
        changed = [(buffer, variable, new) for buffer, variable, old, new in rows if new is not old]
        _store(self._emitter, changed)


def _store(emitter: Emitter, results: Iterable[tuple[Buffer, Var, Array]]) -> None:
    """Write arrays to their buffers, computing first any that reads what is overwritten."""
    changes = {
        buffer: (new, source) for buffer, source, new in results if new.storage is not buffer
    }
    ready = {}
    for buffer, (new, variable) in changes.items():
        clashes = buffer in new.shuffles or not (new.reads - {buffer}).isdisjoint(changes)
        ready[buffer] = emitter.stored(new, variable) if clashes else new
    for buffer, new in ready.items():
        new.copy_to(buffer)


def _arrays(emitter: Emitter, variables: Sequence[Var], buffers: Sequence[Buffer]) -> list[Array]:
    """What the buffers hold now."""
    arrays = []
    for variable, buffer in zip(variables, buffers, strict=True):
        array = Array.stored(emitter.code, variable.shape, buffer)
        is_small = emitter.code.is_small(variable.shape)
        arrays.append(emitter.stored(array, variable) if is_small else array)
    return arrays


def _detached(
    emitter: Emitter, variables: Sequence[Var], operands: Sequence[Array], edited: Iterable[Var]
) -> tuple[Array, ...]:
    """The operands. Any that is computed from a larger one that will be edited is stored now."""
    targets = [operands[variables.index(variable)] for variable in edited]

    def is_in_the_way(operand: Array) -> bool:
        reads = operand.reads - {operand.storage}
        return any(target.storage in reads and operand.size <= target.size for target in targets)

    return tuple(
        emitter.stored(operand, variable) if is_in_the_way(operand) else operand
        for variable, operand in zip(variables, operands, strict=True)
    )


def _active(emitter: Emitter, condition: Value) -> Value:
    """Leave out the lanes that an enclosing loop or branch has switched off."""
    return condition & emitter.mask if condition.varying and emitter.mask else condition


@rule("scan")
def _scan(emitter: Emitter, op: Op, *operands: Array) -> list[Array]:
    code, body, length = emitter.code, op.graphs["jaxpr"], int(op.params["length"])
    first, count = op.params["num_consts"], op.params["num_carry"]
    operands = _detached(emitter, op.inputs, operands, op.inputs[first : first + count])
    carry = _Carry(emitter, body.inputs[first : first + count], operands, first)
    stacks = [emitter.buffer(output) for output in op.outputs[count:]]
    stop = operands[0].at() if op.params.get("is_partial") else length  # see `stages`
    for counter in code.loop(0, stop):
        step = length - 1 - counter if op.params["reverse"] else counter
        with emitter.frame(lent=carry.buffers):
            before, rows = carry.read(), [row(x, step) for x in operands[first + count :]]
            results = emitter.run(body, [*operands[:first], *before, *rows], carry.buffers)
            for stack, result in zip(stacks, results[count:], strict=True):
                for index in code.indices(result.shape):
                    stack.store(result.at(*index), flat((step, *index), (length, *result.shape)))
            carry.write(before, results[:count])
        if op.params["counted"]:
            emitter.count_step()
        code.on_iteration()
    return carry.read() + _arrays(emitter, op.outputs[count:], stacks)


@rule("while")
def _while(emitter: Emitter, op: Op, *operands: Array) -> list[Array]:
    code, test, body = emitter.code, op.graphs["cond_jaxpr"], op.graphs["body_jaxpr"]
    split = op.params["cond_nconsts"]
    first = split + op.params["body_nconsts"]
    operands = _detached(emitter, op.inputs, operands, op.inputs[first:])
    carry = _Carry(emitter, body.inputs[first - split :], operands, first)
    mask: Value | None = None

    def goes_on() -> Value:
        nonlocal mask
        with emitter.frame():
            wanted = _active(emitter, emitter.run(test, [*operands[:split], *carry.read()])[0].at())
        mask = wanted if wanted.varying else None
        return wanted.any()

    with code.repeat(goes_on):
        with emitter.frame(lent=carry.buffers, mask=mask):
            before = carry.read()
            carry.write(before, emitter.run(body, [*operands[split:first], *before]))
        if op.params["counted"]:
            emitter.count_step()
        code.on_iteration()
    return carry.read()


@rule("cond")
def _cond(emitter: Emitter, op: Op, which: Array, *operands: Array) -> list[Array]:
    """A result that some branch edits or passes through stays in its operand's buffer."""
    sources, variables = _sources(emitter, op), op.inputs[1:]
    operands = _detached(emitter, variables, operands, sources.values())
    arrays = dict(zip(variables, operands, strict=True))

    def buffer_for(output: Var) -> Buffer:
        if emitter.code.is_small(output.shape):  # LLVM may do anything with an unset register
            return emitter.copy(emitter.zeros(output), output)
        if (source := sources.get(output)) is None:
            return emitter.buffer(output)
        others = [array for variable, array in arrays.items() if variable is not source]
        buffer = emitter.writable(arrays[source], output, others)
        if buffer.varying == (source in emitter.varying):
            arrays[source] = Array.stored(emitter.code, source.shape, buffer)
        return buffer

    buffers = list(map(buffer_for, op.outputs))
    for number, branch in enumerate(op.graphs.values()):
        taken = _active(emitter, which.at().equals(number))
        mask = taken if taken.varying else None
        with emitter.code.when(taken.any()), emitter.frame(lent=buffers, mask=mask):
            results = emitter.run(branch, [arrays[variable] for variable in variables])
            _store(emitter, zip(buffers, op.outputs, results, strict=True))
    return _arrays(emitter, op.outputs, buffers)


def _sources(emitter: Emitter, op: Op) -> dict[Var, Var]:
    """Pair the large results of a `cond` with operands that they are edits of, one to one."""
    sources: dict[Var, Var] = {}
    for result, operand in edits(op):
        if not emitter.code.is_small(result.shape) and operand not in sources.values():
            sources.setdefault(result, operand)
    return sources

"""Which values differ between lanes. The others stay scalars, and are computed once for all."""

from collections.abc import Iterable, Sequence

from jaxbandits.kernel.graph import CONTROL, Graph, Op, Var


def varying_variables(graph: Graph, inputs: Iterable[Var]) -> set[Var]:
    """Find the variables, of nested graphs too, that may differ if these `inputs` do."""
    varying, count = set(inputs), -1
    while count != len(varying):  # a loop's result may make its next iteration's inputs vary
        count = len(varying)
        _spread(graph, varying)
    return varying


def _spread(graph: Graph, varying: set[Var]) -> None:
    for op in graph.ops:
        if op.name in CONTROL:
            _spread_through_control(op, varying)
        elif not varying.isdisjoint(op.inputs):
            varying.update(op.outputs)


def _spread_through_control(op: Op, varying: set[Var]) -> None:
    def flow(sources: Sequence[Var], targets: Sequence[Var]) -> None:
        varying.update(to for source, to in zip(sources, targets, strict=True) if source in varying)

    def enter(graph: Graph, arguments: Sequence[Var]) -> None:
        flow(arguments, graph.inputs)
        _spread(graph, varying)

    if op.name == "scan":
        body, first, count = op.graphs["jaxpr"], op.params["num_consts"], op.params["num_carry"]
        carry = body.inputs[first : first + count]
        enter(body, op.inputs)
        flow(body.outputs[:count], carry)
        flow(carry + body.outputs[count:], op.outputs)
    elif op.name == "while":
        test, body = op.graphs["cond_jaxpr"], op.graphs["body_jaxpr"]
        first, carry = op.params["cond_nconsts"], body.inputs[op.params["body_nconsts"] :]
        enter(body, op.inputs[first:])
        enter(test, op.inputs[:first] + carry)
        flow(body.outputs, carry)
        flow(test.outputs * len(carry), carry)  # lanes that stop at different times come to differ
        flow(carry, op.outputs)
    else:
        for branch in op.graphs.values():
            enter(branch, op.inputs[1:])
            flow(branch.outputs, op.outputs)
        flow(op.inputs[:1] * len(op.outputs), op.outputs)

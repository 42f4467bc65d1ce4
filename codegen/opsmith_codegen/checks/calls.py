"""A formula can inline only other formulas, and not, by any route, itself."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

from opsmith_codegen.problems import Problem, suggestion
from opsmith_codegen.spec.declarations import Declaration

MAX_DEPTH = 16


def callees_first(
    declarations: Sequence[Declaration],
    sound: set[Declaration],
    problems: list[Problem],
    all_were_read: bool,
) -> Iterator[Declaration]:
    """Each op that is `sound`, as are all that it calls. The caller may take ops out meanwhile."""
    graph: dict[Declaration, dict[Declaration, Problem]] = {}
    for caller in (declaration for declaration in declarations if declaration in sound):
        graph[caller] = {}
        for name, snippet, node in (c for kernel in caller.kernels for c in caller.calls(kernel)):
            callee = caller.library.get(name)
            if message := _refusal(
                caller, name, callee, in_backward=snippet in caller.backward.values()
            ):
                # An op that could not be read has its own problem.
                problems += [snippet.problem(message, node)] * (all_were_read or callee is not None)
                sound.discard(caller)
            elif callee:
                graph[caller].setdefault(callee, snippet.problem("", node))
    depths: dict[Declaration, int] = {}
    for caller in _ordered(graph, sound, problems):
        callees = graph.get(caller, {})
        depths[caller] = 1 + max((depths[callee] for callee in callees), default=0)
        if not sound.issuperset(callees):
            sound.discard(caller)
        elif depths[caller] > MAX_DEPTH:
            sound.discard(caller)
            at = next(iter(callees.values())).at
            problems.append(Problem(at, f"ops inline each other over {MAX_DEPTH} deep"))
        elif caller in sound:
            yield caller


def _refusal(
    caller: Declaration, name: str, callee: Declaration | None, *, in_backward: bool
) -> str:
    if callee is None:
        return f"there is no op {name!r}{suggestion(name, caller.library)}"
    if not callee.has_formula:
        return f"{name} has no formula, so only a body can call it"
    derives = (
        caller.op.backward is not False and not caller.op.inputs.keys() <= caller.backward.keys()
    )
    if callee.backward and derives and not in_backward:
        return f"{name} has its own `backward`, so an op that inlines it needs one for each input"
    return ""


def _ordered(
    graph: dict[Declaration, dict[Declaration, Problem]],
    sound: set[Declaration],
    problems: list[Problem],
) -> list[Declaration]:
    while True:
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            route = " -> ".join(declaration.op.name for declaration in cycle)
            problems.append(Problem(graph[cycle[0]].pop(cycle[1]).at, f"a cycle of calls: {route}"))
            sound.difference_update(cycle)

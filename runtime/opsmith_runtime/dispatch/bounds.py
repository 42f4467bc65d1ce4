"""`boundary: raise`: a call's subscripts are checked before anything is written."""

from collections.abc import Callable, Mapping
from typing import Any

from opsmith_runtime.backends.protocol import Function
from opsmith_runtime.dispatch.tasks import Task
from opsmith_runtime.errors import ShapeError
from opsmith_runtime.formula import faults, host
from opsmith_runtime.formula.graph import Node, Program, walk

# From a program with one output to its `run` and its `pack`.
Planner = Callable[[Program], tuple[Function, Function]]


def guarded(
    task: Task, attrs: Mapping[str, Any], planner: Planner, run: Function, pack: Function
) -> tuple[Function, Function]:
    """A plan's `run` and `pack`, with any check that its sizes do not settle."""
    program, extents = task.program, task.extents
    pairs = zip(program.outputs, program.subscripts or (), strict=False)
    trusted = program.trusted
    roots = tuple(n for n, own in pairs if n not in trusted and 0 not in extents.shape(own))
    if not faults.checks(roots):
        return run, pack

    def value(param: Node, attrs: Mapping[str, Any] = attrs) -> Any:
        return host.param_values(Program(program.graph, (), (param,)), attrs, extents.of)[0]

    def is_late(param: Node) -> bool:
        """Whether it uses an attr that may change while the plan stays."""
        names = [node.value for node in walk([param.value]) if node.op == "attr"]
        return any(isinstance(name, str) and name in task.late for name in names)

    doubtful = faults.doubtful(roots, extents.of, lambda p: None if is_late(p) else value(p))
    if not doubtful:
        return run, pack
    asking = faults.any_fault(program, roots, doubtful)
    ask, pack_asking = planner(asking)
    # If no data and no late attr decide it, the first answer holds for good.
    is_fixed = not any(
        node.op in ("load", "fetch") or (node.op == "param" and is_late(node))
        for node in asking.nodes()
    )
    is_settled = False

    def answer(question: Program, attrs: Mapping[str, Any], operands: Any) -> Any:
        run, pack = planner(question)
        return task.backend.to_host(run(pack(attrs), None, *operands)).item()

    def checked(params: Any, out: Any, *operands: Any) -> Any:
        nonlocal is_settled
        own, of_asking, attrs = params
        if not is_settled and task.backend.to_host(ask(of_asking, None, *operands)):
            for check in doubtful:
                if answer(faults.any_fault(program, roots, (check,)), attrs, operands):
                    index = answer(faults.greatest_fault(program, roots, check), attrs, operands)
                    end = check.args[1]
                    size = end.value if end.op == "const" else value(end, attrs)
                    raise ShapeError(f"the index {index} is out of range for a size of {size}")
        is_settled = is_fixed
        return run(own, out, *operands)

    return checked, lambda attrs: (pack(attrs), pack_asking(attrs), attrs)

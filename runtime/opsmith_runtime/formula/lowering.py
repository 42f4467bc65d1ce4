"""Rewrites a program in the primitives that a target can spell."""

from functools import lru_cache

from opsmith_runtime.dtypes import KIND
from opsmith_runtime.formula.graph import Graph, Node, Program
from opsmith_runtime.formula.primitives import PRIMITIVES, TargetName
from opsmith_runtime.formula.reductions import REDUCTIONS
from opsmith_runtime.formula.terms import Algebra, Term
from opsmith_runtime.formula.tracing import expand


def operand_kind(node: Node) -> str:
    """The kind that chooses among the spellings of a primitive's node."""
    return KIND[node.args[-1].dtype]


@lru_cache(maxsize=4096)
def lower(program: Program, target: TargetName) -> Program:
    """The same program, with each primitive that the target cannot spell put as its definition."""
    graph = program.graph
    rebuilt: dict[Node, Node] = {}

    def rebuild(roots: Program) -> tuple[Node, ...]:
        for node in roots.nodes():
            if node not in rebuilt:
                args = [rebuilt[arg] for arg in node.args]
                same = graph.node(node.op, node.dtype, *args, value=node.value) if args else node
                rebuilt[node] = spelled(same)
                rebuilt[rebuilt[node]] = rebuilt[node]
        return tuple(rebuilt[node] for node in roots.outputs)

    def spelled(node: Node) -> Node:
        primitive = PRIMITIVES.get(node.op)
        if primitive is None or primitive.spelling(target, operand_kind(node)):
            return node
        definition = primitive.spelling("definition", operand_kind(node))
        if definition is None:
            return node
        algebra = Algebra(graph, node.args[-1].dtype, expand)
        terms = [Term(arg, arg.dtype) for arg in node.args]
        defined = algebra.coerce(algebra.define(primitive, definition, terms), node.dtype)
        return rebuild(program._replace(outputs=(defined,)))[0]

    return program._replace(outputs=rebuild(program))


@lru_cache(maxsize=4096)
def param_order(program: Program, target: TargetName) -> list[int]:
    """For each param of the lowered program, its place among those of the program."""
    return list(map(program.params().index, lower(program, target).params()))


@lru_cache(maxsize=4096)
def single(op: str, dtype: str, operands: tuple[str, ...], target: TargetName) -> Program:
    """The program of one primitive, whose operands are its inputs."""
    graph = Graph()
    inputs = [graph.node("input", each, value=slot) for slot, each in enumerate(operands)]
    return lower(Program(graph, operands, (graph.node(op, dtype, *inputs),)), target)


def step_program(reduction: str, dtype: str, target: TargetName) -> Program:
    """The program that takes a reduction's value so far and one more, and gives the next."""
    is_flushed = reduction == "prod" and KIND[dtype] == "f"
    step = "_flushed_product" if is_flushed else REDUCTIONS[reduction].step
    return single(step, dtype, (dtype, dtype), target)


@lru_cache(maxsize=4096)
def is_complex(program: Program) -> bool:
    """Whether only the plain form can run it."""
    used = [*program.inputs, *(node.dtype for node in program.nodes())]
    return any(KIND[dtype] == "c" for dtype in used)


@lru_cache(maxsize=4096)
def has_loop(program: Program) -> bool:
    """Whether it must be indexed, even if it is elementwise, since only a nest runs a loop."""
    return any(node.op == "loop" for node in program.nodes())


@lru_cache(maxsize=32)
def identity(dtype: str) -> Program:
    """The program of a copy."""
    graph = Graph()
    return Program(graph, (dtype,), (graph.node("input", dtype, value=0),))

"""A complex program as arithmetic on real and imaginary parts, which can be compiled."""

from functools import lru_cache

from opsmith_runtime.dtypes import REAL_PART
from opsmith_runtime.formula.complex_functions import COMPLEX_PARTS
from opsmith_runtime.formula.frames import Frame, term_of
from opsmith_runtime.formula.graph import HOST, Graph, Node, Program
from opsmith_runtime.formula.terms import Algebra, Term
from opsmith_runtime.formula.tracing import expand, trace

# A real value, or the two parts of a complex one.
Parts = tuple[Node, ...]


@lru_cache(maxsize=4096)
def in_parts(program: Program) -> Program | None:
    """Only its operands are still complex. None if it uses what has no such form."""
    graph, made = program.graph, dict[Node, Parts]()
    for node in program.nodes():
        if (parts := _parts(graph, node, [made[arg] for arg in node.args])) is None:
            return None
        made[node] = parts
    outputs = tuple(
        graph.node("_complex", node.dtype, *made[node])
        if node.dtype in REAL_PART
        else made[node][0]
        for node in program.outputs
    )
    return program._replace(outputs=outputs)


def _parts(graph: Graph, node: Node, args: list[Parts]) -> Parts | None:
    part, firsts = REAL_PART.get(node.dtype), [each[0] for each in args]
    is_real = all(len(each) == 1 for each in args)
    if is_real and (part is None or node.op in ("input", "load", "fetch")):
        same = graph.node(node.op, node.dtype, *firsts, value=node.value) if args else node
        return (
            (same,)
            if part is None
            else tuple(graph.node(op, part, same) for op in ("real", "imag"))
        )
    if node.op in COMPLEX_PARTS:
        dtype = firsts[0].dtype
        scope = dict(zip("abcd", (Term(n, dtype) for each in args for n in each), strict=False))
        outputs = dict.fromkeys(["re", "im"][: 1 + bool(part)], ())
        algebra = Algebra(graph, dtype, expand)
        values = trace(algebra, COMPLEX_PARTS[node.op], scope, outputs, Frame(checked=False))
        return tuple(term_of(value).node for value in values)
    if node.op == "cast" and part is None:
        tests = [graph.node("cast", "bool", each) for each in args[0]]
        return (graph.node("bitwise_or", "bool", *tests),)
    if part is None:
        return None
    if node.op == "cast":
        both = [*args[0], graph.node("const", part, value=0.0)][:2]
        return tuple(n if n.dtype == part else graph.node("cast", part, n) for n in both)
    if node.op == "const":
        return tuple(graph.node("const", part, value=v) for v in (node.value.real, node.value.imag))
    if node.op == "param":
        hosts = (graph.node(op, HOST, node.value, value="complex128") for op in ("real", "imag"))
        return tuple(graph.node("param", part, value=each) for each in hosts)
    if node.op == "where":
        return tuple(
            graph.node("where", part, firsts[0], *pair) for pair in zip(*args[1:], strict=True)
        )
    if node.op == "sum":
        return tuple(graph.node("sum", part, each, value=node.value) for each in args[0])
    return None

"""A complex program as arithmetic on real and imaginary parts, which can be compiled."""

from functools import lru_cache

from opsmith_runtime.dtypes import REAL_PART
from opsmith_runtime.formula.complex_functions import COMPLEX_FUNCTIONS, TEXTBOOK
from opsmith_runtime.formula.graph import HOST, Graph, Node, Program, walk
from opsmith_runtime.formula.reals import Real, apply, branch

# A real value, or the two parts of a complex one.
Parts = tuple[Node, ...]


@lru_cache(maxsize=4096)
def in_parts(program: Program) -> Program | None:
    """Only its operands are still complex. None if it uses what has no such form."""
    graph, made, inner = program.graph, dict[Node, Parts](), _inner_terms(program)
    for node in program.nodes():
        if (parts := _parts(graph, node, [made[arg] for arg in node.args])) is None:
            return None
        made[node] = parts
        if _is_term(node) and node not in inner:
            made[node] = _with_second_route(graph, node, inner, made)
    outputs = tuple(
        graph.node("_complex", node.dtype, *made[node])
        if node.dtype in REAL_PART
        else made[node][0]
        for node in program.outputs
    )
    return program._replace(outputs=outputs)


def _is_term(node: Node) -> bool:
    return node.op in TEXTBOOK and node.dtype in REAL_PART


def _inner_terms(program: Program) -> set[Node]:
    """Those that only go into a larger polynomial, or into a sum, which overflows as a real one."""
    others = (node for node in program.nodes() if not _is_term(node) and node.op != "sum")
    used = {*program.outputs, *(arg for node in others for arg in node.args)}
    return set(filter(_is_term, program.nodes())) - used


def _with_second_route(
    graph: Graph, root: Node, inner: set[Node], made: dict[Node, Parts]
) -> Parts:
    """A polynomial that is computed again, with care, wherever its value is not finite."""
    nodes = walk([root], lambda node: node.args if node is root or node in inner else ())
    terms = [node for node in nodes if node is root or node in inner]
    leaves = [node for node in nodes if node is not root and node not in inner]
    if all(TEXTBOOK[node.op] is COMPLEX_FUNCTIONS[node.op] for node in terms):
        return made[root]

    def with_care(*parts: Real) -> tuple[Real, ...]:
        values = {leaf: parts[2 * at : 2 * at + 2] for at, leaf in enumerate(leaves)}
        for node in terms:
            values[node] = COMPLEX_FUNCTIONS[node.op](*(x for a in node.args for x in values[a]))
        return values[root]

    re, im = (Real(graph, part) for part in made[root])
    operands = [Real(graph, part) for leaf in leaves for part in made[leaf]]
    results = branch(~apply("isfinite", re + im), with_care, operands, (re, im))
    return tuple(each.node for each in results)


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
    if function := TEXTBOOK.get(node.op) or COMPLEX_FUNCTIONS.get(node.op):
        operands = (Real(graph, each) for parts in args for each in parts)
        return tuple(each.node for each in function(*operands))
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

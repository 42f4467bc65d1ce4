"""A formula's text as a Python syntax tree, checked to use only what the language has."""

import ast
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from math import inf, nan, pi

from opsmith_runtime.formula.primitives import PRIMITIVES
from opsmith_runtime.formula.reductions import REDUCTIONS

CONSTANTS = {"pi": pi, "inf": inf, "nan": nan}

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "pow",
    ast.LShift: "bitwise_left_shift",
    ast.RShift: "bitwise_right_shift",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.Invert: "bitwise_invert",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Not: "logical_not",
    ast.And: "logical_and",
    ast.Or: "logical_or",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}

REDUCERS = (*REDUCTIONS, "mean", "logsumexp", "safe_sum", "safe_mean")

# The number of arguments of each function that a spec can call.
FUNCTIONS = {
    "astype": 2,
    "count": 0,
    "isdtype": 2,
    "safe_scale": 2,
    **dict.fromkeys(REDUCERS, 1),
    **{name: len(p.params.split()) for name, p in PRIMITIVES.items() if not name.startswith("_")},
}

MAX_DEPTH = 200

_STRUCTURE = (
    *(ast.Module, ast.Assign, ast.AugAssign, ast.Expr, ast.If, ast.IfExp, ast.Call, ast.Name),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Constant, ast.Is, ast.IsNot),
    *(ast.Subscript, ast.Tuple, ast.keyword, ast.Load, ast.Store, ast.For, ast.Break),
)


class FormulaError(Exception):
    """A mistake in a formula. `line` counts from 1 and `column` from 0, in UTF-8 bytes."""

    def __init__(
        self, message: str, at: ast.AST | None, word: str = "", known: Collection[str] = ()
    ) -> None:
        super().__init__(message)
        self.line: int = getattr(at, "lineno", 1)
        self.column: int = getattr(at, "col_offset", 0)
        self.word, self.known = word, known
        # The input in whose `backward` it lies, if not in the formula itself.
        self.backward: str | None = None


@lru_cache(maxsize=1024)
def parse(source: str) -> Sequence[ast.stmt]:
    return ast.parse(source).body


def mistakes(statements: Sequence[ast.stmt], parameters: Collection[str]) -> Iterator[FormulaError]:
    """Foreign syntax and unknown names, also in branches that few calls take."""
    tree = ast.Module(list(statements), [])
    stored = [n for n in ast.walk(tree) if isinstance(getattr(n, "ctx", None), ast.Store)]
    targets = [node.value if isinstance(node, ast.Subscript) else node for node in stored]
    assigned = {node.id for node in targets if isinstance(node, ast.Name)}
    indices = {
        name.id
        for node in ast.walk(tree)
        if isinstance(node, ast.Subscript)
        for name in subscripts(node)
        if isinstance(name, ast.Name)
    }
    slices = [node.slice for node in ast.walk(tree) if isinstance(node, ast.Subscript)]
    in_subscripts = set(walked(slices))
    values = {*parameters, *assigned, *indices, *CONSTANTS}
    pending: list[tuple[ast.AST, ast.AST, int]] = [(tree, tree, 0)]
    while pending:
        node, place, depth = pending.pop()
        place = node if hasattr(node, "lineno") else place
        if depth > MAX_DEPTH:
            yield FormulaError(f"nested over {MAX_DEPTH} deep; name some of its parts", place)
            return
        if not isinstance(node, _STRUCTURE) and type(node) not in OPERATORS:
            yield FormulaError(f"a formula cannot use this syntax ({type(node).__name__})", place)
            continue
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.For):
            if node.orelse or not isinstance(node.target, ast.Name):
                yield FormulaError("a loop is `for name in ...:`, without `else`", node)
            if (count := loop_count(node)) is not None:
                children[children.index(node.iter)] = count
        if isinstance(node, ast.Call):
            yield from filter(None, [_call_mistake(node)])
            children.remove(node.func)
        elif isinstance(node, ast.Name) and node.id not in values:
            message = f"unknown name {node.id!r}"
            if node in in_subscripts:
                message += ", or an index with no range: one must stand alone in some subscript"
            yield FormulaError(message, node, node.id, set(values))
            values.add(node.id)
        pending.extend((child, place, depth + 1) for child in reversed(children))


def walked(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return ast.walk(ast.Module(list(roots), []))  # type: ignore[arg-type]


def loop_count(loop: ast.For) -> ast.expr | None:
    """The `n` of `for _ in range(n)`."""
    match loop.iter:
        case ast.Call(func=ast.Name(id="range"), args=[count], keywords=[]):
            return count
    return None


def subscripts(node: ast.Subscript) -> list[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def called_op(node: ast.AST) -> str | None:
    """The name in a call of `ops.name`."""
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Name(id="ops"), attr=name)):
            return name
    return None


def _call_mistake(call: ast.Call) -> FormulaError | None:
    if called_op(call):
        return None
    name = ast.unparse(call.func)
    if name == "range":
        return FormulaError("range takes one argument, and only in `for _ in range(n)`", call)
    if name not in FUNCTIONS:
        return FormulaError(f"unknown function {name!r}", call, name.split(".")[-1], FUNCTIONS)
    is_extreme = name in ("max", "min")
    keywords = [each for each in call.keywords if not (is_extreme and each.arg == "initial")]
    if is_extreme and len(call.args) == 2:
        return FormulaError(f"{name} reduces; for two values, use {name}imum", call)
    if keywords or len(call.args) != FUNCTIONS[name]:
        where = "; `reduce` or the indices say over what" * (name in REDUCERS)
        return FormulaError(f"{name} takes {FUNCTIONS[name]} argument(s), by position{where}", call)
    return None

"""A program's nodes as vector instructions."""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib import import_module

from opsmith_runtime.backends.cpu.llvm.functions import Function
from opsmith_runtime.backends.cpu.llvm.target import target
from opsmith_runtime.backends.cpu.llvm.values import Value, intrinsic, libm, where
from opsmith_runtime.backends.cpu.vector import exponential, halves
from opsmith_runtime.dtypes import HALVES, itemsize
from opsmith_runtime.formula.graph import Node, walk
from opsmith_runtime.formula.lowering import lower, operand_kind
from opsmith_runtime.formula.primitives import PRIMITIVES
from opsmith_runtime.formula.second_routes import eager_args

# Several registers at a time keep the processor busy while one waits on a long instruction.
_REGISTERS = 4

# Nanoseconds for four bytes, roughly. They only decide how work is divided among threads.
_COSTS = {"operator": 0.02, "basic": 0.02, "llvm": 0.04, "libm": 8.0, "power": 1.5}
_POLYNOMIAL_COST = 0.3
BYTE_NS = 0.015
# The least work that repays handing it to another thread.
CHUNK_NS = 4000


def stored(dtype: str) -> str:
    """The dtype of a value's bits: half floats are held as integers."""
    return "uint16" if dtype in HALVES else dtype


def lanes_for(nodes: Iterable[Node]) -> int:
    widest = max(itemsize(node.dtype) for node in nodes)
    return min(64, _REGISTERS * target().register_bytes // widest)


def element_ns(nodes: Iterable[Node]) -> float:
    """About how long it takes to load and compute some nodes for one element."""
    return sum(
        _COSTS.get(_spelling(node)[0], _POLYNOMIAL_COST) * itemsize(node.args[-1].dtype) / 4
        if node.op in PRIMITIVES
        else BYTE_NS * itemsize(node.dtype) * (node.op == "input")
        for node in nodes
    )


def is_costly(node: Node) -> bool:
    """Whether to load it again is much quicker than to compute it again."""
    return node.op in PRIMITIVES and element_ns([node]) >= _POLYNOMIAL_COST


def evaluate(
    f: Function,
    nodes: Iterable[Node],
    values: dict[Node, Value],
    lanes: int,
    load: Callable[[Node], Value],
) -> None:
    """Add to `values` those of some nodes, and of all that they need.

    `load` gives an input, and a param or a reduction that is not there already.
    """

    def inside(node: Node) -> Sequence[Node]:
        return () if node in values or node.reduces else eager_args(node)

    def rare_value(node: Node) -> Value:
        inner = dict(values)
        evaluate(f, [node], inner, lanes, load)
        return inner[node]

    for node in walk(nodes, inside):
        if node in values:
            continue
        if node.op in ("input", "param") or node.reduces:
            values[node] = load(node)
        elif node.op == "_second_route":
            is_rare, usual = (values[arg] for arg in eager_args(node))
            values[node] = on_demand(is_rare, partial(rare_value, node.args[1]), usual)
        else:
            values[node] = compute(f, node, [values[arg] for arg in node.args], lanes)


def on_demand(is_rare: Value, rare: Callable[[], Value], usual: Value) -> Value:
    """A choice whose first branch is computed only if some lane takes it."""
    result = usual.f.variable(usual)
    with usual.f.when(is_rare.any(), rarely=True):
        result.set(where(is_rare, rare(), usual))
    return result.get()


def compute(f: Function, node: Node, args: list[Value], lanes: int) -> Value:
    """A constant, a cast, a branch or a primitive."""
    if node.op == "const":
        return f.const(node.value, node.dtype, lanes)
    if node.op == "branch":
        return on_demand(args[0], partial(_called, f, node, args[2:], lanes), args[1])
    if node.op == "exp" and _is_never_positive(node.args[0]):
        return exponential.exp_nonpositive(*args)
    if node.op != "cast":
        return _function(*_spelling(node))(*args)
    if node.dtype in HALVES:
        return halves.narrow(args[0], node.dtype)
    source = node.args[0].dtype
    return (halves.widen(args[0], source) if source in HALVES else args[0]).to(node.dtype)


def _called(f: Function, branch: Node, operands: list[Value], lanes: int) -> Value:
    """The result of a branch's subprogram."""
    outputs, values = lower(branch.value.program, "vector").outputs, dict[Node, Value]()
    evaluate(f, outputs, values, lanes, lambda node: operands[node.value])
    return values[outputs[0]]


def _is_never_positive(node: Node) -> bool:
    """Whether it is a value less the greatest in its row."""
    if node.op == "where" and node.args[1].op == "const" and node.args[1].value == 0:  # A `gap`.
        return _is_never_positive(node.args[2])
    return node.op == "subtract" and node.args[1].op == "max" and node.args[1].args == node.args[:1]


def _spelling(node: Node) -> list[str]:
    return str(PRIMITIVES[node.op].spelling("vector", operand_kind(node))).split(".")


def _function(home: str, name: str) -> Callable[..., Value]:
    if home in ("llvm", "libm"):
        return partial(intrinsic if home == "llvm" else libm, name)
    module = operator if home == "operator" else import_module(f"{__package__}.vector.{home}")
    return getattr(module, name)  # type: ignore[no-any-return]

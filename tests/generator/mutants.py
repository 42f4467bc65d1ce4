"""Small changes to the standard library's formulas, and whether each changes the function.

That is decided here by NumPy alone, on inputs that share nothing with the generated tests' own.
"""

import ast
import copy
import itertools
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from opsmith_runtime import OpError, dtypes, signatures
from opsmith_runtime.schema import REQUIRED

OPERATORS = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Div,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mod,
    ast.Mod: ast.FloorDiv,
    ast.Pow: ast.Mult,
    ast.LShift: ast.RShift,
    ast.RShift: ast.LShift,
    ast.BitAnd: ast.BitOr,
    ast.BitOr: ast.BitAnd,
    ast.BitXor: ast.BitOr,
    ast.And: ast.Or,
    ast.Or: ast.And,
    ast.USub: ast.UAdd,
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
}
# Each function becomes the next of its kind.
KINDS = """
sum mean; max min; any all; maximum minimum; exp expm1; log log1p log2 log10; sqrt rsqrt;
sin cos tan; asin acos atan; sinh cosh tanh; asinh atanh acosh; floor trunc ceil round;
isnan isinf isfinite; sigmoid ndtr; erf erfc; abs positive negative; hypot logaddexp;
logical_and logical_or logical_xor
"""
FUNCTIONS = {
    name: following
    for names in map(str.split, KINDS.split(";"))
    for name, following in zip(names, [*names[1:], names[0]], strict=True)
}


class Mutant(NamedTuple):
    op: str
    kind: str
    change: str
    formula: str


def mutants(op, formula, attrs) -> Iterator[Mutant]:
    """`attrs` has the default, or None, of each attr that is a number."""
    tree = ast.parse(formula)
    for position, node in enumerate(ast.walk(tree)):
        for kind, fields in _changes(node, attrs):
            changed = copy.deepcopy(tree)
            twin = next(itertools.islice(ast.walk(changed), position, None))
            vars(twin).update(fields)
            change = f"line {node.lineno}: {ast.unparse(node)} -> {ast.unparse(twin)}"
            yield Mutant(op, kind, change, ast.unparse(changed))


def _changes(node, attrs):
    """A name is unparsed as it stands, so it can hold an expression."""
    match node:
        case ast.BinOp() | ast.BoolOp() | ast.UnaryOp() | ast.AugAssign():
            if type(node.op) in OPERATORS:
                yield "operator", {"op": OPERATORS[type(node.op)]()}
        case ast.Compare(ops=[op]) if type(op) in OPERATORS:
            yield "operator", {"ops": [OPERATORS[type(op)]()]}
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            yield "constant", {"value": value + 1 if isinstance(value, int) else value * 1.1 or 0.1}
        case ast.Call(func=ast.Name(id=name)) if name in FUNCTIONS:
            yield "function", {"func": ast.Name(FUNCTIONS[name])}
        case ast.Subscript(ctx=ast.Load()):
            *leading, last = getattr(node.slice, "elts", [node.slice])
            for other in (ast.Constant(0), ast.Name(f"{ast.unparse(last)} // 2")):
                yield "index", {"slice": ast.Tuple([*leading, other]) if leading else other}
            if leading:
                yield "index", {"slice": ast.Tuple([last, *leading])}
        case ast.Name(id=name, ctx=ast.Load()) if name in attrs:
            yield "attr", {"id": f"(2 * {name})" if attrs[name] is None else f"({attrs[name]})"}
            yield "attr", {"id": f"({name} * {name})"}


SPECIAL = [0.0, -0.0, 1.0, -1.0, np.nan, np.inf, -np.inf, 1e30, -1e30, 1e-30, 1e6, -1e6]
CALLS = 150


def dense_calls(schema, dtype, seed=0):
    """Inputs of many sizes, scales and offsets, with ties and special values, and random attrs."""
    random = np.random.default_rng(seed)
    cores = signatures.of(schema).inputs
    names = sorted({name for core in cores for size in core for name in signatures.names_in(size)})
    for _ in range(CALLS):
        sizes = {name: int(random.integers(2, 8)) for name in names}
        batch = (40,) if any(cores) else (40, 6)
        inputs = [
            None
            if spec.optional and random.random() < 0.3
            else _values(
                random, spec, (*batch, *(signatures.value_of(s, sizes) for s in core)), dtype
            )
            for spec, core in zip(schema.inputs, cores, strict=True)
        ]
        yield inputs, {spec.name: _attr(random, spec) for spec in schema.attrs}


def _values(random, spec, shape, dtype):
    dtype = dtype if spec.dtypes is None else spec.dtypes[0]
    if dtypes.KIND[dtype] != "f":
        low, high = (0, 1) if dtype == "bool" else spec.domain or (-100, 100)
        return random.integers(np.ceil(low), np.floor(high) + 1, shape).astype(dtype)
    values = random.normal(size=shape) * random.choice([0.01, 1, 1, 3, 30])
    values = np.round(2 * values) / 2 if random.random() < 0.3 else values
    values += random.choice([0, 0, 0, 0, 1e3, -1e6])
    special = random.random(shape) < random.choice([0, 0.05, 0.3])
    return np.where(special, random.choice(SPECIAL, shape), values).astype(dtype)


def _attr(random, spec):
    if spec.default is not REQUIRED and random.random() < 0.25:
        return spec.default
    if spec.choices:
        return spec.choices[random.integers(len(spec.choices))]
    low, high = (-3 if spec.min is None else spec.min), (4 if spec.max is None else spec.max)
    return {
        "bool": random.random() < 0.5,
        "int": int(random.integers(low, high + 1)),
        "float": random.uniform(low, high),
        "float_array": random.normal(size=random.integers(4)).tolist(),
        "dtype": "float64",
        "axis": -1,
        "axes": -1,
    }[spec.types[0]]


def outcome(function, inputs, attrs):
    """The results, or None for a refusal."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = function(*inputs, **attrs)
    except OpError:
        return None
    return list(result) if isinstance(result, tuple) else [result]


def differ(found, true):
    """By more than a millionth, which is far more than another order of rounding makes."""
    if found is None or true is None:
        return true is not None
    with np.errstate(all="ignore"):
        return any(
            a.shape != b.shape or not np.allclose(a, b, rtol=1e-6, atol=1e-9, equal_nan=True)
            for a, b in zip(found, true, strict=True)
        )

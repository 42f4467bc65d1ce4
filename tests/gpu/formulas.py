"""Formulas with many outputs, so that one compile covers many primitives."""

from collections import namedtuple

from opsmith_runtime import dtypes
from opsmith_runtime.dispatch.op import Op
from opsmith_runtime.formula.primitives import PRIMITIVES
from opsmith_runtime.formula.programs import specialise
from opsmith_runtime.formula.syntax import FormulaError
from opsmith_runtime.formula.variants import Operand, Result, Variant
from opsmith_runtime.schema import Attr, Formula, Input, Kernel, Output, Schema

REAL = [name for name in dtypes.GROUPS["all"] if name not in dtypes.COMPLEX]


def _formula(expressions):
    return Formula("\n".join(f"out{at} = {text}" for at, text in enumerate(expressions)))


def program_of(expressions, dtype, inputs="xyz"):
    operands = tuple(Operand(name, dtype) for name in inputs)
    outputs = tuple(Result(f"out{at}") for at in range(len(expressions)))
    return specialise(_formula(expressions), Variant(dtype, operands, (), outputs))


def op_of(expressions, inputs="xyz", attrs=()):
    """A function of the inputs, the `scalar` attrs and `out`, with an output an expression."""
    names = [f"out{at}" for at in range(len(expressions))]
    kernel = Kernel("gpu", "any", tuple(REAL), "", is_formula=True, inline=_formula(expressions))
    schema = Schema(
        "probe",
        tuple(map(Input, inputs)),
        tuple(Attr(name, ("scalar",)) for name in attrs),
        tuple(map(Output, names)),
        (kernel,),
    )
    return Op(schema, namedtuple("Result", names) if len(names) > 1 else None).call


def primitive_calls(dtype):
    """For each primitive that takes the dtype, a call of it on some of x, y and z."""
    calls = {}
    for name, primitive in PRIMITIVES.items():
        call = f"{name}({', '.join('xyz'[: len(primitive.params.split())])})"
        try:
            program_of([call], dtype)
        except FormulaError:
            continue
        if not name.startswith("_"):
            calls[name] = call
    return calls


def conversions():
    return {dtype: f"astype(x, '{dtype}')" for dtype in REAL}

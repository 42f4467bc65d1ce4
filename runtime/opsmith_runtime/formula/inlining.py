"""Binds the arguments of `ops.name(...)`, so that the op's formula can run in its caller's."""

import ast
from collections.abc import Callable
from typing import Any, NamedTuple

from opsmith_runtime import dtypes, signatures
from opsmith_runtime.dtypes import KIND
from opsmith_runtime.formula.frames import (
    Axes,
    Binding,
    Frame,
    Indexed,
    Numbers,
    Outputs,
    term_of,
    with_term,
)
from opsmith_runtime.formula.graph import HOST
from opsmith_runtime.formula.syntax import called_op
from opsmith_runtime.formula.terms import Algebra, Term, TermError, register
from opsmith_runtime.schema import REQUIRED, Attr, Schema

# The kinds of number that an attr of each type takes.
_KINDS = {"bool": "b", "int": "i", "axis": "i", "float": "if", "scalar": "bifc"}


class Entry(NamedTuple):
    """What to trace, and `finish`, which gives the results their declared dtypes."""

    source: str
    scope: dict[str, Binding]
    outputs: Outputs
    frame: Frame
    algebra: Algebra
    finish: Callable[[list[Term | Indexed]], list[Term | Indexed]]


def enter(
    algebra: Algebra, caller: Frame, call: ast.Call, evaluate: Callable[[ast.expr], Binding]
) -> Entry:
    schema, source = caller.callees[str(called_op(call))]
    written = _written(schema, call)
    scope: dict[str, Binding] = {}
    for spec in schema.inputs:
        scope[spec.name] = evaluate(written[spec.name]) if spec.name in written else None
        if not isinstance(scope[spec.name], Term | Indexed) and not (
            spec.optional and scope[spec.name] is None
        ):
            raise TermError(f"ops.{schema.name} needs an array for {spec.name}")
    for attr in schema.attrs:
        if attr.name == schema.reduce:
            scope[attr.name] = _axes(schema, attr, written.get(attr.name), caller, evaluate)
        elif attr.in_formulas:
            value = (
                evaluate(written[attr.name]) if attr.name in written else _default(algebra, attr)
            )
            scope[attr.name] = _setting(algebra, schema, attr, value)
    if schema.reduce is not None and schema.reduce not in scope and schema.reduce != caller.reduce:
        raise TermError(f"ops.{schema.name} has `reduce: {schema.reduce}`, and this op does not")
    if schema.align in written:
        raise TermError(f"an inlined op cannot take {schema.align}; its inputs are aligned already")

    inner = _promote(algebra, schema, scope)
    sizes, outputs = _sizes(schema, scope)
    over = None if schema.reduce is None else caller.over
    frame = Frame(over, schema.reduce, sizes, caller.callees, boundary=schema.boundary_for(scope))

    def finish(results: list[Term | Indexed]) -> list[Term | Indexed]:
        return [
            with_term(result, inner.astype(term_of(result), spec.dtype)) if spec.dtype else result
            for spec, result in zip(schema.outputs, results, strict=True)
        ]

    return Entry(source, scope, outputs, frame, inner, finish)


def _written(schema: Schema, call: ast.Call) -> dict[str, ast.expr]:
    names = schema.parameters()
    if len(call.args) > len(names):
        raise TermError(f"ops.{schema.name} takes at most {len(names)} argument(s)")
    written = dict(zip(names, call.args, strict=False))
    for keyword in call.keywords:
        if keyword.arg is None or keyword.arg not in names or keyword.arg in written:
            raise TermError(f"ops.{schema.name} has no further argument {keyword.arg}")
        written[keyword.arg] = keyword.value
    return written


def _default(algebra: Algebra, attr: Attr) -> Binding:
    if attr.default is REQUIRED:
        raise TermError(f"the call lacks {attr.name}")
    if attr.default is None or isinstance(attr.default, str):
        return attr.default
    if isinstance(attr.default, tuple):
        return Numbers(tuple(map(algebra.number, attr.default)))
    return algebra.number(attr.default)


def _setting(algebra: Algebra, schema: Schema, attr: Attr, value: Binding) -> Binding:
    """An attr's value, checked as far as it is known before a call."""
    if isinstance(value, Numbers) and {"int_array", "float_array"} & set(attr.types):
        return value
    known: Any = value.constant if isinstance(value, Term) else value
    wants_text = bool({"str", "dtype"} & set(attr.types))
    kinds = "".join(_KINDS.get(name, "") for name in attr.types)
    fits = (
        (value is None and attr.takes_none)
        or (isinstance(value, str) and wants_text)
        or (isinstance(value, Term) and value.node.dtype == HOST and KIND[value.dtype] in kinds)
    )
    if fits and known is not None:
        fits = attr.choices is None or known in attr.choices
        fits = fits and (attr.min is None or known >= attr.min)
        fits = fits and (attr.max is None or known <= attr.max)
    if not fits:
        shown = repr(known)
        if isinstance(value, Term) and known is None:
            shown = f"a number of dtype {value.dtype}" if value.node.dtype == HOST else "an array"
        raise TermError(f"ops.{schema.name} cannot take {shown} for its attr {attr.name}")
    if isinstance(value, Term) and attr.types == ("float",) and value.dtype != "float64":
        return algebra.apply("multiply", value, algebra.number(1.0))
    return value


def _axes(
    schema: Schema,
    attr: Attr,
    written: ast.expr | None,
    caller: Frame,
    evaluate: Callable[[ast.expr], Binding],
) -> Axes:
    if isinstance(written, ast.Name) and isinstance(evaluate(written), Axes):
        return Axes(attr.name)
    try:
        axes = attr.default if written is None else ast.literal_eval(written)
    except ValueError:
        axes = REQUIRED
    axes = tuple(axes) if isinstance(axes, list | tuple) else "all" if axes is None else (axes,)
    if axes != caller.reduce:
        raise TermError(
            f"ops.{schema.name} must reduce over this op's own axes:"
            f" declare `reduce`, and pass the same as {attr.name}"
        )
    return Axes(attr.name)


def _promote(algebra: Algebra, schema: Schema, scope: dict[str, Binding]) -> Algebra:
    arrays = {
        spec.name: value
        for spec in schema.inputs
        if spec.dtypes is None and isinstance(value := scope[spec.name], Term | Indexed)
    }
    terms = list(map(term_of, arrays.values()))
    if all(term.weak for term in terms):
        return algebra
    dtype = dtypes.promote(
        (t.dtype for t in terms if not t.weak), (t.dtype for t in terms if t.weak)
    )
    if schema.promote == "floating" and KIND[dtype] in "biu":
        dtype = "float64"
    if not any(dtype in kernel.dtypes for kernel in schema.kernels):
        raise TermError(f"ops.{schema.name} does not take {dtype}")
    integers = all(KIND[term.dtype] in "iu" for term in terms)
    for (name, value), term in zip(arrays.items(), terms, strict=True):
        if term.dtype != dtype and not (term.weak and integers):
            node = algebra.coerce(term, register(dtype))
            scope[name] = with_term(value, Term(node, dtype, exact=term if integers else None))
    return algebra.for_dtype(dtype)


def _sizes(schema: Schema, scope: dict[str, Binding]) -> tuple[dict[str, str], Outputs]:
    """The caller's name for each of the callee's sizes, and the outputs' sizes in those."""
    signature = signatures.of(schema)
    sizes: dict[str, str] = {}
    for spec, core in zip(schema.inputs, signature.inputs, strict=True):
        value = scope[spec.name]
        found = value.sizes if isinstance(value, Indexed) else ()
        expected = [
            size if size.isdecimal() else sizes.setdefault(size, actual)
            for size, actual in zip(core, found, strict=False)
        ]
        if value is not None and (len(found) != len(core) or list(found) != expected):
            raise TermError(
                f"ops.{schema.name} takes {spec.name} with sizes ({', '.join(core)}),"
                f" and this has ({', '.join(found)})"
            )
    for size in (size for core in (*signature.inputs, *signature.outputs) for size in core):
        is_unknown = size not in sizes and any(size in core for core in signature.outputs)
        if not size.isdecimal() and (is_unknown or not size.isidentifier()):
            raise TermError(f"ops.{schema.name} computes the size {size}, and cannot be inlined")
    outputs = {
        spec.name: tuple(sizes.get(size, size) for size in core)
        for spec, core in zip(schema.outputs, signature.outputs, strict=True)
    }
    return sizes, outputs

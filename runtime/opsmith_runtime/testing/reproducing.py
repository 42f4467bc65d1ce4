"""Prints the call on which a check failed, as a program that needs only NumPy and the package."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.schema import Input
from opsmith_runtime.testing.calls import SPECIAL, Call, Host, with_device
from opsmith_runtime.testing.comparing import is_inexact, widened
from opsmith_runtime.testing.draws import Draws
from opsmith_runtime.testing.values import Drawn

OPENING, CLOSING = "# To reproduce:", "# (end)"
_MOST_WRITTEN_OUT = 64


class Manner(NamedTuple):
    """How an op is called, as source. In `layout`, `{to}` puts the host array `{x}` on a device."""

    layout: str = "{to}({x})"
    namespace: str = ""
    before: Sequence[str] = ()
    # Statements, in which `{call}` is the function and its arguments, without the closing bracket.
    after: Sequence[str] = ("result = {call})",)


@contextmanager
def reproducing(
    draws: Draws, backend: str, call: Call, manner: Manner | None = None
) -> Iterator[None]:
    """On the standard output, pytest shows it with no margin, so that it can be pasted."""
    try:
        yield
    except Exception as error:
        print(OPENING, program(draws, backend, call, manner or Manner()), CLOSING, sep="\n")
        error.add_note(f"The call is {draws.schema.name}{call}; the standard output has all of it.")
        if call.trial in SPECIAL:
            error.add_note(
                f"It has {call.trial.value}. If the op is not meant for such values,"
                " give its inputs `special: false`."
            )
        raise


def program(draws: Draws, backend: str, call: Call, manner: Manner) -> str:
    schema, package = draws.schema, draws.schema.package
    lines = _inputs(draws, call)
    to = "" if backend == "cpu" else "place"
    if to:
        lines.append(f"place = lambda x: {package}.to_device(x, {backend!r})")
    layout = manner.layout.replace("{to}({x})", "{to}({x})" if to else "{x}").replace("{to}", to)
    arguments = []
    by_name = not any(spec.variadic for spec in schema.inputs)
    for spec, value in zip(schema.inputs, call.inputs, strict=True):
        label = f"{spec.name}=" if by_name else "*" * spec.variadic
        arguments.append(label + ("None" if value is None else _each(spec, layout)))
    attrs = with_device(schema, call.attrs, backend)
    arguments += [f"{name}={_literal(value)}" for name, value in attrs.items()]
    function = ".".join(filter(None, [package, manner.namespace, schema.name]))
    opened = f"{function}({', '.join(arguments)}"
    lines += [line.replace("{call}", opened) for line in manner.after]
    modules = ["numpy as np", *["ml_dtypes"] * any("ml_dtypes." in each for each in lines), package]
    return "\n".join([*manner.before, f"import {', '.join(modules)}", *lines])


def _inputs(draws: Draws, call: Call) -> list[str]:
    """Statements that give each input to a variable."""
    schema = draws.schema
    origins = call.origins or given.mapped(schema, call.inputs, lambda _, array: Drawn(array))
    is_small = all(a.size <= _MOST_WRITTEN_OUT for _, a in given.each(schema, call.inputs))
    if is_small:
        origins = given.mapped(schema, call.inputs, lambda _, array: Drawn(array))
    present = [
        (s, each) for s, each in zip(schema.inputs, origins, strict=True) if each is not None
    ]
    lines = [f"{_variable(spec)} = {source_of(each)}" for spec, each in present]
    wide = [
        "None" if value is None else _each(spec, f"{{x}}.astype({_widest(spec, value)!r})")
        for spec, value in zip(schema.inputs, call.inputs, strict=True)
    ]
    for spec, each in present:
        if spec.name in draws.own and call.origins and not is_small:
            function, dtype = draws.own[spec.name], (each[0] if spec.list else each).array.dtype
            made = f"{function.__name__}({', '.join([*wide, *map(_literal, call.attrs.values())])})"
            # A blank line ends a definition at the prompt, so it has one only at its end.
            lines += [*filter(str.strip, inspect.getsource(function).splitlines()), ""]
            lines.append(f"{_variable(spec)} = {made}")
            converted = _each(spec, f"np.array({{x}}, {_dtype(dtype)}, order='C')")
            lines.append(f"{_variable(spec)} = {converted}")
    return lines


def _variable(spec: Input) -> str:
    """It cannot hide a module or a function of the program."""
    return f"{spec.name}_"


def _each(spec: Input, expression: str) -> str:
    """An expression in `{x}`, of an input or of each of its arrays."""
    if not spec.list or expression == "{x}":
        return expression.replace("{x}", _variable(spec))
    return f"[{expression.replace('{x}', 'x')} for x in {_variable(spec)}]"


def _widest(spec: Input, value: Any) -> str:
    dtype = widened(value[0] if spec.list else value).dtype
    return "T" if dtype.kind == "T" else dtype.name


def source_of(drawn: Any) -> str:
    """Of a `Drawn`, a list of them, or None."""
    if not isinstance(drawn, Drawn):
        return "None" if drawn is None else f"[{', '.join(map(source_of, drawn))}]"
    if drawn.source is None or drawn.array.size <= _MOST_WRITTEN_OUT:
        return _literal(drawn.array)
    return f"np.array({drawn.source}, {_dtype(drawn.array.dtype)})"


def _literal(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return _array(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, complex):
        return f"complex({_literal(value.real)}, {_literal(value.imag)})"
    if isinstance(value, float) and not np.isfinite(value):
        return f"{'-' * (value < 0)}np.{abs(value)}"
    return repr(value)


def _array(array: Host) -> str:
    if not array.size:
        return f"np.zeros({array.shape}, {_dtype(array.dtype)})"
    values = (widened(array) if is_inexact(array) else array).tolist()
    return f"np.array({_literal(values)}, {_dtype(array.dtype)})"


def _dtype(dtype: np.dtype[Any]) -> str:
    name = dtypes.name_of(dtype)
    return {"bfloat16": "ml_dtypes.bfloat16", "string": "'T'"}.get(name, repr(name))

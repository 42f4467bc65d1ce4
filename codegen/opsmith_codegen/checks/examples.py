"""An example must be a call that fits the op's signature, with a result that fits its outputs."""

from collections.abc import Iterator, Mapping
from typing import Any

from opsmith_codegen.problems import Problem, suggestion
from opsmith_codegen.spec.declarations import Declaration
from opsmith_codegen.spec.model import Example
from opsmith_runtime import ShapeError, signatures
from opsmith_runtime.testing.examples import as_array, named_outputs

Path = tuple[str | int, ...]


def check(declaration: Declaration) -> Iterator[Problem]:
    for index, example in enumerate(declaration.op.examples):
        path = ("examples", index)
        yield from _arguments(declaration, example, path)
        if ("out" in example.model_fields_set) == (example.raises is not None):
            yield declaration.problem("an example has either `out` or `raises`", *path)
        elif example.raises is None:
            yield from _result(declaration, example.out, (*path, "out"))
    for index, call in enumerate(declaration.op.bench):
        yield from _timed(declaration, call, ("bench", index))


def _timed(declaration: Declaration, call: Mapping[str, Any], path: Path) -> Iterator[Problem]:
    def is_shape(value: Any) -> bool:
        sizes = value if isinstance(value, list) else [None]
        return all(size == "n" or (type(size) is int and size >= 0) for size in sizes)

    yield from _names(declaration, call, path)
    for name, spec in declaration.op.inputs.items():
        value = call.get(name, [])
        shapes = value if spec.is_list and isinstance(value, list) else [value]
        if not (all(map(is_shape, shapes)) or (spec.number and type(value) in (int, float))):
            wanted = "a list of shapes" if spec.is_list else "a shape"
            yield declaration.problem(f"expected {wanted}, such as [n, 3]", *path, name)


def _names(declaration: Declaration, args: Mapping[str, Any], path: Path) -> Iterator[Problem]:
    op, parameters = declaration.op, declaration.parameters
    for name in (name for name in args if name not in parameters):
        message = f"{op.name} has no argument {name!r}{suggestion(name, parameters)}"
        yield Problem(declaration.tree.key(*path, name), message)
    required = [name for name, spec in op.inputs.items() if not spec.optional]
    required += [name for name, attr in op.attrs.items() if attr.required]
    if missing := [name for name in required if name not in args]:
        what = "example" if path[0] == "examples" else "call"
        yield declaration.problem(f"the {what} lacks {', '.join(missing)}", *path)


def _arguments(declaration: Declaration, example: Example, path: Path) -> Iterator[Problem]:
    op = declaration.op
    yield from _names(declaration, example.args, (*path, "args"))
    for name, value in example.args.items():
        at = (*path, "args", name)
        if name in op.inputs and not (value is None and op.inputs[name].optional):
            yield from _arrays(declaration, value, op.inputs[name].is_list, at)
        elif name in op.attrs:
            yield from _attr(declaration, value, at)


def _attr(declaration: Declaration, value: Any, path: Path) -> Iterator[Problem]:
    """Its value may be wrong on purpose, but a mapping must spell an array."""
    if isinstance(value, dict):
        yield from _arrays(declaration, value, False, path)
    for index, item in enumerate(value if isinstance(value, list) else ()):
        yield from _attr(declaration, item, (*path, index))


def _result(declaration: Declaration, out: Any, path: Path) -> Iterator[Problem]:
    outputs = declaration.op.outputs
    try:
        values = named_outputs(list(outputs), out)
    except ValueError as error:
        yield declaration.problem(str(error), *path)
        return
    for name, value in values.items():
        yield from _arrays(declaration, value, outputs[name].is_list, (*path, name))


def _arrays(declaration: Declaration, value: Any, is_list: bool, path: Path) -> Iterator[Problem]:
    if is_list and not isinstance(value, list):
        yield declaration.problem("expected a list of arrays", *path)
        return
    for index, item in enumerate(value) if is_list else [("", value)]:
        try:
            as_array(item)
        except ValueError as error:
            yield declaration.problem(str(error), *path, index)


def check_sizes(declaration: Declaration) -> Iterator[Problem]:
    """The shapes of well-formed examples against the op's `signature`."""
    op, schema = declaration.op, declaration.schema("")
    for index, example in enumerate(op.examples if op.signature else ()):
        if example.raises:
            continue
        given = [example.args.get(name) for name in op.inputs]
        shapes = [None if value is None else as_array(value).shape for value in given]
        attrs = {a.name: example.args.get(a.name, a.default) for a in schema.attrs}
        try:
            signatures.bind(schema, shapes, {k: v for k, v in attrs.items() if type(v) is int})
        except ShapeError as error:
            yield declaration.problem(
                f"the example does not fit {op.signature}: {error}", "examples", index, "args"
            )
        except KeyError as error:
            yield declaration.problem(
                f"the size {error} must be an integer", "examples", index, "args"
            )

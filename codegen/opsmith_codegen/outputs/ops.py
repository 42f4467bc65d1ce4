"""Writes `_ops/NAME.py`: an op's schema, and its public, `infer`, `vjp` and `torch` functions."""

import re
from typing import Any

from opsmith_codegen.outputs import python, signatures
from opsmith_codegen.outputs.python import Call, Source
from opsmith_codegen.outputs.rendering import Renderer
from opsmith_codegen.spec.declarations import Declaration
from opsmith_codegen.spec.files import Specs
from opsmith_codegen.spec.programs import backward_reads, gradient_of
from opsmith_runtime.dtypes import grouped
from opsmith_runtime.schema import Output, Schema


def render(renderer: Renderer, specs: Specs) -> None:
    renderer.add_text(f"{renderer.package}/_ops/__init__.py")
    for declaration in specs.declarations:
        schema = declaration.schema(renderer.package)
        schema = schema._replace(
            has_gradient=bool(gradient_of(declaration)), backward_reads=backward_reads(declaration)
        )
        name, arguments = schema.name, list(map(Source, declaration.parameters))
        several = len(schema.outputs) > 1
        result = re.sub(r"(?:^|_)(.)", lambda m: m[1].upper(), name) + "Result"
        returned = result if several else _type(schema.outputs[0], "_t.Array")
        out = "_t.Sequence[_t.Array]" if several or schema.outputs[0].list else "_t.Array"
        op = python.literal(Call("_Op", [qualified(schema), *[Source(result)] * several]), "_op = ")
        renderer.add(
            f"{renderer.package}/_ops/{name}.py",
            "op.py.j2",
            declaration.source,
            result=result if several else None,
            fields=[_field(output) for output in schema.outputs],
            op=op,
            uses_literal=any(map(signatures.is_literal, schema.attrs)),
            uses_math=python.uses_math(op),
            definition=python.definition(
                name,
                signatures.parameters(schema, "_t.Array", typed=True, out=out),
                returned,
            ),
            docstring=_docstring(declaration, schema),
            call=_returning("_op.call", [*arguments, Source("out")]),
            infer_definition=python.definition(
                "_infer",
                signatures.parameters(schema, "_t.MetaLike", typed=True),
                result if several else _type(schema.outputs[0], "_t.Meta"),
            ),
            infer_call=_returning("_op.infer", arguments),
            vjp_definition=python.definition(
                "_vjp",
                signatures.parameters(schema, "_t.Array", typed=True),
                f"_t.WithPullback[{returned}]",
            ),
            vjp_call=_returning("_op.vjp", arguments),
            torch_definition=python.definition(
                "_torch", signatures.parameters(schema, "_t.Array", typed=True), returned
            ),
            torch_call=_returning("_op.torch", arguments),
            name=name,
        )


def qualified(value: Any) -> Any:
    """Schema records as calls through the module `_s`, which no name of a spec can hide."""
    if hasattr(value, "_fields"):
        if names := getattr(value, "dtypes", None):
            value = value._replace(dtypes=Source(f"_expand({python.literal(grouped(names))})"))
        call = python.as_call(value)
        keywords = {name: qualified(item) for name, item in call.keywords.items()}
        return Call(f"_s.{call.function}", list(map(qualified, call.args)), keywords)
    return tuple(map(qualified, value)) if isinstance(value, tuple) else value


def _returning(function: str, arguments: list[Source]) -> str:
    return python.literal(Call(function, arguments), "return ", indent=4)


def _type(output: Output, element: str) -> str:
    if output.as_tuple:
        return f"_t.Tuple[{element}]"
    return f"_t.List[{element}]" if output.list else element


def _field(output: Output) -> str:
    hides_method = "  # type: ignore[assignment]" * (output.name in ("count", "index"))
    return f"{output.name}: {_type(output, '_t.Array')}{hides_method}"


def _docstring(declaration: Declaration, schema: Schema) -> str:
    op = declaration.op
    arguments = {name: spec.doc for name, spec in op.inputs.items()}
    for attr in schema.attrs:
        arguments[attr.name] = f"{op.attrs[attr.name].doc} {signatures.constraints(attr)}"
    arguments["out"] = "Where to write the result, in place of new memory."
    results = {name: spec.doc for name, spec in op.outputs.items()}
    sections = [op.doc.strip() or f"The op `{op.name}`."]
    for title, entries in (("Args", arguments), ("Returns", results)):
        lines = [
            f"    {n}: {' '.join(text.split())}" for n, text in entries.items() if text.strip()
        ]
        sections.append("\n".join([f"{title}:", *lines]) if lines else "")
    return python.docstring(sections)

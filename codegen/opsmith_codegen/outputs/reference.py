"""Writes `docs/`: a page for each op, and an index."""

import re
from typing import Any

from opsmith_codegen.outputs import python, signatures
from opsmith_codegen.outputs.python import Call, Source
from opsmith_codegen.outputs.rendering import Renderer
from opsmith_codegen.spec.declarations import Declaration
from opsmith_codegen.spec.files import Specs
from opsmith_codegen.spec.model import Example
from opsmith_codegen.spec.programs import gradient_of
from opsmith_runtime import dtypes
from opsmith_runtime.schema import Schema


def render(renderer: Renderer, specs: Specs) -> None:
    index = []
    for declaration in specs.declarations:
        op = declaration.op
        page = f"ops/{op.name}.md"
        renderer.add(
            f"docs/{page}", "reference.md.j2", declaration.source, **_page(renderer, declaration)
        )
        summary = _cell(op.doc.strip().split("\n\n")[0])
        backends = ", ".join(kernel.backend for kernel in declaration.kernels)
        index.append({"name": op.name, "page": page, "summary": summary, "backends": backends})
    renderer.add(
        "docs/README.md",
        "index.md.j2",
        ops=index,
        exports=specs.exports,
        extensions=specs.extensions,
    )


def _page(renderer: Renderer, declaration: Declaration) -> dict[str, Any]:
    op, schema = declaration.op, declaration.schema(renderer.package)
    rows = [
        (name, _array_type(spec.is_list, spec.dtype), spec.doc) for name, spec in op.inputs.items()
    ]
    for attr in schema.attrs:
        doc = f"{op.attrs[attr.name].doc} {signatures.constraints(attr)}"
        rows.append((attr.name, " or ".join(attr.types), doc))
    results = [
        (name, _array_type(spec.is_list, (spec.dtype,) if spec.dtype else None), spec.doc)
        for name, spec in op.outputs.items()
    ]
    parameters = signatures.parameters(schema, "", typed=False, out="out")
    function = f"{renderer.package}.{op.name}"
    formulas = dict.fromkeys(k.formula.text.rstrip() for k in declaration.kernels if k.formula)
    examples = "\n".join(_example(function, schema, example) for example in op.examples)
    return {
        "name": op.name,
        "aliases": op.aliases,
        "signature": _fenced(python.literal(Call(function, list(map(Source, parameters))))),
        "doc": _text(op.doc.strip()),
        "arguments": [(name, kind, _cell(doc)) for name, kind, doc in rows],
        "results": [(name, kind, _cell(doc)) for name, kind, doc in results],
        "formulas": list(map(_fenced, formulas)),
        "dimensions": op.signature and " ".join(op.signature.split()),
        "gradient": gradient_of(declaration),
        "kernels": [
            (k.backend, k.layout, ", ".join(dtypes.grouped(k.dtypes))) for k in declaration.kernels
        ],
        "examples": examples and _fenced(examples),
    }


def _array_type(is_list: bool, own: tuple[str, ...] | None) -> str:
    return ("list of arrays" if is_list else "array") + (f" ({', '.join(own)})" if own else "")


def _example(function: str, schema: Schema, example: Example) -> str:
    keywords = {name: _shown(value) for name, value in example.args.items()}
    positional: list[Any] = []
    for spec in schema.inputs if any(spec.variadic for spec in schema.inputs) else ():
        positional += keywords.pop(spec.name) if spec.variadic else [keywords.pop(spec.name)]
    call = python.literal(Call(function, positional, keywords))
    result = f"raises {example.raises}" if example.raises else python.literal(_shown(example.out))
    return python.with_numpy_constants(f"{call}\n# {' '.join(result.split())}")


def _shown(value: Any) -> Any:
    """A value with each array that names its dtype or shape as NumPy would make it."""
    if isinstance(value, list):
        return list(map(_shown, value))
    if not isinstance(value, dict):
        return value
    if "data" not in value or not value.keys() <= {"data", "dtype", "shape"}:
        return {name: _shown(item) for name, item in value.items()}
    dtype = {"string": "T"}.get(value.get("dtype", ""), value.get("dtype"))
    array = Call("np.array", [value["data"], *[dtype] * bool(dtype)])
    return Call("np.reshape", [array, value["shape"]]) if "shape" in value else array


def _text(text: str) -> str:
    """Markdown in which HTML is only text. Code is left alone, since it shows HTML as it is."""
    parts = re.split(r"(```.*?```|`[^`\n]*`)", text, flags=re.DOTALL)
    parts[::2] = [re.sub(r"<(?=[A-Za-z/!?])", "&lt;", part) for part in parts[::2]]
    return "".join(parts)


def _cell(text: str) -> str:
    return _text(" ".join(text.split())).replace("|", "\\|")


def _fenced(code: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}python\n{code}\n{fence}"

"""Writes `tests/test_NAME.py`. The checks themselves are in `opsmith_runtime.testing`."""

from opsmith_codegen.outputs import python
from opsmith_codegen.outputs.python import Call, Source
from opsmith_codegen.outputs.rendering import Renderer
from opsmith_codegen.spec.files import Specs
from opsmith_codegen.spec.programs import gradient_of
from opsmith_codegen.spec.snippets import global_names


def render(renderer: Renderer, specs: Specs) -> None:
    renderer.add("tests/conftest.py", "conftest.py.j2")
    for declaration in specs.declarations:
        op, reference = declaration.op, declaration.snippet("reference")
        examples = [
            Call("Example", [e.args], {"raises": e.raises} if e.raises else {"out": e.out})
            for e in op.examples
        ]
        arguments = [renderer.package, op.name, examples, *[Source("reference")] * bool(reference)]
        draws = {name: Source(f"draw_{name}") for name in declaration.draws}
        call = Call("Suite", arguments, {"draws": draws} if draws else {})
        suite = python.literal(call, "suite = ")
        code = {draws[name]: snippet for name, snippet in declaration.draws.items()}
        code |= {Source("reference"): reference} if reference else {}
        functions = [
            f"{python.definition(name, declaration.parameters)}\n{snippet.block}"
            for name, snippet in code.items()
        ]
        renderer.add(
            f"tests/test_{op.name}.py",
            "test.py.j2",
            declaration.source,
            uses_math=python.uses_math(suite),
            uses_numpy=any("np" in global_names(function)[1] for function in functions),
            functions=functions,
            has_reference=bool(reference),
            has_inputs=bool(op.inputs),
            has_examples=bool(examples),
            checks_gradient=op.check_backward and gradient_of(declaration),
            suite=suite,
        )

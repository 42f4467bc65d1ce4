"""`signature` and `reduce` must fit the op's inputs, outputs and attrs."""

from collections.abc import Iterator

from opsmith_codegen.problems import Problem, suggestion
from opsmith_codegen.spec.declarations import Declaration
from opsmith_runtime import signatures


def check(declaration: Declaration) -> Iterator[Problem]:
    op = declaration.op
    if op.reduce is not None:
        yield from (declaration.problem(message, "reduce") for message in _reduce(declaration))
    if op.signature is not None:
        messages = _signature(declaration, op.signature)
        yield from (declaration.problem(message, "signature") for message in messages)


def _reduce(declaration: Declaration) -> Iterator[str]:
    op = declaration.op
    if op.signature is not None:
        yield "an op has `reduce` or a `signature`, not both"
    elif not declaration.has_formula:
        yield "only a formula can have `reduce`"
    if isinstance(op.reduce, str) and (op.reduce != "all" or "all" in op.attrs):
        attr = op.attrs.get(op.reduce)
        if attr is None or not {"axis", "axes"}.issuperset(attr.type) or attr.new_axes:
            near = suggestion(op.reduce, [*op.attrs, "all"]) if attr is None else ""
            yield f"{op.reduce!r} is not an attr of type axis or axes{near}"
    if "keepdims" in op.attrs and op.attrs["keepdims"].type != ("bool",):
        yield "the attr keepdims must be a bool"


def _signature(declaration: Declaration, text: str) -> Iterator[str]:
    op = declaration.op
    try:
        signature = signatures.parse(text)
    except ValueError as error:
        yield str(error)
        return
    for group, cores in zip(("inputs", "outputs"), signature, strict=True):
        if len(cores) != len(specs := getattr(op, group)):
            yield f"the signature has {len(cores)} {group}, and the op {len(specs)}"
            return
        if any(spec.is_list for spec in specs.values()):
            yield f"a signature cannot describe a list among the {group}"
    if op.align is not None:
        yield "an op has `align` or a `signature`, not both"
    counts = {
        n
        for n, attr in op.attrs.items()
        if attr.type == ("int",)
        and (attr.required or attr.default is not None)
        and not attr.nullable
    }
    pairs = list(zip(op.inputs.values(), signature.inputs, strict=True))
    always = {size for spec, core in pairs if not spec.optional for size in core} | counts
    for size in (size for core in signature.inputs for size in core):
        if not (size.isidentifier() or size.isdecimal()):
            yield f"an input's size is a name or a number, not {size}"
        elif size in {*declaration.parameters, *op.outputs} - counts:
            yield f"the size {size} has the name of an argument or an output"
    for name in (
        n for core in signature.outputs for size in core for n in signatures.names_in(size)
    ):
        if name not in always:
            yield f"no required input or int attr gives the size {name}{suggestion(name, always)}"

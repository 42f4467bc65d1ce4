"""`signature` and `reduce` must fit the op's inputs, outputs and attrs."""

from collections.abc import Iterator

from opsmith_codegen.problems import Problem, suggestion
from opsmith_codegen.spec.declarations import Declaration
from opsmith_runtime import signatures
from opsmith_runtime.schema import BOUNDARIES


def check(declaration: Declaration) -> Iterator[Problem]:
    op = declaration.op
    if op.reduce is not None:
        yield from (declaration.problem(message, "reduce") for message in _reduce(declaration))
    if "boundary" in op.model_fields_set and not (op.signature and declaration.has_formula):
        yield declaration.problem("only a formula with a `signature` has a `boundary`", "boundary")
    attr = op.attrs.get(op.boundary)
    chooses = (
        attr
        and attr.type == ("str",)
        and not attr.nullable
        and (attr.required or attr.default)
        and set(attr.choices or [None]) <= set(BOUNDARIES)
    )
    if op.boundary not in BOUNDARIES and not chooses:
        message = (
            f"expected one of {', '.join(BOUNDARIES)}, or a str attr with `choices` among them"
        )
        yield declaration.problem(message + suggestion(op.boundary, BOUNDARIES), "boundary")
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
        if size in {*declaration.parameters, *op.outputs} - counts:
            yield f"the size {size} has the name of an argument or an output"
    needed = [size for core in signature.inputs for size in core if not size.isidentifier()]
    needed += [size for core in signature.outputs for size in core]
    for name in (n for size in needed for n in signatures.names_in(size)):
        if name not in always:
            yield f"no required input or int attr gives the size {name}{suggestion(name, always)}"

"""Keys must agree with each other."""

from collections.abc import Iterator, Sequence
from typing import Any

from opsmith_codegen.problems import Position, Problem, suggestion
from opsmith_codegen.spec.declarations import Declaration
from opsmith_codegen.spec.extending import Extension
from opsmith_codegen.spec.model import Kernel
from opsmith_runtime import OpError
from opsmith_runtime.attr_types import TYPES
from opsmith_runtime.dispatch.attrs import convert
from opsmith_runtime.dtypes import KIND, expand
from opsmith_runtime.schema import MAX_OPERANDS

_BODY_OPTIONS = [
    *(("inputs", option) for option in ("list", "variadic", "number")),
    *(("outputs", option) for option in ("list", "tuple", "view_of", "unset")),
]


def check(declaration: Declaration) -> Iterator[Problem]:
    for part in (_kernels, _bodies, _formula_keys, _arrays, _attrs, _backward):
        yield from part(declaration)


def check_extensions(extensions: Sequence[Extension]) -> Iterator[Problem]:
    """No backend may end up with two kernels for one dtype."""
    entries: dict[tuple[str, str], Position] = {}
    for extension in extensions:
        yield from _kernels(extension)
        target, name = extension.target, extension.target_name
        for backend, own in extension.op.backends.items():
            if (extension.op.dtypes if own.dtypes is None else own.dtypes) == ():
                yield Problem(extension.tree.key("backends", backend), f"{backend} needs `dtypes`")
        own_keys = {(k.backend, dtype) for k in target.kernels for dtype in k.dtypes}
        for kernel in extension.kernels:
            at = extension.tree.key("backends", kernel.backend)
            if shared := [d for d in kernel.dtypes if (kernel.backend, d) in own_keys]:
                yield Problem(at, f"{name} already has a {kernel.backend} kernel for {shared[0]}")
            elif (first := entries.setdefault((name, kernel.backend), at)) is not at:
                yield Problem(at, f"{name} is already extended for {kernel.backend} at {first}")
            if target.promote == "floating" and all(KIND[d] in "biu" for d in kernel.dtypes):
                yield Problem(at, f"{name} promotes {kernel.dtypes[0]} to float64 before a kernel")
            if kernel.formula and not target.has_formula:
                yield Problem(at, f"{name} has no formula, so only a body can extend it")
            elif kernel.formula and "string" in kernel.dtypes:
                yield Problem(at, "a formula cannot work on strings; use a body")


def _kernels(declaration: Declaration) -> Iterator[Problem]:
    op, tree = declaration.op, declaration.tree
    records: dict[tuple[str, ...], Kernel] = {("backends", n): k for n, k in op.backends.items()}
    for path, record in {(): op, **records}.items():
        if record.formula is not None and record.body is not None:
            yield Problem(tree.key(*path, "body"), "a kernel has a `formula` or a `body`, not both")
    for path, record in records.items():
        if all(each.formula is None and each.body is None for each in (op, record)):
            yield Problem(tree.key(*path), f"{path[-1]} needs a `formula` or a `body`")
        elif op.dtypes is None and record.dtypes is None:
            yield Problem(tree.key(*path), f"{path[-1]} needs `dtypes`")
    if not records and op.formula is None and op.body is None:
        yield declaration.problem(f"{op.name} needs a `formula` or a `body`")
    elif not declaration.kernels and (op.dtypes is not None or not records):
        yield declaration.problem(f"{op.name} needs `dtypes`, such as [floating]", "dtypes")


def _bodies(declaration: Declaration) -> Iterator[Problem]:
    op = declaration.op
    if any(kernel.body for kernel in declaration.kernels):
        if op.infer_meta is None and op.signature is None and not declaration.has_formula:
            yield declaration.problem(
                f"{op.name} has a body, so it needs `infer_meta` or a `signature`"
            )
        if not op.examples:
            yield declaration.problem(f"{op.name} has a body, so it needs one of `examples`")


def _formula_keys(declaration: Declaration) -> Iterator[Problem]:
    op, tree = declaration.op, declaration.tree
    formulas = [kernel for kernel in declaration.kernels if kernel.formula]
    if not formulas:
        if op.compile != "always":
            yield declaration.problem("only a formula is compiled", "compile")
        return
    if all(spec.optional for spec in op.inputs.values()):
        yield declaration.problem("a formula needs an input that is not optional", "inputs")
    if len(op.inputs) + len(op.outputs) > MAX_OPERANDS:
        yield declaration.problem(f"a formula has at most {MAX_OPERANDS} inputs and outputs")
    if op.promote == "none":
        yield declaration.problem("only a body can have `promote: none`", "promote")
    strings = [("dtypes",)] if any("string" in kernel.dtypes for kernel in formulas) else []
    own = [("inputs", n, "dtype") for n, i in op.inputs.items() if "string" in (i.dtype or ())]
    own += [("outputs", n, "dtype") for n, o in op.outputs.items() if o.dtype == "string"]
    for path in (*strings, *own):
        yield declaration.problem("a formula cannot work on strings; use a body", *path, "string")
    for group, option in _BODY_OPTIONS:
        for name, spec in getattr(op, group).items():
            if getattr(spec, option):
                yield Problem(tree.key(group, name, option), f"only a body can have `{option}`")


def _arrays(declaration: Declaration) -> Iterator[Problem]:
    op = declaration.op
    for name, spec in op.inputs.items():
        if spec.domain and not -1e300 < spec.domain[0] <= spec.domain[1] < 1e300:
            yield declaration.problem("expected finite [low, high]", "inputs", name, "domain")
        if spec.special and spec.dtype and all(KIND[d] not in "fc" for d in expand(spec.dtype)):
            message = f"{name} takes no floats, so it has no special values"
            yield declaration.problem(message, "inputs", name, "special")
        if spec.variadic and (
            name != [*op.inputs][-1] or any(i.optional for i in op.inputs.values())
        ):
            message = "a variadic input is the last, and no input beside it is optional"
            yield declaration.problem(message, "inputs", name, "variadic")
        if spec.number and (spec.is_list or spec.dtype is None):
            message = "an input that may be a `number` needs a `dtype` of its own, and is no list"
            yield declaration.problem(message, "inputs", name, "number")
        if spec.dtype == ():
            yield declaration.problem("expected at least one dtype", "inputs", name, "dtype")
    for name, output in op.outputs.items():
        if output.view_of is not None and output.view_of not in op.inputs:
            message = f"{output.view_of!r} is not an input{suggestion(output.view_of, op.inputs)}"
            yield declaration.problem(message, "outputs", name, "view_of")


def _attrs(declaration: Declaration) -> Iterator[Problem]:
    op = declaration.op
    if op.align is not None and (op.align not in op.attrs or op.attrs[op.align].type != ("int",)):
        message = f"{op.align!r} is not an attr of type int{suggestion(op.align, op.attrs)}"
        yield declaration.problem(message, "align")
    for spec, (name, attr) in zip(declaration.schema("").attrs, op.attrs.items(), strict=True):
        if (attr.min, attr.max) != (None, None) and not all(TYPES[t].is_ordered for t in attr.type):
            yield declaration.problem("only a number has a `min` or a `max`", "attrs", name)
            continue
        bounded = attr.min is not None and attr.max is not None
        if attr.choices == () or (bounded and (attr.min or 0) > (attr.max or 0)):
            yield declaration.problem(f"no value of {name} is allowed", "attrs", name)
        if {"axis", "axes"} & set(attr.type) and not op.inputs:
            yield declaration.problem("an axis needs an input to belong to", "attrs", name)
        values: dict[tuple[str | int, ...], Any] = (
            {} if attr.required else {("default",): attr.default}
        )
        values |= {("choices", index): value for index, value in enumerate(attr.choices or ())}
        for path, value in values.items():
            try:
                convert(spec, value)
            except OpError as error:
                yield declaration.problem(str(error), "attrs", name, *path)


def _backward(declaration: Declaration) -> Iterator[Problem]:
    op, tree = declaration.op, declaration.tree
    for name in declaration.backward:
        if name not in op.inputs:
            message = f"{name!r} is not an input{suggestion(name, op.inputs)}"
            yield Problem(tree.key("backward", name), message)
    for name in op.outputs if declaration.backward else ():
        if f"d{name}" in (*declaration.parameters, *op.outputs):
            message = f"in `backward`, d{name} is the gradient of {name}; rename the other d{name}"
            yield Problem(tree.key("backward"), message)

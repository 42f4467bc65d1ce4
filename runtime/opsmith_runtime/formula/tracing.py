"""Runs a formula's statements on terms, which builds its graph and settles its static branches."""

import ast
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from opsmith_runtime import dtypes
from opsmith_runtime.formula import inlining
from opsmith_runtime.formula.frames import Axes, Binding, Frame, Indexed, Outputs, free_indices
from opsmith_runtime.formula.graph import Index, Over, outside_reductions, unused_index
from opsmith_runtime.formula.indices import Ranges
from opsmith_runtime.formula.syntax import (
    CONSTANTS,
    OPERATORS,
    REDUCERS,
    FormulaError,
    called_op,
    parse,
    subscripts,
)
from opsmith_runtime.formula.terms import Algebra, Term, TermError


def trace(
    algebra: Algebra, source: str, scope: Mapping[str, Binding], outputs: Outputs, frame: Frame
) -> list[Term | Indexed]:
    """The value of each output."""
    statements = parse(source)
    tracer = _Tracer(algebra, scope, outputs, frame)
    match statements:
        case [ast.Expr(value=expression)] if len(outputs) == 1:
            tracer.assign_whole(next(iter(outputs)), expression)
        case _:
            tracer.run(statements)
    last = [None, *statements][-1]
    results = []
    for name, sizes in outputs.items():
        value = tracer.scope.get(name)
        if not isinstance(value, Term | Indexed):
            raise FormulaError(f"the output {name!r} is not assigned", last)
        found = value.sizes if isinstance(value, Indexed) else ()
        if found != sizes:
            message = f"{name} has sizes ({', '.join(found)}), not ({', '.join(sizes)})"
            target = f"{name}[{', '.join('ijklmn'[: len(sizes)])}]" if sizes else name
            raise FormulaError(f"{message} as in the signature; write `{target} = ...`", last)
        results.append(value)
    return results


def expand(
    algebra: Algebra, source: str, scope: Mapping[str, Binding], over: Over | None = None
) -> Term:
    """The result of one of the language's own definitions."""
    frame = Frame(over=None if over is None else over.indices, checked=False)
    (term,) = trace(algebra, source, scope, {"out": ()}, frame)
    assert isinstance(term, Term)
    return term


class _Tracer:
    def __init__(
        self, algebra: Algebra, scope: Mapping[str, Binding], outputs: Outputs, frame: Frame
    ) -> None:
        self.algebra, self.outputs, self.frame = algebra, outputs, frame
        self.scope = dict(scope)
        self.ranges = Ranges([], self.scope)
        self.bound: dict[str, Index] = {}
        # For an inlined op, the caller's indices in its arguments, as in `ops.f(x, x[i])`.
        self._reserved = {index for value in scope.values() for index in free_indices(value)}

    def run(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign(targets=[ast.Name() | ast.Subscript() as target], value=value):
                    self.assign(target, value)
                case ast.AugAssign(target=target, op=op, value=value):
                    self.assign(target, ast.copy_location(ast.BinOp(target, op, value), statement))
                case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Call() as call) if (
                    called_op(call) and all(isinstance(name, ast.Name) for name in names)
                ):
                    self.ranges = Ranges([call], self.scope)
                    self.ranges.check_consumed()
                    results = self._inline(call, len(names))
                    self.scope.update(zip(map(ast.unparse, names), results, strict=True))
                case ast.If(test=test, body=body, orelse=orelse):
                    self.ranges = Ranges([test], self.scope)
                    settled = None if self.ranges.free() else self.term(test).constant
                    if settled is None:
                        raise FormulaError(
                            "an `if` statement needs a condition known at compile time;"
                            " for one on values, write `a if condition else b`",
                            test,
                        )
                    self.run(body if settled else orelse)
                case _:
                    raise FormulaError("expected an assignment to one name", statement)

    def assign(self, target: ast.expr, expression: ast.expr) -> None:
        if not isinstance(target, ast.Subscript):
            self._define(ast.unparse(target), [], expression)
            return
        name, left = ast.unparse(target.value), subscripts(target)
        if not name.isidentifier():
            raise FormulaError("expected a name with its indices, such as out[i, j]", target)
        declared = self.outputs.get(name)
        if declared is not None and len(declared) != len(left):
            message = f"{name} has {len(declared)} dimension(s) in the signature"
            raise FormulaError(message, target)
        self._define(name, list(zip(left, declared or [None] * len(left), strict=True)), expression)

    def assign_whole(self, name: str, expression: ast.expr) -> None:
        """An output from a lone expression, whose free indices are matched with its sizes."""
        free = Ranges([expression], self.scope).free()
        left: list[tuple[ast.expr, str | None]] = []
        for size in self.outputs[name] if free else ():
            index = next((index for index, ranging in free.items() if ranging == size), None)
            if index is None or list(free.values()).count(size) > 1:
                raise FormulaError(f"say which index is which, as in {name}[i] = ...", expression)
            left.append((ast.copy_location(ast.Name(index), expression), size))
        self._define(name, left, expression)

    def _define(
        self, name: str, left: Sequence[tuple[ast.expr, str | None]], expression: ast.expr
    ) -> None:
        self.ranges = Ranges([expression], self.scope, left)
        self.ranges.check_consumed()
        self.bound = {}
        formals = self._bind(self.ranges.left)
        self.scope[name] = (
            Indexed(self.term(expression), formals) if left else self.value(expression)
        )
        self.bound = {}

    def _bind(self, names: Sequence[str]) -> tuple[Index, ...]:
        for name in names:
            taken = self._reserved.union(self.bound.values())
            self.bound[name] = unused_index(self.ranges.sizes[name], taken)
        return tuple(self.bound[name] for name in names)

    def term(self, expression: ast.expr) -> Term:
        return self._numeric(self.value(expression), expression)

    def _numeric(self, value: Binding, expression: ast.expr) -> Term:
        if isinstance(value, Indexed):
            shown = ast.unparse(expression)
            hint = f"write {shown}[{', '.join('ijklmn'[: len(value.formals)])}]"
            raise FormulaError(
                f"`{shown}` has sizes ({', '.join(value.sizes)}); {hint}", expression
            )
        if not isinstance(value, Term):
            raise FormulaError(
                f"`{ast.unparse(expression)}` is {value!r} here, not a number", expression
            )
        return value

    def value(self, expression: ast.expr) -> Binding:
        try:
            return self._evaluate(expression)
        except TermError as error:
            raise FormulaError(str(error), expression) from None

    def _evaluate(self, expression: ast.expr) -> Binding:
        algebra = self.algebra
        match expression:
            case ast.Constant(value=str() | None as static):
                return static
            case ast.Constant(value=int() | float() | complex() as number):
                return algebra.number(number)
            case ast.Name(id=name) if name in self.scope:
                return self.scope[name]
            case ast.Name(id=name) if name in self.bound:
                node = algebra.graph.node("index", "int64", value=self.bound[name])
                return Term(node, "int64", weak=True)
            case ast.Name(id=name) if name in self.frame.sizes:
                return algebra.attr(((self.frame.sizes[name], 0),), "int64")
            case ast.Name(id=name) if name in CONSTANTS:
                return algebra.number(CONSTANTS[name])
            case ast.Name(id=name):
                raise TermError(f"{name!r} is used before it is assigned")
            case ast.BinOp(left=left, op=op, right=right):
                return algebra.apply(OPERATORS[type(op)], self.term(left), self.term(right))
            case ast.UnaryOp(op=op, operand=operand):
                return algebra.apply(OPERATORS[type(op)], self.term(operand))
            case ast.BoolOp():
                return self._logic(expression)
            case ast.Compare():
                return self._comparison(expression)
            case ast.IfExp(test=test, body=body, orelse=orelse):
                condition = self.term(test)
                if condition.constant is not None:
                    return self.value(body if condition.constant else orelse)
                return algebra.apply("where", condition, self.term(body), self.term(orelse))
            case ast.Subscript():
                return self._element(expression)
            case ast.Call() if called_op(expression):
                return self._inline(expression, 1)[0]
            case ast.Call(func=ast.Name(id=name)) if name in REDUCERS:
                return self._reduction(name, expression)
            case ast.Call(func=ast.Name(id=name), args=args):
                return self._call(name, args)
        raise TermError(f"a formula cannot use `{ast.unparse(expression)}`")

    def _element(self, expression: ast.Subscript) -> Term:
        array = self.value(expression.value)
        if not isinstance(array, Indexed):
            what = "is None here" if array is None else "has no dimensions in a `signature`"
            raise TermError(f"`{ast.unparse(expression.value)}` {what}")
        actuals = [self.bound[ast.unparse(index)] for index in subscripts(expression)]
        return self.algebra.renamed(array.term, dict(zip(array.formals, actuals, strict=True)))

    def _reduction(self, name: str, call: ast.Call) -> Term:
        outer = dict(self.bound)
        over = self.frame.over
        if over is None:
            over = self._bind(self.ranges.consumed(call))
        operand = self.term(call.args[0])
        self.bound = outer
        if self.frame.over is None and not over:
            how = "it holds no index of its own" if self.frame.sizes else "the op needs `reduce`"
            raise TermError(f"{name} has nothing to reduce: {how}{self.ranges.hint(call)}")
        if self.frame.over is not None and self.frame.checked and not varies(operand):
            raise TermError(f"{name} has nothing to reduce: its argument is the same throughout")
        initial = [self.term(keyword.value) for keyword in call.keywords]
        needs_elements = name in ("max", "min") and not initial
        result = self.algebra.reduce(name, operand, Over(over, needs_elements))
        return self.algebra.apply(f"{name}imum", result, *initial) if initial else result

    def _inline(self, call: ast.Call, count: int) -> list[Term | Indexed]:
        try:
            source, scope, outputs, frame, algebra, finish = inlining.enter(
                self.algebra, self.frame, call, self.value
            )
            if len(outputs) != count:
                raise TermError(f"ops.{called_op(call)} has {len(outputs)} output(s)")
        except TermError as error:
            raise FormulaError(str(error), call) from None
        try:
            return finish(trace(algebra, source, scope, outputs, frame))
        except (FormulaError, TermError) as error:
            raise FormulaError(f"in ops.{called_op(call)}: {error}", call) from None

    def _call(self, name: str, args: list[ast.expr]) -> Term:
        if name == "count":
            if self.frame.over is None:
                raise TermError("count() needs `reduce`; with a `signature`, use the size's name")
            return self.algebra.attr(self.frame.over, "int64")
        if name == "astype":
            dtype = self.value(args[1])
            if not isinstance(dtype, str) or dtype not in dtypes.GROUPS["all"]:
                message = f'`{ast.unparse(args[1])}` is not the name of a dtype, such as "float16"'
                raise FormulaError(message, args[1], str(dtype), dtypes.GROUPS["all"])
            return self.algebra.astype(self.term(args[0]), dtype)
        if name == "isdtype":
            word, words = self.value(args[1]), (*dtypes.GROUPS["all"], *dtypes.GROUPS)
            if word not in words:
                message = f'`{ast.unparse(args[1])}` is not a dtype or a group, such as "floating"'
                raise FormulaError(message, args[1], str(word), words)
            return self.algebra.number(self.term(args[0]).dtype in dtypes.expand([str(word)]))
        if name == "_width":
            return self.algebra.number(8 * dtypes.itemsize(self.term(args[0]).dtype))
        return self.algebra.apply(name, *map(self.term, args))

    def _logic(self, expression: ast.BoolOp) -> Term:
        decisive = isinstance(expression.op, ast.Or)
        result = self.algebra.number(not decisive)
        for operand in expression.values:
            # `bias is not None and bias > 0` must not look at an absent bias.
            if result.constant is decisive:
                break
            result = self.algebra.apply(OPERATORS[type(expression.op)], result, self.term(operand))
        return result

    def _comparison(self, expression: ast.Compare) -> Term:
        operands = [expression.left, *expression.comparators]
        values: list[Any] = [self.value(operand) for operand in operands]
        links = []
        for index, op in enumerate(expression.ops):
            a, b = values[index : index + 2]
            if Axes in (type(a), type(b)):
                raise TermError("the axes of `reduce` can only be passed on to another op")
            if isinstance(op, ast.Is | ast.IsNot):
                if a is not None and b is not None:
                    raise TermError("`is` compares only with None; use `==`")
                links.append(self.algebra.number((a is b) == isinstance(op, ast.Is)))
            elif isinstance(op, ast.Eq | ast.NotEq) and _are_static(a, b):
                links.append(self.algebra.number((a == b) == isinstance(op, ast.Eq)))
            else:
                terms = map(self._numeric, (a, b), operands[index : index + 2])
                links.append(self.algebra.apply(OPERATORS[type(op)], *terms))
        return reduce(lambda a, b: self.algebra.apply("logical_and", a, b), links)


def _are_static(*values: Binding) -> bool:
    return all(value is None or isinstance(value, str) for value in values)


def varies(term: Term) -> bool:
    """Whether it uses an input outside all reductions."""
    return any(node.op == "load" for node in outside_reductions(term.node))

"""Runs a formula's statements on terms, which builds its graph and settles its static branches."""

import ast
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

from opsmith_runtime import dtypes
from opsmith_runtime.formula.syntax import CONSTANTS, OPERATORS, FormulaError, parse
from opsmith_runtime.formula.terms import Algebra, Term, TermError

# A text and an absent argument exist only at compile time.
Binding: TypeAlias = Term | str | None


def trace(
    algebra: Algebra, source: str, scope: Mapping[str, Binding], outputs: Sequence[str]
) -> list[Term]:
    """The term of each output."""
    statements = parse(source)
    tracer = _Tracer(algebra, scope)
    match statements:
        case [ast.Expr(value=expression)] if len(outputs) == 1:
            return [tracer.term(expression)]
    tracer.run(statements)
    for name in outputs:
        if not isinstance(tracer.scope.get(name), Term):
            raise FormulaError(f"the output {name!r} is not assigned", [None, *statements][-1])
    return [tracer.term(ast.Name(name)) for name in outputs]


class _Tracer:
    def __init__(self, algebra: Algebra, scope: Mapping[str, Binding]) -> None:
        self.algebra = algebra
        self.scope = dict(scope)

    def run(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self.scope[name] = self.value(value)
                case ast.AugAssign(target=ast.Name(id=name) as target, op=op, value=value):
                    update = ast.copy_location(ast.BinOp(target, op, value), statement)
                    self.scope[name] = self.value(update)
                case ast.If(test=test, body=body, orelse=orelse):
                    settled = self.term(test).constant
                    if settled is None:
                        raise FormulaError(
                            "an `if` statement needs a condition known at compile time;"
                            " for one on values, write `a if condition else b`",
                            test,
                        )
                    self.run(body if settled else orelse)
                case _:
                    raise FormulaError("expected an assignment to one name", statement)

    def term(self, expression: ast.expr) -> Term:
        return self._numeric(self.value(expression), expression)

    def _numeric(self, value: Binding, expression: ast.expr) -> Term:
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
            case ast.Call(func=ast.Name(id=name), args=args):
                return self._call(name, args)
        raise TermError(f"a formula cannot use `{ast.unparse(expression)}`")

    def _call(self, name: str, args: list[ast.expr]) -> Term:
        if name == "astype":
            dtype = self.value(args[1])
            if not isinstance(dtype, str) or dtype not in dtypes.GROUPS["all"]:
                message = f'`{ast.unparse(args[1])}` is not the name of a dtype, such as "float16"'
                raise FormulaError(message, args[1], str(dtype), dtypes.GROUPS["all"])
            return self.algebra.astype(self.term(args[0]), dtype)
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
            if isinstance(op, ast.Is | ast.IsNot):
                if a is not None and b is not None:
                    raise TermError("`is` compares only with None; use `==`")
                links.append(self.algebra.number((a is b) == isinstance(op, ast.Is)))
            elif isinstance(op, ast.Eq | ast.NotEq) and Term not in (type(a), type(b)):
                links.append(self.algebra.number((a == b) == isinstance(op, ast.Eq)))
            else:
                terms = map(self._numeric, (a, b), operands[index : index + 2])
                links.append(self.algebra.apply(OPERATORS[type(op)], *terms))
        return reduce(lambda a, b: self.algebra.apply("logical_and", a, b), links)

"""The value of one of a formula's expressions, as a term."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

from opsmith_runtime import dtypes
from opsmith_runtime.formula import composites
from opsmith_runtime.formula import subscripts as computed
from opsmith_runtime.formula.frames import (
    Axes,
    Binding,
    Frame,
    Indexed,
    Numbers,
    free_indices,
)
from opsmith_runtime.formula.graph import (
    Index,
    Over,
    outside_reductions,
    unused_index,
)
from opsmith_runtime.formula.indices import Ranges
from opsmith_runtime.formula.syntax import (
    CONSTANTS,
    OPERATORS,
    REDUCERS,
    FormulaError,
    called_op,
    subscripts,
)
from opsmith_runtime.formula.terms import Algebra, Term, TermError

MAX_NODES = 50_000


class Evaluator(ABC):
    """`ranges` are those of the present statement, and `bound` has its indices that are open."""

    def __init__(self, algebra: Algebra, scope: Mapping[str, Binding], frame: Frame) -> None:
        self.algebra, self.scope, self.frame = algebra, dict(scope), frame
        self.ranges = Ranges([], self.scope)
        self.bound: dict[str, Index] = {}
        # For an inlined op, the caller's indices in its arguments, as in `ops.f(x, x[i])`.
        self._reserved = {index for value in scope.values() for index in free_indices(value)}
        self._in_subscript = False

    def _ranges(
        self, expression: ast.expr, left: Sequence[tuple[ast.expr, str | None]] = ()
    ) -> Ranges:
        return Ranges([expression], self.scope, left, self.frame.sizes)

    def _bind(self, names: Sequence[str]) -> tuple[Index, ...]:
        for name in names:
            taken = self._reserved.union(self.bound.values())
            self.bound[name] = unused_index(self.ranges.sizes[name], taken)
        return tuple(self.bound[name] for name in names)

    def term(self, expression: ast.expr) -> Term:
        return self._numeric(self.value(expression), expression)

    def whole_number(self, expression: ast.expr) -> Term:
        """With its integers in int64, as in a subscript."""
        was_inside, self._in_subscript = self._in_subscript, True
        term = self.term(expression)
        self._in_subscript = was_inside
        return term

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

    def value(self, expression: ast.expr, *, keeps_uint64: bool = False) -> Binding:
        try:
            if len(self.algebra.graph) > MAX_NODES and self.frame.checked:
                raise TermError(f"written out, the formula has over {MAX_NODES:,} operations")
            value = self._evaluate(expression)
            if self._in_subscript and isinstance(value, Term):
                is_kept = keeps_uint64 and value.dtype == "uint64"
                return value if is_kept else computed.as_int64(self.algebra, value)
            return value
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
                return computed.position(algebra, self.bound[name])
            case ast.Name(id=name) if name in self.frame.sizes:
                return algebra.attr(((self.frame.sizes[name], 0),), "int64")
            case ast.Name(id=name) if name in CONSTANTS:
                return algebra.number(CONSTANTS[name])
            case ast.Name(id=name):
                ending = ", or is an index with no range here" * self._in_subscript
                raise TermError(f"{name!r} is used before it is assigned{ending}")
            case ast.BinOp(op=ast.Mod() | ast.FloorDiv() | ast.RShift() | ast.BitAnd()):
                return self._shrunk(expression)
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

    def _wide_term(self, expression: ast.expr) -> Term:
        return self._numeric(self.value(expression, keeps_uint64=True), expression)

    def _hash(self, expression: ast.expr) -> Term:
        """Arithmetic that gives a uint64 wraps as it does outside a subscript."""
        if self._in_subscript:
            self._in_subscript = False
            try:
                with suppress(FormulaError):
                    if (term := self.term(expression)).dtype == "uint64":
                        return term
            finally:
                self._in_subscript = True
        return self._wide_term(expression)

    def _shrunk(self, operation: ast.BinOp) -> Term:
        """In a subscript such as `hash % n`, all the bits of a uint64 count."""
        left, right = self._hash(operation.left), self.term(operation.right)
        if self._in_subscript and left.dtype == "uint64":
            if dtypes.KIND[right.dtype] == "i" and (right.constant or 0) >= 0:
                right = self.algebra.astype(right, "uint64")
            else:
                left = computed.as_int64(self.algebra, left)
        return self.algebra.apply(OPERATORS[type(operation.op)], left, right)

    def _element(self, expression: ast.Subscript) -> Term:
        array = self.value(expression.value)
        if not isinstance(array, Indexed):
            if isinstance(array, Numbers):
                raise TermError("an array attr has no subscripts; walk it with `for`")
            what = "is None here" if array is None else "has no dimensions in a `signature`"
            raise TermError(f"`{ast.unparse(expression.value)}` {what}")
        was_inside, self._in_subscript = self._in_subscript, True
        actuals = [
            self.bound[ast.unparse(each)] if self.ranges.is_index(each) else self._wide_term(each)
            for each in subscripts(expression)
        ]
        self._in_subscript = was_inside
        return computed.element(self.algebra, array, actuals, self.frame.boundary)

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
        if name == "logsumexp":
            return composites.logsumexp(self.algebra, operand, over)
        if name in ("safe_sum", "safe_mean"):
            return composites.safe_total(self.algebra, name.removeprefix("safe_"), operand, over)
        if name == "prod" and dtypes.KIND[operand.dtype] == "f" and not self.frame.is_definition:
            return composites.prod(self.algebra, operand, over)
        initial = [self.term(keyword.value) for keyword in call.keywords]
        needs_elements = name in ("max", "min") and not initial
        result = self.algebra.reduce(name, operand, Over(over, needs_elements))
        return self.algebra.apply(f"{name}imum", result, *initial) if initial else result

    @abstractmethod
    def _inline(self, call: ast.Call, count: int) -> list[Term | Indexed]:
        """The `count` outputs of `ops.name(...)`."""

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
        if name == "safe_scale":
            return composites.safe_scale(self.algebra, *map(self.term, args))
        if name == "_bias":
            return self.algebra.number(1023 if self.term(args[0]).dtype == "float64" else 127)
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
    """Whether it uses an input, or a loop's state, outside all reductions."""
    return any(node.op in ("load", "fetch", "state") for node in outside_reductions(term.node))

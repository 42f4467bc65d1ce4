"""Runs a formula's statements on terms, which builds its graph and settles its static branches."""

import ast
from collections.abc import Mapping, Sequence

from opsmith_runtime import dtypes
from opsmith_runtime.formula import inlining, loops
from opsmith_runtime.formula import subscripts as computed
from opsmith_runtime.formula.expressions import Evaluator
from opsmith_runtime.formula.frames import (
    Binding,
    Frame,
    Indexed,
    Numbers,
    Outputs,
)
from opsmith_runtime.formula.graph import (
    Over,
    distinct_indices,
)
from opsmith_runtime.formula.syntax import (
    FormulaError,
    called_op,
    loop_count,
    parse,
    subscripts,
    walked,
)
from opsmith_runtime.formula.terms import Algebra, Term, TermError

# A loop of up to this many rounds, known at compile time and with no `break`, is written out.
_MOST_UNROLLED = 16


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
        if name in tracer.parts:
            gap = computed.missing(tracer.parts[name], sizes)
            raise FormulaError(f"{name}[{gap}] is not assigned", last)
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
    frame = Frame(over=None if over is None else over.indices, checked=False, is_definition=True)
    (term,) = trace(algebra, source, scope, {"out": ()}, frame)
    assert isinstance(term, Term)
    return term


class _Tracer(Evaluator):
    def __init__(
        self, algebra: Algebra, scope: Mapping[str, Binding], outputs: Outputs, frame: Frame
    ) -> None:
        super().__init__(algebra, scope, frame)
        self.outputs = outputs
        # The outputs that are assigned part by part, and are not yet whole.
        self.parts: dict[str, list[computed.Part]] = {}
        self._from_parts: set[str] = set()
        # In a loop, the condition of each `break` so far, with the values of the names there.
        self._breaks: list[tuple[Term, dict[str, Binding]]] | None = None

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
                    self.ranges = self._ranges(call)
                    self.ranges.check_consumed()
                    results = self._inline(call, len(names))
                    self.scope.update(zip(map(ast.unparse, names), results, strict=True))
                case ast.If(test=test, body=body, orelse=orelse):
                    self.ranges = self._ranges(test)
                    condition = None if self.ranges.free() else self.term(test)
                    if condition and condition.constant is not None:
                        self.run(body if condition.constant else orelse)
                    elif condition and isinstance(body[-1], ast.Break):
                        before = dict(self.scope)
                        self.run(body[:-1])
                        self._break(condition, body[-1])
                        self.scope = before
                        self.run(orelse)
                    else:
                        raise FormulaError(
                            "an `if` statement needs a condition known at compile time, or a"
                            " `break`; for one on values, write `a if condition else b`",
                            test,
                        )
                case ast.Break():
                    self._break(self.algebra.number(True), statement)
                case ast.For(target=ast.Name(id=name)):
                    try:
                        self._loop(name, statement)
                    except TermError as error:
                        raise FormulaError(str(error), statement) from None
                case _:
                    raise FormulaError("expected an assignment to one name", statement)

    def _break(self, condition: Term, statement: ast.stmt) -> None:
        if self._breaks is None:
            raise FormulaError("`break` is outside a loop", statement)
        self._breaks.append((condition, dict(self.scope)))

    def _loop(self, name: str, loop: ast.For) -> None:
        algebra, source = self.algebra, loop_count(loop) or loop.iter
        self.ranges = self._ranges(source)
        self.ranges.check_consumed()
        if source is loop.iter:
            walked_over = self.value(source)
            if not isinstance(walked_over, Numbers):
                raise FormulaError("a loop runs over range(n), or over an array attr", source)
            self._rounds(name, walked_over.items, loop.body)
            return
        count = self.whole_number(source)
        if dtypes.KIND[count.dtype] not in "iu":
            raise FormulaError(f"range takes an integer, not {count.dtype}", source)
        nodes = list(walked(loop.body))
        is_short = count.constant is not None and count.constant <= _MOST_UNROLLED
        if is_short and not any(isinstance(node, ast.Break) for node in nodes):
            self._rounds(name, list(map(algebra.counter, range(count.constant))), loop.body)
            return
        targets = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
        for target in targets:
            if isinstance(target, ast.Subscript):
                raise FormulaError(
                    "in this loop each element runs by itself, so only a name can be assigned",
                    target,
                )
        before = self.scope | {name: algebra.counter(0)}
        assigned = dict.fromkeys([name, *(t.id for t in targets if isinstance(t, ast.Name))])
        carried = [each for each in assigned if each in before]

        def terms(scope: Mapping[str, Binding]) -> list[Term]:
            return [
                self._numeric(scope[each], ast.copy_location(ast.Name(each), loop))
                for each in carried
            ]

        def step(number: Term, states: list[Term]) -> tuple[list[Term], Term]:
            self.scope = before | dict(zip(carried, states, strict=True))
            stop = self._rounds(name, [number], loop.body)
            return terms(self.scope), stop

        lasts = loops.traced(algebra, count, terms(before), step)
        self.scope = before | dict(zip(carried, lasts, strict=True))

    def _rounds(self, name: str, values: Sequence[Term], body: Sequence[ast.stmt]) -> Term:
        """Whether a `break` was reached. Each name is left as it was at the first."""
        algebra, outer = self.algebra, self._breaks
        breaks = self._breaks = []
        for value in values:
            self.scope[name] = value
            self.run(body)
        self._breaks, stop = outer, algebra.number(False)
        for condition, scope in reversed(breaks):
            stop = (
                condition
                if stop.constant is False
                else algebra.apply("logical_or", condition, stop)
            )
            later, self.scope = self.scope, {}
            for each in (each for each in later if each in scope):
                a, b = scope[each], later[each]
                if a != b and not (isinstance(a, Term) and isinstance(b, Term)):
                    raise TermError(
                        f"{each} changes in a loop with `break`, so it must be a number"
                    )
                self.scope[each] = a if a == b else algebra.apply("where", condition, a, b)  # type: ignore[arg-type]
        return stop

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
        pairs = list(zip(left, declared or [None] * len(left), strict=True))
        places = [None if declared is None else self._place(*pair) for pair in pairs]
        if any(place is not None for place in places):
            self._assign_part(name, pairs, places, target, expression)
        else:
            self._define(name, pairs, expression)

    def _place(self, subscript: ast.expr, size: str | None) -> int | None:
        """The value of a subscript on the left that is a number, and None for any other."""
        self.ranges, self.bound = self._ranges(subscript), {}
        names = [node.id for node in ast.walk(subscript) if isinstance(node, ast.Name)]
        place = self.term(subscript).constant if set(names) <= self.scope.keys() else None
        if type(place) is not int:
            return None
        if size is None or not size.isdecimal():
            hint = f"use an index, and `a if i == {place} else b`"
            raise FormulaError(f"parts cannot be known to cover the size {size}; {hint}", subscript)
        if not 0 <= place < int(size):
            raise FormulaError(
                f"the subscript {place} is out of range for the size {size}", subscript
            )
        return place

    def _assign_part(
        self,
        name: str,
        pairs: Sequence[tuple[ast.expr, str | None]],
        places: Sequence[int | None],
        target: ast.expr,
        expression: ast.expr,
    ) -> None:
        sizes = self.outputs[name]
        free = [at for at, place in enumerate(places) if place is None]
        parts = self.parts.setdefault(name, [])
        if name in self.scope or computed.overlap(parts, places):
            raise FormulaError(f"some of `{ast.unparse(target)}` is already assigned", target)
        value = self._defined([pairs[at] for at in free], expression)
        formals = distinct_indices(sizes, self._reserved)
        if free:
            assert isinstance(value, Indexed)
            value = self.algebra.renamed(
                value.term, dict(zip(value.formals, (formals[at] for at in free), strict=True))
            )
        parts.append(computed.Part(tuple(places), self._numeric(value, expression)))
        if computed.missing(parts, sizes) is None:
            try:
                self.scope[name] = computed.assembled(self.algebra, self.parts.pop(name), formals)
            except TermError as error:
                raise FormulaError(str(error), target) from None
            self._from_parts.add(name)

    def assign_whole(self, name: str, expression: ast.expr) -> None:
        """An output from a lone expression, whose free indices are matched with its sizes."""
        free = self._ranges(expression).free()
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
        if name in self.parts or name in self._from_parts:
            raise FormulaError(f"some of {name} is already assigned, as a part", expression)
        self.scope[name] = self._defined(left, expression)

    def _defined(
        self, left: Sequence[tuple[ast.expr, str | None]], expression: ast.expr
    ) -> Binding:
        self.ranges = self._ranges(expression, left)
        self.ranges.check_consumed()
        self.bound = {}
        formals = self._bind(self.ranges.left)
        value = Indexed(self.term(expression), formals) if left else self.value(expression)
        self.bound = {}
        return value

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

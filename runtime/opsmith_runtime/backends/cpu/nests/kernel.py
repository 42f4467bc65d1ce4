"""The kernel of a nest. Its lanes are neighbours along one index, of the outputs or of a reduction.

That index is taken in runs (see `slopes`). A long one is done in vectors with no test in them, and
a short one, as at the edge of a stencil, element by element. Both ways give the same bits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from itertools import count
from typing import NamedTuple

from opsmith_runtime.backends.cpu import lowering
from opsmith_runtime.backends.cpu.llvm.functions import WORD, Module, Record, Variable
from opsmith_runtime.backends.cpu.llvm.values import Value, at_least, at_most, where
from opsmith_runtime.backends.cpu.nests import reads, runs
from opsmith_runtime.backends.cpu.nests.slopes import LIMITS, Slopes, slopes_of
from opsmith_runtime.backends.cpu.rows.accumulators import BLOCK, Accumulator
from opsmith_runtime.backends.cpu.rows.short import interleaved
from opsmith_runtime.backends.cpu.rows.strips import Strip
from opsmith_runtime.backends.cpu.support.entries import params_word
from opsmith_runtime.formula import loops
from opsmith_runtime.formula.graph import LOOP, Index, Node, Program, walk
from opsmith_runtime.formula.lowering import lower, single
from opsmith_runtime.formula.second_routes import eager_args, eager_needs, guard_of


class Design(NamedTuple):
    """All that a kernel's code depends on, beside its program. Indices are the nest's own."""

    # The outputs' indices from the outside in, but for a short one that is written out in a strip.
    order: tuple[Index, ...]
    unrolled: tuple[Index, int] | None
    # The index of the lanes: the last of `order`, or one of each of some outermost reductions.
    along: tuple[Index, ...]
    lanes: int
    # For each operand, the stride of each dimension in elements, where it is compiled in.
    steps: tuple[tuple[int | None, ...], ...]
    # Which outputs have the unrolled index as their fastest, and the lanes as the next.
    packed: tuple[bool, ...]
    # Each reduction's indices from the outside in, whether they are few, and the one that is cut.
    reductions: tuple[tuple[tuple[Index, ...], bool, Index], ...]
    indices: tuple[Index, ...]


class Head(NamedTuple):
    """Followed by each index's extent, and by each operand's strides and then shape.

    A unit is a block of the last two of `order`, at one place among the others.
    """

    units: int
    units_per_chunk: int
    block_rows: int
    block_columns: int


class _Scope(NamedTuple):
    """In a strip of lanes, a node with a slope has its value at the start of the run.

    The strip is `shift` elements past that.
    """

    at: dict[Index, Value]
    values: dict[Node, Value]
    slopes: Slopes | None = None
    shift: Value | None = None

    def inside(self, index: Index, position: Value) -> _Scope:
        return self._replace(at={**self.at, index: position}, values=dict(self.values))

    def slope(self, node: Node) -> int | None:
        return 0 if self.slopes is None else self.slopes.of[node]


def emit(program: Program, design: Design, module: Module) -> None:
    _Kernel(module, program, design).emit()


class _Kernel:
    def __init__(self, module: Module, program: Program, design: Design) -> None:
        f = self.f = module.function("task", 2)
        self.program, self.design = program, design
        context, self.chunk = f.args
        self.context, self.rounds = context, f.variable(0)
        self.head = Record(f.load(context), Head._fields)
        words = (f.word(self.head.end(), number) for number in count())
        self.extents = {index: next(words) for index in design.indices}
        self.operands = [
            reads.Operand(
                f.word(context, 1 + number),
                dtype,
                [next(words) for _ in steps],
                [next(words) for _ in steps],
                steps,
            )
            for number, (dtype, steps) in enumerate(
                zip(program.operand_dtypes(), design.steps, strict=True)
            )
        ]
        self.params = {
            node: f.load(f.load(params_word(context)) + WORD * number, node.dtype)
            for number, node in enumerate(lower(program, "vector").params())
        }
        self.binders = {index: node for node in program.nodes() for index in node.bound}

    # The outputs' loops

    def emit(self) -> None:
        f, head = self.f, self.head
        *outer, row, column = [("none", 0), ("none", 1), *self.design.order]
        extents = self.extents | dict.fromkeys([("none", 0), ("none", 1)], f.const(1))
        first = self.chunk * head.units_per_chunk
        with f.loop(first, at_most(first + head.units_per_chunk, head.units)) as unit:
            spans = {}
            for index, block in ((column, head.block_columns), (row, head.block_rows)):
                blocks = (extents[index] + block - 1) / block
                start, unit = unit % blocks * block, unit / blocks
                spans[index] = start, at_most(start + block, extents[index])
            at = {}
            for index in reversed(outer[2:]):
                at[index], unit = unit % extents[index], unit / extents[index]
            self._block(
                _Scope(dict(reversed(at.items())), dict(self.params)),
                row,
                spans[row],
                column,
                spans[column],
            )

    def _block(
        self,
        scope: _Scope,
        row: Index,
        rows: Sequence[Value],
        column: Index,
        columns: Sequence[Value],
    ) -> None:
        f, lanes, outputs = self.f, self.design.lanes, self.program.outputs
        if column not in self.design.along:
            with f.loop(*rows) as place:
                self._elements(scope.inside(row, place), column, *columns)
            return
        slopes = slopes_of(self.program, column)
        # If all rows have the same runs, those are found once for the block.
        is_shared = all(row not in self._loops_for(node.args) for node in slopes.watched)
        with ExitStack() as stack:
            if not is_shared:
                scope = scope.inside(row, stack.enter_context(f.loop(*rows)))
            start, length, is_good = stack.enter_context(self._runs(scope, slopes, *columns))
            in_vectors = is_good & (length >= lanes)

            def rows_of(scope: _Scope) -> Iterator[_Scope]:
                if not is_shared:
                    yield scope._replace(values=dict(scope.values))
                    return
                with f.loop(*rows) as place:
                    yield scope.inside(row, place)

            with f.when(in_vectors):
                at_start = scope.inside(column, start)._replace(slopes=slopes)
                self._hoist(outputs, at_start)
                for inner in rows_of(at_start):
                    self._hoist(outputs, inner)
                    with f.loop(0, length, lanes) as shift:
                        # The last strip overlaps the one before, and writes the same values again.
                        strip = inner._replace(
                            values=dict(inner.values), shift=at_most(shift, length - lanes)
                        )
                        self._write(strip)
            with f.when(~in_vectors):
                for inner in rows_of(scope):
                    self._elements(inner, column, start, start + length)

    def _elements(self, scope: _Scope, index: Index, start: Value, stop: Value) -> None:
        self._hoist(self.program.outputs, scope)
        with self.f.loop(start, stop) as place:
            self._write(scope.inside(index, place))

    def _write(self, scope: _Scope) -> None:
        f, program, design = self.f, self.program, self.design
        scopes = [scope]
        if design.unrolled:
            index, size = design.unrolled
            self._hoist(program.outputs, scope)
            scopes = [scope.inside(index, f.const(place)) for place in range(size)]
        for each in scopes:
            self._evaluate(program.outputs, each)
        outputs = zip(program.outputs, program.subscripts or (), design.packed, strict=True)
        for number, (node, subscripts, is_packed) in enumerate(outputs, len(program.inputs)):
            operand, values = self.operands[number], [self._wide(node, each) for each in scopes]
            for each, value in zip(scopes, values, strict=True):
                address = operand.address(subscripts, each.at)
                if each.slopes is None or each.shift is None:
                    f.store(address, value)
                    continue
                run = operand.run(address, [int(i == each.slopes.lane) for i in subscripts])
                run = run._replace(
                    start=address + run.stride * each.shift,
                    step=None if run.step == -1 else run.step,
                )
                if is_packed:
                    f.store(run.start, interleaved(values))
                    break
                run.write(Strip(f.const(0), design.lanes), value)

    # Runs

    @contextmanager
    def _runs(
        self, scope: _Scope, slopes: Slopes, start: Value, stop: Value
    ) -> Iterator[tuple[Value, Value, Value]]:
        """A loop that gives each run's start and length, and whether it can be done in vectors."""
        f, position = self.f, self.f.variable(start)
        groups: dict[tuple[Index, ...], list[Node]] = {}
        for node in slopes.watched:
            missing = self._loops_for(node.args).difference(scope.at, [slopes.lane])
            groups.setdefault(tuple(sorted(missing, key=lambda index: index[1])), []).append(node)
        with f.forever():
            first = position.get()
            f.leave_if(first >= stop)
            length, is_good = f.variable(stop - first), f.variable(f.const(1, "bool"))
            for indices, nodes in groups.items():
                with ExitStack() as stack:
                    inner = scope.inside(slopes.lane, first)
                    for index in indices:
                        inner = inner.inside(
                            index, stack.enter_context(f.loop(0, self._count(index, inner)))
                        )
                    value = partial(self._value, scope=inner)
                    for node in nodes:
                        edges = runs.edges(node, slopes, self.operands, value)
                        for line, slope, is_needed in edges:
                            length.set(at_most(length.get(), at_least(runs.steps(line, slope), 1)))
                            if is_needed:
                                is_good.set(is_good.get() & (line >= 0))
            found = length.get()
            yield first, found, is_good.get()
            position.set(first + found)

    def _loops_for(self, nodes: Sequence[Node]) -> set[Index]:
        """The indices of some nodes and, for those of loops, the indices of their counts."""
        indices = {index for node in nodes for index in node.indices}
        return indices.union(
            *(self._loops_for(self.binders[i].args[:1]) for i in indices if i[0] == LOOP)
        )

    def _count(self, index: Index, scope: _Scope) -> Value:
        return (
            self._value(self.binders[index].args[0], scope)
            if index[0] == LOOP
            else self.extents[index]
        )

    # Values

    def _hoist(self, roots: Iterable[Node], scope: _Scope) -> None:
        """Compute all that the scope already settles."""
        nodes = walk(roots, lambda node: () if node in scope.values else eager_needs(node))
        before_strips = scope.slopes is not None and scope.shift is None
        settled = [
            node
            for node in nodes
            if node.indices <= scope.at.keys() and not (before_strips and scope.slope(node) is None)
        ]
        self._evaluate(settled, scope)

    def _evaluate(self, roots: Iterable[Node], scope: _Scope) -> None:
        for node in walk(roots, lambda node: () if node in scope.values else eager_needs(node)):
            if node not in scope.values:
                scope.values[node] = self._computed(node, scope)

    def _value(self, node: Node, scope: _Scope) -> Value:
        self._evaluate([node], scope)
        return scope.values[node]

    def _wide(self, node: Node, scope: _Scope) -> Value:
        """A node's value for each lane."""
        value, slope, lanes = self._value(node, scope), scope.slope(node), self.design.lanes
        if scope.slopes is None or slope is None:
            return value
        if node.op == "const":
            return self.f.const(node.value, node.dtype, lanes)
        return self._line(value, slope, scope) if slope else value.splat(lanes)

    def _line(self, first: Value, slope: int, scope: _Scope) -> Value:
        assert scope.shift is not None
        return (
            first + scope.shift * slope + self.f.lane_numbers(self.design.lanes).to("int64") * slope
        )

    def _computed(self, node: Node, scope: _Scope) -> Value:
        is_wide = scope.slope(node) is None
        lanes = self.design.lanes if is_wide else 1
        if node.op == "index":
            return scope.at[node.value]
        if node.op == "param":  # Lowering drops it.
            return self.f.const(0, node.dtype)
        if node.op in ("load", "fetch"):
            return self._read(node, scope, lanes)
        if node.op == "_second_route":
            is_rare, usual = (self._in_lanes(arg, scope, lanes) for arg in eager_args(node))
            inner = scope._replace(values=dict(scope.values))
            rare = partial(self._in_lanes, node.args[1], inner, lanes)
            return lowering.on_demand(is_rare, rare, usual)
        if node.reduces and (guard := guard_of(node)):
            reduced = partial(self._reduced, node, scope._replace(values=dict(scope.values)), lanes)
            unused = self.f.const(0, node.dtype, lanes)
            return lowering.on_demand(self._in_lanes(guard, scope, lanes), reduced, unused)
        if node.reduces:
            return self._reduced(node, scope, lanes)
        if node.op == "loop":
            return self._loop(node, scope, lanes)
        if node.op == "after":
            return scope.values[loops.parts_of(node.args[0]).states[node.value]]
        if (
            scope.slopes
            and scope.slope(node)
            and (node.op in LIMITS or (node.op == "_wrap" and node in scope.slopes.strict))
        ):
            return scope.values[next(arg for arg in node.args if scope.slope(arg))]
        args = [self._wide(arg, scope) if is_wide else scope.values[arg] for arg in node.args]
        if node.op in ("const", "cast", "branch"):
            return lowering.compute(self.f, node, args, lanes)
        if node.op == "_wrap":  # Most subscripts need no division.
            result = self.f.variable(args[0])
            with self.f.when((~reads.within(*args)).any()):
                result.set(self._primitive(node, args, lanes))
            return result.get()
        return self._primitive(node, args, lanes)

    def _primitive(self, node: Node, args: list[Value], lanes: int) -> Value:
        program = single(node.op, node.dtype, tuple(arg.dtype for arg in node.args), "vector")
        values: dict[Node, Value] = {}
        lowering.evaluate(self.f, program.nodes(), values, lanes, lambda each: args[each.value])
        return values[program.outputs[0]]

    def _read(self, node: Node, scope: _Scope, lanes: int) -> Value:
        operand, subscripts, slopes = self.operands[node.value[0]], node.value[1], scope.slopes
        if slopes and node not in slopes.direct:
            computed = [self._wide(arg, scope) for arg in node.args]
            at = scope.at | {slopes.lane: self._line(scope.at[slopes.lane], 1, scope)}
            addresses = operand.address(subscripts, at, computed)
            return reads.gathered(addresses, node.dtype, operand.tests(subscripts, computed))
        computed = [scope.values[arg] for arg in node.args]
        tests = operand.tests(subscripts, computed)
        if slopes and node in slopes.strict:
            tests = [test for test, arg in zip(tests, node.args, strict=True) if not slopes.of[arg]]
        address = operand.address(subscripts, scope.at, computed)
        run = operand.run(address, slopes.along(node) if slopes else ())
        shift = scope.shift if lanes > 1 and scope.shift is not None else self.f.const(0)
        return reads.read(reads.guarded(run, tests, shift), lanes)

    def _in_lanes(self, node: Node, scope: _Scope, lanes: int) -> Value:
        return self._wide(node, scope) if lanes > 1 else self._value(node, scope)

    # Loops inside

    def _poll(self) -> None:
        """One element can take any time, so its loops look out for Ctrl-C now and then."""
        f = self.f
        self.rounds.set(self.rounds.get() + 1)
        is_due = self.rounds.get() & 0xFFF == 0
        with f.when(is_due, rarely=True), f.when(f.call("stopped", "int64", self.context) != 0):
            f.returns()

    def _loop(self, node: Node, scope: _Scope, lanes: int) -> Value:
        """It leaves each state's last value in the scope."""
        f, parts = self.f, loops.parts_of(node)
        states = [f.variable(self._in_lanes(first, scope, lanes)) for first in parts.firsts]
        in_step = scope.slope(parts.count) == 0
        running = f.variable(f.const(1, "bool", lanes))
        with f.loop(0, scope.values[parts.count] if in_step else 2**63 - 1) as number:
            live = (
                running.get()
                if in_step
                else running.get() & (self._wide(parts.count, scope) > number)
            )
            is_masked = parts.can_stop or not in_step
            if is_masked:
                f.leave_if(~live.any())
            self._poll()
            inner = scope.inside(node.value.index, number)
            inner.values.update(zip(parts.states, map(Variable.get, states), strict=True))
            nexts = [self._in_lanes(each, inner, lanes) for each in parts.nexts]
            running.set(live & ~self._in_lanes(parts.stop, inner, lanes))
            for state, value in zip(states, nexts, strict=True):
                state.set(where(live, value, state.get()) if is_masked else value)
        scope.values.update(zip(parts.states, map(Variable.get, states), strict=True))
        return f.const(0, "bool")

    def _reduced(self, node: Node, scope: _Scope, lanes: int) -> Value:
        f, (operand,), accumulator = self.f, node.args, Accumulator(self.f, node, 2 * BLOCK)
        if not node.bound:
            return self._in_lanes(operand, scope, lanes).to(node.dtype)
        order, are_few, cut = next(
            each for each in self.design.reductions if node.bound[0] in each[0]
        )
        spans = {index: (f.const(0), self.extents[index]) for index in order}
        if segment := node.value.segment:
            length = (self.extents[cut] + self.extents[segment] - 1) / self.extents[segment]
            start = at_most(scope.at[segment] * length, self.extents[cut])
            spans[cut] = start, at_most(start + length, self.extents[cut])
        *outer, last = order
        own_lanes = last in self.design.along and scope.slopes is None
        total = _Total(accumulator, lanes, are_few, self._poll)
        in_vectors = (
            _Total(accumulator, self.design.lanes, False, self._poll) if own_lanes else None
        )
        if any(each.bound and each not in scope.values for each in walk([operand])):
            self._poll()
        with ExitStack() as stack:
            for index in outer:
                scope = scope.inside(index, stack.enter_context(f.loop(*spans[index])))
                self._hoist([operand], scope)

            def term(place: Value) -> Value:
                return self._in_lanes(operand, scope.inside(last, place), lanes)

            if in_vectors is None:
                total.add(*spans[last], 1, term)
            else:
                slopes, width = slopes_of(self.program, last), self.design.lanes
                start, length, is_good = stack.enter_context(
                    self._runs(scope, slopes, *spans[last])
                )
                whole = where(is_good, length & -width, 0)
                inner = scope.inside(last, start)._replace(slopes=slopes)
                self._hoist([operand], inner)

                def strip(shift: Value) -> Value:
                    return self._wide(
                        operand, inner._replace(values=dict(inner.values), shift=shift)
                    )

                in_vectors.add(f.const(0), whole, width, strip)
                total.add(start + whole, start + length, 1, term)
        results = [total.result(lanes), *([in_vectors.result(1)] if in_vectors else [])]
        return reduce(accumulator.step, results)


class _Total:
    """A reduction so far. If its terms are few, they are one block. Else it polls after each."""

    def __init__(
        self, accumulator: Accumulator, lanes: int, are_few: bool, poll: Callable[[], None]
    ) -> None:
        self._accumulator, self._lanes, self._are_few = accumulator, lanes, are_few
        self._poll = poll
        block = accumulator.new_block(lanes)
        self._f = block.f
        self._block = self._f.variable(block)
        self._state = list(map(self._f.variable, accumulator.new_state(lanes)))

    def add(self, start: Value, stop: Value, step: int, term: Callable[[Value], Value]) -> None:
        f = self._f
        with ExitStack() as stack:
            if not self._are_few:
                start = stack.enter_context(f.loop(start, stop, 2 * BLOCK * step))
                stop = at_most(start + 2 * BLOCK * step, stop)
            with f.loop(start, stop, step) as place:
                value = term(place)
                self._block.set(self._accumulator.add(self._block.get(), value))
            if not self._are_few:
                state = self._accumulator.flush(
                    [each.get() for each in self._state], self._block.get()
                )
                for variable, value in zip(self._state, state, strict=True):
                    variable.set(value)
                self._block.set(self._accumulator.new_block(self._lanes))
                self._poll()

    def result(self, lanes: int) -> Value:
        if self._are_few:
            return self._accumulator.total_of(self._block.get()).to(
                self._accumulator.state_dtypes[0]
            )
        return self._accumulator.result([each.get() for each in self._state], lanes)

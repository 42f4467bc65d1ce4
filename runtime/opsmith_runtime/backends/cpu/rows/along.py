"""The kernel whose vectors run along a row. It finishes one row, in the cache, before the next."""

from collections.abc import Sequence

from opsmith_runtime.backends.cpu import lowering
from opsmith_runtime.backends.cpu.llvm.functions import Module, Variable
from opsmith_runtime.backends.cpu.llvm.values import Value, at_most, where
from opsmith_runtime.backends.cpu.rows.accumulators import BLOCK, Accumulator
from opsmith_runtime.backends.cpu.rows.nests import CACHE_BYTES, Design, Nest
from opsmith_runtime.backends.cpu.rows.strips import Run, Strip
from opsmith_runtime.backends.cpu.support.entries import shared_word
from opsmith_runtime.formula.graph import Node, Program
from opsmith_runtime.formula.passes import Pass, cached_nodes, passes_of


def emit(program: Program, design: Design, module: Module) -> None:
    _Kernel(Nest(module.function("task", 2), program, design)).emit()


class _Kernel:
    def __init__(self, nest: Nest) -> None:
        self.nest, self.f, self.lanes = nest, nest.f, nest.design.lanes
        self.passes = passes_of(
            nest.program, nest.design.roles, lowering.is_costly, caches=nest.design.caches
        )
        self.usual = [each for each in self.passes if each.guard is None]
        self.longest = max(self.usual, key=lambda p: lowering.element_ns(p.eager), default=None)
        cached = cached_nodes(self.passes)
        self.cached = cached
        self.caches = {
            node: self.f.stack(CACHE_BYTES // len(cached))
            for node in cached
            if nest.design.borrowed is None
        }

    def emit(self) -> None:
        nest, f = self.nest, self.f
        for operand in nest.columns:
            f.call(
                "memset", "int64", nest.starts[operand], f.const(0, "int32"), nest.head.group_bytes
            )
        with nest.units() as row:
            addresses, lengths = nest.locate(row, nest.design.row_loops)
            if nest.design.one_answer:
                lengths[0] = where(f.atomic_load(shared_word(nest.context)) != 0, 0, lengths[0])
            scalars = dict(nest.params)
            for each in self.passes:
                run = self._pass if each.guard is None else self._guarded_pass
                scalars |= run(each, addresses, lengths, scalars)
            outputs = nest.outputs("row")
            self._settle([node for _, node in outputs], addresses, scalars)
            for operand, node in outputs:
                f.store(addresses[operand], scalars[node])

    def _settle(
        self, roots: Sequence[Node], addresses: list[Value], scalars: dict[Node, Value]
    ) -> None:
        """Compute values that are the same throughout the row."""
        lowering.evaluate(self.f, roots, scalars, 1, lambda node: self.nest.scalar(addresses, node))

    def _guarded_pass(
        self, this: Pass, start: list[Value], lengths: list[Value], scalars: dict[Node, Value]
    ) -> dict[Node, Value]:
        assert this.guard is not None
        self._settle([this.guard], start, scalars)
        results = {node: self.f.variable(self.f.const(0, node.dtype)) for node in this.reductions}
        with self.f.when(scalars[this.guard], rarely=True):
            for node, value in self._pass(this, start, lengths, dict(scalars)).items():
                results[node].set(value)
        return {node: result.get() for node, result in results.items()}

    def _pass(
        self, this: Pass, start: list[Value], lengths: list[Value], scalars: dict[Node, Value]
    ) -> dict[Node, Value]:
        f, lanes = self.f, self.lanes
        self._settle(this.fixed, start, scalars)
        fixed = {
            node: f.const(node.value, node.dtype, lanes)
            if node.op == "const"
            else scalars[node].splat(lanes)
            for node in this.fixed
        }
        accumulators = [Accumulator(f, node) for node in this.reductions]
        narrow = min(lanes, max(4, lanes // 4))
        states = [list(map(f.variable, each.new_state(narrow))) for each in accumulators]
        can_stop = not this.outputs and all(node.op in ("any", "all") for node in this.reductions)
        can_stop = can_stop and not self.nest.design.caches

        def flush(blocks: Sequence[Value]) -> None:
            for accumulator, state, block in zip(accumulators, states, blocks, strict=True):
                for variable, value in zip(
                    state, accumulator.flush(_values(state), block), strict=True
                ):
                    variable.set(value)

        def step(addresses: list[Value], strip: Strip, blocks: Sequence[Value]) -> list[Value]:
            values = self._strip(this, addresses, strip, dict(fixed))
            triples = zip(accumulators, blocks, this.reductions, strict=True)
            return [
                each.add(block, values[node.args[0]], strip.mask()) for each, block, node in triples
            ]

        def decided() -> Value:
            verdict = f.const(1, "bool")
            for accumulator, state in zip(accumulators, states, strict=True):
                verdict &= accumulator.is_decided(_values(state))
            return verdict

        with self.nest.outer_along(start, lengths, decided if can_stop else None) as addresses:
            whole = lengths[-1] & -lanes
            with f.loop(0, whole, BLOCK * lanes if accumulators else 1 << 62) as first:
                if can_stop:
                    f.leave_if(decided())
                blocks = [f.variable(each.new_block(lanes)) for each in accumulators]
                stop = at_most(first + BLOCK * lanes, whole) if accumulators else whole
                with f.loop(first, stop, lanes) as position:
                    added = step(addresses, Strip(position, lanes), _values(blocks))
                    for block, value in zip(blocks, added, strict=True):
                        block.set(value)
                flush(_values(blocks))
            if self.nest.design.ragged:
                with f.when(whole < lengths[-1]):
                    rest = Strip(whole, lanes, lengths[-1] - whole)
                    flush(step(addresses, rest, [each.new_block(lanes) for each in accumulators]))
        if self.nest.design.one_answer:
            with f.when(decided()):
                f.atomic("xchg", shared_word(self.nest.context), 1)
        triples = zip(this.reductions, accumulators, states, strict=True)
        return {node: each.result(_values(state), 1) for node, each, state in triples}

    def _strip(
        self, this: Pass, addresses: list[Value], strip: Strip, values: dict[Node, Value]
    ) -> dict[Node, Value]:
        nest, f = self.nest, self.f

        def cache(node: Node) -> tuple[Run, Strip]:
            if nest.design.borrowed is not None:
                return nest.run(addresses, nest.design.borrowed), strip
            # The stack has room for whole vectors.
            return Run(self.caches[node], node.dtype, f.const(0), 1), strip._replace(rest=None)

        values |= {node: Run.read(*cache(node)) for node in this.restored}
        lowering.evaluate(
            f, this.eager, values, self.lanes, lambda n: nest.run(addresses, n.value).read(strip)
        )
        if this is self.longest and nest.design.prefetches:
            self._prefetch(addresses, strip, is_last=this is self.usual[-1])
        for node in this.eager:
            if node in self.cached:
                Run.write(*cache(node), values[node])
        for number in this.outputs:
            run, value = (
                nest.run(addresses, nest.first_output + number),
                values[nest.program.outputs[number]],
            )
            is_column = nest.design.roles[number] == "column"
            run.write(strip, run.read(strip) + value.to(run.dtype) if is_column else value)
        return values

    def _prefetch(self, addresses: list[Value], strip: Strip, *, is_last: bool) -> None:
        """The pass that computes most also fetches the next row, and what later passes write."""
        nest = self.nest
        for operand, next_row in enumerate(nest.strides[nest.design.row_loops - 1]):
            if operand not in nest.columns:
                ahead = next_row if is_last or operand < nest.first_output else 0
                nest.run(addresses, operand).prefetch(strip, ahead)


def _values(variables: Sequence[Variable]) -> list[Value]:
    return [variable.get() for variable in variables]

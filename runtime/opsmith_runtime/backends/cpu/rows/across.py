"""The kernel whose lanes are different rows: for rows that run down memory.

It takes a tile of neighbouring rows through each pass together, a block of positions at a time,
and keeps each row's running values in scratch memory.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

from opsmith_runtime.backends.cpu import lowering
from opsmith_runtime.backends.cpu.llvm.functions import Module
from opsmith_runtime.backends.cpu.llvm.values import Value, at_most
from opsmith_runtime.backends.cpu.lowering import stored
from opsmith_runtime.backends.cpu.rows.accumulators import BLOCK, Accumulator
from opsmith_runtime.backends.cpu.rows.nests import CACHE_BYTES, Design, Nest
from opsmith_runtime.backends.cpu.rows.strips import Strip, strips
from opsmith_runtime.dtypes import itemsize
from opsmith_runtime.formula.graph import Node, Program
from opsmith_runtime.formula.passes import Pass, cached_nodes, passes_of

_SCRATCH_BYTES = 1 << 16


def widest_tile(program: Program, passes: Sequence[Pass], lanes: int) -> int:
    """The most rows whose running values fit the scratch memory."""
    slots = 2 * sum(node.reduces for node in program.nodes()) + sum(len(_kept(p)) for p in passes)
    return max(1, min(2048, _SCRATCH_BYTES // (8 * max(slots, 1))) // lanes) * lanes


def _kept(this: Pass) -> list[Node]:
    return [node for node in this.fixed if node.op not in ("const", "param")]


def emit(program: Program, design: Design, module: Module) -> None:
    _Kernel(Nest(module.function("task", 2), program, design)).emit()


class _Kernel:
    def __init__(self, nest: Nest) -> None:
        self.nest, self.f, self.lanes = nest, nest.f, nest.design.lanes
        f, program = self.f, nest.program
        self.passes = passes_of(
            program, nest.design.roles, lowering.is_costly, caches=nest.design.caches
        )
        width = widest_tile(program, self.passes, self.lanes)
        self.accumulators = {node: Accumulator(f, node) for node in program.nodes() if node.reduces}
        self.states = {
            node: [(f.stack(width * itemsize(dtype)), dtype) for dtype in each.state_dtypes]
            for node, each in self.accumulators.items()
        }
        kept = dict.fromkeys(node for each in self.passes for node in _kept(each))
        self.kept = {node: f.stack(width * itemsize(node.dtype)) for node in kept}
        cached = cached_nodes(self.passes)
        self.caches = {node: f.stack(CACHE_BYTES // len(cached)) for node in cached}

    def emit(self) -> None:
        nest = self.nest
        with nest.tiles() as (addresses, lengths, self.width):
            for each in self.passes:
                with self._if_needed(each, addresses):
                    self._begin(each, addresses)
                    self._pass(each, addresses, lengths)
            if outputs := nest.outputs("row"):
                for strip in self._strips():
                    values = self._settled([node for _, node in outputs], addresses, strip)
                    for operand, node in outputs:
                        nest.run(addresses, operand).write(strip, values[node])

    def _if_needed(self, this: Pass, addresses: list[Value]) -> AbstractContextManager[None]:
        if this.guard is None:
            return nullcontext()
        is_needed = self.f.variable(self.f.const(0, "bool"))
        for strip in self._strips():
            guard, mask = self._settled([this.guard], addresses, strip)[this.guard], strip.mask()
            is_needed.set(is_needed.get() | (guard if mask is None else guard & mask).any())
        return self.f.when(is_needed.get(), rarely=True)

    def _strips(self) -> Iterator[Strip]:
        return strips(self.f, self.width, self.lanes, ragged=self.nest.design.ragged)

    def _get(self, scratch: Value, dtype: str, position: Value) -> Value:
        return self.f.load(scratch + position * itemsize(dtype), stored(dtype), self.lanes)

    def _put(self, scratch: Value, position: Value, value: Value) -> None:
        self.f.store(scratch + position * itemsize(value.dtype), value)

    def _state(self, node: Node, strip: Strip) -> list[Value]:
        return [self._get(scratch, dtype, strip.position) for scratch, dtype in self.states[node]]

    def _set_state(self, node: Node, strip: Strip, state: Sequence[Value]) -> None:
        for (scratch, _), value in zip(self.states[node], state, strict=True):
            self._put(scratch, strip.position, value)

    def _settled(
        self, roots: Sequence[Node], addresses: list[Value], strip: Strip
    ) -> dict[Node, Value]:
        """Values that are the same throughout a row, from the reductions that are finished."""

        def load(node: Node) -> Value:
            if node.reduces:
                return self.accumulators[node].result(self._state(node, strip), self.lanes)
            if node.op == "param":
                return self.nest.params[node].splat(self.lanes)
            return self.nest.run(addresses, node.value).read(strip)

        values: dict[Node, Value] = {}
        lowering.evaluate(self.f, roots, values, self.lanes, load)
        return values

    def _begin(self, this: Pass, addresses: list[Value]) -> None:
        for strip in self._strips():
            values = self._settled(_kept(this), addresses, strip)
            for node in _kept(this):
                self._put(self.kept[node], strip.position, values[node])
            for node in this.reductions:
                self._set_state(node, strip, self.accumulators[node].new_state(self.lanes))

    def _pass(self, this: Pass, start: list[Value], lengths: list[Value]) -> None:
        nest, f = self.nest, self.f
        accumulators = [self.accumulators[node] for node in this.reductions]
        with nest.outer_along(start, lengths) as addresses, f.loop(0, lengths[-1], BLOCK) as first:
            for strip in self._strips():
                fixed = self._settled([n for n in this.fixed if n not in self.kept], start, strip)
                fixed |= {n: self._get(self.kept[n], n.dtype, strip.position) for n in _kept(this)}
                blocks = [f.variable(each.new_block(self.lanes)) for each in accumulators]
                with f.loop(first, at_most(first + BLOCK, lengths[-1])) as position:
                    here = nest.moved(addresses, -1, position)
                    values = self._position(this, here, position, strip, dict(fixed))
                    for each, block, node in zip(
                        accumulators, blocks, this.reductions, strict=True
                    ):
                        block.set(each.add(block.get(), values[node.args[0]]))
                for each, block, node in zip(accumulators, blocks, this.reductions, strict=True):
                    self._set_state(node, strip, each.flush(self._state(node, strip), block.get()))

    def _position(
        self,
        this: Pass,
        addresses: list[Value],
        position: Value,
        strip: Strip,
        values: dict[Node, Value],
    ) -> dict[Node, Value]:
        nest = self.nest
        place = position * nest.head.tile_width + strip.position if self.caches else position
        values |= {node: self._get(self.caches[node], node.dtype, place) for node in this.restored}
        lowering.evaluate(
            self.f,
            this.eager,
            values,
            self.lanes,
            lambda n: nest.run(addresses, n.value).read(strip),
        )
        for node in this.eager:
            if node in self.caches:
                self._put(self.caches[node], place, values[node])
        for number in this.outputs:
            run = nest.run(addresses, nest.first_output + number)
            run.write(strip, values[nest.program.outputs[number]])
        return values

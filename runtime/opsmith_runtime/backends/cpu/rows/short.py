"""The kernel for rows of a few elements. Its lanes are different rows, held whole in registers."""

from collections.abc import Sequence
from functools import reduce

from opsmith_runtime.backends.cpu import lowering
from opsmith_runtime.backends.cpu.llvm.functions import Module
from opsmith_runtime.backends.cpu.llvm.values import Value, where
from opsmith_runtime.backends.cpu.rows.accumulators import Accumulator
from opsmith_runtime.backends.cpu.rows.nests import Design, Nest
from opsmith_runtime.backends.cpu.rows.strips import Run, Strip, strips
from opsmith_runtime.formula.graph import Node, Program, walk
from opsmith_runtime.formula.second_routes import eager_args

LONGEST = 16

_Values = dict[Node, list[Value]]


def emit(program: Program, design: Design, module: Module) -> None:
    _Kernel(Nest(module.function("task", 2), program, design)).emit()


class _Kernel:
    def __init__(self, nest: Nest) -> None:
        self.nest, self.f, self.lanes = nest, nest.f, nest.design.lanes
        self.positions = range(nest.design.short)
        zeros = self.f.const(0, "float64", self.lanes)
        self.sums = {
            operand: [self.f.variable(zeros) for _ in self.positions] for operand in nest.columns
        }

    def emit(self) -> None:
        nest, f = self.nest, self.f
        with nest.tiles() as (addresses, _, width):
            for strip in strips(f, width, self.lanes, ragged=nest.design.ragged):
                values = self._compute(nest.program.outputs, addresses, strip, {})
                self._write(addresses, strip, values)
        for operand, sums in self.sums.items():
            for position, lanes in enumerate(variable.get() for variable in sums):
                total = reduce(Value.__add__, [lanes.shuffle([lane]) for lane in range(self.lanes)])
                f.store(nest.starts[operand] + nest.strides[-1][operand] * position, total)

    def _runs(self, addresses: list[Value], operand: int) -> list[Run]:
        return [self.nest.run(self.nest.moved(addresses, -1, at), operand) for at in self.positions]

    def _is_packed(self, operand: int, strip: Strip) -> bool:
        """Whether the strip's rows lie end to end, so that one wide vector holds them all."""
        return self.nest.design.packed[operand] and strip.rest is None

    def _compute(
        self, roots: Sequence[Node], addresses: list[Value], strip: Strip, values: _Values
    ) -> _Values:
        """`values`, with those of some nodes at each position of the row."""
        nest, lanes, length = self.nest, self.lanes, len(self.positions)

        for node in walk(roots, lambda node: () if node in values else eager_args(node)):
            if node in values:
                continue
            positions = self.positions if node.indices else range(1)
            if node.op == "param":
                found = [nest.params[node].splat(lanes)]
            elif node.op == "input" and node.indices and self._is_packed(node.value, strip):
                run, whole = _flat(nest.run(addresses, node.value), strip, length)
                rows = run.read(whole)
                found = [rows.shuffle(list(range(at, rows.lanes, length))) for at in self.positions]
            elif node.op == "input":
                runs = self._runs(addresses, node.value)
                found = [run.read(strip) for run in (runs if node.indices else runs[:1])]
            elif node.reduces:
                found = [Accumulator(self.f, node, length).of_few(values[node.args[0]])]
            elif node.op == "_second_route":
                is_rare, rare, usual = node.args
                results = [self.f.variable(values[usual][at]) for at in positions]
                is_needed = reduce(Value.__or__, [values[is_rare][at] for at in positions])
                with self.f.when(is_needed.any(), rarely=True):
                    known = self._compute([rare], addresses, strip, dict(values))
                    for at, result in enumerate(results):
                        result.set(where(*(known[arg][at] for arg in node.args)))
                found = [result.get() for result in results]
            else:
                found = [
                    lowering.compute(self.f, node, [values[arg][at] for arg in node.args], lanes)
                    for at in positions
                ]
            values[node] = found if node.indices else found * length
        return values

    def _write(self, addresses: list[Value], strip: Strip, values: _Values) -> None:
        nest, mask = self.nest, strip.mask()
        for operand, node in nest.outputs("row"):
            nest.run(addresses, operand).write(strip, values[node][0])
        for operand, node in nest.outputs("column"):
            for total, value in zip(self.sums[operand], values[node], strict=True):
                total.set(
                    total.get() + (value if mask is None else where(mask, value, 0)).to("float64")
                )
        for operand, node in nest.outputs("element"):
            if self._is_packed(operand, strip):
                run, whole = _flat(nest.run(addresses, operand), strip, len(self.positions))
                run.write(whole, interleaved(values[node]))
            else:
                for run, value in zip(self._runs(addresses, operand), values[node], strict=True):
                    run.write(strip, value)


def _flat(run: Run, strip: Strip, length: int) -> tuple[Run, Strip]:
    return run._replace(step=1), Strip(strip.position * length, strip.lanes * length)


def interleaved(columns: list[Value]) -> Value:
    lanes, joined = columns[0].lanes, columns
    while len(joined) > 1:
        pairs = zip(joined[::2], [*joined[1::2], None], strict=False)
        joined = [a.shuffle(list(range(2 * a.lanes)), b) for a, b in pairs]
    return joined[0].shuffle(
        [at * lanes + lane for lane in range(lanes) for at in range(len(columns))]
    )

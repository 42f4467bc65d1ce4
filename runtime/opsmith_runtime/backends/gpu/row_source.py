"""The CUDA source of a row kernel: a program's passes, as functors for the loops of `rows.cuh`."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from opsmith_runtime.backends.gpu import row_loops
from opsmith_runtime.backends.gpu.row_loops import Form, Grain
from opsmith_runtime.backends.gpu.source import CUDA
from opsmith_runtime.formula import c_source
from opsmith_runtime.formula.graph import Node, Program, walk
from opsmith_runtime.formula.lowering import step_program
from opsmith_runtime.formula.passes import Pass, cached_nodes
from opsmith_runtime.formula.reductions import REDUCTIONS
from opsmith_runtime.formula.second_routes import eager_args

ENTRY = "opsmith_rows"

_KERNEL = """\
#include "rows.cuh"

struct Loop {{
  using Layout = RowLayout<{index}, {form.ranks[0]}, {form.ranks[1]}, {operands}>;
  using Team = ::Team<{form.threads}, {form.team}, {form.spacing}>;
  static constexpr int packs = {form.packs}, width = {form.width};
  static constexpr bool {flags};
  static constexpr Cut cut = Cut::{form.cut};
  static constexpr Grain grain = Grain::{grain};
}};

{functions}
extern "C" __global__ void __launch_bounds__({form.threads}) {entry}(
    {parameters}) {{
{body}
}}
"""

_OUTPUTS = {"element": "ElementOutput", "row": "RowValue", "column": "ColumnOutput"}
_SUMS = {"float32": "Float32Sum", "float64": "Float64Sum"}


def rowwise(program: Program, form: Form, grain: Grain) -> str:
    """The entry takes a lowered program's inputs, outputs and params, and then the layout."""
    stored = row_loops.stored_dtypes(program, form.roles)
    parameters = [
        f"{CUDA.stored(dtype)} a{at}" if access == "value" else f"char *a{at}"
        for at, (dtype, access) in enumerate(zip(stored, form.accesses, strict=True))
    ]
    parameters += [f"{CUDA.stored(node.dtype)} p{at}" for at, node in enumerate(program.params())]
    folds = {(n.op, n.dtype): None for n in program.nodes() if n.reduces and not _sums_floats(n)}
    steps = [
        c_source.function(f"{op}_{dtype}", step_program(op, dtype, "c"), CUDA)
        for op, dtype in folds
    ]
    return _KERNEL.format(
        index=CUDA.types[form.index_dtype],
        operands=len(stored),
        form=form,
        flags=f"held = {form.held}, contiguous = {form.contiguous}, ragged = {form.ragged}".lower(),
        grain=grain,
        functions=c_source.support(program.nodes(), CUDA) + "\n".join(steps),
        entry=ENTRY,
        parameters=", ".join([*parameters, "const Loop::Layout layout"]),
        body="\n".join(_indented(_Body(program, form).lines())),
    )


def _sums_floats(reduction: Node) -> bool:
    return reduction.op == "sum" and reduction.args[0].dtype in _SUMS


def _accumulator(reduction: Node, name: str) -> str:
    op, dtype = reduction.op, reduction.dtype
    if _sums_floats(reduction):
        return f"{_SUMS[reduction.args[0].dtype]} {name} = {{}};"
    identity = c_source.literal(+REDUCTIONS[op].identity(dtype), dtype)
    return f"Fold<{CUDA.stored(dtype)}, {op}_{dtype}> {name} = {{{identity}}};"


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


class _Body:
    """Node n is `vn`, with accumulator `rn` and saved values `cn`. Arrays are `xn` and `yn`."""

    def __init__(self, program: Program, form: Form) -> None:
        self._program, self._form = program, form
        self._passes = row_loops.passes(program, form.roles, held=form.held)
        self._cached = cached_nodes(self._passes)
        self._numbers = {node: number for number, node in enumerate(program.nodes())}
        self._names = {node: f"v{number}" for node, number in self._numbers.items()}
        self._settled: set[Node] = set()

        inputs = [node for node in self._numbers if node.op == "input"]
        arrays = [node for node in inputs if form.accesses[node.value] != "value"]
        self._streams = [node for node in arrays if node.indices]
        self._row_values = [node for node in arrays if not node.indices]
        self._given = {node: f"a{node.value}" for node in inputs}
        self._given |= {node: f"x{node.value}[slot]" for node in self._streams}
        self._given |= {node: f"x{node.value}.read(row)" for node in self._row_values}
        self._given |= {node: f"p{at}" for at, node in enumerate(program.params())}
        self._given |= {
            node: f"Loop::Team::combined(r{number}.partial()).result()"
            for node, number in self._numbers.items()
            if node.reduces
        }

    def lines(self) -> list[str]:
        columns = "".join(f", y{number}" for number in self._outputs("column"))
        return [
            *self._operands(),
            "for_each_row<Loop>(layout, [&](const Row<Loop> &row) {",
            *_indented(self._row()),
            f"}}{columns});",
        ]

    def _outputs(self, role: str) -> list[int]:
        return [number for number, each in enumerate(self._form.roles) if each == role]

    def _operands(self) -> list[str]:
        lines = []
        for node in (*self._streams, *self._row_values):
            at, kind = node.value, "ElementInput" if node.indices else "RowValue"
            repeats = ", true" if node.indices and self._form.accesses[at] == "repeats" else ""
            lines.append(f"{kind}<Loop, {CUDA.stored(node.dtype)}, {at}{repeats}> x{at}{{a{at}}};")
        for number, node in enumerate(self._program.outputs):
            at, kind = len(self._program.inputs) + number, _OUTPUTS[self._form.roles[number]]
            lines.append(f"{kind}<Loop, {CUDA.stored(node.dtype)}, {at}> y{number}{{a{at}}};")
        return lines

    def _row(self) -> list[str]:
        # What only the last pass reads, such as a weight, need not take up registers until then.
        last = next((each for each in self._passes[1:][::-1] if each.guard is None), None)
        early = {node for each in self._passes if each is not last for node in each.nodes}
        held = self._streams if self._form.held else []
        holds = [f"x{node.value}.hold(row);" for node in held if node in early]
        lines = [*holds, *self._settle(self._row_values)]
        lines += [
            f"{CUDA.types[node.dtype]} c{self._numbers[node]}[Loop::packs * Loop::width] = {{}};"
            for node in self._cached
        ]
        for guard, passes in groupby(self._passes, lambda each: each.guard):
            if guard is not None:
                lines += self._second_route(guard, list(passes), holds)
                continue
            for each in passes:
                lines += self._settle(each.fixed)
                late = [node for node in held if node in each.nodes and node not in early]
                lines += [f"x{node.value}.hold(row);" for node in late]
                lines += self._pass(each)
        results = {number: self._program.outputs[number] for number in self._outputs("row")}
        lines += self._settle(list(results.values()))
        if results and self._row_values:
            # An output may replace a value that the rest of the team has yet to read.
            lines.append("Loop::Team::synchronise();")
        return lines + [f"y{n}.write(row, {self._names[node]});" for n, node in results.items()]

    def _second_route(self, guard: Node, passes: Sequence[Pass], holds: list[str]) -> list[str]:
        """Passes that are skipped, with their barriers, unless a row nearby needs them.

        They repeat the `holds`, so that nothing made from the row waits in a register for them.
        """
        reductions = [node for each in passes for node in each.reductions]
        # The usual reductions that they use are combined once, outside.
        needed = walk(
            [guard, *reductions], lambda n: n.args if n in reductions or not n.reduces else ()
        )
        lines = self._settle([guard, *(n for n in needed if n.reduces and n not in reductions)])
        lines += [f"{CUDA.types[node.dtype]} {self._names[node]} = 0;" for node in reductions]
        outside, body = self._settled.union(reductions), []
        self._settled = set(outside)
        for each in passes:
            body += [*self._settle(each.fixed), *holds, *self._pass(each)]
            body += [f"{self._names[node]} = {self._given[node]};" for node in each.reductions]
        self._settled = outside
        test = f"if (Loop::Team::any_nearby(row.exists && {self._names[guard]})) {{"
        return [*lines, test, *_indented([*body, *holds]), "}"]

    def _settle(self, roots: Sequence[Node]) -> list[str]:
        """Declare values that are the same throughout the row."""

        def needed(args: Callable[[Node], Sequence[Node]]) -> list[Node]:
            return walk(roots, lambda n: () if n.reduces or n in self._settled else args(n))

        # The whole team must combine a reduction, so none is left to a branch.
        reductions = [node for node in needed(lambda node: node.args) if node.reduces]
        lines = []
        for node in (*reductions, *needed(eager_args)):
            if node in self._settled:
                continue
            if node.op == "_second_route":
                outside = set(self._settled)
                lines += c_source.on_demand(node, self._settle(node.args[1:2]), self._names, CUDA)
                self._settled = outside
            else:
                lines += c_source.statements([node], self._names, self._given, CUDA)
            self._settled.add(node)
        return lines

    def _pass(self, this: Pass) -> list[str]:
        names, outputs = self._names, self._program.outputs
        saved = {node: f"c{self._numbers[node]}[slot]" for node in self._cached}
        accumulators = {f"r{self._numbers[node]}": node for node in this.reductions}
        body = [
            *c_source.statements(this.restored, names, saved, CUDA),
            *c_source.statements(this.nodes, names, self._given, CUDA),
            *(f"{saved[node]} = {names[node]};" for node in this.nodes if node in saved),
            *(f"{name}.add(slot, {names[node.args[0]]});" for name, node in accumulators.items()),
            *(f"y{number}.put(slot, {names[outputs[number]]});" for number in this.outputs),
        ]
        users = [
            *(f"x{node.value}" for node in this.nodes if node in self._streams),
            *accumulators,
            *(f"y{number}" for number in this.outputs),
        ]
        return [
            *(_accumulator(node, name) for name, node in accumulators.items()),
            "row.pass([&](int slot) {",
            *_indented(body),
            f"}}, {', '.join(users)});",
        ]

"""A nest, lowered for `c`, as the statements that compute one element of each output.

Index `("i", k)` is the variable `ik`, with the extent `nk`. Operand `k` is the byte pointer `ak`,
whose dimension `d` has the stride `sk_d` and the size `dk_d`, or else it is the value `ak`. Param
`k` is `pk`. The language must have the macros `LOAD(type, at)` and `STORE(type, at, value)`.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from opsmith_runtime.formula import c_source, loops
from opsmith_runtime.formula.c_source import Dialect
from opsmith_runtime.formula.graph import AT, Index, Node, Program, Subscripts, walk
from opsmith_runtime.formula.lowering import step_program
from opsmith_runtime.formula.reductions import REDUCTIONS
from opsmith_runtime.formula.second_routes import eager_needs, guard_of

# A sum of float32 is first taken in that dtype, in blocks of this many terms.
_BLOCK = 16


def functions(program: Program, dialect: Dialect) -> str:
    """Those that the statements call."""
    folds = dict.fromkeys((node.op, node.dtype) for node in program.nodes() if node.reduces)
    steps = (
        c_source.function(f"{op}_{dtype}", step_program(op, dtype, "c"), dialect)
        for op, dtype in folds
    )
    return c_source.support(program.nodes(), dialect) + "\n".join(steps)


class Cut(NamedTuple):
    """The index of a reduction's segments. If they `interleave`, neighbours read neighbours."""

    segment: Index
    interleave: bool


def statements(
    program: Program, by_value: Collection[int], cuts: Mapping[Index, Cut], dialect: Dialect
) -> list[str]:
    """The outputs' indices must be set. `cuts` has each index that is shared among segments."""
    writer = _Writer(program, by_value, cuts, dialect)
    lines = writer.lines(program.outputs, set())
    outputs = zip(program.outputs, program.subscripts or (), strict=True)
    for number, (node, own) in enumerate(outputs, len(program.inputs)):
        stored, address = dialect.stored(node.dtype), _address(number, own, [])
        lines.append(f"STORE({stored}, {address}, {writer.names[node]});")
    return lines


def _address(number: int, subscripts: Subscripts, computed: Iterable[str]) -> str:
    places = iter(computed)
    terms = [
        f" + {next(places) if index == AT else f'i{index[1]}'} * s{number}_{axis}"
        for axis, index in enumerate(subscripts)
        if index
    ]
    return f"a{number}{''.join(terms)}"


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


class _Writer:
    def __init__(
        self,
        program: Program,
        by_value: Collection[int],
        cuts: Mapping[Index, Cut],
        dialect: Dialect,
    ) -> None:
        self._by_value, self._cuts, self._dialect = by_value, cuts, dialect
        self._types = dialect.types
        self.names = {node: f"v{number}" for number, node in enumerate(program.nodes())}
        self._params = {node: f"p{number}" for number, node in enumerate(program.params())}

    def lines(self, roots: Iterable[Node], declared: set[Node]) -> list[str]:
        lines = []
        for node in walk(roots, lambda node: () if node in declared else eager_needs(node)):
            if node in declared:
                continue
            declared.add(node)
            if node.op == "loop":
                lines += self._loop(node, declared)
            elif node.op == "_second_route":
                rare = self.lines(node.args[1:2], set(declared))
                lines += c_source.on_demand(node, rare, self.names, self._dialect)
            elif node.reduces:
                lines += self._reduction(node, declared)
            else:
                lines += c_source.statements([node], self.names, self._given(node), self._dialect)
        return lines

    def _given(self, node: Node) -> dict[Node, str]:
        if node.op == "index":
            return {node: f"i{node.value[1]}"}
        if node.op == "after":
            return {node: self.names[loops.parts_of(node.args[0]).states[node.value]]}
        if node.op not in ("load", "fetch"):
            return self._params
        number, subscripts = node.value
        if number in self._by_value:
            return {node: f"a{number}"}
        computed, unsigned = [self.names[arg] for arg in node.args], self._types["uint64"]
        axes = [axis for axis, index in enumerate(subscripts) if index == AT]
        tests = [
            f"({unsigned}){at} < ({unsigned})d{number}_{axis}"
            for at, axis in zip(computed, axes, strict=True)
        ]
        read = f"LOAD({self._dialect.stored(node.dtype)}, {_address(number, subscripts, computed)})"
        return {node: f"{' && '.join(tests)} ? {read} : 0" if tests else read}

    def _loop(self, node: Node, declared: set[Node]) -> list[str]:
        parts, names, at = loops.parts_of(node), self.names, f"i{node.value.index[1]}"
        declared.update(parts.states)
        body = self.lines([parts.stop, *parts.nexts], set(declared))
        # One state's next value may be another's present one.
        body += [f"const bool {at}_stops = {names[parts.stop]};"]
        pairs = list(zip(parts.states, parts.nexts, strict=True))
        body += [f"const {self._types[s.dtype]} {names[s]}_next = {names[n]};" for s, n in pairs]
        body += [f"{names[s]} = {names[s]}_next;" for s, _ in pairs]
        return [
            *(
                f"{self._types[s.dtype]} {names[s]} = {names[first]};"
                for s, first in zip(parts.states, parts.firsts, strict=True)
            ),
            f"for ({self._types['int64']} {at} = 0; {at} < {names[parts.count]}; ++{at}) {{",
            *_indented([*body, f"if ({at}_stops) break;"]),
            "}",
        ]

    def _reduction(self, node: Node, declared: set[Node]) -> list[str]:
        name, (operand,), types = self.names[node], node.args, self._types
        body, term = self.lines([operand], set(declared)), self.names[operand]
        identity = c_source.literal(+REDUCTIONS[node.op].identity(node.dtype), node.dtype)
        before, after = [f"{self._dialect.stored(node.dtype)} {name} = {identity};"], []
        if node.op == "sum" and operand.dtype == "float32":
            before += [f"float {name}_block = 0;", f"int {name}_terms = 0;"]
            body += [
                f"{name}_block += {term};",
                f"if (++{name}_terms == {_BLOCK})",
                f"  {name} += {name}_block, {name}_block = 0, {name}_terms = 0;",
            ]
            after += [f"{name} += {name}_block;"]
        elif node.op == "sum" and operand.dtype == "float64":
            before += [f"double {name}_error = 0;"]
            body += [
                f"const double {name}_sum = {name} + {term}, {name}_taken = {name}_sum - {name};",
                f"const double {name}_lost = {name} - ({name}_sum - {name}_taken);",
                f"{name}_error += {name}_lost + ({term} - {name}_taken);",
                f"{name} = {name}_sum;",
            ]
            after += [f"if ({name}_error == {name}_error) {name} += {name}_error;"]
        else:
            body += [f"{node.op}_{node.dtype}({name}, {term}, &{name});"]
        for index in reversed(node.bound):
            at, start, stop, step = f"i{index[1]}", "0", f"n{index[1]}", "1"
            if cut := self._cuts.get(index):
                number, count = f"i{cut.segment[1]}", f"n{cut.segment[1]}"
                if cut.interleave:
                    start, step = number, count
                else:
                    start, stop = (f"{stop} * ({number} + {end}) / {count}" for end in (0, 1))
            head = f"for ({types['int64']} {at} = {start}; {at} < {stop}; {at} += {step}) {{"
            body = [head, *_indented(body), "}"]
        if guard := guard_of(node):
            before += [f"if ({self.names[guard]})"]
        return [*before, *(body if node.bound else ["{", *_indented(body), "}"]), *after]

"""Divides an indexed program into stages, each of which is one kernel.

A stage visits some *rows*, and in each makes a few passes *along* the row. It holds every
reduction along its rows, and every output that has a value for each row or for each element. Any
other reduction is a stage before it, and leaves its result in a temporary array. Softmax, layer
norm and their gradients are one stage; only the sum of a weight's partial gradients is another.

What has no such form, like a stencil or a loop, is a *nest*: see `nests`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

from opsmith_runtime.dtypes import KIND
from opsmith_runtime.formula import nests
from opsmith_runtime.formula.graph import (
    AXIS,
    LOOP,
    Grouping,
    Index,
    Node,
    Over,
    Program,
    Subscripts,
    walk,
)
from opsmith_runtime.formula.primitives import is_costly
from opsmith_runtime.formula.second_routes import eager_args, guard_of
from opsmith_runtime.formula.stages import ALONG, Access, Kind, Policy, Question, Sorting, Stage
from opsmith_runtime.schema import MAX_OPERANDS


class _Form(NamedTuple):
    rows: frozenset[Index]
    along: frozenset[Index]
    segment: Index | None = None


class _Target(NamedTuple):
    node: Node
    access: Access

    def indices(self) -> frozenset[Index]:
        return frozenset(filter(None, self.access.subscripts))


def _form(reduction: Node) -> _Form:
    return _Form(reduction.indices, frozenset(reduction.value.indices), reduction.value.segment)


def _role(target: _Target, form: _Form) -> str | None:
    if form.segment is None and target.indices() == form.rows | form.along:
        return "element"
    return "row" if target.indices() == form.rows else None


def _tested(program: Program) -> list[Node]:
    return walk(node for node in program.nodes() if node.dtype == "bool")


def _compared_sums(program: Program) -> list[Node]:
    """The rounded sums inside an extreme that is compared, as in `t[i] == max(t[j])`.

    Two kernels may add in different orders, so both sides must come from the same one.
    """
    inside = walk(node for node in _tested(program) if node.op in ("max", "min"))
    return [node for node in inside if node.op in ("sum", "prod") and KIND[node.dtype] == "f"]


def _kind_of(reduction: Node) -> tuple[str, ...]:
    """What a reduction has in common with its copies at other subscripts."""
    return reduction.op, reduction.dtype, *sorted(size for size, _ in reduction.bound)


def _renamings(node: Node, other: Node) -> Iterator[dict[Index, Index]]:
    """The ways to put one node's named indices in place of another's."""
    old, new = (sorted(i for i in each.indices if i[0] != AXIS) for each in (node, other))
    for order in permutations(new):
        if [size for size, _ in order] == [size for size, _ in old]:
            yield dict(zip(old, order, strict=True))


def schedule(program: Program, policy: Policy) -> "Schedule":
    """One made before serves, if the policy answers its questions alike."""
    known = _schedules(program)
    for each in known:
        if all(policy(question) == answer for question, answer in each.answers.items()):
            return each
    made = Schedule(program, policy)
    known.append(made)
    return made


@lru_cache(maxsize=4096)
def _schedules(program: Program) -> list["Schedule"]:
    return []


class Schedule:
    """The `stages` in their order, and the dtype and subscripts of each of the `temporaries`."""

    def __init__(self, program: Program, policy: Policy) -> None:
        assert program.subscripts is not None
        self.stages: list[Stage | nests.Nest | Sorting] = []
        self.temporaries: list[tuple[str, Subscripts]] = []
        self.answers: dict[Question, bool] = {}
        self._graph, self._policy = program.graph, policy
        self._first_temporary = len(program.inputs) + len(program.outputs)
        self._replaced: dict[Node, Node] = {}
        self._partial_sums: set[Node] = set()
        for node in program.nodes():
            if node.reduces and not node.value.indices:
                self._replaced[node] = self._graph.node("cast", node.dtype, *node.args)
        reads = [node for node in program.nodes() if node.op in ("load", "fetch")]
        self._held = [frozenset(n.value[1]) for n in reads] + [
            frozenset(s) for s in program.subscripts
        ]
        self._arrays: dict[int, int] = {}
        self._nested: set[Node] = set()
        compared = _compared_sums(program)
        self._compared = list(filter(self._can_store, compared))
        # A nest may compute such a sum anew for each side, and then must add in one order.
        kinds = {_kind_of(node) for node in compared if self._needs_nest(node)}
        self._in_order = {n for n in _tested(program) if n.reduces and _kind_of(n) in kinds}
        self._nested |= self._in_order
        for number, grouping in enumerate(program.groupings):
            if any(node.value[0] in Grouping.slots(number) for node in reads):
                self._sort(number, grouping)
        for node in self._compared:
            self._share(node, program.nodes())
        numbered = enumerate(
            zip(program.outputs, program.subscripts, strict=True), len(program.inputs)
        )
        self._schedule([_Target(node, Access(array, s)) for array, (node, s) in numbered])

    def _share(self, node: Node, others: Sequence[Node]) -> None:
        """Compute a reduction once for all its copies in other indices."""
        copies = {
            other: names
            for other in others
            if other.op == node.op and other is not node
            for names in _renamings(node, other)
            if self._graph.renamed(node, names) is other
        }
        if copies and self._current(node).reduces:
            self._store([node])
        for other, names in copies.items() if self._current(node).op == "load" else ():
            if self._current(other).reduces:
                self._replaced[self._current(other)] = self._graph.renamed(
                    self._current(node), names
                )

    def _ask(self, kind: Kind, form: _Form) -> Index | None:
        question = Question(kind, tuple(sorted(form.rows)), tuple(sorted(form.along)))
        self.answers[question] = self._policy(question)
        return question.new_index() if self.answers[question] else None

    def _current(self, node: Node) -> Node:
        while node in self._replaced:
            node = self._replaced[node]
        return node

    def _args(self, node: Node) -> list[Node]:
        return list(map(self._current, node.args))

    def _walk(self, roots: Iterable[Node], enters: Callable[[Node], bool]) -> list[Node]:
        return walk(
            map(self._current, roots), lambda node: self._args(node) if enters(node) else ()
        )

    def _outermost(self, target: _Target) -> list[Node]:
        return [n for n in self._walk([target.node], lambda n: not n.reduces) if n.reduces]

    def _reductions(self, targets: Iterable[_Target]) -> list[Node]:
        return [n for n in self._walk((t.node for t in targets), lambda n: True) if n.reduces]

    def _sort(self, number: int, grouping: Grouping) -> None:
        keys = self._temporary("int64", grouping.indices)
        self._schedule([_Target(grouping.key, keys)])
        made = [
            self._temporary("int64", ((f"#sorted{slot}", 0),)) for slot in Grouping.slots(number)
        ]
        arrays = [access.array or 0 for access in (keys, *made)]
        self._arrays.update(zip(Grouping.slots(number), arrays[1:], strict=True))
        self.stages.append(Sorting(grouping, arrays))

    def _can_store(self, node: Node) -> bool:
        if any(index[0] == LOOP for index in node.indices):
            return False
        is_small = any(node.indices <= held for held in self._held)
        return is_small or bool(self._ask("store", _Form(node.indices, frozenset())))

    def _needs_nest(self, root: Node) -> bool:
        return any(map(self._is_formless, self._walk([root], lambda node: True)))

    def _is_formless(self, node: Node) -> bool:
        # A reduction in segments was cut up either as a nest or as rows, and stays so.
        if not node.reduces or node.value.segment:
            return node.op in ("fetch", "loop") or node in self._nested
        if not self._ask("rows", _Form(frozenset(), frozenset())):
            return True
        loads = [n for n in self._walk(node.args, lambda n: True) if n.op == "load"]
        loads = [n for n in loads if not n.indices.isdisjoint(node.bound)]
        is_product = len(loads) > 1 and not any(node.indices <= n.indices for n in loads)
        return not self._can_store(node) or (is_product and bool(self._ask("nest", _form(node))))

    def _stays_formless(self, target: _Target) -> bool:
        """Whether it needs a nest. If only a few picked values would, those are stored first."""
        nodes = self._walk([target.node], lambda node: node.op not in ("fetch", "after"))
        picks = [node for node in nodes if node.op in ("fetch", "after")]
        reductions = [node for node in nodes if node.reduces]
        if reductions and picks and all(node.indices < target.indices() for node in picks):
            self._store(picks)
        # A nest counts its indices itself, where another stage would read them from an array.
        counts = not reductions and any(node.op == "index" for node in nodes)
        return counts or self._needs_nest(target.node)

    def _nest(self, targets: list[_Target]) -> None:
        """All have the same indices."""
        space = targets[0].indices()
        while early := self._worth_storing([target.node for target in targets], space):
            self._store(early)
        for node in dict.fromkeys(node for target in targets for node in self._outermost(target)):
            is_whole = not node.value.segment and node not in self._partial_sums
            if (
                is_whole
                and node not in self._in_order
                and node.indices == space
                and (segment := self._ask("segment", _form(node)))
            ):
                over = node.value._replace(segment=segment)
                partial = self._graph.node(node.op, node.dtype, *node.args, value=over)
                self._nested.add(partial)
                self._store([partial])
                self._finish_later(node, self._current(partial), segment)
                self._store([self._current(node)])
        # What is left may be elementwise.
        plain = [t for t in targets if not self._reductions([t]) and not self._stays_formless(t)]
        self._schedule_rows(plain)
        targets = [target for target in targets if target not in plain]
        for at in range(0, len(targets), MAX_OPERANDS // 3):
            some = targets[at : at + MAX_OPERANDS // 3]
            writes = [(target.access.array or 0, target.access.subscripts) for target in some]
            roots = [target.node for target in some]
            self.stages.append(
                nests.extracted(roots, writes, self._current, self._arrays, self._in_order)
            )

    def _worth_storing(self, roots: Sequence[Node], space: frozenset[Index]) -> list[Node]:
        """The costly values that a nest would repeat, or that another stage does better."""
        found: dict[Node, None] = {}
        seen, pending = set(), [(self._current(root), space) for root in roots]
        while pending:
            node, around = place = pending.pop()
            if place in seen:
                continue
            seen.add(place)
            if node.op == "_second_route":
                is_worth = node.indices < around
            elif node.reduces or node.op == "after":
                is_worth = node.indices < around or not self._needs_nest(node)
            else:
                is_worth = self._is_repeated(node, around)
            if is_worth and self._can_store(node):
                found[node] = None
            else:
                pending += [
                    (arg, around.union(node.bound)) for arg in map(self._current, eager_args(node))
                ]
        return list(found)

    def _is_repeated(self, node: Node, around: frozenset[Index]) -> bool:
        """Whether it takes a reduction, a division or the like, and is used many times."""
        repeats = frozenset(index for index in around - node.indices if index[0] != LOOP)
        if not (repeats and node.indices and KIND[node.dtype] in "bf"):
            return False
        if any(index[0] == LOOP for index in node.indices):
            return False
        nodes = self._walk([node], lambda each: each.indices == node.indices and not each.bound)
        is_slow = any(each.reduces or is_costly(each.op) for each in nodes)
        return is_slow and bool(
            self._ask("nest", _Form(repeats, frozenset()))
            or self._ask("hoist", _Form(repeats, node.indices))
        )

    def _hoist(self, roots: Sequence[Node], form: _Form) -> None:
        """Store what is costly, and the same in every row, such as the sine of a phase."""

        def is_shared(node: Node) -> bool:
            return bool(node.indices) and node.indices <= form.along

        def inside(node: Node) -> list[Node]:
            is_skipped = node.reduces and (guard_of(node) or _form(node) != form)
            return (
                [] if is_skipped or is_shared(node) else list(map(self._current, eager_args(node)))
            )

        costly = [
            node
            for node in filter(is_shared, walk(map(self._current, roots), inside))
            if node.dtype in ("float32", "float64")
            and not any(each.reduces for each in self._walk([node], lambda each: True))
            and any(is_costly(each.op) for each in self._walk([node], is_shared) if is_shared(each))
        ]
        rows = form.rows.difference([form.segment])
        if costly and self._ask("hoist", _Form(rows, form.along)):
            self._store(costly)

    def _schedule(self, targets: list[_Target]) -> None:
        groups: dict[frozenset[Index], list[_Target]] = {}
        for target in sorted(targets, key=lambda target: len(target.indices())):
            if self._stays_formless(target):
                groups.setdefault(target.indices(), []).append(target)
        nested = [target for group in groups.values() for target in group]
        self._schedule_rows([target for target in targets if target not in nested])
        for group in groups.values():
            self._nest(group)

    def _schedule_rows(self, targets: list[_Target]) -> None:
        pending = sorted(targets, key=lambda target: -len(target.indices()))
        while pending:
            form = self._choose(pending)
            if self._cut_up(form, pending):
                continue
            members = [pending[0], *(t for t in pending[1:] if self._joins(t, form))]
            members = members[: MAX_OPERANDS // 3]
            self._hoist([target.node for target in members], form)
            self._precompute([target.node for target in members], form)
            # Those stages may have cut up one of this stage's reductions, or summed it as a column.
            if any(_form(node) != form for node in self._reductions(members)):
                continue
            pending = [target for target in pending if target not in members]
            columns, group = self._columns(form, members, pending)
            self._emit(form, members, columns, group)

    def _choose(self, pending: Sequence[_Target]) -> _Form:
        """The form for the first target that takes in the most reductions."""
        first = pending[0]
        outermost = self._outermost(first) or [n for t in pending for n in self._outermost(t)]
        forms = [form for form in map(_form, outermost) if _role(first, form)]
        all_forms = list(map(_form, self._reductions(pending)))
        return max(forms, key=all_forms.count, default=_Form(first.indices(), frozenset()))

    def _joins(self, target: _Target, form: _Form) -> bool:
        if not _role(target, form):
            return False
        forms = list(map(_form, self._outermost(target)))
        return form in forms or not any(_role(target, other) for other in forms)

    def _cut_up(self, form: _Form, pending: Sequence[_Target]) -> bool:
        """Turn each reduction of a form into one of partial results, if the policy wants that."""
        whole = [
            n for n in self._reductions(pending) if _form(n) == form and n not in self._partial_sums
        ]
        if not whole or form.segment:
            return False
        segment = self._ask("segment", form)
        for node in whole if segment else ():
            over = node.value._replace(segment=segment)
            self._finish_later(
                node, self._graph.node(node.op, node.dtype, *node.args, value=over), segment
            )
        # A guard waits for some of the usual reductions, and all are better done in shared passes.
        if segment and any(map(guard_of, whole)):
            self._store(self._current(node) for node in whole if not guard_of(node))
        return segment is not None

    def _finish_later(self, node: Node, partial: Node, index: Index | None) -> None:
        assert index is not None
        total = self._graph.node(node.op, node.dtype, partial, value=Over((index,)))
        self._replaced[node] = total
        self._partial_sums.add(total)

    def _precompute(self, roots: Sequence[Node], form: _Form) -> None:
        """Schedule what a stage cannot hold, with as much of its use as is no larger than it."""

        def is_foreign(node: Node) -> bool:
            return node.reduces and _form(node) != form

        tainted: set[Node] = set()
        for node in self._walk(roots, lambda node: not is_foreign(node)):
            inner = [] if node.reduces else self._args(node)
            if is_foreign(node) or any(a in tainted and a.indices == node.indices for a in inner):
                tainted.add(node)
        cuts = dict.fromkeys(filter(is_foreign, map(self._current, roots)))

        def inside(node: Node) -> list[Node]:
            args = [] if node in cuts else self._args(node)
            for arg in args:
                if is_foreign(arg) or (arg in tainted and arg.indices != node.indices):
                    cuts[arg] = None
            return [arg for arg in args if arg not in cuts]

        walk(map(self._current, roots), inside)
        beneath = set(self._walk(cuts, lambda node: True))
        compared = [n for n in map(self._current, self._compared) if n.reduces and n in beneath]
        if compared:
            self._store(compared[:1])
            self._precompute(roots, form)
        else:
            self._store(cuts)

    def _store(self, nodes: Iterable[Node]) -> None:
        """Schedule some nodes, and from now on read them from temporaries."""
        targets = [_Target(node, self._temporary(node.dtype, self._order(node))) for node in nodes]
        self._schedule(targets)
        for node, access in targets:
            if self._current(node) is not (load := self._load(node.dtype, access)):
                self._replaced[self._current(node)] = load

    def _order(self, node: Node) -> Subscripts:
        segment = node.value.segment if node.reduces else None
        return tuple(sorted(node.indices, key=lambda index: (index != segment, index)))

    def _temporary(self, dtype: str, subscripts: Subscripts) -> Access:
        self.temporaries.append((dtype, subscripts))
        return Access(self._first_temporary + len(self.temporaries) - 1, subscripts)

    def _load(self, dtype: str, access: Access) -> Node:
        return self._graph.node("load", dtype, value=tuple(access))

    def _columns(
        self, form: _Form, members: Sequence[_Target], others: Sequence[_Target]
    ) -> tuple[list[_Target], Index | None]:
        """Take over the sums down this stage's columns that later targets need."""
        crosswise = _Form(form.along, form.rows)
        sums = [
            node
            for node in self._reductions(others)
            if node.op == "sum"
            and node.dtype == "float64"
            and _form(node) == crosswise
            and all(_form(n) == form for n in self._walk(node.args, lambda n: True) if n.reduces)
        ][: MAX_OPERANDS // 6]
        if not (sums and form.rows and form.along) or form.segment:
            return [], None
        group = self._ask("group", form)
        columns = []
        for node in sums if group else ():
            access = self._temporary(node.dtype, (group, *sorted(form.along)))
            self._finish_later(node, self._load(node.dtype, access), group)
            columns.append(_Target(node.args[0], access))
        return columns, group

    def _emit(
        self, form: _Form, members: list[_Target], columns: list[_Target], group: Index | None
    ) -> None:
        graph, targets = self._graph, [*members, *columns]
        reads: list[Access] = []
        made: dict[Node, Node] = {}
        for node in self._walk((target.node for target in targets), lambda node: True):
            if node.op in ("load", "index"):
                reads.append(
                    Access(*node.value) if node.op == "load" else Access(None, (node.value,))
                )
                along = [ALONG] * (not node.indices.isdisjoint(form.along))
                made[node] = graph.node("input", node.dtype, value=len(reads) - 1, indices=along)
            else:
                value = Over((ALONG,)) if node.reduces else node.value
                made[node] = graph.node(
                    node.op, node.dtype, *(made[a] for a in self._args(node)), value=value
                )
        inputs = tuple(node.dtype for node in made if node.op in ("load", "index"))
        outputs = tuple(made[self._current(target.node)] for target in targets)
        roles = (*(str(_role(target, form)) for target in members), *["column"] * len(columns))
        rows = tuple(sorted(form.rows, key=lambda index: (index != form.segment, index)))
        writes = [target.access for target in targets]
        program = Program(graph, inputs, outputs)
        self.stages.append(
            Stage(
                program, reads, writes, roles, rows, tuple(sorted(form.along)), form.segment, group
            )
        )

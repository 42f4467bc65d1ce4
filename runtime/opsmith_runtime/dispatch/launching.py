"""From a program and the layout of its operands to one function that runs all of its kernels."""

import math
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.backends.protocol import Backend, Elementwise, Function, Nested, Rowwise
from opsmith_runtime.errors import KernelError
from opsmith_runtime.formula import host, nests, staging
from opsmith_runtime.formula.graph import Index, Program, Subscripts
from opsmith_runtime.formula.hoisting import hoisted
from opsmith_runtime.formula.layouts import Extents, Layout
from opsmith_runtime.formula.nests import Nest
from opsmith_runtime.formula.staging import Access, Question, Sorting, Stage
from opsmith_runtime.schema import MAX_OPERANDS
from opsmith_runtime.strides import (
    Dimension,
    Strides,
    broadcast_strides,
    coalesce,
    dense_strides,
    memory_order,
)

# Up to this many elements, a temporary may be larger than every operand.
_SMALL_TEMPORARY = 1 << 17
# With fewer rows along any one index, a nest's lanes would not be filled.
_FEWEST_SHARING = 16
# With fewer elements, a second launch costs more than it saves.
_LEAST_HOISTED = 1 << 15
_NO_PARAMS = np.empty(0, np.int64)


class Task(NamedTuple):
    """A program with all that it needs of a call, but for where its outputs are to lie."""

    backend: Backend
    program: Program
    extents: Extents
    inputs: list[Layout]
    # The attrs that may change while the plan stays.
    late: Collection[str] = ()
    # If the operands are blocks of larger arrays, the extents of those.
    whole: Extents | None = None

    def params(self, program: Program, attrs: Mapping[str, Any]) -> list[np.generic]:
        return host.param_values(program, attrs, (self.whole or self.extents).of)

    def packed(self, program: Program, attrs: Mapping[str, Any]) -> Any:
        return self.backend.pack(program, self.params(program, attrs))

    def loads(self) -> list[Access]:
        reads = [node for node in self.program.nodes() if node.op in ("load", "fetch")]
        return [Access(*node.value) for node in reads if node.value[0] >= 0]


class Launch(NamedTuple):
    """`run` takes what `pack` makes of the attrs, then the inputs, then the outputs.

    `job` is its only one, if it is that simple.
    `replaces[output][input]` says whether the two may be the very same elements.
    """

    run: Function
    pack: Function
    replaces: list[list[bool]]
    job: Elementwise | None = None


def new_layouts(task: Task) -> list[Layout]:
    """The layout for each output in new memory: dense, and in the inputs' order."""
    program, layouts = task.program, []
    for number, node in enumerate(program.outputs):
        if program.subscripts is None:
            shape, models = task.extents.leading, _broadcast(task)
        else:
            own = program.subscripts[number]
            shape = task.extents.shape(own)
            models = [task.inputs[a or 0].along(subscripts, own) for a, subscripts in task.loads()]
        strides = dense_strides(shape, dtypes.itemsize(node.dtype), memory_order(shape, models))
        layouts.append(Layout(shape, strides))
    return layouts


def prepare(task: Task, outputs: list[Layout], *, apart: bool) -> Launch:
    """`apart` promises that no output is an input."""
    if task.program.subscripts is not None:
        return _Staged(task, outputs, apart).launch()
    shape, inputs = task.extents.leading, _broadcast(task)
    strides = [broadcast_strides(shape, each.strides or (), shape) for each in outputs]
    job = Elementwise(task.program, shape, [*inputs, *strides])
    replaces = [[own == other for other in inputs] for own in strides]
    if split := _hoisting(task, job):
        return Launch(*split, replaces)
    run = _nothing if 0 in shape else task.backend.prepare(job)
    return Launch(run, partial(task.packed, task.program), replaces, job)


def _hoisting(task: Task, job: Elementwise) -> tuple[Function, Function] | None:
    """The `run` and `pack` of two kernels, if the first spares the second costly repeats."""
    backend, count, size = task.backend, len(task.inputs), math.prod(job.shape)
    if size < _LEAST_HOISTED:
        return None

    def spanned(slots: Collection[int]) -> tuple[int, ...]:
        steps = [job.strides[slot] or (0,) * len(job.shape) for slot in slots]
        return tuple(
            n if any(each[axis] for each in steps) else 1 for axis, n in enumerate(job.shape)
        )

    small: list[int] = []
    for slot in range(count):
        small += [slot] * (math.prod(spanned([*small, slot])) * _FEWEST_SHARING <= size)
    if not small or not (found := hoisted(job.program, frozenset(small))):
        return None
    early, slots, rest = found
    shape, names = spanned(slots), [node.dtype for node in early.outputs]
    dense = [dense_strides(shape, dtypes.itemsize(name)) for name in names]
    makers = [
        backend.allocator(shape, dtypes.named(n), s) for n, s in zip(names, dense, strict=True)
    ]
    first = backend.prepare(Elementwise(early, shape, [*(job.strides[at] for at in slots), *dense]))
    spread = [broadcast_strides(shape, each, job.shape) for each in dense]
    second = backend.prepare(
        Elementwise(rest, job.shape, [*job.strides[:count], *spread, *job.strides[count:]])
    )

    def run(params: Any, *operands: Any) -> None:
        values = list(map(operator.call, makers))
        first(params[0], *(operands[slot] for slot in slots), *values)
        second(params[1], *operands[:count], *values, *operands[count:])

    return run, lambda attrs: (task.packed(early, attrs), task.packed(rest, attrs))


def _broadcast(task: Task) -> list[Strides | None]:
    shape = task.extents.leading
    return [None if s is None else broadcast_strides(own, s, shape) for own, s in task.inputs]


def _nothing(*operands: Any) -> None:
    pass


class _Staged:
    """The stages of an indexed program."""

    def __init__(self, task: Task, outputs: list[Layout], apart: bool) -> None:
        self._apart = apart
        self._sizes = dict(task.extents.sizes)
        self._task = task._replace(extents=task.extents._replace(sizes=self._sizes))
        self._extents, self._backend = self._task.extents, task.backend
        self._layouts = [*task.inputs, *outputs]
        self._largest = max(math.prod(layout.shape) for layout in self._layouts)

    def _answer(self, question: Question) -> bool:
        shape = self._extents.shape(question.rows)
        if question.kind == "rows":
            return self._backend.has_rows
        if question.kind == "store":
            return math.prod(shape) <= max(_SMALL_TEMPORARY, self._largest)
        if question.kind == "nest":
            return max(shape, default=0) >= _FEWEST_SHARING
        measures = self._measured(question.rows, question.along)
        cuts = question.kind == "segment"
        count = (self._backend.segments if cuts else self._backend.groups)(*measures)
        self._sizes[question.new_index()[0]] = count
        return count > cuts

    def _measured(self, rows: Sequence[Index], along: Sequence[Index]) -> tuple[int, int, bool]:
        """The number of rows, their length, and whether the largest input runs across them."""
        indices, extents = [*rows, *along], self._extents
        steps = [
            {
                i: abs(s)
                for i, s in zip(indices, self._along(access, indices) or (), strict=False)
                if s and extents.of(i) > 1
            }
            for access in self._task.loads()
        ]
        largest = max(steps, key=lambda each: math.prod(map(extents.of, each)), default={})
        across = bool(largest) and min(largest, key=largest.__getitem__) in rows
        return math.prod(extents.shape(rows)), math.prod(extents.shape(along)), across

    def _along(self, access: Access, indices: Sequence[Index]) -> Strides | None:
        layout = Layout((), (8,)) if access.array is None else self._layouts[access.array]
        return layout.along(access.subscripts, indices)

    def launch(self) -> Launch:
        backend, given = self._backend, len(self._layouts)
        schedule = staging.schedule(self._task.program, self._answer)
        for grouping, arrays in (s for s in schedule.stages if isinstance(s, Sorting)):
            keys, bins = (math.prod(self._extents.shape(each)) for each in grouping[1:])
            for made, size in zip(arrays[1:], (keys, bins + 1), strict=True):
                (index,) = filter(None, schedule.temporaries[made - given][1])
                self._sizes[index[0]] = size
        makers = [self._temporary(*each) for each in schedule.temporaries]
        steps: list[tuple[Function, list[int]]] = []
        packs: list[Function] = []
        for stage in schedule.stages:
            if isinstance(stage, Sorting):
                (keys,), (starts,) = (self._layouts[array].shape for array in stage.arrays[1:])
                steps.append((backend.prepare_sort(keys, starts - 1), stage.arrays))
                packs.append(lambda attrs: _NO_PARAMS)
                continue
            picks = list(stage.arrays) if isinstance(stage, Nest) else []
            for array, subscripts in (
                () if isinstance(stage, Nest) else (*stage.reads, *stage.writes)
            ):
                if array is None:
                    makers.append(partial(backend.counting, self._extents.of(subscripts[0])))
                picks.append(given + len(makers) - 1 if array is None else array)
            if len(picks) > MAX_OPERANDS:
                raise KernelError(f"a kernel would have over {MAX_OPERANDS} operands")
            steps.append(
                (self._nested(stage) if isinstance(stage, Nest) else self._prepared(stage), picks)
            )
            packs.append(partial(self._task.packed, stage.program))
        replaces = self._replaces(schedule.stages, given)
        if len(steps) == 1 and steps[0][1] == list(range(given)):
            return Launch(steps[0][0], packs[0], replaces)
        choices = [
            (launch, operator.itemgetter(at, *(len(steps) + p for p in picks)))
            for at, (launch, picks) in enumerate(steps)
        ]

        def run(params: list[Any], *operands: Any) -> None:
            everything = [*params, *operands, *map(operator.call, makers)]
            for launch, choose in choices:
                launch(*choose(everything))

        return Launch(run, lambda attrs: [pack(attrs) for pack in packs], replaces)

    def _temporary(self, dtype: str, subscripts: Subscripts) -> Callable[[], Any]:
        shape = self._extents.shape(subscripts)
        strides = dense_strides(shape, dtypes.itemsize(dtype))
        self._layouts.append(Layout(shape, strides))
        return self._backend.allocator(shape, dtypes.named(dtype), strides)

    def _nested(self, nest: Nest) -> Function:
        extents = {own: self._extents.of(index) for own, index in nest.origins.items()}
        if not all(extents[index] for index in nest.parallel):
            return _nothing
        layouts = [self._layouts[array] for array in nest.arrays]
        extents = nests.merged(nest, extents, layouts)
        return self._backend.prepare_nest(Nested(nest.program, nest.parallel, extents, layouts))

    def _prepared(self, stage: Stage) -> Function:
        extents, accesses = self._extents, [*stage.reads, *stage.writes]

        def strides(indices: Sequence[Index]) -> list[Strides | None]:
            return [self._along(access, indices) for access in accesses]

        if set(stage.roles) == {"element"} and not any(n.reduces for n in stage.program.nodes()):
            indices = (*stage.rows, *stage.along)
            job = Elementwise(stage.program, extents.shape(indices), strides(indices))
            return _nothing if 0 in job.shape else self._backend.prepare(job)
        if 0 in extents.shape(stage.rows) and stage.group is None:
            return _nothing

        reach = [math.prod(extents.shape(access.subscripts)) for access in stage.reads]
        leader = reach.index(max(reach)) if reach else -1
        still = (0,) * len(accesses)

        def loops(indices: Sequence[Index]) -> list[Dimension]:
            shape = extents.shape(indices)
            if 0 in shape:
                return [Dimension(0, still)]
            return coalesce(shape, strides(indices), leader) or [Dimension(1, still)]

        rows, along, total = loops(stage.rows[bool(stage.segment) :]), loops(stage.along), None
        if stage.segment:
            count = extents.of(stage.segment)
            cut = along[0] if along[0].size >= count else max(along)
            along.remove(cut)
            total, length = cut.size, math.ceil(cut.size / count)
            length += -length % 64 * (length > 1024)
            own = [each[0] if each else 0 for each in strides([stage.segment])]
            steps = tuple(a + b * length for a, b in zip(own, cut.strides, strict=True))
            rows, along = [Dimension(count, steps), *rows], [Dimension(length, cut.strides), *along]
        by_value = tuple(each is None for each in strides(())[: len(stage.reads)])
        groups = extents.of(stage.group) if stage.group else 0
        return self._backend.prepare_rows(
            Rowwise(stage.program, stage.roles, by_value, rows, along, total, groups, self._apart)
        )

    def _replaces(self, stages: Sequence[Stage | Nest | Sorting], given: int) -> list[list[bool]]:
        """An output may replace an input that no later stage reads, element for element."""
        count = len(self._task.inputs)
        table = [[True] * count for _ in range(count, given)]
        used = [[a.array for a in s.reads] if isinstance(s, Stage) else s.arrays for s in stages]
        for position, stage in enumerate(stages):
            later = [array for arrays in used[position + 1 :] for array in arrays]
            if isinstance(stage, Stage):
                indices = [i for i in (*stage.rows, *stage.along) if self._extents.of(i) > 1]
                clashes = {
                    write.array: [
                        r.array
                        for r in stage.reads
                        if self._along(r, indices) != self._along(write, indices)
                    ]
                    for write in stage.writes
                }
            else:
                written = (
                    stage.arrays[len(stage.program.inputs) :] if isinstance(stage, Nest) else []
                )
                clashes = {array: list(stage.arrays) for array in written}
            for output, clashing in clashes.items():
                for array in (*clashing, *later) if output is not None and output < given else ():
                    if array is not None and array < count:
                        table[(output or 0) - count][array] = False
        return table

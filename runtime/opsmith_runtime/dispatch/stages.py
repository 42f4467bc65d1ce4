"""Turns the stages of an indexed program into jobs, for the sizes and layouts of a call."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opsmith_runtime import dtypes
from opsmith_runtime.backends.protocol import Elementwise, Function, Nested, Rowwise
from opsmith_runtime.dispatch.tasks import Launch, Task, nothing
from opsmith_runtime.errors import KernelError
from opsmith_runtime.formula import nests, staging
from opsmith_runtime.formula.graph import Index, Subscripts
from opsmith_runtime.formula.layouts import Layout
from opsmith_runtime.formula.nests import Nest
from opsmith_runtime.formula.second_routes import unswitched
from opsmith_runtime.formula.stages import Access, Question, Sorting, Stage
from opsmith_runtime.schema import MAX_OPERANDS
from opsmith_runtime.strides import (
    Dimension,
    Strides,
    coalesce,
    dense_strides,
)

# Up to this many elements, a temporary may be larger than every operand.
_SMALL_TEMPORARY = 1 << 17
# With fewer rows along any one index, a nest's lanes would not be filled.
_FEWEST_SHARING = 16
# With fewer rows or elements, a further launch costs more than it saves.
_FEWEST_REPEATS, _LEAST_HOISTED = 4, 1 << 15
_NO_PARAMS = np.empty(0, np.int64)


class Staged:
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
        if question.kind == "hoist":
            rows, length = math.prod(shape), math.prod(self._extents.shape(question.along))
            return rows >= _FEWEST_REPEATS and rows * length >= _LEAST_HOISTED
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
        schedule = staging.schedule(unswitched(self._task.program), self._answer)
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
            return nothing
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
            return nothing if 0 in job.shape else self._backend.prepare(job)
        if 0 in extents.shape(stage.rows) and stage.group is None:
            return nothing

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

"""Which calls an op is tested with. Every one is drawn with a fixed seed."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from opsmith_runtime import dtypes, signatures
from opsmith_runtime.dispatch import destinations, inference
from opsmith_runtime.dispatch import inputs as given
from opsmith_runtime.dtypes import KIND
from opsmith_runtime.errors import OpError
from opsmith_runtime.schema import Input, Schema
from opsmith_runtime.testing import attrs, calls, shapes, values
from opsmith_runtime.testing.attrs import Attrs
from opsmith_runtime.testing.calls import SPECIAL, Call, Host, Trial
from opsmith_runtime.testing.comparing import is_inexact, widened
from opsmith_runtime.testing.examples import Example
from opsmith_runtime.testing.shapes import Case, FormulaCases
from opsmith_runtime.testing.values import Domain, Drawn

_NOTHING = np.zeros(0)
_MODEST = 19
_MOST_ELEMENTS = 600_000
# So fine a grid that a step of finite differences meets no other input's value.
_FINE = 1 << 20


class Draws:
    """`own` has the spec's `draw` for some inputs. `failure` is what one of them last raised."""

    def __init__(
        self, schema: Schema, examples: Sequence[Example], own: Mapping[str, Callable[..., Any]]
    ) -> None:
        self.schema, self.own = schema, own
        self.failure: Exception | None = None
        self._shown = [calls.from_example(schema, e) for e in examples if e.raises is None]
        self._usual = attrs.usual(schema, [call.attrs for call in self._shown])
        self._takes_any_shape = schema.rule is None and schema.has_formula
        self._joins = any(spec.dtypes is None for spec in schema.inputs)
        self._seed = 0

    def plain(self, dtype: str) -> list[Call]:
        """In the shapes of the examples and, for a formula, in others; also 0-d and empty."""
        return self._collected(Trial.PLAIN, self._plain(dtype))

    def varied(self, dtype: str, *, thorough: bool) -> list[Call]:
        """Only if `thorough` do they include those that mostly need a kernel of their own."""
        return self._collected(Trial.VARIED, self._varied(dtype, thorough))

    def large(
        self, dtype: str, is_worthwhile: Callable[[Call, int], bool], *, thorough: bool
    ) -> list[Call]:
        """Many rows, and then rows as long as are worthwhile."""
        return self._collected(Trial.LARGE, self._large(dtype, is_worthwhile, thorough))

    def special(self, dtype: str) -> list[Call]:
        return self._collected(Trial.NAN, self._special(dtype))

    def _collected(self, trial: Trial, made: Iterable[Call | None]) -> list[Call]:
        """The seeds start afresh, so that no call depends on which tests ran before."""
        self._seed = 1000 * list(Trial).index(trial)
        return [c if c.trial in SPECIAL else c._replace(trial=trial) for c in made if c]

    def _plain(self, dtype: str) -> Iterator[Call | None]:
        schema = self.schema
        for like in self._shown:
            yield self.like(like, dtype)
            # The example's own values may hold a case that random ones would miss.
            same = given.mapped(schema, like.inputs, lambda s, a: _converted(s, a, dtype))
            if self._joins and all(array is not False for _, array in given.each(schema, same)):
                yield Call(same, like.attrs)
            if schema.inputs:
                edges = [given.mapped(schema, like.inputs, lambda _, array: ())]
                edges += [next(shapes.stretched(schema, like.inputs, axis, 0)) for axis in (0, -1)]
                yield from (self._call(Case(e, like.attrs, True), dtype, like) for e in edges)
        if self._takes_any_shape:
            yield from (self._call(c, dtype) for c in FormulaCases(schema, self._usual).plain())

    def _varied(self, dtype: str, thorough: bool) -> Iterator[Call | None]:
        schema = self.schema
        for like, usual in self._starts():
            others = list(attrs.other_numbers(schema, usual))
            for each in attrs.other_options(schema, usual):
                others += [each] if like else []  # A formula's plain cases have these.
                others += attrs.other_numbers(schema, each)
            if thorough and self._joins and dtype in dtypes.FLOATING:
                others += attrs.other_dtypes(schema, usual)
            yield from (self._modest(like, each, dtype) for each in others)
            if like and schema.inputs:
                yield self._first_taken(self._stretched(like, usual, 0, 1), dtype, like)
            if like and schema.signature:  # It promises that leading dimensions broadcast.
                yield self._first_taken([Case(self._batched(like), usual)], dtype, like)
        yield from self._with_some_optional(dtype)
        if self._takes_any_shape and thorough:
            yield self._call(FormulaCases(schema, self._usual).batch_of_one(), dtype)

    def _large(
        self, dtype: str, is_worthwhile: Callable[[Call, int], bool], thorough: bool
    ) -> Iterator[Call | None]:
        def longest(ladder: Iterable[Call | None]) -> Call | None:
            found = None
            for call, length in zip(ladder, shapes.LENGTHS, strict=True):
                if call and not is_worthwhile(call, length):
                    break
                found = call or found
            return found and found._replace(is_edge=True)

        if self._takes_any_shape:
            cases = FormulaCases(self.schema, self._usual)
            if thorough or cases.is_elementwise:
                yield self._call(cases.many_rows(), dtype)
            for ladder in cases.long_rows() if thorough else ():
                yield longest(self._first_taken([case], dtype) for case in ladder)
        elif thorough and self._shown and self.schema.inputs and dtype != "string":
            like = self._shown[0]
            rank = max((array.ndim for _, array in given.each(self.schema, like.inputs)), default=0)
            for axis in (-1, 0)[:rank]:
                yield longest(
                    self._first_taken(self._stretched(like, like.attrs, axis, n), dtype, like)
                    for n in shapes.LENGTHS
                )

    def _special(self, dtype: str) -> Iterator[Call | None]:
        schema = self.schema
        is_promoted = all(spec.dtypes is None for spec in schema.inputs)
        if KIND[dtype] not in "fc" and dtype not in values.NARROW_INTEGERS and is_promoted:
            return
        modest = [
            self._modest(like, each, dtype)
            for like, usual in self._starts()
            for each in (usual, *attrs.other_options(schema, usual))
        ]
        for call in filter(None, [*modest, *self._with_some_optional(dtype)]):
            inexact = {s: None for s, a in given.each(schema, call.inputs) if is_inexact(a)}
            narrow = [s for s, _ in given.each(schema, call.inputs) if s.dtypes is None]
            narrow = list(dict.fromkeys(narrow)) if dtype in values.NARROW_INTEGERS else []
            for trial in SPECIAL:
                specs = [*inexact, *narrow] if trial is Trial.EXTREME else inexact
                takers = [spec for spec in specs if self._takes(spec, trial)]
                # One input's NaN would hide what becomes of another's, so each goes alone too.
                # Where two infinities meet there is no limit, and any answer is a convention.
                together = len(takers) > 1 and trial is not Trial.INFINITE
                groups = [[spec] for spec in takers] + [takers] * together
                # A reference that overflows at one sign may have an answer at the other.
                signs = (1,) if trial in (Trial.ZEROS, Trial.NAN) else (1, -1)
                for chosen, sign in itertools.product(groups, signs):
                    yield self._with_special(call, trial, chosen, sign)

    def _with_some_optional(self, dtype: str) -> Iterator[Call | None]:
        if self._takes_any_shape:
            for case in FormulaCases(self.schema, self._usual).with_some_optional():
                yield self._first_taken([case], dtype)

    def _takes(self, spec: Input, trial: Trial) -> bool:
        if spec.special is False or (spec.name in self.own and not spec.special):
            return False
        if spec.domain is None:
            return True
        low, high = spec.domain
        return low < 0 < high if trial is Trial.ZEROS else trial is Trial.NAN and bool(spec.special)

    def _with_special(
        self, call: Call, trial: Trial, chosen: Sequence[Input], sign: int
    ) -> Call | None:
        assert call.origins is not None
        random = np.random.default_rng(self._next_seed())

        def changed(spec: Input, drawn: Drawn) -> Drawn:
            array = drawn.array
            if spec not in chosen:
                return drawn
            if not is_inexact(array):
                return Drawn(values.with_limits(array, sign, random))
            if trial is Trial.OFFSET:
                moved = widened(array) + sign * values.offset(array.dtype)
                return Drawn(np.array(moved, array.dtype))
            share = 0.25 if trial is Trial.ZEROS else 0.4 / max(1, self._row_length(spec, array))
            return Drawn(values.with_special(array, trial, sign, share, random))

        origins = given.mapped(self.schema, call.origins, changed)
        return self.valid(call._replace(origins=origins, trial=trial))

    def _row_length(self, spec: Input, array: Host) -> int:
        """About how many of an input's elements one result depends on."""
        if self._takes_any_shape and self.schema.reduce is None:
            core = signatures.of(self.schema).inputs[self.schema.inputs.index(spec)]
            return math.prod(array.shape[array.ndim - len(core) :])
        return array.shape[-1] if array.ndim else 1

    def _starts(self) -> list[tuple[Call | None, Attrs]]:
        """The attrs from which others are drawn, each with the example that gives them shapes."""
        if self._takes_any_shape:
            return [(None, self._usual)]
        return [(like, like.attrs) for like in self._shown]

    def _modest(self, like: Call | None, each: Attrs, dtype: str) -> Call | None:
        """A call of some rows, or else in an example's shapes."""
        found = None
        if like is None:
            found = self._first_taken(FormulaCases(self.schema, each).modest(), dtype)
        for shown in [like] if like else self._shown:
            own = Case(given.mapped(self.schema, shown.inputs, lambda _, a: a.shape), each)
            cases = [*self._stretched(shown, each, -1, _MODEST), own]
            found = found or self._first_taken(cases, dtype, shown)
        return found

    def _batched(self, like: Call) -> list[Any]:
        """The shapes of three rows like an example's."""
        cores = dict(zip(self.schema.inputs, signatures.of(self.schema).inputs, strict=True))
        return given.mapped(
            self.schema, like.inputs, lambda spec, a: (3, *a.shape[a.ndim - len(cores[spec]) :])
        )

    def _stretched(self, like: Call, each: Attrs, axis: int, size: int) -> list[Case]:
        return [Case(s, each) for s in shapes.stretched(self.schema, like.inputs, axis, size)]

    def _first_taken(
        self, cases: Iterable[Case], dtype: str, like: Call | None = None
    ) -> Call | None:
        """The first of some guesses for which the op's rule infers a result of a fair size."""
        for case in cases:
            sizes = [math.prod(shape) for _, shape in given.each(self.schema, case.shapes)]
            if max(sizes, default=0) > _MOST_ELEMENTS:
                continue
            call = self._unchecked(case._replace(is_edge=True), dtype, like)
            try:
                checked = inference.check(self.schema, call.inputs, list(call.attrs.values()))
                metas = destinations.arrays(inference.outputs(checked))
            except OpError:
                continue
            sizes = [math.prod(1 if n is None else n for n in meta.shape) for meta in metas]
            if 0 < sum(sizes) <= _MOST_ELEMENTS and (valid := self.valid(call)):
                return valid
        return None

    def like(self, call: Call, dtype: str) -> Call | None:
        """New values in the shapes of another call."""
        own = given.mapped(self.schema, call.inputs, lambda _, array: array.shape)
        return self._call(Case(own, call.attrs), dtype, call)

    def _call(self, case: Case, dtype: str, like: Call | None = None) -> Call | None:
        return self.valid(self._unchecked(case, dtype, like))

    def _unchecked(self, case: Case, dtype: str, like: Call | None) -> Call:
        """A call before the spec's `draw`."""
        schema, own = self.schema, dict(case.attrs)
        if not self._joins:
            own |= {spec.name: dtype for spec in schema.attrs if spec.types == ("dtype",)}
        shown = iter([array for _, array in given.each(schema, like.inputs)] if like else [])
        origins = given.mapped(
            schema, case.shapes, lambda s, shape: self.array(s, shape, dtype, next(shown, _NOTHING))
        )
        inputs = given.mapped(schema, origins, lambda _, drawn: drawn.array)
        return Call(inputs, own, case.is_edge, origins=origins)

    def array(self, spec: Input, shape: Any, dtype: str, shown: Host = _NOTHING) -> Drawn:
        """One input, before the spec's `draw`. `shown` is an example's value of it."""
        if spec.dtypes is not None:
            natural = dtypes.name_of(shown.dtype) if shown.size else dtype
            dtype = calls.nearest(natural, spec.dtypes) or spec.dtypes[-1]
            # An index is valid only where its author says so.
            if KIND[dtype] in "iu" and spec.domain is None and shown.size:
                return values.repeated(shown, shape, dtype)
        # A `draw` can make ties, but cannot well undo them, as a sorted table would need.
        has_ties = spec.name not in self.own or dtype not in dtypes.FLOATING
        make = values.ordinary if has_ties else values.distinct
        return make(self._next_seed(), shape, dtype, spec.domain or values.DOMAIN)

    def smooth(self, call: Call, domain: Domain, seed: int) -> Call | None:
        """A drawn call with its floats off the grid, and in `domain` if they have none."""
        assert call.origins is not None
        self._seed = seed

        def moved(spec: Input, drawn: Drawn) -> Drawn:
            shape, dtype = drawn.array.shape, dtypes.name_of(drawn.array.dtype)
            if dtype not in dtypes.FLOATING:
                return drawn
            arguments = (self._next_seed(), shape, dtype, spec.domain or domain)
            if spec.name in self.own:
                return values.distinct(*arguments, _FINE)
            return values.uniform(*arguments)

        return self.valid(call._replace(origins=given.mapped(self.schema, call.origins, moved)))

    def valid(self, call: Call) -> Call | None:
        """With the inputs that the spec's `draw` makes of its origins, unless that raises."""
        assert call.origins is not None
        inputs = given.mapped(self.schema, call.origins, lambda _, drawn: drawn.array)
        for at, spec in enumerate(self.schema.inputs):
            if spec.name in self.own and inputs[at] is not None:
                try:
                    inputs[at] = self._own_draw(spec, inputs[at], inputs, call.attrs)
                except Exception as error:
                    self.failure = error
                    return None
        return call._replace(inputs=inputs)

    def _own_draw(self, spec: Input, value: Any, inputs: list[Any], each: Attrs) -> Any:
        wide = given.mapped(self.schema, inputs, lambda _, array: widened(np.asarray(array)))
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            made = self.own[spec.name](*wide, *each.values())
            if spec.list:
                return [np.array(array, value[0].dtype, order="C") for array in made]
            return np.array(made, value.dtype, order="C")

    def _next_seed(self) -> int:
        self._seed += 1
        return self._seed


def _converted(spec: Input, array: Host, dtype: str) -> Any:
    if spec.dtypes is not None:
        return array
    return calls.holds(dtype, array) and array.astype(dtypes.named(dtype))

"""Reads an array at computed subscripts, and assigns one part by part."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from opsmith_runtime import dtypes
from opsmith_runtime.formula.frames import Indexed
from opsmith_runtime.formula.graph import Index, Node, walk
from opsmith_runtime.formula.terms import Algebra, Term, TermError


def position(algebra: Algebra, index: Index) -> Term:
    return Term(algebra.graph.node("index", "int64", value=index), "int64", weak=True)


def size_of(algebra: Algebra, index: Index) -> Term:
    return (
        algebra.counter(int(index[0])) if index[0].isdecimal() else algebra.attr((index,), "int64")
    )


def as_int64(algebra: Algebra, term: Term) -> Term:
    """An integer, so that arithmetic in a subscript does not wrap in a narrower dtype."""
    term = term.exact or term
    if term.weak or dtypes.KIND[term.dtype] not in "iu":
        return term
    if term.dtype == "uint64":
        term = algebra.apply("minimum", term, algebra.number(2**63 - 1))
    return algebra.astype(term, "int64")


def inside(algebra: Algebra, at: Term, size: Term) -> Term:
    ends = algebra.apply("greater_equal", at, algebra.number(0)), algebra.apply("less", at, size)
    return algebra.apply("logical_and", *ends)


def element(
    algebra: Algebra, array: Indexed, actuals: Sequence[Index | Term], boundary: str
) -> Term:
    names: dict[Index, Index | Node] = {}
    tests = []
    for formal, actual in zip(array.formals, actuals, strict=True):
        if not isinstance(actual, Term):
            names[formal] = actual
            continue
        if dtypes.KIND[actual.dtype] not in "iu":
            raise TermError(f"a subscript must be an integer, not {actual.dtype}; use astype")
        size = size_of(algebra, (formal[0], 0))
        known = actual.constant
        if (
            boundary == "raise"
            and known is not None
            and not 0 <= known < (size.constant or math.inf)
        ):
            raise TermError(f"the subscript {known} is out of range for the size {formal[0]}")
        if boundary == "wrap" and actual.dtype == "uint64":  # It may not fit an int64.
            actual = algebra.apply("remainder", actual, algebra.astype(size, "uint64"))
        at, end = (algebra.coerce(each, "int64") for each in (as_int64(algebra, actual), size))
        if at.op == "remainder" and at.args[1] is end:
            at = algebra.graph.node("_wrap", "int64", *at.args)
        elif boundary in ("clamp", "wrap"):
            at = algebra.graph.node(f"_{boundary}", "int64", at, end)
        # No element is near enough to stand in for one of an empty array.
        names[formal] = (
            at if boundary == "zero" else algebra.graph.node("_checked", "int64", at, end)
        )
        tests.append(inside(algebra, Term(at, "int64"), size))
    term = algebra.renamed(array.term, names)
    # An input's own read gives 0 out of range.
    is_read = all(node.op in ("cast", "load") for node in walk([array.term.node]))
    for test in tests if boundary == "zero" and not is_read else ():
        term = algebra.apply("where", test, term, algebra.number(False))
    return term


class Part(NamedTuple):
    """`places` has a number for each constant subscript, and None for an index."""

    places: tuple[int | None, ...]
    term: Term


def overlap(parts: Sequence[Part], places: Sequence[int | None]) -> bool:
    return any(
        all(a is None or b is None or a == b for a, b in zip(part.places, places, strict=True))
        for part in parts
    )


def missing(
    parts: Sequence[Part], sizes: Sequence[str], before: tuple[int | None, ...] = ()
) -> str | None:
    """The subscripts of some element that none of the parts has, if there is one."""
    axis = len(before)
    if not parts or axis == len(sizes):
        places = [*before, *[None] * (len(sizes) - axis)]
        return None if parts else ", ".join(":" if p is None else str(p) for p in places)
    if all(part.places[axis] is None for part in parts):
        return missing(parts, sizes, (*before, None))
    used = {part.places[axis] for part in parts}
    unused = next(place for place in range(len(used) + 1) if place not in used)
    for place in sorted(p for p in {*used, unused} if p is not None and p < int(sizes[axis])):
        here = [part for part in parts if part.places[axis] in (None, place)]
        if gap := missing(here, sizes, (*before, place)):
            return gap
    return None


def assembled(algebra: Algebra, parts: Sequence[Part], formals: tuple[Index, ...]) -> Indexed:
    """The parts' terms are in the array's own indices."""
    term = parts[-1].term
    for part in reversed(parts[:-1]):
        is_here = algebra.number(True)
        for formal, place in zip(formals, part.places, strict=True):
            if place is not None:
                test = algebra.apply("equal", position(algebra, formal), algebra.number(place))
                is_here = test if is_here.constant else algebra.apply("logical_and", is_here, test)
        term = algebra.apply("where", is_here, part.term, term)
    return Indexed(term, formals)

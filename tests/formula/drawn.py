"""Random indexed formulas, each also written as plain Python loops over dual numbers."""

import itertools
import math
import random
from typing import NamedTuple

import numpy as np

SIGNATURE = "(r,n),(m),(q),(r),()->({})"
INPUTS = {"x": "rn", "w": "m", "picks": "q", "y": "r", "shift": ""}
FLOATS = ("x", "w", "y")


class OutOfRange(Exception):
    pass


class Dual:
    """A number, and its slope in each element of the inputs that it depends on."""

    def __init__(self, value, slopes=()):
        self.value, self.slopes = value, dict(slopes)

    def mixed(self, other, value, mine, theirs):
        slopes = {key: mine * slope for key, slope in self.slopes.items()}
        for key, slope in other.slopes.items():
            slopes[key] = slopes.get(key, 0) + theirs * slope
        return Dual(value, slopes)

    def __add__(self, other):
        return self.mixed(other, self.value + other.value, 1, 1)

    def __sub__(self, other):
        return self.mixed(other, self.value - other.value, 1, -1)

    def __mul__(self, other):
        return self.mixed(other, self.value * other.value, other.value, self.value)


def sin(x):
    return x.mixed(Dual(0), math.sin(x.value), math.cos(x.value), 0)


class Code(NamedTuple):
    formula: str
    python: str


class Drawer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.arrays = {"x": "rn", "w": "m", "y": "r"}
        self.scalars, self.numbers = [], itertools.count()

    def whole(self, indices):
        """An integer expression."""
        pick = self.random.choice
        a, b, number = pick(indices), pick(indices), pick([1, 1, 2, 3])
        if self.random.random() < 0.15:
            at = pick([f"{a} % q", f"{a} + 0"])
            return Code(f"picks[{at}]", f"read(picks, {at})")
        text = pick(
            [
                *(f"{a} + {number}", f"{a} - {number}", f"{a} + {b} - 1", f"{a} - {b}"),
                *(f"n - 1 - {a}", f"{number} * {a}", f"{a} + shift", f"step * {a} + 1"),
                *(f"{a} // 2", f"({a} + {number}) % n", f"{a} * {b}", f"{number} - 1", "m // 2"),
                *(f"minimum({a} + {number}, n - 1)", f"{a} + n // 2", f"({a} + 1) // m"),
            ]
        )
        return Code(text, text)

    def read(self, indices, ranges):
        name = self.random.choice([*self.arrays, "x"])
        subscripts = []
        for size in self.arrays[name]:
            own = [index for index in indices if ranges[index] == size]
            is_plain = own and self.random.random() < 0.6
            subscripts.append(
                Code(*[self.random.choice(own)] * 2) if is_plain else self.whole(indices)
            )
        formula, python = (", ".join(side) for side in zip(*subscripts, strict=True))
        return Code(f"{name}[{formula}]", f"read({name}, {python})")

    def real(self, ranges, depth):
        indices, roll = list(ranges), self.random.random()
        if depth == 0 or roll < 0.1:
            if self.scalars and roll < 0.4:
                return Code(*[self.random.choice(self.scalars)] * 2)
            return self.read(indices, ranges)
        a = self.real(ranges, depth - 1)
        if roll < 0.2:
            return Code(f"sin({a.formula})", f"sin({a.python})")
        if roll < 0.45 and len(ranges) < 4:
            index = f"k{next(self.numbers)}"
            size, name = self.random.choice([("m", "w"), ("m", "w"), ("r", "y")])
            a = self.real({**ranges, index: size}, depth - 1)
            python = (
                f"sum((read({name}, {index}) * {a.python} for {index} in range({size})), Dual(0))"
            )
            return Code(f"sum({name}[{index}] * {a.formula})", python)
        b = self.real(ranges, depth - 1)
        if roll < 0.6:
            left, right = self.whole(indices), self.whole(indices)
            test = f"{{}} {self.random.choice(['<', '<=', '>', '>=', '==', '!='])} {{}}"
            return Code(
                *(
                    f"({u} if {test.format(s, t)} else {v})"
                    for u, v, s, t in zip(a, b, left, right, strict=True)
                )
            )
        sign = self.random.choice("+-*")
        return Code(*(f"({u} {sign} {v})" for u, v in zip(a, b, strict=True)))

    def program(self):
        """The output's sizes, the formula, and Python that defines `out` as a function."""
        formula, python = [], []
        if self.random.random() < 0.3:
            term = self.real({"j": "n"}, 1)
            formula += [f"g[j] = {term.formula} + 0 * x[0 * j % r, j]"]
            python += [f"g = Lazy(lambda j: {term.python} + Dual(0) * read(x, 0, j), n)"]
            self.arrays["g"] = "n"
        if self.random.random() < 0.25:
            lines = [
                "s = {}",
                "for t in range(shift + 3):",
                " s = s * {} + sin(s)",
                " if t >= step: break",
                " s = s + s",
            ]
            lines = lines[: self.random.choice([3, 5])]
            first, factor = self.read(["m"], {"m": None}), self.read(["q"], {"q": None})
            for side, code in enumerate((formula, python)):
                code += "\n".join(lines).format(first[side], factor[side]).split("\n")
            self.scalars.append("s")
        sizes = self.random.choice(["r,n", "r,n", "n", "q", "n,3", "r"])
        ranges = dict(zip("ij", sizes.split(","), strict=False))
        if sizes == "n,3":
            parts = [self.real({"i": "n"}, 2) for _ in range(3)]
            formula += [f"out[i, {at}] = {part.formula}" for at, part in enumerate(parts)]
            python += [
                f"out = lambda i, j: [{', '.join(f'lambda: {p.python}' for p in parts)}][j]()"
            ]
        else:
            term = self.real(ranges, 3)
            formula += [f"out[{', '.join(ranges)}] = {term.formula}"]
            python += [f"out = lambda {', '.join(ranges)}: {term.python}"]
        return sizes, "\n".join(formula), "\n".join(python)


class Lazy(NamedTuple):
    function: object
    size: int


def interpreted(python, boundary, arrays, attrs, sizes, shape):
    """The output as an object array of duals. Raises OutOfRange."""

    def read(array, *at):
        ends = (array.size,) if isinstance(array, Lazy) else array.shape
        if not all(0 <= i < n for i, n in zip(at, ends, strict=True)):
            if boundary == "raise":
                raise OutOfRange
            if boundary == "zero":
                return 0 if array is scope["picks"] else Dual(0)
            at = [
                i % n if boundary == "wrap" else min(max(i, 0), n - 1)
                for i, n in zip(at, ends, strict=True)
            ]
        return array.function(*at) if isinstance(array, Lazy) else array[tuple(at)]

    scope = {"read": read, "sin": sin, "Dual": Dual, "Lazy": Lazy, "minimum": min, **attrs, **sizes}
    scope |= {"picks": arrays["picks"].astype(object), "shift": int(arrays["shift"])}
    for name in FLOATS:
        scope[name] = np.empty(arrays[name].shape, object)
        for at, value in np.ndenumerate(arrays[name]):
            scope[name][at] = Dual(float(value), {(name, at): 1})
    exec(python, scope)
    result = np.empty(shape, object)
    for at in np.ndindex(shape):
        result[at] = scope["out"](*at)
    return result

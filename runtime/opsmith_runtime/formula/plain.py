"""The plain form: a program as one NumPy or CuPy call for each node.

It serves small inputs that are not worth a compile, and complex products and loops. Every value has
its axes in one order, the broadcast dimensions and then the named indices, with size 1 for those
that it lacks.
"""

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from opsmith_runtime import dtypes, unrolling
from opsmith_runtime.dtypes import KIND
from opsmith_runtime.formula import complex_eager, loops
from opsmith_runtime.formula.graph import (
    AT,
    AXIS,
    LOOP,
    Index,
    Node,
    Program,
    Subscripts,
    needs,
    walk,
)
from opsmith_runtime.formula.lowering import has_loop, lower, operand_kind
from opsmith_runtime.formula.primitives import PRIMITIVES
from opsmith_runtime.formula.reductions import REDUCTIONS
from opsmith_runtime.quiet import in_range, quiet

Function = Callable[..., Any]
Shape = tuple[int, ...]

# CuPy flushes float32 subnormals, and its complex functions have other special values.
_FLAWED_IN_CUPY = ("float32", *dtypes.COMPLEX)
# NumPy adds one term after another, except along a contiguous last axis.
_MOST_IN_SEQUENCE = 32
_ORDER_MATTERS = {("sum", "float64"), ("sum", "complex128"), *(("prod", c) for c in dtypes.COMPLEX)}


class Setting(NamedTuple):
    """All of a call that the plain form depends on.

    `inputs` has each one's shape, which if it is `reshaped` is not the one that it comes in.
    `compiled` gives a function for a formula and its inputs' names. `gather` makes the result
    of several outputs.
    """

    xp: ModuleType
    leading: Shape
    size: Callable[[Index], int]
    inputs: Sequence[Shape]
    reshaped: Sequence[bool]
    outputs: Sequence[Shape]
    compiled: Callable[..., Function]
    gather: Function | None
    # If there is one, it takes the call over where a value overflows or underflows.
    retry: Function | None = None


@lru_cache(maxsize=4096)
def needs_no_compile(program: Program) -> bool:
    """Whether NumPy has all of it. It would round a float64 twice on the way to bfloat16."""
    return not any(map(_is_not_in_numpy, program.nodes())) and not any(
        not PRIMITIVES[node.op].spelling("xp", operand_kind(node))
        if node.op in PRIMITIVES
        else node.op == "cast" and (node.args[0].dtype, node.dtype) == ("float64", "bfloat16")
        for node in lower(program, "xp").nodes()
    )


def _is_not_in_numpy(node: Node) -> bool:
    return node.op in complex_eager.NOT_IN_NUMPY and KIND[node.dtype] == "c"


@lru_cache(maxsize=4096)
def is_exact(program: Program) -> bool:
    """Whether IEEE 754 settles all of a real program, so that both its forms give the same."""
    # Of 0.0 and -0.0, NumPy takes now one and now the other as the greater.
    picks = any(
        n.op in ("maximum", "minimum", "clip") and KIND[n.dtype] == "f" for n in program.nodes()
    )
    nodes = [node for node in lower(program, "vector").nodes() if node.op in PRIMITIVES]
    spellings = (str(PRIMITIVES[n.op].spelling("vector", operand_kind(n))) for n in nodes)
    return not picks and all(
        each.startswith(("operator.", "llvm.", "basic.")) for each in spellings
    )


def function(program: Program, setting: Setting) -> Function:
    """`run(params, out, *inputs)` for a program lowered for `xp`. It gives new arrays."""
    writer = _Writer(program, setting)
    inputs = unrolling.numbered("x", program.inputs)
    names = {"context": in_range if setting.retry else quiet, **writer.names}
    is_called = any("call(" in line for line in writer.lines)
    lines = ["call = context().run"] * is_called + writer.lines
    arguments = ["params", "out", *inputs]
    if setting.retry:
        names["retry"] = setting.retry
        lines = ["try:", *(f" {line}" for line in lines)]
        lines += [f"except FloatingPointError: return retry({', '.join(arguments)})"]
    return unrolling.function(arguments, lines, **names)


class _Writer:
    def __init__(self, program: Program, setting: Setting) -> None:
        self._setting, self._xp = setting, setting.xp
        self.lines: list[str] = []
        self.names: dict[str, Any] = {}
        nodes = program.nodes()
        every = {i for node in nodes for i in (*node.indices, *node.bound)}
        every.update(index for own in program.subscripts or () for index in own if index)
        named = sorted(index for index in every if index[0] not in (AXIS, LOOP))
        self._order = [*((AXIS, axis) for axis in range(len(setting.leading))), *named]
        self._params = program.params()
        self._values: dict[Node, str] = {}
        self._shapes: dict[Node, Shape] = {}
        # The nodes whose values are new arrays.
        self._new: set[Node] = set()
        # For a node that may raise a `FloatingPointError`, the expression to use then.
        self._retries: dict[Node, str] = {}
        # The indices of the loops that are being written.
        self._around: list[Index] = []
        self._numbers = {node: number for number, node in enumerate(nodes)}
        # A loop's values are needed again in its next round.
        self._uses = Counter([*program.outputs, *(arg for node in nodes for arg in node.args)])
        self._frees = not has_loop(program)
        self._write(program.outputs, "")
        subscripts = program.subscripts or [None] * len(program.outputs)
        results = list(map(self._result, program.outputs, subscripts, setting.outputs))
        whole = setting.gather and f"{self._name(setting.gather)}([{', '.join(results)}])"
        self.lines.append(f"return {whole or results[0]}")

    def _write(self, roots: Sequence[Node], indent: str) -> None:
        def before(node: Node) -> Sequence[Node]:
            return () if node in self._values else needs(node) if node.op == "loop" else node.args

        for node in walk(roots, before):
            if node in self._values:
                continue
            if node.op == "loop":
                self._loop(node, indent)
                continue
            expression, name = self._expression(node), f"v{self._numbers[node]}"
            self._values[node] = (
                expression if expression[0] in "kx" and expression.isidentifier() else name
            )
            if retry := self._retries.pop(node, None):
                self.lines.append(f"{indent}try: {name} = {expression}")
                self.lines.append(f"{indent}except FloatingPointError: {name} = {retry}")
            elif self._values[node] == name:
                self.lines.append(f"{indent}{name} = {expression}")
            self._uses.subtract(node.args)
            done = {self._values[arg] for arg in node.args if self._frees and not self._uses[arg]}
            self.lines += [f"del {each}" for each in sorted(done) if each.startswith("v")]

    def _loop(self, node: Node, indent: str) -> None:
        """All elements go round together, and those that are done keep their states."""
        xp, parts, outer = self._xp, loops.parts_of(node), dict(self._values)
        index, live = node.value.index, f"live{self._numbers[node]}"
        shape = self._spread([*node.indices, *self._around])
        around, self._around = self._around, [*self._around, *node.indices]
        states = [f"s{self._numbers[node]}_{slot}" for slot in range(len(parts.states))]
        count, spread = self._values[parts.count], partial(_as_state, xp, shape)
        lines = [
            f"{s} = {self._call(spread, self._values[f])}"
            for s, f in zip(states, parts.firsts, strict=True)
        ]
        lines += [
            f"t{index[1]} = 0",
            f"{live} = {self._call(spread, count)} > 0",
            f"while {live}.any():",
        ]
        self.lines += [indent + line for line in lines]
        self._values.update(zip(parts.states, states, strict=True))
        self._shapes.update(dict.fromkeys([*parts.states, node], shape))
        self._write([parts.stop, *parts.nexts], indent + " ")
        pairs = zip(parts.nexts, states, strict=True)
        nexts = "".join(f"{self._call(xp.where, live, self._values[n], s)}, " for n, s in pairs)
        going = f"{live} & ~{self._values[parts.stop]} & ({count} > t{index[1]})"
        lines = [f"t{index[1]} += 1", f"{', '.join(states)}, {live} = {nexts}{going}"]
        self.lines += [f"{indent} {line}" for line in lines]
        # A reduction in the loop leaves axes of size 1 in front.
        self.lines += [f"{indent}{s} = {s}.reshape({self._name(shape)})" for s in states]
        self._values, self._around = outer | {node: f"s{self._numbers[node]}"}, around

    def _name(self, thing: Any) -> str:
        self.names[name := f"k{len(self.names)}"] = thing
        return name

    def _call(self, function: Function, *arguments: str, runner: str = "call") -> str:
        return f"{runner}({', '.join([self._name(function), *arguments])})"

    def _checked(self, node: Node) -> str | None:
        """What runs NumPy's function for a node that has a second route, if it has."""
        context = complex_eager.CHECKED.get(node.op) if KIND[node.dtype] == "c" else None
        return context and f"{self._name(context)}().run"

    def _expression(self, node: Node) -> str:
        xp, dtype = self._xp, dtypes.named(node.dtype)
        self._shapes[node] = ()
        if node.op in ("input", "load"):
            return self._loaded(node)
        if node.op == "param":
            value = f"params[{self._params.index(node)}]"
            return value if xp is np else self._call(xp.asarray, value)
        if node.op == "const":
            name = self._name(quiet().run(np.asarray, node.value, dtype))
            return name if xp is np else self._call(xp.asarray, name)
        if node.op == "after":
            self._shapes[node] = self._shapes[node.args[0]]
            return f"{self._values[node.args[0]]}_{node.value}"
        if node.op == "fetch":
            return self._fetched(node)
        if node.op == "index" and node.value[0] == LOOP:
            return self._call(xp.asarray, f"t{node.value[1]}")
        if node.op == "index":
            value, self._shapes[node] = self._counting(node.value)
            return value
        if node.op not in ("real", "imag"):
            self._new.add(node)
        if node.reduces:
            return self._reduced(node)
        self._shapes[node] = _broadcast([self._shapes[arg] for arg in node.args])
        args = [self._values[arg] for arg in node.args]
        if self._needs_kernel(node):
            return self._call(self._kernel(node), *args)
        if node.op == "cast":
            return f"call({args[0]}.astype, {self._name(dtype)})"
        if runner := self._checked(node):
            self._retries[node] = f"{self._name(self._kernel(node))}({', '.join(args)})"
        runner = runner or "call"
        if xp is np and not self._shapes[node] and (quick := self._on_scalars(node, runner)):
            return quick
        return self._call(self._primitive(node), *args, runner=runner)

    def _on_scalars(self, node: Node, runner: str) -> str | None:
        """A ufunc takes ten times as long for NumPy's scalars as an operator does."""
        args = [self._values[arg] + "[()]" * (arg.op == "const") for arg in node.args]
        home, _, name = (
            PRIMITIVES[node.op].spelling("vector", operand_kind(node)) or ""
        ).partition(".")
        if node.op == "where":
            self._new.discard(node)
            return f"{args[1]} if {args[0]} else {args[2]}"
        if home != "operator":
            return None
        return self._call(getattr(operator, name), *args, runner=runner)

    def _needs_kernel(self, node: Node) -> bool:
        if self._xp is np or node.op in ("real", "imag") or node.op.startswith("_"):
            return _is_not_in_numpy(node)
        return node.args[-1].dtype in _FLAWED_IN_CUPY

    def _kernel(self, node: Node) -> Function:
        """Our own, which is compiled at its first call."""
        if node.op == "cast":
            return self._setting.compiled("x", "x", dtype=node.dtype)
        params = PRIMITIVES[node.op].params.split()
        return self._setting.compiled(f"{node.op}({', '.join(params)})", *params)

    def _primitive(self, node: Node) -> Function:
        name = PRIMITIVES[node.op].spelling("xp", operand_kind(node))
        return getattr(self._xp, name) if name else self._kernel(node)

    def _spread(self, indices: Sequence[Index | None]) -> Shape:
        """The shape of a value with some indices, without the 1s at its start."""
        first = min(
            (self._order.index(i) for i in indices if i in self._order), default=len(self._order)
        )
        return tuple(self._setting.size(i) if i in indices else 1 for i in self._order[first:])

    def _loaded(self, node: Node) -> str:
        slot, subscripts = node.value if node.op == "load" else (node.value, ())
        value, shape = f"x{slot}", self._setting.inputs[slot]
        if self._xp is not np:
            value = self._call(self._xp.asarray, value)
        if self._setting.reshaped[slot]:
            value += f".reshape({self._name(shape)})"
        self._shapes[node] = shape
        if node.op == "input" or self._is_in_order(subscripts):
            return value
        self._shapes[node] = self._spread(subscripts)
        arranged = partial(_arranged, self._xp, subscripts, self._order)
        return f"{self._call(arranged, value)}.reshape({self._name(self._shapes[node])})"

    def _counting(self, index: Index) -> tuple[str, Shape]:
        shape = self._spread([index])
        numbers = self._call(self._xp.arange, self._name(shape[0]))
        return f"{numbers}.reshape({self._name(shape)})", shape

    def _fetched(self, node: Node) -> str:
        xp, computed, places = self._xp, iter(node.args), []
        for index in node.value[1]:
            if index and index != AT:
                places.append(self._counting(index))
            else:
                arg = next(computed) if index else None
                places.append((self._values[arg], self._shapes[arg]) if arg else ("0", ()))
        self._shapes[node] = _broadcast([shape for _, shape in places])
        return self._call(partial(_picked, xp), f"x{node.value[0]}", *(text for text, _ in places))

    def _is_in_order(self, subscripts: Subscripts) -> bool:
        return len(subscripts) <= len(self._order) and all(
            own in (None, index)
            for own, index in zip(reversed(subscripts), reversed(self._order), strict=False)
        )

    def _reduced(self, node: Node) -> str:
        xp, (operand,), over = self._xp, node.args, node.value.indices
        value, dtype = self._values[operand], dtypes.named(node.dtype)
        whole = _broadcast([self._shapes[operand], self._spread(over)])
        if whole != self._shapes[operand]:
            value = self._call(xp.broadcast_to, value, self._name(whole))
        axes = tuple(self._order.index(index) - len(self._order) for index in over)
        kept = tuple(1 if at - len(whole) in axes else size for at, size in enumerate(whole))
        keeps = self._shapes[node] = kept if node.indices else ()
        length = int(np.prod([whole[axis] for axis in axes]))
        if not length:
            fill = partial(xp.full, keeps, REDUCTIONS[node.op].identity(node.dtype), dtype)
            return self._call(fill)
        if xp is not np and operand.dtype in _FLAWED_IN_CUPY and operand.dtype != node.dtype:
            value = self._call(self._setting.compiled("x", "x", dtype=node.dtype), value)
        runner = self._checked(node)
        if runner:
            scaled = self._call(partial(_scaled_product, xp, axes, length, keeps), value)
            if xp is not np:
                return scaled
            self._retries[node] = scaled
        runner = runner or "call"
        is_widest = (node.op, operand.dtype) in _ORDER_MATTERS
        if xp is np and not (is_widest and length > _MOST_IN_SEQUENCE):
            if not keeps and node.op == "sum" and operand.dtype == "bool":
                return self._call(partial(_counted, dtype), value)
            step = getattr(np, REDUCTIONS[node.op].step).reduce
            options = (axes if keeps else None, dtype, None, bool(keeps))
            return self._call(step, value, *map(self._name, options), runner=runner)
        return self._call(partial(_pairwise, xp, node, axes, length, keeps), value, runner=runner)

    def _result(self, node: Node, subscripts: Subscripts | None, shape: Shape) -> str:
        xp, value, own = self._xp, self._values[node], self._shapes[node]
        if (
            subscripts is not None
            and own
            and not (len(own) <= len(shape) and self._is_in_order(subscripts))
        ):
            places = [
                self._order.index(i) - len(self._order) for i in subscripts if i in node.indices
            ]
            if places != sorted(places):
                value = self._call(
                    xp.moveaxis, value, self._name(places), self._name(sorted(places))
                )
            own = tuple(
                n if i in node.indices else 1 for i, n in zip(subscripts, shape, strict=True)
            )
            value += f".reshape({self._name(own)})"
        is_new = node in self._new and own == shape
        self._new.discard(node)
        if not is_new:
            is_whole = xp is np and own == shape
            return self._call(np.array if is_whole else partial(_copied, xp, shape), value)
        return value if shape else f"{self._name(xp.asarray)}({value})"


def _broadcast(shapes: Sequence[Shape]) -> Shape:
    distinct = set(shapes) - {()}
    return np.broadcast_shapes(*distinct) if len(distinct) > 1 else next(iter(distinct), ())


def _copied(xp: ModuleType, shape: Shape, value: Any) -> Any:
    return xp.broadcast_to(value, shape).copy()


def _as_state(xp: ModuleType, shape: Shape, value: Any) -> Any:
    """A value may have further axes of size 1 in front, as in a batch of one."""
    return _copied(xp, (1,) * (value.ndim - len(shape)) + shape, value).reshape(shape)


def _picked(xp: ModuleType, array: Any, *places: Any) -> Any:
    """The elements at some subscripts, and 0 where one is out of range."""
    tests = [
        (at >= 0) & (at < size)
        for at, size in zip(map(xp.asarray, places), array.shape, strict=True)
    ]
    fits, zero = reduce(operator.and_, tests), xp.zeros((), array.dtype)
    found = (
        array[tuple(xp.where(t, at, 0) for t, at in zip(tests, places, strict=True))]
        if array.size
        else zero
    )
    return xp.where(fits, found, zero)


def _counted(dtype: np.dtype[Any], ones: Any) -> Any:
    return dtype.type(np.count_nonzero(ones))


def _arranged(xp: ModuleType, subscripts: Subscripts, order: Sequence[Index], array: Any) -> Any:
    """An array with one axis for each of its indices, in their order."""
    array = array[(*(slice(None) if index else 0 for index in subscripts), ...)]
    axes = list(filter(None, subscripts))
    while repeated := [at for at, index in enumerate(axes) if axes.count(index) > 1]:
        first = repeated[0]
        second = axes.index(axes[first], first + 1)
        array = xp.diagonal(array, 0, first, second)
        axes = [*(index for at, index in enumerate(axes) if at not in (first, second)), axes[first]]
    return array.transpose([axes.index(index) for index in order if index in axes])


def _rows(xp: ModuleType, axes: Shape, length: int, shape: Shape, whole: Any) -> Any:
    last = tuple(range(-len(axes), 0))
    moved = whole if axes == last else xp.moveaxis(whole, axes, last)
    return xp.ascontiguousarray(moved).reshape((0 if 0 in shape else -1, length))


def _pairwise(
    xp: ModuleType, node: Node, axes: Shape, length: int, shape: Shape, whole: Any
) -> Any:
    options = {"dtype": dtypes.named(node.dtype)} if node.op in ("sum", "prod") else {}
    return getattr(_rows(xp, axes, length, shape, whole), node.op)(-1, **options).reshape(shape)


def _scaled_product(xp: ModuleType, axes: Shape, length: int, shape: Shape, whole: Any) -> Any:
    rows = _rows(xp, axes, length, shape, whole).astype("complex128", copy=False)
    return complex_eager.scaled_product(xp, rows).reshape(shape)

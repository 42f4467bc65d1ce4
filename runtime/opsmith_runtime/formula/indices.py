"""The indices of one statement: the size that each ranges over, and which reduction consumes it."""

import ast
from collections.abc import Collection, Mapping, Sequence

from opsmith_runtime.formula.frames import Binding, Indexed
from opsmith_runtime.formula.syntax import REDUCERS, FormulaError, subscripts

# A use of an index, and the reductions around it from the outermost in.
_Use = tuple[ast.expr, tuple[ast.Call, ...]]


class Ranges:
    """`left` has the indices on the statement's left, each with its size if an output gives it.

    `sizes` are the names of the signature's sizes.
    """

    def __init__(
        self,
        expressions: Sequence[ast.expr],
        scope: Mapping[str, Binding],
        left: Sequence[tuple[ast.expr, str | None]] = (),
        sizes: Collection[str] = (),
    ) -> None:
        self._scope, self._size_names = scope, sizes
        self.sizes: dict[str, str] = {}
        self._uses: dict[str, list[_Use]] = {}
        self.left = [self._range(index, size) for index, size in left]
        for expression in expressions:
            self._visit(expression, ())
        for position, (name, (index, _)) in enumerate(zip(self.left, left, strict=True)):
            if name in self.left[:position]:
                raise FormulaError(f"the index {name} is on the left twice", index)
            if name not in self.sizes:
                raise FormulaError(f"the index {name} ranges over no dimension", index)
        self._consumed: dict[ast.Call, list[str]] = {}
        self._loose: dict[str, ast.expr] = {}
        for name, uses in self._uses.items():
            if name in self.sizes and name not in self.left:
                self._place(name, uses)

    def consumed(self, reduction: ast.Call) -> list[str]:
        return self._consumed.get(reduction, [])

    def hint(self, reduction: ast.Call) -> str:
        """For a reduction that consumes nothing: how to give it an index that an outer one took."""
        for name, uses in self._uses.items():
            is_here = any(around[-1:] == (reduction,) for _, around in uses)
            if is_here and name in self.sizes and name not in self.left:
                return f"; an outer one holds all uses of {name}, so rename it here"
        return ""

    def free(self) -> dict[str, str]:
        """The indices that no reduction consumes, with their sizes."""
        return {name: self.sizes[name] for name in self._loose}

    def check_consumed(self) -> None:
        for name, use in self._loose.items():
            raise FormulaError(f"the index {name} is neither on the left nor in a reduction", use)

    def is_index(self, subscript: ast.expr) -> bool:
        """Whether it is an index that stands alone, and not a computed subscript."""
        name = subscript.id if isinstance(subscript, ast.Name) else None
        return name is not None and name not in self._scope and name not in self._size_names

    def _range(self, index: ast.expr, size: str | None) -> str:
        if not isinstance(index, ast.Name) or not self.is_index(index):
            raise FormulaError(
                "on the left, a subscript is an index (a name that has no other use),"
                " or for an output a number",
                index,
            )
        if size is not None and self.sizes.setdefault(index.id, size) != size:
            both = f"{self.sizes[index.id]} and {size}"
            hint = f"; to read at it without ranging there, write `{index.id} + 0`"
            raise FormulaError(f"the index {index.id} ranges over two sizes, {both}{hint}", index)
        return index.id

    def _visit(self, node: ast.AST, around: tuple[ast.Call, ...]) -> None:
        if isinstance(node, ast.Name) and node.id not in self._scope:
            self._uses.setdefault(node.id, []).append((node, around))
        elif isinstance(node, ast.Subscript):
            if not isinstance(node.value, ast.Name):
                raise FormulaError("only a name can have subscripts; assign this to one", node)
            array, indices = self._scope.get(node.value.id), subscripts(node)
            if isinstance(array, Indexed):
                if len(indices) != len(array.sizes):
                    message = f"{node.value.id} has {len(array.sizes)} dimension(s)"
                    raise FormulaError(f"{message}, not {len(indices)}", node)
                for index, size in zip(indices, array.sizes, strict=True):
                    if self.is_index(index):
                        self._range(index, size)
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Call):
            children.remove(node.func)
            if getattr(node.func, "id", None) in REDUCERS:
                self._visit(children.pop(0), (*around, node))
        for child in children:
            self._visit(child, around)

    def _place(self, name: str, uses: list[_Use]) -> None:
        """With no reduction around all its uses, each outermost one has an index of that name."""
        groups: dict[ast.Call, list[tuple[ast.Call, ...]]] = {}
        for use, around in uses:
            if not around:
                self._loose[name] = use
                return
            groups.setdefault(around[0], []).append(around)
        for chains in groups.values():
            shared = [calls[0] for calls in zip(*chains, strict=False) if len(set(calls)) == 1]
            self._consumed.setdefault(shared[-1], []).append(name)

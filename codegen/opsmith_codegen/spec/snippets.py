"""Code that is written inside a spec. It is parsed and copied, and never run."""

import ast
import symtable
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from opsmith_codegen.problems import Position, Problem, SpecError
from opsmith_codegen.spec.tree import Tree

MAX_LENGTH = 200_000


@dataclass(frozen=True)
class Snippet:
    text: str
    tree: Tree

    @cached_property
    def module(self) -> ast.Module:
        """Raises SpecError if it is not Python."""
        if len(self.text) > MAX_LENGTH:
            raise SpecError([Problem(self.tree.at, f"code of over {MAX_LENGTH:,} characters")])
        try:
            with warnings.catch_warnings(action="ignore"):
                module = ast.parse(self.text)
        except SyntaxError as error:
            at = self.position(error.lineno or 1, (error.offset or 1) - 1, in_bytes=False)
            raise SpecError([Problem(at, f"invalid Python: {error.msg}")]) from None
        except (RecursionError, MemoryError, ValueError):
            raise SpecError([Problem(self.tree.at, "too deeply nested, or not text")]) from None
        if not module.body:
            raise SpecError([Problem(self.tree.at, "expected some code")])
        return module

    def position(self, line: int, column: int, *, in_bytes: bool = True) -> Position:
        """The place in the spec of a line, from 1, and a column as Python counts them."""
        *before, current = self.text.split("\n")[:line]
        if in_bytes:
            column = len(current.encode()[:column].decode(errors="ignore"))
        return self.tree.inside(sum(len(each) + 1 for each in before) + column)

    def problem(self, message: str, node: ast.AST) -> Problem:
        at = self.position(getattr(node, "lineno", 1), getattr(node, "col_offset", 0))
        return Problem(at, message)

    @cached_property
    def block(self) -> str:
        """As the indented body of a function. A lone expression is returned."""
        lines = self.text.rstrip("\n").split("\n")
        match self.module.body:
            case [ast.Expr(lineno=line)]:
                lines[line - 1] = "return " + lines[line - 1]
        # Indenting the inside of a string would change it.
        quoted = {
            number
            for node in ast.walk(self.module)
            if isinstance(node, ast.Constant | ast.JoinedStr)
            for number in range(node.lineno, node.end_lineno or 0)
        }
        return "\n".join(
            line if number in quoted or not line else "    " + line
            for number, line in enumerate(lines)
        )

    def function(self, parameters: Iterable[str]) -> str:
        return f"def _({', '.join(parameters)}):\n{self.block}\n"


def global_names(source: str) -> tuple[set[str], set[str]]:
    """The module-level names that some code binds, and those that it uses."""
    with warnings.catch_warnings(action="ignore"):
        top = symtable.symtable(source, "<spec>", "exec")
    symbols = [symbol for table in _tables(top) for symbol in table.get_symbols()]
    symbols = [symbol for symbol in symbols if symbol.is_global()]
    bound = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
    return bound, {symbol.get_name() for symbol in symbols if symbol.is_referenced()}


def _tables(table: symtable.SymbolTable) -> Iterator[symtable.SymbolTable]:
    yield table
    for child in table.get_children():
        yield from _tables(child)

"""Typed arithmetic on nodes: NumPy 2's promotion, with indices that never widen a float."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from opsmith_runtime import dtypes
from opsmith_runtime.dtypes import HALVES, KIND, REAL_PART
from opsmith_runtime.formula import host, literals
from opsmith_runtime.formula.graph import HOST, Graph, Index, Item, Node, Over
from opsmith_runtime.formula.primitives import PRIMITIVES, Primitive
from opsmith_runtime.formula.reductions import REDUCTIONS

_MOST_FACTORS = 16
# Those whose result may not fit the dtype that holds their operands.
_GROWING = ("add", "subtract", "multiply", "pow", "bitwise_left_shift")
_THERE_AND_BACK = ("float32", "float64", "float32")
_HALF_LIMITS = {
    "float16": {"eps": 2.0**-10, "tiny": 2.0**-24, "huge": (2 - 2.0**-10) * 2.0**15},
    "bfloat16": {"eps": 2.0**-7, "tiny": 2.0**-133, "huge": (2 - 2.0**-7) * 2.0**127},
}

# From the text of a definition, the values of its names and what it reduces, to its result.
Expand: TypeAlias = Callable[["Algebra", str, dict[str, Any], Over | None], "Term"]


class TermError(Exception):
    """An operation does not take its operands. The caller knows where it stands in the source."""


class Term(NamedTuple):
    """A node with the dtype that promotion sees. A half float's node is a float32.

    A weak term has only a kind, given as Python's default dtype for it, and is computed in that
    until it meets an array. `exact` is an integer input as it was before promotion, for
    comparisons. `counts` marks a size, a loop's counter, and an int64 that is so wide only because
    it is made with those or with an index.
    """

    node: Node
    dtype: str
    weak: bool = False
    exact: Term | None = None
    counts: bool = False

    @staticmethod
    def of(node: Node) -> Term:
        """One that has its node's own dtype."""
        return Term(node, node.dtype)

    @property
    def is_wide(self) -> bool:
        """Whether it is an integer that promotes as an index does."""
        return self.dtype == "int64" and (self.counts or (self.weak and self.node.dtype != HOST))

    @property
    def constant(self) -> Any:
        """Its value, if that is known at compile time, or else None."""
        return self.node.value if self.node.op == "const" and self.node.dtype == HOST else None


def register(dtype: str) -> str:
    """The dtype in which `dtype` is computed."""
    return "float32" if dtype in HALVES else dtype


class Algebra:
    """Builds the terms of one program. `dtype` is the one that selected the kernel."""

    def __init__(self, graph: Graph, dtype: str, expand: Expand) -> None:
        self.graph, self.dtype, self._expand = graph, dtype, expand

    def for_dtype(self, dtype: str) -> Algebra:
        """The algebra of the same program, for a part that has another kernel dtype."""
        return Algebra(self.graph, dtype, self._expand)

    def define(
        self, primitive: Primitive, source: str | None, terms: Sequence[Term], **more: Any
    ) -> Term:
        """A primitive by one of its definitions."""
        assert source is not None, f"{primitive.name} lacks a spelling"
        scope = dict(zip(primitive.params.split(), terms, strict=True))
        return self.expanded(source, scope | more)

    def expanded(self, source: str, scope: dict[str, Any], over: Over | None = None) -> Term:
        """The result of one of the language's own definitions."""
        return self._expand(self, source, scope, over)

    def number(self, value: complex) -> Term:
        node = self.graph.node("const", HOST, value=value)
        return Term(node, dtypes.PYTHON_DEFAULT[type(value)], weak=True)

    def attr(self, name: str | Item | tuple[Index, ...], dtype: str) -> Term:
        node = self.graph.node("attr", HOST, value=name)
        return Term(node, dtype, weak=True, counts=type(name) is tuple)

    def counter(self, value: int) -> Term:
        return self.number(value)._replace(counts=True)

    def stored(self, node: Node) -> Term:
        """The term for a value as it is in memory."""
        return Term(self._cast(node, register(node.dtype)), node.dtype)

    def apply(self, name: str, *terms: Term) -> Term:
        primitive = PRIMITIVES[name]
        if name == "where" and terms[0].constant is not None:
            return self._settled_choice(*terms)
        if primitive.rule == "compare":
            terms = tuple(term.exact or term for term in terms)
            if all(KIND[term.dtype] in "iu" for term in terms) and not _on_host(terms):
                return self._compare_integers(name, *terms)
        if name in ("minimum", "maximum", "clip") and _has_both_signs(terms):
            return self._limited(name, *terms)
        if name == "pow" and not _on_host(terms):
            product = self._small_power(*terms)
            if product is not None:
                return product
        return self._typed(primitive, terms)

    def _typed(self, primitive: Primitive, terms: Sequence[Term]) -> Term:
        conditions = 1 if primitive.rule == "choice" else 0
        dtype, weak = self._operand_dtype(primitive, terms[conditions:])
        result = {"compare": "bool", "test": "bool", "real": REAL_PART.get(dtype, dtype)}.get(
            primitive.rule, dtype
        )
        if _on_host(terms):
            counts = any(term.counts for term in terms[conditions:])
            return self._on_host(primitive, dtype, result, terms)._replace(counts=counts)
        computed = register(dtype)
        args = [self.coerce(term, "bool") for term in terms[:conditions]]
        args += [self._promoted(term, computed) for term in terms[conditions:]]
        if primitive.on_halves and dtype in HALVES:
            limits = {name: self.number(value) for name, value in _HALF_LIMITS[dtype].items()}
            operands = [Term(arg, dtype) for arg in args]
            return self.define(primitive, primitive.on_halves, operands, dtype=dtype, **limits)
        if result != dtype:
            computed = "bool" if result == "bool" else REAL_PART[computed]
        node = self.graph.node(primitive.name, computed, *args)
        counts = _counts(result, terms[conditions:]) and not weak
        return Term(node, result, weak and result != "bool", counts=counts)

    def _operand_dtype(self, primitive: Primitive, terms: Sequence[Term]) -> tuple[str, bool]:
        if primitive.rule == "logical":
            return "bool", False
        strong = [term.dtype for term in terms if not term.weak]
        dtype = dtypes.promote(strong, [term.dtype for term in terms if term.weak])
        # Where only a literal makes the result a float, it has no width of its own yet.
        weak = not strong or (KIND[dtype] != "c" and dtype != dtypes.promote(strong))
        dtype = _beside_indices(primitive.name, terms) or dtype
        if KIND[dtype] in "biu":
            if primitive.rule == "ratio" or (primitive.rule == "inexact" and weak):
                dtype = "float64"
            elif primitive.rule == "inexact":
                dtype = dtypes.promote([dtype, "float16"])
            elif dtype == "bool" and primitive.rule == "counting":
                dtype = "int64" if weak else "int8"
        if KIND[dtype] not in primitive.kinds:
            raise TermError(f"{primitive.name} does not take {dtype}")
        return dtype, weak

    def _on_host(
        self, primitive: Primitive, dtype: str, result: str, terms: Sequence[Term]
    ) -> Term:
        if primitive.name == "pow" and dtype == "int64":
            exponent = terms[1].constant
            if exponent is None or exponent < 0:  # As in Python, `2 ** -n` is a float.
                dtype = result = "float64"
        if not host.can_fold(primitive.name, KIND[dtype]):
            return self.define(primitive, primitive.spelling("definition", KIND[dtype]), terms)
        if all(term.constant is not None for term in terms):
            try:
                return self.number(host.fold(primitive.name, dtype, [t.constant for t in terms]))
            except (ArithmeticError, ValueError) as error:
                raise TermError(str(error)) from None
        node = self.graph.node(primitive.name, HOST, *(t.node for t in terms), value=dtype)
        return Term(node, result, weak=True)

    def _settled_choice(self, condition: Term, a: Term, b: Term) -> Term:
        if _on_host((a, b)):
            return self._typed(PRIMITIVES["where"], (condition, a, b))
        either = self.common(a, b)
        return either._replace(
            node=self._promoted(a if condition.constant else b, either.node.dtype)
        )

    def common(self, a: Term, b: Term) -> Term:
        """A zero of the type of a value that may be either term."""
        dtype, weak = self._operand_dtype(PRIMITIVES["where"], (a, b))
        zero = self.coerce(self.number(0), register(dtype))
        return Term(zero, dtype, weak, counts=_counts(dtype, (a, b)) and not weak)

    def _limited(self, name: str, *terms: Term) -> Term:
        """An extreme of a uint64 and what may be negative, in the dtype that holds it."""
        if name == "clip":
            return self.apply("minimum", self.apply("maximum", *terms[:2]), terms[2])
        unsigned, signed = terms if terms[0].dtype == "uint64" else terms[::-1]
        if name == "maximum":
            least = self.astype(self.apply(name, signed, self.number(0)), "uint64")
            return self.apply(name, unsigned, least)
        most = self.astype(self.apply(name, unsigned, self.number(2**63 - 1)), "int64")
        return self.apply(name, most._replace(counts=True), signed)

    def _small_power(self, base: Term, exponent: Term) -> Term | None:
        """A constant power as a root, or as products by squaring."""
        count = exponent.constant
        if count != 0.5 and not (count and count in range(-_MOST_FACTORS, _MOST_FACTORS + 1)):
            return None
        dtype, weak = self._operand_dtype(PRIMITIVES["pow"], (base, exponent))
        x = Term(self.coerce(base, register(dtype)), dtype, weak)
        if count == 0.5 or count.real < 0:
            if KIND[dtype] not in "fc":
                return None
            x = self.apply("sqrt" if count == 0.5 else "reciprocal", x)
        product = x
        for bit in f"{int(abs(count)):b}"[1:]:
            product = self.apply("multiply", product, product)
            product = self.apply("multiply", product, x) if bit == "1" else product
        return product

    def _compare_integers(self, name: str, *terms: Term) -> Term:
        a, b = (self._sized(term, other) for term, other in (terms, terms[::-1]))
        if KIND[dtypes.promote([a.dtype, b.dtype])] != "f" or "f" in KIND[a.dtype] + KIND[b.dtype]:
            return self._typed(PRIMITIVES[name], (a, b))
        # No integer type holds both, and float64 would round them.
        signed, if_negative = (a, (-1, 0)) if KIND[a.dtype] == "i" else (b, (0, -1))
        return self.apply(
            "where",
            self.apply("less", signed, self.number(0)),
            self.apply(name, *map(self.number, if_negative)),
            self.apply(name, self.astype(a, "uint64"), self.astype(b, "uint64")),
        )

    def _sized(self, term: Term, beside: Term) -> Term:
        """A weak integer in a dtype that holds it, or that at least orders it rightly."""
        if not term.weak:
            return term
        value, dtype = term.constant, "int64"
        if value is not None:
            fitting = [d for d in (beside.dtype, "int64", "uint64") if dtypes.fits(value, d)]
            dtype = fitting[0] if fitting else "float64"
            term = term if fitting else self.number(float("inf") if value > 0 else float("-inf"))
        return Term(self.coerce(term, dtype), dtype)

    def reduce(self, name: str, term: Term, over: Over) -> Term:
        """A reduction, or `mean`, with NumPy's result dtype."""
        reduction, kind = REDUCTIONS["sum" if name == "mean" else name], KIND[term.dtype]
        if kind not in reduction.kinds:
            raise TermError(f"{name} does not take {term.dtype}")
        dtype, adds_up = term.dtype, reduction.step in ("add", "multiply")
        if name in ("any", "all"):
            dtype = "bool"
        elif adds_up and kind in "biu":
            dtype = "float64" if name == "mean" else "uint64" if kind == "u" else "int64"
        weak, computed = term.weak and dtype != "bool", register(dtype)
        wide = (
            dtypes.promote([computed, "float64"]) if adds_up and KIND[dtype] in "fc" else computed
        )
        # Bools are counted as they are, so that a kernel can take many at once.
        counts = name == "sum" and term.node.dtype == "bool"
        operand = term.node if counts else self.coerce(term, computed)
        node = self.graph.reduction(reduction.name, wide, operand, over)
        if name == "mean":
            node = self.apply("divide", Term(node, wide), self.attr(over.indices, "int64")).node
        counted = _counts(dtype, [term]) and not weak
        return Term(self._cast(node, computed), dtype, weak, counts=counted)

    def renamed(self, term: Term, names: Mapping[Index, Index | Node]) -> Term:
        exact = term.exact and self.renamed(term.exact, names)
        return term._replace(node=self.graph.renamed(term.node, names), exact=exact)

    def astype(self, term: Term, dtype: str) -> Term:
        """An explicit conversion. A float that an integer cannot hold saturates; NaN gives 0."""
        if dtype in HALVES:
            return self.stored(self.to_storage(term, dtype))
        if KIND[term.dtype] == "c" and KIND[dtype] not in "bc":
            raise TermError(f"{term.dtype} as {dtype} would lose the imaginary part; use real()")
        if KIND[term.dtype] != "f" or KIND[dtype] not in "iu":
            return Term(self.coerce(term, dtype), dtype)
        if term.node.dtype == HOST:
            term = Term(self.coerce(term, "float64"), "float64")
        low, high = dtypes.integer_range(dtype)
        least = self.number(float(low))
        above = self.apply("greater_equal", term, self.number(float(high + 1)))
        safe = self.apply("where", self.apply("greater", term, least), term, least)
        safe = self.apply("where", above, self.number(0), safe)
        whole = self.apply(
            "where", above, self.number(high), Term(self._cast(safe.node, dtype), dtype)
        )
        return (
            self.apply("where", self.apply("isnan", term), self.number(0), whole) if low else whole
        )

    def to_storage(self, term: Term, dtype: str) -> Node:
        """The node to write to an array of `dtype`."""
        if dtype not in HALVES:
            return self.astype(term, dtype).node
        if term.node.op == "cast" and term.node.args[0].dtype == dtype:
            return term.node.args[0]
        source = "float32" if term.node.dtype == "float32" else "float64"
        return self._cast(self.astype(term, source).node, dtype)

    def output_dtype(self, term: Term) -> str:
        """The dtype of an output that names none."""
        if not term.weak:
            return term.dtype
        inexact = KIND[term.dtype] in "fc" and KIND[self.dtype] in "fc"
        return dtypes.promote([self.dtype], [term.dtype]) if inexact else term.dtype

    def coerce(self, term: Term, dtype: str) -> Node:
        """A term's node in a dtype that promotion chose."""
        if term.node.dtype != HOST:
            return self._cast(term.node, dtype)
        if term.constant is None:
            return self.graph.node("param", dtype, value=term.node)
        try:
            return self.graph.node("const", dtype, value=host.convert(term.constant, dtype))
        except OverflowError as error:
            raise TermError(str(error)) from None

    def _promoted(self, term: Term, dtype: str) -> Node:
        """As `coerce`, but what gives the same value in the narrower dtype is computed there."""
        node = term.node
        if not term.weak or node.dtype in (HOST, dtype):
            return self.coerce(term, dtype)
        if literals.is_choice(node, dtype):
            return literals.choice_in(self.graph, node, dtype)
        if node.op == "multiply" and KIND[node.dtype] == KIND[dtype] == "f":
            # A mask times a number, as in `(x > 0) * 0.1`.
            for mask, number in (node.args, node.args[::-1]):
                is_mask = mask.op == "cast" and mask.args[0].dtype == "bool"
                if is_mask and literals.is_choice(number, dtype):
                    number = literals.choice_in(self.graph, number, dtype)
                    return self.graph.node(node.op, dtype, self._cast(mask.args[0], dtype), number)
        return self._cast(node, dtype)

    def _cast(self, node: Node, dtype: str) -> Node:
        if node.op == "cast" and (node.args[0].dtype, node.dtype, dtype) == _THERE_AND_BACK:
            return node.args[0]
        return node if node.dtype == dtype else self.graph.node("cast", dtype, node)


def _beside_indices(op: str, terms: Sequence[Term]) -> str | None:
    """The common dtype of integer arrays and indices. None if NumPy's promotion gives it.

    Beside a uint64, NumPy's float64 would round a hash, and could not be a subscript.
    """
    wide = [term for term in terms if term.is_wide]
    if not wide or any(KIND[term.dtype] not in "biu" for term in terms):
        return None
    if any((term.constant or 0) >= 2**63 for term in terms) and not all(t.weak for t in terms):
        return "uint64"
    arrays = [term.dtype for term in terms if not (term.weak or term.is_wide)]
    if not arrays or KIND[dtype := dtypes.promote(arrays)] not in "iu":
        return None
    if dtype == "uint64":
        is_signed = op == "subtract" or any(literals.is_signed(term.node) for term in wide)
        return "int64" if is_signed and op in ("add", "subtract", "multiply") else dtype
    # Where nothing can overflow, a choice of literals that fit is as good as a literal.
    fits = op not in _GROWING and all(literals.is_choice(term.node, dtype) for term in wide)
    return dtype if fits else "int64"


def _has_both_signs(terms: Sequence[Term]) -> bool:
    """Whether they are uint64s and indices, one of which may be negative."""
    arrays = {term.dtype for term in terms if not (term.weak or term.is_wide)}
    return (
        arrays == {"uint64"}
        and all(KIND[term.dtype] in "iu" for term in terms)
        and any(term.is_wide and literals.is_signed(term.node) for term in terms)
    )


def _counts(result: str, terms: Sequence[Term]) -> bool:
    """Whether a result is an int64 only on account of indices."""
    is_own = any(term.dtype == "int64" and not (term.weak or term.counts) for term in terms)
    return result == "int64" and not is_own and any(term.is_wide for term in terms)


def _on_host(terms: Sequence[Term]) -> bool:
    return all(term.node.dtype == HOST for term in terms)

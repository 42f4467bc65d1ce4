"""A reduction's running value.

Values are first combined in short blocks, in their own dtype. A sum of floats adds each block to a
float64 or, if it is one itself, to a pair that also carries the rounding errors. Its error is thus
that of a block, however long the row.

A product of floats becomes 0 once it is subnormal (see `step_program`). A test in each step would
double its time, so a block carries a second, far smaller product, which by then is 0 for good.
"""

from collections.abc import Sequence
from functools import reduce

from opsmith_runtime.backends.cpu import lowering
from opsmith_runtime.backends.cpu.llvm.functions import Function
from opsmith_runtime.backends.cpu.llvm.values import Value, where
from opsmith_runtime.backends.cpu.vector.exact import two_sum
from opsmith_runtime.formula.graph import Node
from opsmith_runtime.formula.lowering import step_program
from opsmith_runtime.formula.reductions import REDUCTIONS

BLOCK = 8
# This times a subnormal float64 is 0.
_WITNESS = 2.0**-54


class Accumulator:
    def __init__(self, f: Function, node: Node, block: int = BLOCK) -> None:
        """`block` is the most values that one block takes."""
        self._f, self._node = f, node
        self._block_dtype = node.args[0].dtype if node.op == "sum" else node.dtype
        self._block_dtype = (
            "uint8" if node.op == "sum" and self._block_dtype == "bool" else self._block_dtype
        )
        compensated = node.op == "sum" and self._block_dtype == "float64"
        self.state_dtypes = [node.dtype] * (1 + compensated)
        self._multiplies = node.op == "prod" and node.dtype == "float64"
        # Before its last step, a short block of float32s keeps all their digits.
        self._has_witness = self._multiplies and (node.args[0].dtype == "float64" or block > BLOCK)

    def _identity(self, dtype: str, lanes: int) -> Value:
        return self._f.const(REDUCTIONS[self._node.op].identity(dtype), dtype, lanes)

    def new_state(self, lanes: int) -> list[Value]:
        return [self._identity(dtype, lanes) for dtype in self.state_dtypes]

    def new_block(self, lanes: int) -> Value:
        block = self._identity(self._block_dtype, lanes)
        return _joined(block, block.like(_WITNESS)) if self._has_witness else block

    def total_of(self, block: Value) -> Value:
        if not self._has_witness:
            return self.step(block, block.like(1)) if self._multiplies else block
        product, witness = _halves(block)
        return where(witness == 0, 0, product)

    def add(self, block: Value, value: Value, mask: Value | None = None) -> Value:
        value = value.to(block.dtype)
        if mask is not None:
            value = where(mask, value, self._identity(block.dtype, value.lanes))
        if self._multiplies:
            return block * (_joined(value, value) if self._has_witness else value)
        return self.step(block, value)

    def flush(self, state: Sequence[Value], block: Value) -> list[Value]:
        """The state after a block, which may have more lanes."""
        value = self._folded(self.total_of(block), state[0].lanes).to(state[0].dtype)
        if len(state) == 1:
            return [self.step(state[0], value)]
        total, error = two_sum(state[0], value)
        return [total, state[1] + error]

    def result(self, state: Sequence[Value], lanes: int) -> Value:
        # Past an overflow or an infinite term, the error is NaN and the total is the answer.
        total = state[0] if len(state) == 1 else state[0] + where(state[1] == state[1], state[1], 0)
        return self._folded(total, lanes)

    def of_few(self, values: Sequence[Value]) -> Value:
        """The result for no more values than two blocks have."""
        block = reduce(self.add, values, self.new_block(values[0].lanes))
        return self.total_of(block).to(self._node.dtype)

    def is_decided(self, state: Sequence[Value]) -> Value:
        """For `any` and `all`: whether no further value can change the result."""
        return (state[0] if self._node.op == "any" else ~state[0]).any()

    def _folded(self, value: Value, lanes: int) -> Value:
        while value.lanes > lanes:
            value = self.step(*_halves(value))
        return value

    def step(self, a: Value, b: Value) -> Value:
        program = step_program(self._node.op, a.dtype, "vector")
        values: dict[Node, Value] = {}
        lowering.evaluate(self._f, program.nodes(), values, a.lanes, lambda n: (a, b)[n.value])
        return values[program.outputs[0]]


def _joined(a: Value, b: Value) -> Value:
    return a.shuffle(list(range(2 * a.lanes)), b) if a.lanes > 1 else a.f.packed([a, b])


def _halves(value: Value) -> tuple[Value, Value]:
    picks, half = list(range(value.lanes)), value.lanes // 2
    return value.shuffle(picks[:half]), value.shuffle(picks[half:])

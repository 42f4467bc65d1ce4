"""A reduction's running value.

Values are first combined in short blocks, in their own dtype. A sum of floats adds each block to a
float64 or, if it is one itself, to a pair that also carries the rounding errors. Its error is thus
that of a block, however long the row.
"""

from collections.abc import Sequence
from functools import reduce

from opsmith_runtime.backends.cpu import lowering
from opsmith_runtime.backends.cpu.llvm.functions import Function
from opsmith_runtime.backends.cpu.llvm.values import Value, where
from opsmith_runtime.backends.cpu.vector.exact import two_sum
from opsmith_runtime.formula.graph import Node
from opsmith_runtime.formula.lowering import step_program
from opsmith_runtime.formula.primitives import REDUCTIONS

BLOCK = 8


class Accumulator:
    def __init__(self, f: Function, node: Node) -> None:
        self._f, self._node = f, node
        self._block_dtype = node.args[0].dtype if node.op == "sum" else node.dtype
        self._block_dtype = (
            "uint8" if node.op == "sum" and self._block_dtype == "bool" else self._block_dtype
        )
        compensated = node.op == "sum" and self._block_dtype == "float64"
        self.state_dtypes = [node.dtype] * (1 + compensated)

    def _identity(self, dtype: str, lanes: int) -> Value:
        return self._f.const(REDUCTIONS[self._node.op].identity(dtype), dtype, lanes)

    def new_state(self, lanes: int) -> list[Value]:
        return [self._identity(dtype, lanes) for dtype in self.state_dtypes]

    def new_block(self, lanes: int) -> Value:
        return self._identity(self._block_dtype, lanes)

    def add(self, block: Value, value: Value, mask: Value | None = None) -> Value:
        value = value.to(block.dtype)
        if mask is not None:
            value = where(mask, value, self._identity(block.dtype, block.lanes))
        return self.step(block, value)

    def flush(self, state: Sequence[Value], block: Value) -> list[Value]:
        """The state after a block, which may have more lanes."""
        value = self._folded(block, state[0].lanes).to(state[0].dtype)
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
        return reduce(self.add, values, self.new_block(values[0].lanes)).to(self._node.dtype)

    def is_decided(self, state: Sequence[Value]) -> Value:
        """For `any` and `all`: whether no further value can change the result."""
        return (state[0] if self._node.op == "any" else ~state[0]).any()

    def _folded(self, value: Value, lanes: int) -> Value:
        while value.lanes > lanes:
            picks = list(range(value.lanes))
            half = value.lanes // 2
            value = self.step(value.shuffle(picks[:half]), value.shuffle(picks[half:]))
        return value

    def step(self, a: Value, b: Value) -> Value:
        program = step_program(self._node.op, a.dtype, "vector")
        values: dict[Node, Value] = {}
        lowering.evaluate(self._f, program.nodes(), values, a.lanes, lambda n: (a, b)[n.value])
        return values[program.outputs[0]]

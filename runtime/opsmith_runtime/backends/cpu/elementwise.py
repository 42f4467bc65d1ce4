"""The loop of an elementwise program over contiguous operands.

`loop(pointers, uniform, params, size)` takes the address of each input and output, and a bit for
each input that is a single value. Every element goes through the same vector code, the last few in
a padded copy, so a result does not depend on where an element lies.
"""

from opsmith_runtime.backends.cpu import lowering
from opsmith_runtime.backends.cpu.llvm.functions import WORD, Function, Module
from opsmith_runtime.backends.cpu.llvm.values import Value, bits_dtype, where
from opsmith_runtime.backends.cpu.lowering import stored
from opsmith_runtime.dtypes import itemsize
from opsmith_runtime.formula.graph import Node, Program


def emit(program: Program, module: Module) -> None:
    lanes = lowering.lanes_for(program.nodes())
    _whole_vectors(module.function("whole_vectors", 4), program, lanes)
    _loop(module.function("loop", 4), program, lanes)


def _whole_vectors(f: Function, program: Program, lanes: int) -> None:
    pointers, uniform, params, size = f.args
    count = len(program.inputs)
    bases = [f.word(pointers, index) for index in range(len(program.operand_dtypes()))]
    masks = [((uniform >> index) & 1) - 1 for index in range(count)]
    values = {
        node: f.load(params + WORD * index, node.dtype).splat(lanes)
        for index, node in enumerate(program.params())
    }
    with f.loop(0, size, lanes) as position:

        def load(node: Node) -> Value:
            offset = (position & masks[node.value]) * itemsize(node.dtype)
            return f.load(bases[node.value] + offset, stored(node.dtype), lanes)

        lowering.evaluate(f, program.nodes(), values, lanes, load)
        for base, node in zip(bases[count:], program.outputs, strict=True):
            f.store(base + position * itemsize(node.dtype), values[node])


def _loop(f: Function, program: Program, lanes: int) -> None:
    given, uniform, params, size = f.args
    sizes = list(map(itemsize, program.operand_dtypes()))
    count = len(program.inputs)
    pointers = f.stack(WORD * len(sizes))
    origins = [f.word(given, index) for index in range(len(sizes))]
    blocks = [f.stack(lanes * width) for width in sizes]
    singles = [((uniform >> index) & 1) != 0 for index in range(len(sizes))]
    for index, width in enumerate(sizes):
        f.set_word(pointers, index, where(singles[index], blocks[index], origins[index]))
        if index < count:
            with f.when(singles[index]):
                f.store(blocks[index], f.load(origins[index], bits_dtype(width)).splat(lanes))

    whole = size & -lanes
    f.call("whole_vectors", "int64", pointers, uniform, params, whole)
    with f.when(whole < size):
        for index, width in enumerate(sizes):
            f.set_word(pointers, index, blocks[index])
            if index < count:
                with f.when(~singles[index]):
                    f.store(blocks[index], f.const(0, bits_dtype(width), lanes))
                    f.copy(blocks[index], origins[index] + whole * width, (size - whole) * width)
        f.call("whole_vectors", "int64", pointers, uniform, params, lanes)
        for origin, block, width in list(zip(origins, blocks, sizes, strict=True))[count:]:
            f.copy(origin + whole * width, block, (size - whole) * width)

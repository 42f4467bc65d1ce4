"""Mistakes in reductions, signatures, calls and gradients. `^` marks where each is reported."""

import pytest

from opsmith_codegen import checks
from opsmith_codegen.problems import SpecError

OTHERS = """
- {name: rows, inputs: [x], dtypes: [floating], signature: (n)->(), formula: "sum(x[i])"}
- {name: last, inputs: [x], dtypes: [floating], reduce: -1, formula: sum(x)}
- {name: custom, inputs: [x], dtypes: [floating], formula: x, backward: {x: dout}}
- {name: pair, inputs: [x], outputs: [a, b], dtypes: [floating], formula: a = x; b = -x}
- {name: times, inputs: [x], attrs: {k: int}, dtypes: [floating], formula: x * k}
- name: coded
  inputs: [x]
  dtypes: [floating]
  signature: ()->()
  body: +x
  examples: [{args: {x: 1.0}, out: 1.0}]
"""
ROW = "signature: (n)->(n)\n  formula: "
PAIR = "signature: (2)->(2)\n  formula: "
LOOP = "formula: |\n    out = x\n    for _ in "

MISTAKES = {
    "formula: x - ^sum(x)": "sum has nothing to reduce: the op needs `reduce`",
    "reduce: 0\n  formula: ^max(max(x))": "max has nothing to reduce",
    "reduce: 0\n  formula: x * ^sum(2)": "sum has nothing to reduce",
    "reduce: 0\n  formula: ^max(x, 0)": "for two values, use maximum",
    "reduce: 0\n  formula: ^sum(x, axis=0)": "`reduce` or the indices say over what",
    "reduce: ^axis\n  formula: sum(x)": "'axis' is not an attr of type axis or axes",
    "formula: x / ^count()": "count() needs `reduce`",
    ROW + "out[i] = ^sum(x[i])": "sum has nothing to reduce: it holds no index of its own",
    ROW + "out[i] = x[^j]": "the index j is neither on the left nor in a reduction",
    ROW + "out[i] = ^x * 2": "`x` has sizes (n); write x[i]",
    ROW + "out[i] = ^x[i, i]": "x has 1 dimension(s), not 2",
    ROW + "out[i] = x[i + ^k]": "unknown name 'k'",
    ROW + "out[i] = sum(x[^k + 1])": "unknown name 'k'",
    ROW + "out[i] = x[i] + sum(x[k]) + x[^k + 1]": "the index k is neither on the left nor",
    ROW + "out[i] = ^x[i / 2]": "a subscript must be an integer",
    ROW + "out[^0] = x[0]": "parts cannot be known to cover the size n",
    ROW + "out[^i + 1] = x[i]": "on the left, a subscript is an index",
    PAIR + "out[i] = ^x[2]": "the subscript 2 is out of range for the size 2",
    PAIR + "^out[0] = x[1]": "out[1] is not assigned",
    PAIR + "out[0] = x[1]; ^out[0] = x[0]": "some of `out[0]` is already assigned",
    PAIR + "out[^2] = x[1]": "the subscript 2 is out of range for the size 2",
    "signature: ()->()\n  boundary: ^reflect\n  formula: x": "raise",
    "formula: |\n    out = x\n    if x > 0: ^break": "`break` is outside a loop",
    LOOP + "range(^x): out += x": "range takes an integer",
    LOOP + "^x: out += x": "a loop runs over range(n), or over an array attr",
    "reduce: 0\n  formula: |\n    out = x\n    ^for _ in range(99): out -= mean(out)": (
        "a loop cannot reduce what it changes"
    ),
    "signature: (n)->()\n  formula: |\n    out = 1.0\n    ^for t in range(n): out *= x[t]": (
        "write a `backward`, or `backward: none`"
    ),
    ROW + "^out = sum(x[i])": "out has sizes (), not (n)",
    ROW + "^t[i] = x[i]": "the output 'out' is not assigned",
    ROW + "t[^k] = 1; out[i] = x[i]": "the index k ranges over no dimension",
    ROW + "a, b = ops.pair(x[^i]); out[i] = a": "the index i is neither on the left nor",
    ROW + "|\n    if ^x[i] > 0: out[i] = 1": "needs a condition known at compile time",
    ROW + "out[i] = where(^x == x, x[i], 0)": "`x` has sizes (n); write x[i]",
    ROW + "out[i] = sum(^mean(x[j]) * max(x[j]))": "an outer one holds all uses of j",
    "attrs: {a: axes}\n  reduce: a\n  formula: x if ^a is None else sum(x)": "only be passed on",
    "formula: ^ops.times(x, 2.5)": "ops.times cannot take 2.5 for its attr k",
    "signature: (n,m)->(n)\n  formula: out[i] = sum(x[j, ^i])": "ranges over two sizes, n and m",
    "signature: ^(n)->(m)\n  formula: x": "no required input or int attr gives the size m",
    "signature: ^(n),(n)->(n)\n  formula: x": "the signature has 2 inputs, and the op 1",
    "signature: ^(n->n)\n  formula: x": "a parenthesis is not closed",
    "outputs: [a, b]\n  formula: ^a = x": "the output 'b' is not assigned",
    "formula: 1 + ^ops.it(x)": "a cycle of calls: it -> it",
    "formula: ^ops.row(x)": "there is no op 'row'; did you mean 'rows'?",
    "formula: ^ops.coded(x)": "coded has no formula",
    "formula: ^ops.custom(x)": "custom has its own `backward`",
    "formula: ^ops.rows(x)": "ops.rows takes x with sizes (n), and this has ()",
    "reduce: 0\n  formula: ^ops.last(x)": "ops.last has `reduce: (-1,)`",
    "formula: x\n  backward: {^y: dout}": "'y' is not an input",
    "formula: x\n  backward: {x: 2 * ^dot}": "unknown name 'dot'; did you mean 'dout'?",
    "formula: x\n  backward: {x: ^dout << 1}": "bitwise_left_shift does not take float",
    "formula: x\n  backward: ^off": "expected `none`, or a mapping",
}


def only_problem(tmp_path, text):
    path = tmp_path / "ops.yaml"
    path.write_text(text)
    with pytest.raises(SpecError) as raised:
        checks.load(path)
    (problem,) = raised.value.problems
    return problem


@pytest.mark.parametrize(("keys", "message"), MISTAKES.items())
def test_a_mistake_is_reported_where_it_is(tmp_path, keys, message):
    marked = f"- name: it\n  inputs: [x]\n  dtypes: [floating]\n  {keys}{OTHERS}"
    before = marked[: marked.index("^")].split("\n")
    problem = only_problem(tmp_path, marked.replace("^", ""))
    assert message in problem.message
    assert (problem.at.line, problem.at.column) == (len(before) - 1, len(before[-1]))


def test_a_cycle_through_several_ops_is_reported_once_with_its_route(tmp_path):
    lines = [
        f"- {{name: {name}, inputs: [x], dtypes: [floating], formula: ops.{callee}(x)}}"
        for name, callee in ("ab", "bc", "ca", "da")
    ]
    route = only_problem(tmp_path, "\n".join(lines)).message.removeprefix("a cycle of calls: ")
    assert route in ("a -> b -> c -> a", "b -> c -> a -> b", "c -> a -> b -> c")

# yaml-language-server: $schema=../generated/docs/spec.schema.json
defaults:
  inputs: [x1, x2]
  dtypes: [bool, integer]
  compile: large

ops:
  - name: bitwise_and
    doc: The bits that both have.
    formula: x1 & x2
    reference: np.bitwise_and(x1, x2)
    examples: [{args: {x1: [12], x2: 10}, out: [8]}]

  - name: bitwise_or
    doc: The bits that either has.
    formula: x1 | x2
    reference: np.bitwise_or(x1, x2)
    examples: [{args: {x1: [12], x2: 10}, out: [14]}]

  - name: bitwise_xor
    doc: The bits in which the two differ.
    formula: x1 ^ x2
    reference: np.bitwise_xor(x1, x2)
    examples: [{args: {x1: [12], x2: 10}, out: [6]}]

  - name: bitwise_invert
    doc: Every bit turned over.
    inputs: [x]
    formula: bitwise_invert(x)
    reference: np.invert(x)
    examples: [{args: {x: [0, 5]}, out: [-1, -6]}]

  - name: bitwise_left_shift
    doc: "`x1 << x2`. A negative shift, or one of the whole width or more, gives 0."
    inputs: {x1: {}, x2: {domain: [0, 70]}}
    dtypes: [integer]
    formula: x1 << x2
    reference: np.left_shift(x1, x2)
    examples: [{args: {x1: [1, 3], x2: 4}, out: [16, 48]}]

  - name: bitwise_right_shift
    doc: "`x1 >> x2`. A negative shift, or one of the whole width or more, leaves only the sign."
    inputs: {x1: {}, x2: {domain: [0, 70]}}
    dtypes: [integer]
    formula: x1 >> x2
    reference: np.right_shift(x1, x2)
    examples: [{args: {x1: [16, -7], x2: 1}, out: [8, -4]}]

  - name: logical_and
    doc: Whether both are true.
    dtypes: [bool]
    formula: logical_and(x1, x2)
    reference: np.logical_and(x1, x2)
    examples: [{args: {x1: [true, true], x2: [true, false]}, out: [true, false]}]

  - name: logical_or
    doc: Whether either is true.
    dtypes: [bool]
    formula: logical_or(x1, x2)
    reference: np.logical_or(x1, x2)
    examples: [{args: {x1: [true, false], x2: false}, out: [true, false]}]

  - name: logical_xor
    doc: Whether just one is true.
    dtypes: [bool]
    formula: logical_xor(x1, x2)
    reference: np.logical_xor(x1, x2)
    examples: [{args: {x1: [true, false], x2: true}, out: [false, true]}]

  - name: logical_not
    doc: Whether it is false.
    inputs: [x]
    dtypes: [bool]
    formula: logical_not(x)
    reference: np.logical_not(x)
    examples: [{args: {x: [true, false]}, out: [false, true]}]

  - name: isnan
    doc: Whether it is NaN, or has a part that is.
    inputs: [x]
    dtypes: [all]
    formula: isnan(x)
    reference: np.isnan(x)
    examples: [{args: {x: [1.0, .inf, .nan]}, out: [false, false, true]}]

  - name: isinf
    doc: Whether it is infinite, or has a part that is.
    inputs: [x]
    dtypes: [all]
    formula: isinf(x)
    reference: np.isinf(x)
    examples: [{args: {x: [1.0, .inf, .nan]}, out: [false, true, false]}]

  - name: isfinite
    doc: Whether it is neither infinite nor NaN.
    inputs: [x]
    dtypes: [all]
    formula: isfinite(x)
    reference: np.isfinite(x)
    examples: [{args: {x: [1.0, .inf, .nan]}, out: [true, false, false]}]

  - name: signbit
    doc: Whether it has a minus sign, as -0.0 has.
    inputs: [x]
    dtypes: [integer, floating]
    formula: signbit(x)
    reference: np.signbit(x)
    examples: [{args: {x: [-1.0, -0.0, 0.0]}, out: [true, true, false]}]

  - name: where
    doc: "`x1` where the condition holds, and `x2` elsewhere."
    inputs: {condition: {dtype: bool}, x1: {}, x2: {}}
    dtypes: [all]
    formula: where(condition, x1, x2)
    reference: np.where(condition, x1, x2)
    examples: [{args: {condition: [true, false], x1: [1, 2], x2: 0}, out: [1, 0]}]

# yaml-language-server: $schema=../generated/docs/spec.schema.json
defaults:
  inputs: [x1, x2]
  dtypes: [numeric]
  compile: large

ops:
  - name: add
    doc: The sum of each pair. Integers wrap.
    dtypes: [all]
    formula: x1 + x2
    reference: np.add(x1, x2)
    examples: [{args: {x1: [1, 2], x2: 10}, out: [11, 12]}]

  - name: subtract
    doc: Each `x1` less its `x2`.
    formula: x1 - x2
    reference: np.subtract(x1, x2)
    examples: [{args: {x1: [5, 3], x2: [1, 2]}, out: [4, 1]}]

  - name: multiply
    doc: The product of each pair.
    dtypes: [all]
    formula: x1 * x2
    reference: np.multiply(x1, x2)
    examples: [{args: {x1: [2, 3], x2: [4, 5]}, out: [8, 15]}]

  - name: divide
    doc: Each `x1` over its `x2`, as a float.
    dtypes: [floating, complex]
    promote: floating
    formula: x1 / x2
    reference: np.divide(x1, x2)
    examples: [{args: {x1: [1, 3], x2: 2}, out: [0.5, 1.5]}]

  - name: floor_divide
    doc: The quotient, rounded down. That of an integer by 0 is 0.
    dtypes: [integer, floating]
    formula: |
      out = x1 // x2
      if isdtype(out, "floating"):
          # Python and NumPy give NaN for inf // 2, and -1 for 2 // -inf.
          out = where(isinf(x1) | isinf(x2), x1 / x2, out)
    reference: np.where(np.isinf(x1) | np.isinf(x2), x1 / x2, np.floor_divide(x1, x2))
    examples: [{args: {x1: [7, -7], x2: 2}, out: [3, -4]}]

  - name: remainder
    doc: What `floor_divide` leaves over. It has the sign of `x2`.
    dtypes: [integer, floating]
    formula: x1 % x2
    reference: np.remainder(x1, x2)
    examples: [{args: {x1: [7, -7], x2: 3}, out: [1, 2]}]

  - name: pow
    doc: "`x1` to the power of `x2`. A negative power of an integer rounds toward 0."
    inputs: {x1: {domain: [0.25, 3]}, x2: {domain: [-0.75, 3]}}
    formula: x1 ** x2
    reference: np.power(x1, x2)
    examples: [{args: {x1: [2, 3], x2: [3, 0]}, out: [8, 1]}]

  - name: maximum
    doc: The greater of each pair, or NaN if either is.
    dtypes: [bool, integer, floating]
    formula: maximum(x1, x2)
    reference: np.maximum(x1, x2)
    examples: [{args: {x1: [1.0, .nan], x2: 2.0}, out: [2.0, .nan]}]

  - name: minimum
    doc: The lesser of each pair, or NaN if either is.
    dtypes: [bool, integer, floating]
    formula: minimum(x1, x2)
    reference: np.minimum(x1, x2)
    examples: [{args: {x1: [1.0, .nan], x2: 2.0}, out: [1.0, .nan]}]

  - name: copysign
    doc: The magnitude of `x1` with the sign of `x2`.
    dtypes: [floating]
    promote: floating
    formula: copysign(x1, x2)
    reference: np.copysign(x1, x2)
    examples: [{args: {x1: [1.0, -2.0], x2: [-0.0, 3.0]}, out: [-1.0, 2.0]}]

  - name: nextafter
    doc: The neighbour of `x1` in the direction of `x2`, in their dtype.
    dtypes: [floating]
    promote: floating
    formula: nextafter(x1, x2)
    reference: np.nextafter(x1, x2)
    examples: [{args: {x1: {dtype: float32, data: [1.0]}, x2: {dtype: float32, data: [2.0]}}, out: [1.00000012]}]

  - name: negative
    doc: "`-x`."
    inputs: [x]
    formula: negative(x)
    reference: np.negative(x)
    examples: [{args: {x: [1, -2]}, out: [-1, 2]}]

  - name: positive
    doc: A copy of `x`, as `+x` is.
    inputs: [x]
    formula: positive(x)
    reference: np.positive(x)
    examples: [{args: {x: [1, -2]}, out: [1, -2]}]

  - name: abs
    doc: The absolute value, which for a complex number is real.
    inputs: [x]
    dtypes: [all]
    formula: abs(x)
    reference: np.abs(x)
    examples: [{args: {x: [-2, 3]}, out: [2, 3]}]

  - name: sign
    doc: Each number over its absolute value, or 0 for 0.
    inputs: [x]
    formula: sign(x)
    reference: np.sign(x)
    examples: [{args: {x: [-2.5, 0.0, 4.0]}, out: [-1.0, 0.0, 1.0]}]

  - name: square
    doc: "`x * x`."
    inputs: [x]
    formula: square(x)
    reference: np.square(x)
    examples: [{args: {x: [-3, 2]}, out: [9, 4]}]

  - name: reciprocal
    doc: "`1 / x`, as a float."
    inputs: [x]
    dtypes: [floating, complex]
    promote: floating
    formula: reciprocal(x)
    reference: np.reciprocal(x)
    examples: [{args: {x: [2.0, -0.25]}, out: [0.5, -4.0]}]

  - name: conj
    doc: The complex conjugate. A real number stays.
    inputs: [x]
    formula: conj(x)
    reference: np.conj(x)
    examples: [{args: {x: [1+2j]}, out: [1-2j]}]

  - name: floor
    doc: The greatest whole number that is at most `x`, in its dtype.
    inputs: [x]
    dtypes: [integer, floating]
    formula: floor(x)
    reference: np.floor(x)
    examples: [{args: {x: [1.5, -1.5]}, out: [1.0, -2.0]}]

  - name: ceil
    doc: The least whole number that is at least `x`, in its dtype.
    inputs: [x]
    dtypes: [integer, floating]
    formula: ceil(x)
    reference: np.ceil(x)
    examples: [{args: {x: [1.5, -1.5]}, out: [2.0, -1.0]}]

  - name: trunc
    doc: "`x` without its fraction."
    inputs: [x]
    dtypes: [integer, floating]
    formula: trunc(x)
    reference: np.trunc(x)
    examples: [{args: {x: [1.5, -1.5]}, out: [1.0, -1.0]}]

  - name: round
    doc: The nearest whole number, or of two the even one.
    inputs: [x]
    formula: round(x)
    reference: np.round(x)
    examples: [{args: {x: [0.5, 1.5, -2.75]}, out: [0.0, 2.0, -3.0]}]

  - name: clip
    doc: "`x`, brought within the bounds that are given. A NaN in any of the three gives NaN."
    inputs: {x: {}, min: {optional: true}, max: {optional: true}}
    dtypes: [integer, floating]
    formula: |
      if min is None or max is None:
          low = x if min is None else where((x < min) | isnan(min), min, x)
          out = low if max is None else where((x > max) | isnan(max), max, x)
      else:
          out = clip(x, min, max)
    reference: np.clip(x, min, max)
    examples: [{args: {x: [1, 5, 9], min: 2, max: 6}, out: [2, 5, 6]}]

  - name: real
    doc: The real part, as a view.
    <<: &part
      inputs: [x]
      outputs: {out: {view_of: x}}
      compile: always
      infer_meta: same(x, np.empty(0, x.dtype).real.dtype)
    body: x.real
    backward: {x: dout}
    reference: np.real(x)
    examples: [{args: {x: [1+2j]}, out: [1.0]}, {args: {x: [3, 4]}, out: [3, 4]}]

  - name: imag
    doc: The imaginary part, as a view. For a real dtype it is a new array of zeros.
    <<: *part
    body: x.imag if x.dtype.kind == "c" else xp.zeros(x.shape, x.dtype)
    backward: {x: "0.0"}
    reference: np.imag(x)
    examples: [{args: {x: [1+2j]}, out: [2.0]}, {args: {x: [3, 4]}, out: [0, 0]}]

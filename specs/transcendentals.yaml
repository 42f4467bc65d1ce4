# yaml-language-server: $schema=../generated/docs/spec.schema.json
defaults:
  inputs: [x]
  dtypes: [floating, complex]
  promote: floating
  compile: large

ops:
  - name: sqrt
    doc: The square root. That of a negative real number is NaN.
    formula: sqrt(x)
    reference: np.sqrt(x)
    examples: [{args: {x: [4.0, 0.25]}, out: [2.0, 0.5]}]

  - name: exp
    doc: "`e` to the power of `x`."
    formula: exp(x)
    reference: np.exp(x)
    examples: [{args: {x: [0.0, 1.0, -.inf]}, out: [1.0, 2.71828183, 0.0]}]

  - name: expm1
    doc: "`exp(x) - 1`, accurate near 0."
    formula: expm1(x)
    reference: np.expm1(x)
    examples: [{args: {x: [0.0, 1e-20]}, out: [0.0, 1e-20]}]

  - name: log
    doc: The natural logarithm.
    formula: log(x)
    reference: np.log(x)
    examples: [{args: {x: [1.0, 2.0, 0.0]}, out: [0.0, 0.69314718, -.inf]}]

  - name: log1p
    doc: "`log(1 + x)`, accurate near 0."
    formula: log1p(x)
    reference: np.log1p(x)
    examples: [{args: {x: [0.0, 1e-20]}, out: [0.0, 1e-20]}]

  - name: log2
    doc: The logarithm to base 2.
    formula: log2(x)
    reference: np.log2(x)
    examples: [{args: {x: [8.0, 0.5]}, out: [3.0, -1.0]}]

  - name: log10
    doc: The logarithm to base 10.
    formula: log10(x)
    reference: np.log10(x)
    examples: [{args: {x: [1.0, 100.0]}, out: [0.0, 2.0]}]

  - name: logaddexp
    doc: "`log(exp(x1) + exp(x2))`, without overflow."
    inputs: [x1, x2]
    dtypes: [floating]
    formula: logaddexp(x1, x2)
    reference: np.logaddexp(x1, x2)
    examples: [{args: {x1: [1000.0], x2: [1000.0]}, out: [1000.69314718]}]

  - name: sin
    doc: The sine of an angle in radians.
    formula: sin(x)
    reference: np.sin(x)
    examples: [{args: {x: [0.0, 1.0]}, out: [0.0, 0.84147098]}]

  - name: cos
    doc: The cosine of an angle in radians.
    formula: cos(x)
    reference: np.cos(x)
    examples: [{args: {x: [0.0, 1.0]}, out: [1.0, 0.54030231]}]

  - name: tan
    doc: The tangent of an angle in radians.
    formula: tan(x)
    reference: np.tan(x)
    examples: [{args: {x: [0.0, 1.0]}, out: [0.0, 1.55740772]}]

  - name: asin
    doc: The angle whose sine is `x`, from `-pi/2` to `pi/2`.
    inputs: {x: {domain: [-1, 1]}}
    formula: asin(x)
    reference: np.arcsin(x)
    examples: [{args: {x: [0.0, 1.0]}, out: [0.0, 1.57079633]}]

  - name: acos
    doc: The angle whose cosine is `x`, from 0 to `pi`.
    inputs: {x: {domain: [-1, 1]}}
    formula: acos(x)
    reference: np.arccos(x)
    examples: [{args: {x: [1.0, -1.0]}, out: [0.0, 3.14159265]}]

  - name: atan
    doc: The angle whose tangent is `x`, from `-pi/2` to `pi/2`.
    formula: atan(x)
    reference: np.arctan(x)
    examples: [{args: {x: [0.0, 1.0]}, out: [0.0, 0.78539816]}]

  - name: atan2
    doc: The angle of the point `(x2, x1)`, from `-pi` to `pi`.
    inputs: [x1, x2]
    dtypes: [floating]
    formula: atan2(x1, x2)
    reference: np.arctan2(x1, x2)
    examples: [{args: {x1: [1.0, 0.0], x2: [1.0, -1.0]}, out: [0.78539816, 3.14159265]}]

  - name: hypot
    doc: The distance of the point `(x1, x2)` from the origin, without overflow on the way.
    inputs: [x1, x2]
    dtypes: [floating]
    formula: hypot(x1, x2)
    reference: np.hypot(x1, x2)
    examples: [{args: {x1: [3.0], x2: [4.0]}, out: [5.0]}]

  - name: sinh
    doc: The hyperbolic sine.
    formula: sinh(x)
    reference: np.sinh(x)
    examples: [{args: {x: [0.0, 1.0]}, out: [0.0, 1.17520119]}]

  - name: cosh
    doc: The hyperbolic cosine.
    formula: cosh(x)
    reference: np.cosh(x)
    examples: [{args: {x: [0.0, 1.0]}, out: [1.0, 1.54308063]}]

  - name: tanh
    doc: The hyperbolic tangent.
    formula: tanh(x)
    reference: np.tanh(x)
    examples: [{args: {x: [1.0, -.inf]}, out: [0.76159416, -1.0]}]

  - name: asinh
    doc: The inverse of `sinh`.
    formula: asinh(x)
    reference: np.arcsinh(x)
    examples: [{args: {x: [0.0, 1.0]}, out: [0.0, 0.88137359]}]

  - name: acosh
    doc: The inverse of `cosh` that is not negative.
    inputs: {x: {domain: [1, 9]}}
    formula: acosh(x)
    reference: np.arccosh(x)
    examples: [{args: {x: [1.0, 2.0]}, out: [0.0, 1.31695790]}]

  - name: atanh
    doc: The inverse of `tanh`.
    inputs: {x: {domain: [-1, 1]}}
    formula: atanh(x)
    reference: np.arctanh(x)
    examples: [{args: {x: [0.5, 1.0]}, out: [0.54930614, .inf]}]

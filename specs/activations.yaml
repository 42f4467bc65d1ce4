# yaml-language-server: $schema=../generated/docs/spec.schema.json

defaults:
  inputs: [x]
  dtypes: [floating]
  promote: floating

ops:
  - name: sigmoid
    doc: The logistic function, `1 / (1 + exp(-x))`.
    formula: sigmoid(x)
    reference: 1 / (1 + np.exp(-x))
    examples:
      - {args: {x: [-1000.0, 0.0, 1.0, 1000.0]}, out: [0.0, 0.5, 0.73105858, 1.0]}

  - name: softplus
    doc: A smooth `relu`, `log(1 + exp(x))`, that does not overflow.
    formula: softplus(x)
    reference: np.logaddexp(0, x)
    examples:
      - {args: {x: [-1000.0, 0.0, 1000.0]}, out: [0.0, 0.69314718, 1000.0]}

  - name: relu
    doc: The greater of `x` and 0. NaN stays NaN.
    dtypes: [integer, floating]
    promote: null
    formula: where(x <= 0, 0, x)
    reference: np.where(x < 0, 0, x)
    examples:
      - {args: {x: [-2.0, 0.0, 3.0, .nan]}, out: [0.0, 0.0, 3.0, .nan]}

  - name: silu
    doc: "`x` times its sigmoid, also called swish."
    # The limit keeps -inf from meeting a factor of 0.
    formula: (-1e4 if x < -1e4 else x) * sigmoid(x)
    reference: x / (1 + np.exp(-x))
    examples:
      - {args: {x: [-1.0, 0.0, 1.0]}, out: [-0.26894142, 0.0, 0.73105858]}

  - name: erf
    doc: The error function.
    formula: erf(x)
    reference: |
      import math

      return np.vectorize(math.erf, otypes=[float])(x)
    examples:
      - {args: {x: [-.inf, 0.0, 1.0]}, out: [-1.0, 0.0, 0.84270079]}

  - name: gelu
    doc: "`x` times the probability that a standard normal variable is below it."
    attrs: &gelu_attrs
      approximate:
        type: str
        default: none
        choices: [none, tanh]
        doc: With "tanh", the approximation that GPT-2 and BERT were trained with.
    # `1 + erf` and `1 + tanh` would cancel for a negative x; `ndtr` and `sigmoid` do not.
    formula: |
      limited = -1e4 if x < -1e4 else x
      if approximate == "tanh":
          out = limited * sigmoid(x * (sqrt(8 / pi) + 0.044715 * sqrt(8 / pi) * (x * x)))
      else:
          out = limited * ndtr(x)
    reference: |
      import math

      if approximate == "tanh":
          return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
      return x / 2 * (1 + np.vectorize(math.erf, otypes=[float])(x / np.sqrt(2)))
    examples:
      - {args: {x: [-1.0, 0.0, 1.0]}, out: [-0.15865525, 0.0, 0.84134475]}
      - {args: {x: [1.0], approximate: tanh}, out: [0.84119199]}
      - {args: {x: [1.0], approximate: fast}, raises: AttrError}

  - name: swiglu
    doc: SiLU of the gate, times the value.
    inputs: [gate, up]
    formula: ops.silu(gate) * up
    reference: gate / (1 + np.exp(-gate)) * up
    examples:
      - {args: {gate: [0.0, 1.0], up: [2.0, 2.0]}, out: [0.0, 1.4621172]}

  - name: geglu
    doc: GELU of the gate, times the value.
    inputs: [gate, up]
    attrs: *gelu_attrs
    formula: ops.gelu(gate, approximate) * up
    reference: |
      import math

      if approximate == "tanh":
          normal = np.tanh(np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3))
      else:
          normal = np.vectorize(math.erf, otypes=[float])(gate / np.sqrt(2))
      return gate / 2 * (1 + normal) * up
    examples:
      - {args: {gate: [0.0, 1.0], up: [2.0, 2.0]}, out: [0.0, 1.6826895]}

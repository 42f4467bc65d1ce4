# Right specs, as users would write them. Their generated tests must pass.
defaults:
  inputs: [x]
  dtypes: [float16, float32]

ops:
  - name: swiglu
    doc: SiLU of the gate, times the value.
    inputs: [gate, up]
    dtypes: [floating]
    formula: gate * sigmoid(gate) * up
    reference: gate / (1 + np.exp(-gate)) * up
    examples:
      - {args: {gate: [0.0, 1.0], up: [2.0, 2.0]}, out: [0.0, 1.4621172]}

  - name: leaky_relu
    attrs:
      slope: {type: float, default: 1e-2, min: 0}
    formula: x if x > 0 else slope * x
    reference: np.where(x > 0, x, slope * x)
    examples:
      - {args: {x: [-1, 2]}, out: [-0.01, 2]}
      - {args: {x: [1], slope: -1}, raises: AttrError}

  - name: logit
    inputs: {p: {domain: [0, 1]}}
    formula: log(p / (1 - p))
    reference: np.log(p) - np.log1p(-p)
    examples:
      - {args: {p: [0.5, 0.9, 1]}, out: [0, 2.197, .inf]}

  - name: xlogy
    inputs: [x, y]
    promote: floating
    formula: where(x == 0, 0, x * log(y))
    reference: np.where(x == 0, 0, x * np.log(y))

  - name: lerp
    inputs: [a, b, t]
    dtypes: [bfloat16, float64, complex64]
    formula: a + t * (b - a)
    reference: (1 - t) * a + t * b

  - name: clamp
    attrs:
      min: {type: float, default: -.inf}
      max: {type: float, default: null}
    formula: maximum(x, min) if max is None else clip(x, min, max)
    reference: np.clip(x, min, max)
    examples:
      - {args: {x: [-5, 0.25, 5], min: 0, max: 1}, out: [0, 0.25, 1]}

  - name: masked_fill
    inputs: {x: , mask: {dtype: bool}}
    attrs: {value: scalar}
    dtypes: [int32, uint8, float32]
    formula: value if mask else x
    reference: np.where(mask, value, x)
    examples:
      - {args: {x: [1, 2], mask: [true, false], value: 0}, out: [0, 2]}

  - name: offset
    attrs: {by: {type: int, default: -1}}
    dtypes: [int8, uint8]
    formula: x + by
    reference: x + by

  - name: scale_shift
    inputs: {x: , scale: , shift: {optional: true}}
    formula: x * scale if shift is None else x * scale + shift
    reference: x * scale + (0 if shift is None else shift)

  - name: divmod
    inputs: [x, y]
    outputs: [quotient, rest]
    dtypes: [int8, uint64, float32]
    formula: |
      quotient = x // y
      rest = x % y
    reference: np.divmod(x, y)
    examples:
      - {args: {x: [7], y: [2]}, out: {quotient: [3], rest: [1]}}

  - name: true_divide
    inputs: [x, y]
    dtypes: [bool, int8, complex128]
    formula: x / y
    reference: x / y

  - name: root
    dtypes: [int8, int16]
    formula: sqrt(x)
    reference: np.sqrt(x)

  - name: quantize
    attrs: {scale: {type: float, default: 0.1}}
    outputs: {out: {dtype: int8}}
    formula: round(x / scale)
    reference: np.clip(np.round(x / scale), -128, 127)
    examples:
      - {args: {x: [0.52, 100]}, out: {dtype: int8, data: [5, 127]}}

  - name: is_close
    inputs: [x, y]
    attrs: {atol: {type: float, default: 0.1}}
    formula: abs(x - y) <= atol
    reference: np.isclose(x, y, rtol=0, atol=atol)

  - name: cast
    attrs: {dtype: {type: dtype, default: float16}}
    formula: astype(x, dtype)
    reference: x.astype(dtype)

  - name: polar
    inputs: [radius, angle]
    dtypes: [float32]
    formula: radius * exp(1j * angle)
    reference: radius * (np.cos(angle) + 1j * np.sin(angle))
    examples:
      - {args: {radius: [2], angle: [0]}, out: [2+0j]}

  - name: sinc
    formula: 1 if x == 0 else sin(pi * x) / (pi * x)
    reference: np.sinc(x)

  - name: wrap
    attrs: {period: {type: float, default: 0.1}}
    formula: x % period
    reference: np.mod(x, period)

  - name: gaussian
    formula: exp(-10 * x * x)
    reference: np.exp(-10 * x**2)

  - name: hash
    dtypes: [uint32]
    formula: (x ^ x >> 16) * 0x45D9F3B
    reference: (x ^ x >> 16) * 0x45D9F3B
    examples:
      - {args: {x: [1]}, out: [73244475]}

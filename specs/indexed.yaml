# yaml-language-server: $schema=../generated/docs/spec.schema.json
defaults:
  dtypes: [floating]
  promote: floating

ops:
  - name: cross_entropy
    doc: >
      For each row of `logits`, minus the logarithm of the softmax at its label. The losses are not
      averaged. A label that is neither a class nor `ignore_index` is an error.
    inputs:
      logits: {}
      labels: {dtype: integer, domain: [0, 1]}
    attrs:
      ignore_index: {type: int, default: -100, doc: A label whose loss and gradient are 0.}
    signature: (n),()->()
    formula: |
      top = max(logits[j])
      loss = logsumexp(gap(logits[j], top)) - gap(logits[labels], top)
      out = 0 if labels == ignore_index else loss + (0 if top > -inf else nan)
    reference: |
      rows, at = np.broadcast_arrays(logits, labels[..., None])
      is_ignored = labels == ignore_index
      picked = np.take_along_axis(rows, np.where(is_ignored[..., None], 0, at[..., :1]), -1)
      return np.where(is_ignored, 0, np.logaddexp.reduce(rows, -1) - picked[..., 0])
    examples:
      - {args: {logits: [[0.0, 0.0], [1.0, 3.0]], labels: [0, 1]}, out: [0.69314718, 0.12692801]}
      - {args: {logits: [[0.0, 0.0], [1.0, 3.0]], labels: [1, 0], ignore_index: 1}, out: [0.0, 2.12692801]}
      - {args: {logits: [[0.0, 0.0]], labels: [2]}, raises: ShapeError}
    bench: [{logits: [n, n], labels: [n]}]

  - name: rope
    doc: >
      Rotary position embedding. Element `i` of the first half of each row and element `i` of the
      second are a point, which is turned by the angle whose cosine and sine are given.
    inputs: [x, cos, sin]
    signature: (2*h),(h),(h)->(2*h)
    formula: out[i] = x[i] * cos[i % h] + (-x[i + h] if i < h else x[i - h]) * sin[i % h]
    reference: |
      a, b = np.split(x, 2, -1)
      return np.concatenate(np.broadcast_arrays(a * cos - b * sin, b * cos + a * sin), -1)
    examples:
      - {args: {x: [[1.0, 2.0, 3.0, 4.0]], cos: [0.0, 1.0], sin: [1.0, 0.0]}, out: [[-3.0, 2.0, 1.0, 4.0]]}
      - {args: {x: [1.0, 2.0, 3.0], cos: [1.0], sin: [0.0]}, raises: ShapeError}
    bench: [{x: [8, n, 128], cos: [n, 64], sin: [n, 64]}]

  - name: pairwise_distance
    doc: >
      The Euclidean distance from each row of `a` to each row of `b`. It is computed from the
      differences, so that near points keep their accuracy. Where it is 0, so is its gradient.
    inputs: [a, b]
    signature: (n,d),(m,d)->(n,m)
    formula: |
      square[i, j] = sum((a[i, k] - b[j, k]) ** 2)
      scale[i, j] = safe_scale(square[i, j], max(abs(a[i, k] - b[j, k]), initial=0))
      length[i, j] = sqrt(sum(((a[i, k] - b[j, k]) * scale[i, j]) ** 2)) / scale[i, j]
      slope[i, j] = stop_gradient(0 if length[i, j] == 0 else 0.5 / length[i, j])
      out[i, j] = with_gradient_of(length[i, j], slope[i, j] * square[i, j])
    reference: np.linalg.norm(a[..., :, None, :] - b[..., None, :, :], axis=-1)
    examples:
      - {args: {a: [[0.0, 0.0], [3.0, 0.0]], b: [[3.0, 4.0]]}, out: [[5.0], [4.0]]}
    bench: [{a: [n, 16], b: [n, 16]}]

  - name: correlate1d
    doc: >
      Slides `weights` along each row, and sums the products at each place. The weight at `m // 2`
      lies over the element itself, as in `scipy.ndimage`.
    inputs: [x, weights]
    attrs:
      mode:
        type: str
        default: zero
        choices: [zero, clamp, wrap]
        doc: What lies beyond the ends. SciPy calls these constant, nearest and wrap.
    signature: (n),(m)->(n)
    boundary: mode
    formula: out[i] = sum(x[i + k - m // 2] * weights[k])
    reference: |
      n, m = x.shape[-1], weights.shape[-1]
      widths = [(0, 0)] * (x.ndim - 1) + [(m // 2, m - m // 2)]
      padded = np.pad(x, widths, {"zero": "constant", "clamp": "edge", "wrap": "wrap"}[mode])
      return sum((padded[..., k : k + n] * weights[..., k, None] for k in range(m)), 0 * x)
    examples:
      - {args: {x: [1.0, 2.0, 4.0], weights: [-1.0, 0.0, 1.0]}, out: [2.0, 3.0, -2.0]}
      - {args: {x: [1.0, 2.0, 4.0], weights: [-1.0, 0.0, 1.0], mode: clamp}, out: [1.0, 3.0, 2.0]}
      - {args: {x: [1.0, 2.0, 4.0], weights: [-1.0, 1.0], mode: wrap}, out: [-3.0, 1.0, 2.0]}
    bench: [{x: [n, n], weights: [9]}]

  - name: polyval
    doc: A polynomial's value, by Horner's rule. The coefficients start with the highest power's.
    inputs: {x: {domain: [-2, 2]}}
    attrs: {coeffs: float_array}
    dtypes: [floating, complex]
    formula: |
      out = 0.0
      first = True
      for c in coeffs:
          # Not 0 * x + c, which is NaN at an infinity.
          out = c if first else out * x + c
          first = False
    reference: sum((c * x**power for power, c in enumerate(reversed(coeffs))), 0 * x)
    examples:
      - {args: {x: [0.0, 1.0, 2.0], coeffs: [3, 0, -1]}, out: [-1.0, 2.0, 11.0]}
      - {args: {x: [1.0, 2.0], coeffs: [5]}, out: [5.0, 5.0]}
      - {args: {x: [1.0, 2.0], coeffs: []}, out: [0.0, 0.0]}
    bench: [{x: [n, n], coeffs: [0.5, -1, 0.25, 2, 1, -3, 0.75, 1]}]

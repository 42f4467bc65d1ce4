# yaml-language-server: $schema=../generated/docs/spec.schema.json

defaults:
  dtypes: [floating]
  promote: floating

ops:
  - name: softmax
    doc: "`exp(x)`, scaled to add up to 1 along an axis. A row of nothing but -inf gives NaN."
    inputs: [x]
    attrs: &axis
      axis: {type: axes, default: -1, doc: "An axis, or several."}
    reduce: axis
    formula: |
      e = exp(gap(x, max(x)))
      out = e * ((1 if max(x) > -inf else nan) / sum(e))
    reference: np.exp(x) / np.sum(np.exp(x), axis, keepdims=True)
    examples:
      - {args: {x: [[0.0, 0.0], [1.0, -.inf]]}, out: [[0.5, 0.5], [1.0, 0.0]]}

  - name: log_softmax
    doc: The logarithm of `softmax`, which stays finite where that rounds to 0.
    inputs: [x]
    attrs: *axis
    reduce: axis
    formula: |
      shifted = gap(x, max(x))
      out = shifted - (logsumexp(shifted) + (0 if max(x) > -inf else nan))
    reference: x - np.log(np.sum(np.exp(x), axis, keepdims=True))
    examples:
      - {args: {x: [[0.0, 0.0], [0.0, -200.0]]}, out: [[-0.69314718, -0.69314718], [0.0, -200.0]]}

  - name: masked_softmax
    doc: >
      `softmax` over the entries that a mask keeps. The others give 0, whatever they hold,
      and so does a row with none kept.
    inputs:
      x:
      mask: {dtype: bool, doc: True for an entry that takes part. It broadcasts with `x`.}
    attrs: *axis
    reduce: axis
    formula: |
      top = max(where(mask, x, -inf))
      e = where(mask, exp(gap(x, top)), 0)
      out = where(mask, e * ((1 if top > -inf else nan) / sum(e)), 0)
    reference: |
      e = np.exp(x) * mask
      return np.where(mask, e / np.sum(e, axis, keepdims=True), 0)
    examples:
      - args: {x: [[1.0, 1.0, 2.0], [1.0, 2.0, 3.0]], mask: [[true, true, false], [false, false, false]]}
        out: [[0.5, 0.5, 0.0], [0.0, 0.0, 0.0]]

  - name: layer_norm
    doc: Gives each row, along the last axis, mean 0 and variance 1; then scales and shifts it.
    inputs:
      x:
      weight: {optional: true}
      bias: {optional: true}
    attrs:
      eps: {type: float, default: 1e-5, min: 0, doc: Added to the variance.}
    signature: (n),(n),(n)->(n)
    # The mean of the deviations is the rounding error of the first mean.
    formula: |
      rough = mean((x[i] - mean(x[j])) ** 2)
      scale = safe_scale(rough + eps, max(abs(x[j]), initial=sqrt(eps)))
      deviation[i] = x[i] * scale - stop_gradient(mean(x[j] * scale))
      error = mean(deviation[j])
      spread = mean(deviation[j] ** 2) - error * error
      out[i] = (deviation[i] - error) * rsqrt(eps if spread <= 0 else spread + eps * scale * scale)
      if weight is not None:
          out[i] *= weight[i]
      if bias is not None:
          out[i] += bias[i]
    reference: |
      out = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps)
      return out * (1 if weight is None else weight) + (0 if bias is None else bias)
    examples:
      - {args: {x: [[1.0, 3.0]], weight: [2.0, 2.0], eps: 1}, out: [[-1.4142136, 1.4142136]]}
      - {args: {x: [1.0, 3.0], bias: [1.0, 2.0, 3.0]}, raises: ShapeError}

  - name: rms_norm
    doc: Divides each row, along the last axis, by its root mean square; then scales it.
    inputs:
      x:
      weight: {optional: true}
    attrs: &rms_eps
      eps: {type: float, default: 1e-6, min: 0, doc: Added to the mean square.}
    signature: (n),(n)->(n)
    formula: |
      scale = safe_scale(mean(x[j] ** 2) + eps, max(abs(x[j]), initial=sqrt(eps)))
      y[i] = x[i] * scale
      out[i] = y[i] * rsqrt(mean(y[j] ** 2) + eps * scale * scale)
      if weight is not None:
          out[i] *= weight[i]
    reference: |
      out = x / np.sqrt((x * x).mean(-1, keepdims=True) + eps)
      return out if weight is None else out * weight
    examples:
      - {args: {x: [2.0, -2.0], weight: [1.0, 3.0]}, out: [0.99999988, -2.99999963]}

  - name: add_rms_norm
    doc: Adds the residual stream, and gives the `rms_norm` of the sum as well as the sum.
    inputs:
      x:
      residual:
      weight: {optional: true}
    attrs: *rms_eps
    outputs:
      out: {doc: The normalised sum.}
      summed: {doc: "`x + residual`, the next residual."}
    signature: (n),(n),(n)->(n),(n)
    formula: |
      summed[i] = x[i] + residual[i]
      out = ops.rms_norm(summed, weight, eps)
    reference: |
      summed = x + residual
      out = summed / np.sqrt((summed * summed).mean(-1, keepdims=True) + eps)
      return out if weight is None else out * weight, summed
    examples:
      - args: {x: [1.0, -1.0], residual: [1.0, -1.0]}
        out: {out: [0.99999988, -0.99999988], summed: [2.0, -2.0]}

  - name: cosine_similarity
    doc: The cosine of the angle between vectors along an axis.
    inputs: [x, y]
    attrs:
      axis: {type: axis, default: -1}
      eps: {type: float, default: 1e-8, min: 0, doc: The least length that a vector counts as.}
    reduce: axis
    formula: |
      a = safe_scale(sum(x * x) + eps * eps, max(abs(x), initial=eps))
      b = safe_scale(sum(y * y) + eps * eps, max(abs(y), initial=eps))
      xx = maximum(sum((x * a) ** 2), (eps * a) ** 2)
      yy = maximum(sum((y * b) ** 2), (eps * b) ** 2)
      lengths = sqrt(xx) * sqrt(yy)
      xy = sum((x * a) * (y * b))
      out = with_gradient_of(clip(xy / (xx if xx == yy else lengths), -1, 1), xy / lengths)
    reference: |
      x, y = np.broadcast_arrays(x, y)
      lengths = [np.maximum(np.linalg.norm(v, axis=axis), eps) for v in (x, y)]
      return np.sum(x * y, axis) / lengths[0] / lengths[1]
    examples:
      - {args: {x: [[1.0, 0.0], [3.0, 4.0], [0.0, 0.0]], y: [2.0, 0.0]}, out: [1.0, 0.6, 0.0]}

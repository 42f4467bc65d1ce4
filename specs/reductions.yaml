# yaml-language-server: $schema=../generated/docs/spec.schema.json

defaults:
  inputs: [x]
  attrs:
    axis: &axis {type: axes, default: null, doc: The axis or axes to reduce. By default all.}
    keepdims: &keepdims {type: bool, default: false, doc: "Whether they stay, with size 1."}
  reduce: axis
  compile: large
  bench: [{x: [n, n]}, {x: [n, n], axis: 0}, {x: [n, n], axis: 1}]

ops:
  - name: sum
    doc: The sum of the elements. A long sum loses no accuracy, along any axis.
    attrs: &with_dtype
      axis: *axis
      dtype:
        type: dtype
        default: null
        doc: >
          What the elements are converted to first, and the result's dtype.
          By default their own, except that bools and integers become 64-bit integers.
      keepdims: *keepdims
    dtypes: [all]
    formula: safe_sum(x) if dtype is None else astype(safe_sum(astype(x, dtype)), dtype)
    reference: np.sum(x, axis, dtype, keepdims=keepdims)
    examples:
      - {args: {x: [[1, 2], [3, 4]]}, out: 10}
      - {args: {x: [[1.5, 2.0], [3.0, 4.0]], axis: 0, keepdims: true}, out: [[4.5, 6.0]]}
      - {args: {x: [1, 2], axis: 1}, raises: AttrError}

  - name: prod
    doc: The product of the elements.
    inputs:
      x: {domain: [-1.5, 2]}
    attrs: *with_dtype
    dtypes: [all]
    formula: prod(x) if dtype is None else astype(prod(astype(x, dtype)), dtype)
    # With a zero among them, all are taken as zeros, so that NumPy cannot overflow before it.
    reference: np.prod(x * np.all(x != 0, axis, keepdims=True), axis, dtype, keepdims=keepdims)
    examples:
      - {args: {x: [[1, 2], [3, 4]], axis: 1}, out: [2, 12]}

  - name: mean
    doc: The arithmetic mean. That of no elements is NaN.
    dtypes: [all]
    formula: safe_mean(x)
    reference: np.mean(x, axis, keepdims=keepdims)
    examples:
      - {args: {x: [[1.0, 2.0], [3.0, 5.0]], axis: 1}, out: [1.5, 4.0]}

  - name: max
    doc: The greatest element, or NaN if there is one. No elements are an error.
    dtypes: [bool, integer, floating]
    formula: max(x)
    reference: np.max(x, axis, keepdims=keepdims)
    examples:
      - {args: {x: [[1.0, 2.0], [.nan, 4.0]], axis: 1}, out: [2.0, .nan]}
      - {args: {x: []}, raises: ShapeError}

  - name: min
    doc: The least element, or NaN if there is one. No elements are an error.
    dtypes: [bool, integer, floating]
    formula: min(x)
    reference: np.min(x, axis, keepdims=keepdims)
    examples:
      - {args: {x: [[1, 2], [-3, 4]], axis: 0}, out: [-3, 2]}

  - name: var
    doc: The variance. It stays accurate when the mean is far greater than the spread.
    attrs: &with_correction
      axis: *axis
      correction:
        type: float
        default: 0.0
        doc: >
          What to take from the number of elements in the divisor: 1 for a sample.
          If that leaves nothing, the result is NaN.
      keepdims: *keepdims
    dtypes: [floating]
    promote: floating
    # The mean of the deviations is the rounding error of the first mean.
    formula: |
      centre = safe_mean(x)
      rough = mean((x - centre) ** 2)
      scale = safe_scale(rough + (1e-8 * centre) ** 2, max(abs(x), initial=0))
      deviation = x * scale - centre * scale
      spread = maximum(mean(deviation**2) - mean(deviation) ** 2, 0)
      factor = count() / (count() - correction) if count() > correction else nan
      out = with_gradient_of(spread * factor / scale / scale, rough * factor)
    reference: |
      spread = np.var(x, axis, ddof=correction, keepdims=keepdims)
      return spread if x.size > correction * spread.size else spread * np.nan
    examples:
      - {args: {x: [1.0, 2.0, 3.0, 6.0]}, out: 3.5}
      - {args: {x: [[1.0, 3.0], [2.0, 6.0]], axis: 1, correction: 1}, out: [2.0, 8.0]}

  - name: std
    doc: The standard deviation. Where it is 0, so is its gradient.
    attrs: *with_correction
    dtypes: [floating]
    promote: floating
    # Not the root of `var`, which overflows sooner. The slope does not depend on the scale.
    formula: |
      centre = safe_mean(x)
      rough = mean((x - centre) ** 2)
      scale = safe_scale(rough + (1e-8 * centre) ** 2, max(abs(x), initial=0))
      deviation = x * scale - centre * scale
      factor = count() / (count() - correction) if count() > correction else nan
      spread = sqrt(maximum(mean(deviation**2) - mean(deviation) ** 2, 0) * factor)
      slope = (deviation - mean(deviation)) * (0 if spread == 0 else factor / spread)
      out = with_gradient_of(spread / scale, mean(x * stop_gradient(slope)))
    reference: |
      spread = np.std(x, axis, ddof=correction, keepdims=keepdims)
      return spread if x.size > correction * spread.size else spread * np.nan
    examples:
      - {args: {x: [[1.0, 3.0], [2.0, 6.0]], axis: 1}, out: [1.0, 2.0]}

  - name: any
    doc: Whether any element is other than 0.
    inputs:
      x: {domain: [0, 1]}
    dtypes: [all]
    formula: any(x)
    reference: np.any(x, axis, keepdims=keepdims)
    examples:
      - {args: {x: [[0, 0], [0, 1]], axis: 1}, out: [false, true]}

  - name: all
    doc: Whether every element is other than 0.
    dtypes: [all]
    formula: all(x)
    reference: np.all(x, axis, keepdims=keepdims)
    examples:
      - {args: {x: [[1, 1], [0, 1]], axis: 1}, out: [true, false]}

  - name: count_nonzero
    doc: How many elements are other than 0.
    dtypes: [all]
    formula: sum(astype(x, "bool"))
    reference: np.count_nonzero(x, axis, keepdims=keepdims)
    examples:
      - {args: {x: [[0, 3], [1, 2]], axis: 1}, out: [1, 2]}

  - name: logsumexp
    doc: "`log(sum(exp(x)))`, without overflow. That of no elements is -inf."
    dtypes: [floating]
    promote: floating
    compile: always
    formula: logsumexp(x)
    reference: |
      axes = tuple(range(x.ndim)) if axis is None else axis
      return np.logaddexp.reduce(x, axes, keepdims=keepdims)
    examples:
      - {args: {x: [1000.0, 1000.0]}, out: 1000.69314718}
      - {args: {x: [[0.0, -.inf], [-.inf, -.inf]], axis: 1}, out: [0.0, -.inf]}

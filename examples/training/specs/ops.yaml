# yaml-language-server: $schema=../generated/docs/spec.schema.json
defaults:
  dtypes: [floating]

ops:
  - name: geglu
    doc: The gated unit of a transformer's feed-forward layer, `gelu(gate) * value`, in its tanh form.
    inputs: [gate, value]
    # (1 + tanh(z)) / 2 is sigmoid(2 * z), which loses no digits for a negative z.
    formula: value * gate * sigmoid(sqrt(8 / pi) * (gate + 0.044715 * gate**3))
    reference: 0.5 * gate * (1 + np.tanh(np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3))) * value
    examples:
      - {args: {gate: [0.0, 1.0, 20.0], value: 2.0}, out: [0.0, 1.6824, 40.0]}

  - name: clip_by_norm
    doc: Scales `x` down, where needed, so that its Euclidean norm is at most `limit`.
    inputs: [x]
    attrs:
      limit: {type: float, default: 1.0, min: 1e-6}
      axis: {type: axes, default: null, doc: The axes of the norm. By default all.}
    reduce: axis
    formula: x * limit * rsqrt(maximum(sum(x * x), limit**2))
    reference: |
      norm = np.sqrt(np.square(x).sum(axis, keepdims=True))
      return x / np.maximum(norm / limit, 1)
    examples:
      - {args: {x: [3.0, 4.0]}, out: [0.6, 0.8]}
      - {args: {x: [[6.0, 8.0], [0.0, 1.0]], limit: 5.0, axis: 1}, out: [[3.0, 4.0], [0.0, 1.0]]}

  - name: distillation_loss
    doc: |
      The Kullback-Leibler divergence of the student's softmax from the teacher's, for each row.
      It is multiplied by `temperature ** 2`, so that its gradient keeps its scale.
    inputs:
      student: {doc: Logits.}
      teacher: {doc: Logits.}
    attrs:
      temperature: {type: float, default: 1.0, min: 1e-3, doc: What both logits are divided by.}
    signature: (n),(n)->()
    formula: |
      s[i] = (student[i] - max(student[j])) / temperature
      t[i] = (teacher[i] - max(teacher[j])) / temperature
      total = sum(exp(t[i]))
      gap = sum(exp(t[i]) * (t[i] - s[i])) / total
      out = temperature**2 * (gap + log(sum(exp(s[i])) / total))
    reference: |
      log_q, log_p = (
          z - np.logaddexp.reduce(z, axis=-1, keepdims=True)
          for z in (student / temperature, teacher / temperature)
      )
      return temperature**2 * (np.exp(log_p) * (log_p - log_q)).sum(-1)
    examples:
      - {args: {student: [0.0, 2.0], teacher: [2.0, 0.0], temperature: 2.0}, out: 1.8485}
      - {args: {student: [0.0, 0.0], teacher: [0.0, -1000.0]}, out: 0.6931}

  - name: adam_step
    doc: One step of Adam, in one pass over memory. Pass `out=` to update the state in place.
    inputs:
      weight: {}
      grad: {}
      first: {doc: The running mean of the gradient.}
      second: {domain: [0.1, 4], doc: The running mean of its square.}
    attrs:
      step: {type: int, default: 1, min: 1, doc: The number of this step.}
      rate: {type: float, default: 1e-3, min: 0}
      beta1: {type: float, default: 0.9, min: 0, max: 0.999999}
      beta2: {type: float, default: 0.999, min: 0, max: 0.999999}
      eps: {type: float, default: 1e-8, min: 0}
    outputs: [new_weight, new_first, new_second]
    dtypes: [float32, float64]
    formula: |
      new_first = beta1 * first + (1 - beta1) * grad
      new_second = beta2 * second + (1 - beta2) * grad * grad
      spread = sqrt(new_second / (1 - beta2**step)) + eps
      new_weight = weight - rate / (1 - beta1**step) * new_first / spread
    backward: none
    reference: |
      weight, grad, first, second = np.broadcast_arrays(weight, grad, first, second)
      m = grad + beta1 * (first - grad)
      v = grad**2 + beta2 * (second - grad**2)
      m_hat, v_hat = m / (1 - beta1**step), v / (1 - beta2**step)
      return weight - rate * m_hat / (np.sqrt(v_hat) + eps), m, v
    examples:
      - args: {weight: 1.0, grad: 2.0, first: 0.0, second: 0.0, rate: 0.5, eps: 0.0}
        out: {new_weight: 0.5, new_first: 0.2, new_second: 0.004}

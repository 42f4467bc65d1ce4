# yaml-language-server: $schema=../generated/docs/spec.schema.json

- name: adamw_step
  doc: >
    One step of Adam with decoupled weight decay.
    With `out=(param, exp_avg, exp_avg_sq)` it updates the three in place.
  inputs:
    param:
    grad:
    exp_avg: {doc: The running mean of the gradient.}
    exp_avg_sq: {doc: The running mean of its square., domain: [0.25, 4]}
  attrs:
    step: {type: int, min: 1, doc: "The number of this step, from 1."}
    lr: {type: float, default: 1e-3, min: 0}
    beta1: {type: float, default: 0.9, min: 0, max: 1}
    beta2: {type: float, default: 0.999, min: 0, max: 1}
    eps: {type: float, default: 1e-8, min: 0}
    weight_decay: {type: float, default: 1e-2, min: 0}
  outputs: [new_param, new_exp_avg, new_exp_avg_sq]
  dtypes: [floating]
  formula: |
    new_exp_avg = beta1 * exp_avg + (1 - beta1) * grad
    new_exp_avg_sq = beta2 * exp_avg_sq + (1 - beta2) * grad * grad
    denominator = sqrt(new_exp_avg_sq) * rsqrt(1 - beta2**step) + eps
    update = lr / (1 - beta1**step) * new_exp_avg / denominator
    new_param = (1 - lr * weight_decay) * param - update
  reference: |
    m = exp_avg + (1 - beta1) * (grad - exp_avg)
    v = exp_avg_sq + (1 - beta2) * (grad**2 - exp_avg_sq)
    direction = m / (1 - beta1**step) / (np.sqrt(v / (1 - beta2**step)) + eps)
    return param - lr * (direction + weight_decay * param), m, v
  examples:
    - args: {param: [1.0], grad: [2.0], exp_avg: [0.0], exp_avg_sq: [0.0], step: 1, lr: 0.5}
      out: [[0.4950000025], [0.2], [0.004]]

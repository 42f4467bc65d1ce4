# yaml-language-server: $schema=../generated/docs/spec.schema.json

- name: quantize
  doc: Each row, along the last axis, as int8 values from -127 to 127 and one scale.
  inputs: [x]
  outputs:
    values: {dtype: int8, doc: "`x / scale`, rounded. A row with NaN or inf in it gives zeros."}
    scale: {doc: "The row's greatest magnitude over 127. It is at least a float32."}
  signature: (n)->(n),()
  dtypes: [floating]
  formula: |
    top = max(abs(x[j]), initial=0)
    values[i] = round(x[i] / top * 127)
    scale = top / astype(127, "float32")
  backward: none
  reference: |
    top = np.max(np.abs(x), -1, initial=0)
    return np.nan_to_num(np.rint(127 * x / top[..., None])), top / 127
  examples:
    - args: {x: [[127.0, -64.0], [0.5, 0.125], [0.0, 0.0]]}
      out: {values: [[127, -64], [127, 32], [0, 0]], scale: [1.0, 0.0039370079, 0.0]}

- name: dequantize
  doc: The reverse of `quantize`. The result has the dtype of `scale`.
  inputs:
    values: {dtype: int8, domain: [-128, 127]}
    scale:
  signature: (n),()->(n)
  dtypes: [floating]
  formula: values[i] * scale
  reference: values * scale[..., None]
  examples:
    - {args: {values: [[127, -64], [2, 0]], scale: [1.0, 0.5]}, out: [[127.0, -64.0], [1.0, 0.0]]}

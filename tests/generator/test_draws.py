"""What generated tests draw finds the faults that ordinary values hide, and blames no others."""

import inspect
import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from opsmith_runtime import backends, dtypes
from opsmith_runtime.schema import KernelKey
from opsmith_runtime.testing import reproducing

RIGHT = Path(__file__).with_name("specs") / "right.yaml"

SPECS = """
defaults:
  inputs: [x]
  dtypes: [floating]
ops:
  - {name: skips_no_nan, signature: (n)->(), formula: "mean(x[i])", reference: "np.nanmean(x, -1)"}
  - name: adds_ddof
    attrs: {ddof: {type: int, default: 0}}
    signature: (n)->()
    formula: sum((x[i] - mean(x[j])) ** 2) / (n + ddof)
    reference: np.var(x, -1, ddof=ddof)
  - name: cancels
    signature: (n)->()
    formula: mean(x[i] ** 2) - mean(x[i]) ** 2
    reference: np.var(x, -1)
  - name: squares_dt
    attrs: {dt: {type: float, default: 1}}
    formula: x - sin(x) * dt * dt
    reference: x - dt * np.sin(x)
  - name: by_a_table
    inputs: {x: , xs: {draw: np.sort(xs)}, ys: }
    signature: (),(n),(n)->()
    formula: |
      k = clip(sum(xs[j] <= x) - 1, 0, n - 2)
      t = clip((x - xs[k]) / (xs[k + 1] - xs[k]), 0, 1)
      out = ys[k] + t * (ys[k + 1] - ys[k])
    reference: np.vectorize(np.interp, signature="(),(n),(n)->()")(x, xs, ys)
"""

# Nearly all are bodies, which need no compile.
BODIES = """
defaults:
  inputs: [x]
  dtypes: [float32, bfloat16]
  infer_meta: same(x)
  reference: x
  examples: [{args: {x: [[0.0, 0.0], [0.0, 0.0]]}, out: [[0.0, 0.0], [0.0, 0.0]]}]
ops:
  - {name: at_nan, body: "xp.where(x != x, 0, x).astype(x.dtype)"}
  - {name: at_inf, body: "xp.where(x == np.inf, 0, x).astype(x.dtype)"}
  - name: at_minus_zero
    body: xp.where(x < 0, -1, 1).astype(x.dtype)
    reference: np.copysign(1, x)
  - {name: at_huge, body: "xp.where(abs(x) > 1e20, x / 2, x).astype(x.dtype)", dtypes: [float64]}
  - {name: at_a_batch_of_one, body: "x + x.dtype.type(x.shape[:1] == (1,))"}
  - {name: at_long_rows, body: "x + x.dtype.type(x.ndim == 2 and x.shape[1] > 65536)"}
  - {name: at_many_rows, body: "x + x.dtype.type(x.ndim == 2 and x.shape[0] > 65536)"}
  - {name: at_an_int, attrs: {k: {type: int, default: 0}}, body: x + x.dtype.type(k)}
  - name: at_a_limit
    attrs: {k: {type: float, default: 5, min: 5, max: 6}}
    body: x + x.dtype.type(k - 5)
  - name: at_a_choice
    attrs: {how: {type: str, default: a, choices: [a, b]}}
    body: x + x.dtype.type(how == "b")
  - {name: when_strided, body: "x + x.dtype.type(not x.flags.c_contiguous)"}
  - {name: in_its_gradient, body: x.copy(), backward: {x: 2 * dout}}
  - name: in_a_long_sorted_row
    inputs: {x: {draw: np.sort(x)}}
    body: x + x.dtype.type(x.size > 1000)
  - name: in_a_list
    inputs: {xs: {list: true}}
    infer_meta: same(xs[0])
    body: xs[0].copy()
    reference: xs[1]
    examples: [{args: {xs: [[0.0], [0.0]]}, out: [0.0]}]

  - {name: doubles, dtypes: [float32], infer_meta: null, formula: 2 * x, reference: x + x}
  - {name: not_special, inputs: {x: {special: false}}, body: "xp.nan_to_num(x).clip(-4, 4)"}
  - name: in_a_domain
    inputs: {x: {domain: [0.9, 3]}}
    body: xp.nan_to_num(x).clip(0.9, 3)
    examples: [{args: {x: [1.0, 2.0]}, out: [1.0, 2.0]}]
  - {name: nan_in_a_domain, inputs: {x: {domain: [1, 3], special: true}}, body: xp.nan_to_num(x)}
  - name: within_limits
    attrs: {p: {type: float, default: 0.5, min: 0.4, max: 0.6}, k: {type: int, default: 3, max: 3}}
    body: x.copy()
  - name: refuses_some
    body: abs(x)
    reference: |
      if (x < 0).any():
          raise ValueError("negative")
      return x
  - name: refuses_all
    body: x.copy()
    reference: |
      if x.size:
          raise ValueError("never")
      return x
  - {name: draws_nothing, inputs: {x: {draw: "x[0, 0, 0]"}}, body: x.copy()}
  - name: never_ends
    body: x.copy()
    reference: |
      while np.isnan(x).any():
          pass
      return x
  - name: needs_order
    inputs: {x: {draw: np.sort(x)}}
    dtypes: [float32, float64]
    body: |
      if x.ndim and (xp.diff(x) < 0).any():
          raise SystemExit("not sorted")
      return x.copy()
    backward: {x: dout}
"""


def suites_of(package):
    tests = Path(package.__file__).parents[1] / "tests"
    return lambda name: runpy.run_path(str(tests / f"test_{name}.py"))["suite"]


@pytest.fixture(scope="module")
def formula(generate):
    return suites_of(generate(SPECS))


@pytest.fixture(scope="module")
def body(generate):
    return suites_of(generate(BODIES))


def cpu(dtype="float32"):
    return KernelKey("cpu", "any", dtype)


def each_dtype(name, names=dtypes.FLOATING):
    return [pytest.param(name, d, marks=[pytest.mark.slow] * (d != "float64")) for d in names]


# A bfloat16 has so few digits that its squares are exact in float32, where they are summed.
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *each_dtype("skips_no_nan"),
        *each_dtype("adds_ddof"),
        *each_dtype("cancels", ["float16", "float32", "float64"]),
        *each_dtype("squares_dt"),
    ],
)
def test_a_formula_that_is_right_on_ordinary_values_and_defaults_fails(formula, name, dtype):
    with pytest.raises(AssertionError, match="values are wrong"):
        formula(name).check_reference(cpu(dtype))


@pytest.mark.parametrize(("name", "dtype"), each_dtype("by_a_table"))
def test_interp_passes_with_a_sorted_table(formula, name, dtype):
    formula(name).check_reference(cpu(dtype))


@pytest.mark.parametrize(
    ("name", "dtype", "values"),
    [
        ("at_nan", "float32", "NaN"),
        ("at_inf", "bfloat16", "infinities"),
        ("at_minus_zero", "float32", "signed zeros"),
        ("at_huge", "float64", "huge and tiny values"),
        ("nan_in_a_domain", "float32", "NaN"),
    ],
)
def test_a_failure_at_special_values_names_them_and_the_way_out(body, name, dtype, values):
    with pytest.raises(AssertionError, match=f"It has {values}. .*`special: false`"):
        body(name).check_reference(cpu(dtype))


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("at_a_batch_of_one", r"float32\[1, 2\]"),
        ("at_long_rows", r"float32\[2, 65603\]"),
        ("at_many_rows", r"float32\[65603, 2\]"),
        ("at_an_int", "k=2"),
        ("at_a_limit", r"k=5\.\d"),
        ("at_a_choice", "how='b'"),
    ],
)
def test_a_body_is_tried_at_other_sizes_and_attrs(body, name, call):
    with pytest.raises(AssertionError, match=call) as failure:
        body(name).check_reference(cpu())
    assert "special" not in "".join(failure.value.__notes__)


@pytest.mark.parametrize("name", ["not_special", "in_a_domain", "refuses_some", "never_ends"])
def test_an_op_is_not_blamed_for_what_its_spec_rules_out(body, name):
    body(name).check_reference(cpu())


def test_other_attrs_lie_within_their_limits(body):
    drawn = [call.attrs for call in body("within_limits").op.draws.varied("float32", thorough=True)]
    assert len({attrs["p"] for attrs in drawn}) == 3
    assert all(0.4 < attrs["p"] < 0.6 for attrs in drawn)
    assert {attrs["k"] for attrs in drawn} == {1, 3}


@pytest.mark.parametrize(
    ("name", "message", "cause"),
    [("refuses_all", "no draw is left", ValueError), ("draws_nothing", "`draw` fails", IndexError)],
)
def test_a_test_with_no_draw_left_fails(body, name, message, cause):
    with pytest.raises(AssertionError, match=message) as failure:
        body(name).check_reference(cpu())
    assert isinstance(failure.value.__cause__, cause)


def test_a_draw_holds_in_every_check(body):
    for check in ("check_reference", "check_layouts", "check_inputs", "check_gradient"):
        getattr(body("needs_order"), check)(cpu())


@pytest.mark.slow
def test_a_draw_holds_for_tensors_and_chunks(body):
    body("needs_order").check_torch(differentiates=True)
    body("needs_order").check_dask()


def test_large_draws_reach_the_split_and_the_grouped_sums(formula):
    backend = backends.named("cpu")
    draws = formula("cancels").op.draws
    many, long = (c.inputs[0] for c in draws.large("float32", lambda *_: True, thorough=True))
    assert backend.groups(*many.shape, False) > 1
    assert backend.segments(*long.shape, False) > 1


def pasted(check, capsys):
    """The variables left by the program that a failing check prints, and the call that failed."""
    with pytest.raises(AssertionError) as failure:
        check()
    printed = capsys.readouterr().out
    scope = {}
    exec(printed[printed.index(reproducing.OPENING) : printed.index(reproducing.CLOSING)], scope)
    frames = inspect.getinnerframes(failure.tb)
    return scope, [f.frame.f_locals["call"] for f in frames if "call" in f.frame.f_locals][-1]


@pytest.mark.parametrize(
    ("name", "dtype", "error"),
    [
        ("at_nan", "bfloat16", np.nan),
        ("at_long_rows", "float32", 1),
        ("in_a_long_sorted_row", "float32", 1),
        ("at_an_int", "float32", 2),
        ("at_a_choice", "float32", 1),
    ],
)
def test_a_failure_prints_a_program_that_repeats_it(body, capsys, name, dtype, error):
    scope, call = pasted(lambda: body(name).check_reference(cpu(dtype)), capsys)
    np.testing.assert_array_equal(scope["x_"].astype(float), call.inputs[0].astype(float))
    assert scope["x_"].dtype == call.inputs[0].dtype
    difference = scope["result"].astype(float) - scope["x_"].astype(float)
    np.testing.assert_allclose(difference.max(), error, rtol=1e-5)


def test_the_program_has_lists(body, capsys):
    scope, call = pasted(lambda: body("in_a_list").check_reference(cpu()), capsys)
    np.testing.assert_array_equal(scope["xs_"], call.inputs[0])
    np.testing.assert_array_equal(scope["result"], call.inputs[0][0])


def test_the_program_has_the_layout(body, capsys):
    scope, _ = pasted(lambda: body("when_strided").check_layouts(cpu()), capsys)
    np.testing.assert_array_equal(scope["result"], scope["x_"] + 1)


@pytest.mark.parametrize(
    "check",
    [
        "check_layouts",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("check_dask", "check_torch")),
    ],
)
def test_the_program_has_out_and_the_other_kinds_of_array(body, capsys, monkeypatch, check):
    pytest.importorskip({"check_dask": "dask", "check_torch": "torch"}.get(check, "numpy"))

    def refuse(found, expected, what, **_):
        assert check == "check_layouts" and "with out" not in what

    monkeypatch.setattr("opsmith_runtime.testing.suite.assert_close", refuse)
    monkeypatch.setattr("opsmith_runtime.testing.bridges.assert_close", refuse)
    arguments = {"check_layouts": {"key": cpu()}, "check_torch": {"differentiates": False}}
    run = partial(getattr(body("doubles"), check), **arguments.get(check, {}))
    scope, _ = pasted(run, capsys)
    np.testing.assert_array_equal(scope["result"], 2 * scope["x_"])
    if check == "check_layouts":
        assert scope["result"] is scope["out"] and scope["out"].strides[-1] < 0


def test_the_program_has_the_gradient(body, capsys):
    scope, call = pasted(lambda: body("in_its_gradient").check_gradient(cpu()), capsys)
    np.testing.assert_array_equal(scope["x_"], call.inputs[0])
    assert scope["gradients"][0].shape == scope["x_"].shape


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "bfloat16", "float32", "complex64"])
def test_a_seeded_expression_gives_the_drawn_values(formula, dtype):
    draws = formula("by_a_table").op.draws
    call = draws.large(dtype, lambda *_: False, thorough=True)[0]
    calls = [call, draws.smooth(call, (-3, 3), 5)] if dtype == "float32" else [call]
    for drawn in (each for call in calls for each in call.origins):
        found = eval(drawn.source, {"np": np})
        assert np.array(found, drawn.array.dtype).tobytes() == drawn.array.tobytes()


@pytest.mark.slow
def test_right_specs_with_naive_references_pass(generate):
    package = generate(RIGHT.read_text())
    suite_of = suites_of(package)
    for name in package.registry.ops:
        op = suite_of(name)
        for key in (key for key in package.registry.kernels(name) if key.backend == "cpu"):
            op.check_reference(key)
            if key.dtype == "float32" and op.schema.has_gradient:
                op.check_gradient(key)


USERS = """
defaults: {inputs: [x], signature: (n)->(), dtypes: [float32]}
ops:
  - name: stays_scaled
    formula: |
      scale = safe_scale(mean(x[i] ** 2), max(abs(x[i]), initial=0))
      out = sqrt(mean((x[i] * scale) ** 2))
    reference: np.sqrt(np.mean(x * x, -1))
  - name: wraps
    dtypes: [int16]
    formula: sum(x[i] * x[i])
    reference: np.sum(x.astype("int64") ** 2, -1)
  - name: along_the_batch
    signature: (n)->(n)
    body: xp.cumsum(x, 0)
    reference: np.cumsum(x, -1)
    examples: [{args: {x: [1.0, 2.0]}, out: [1.0, 3.0]}]
  - name: ignores_nothing
    inputs: {x: , label: {dtype: int64, domain: [0, 2]}}
    attrs: {ignore: {type: int, default: -100}}
    signature: (),()->()
    formula: x * astype(label, "float32")
    reference: np.where(label == ignore, 0, x * label)
  - name: its_reference_wraps
    dtypes: [uint8]
    formula: sum(astype(x[i], "int64") ** 2)
    reference: np.sum(x * x, -1)
  - name: of_large_values
    inputs: {x: {domain: [1e9, 1e10]}}
    formula: sqrt(mean(x[i] ** 2))
    reference: np.sqrt(np.mean(x * x, -1))
"""


@pytest.fixture(scope="module")
def user(generate):
    return suites_of(generate(USERS))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("stays_scaled", "float32"),
        ("wraps", "int16"),
        ("along_the_batch", "float32"),
        ("ignores_nothing", "float32"),
    ],
)
def test_a_mistake_that_ordinary_calls_hide_is_found(user, name, dtype):
    with pytest.raises(AssertionError, match="values are wrong"):
        user(name).check_reference(cpu(dtype))


@pytest.mark.slow
def test_a_reference_that_wraps_and_a_domain_of_large_values_raise_no_alarm(user):
    user("its_reference_wraps").check_reference(cpu("uint8"))
    user("of_large_values").check_gradient(cpu())

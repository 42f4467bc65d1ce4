import inspect

import numpy as np
import pytest

from opsmith import AttrError, DeviceError, DTypeError

TYPES = "bool int float str dtype device axis axes scalar int_array float_array".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def seen(generate):
    """A function from an attr's type and a value to what a body gets, beside a 3-d input."""
    declared = {name: f"{{type: {name}}}" for name in TYPES}
    declared["unit"] = "{type: float, min: 0, max: 1}"
    declared["odd"] = "{type: int_array, choices: [1, 3]}"
    package = generate(
        "\n".join(
            f"- {{name: take_{name}, inputs: [x], attrs: {{value: {options}}}, dtypes: [float64],"
            "   infer_meta: same(x), body: 'ops.got = value; return x',"
            "   examples: [{args: {x: 0.0, value: null}, raises: AttrError}]}"
            for name, options in declared.items()
        )
    )

    def seen(name, value):
        getattr(package, f"take_{name}")(np.zeros((1, 1, 1)), value)
        return package.got

    return seen


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("bool", np.True_, True),
        ("int", np.uint8(3), 3),
        ("int", 2**70, 2**70),
        ("float", 2, 2.0),
        ("float", np.float32(0.5), 0.5),
        ("str", np.str_("a"), "a"),
        ("dtype", float, np.dtype("float64")),
        ("dtype", ">i2", np.dtype("int16")),
        ("device", "cpu", "cpu"),
        ("axis", -1, 2),
        ("axis", np.array([[-3]]), 0),
        ("axes", 1, (1,)),
        ("axes", [-1, 0], (2, 0)),
        ("axes", (), ()),
        ("scalar", 2, 2),
        ("scalar", np.float32([2]), np.float32(2)),
        ("int_array", range(2), (0, 1)),
        ("int_array", np.uint8([4, 5]), (4, 5)),
        ("int_array", [np.array([4]), 5], (4, 5)),
        ("float_array", [1, np.float16(2)], (1.0, 2.0)),
        ("unit", 1, 1.0),
        ("odd", [3, 1], (3, 1)),
    ],
)
def test_a_kernel_gets_the_value_in_one_form(seen, name, value, expected):
    assert repr(seen(name, value)) == repr(expected)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("bool", 1), ("bool", "no"), ("int", 1.0), ("int", True), ("int", None), ("str", b"a")],
        *[("float", "1"), ("float", 1j), ("float", 2**1024), ("axis", 3), ("axis", -4)],
        *[("axis", np.array([0, 1])), ("axis", np.array([1.0])), ("axes", [0, -3])],
        *[("scalar", [1]), ("scalar", np.ma.array([1], mask=[1])), ("int_array", [[1]])],
        *[("int_array", np.zeros((2, 2), int)), ("int_array", {1}), ("float_array", ["a"])],
        *[("unit", -0.1), ("unit", 1.1), ("unit", np.nan), ("odd", [1, 2])],
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_wrong_value_is_refused_by_name(seen, name, value):
    with pytest.raises(AttrError, match=f"^take_{name}: value "):
        seen(name, value)


def test_an_unknown_dtype_or_device_has_its_own_error(seen):
    with pytest.raises(DTypeError, match="value: 'float31'"):
        seen("dtype", "float31")
    with pytest.raises(DeviceError, match="'tpu'"):
        seen("device", "tpu")


def test_parameters_are_by_name_only_where_python_needs_it(generate):
    package = generate("""
        - name: f
          inputs: {x: , y: {optional: true}}
          attrs: {a: {type: int, default: 1}, b: float, c: {type: bool, default: true}}
          dtypes: [float64]
          formula: x + a * b
    """)
    parameters = inspect.signature(package.f).parameters.values()
    assert [each.name for each in parameters] == ["x", "y", "a", "b", "c", "out"]
    assert [each.name for each in parameters if each.kind == each.KEYWORD_ONLY] == ["b", "c", "out"]
    assert package.f(1.0, None, 2, b=3) == 7

"""Every type of attr, with all that the runtime, the bridges and the generator need of it."""

from typing import Any, NamedTuple


class AttrType(NamedTuple):
    """`takes` is for messages, `annotation` one of `annotations`, `torch` a dispatcher's type.

    A numeric type takes numbers of some `kinds`, in lists `depth` deep, and makes each a `held`, or
    with None leaves it as it is. With `one_element`, such an array stands for a number.
    `sample` is what generated tests pass if they have nothing better.
    """

    takes: str
    annotation: str
    torch: str
    sample: Any
    kinds: str = ""
    held: type | None = None
    depth: int = 0
    one_element: bool = False
    in_formulas: bool = True

    @property
    def is_ordered(self) -> bool:
        return "i" in self.kinds and "c" not in self.kinds and self.depth < 2


_INDEX: dict[str, Any] = {"kinds": "iu", "held": int, "one_element": True}

TYPES = {
    "bool": AttrType("a bool", "Bool", "bool", True, "b", bool),
    "int": AttrType("an integer", "Int", "int", 2, "iu", int),
    "float": AttrType("a number", "Float", "float", 0.75, "iuf", float),
    "str": AttrType("a string", "Str", "str", ""),
    "dtype": AttrType("a dtype", "DType", "ScalarType", "float32"),
    "device": AttrType("a device's name", "Device", "Device", "cpu", in_formulas=False),
    "axis": AttrType("an integer", "Axis", "int", -1, **_INDEX, in_formulas=False),
    "axes": AttrType(
        "one or more integers", "Ints", "int[]", (-1,), **_INDEX, depth=1, in_formulas=False
    ),
    "scalar": AttrType("one real number", "Scalar", "Scalar", 0.75, "biuf", one_element=True),
    "number": AttrType(
        "one number", "Number", "Scalar", 0.75, "biufc", one_element=True, in_formulas=False
    ),
    "int_arrays": AttrType(
        "lists of integers", "IntLists", "int[][]", ((1,),), **_INDEX, depth=2, in_formulas=False
    ),
    "int_array": AttrType("a list of integers", "Ints", "SymInt[]", (1, 2), **_INDEX, depth=1),
    "float_array": AttrType(
        "a list of numbers", "Floats", "float[]", (0.5, -1.0, 0.25), "iuf", float, 1, True
    ),
}

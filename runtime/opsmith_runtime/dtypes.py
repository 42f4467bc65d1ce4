"""Dtype names, their groups and their promotion.

Dtypes go by name, so that ml_dtypes, which is slow to import, loads only when bfloat16 is used.
"""

from collections.abc import Iterable
from functools import cache, reduce
from typing import Any

import numpy as np

from opsmith_runtime import loading
from opsmith_runtime.errors import DTypeError

SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
HALVES = ("float16", "bfloat16")
FLOATING = (*HALVES, "float32", "float64")
COMPLEX = ("complex64", "complex128")
REAL_PART = {"complex64": "float32", "complex128": "float64"}
NUMERIC = (*SIGNED, *UNSIGNED, *FLOATING, *COMPLEX)
NAMES = ("bool", *NUMERIC, "string")

GROUPS: dict[str, tuple[str, ...]] = {
    "integer": (*SIGNED, *UNSIGNED),
    "floating": FLOATING,
    "complex": COMPLEX,
    "numeric": NUMERIC,
    "all": ("bool", *NUMERIC),
}

# NumPy's letters, with bfloat16 counted as a float.
KIND = {
    "bool": "b",
    **dict.fromkeys(SIGNED, "i"),
    **dict.fromkeys(UNSIGNED, "u"),
    **dict.fromkeys(FLOATING, "f"),
    **dict.fromkeys(COMPLEX, "c"),
    "string": "T",
}

# What a Python scalar is when no array gives it a dtype.
PYTHON_DEFAULT: dict[type, str] = {
    bool: "bool",
    int: "int64",
    float: "float64",
    complex: "complex128",
}

_RANK = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


def expand(names: Iterable[str]) -> tuple[str, ...]:
    """The dtypes that a list of dtypes and groups stands for, in the order of `NAMES`."""
    chosen = {dtype for name in names for dtype in GROUPS.get(name, (name,))}
    return tuple(name for name in NAMES if name in chosen)


def grouped(names: Iterable[str]) -> list[str]:
    """The reverse of `expand`: a group's name wherever all of it is there."""
    words = {name: name for name in names}
    for group, members in GROUPS.items():
        if words.keys() >= set(members):
            words |= dict.fromkeys(members, group)
    return list(dict.fromkeys(words.values()))


@cache
def named(name: str) -> np.dtype[Any]:
    """The NumPy dtype for one of `NAMES`."""
    if name == "bfloat16":
        return np.dtype(loading.load("ml_dtypes").bfloat16)  # type: ignore[no-any-return]
    # A StringDType stores the text of the first array made with it. Let that be an empty one.
    return np.empty(0, "T").dtype if name == "string" else np.dtype(name)


def name_of(dtype: np.dtype[Any]) -> str:
    """A dtype's name, whatever its byte order. It is outside `NAMES` if no op can take it."""
    scalar_type: Any = dtype.type
    return "string" if dtype.kind in "TU" else _name_of_type(scalar_type)


@cache
def _name_of_type(scalar_type: Any) -> str:
    # `dtype.name` runs Python code, and takes microseconds.
    return str(np.dtype(scalar_type).name)


def parse(dtype: Any) -> str:
    """The name of anything that NumPy takes as a dtype, or of a name of ours."""
    if isinstance(dtype, str) and dtype in KIND:
        return dtype
    try:
        name = None if dtype is None else name_of(np.dtype(dtype))
    except (TypeError, ValueError, SyntaxError):
        name = None
    if name is None or name not in KIND:
        raise DTypeError(f"{dtype!r} is not a supported dtype; these are: {', '.join(NAMES)}")
    return name


def itemsize(name: str) -> int:
    return 2 if name in HALVES else named(name).itemsize


def integer_range(name: str) -> tuple[int, int]:
    """The least and the greatest value of an integer dtype."""
    bits = 8 * itemsize(name)
    return (0, 2**bits - 1) if name in UNSIGNED else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def fits(value: int, name: str) -> bool:
    """Whether an integer dtype holds a value."""
    low, high = integer_range(name)
    return low <= value <= high


def promote(strong: Iterable[str], weak: Iterable[str] = ()) -> str:
    """NumPy 2's common dtype of arrays (`strong`) and Python scalars (`weak`, by their default)."""
    return _promote(frozenset(strong), frozenset(weak))


@cache
def _promote(strong: frozenset[str], weak: frozenset[str]) -> str:
    names = strong | weak
    if len(names) == 1:
        return next(iter(names))
    if not names <= KIND.keys() - {"string"}:
        raise DTypeError(f"dtypes {' and '.join(sorted(names))} have no common dtype")
    return reduce(_with_weak, weak, _promote_strong(strong or weak))


def _promote_strong(names: frozenset[str]) -> str:
    if "bfloat16" not in names:
        return np.result_type(*names).name
    # bfloat16 holds the same small integers as float16, and neither holds the other.
    common = np.result_type(*(names - {"bfloat16"}), "float16").name
    if common != "float16":
        return common
    return "float32" if "float16" in names else "bfloat16"


def _with_weak(strong: str, weak: str) -> str:
    if _RANK[KIND[weak]] <= _RANK[KIND[strong]]:
        return strong
    if strong in FLOATING:
        return "complex128" if strong == "float64" else "complex64"
    return weak

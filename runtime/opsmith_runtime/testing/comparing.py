"""How near a result must be to what is expected."""

from typing import Any

import numpy as np

from opsmith_runtime import dtypes

# Some tens of rounding errors, or for a half float a few. A wrong formula is off by far more.
_TOLERANCE = {
    "float16": 4e-3,
    "bfloat16": 3e-2,
    "float32": 1e-5,
    "complex64": 1e-5,
    "float64": 1e-11,
    "complex128": 1e-11,
}


def widened(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Floats as float64 or complex128, and anything else as it is."""
    kind = dtypes.KIND.get(dtypes.name_of(array.dtype))
    return array.astype({"f": "float64", "c": "complex128"}.get(kind or "", array.dtype))


def is_inexact(array: Any) -> bool:
    return dtypes.name_of(array.dtype) in _TOLERANCE


def assert_close(
    actual: Any, expected: Any, what: str, *, precision: str = "", slack: Any = 0
) -> None:
    """`precision` is the inputs' dtype, and `slack` a further error that is allowed."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape, f"{what}: shape {actual.shape}, not {expected.shape}"
    assert_none(mismatches(actual, expected, precision, slack), actual, expected, what)


def assert_none(wrong: Any, actual: Any, expected: Any, what: str) -> None:
    if np.any(wrong):
        at = tuple(map(int, np.argwhere(wrong)[0]))
        raise AssertionError(
            f"{what}: {np.sum(wrong)} of {actual.size} values are wrong;"
            f" at {at} it is {actual[at]!r}, not {expected[at]!r}"
        )


@np.errstate(all="ignore")
def mismatches(actual: Any, expected: Any, precision: str = "", slack: Any = 0) -> Any:
    """Where two arrays of one shape differ by more than rounding and `slack`."""
    name = dtypes.name_of(actual.dtype)
    if name not in _TOLERANCE:
        return actual != widened(expected)
    tolerance = max(_TOLERANCE[name], _TOLERANCE.get(precision, 0))
    found, true = widened(actual), widened(expected) + 0.0
    rounded = widened(true.astype(actual.dtype)) if true.dtype == found.dtype else true
    both_undefined = np.isnan(found) & np.isnan(true)
    if found.dtype.kind == "c":
        both_undefined = ~np.isfinite(found) & ~np.isfinite(true)
    differs = ~((found == rounded) | both_undefined)
    if not differs.any():
        return differs
    finite = np.abs(true[np.isfinite(true)])
    # A difference of large terms is small, and its error is not.
    floor = np.median(finite) if finite.size else 0
    # Where all of it has cancelled, what is left is float64's rounding of terms near 1.
    if np.all((finite == 0) | ((finite > 1e-19) & (finite < 1e-14))):
        floor = 1
    near = np.abs(found - true) <= tolerance * (np.abs(true) + floor) + slack
    return differs & ~(near & np.isfinite(true))


def written_precision(expected: np.ndarray[Any, Any]) -> Any:
    """A unit in the last digit of each number that was evidently rounded when it was typed."""

    def unit(number: float) -> float:
        digits, _, exponent = np.format_float_scientific(abs(number)).partition("e")
        decimals = len(digits) - 2
        return 10.0 ** (int(exponent) - decimals) if exponent and decimals >= 3 else 0.0

    if expected.dtype.kind not in "fc":
        return 0
    units = [unit(number.real) + unit(number.imag) for number in expected.flat]
    return np.reshape(units, expected.shape)

"""Conversions between the bits of float16 or bfloat16 and the floats that kernels compute in."""

from opsmith_runtime.backends.cpu.llvm.values import Value, at_most, where

# What float32's exponent field holds beyond float16's, for the same number.
_REBIAS = (127 - 15) << 23
_DROPPED_BITS = 23 - 10
_SMALLEST_NORMAL = 2.0**-14
_INFINITY = 0x7C00
_NAN = 0x7E00
_BFLOAT16_QUIET_BIT = 0x40


def widen(bits: Value, dtype: str) -> Value:
    """The float32 that the uint16 `bits` of a float16 or bfloat16 stand for."""
    if dtype == "bfloat16":
        return (bits.to("uint32") << 16).view("float32")
    if bits.f.target.converts_float16:
        return bits.view("float16").to("float32")
    return _widen_float16(bits.to("int32"))


def narrow(x: Value, dtype: str) -> Value:
    """The uint16 bits of the float16 or bfloat16 nearest to a float32 or float64, ties to even."""
    if x.dtype == "float64":
        x = _round_to_odd(x)
    if dtype == "bfloat16":
        bits = x.view("uint32")
        return where(x != x, (bits >> 16) | _BFLOAT16_QUIET_BIT, _round_off(bits, 16)).to("uint16")
    if x.f.target.converts_float16:
        return x.to("float16").view("uint16")
    return _narrow_float16(x).to("uint16")


def _widen_float16(bits: Value) -> Value:
    magnitude = bits & 0x7FFF
    normal = (magnitude << _DROPPED_BITS) + _REBIAS
    subnormal = (magnitude.to("float32") * 2.0**-24).view("int32")
    wide = where(magnitude < 0x400, subnormal, normal)
    wide = where(magnitude >= _INFINITY, normal + _REBIAS, wide)
    return (wide | ((bits & 0x8000) << 16)).view("float32")


def _narrow_float16(x: Value) -> Value:
    magnitude = at_most(abs(x), 2.0**16)
    normal = _round_off(magnitude.view("uint32") - _REBIAS, _DROPPED_BITS)
    # The last place of a float32 near 0.5 is float16's smallest step, so the sum does the rounding.
    subnormal = (magnitude + 0.5).view("uint32") & 0x7FF
    bits = where(x != x, _NAN, where(magnitude < _SMALLEST_NORMAL, subnormal, normal))
    return bits | ((x.view("uint32") >> 16) & 0x8000)


def _round_off(bits: Value, count: int) -> Value:
    """`bits >> count`, rounded to nearest even."""
    return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count


def _round_to_odd(x: Value) -> Value:
    """Truncate to float32 and mark any loss in the last bit, so that no false tie appears."""
    nearest = x.to("float32")
    back = nearest.to("float64")
    truncated = nearest.view("uint32") - (abs(back) > abs(x)).to("uint32")
    return (truncated | (back != x).to("uint32")).view("float32")

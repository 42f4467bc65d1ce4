"""The run time of generated packages. Importing it loads nothing heavy."""

from opsmith_runtime.errors import (
    AttrError,
    AxisError,
    DeviceError,
    DTypeError,
    FallbackWarning,
    GradientError,
    KernelError,
    OpError,
    ShapeError,
)
from opsmith_runtime.exports import export_lazily

__all__ = [
    "INTERFACE",
    "AttrError",
    "AxisError",
    "DTypeError",
    "DeviceError",
    "FallbackWarning",
    "GradientError",
    "KernelError",
    "OpError",
    "ShapeError",
    "export_lazily",
    "require_interface",
]

# Raised whenever generated code must change to work with this runtime.
INTERFACE = 3


def require_interface(package: str, version: int) -> None:
    if version != INTERFACE:
        raise ImportError(
            f"{package} was generated for version {version} of the runtime interface, and the"
            f" installed opsmith has version {INTERFACE}. Regenerate it with `opsmith gen`."
        )

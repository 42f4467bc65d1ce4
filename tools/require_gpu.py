"""Fails, saying what is missing, unless there is a GPU. Tests that need one would only skip."""

import sys

from opsmith_runtime import DeviceError, backends

try:
    backends.named("gpu")
except DeviceError as error:
    sys.exit(f"the gpu tests cannot run: {error}")

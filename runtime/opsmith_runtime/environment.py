"""Settings that come from environment variables."""

import os


def whole_number(name: str, default: int, least: int, most: int) -> int:
    setting = os.environ.get(name, "").strip()
    if setting and not (setting.isdecimal() and least <= int(setting) <= most):
        raise ValueError(f"{name} must be from {least} to {most}, not {setting!r}")
    return int(setting or default)

"""What installed distributions offer to opsmith. The search is slow, so it is put off."""

from collections.abc import Sequence
from functools import cache

from opsmith_runtime import loading


@cache
def installed(group: str) -> Sequence[tuple[str, str]]:
    """The name and the value of each entry point in `opsmith.GROUP`."""
    with loading.lock:
        found = loading.load("importlib.metadata").entry_points(group=f"opsmith.{group}")
        return sorted({(each.name, each.value) for each in found})

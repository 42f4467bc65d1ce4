"""Functions that are written out for one arity, where a loop would double a small call's time."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any


def function(parameters: Iterable[str], lines: Iterable[str], **names: Any) -> Callable[..., Any]:
    """A function with these lines, which can use `names`. No text of a spec's may be in them."""
    body = "".join(f"  {line}\n" for line in lines)
    source = f"def make({', '.join(names)}):\n def run({', '.join(parameters)}):\n{body} return run"
    return _maker(source)(**names)  # type: ignore[no-any-return]


@lru_cache(maxsize=4096)
def _maker(source: str) -> Callable[..., Any]:
    scope: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, "<opsmith>", "exec"), scope)
    return scope["make"]  # type: ignore[no-any-return]


def numbered(prefix: str, values: Iterable[Any]) -> dict[str, Any]:
    """A name for each value."""
    return {f"{prefix}{index}": value for index, value in enumerate(values)}

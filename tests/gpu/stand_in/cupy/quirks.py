"""Where CuPy's kernels give other values than NumPy, so that the stand-in does too."""

import numpy as np

_COMPARISONS = {f"__{name}__" for name in ("lt", "le", "gt", "ge", "eq", "ne")}
_FLUSHING = _COMPARISONS | {"argmax", "argmin", "searchsorted", "isin", "cumsum", "cumprod"}


def call(function, /, *args, **kwargs):
    name = getattr(function, "__name__", "")
    if name == "astype" and np.dtype(args[1]) != args[0].dtype:
        if args[0].dtype.char in "dD":
            return _flushed(function(*args, **kwargs))
        if np.dtype(args[1]).char in "dD":
            args = map(_flushed, args)
    elif name in _FLUSHING:
        args = map(_flushed, args)
    if name in _OWN:
        return _OWN[name](function, *args, **kwargs)
    return function(*args, **kwargs)


def _flushed(x):
    """CuPy compiles with `-ftz=true`, which takes float32 subnormals for zero."""
    if not isinstance(x, np.ndarray) or x.dtype.name not in ("bfloat16", "float32", "complex64"):
        return x
    x = x.copy()
    for part in (x.real, x.imag) if x.dtype.kind == "c" else (x,):
        part[abs(part) < np.finfo("float32").smallest_normal] *= 0
    return x


def _extreme(function, x, axis=None, **options):
    """Of several NaNs it may take any. Here it is the last."""
    first = function(x, axis, **options)
    last = (x.size if axis is None else x.shape[axis]) - 1 - function(np.flip(x), axis, **options)
    return np.where((x != x).any(axis, **options), np.flip(last), first)


def _search(function, a, b, *args, **options):
    """As in C, an integer beside a float32 is rounded to it."""
    if {a.dtype.kind, b.dtype.kind} in ({"i", "f"}, {"u", "f"}):
        dtype = a.dtype if a.dtype.kind == "f" else b.dtype
        a, b = a.astype(dtype), b.astype(dtype)
    return function(a, b, *args, **options)


def _running_product(function, x, axis=None, dtype=None):
    """A parallel scan multiplies runs of elements together before it joins them."""
    result = function(x[..., None], -1, dtype)[..., 0]
    if axis is None:
        result, axis = result.reshape(-1), 0
    rows, distance = np.moveaxis(result, axis, 0), 1
    while distance < len(rows):
        rows[distance:] = rows[:-distance] * rows[distance:]
        distance *= 2
    return result


def _sort(function, x, *args, **options):
    if not x.size:
        raise ValueError("CuPy 14.0 cannot sort an empty axis")
    return function(x, *args, **options)


_OWN = {
    "argmax": _extreme,
    "argmin": _extreme,
    "argsort": _sort,
    "sort": _sort,
    "cumprod": _running_product,
    "isin": _search,
    "searchsorted": _search,
}

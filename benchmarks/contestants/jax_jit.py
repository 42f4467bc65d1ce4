"""`jax.jit`, on arrays that are already on its CPU device."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks.arrays import leaves
from benchmarks.cases import Case
from benchmarks.contestants import Call
from benchmarks.formulas import Formulas

to_numpy = np.asarray

jax.config.update("jax_platforms", "cpu")
# Every result is awaited at once, so handing the call to another thread would only cost time.
jax.config.update("jax_cpu_enable_async_dispatch", False)


class Jax(Formulas):
    xp = jnp
    detached = staticmethod(jax.lax.stop_gradient)
    erf = staticmethod(jax.lax.erf)
    sigmoid = staticmethod(jax.nn.sigmoid)
    softplus = staticmethod(jax.nn.softplus)
    relu = staticmethod(jax.nn.relu)
    silu = staticmethod(jax.nn.silu)
    var = staticmethod(jnp.var)
    logsumexp = staticmethod(jax.nn.logsumexp)
    softmax = staticmethod(jax.nn.softmax)
    log_softmax = staticmethod(jax.nn.log_softmax)
    concat = staticmethod(jnp.concatenate)
    stack = staticmethod(jnp.stack)
    arange = staticmethod(jnp.arange)

    def gelu(self, x: Array, approximate: str = "none") -> Array:
        return jax.nn.gelu(x, approximate == "tanh")

    def geglu(self, gate: Array, up: Array, approximate: str = "none") -> Array:
        # The shared `geglu` tries JAX's own GELU, which uses `erfc`; this tries `erf`.
        return Formulas.gelu(self, gate, approximate) * up

    def split(self, x: Array, sections: int | list[int], axis: int) -> list[Array]:
        cuts = sections if isinstance(sections, int) else np.cumsum(sections[:-1])
        return jnp.split(x, cuts, axis)

    def unstack(self, x: Array, axis: int) -> tuple[Array, ...]:
        return jnp.unstack(x, axis=axis)


def prepare(case: Case, data: list[np.ndarray]) -> list[Call]:
    dtypes = {case.attrs.get("dtype"), *(each.dtype for each in case.arrays)}
    jax.config.update("jax_enable_x64", bool(dtypes & {"float64", "int64", "complex128"}))
    arrays = [jnp.array(each) for each in data]
    return [_call(case, arrays, function) for function in Jax().spellings(case.op)]


def _call(case: Case, arrays: list[Array], function: Callable[..., Any]) -> Call:
    def forward(*bases: Array) -> Any:
        # JAX has no strided arrays: a view is taken inside the graph, where it can be fused.
        return function(*case.arguments(bases), **case.attrs)

    if case.into:
        return _into(forward, arrays)
    if case.gradient:
        return _both_ways(forward, arrays, case.cotangents(jax.eval_shape(forward, *arrays)))
    return _awaited(forward, arrays)


def _awaited(function: Callable[..., Any], arrays: list[Any]) -> Call:
    jitted = jax.jit(function)
    if isinstance(jitted(*arrays), Array):
        return lambda: jitted(*arrays).block_until_ready()
    return lambda: jax.block_until_ready(jitted(*arrays))


def _both_ways(forward: Callable[..., Any], arrays: list[Array], given: list[np.ndarray]) -> Call:
    def both_ways(inputs: list[Array], cotangents: list[Array]) -> tuple[Any, Any]:
        outputs, pullback = jax.vjp(lambda *xs: list(leaves(forward(*xs))), *inputs)
        return outputs, [each for each in pullback(cotangents) if each.dtype != jax.dtypes.float0]

    return _awaited(both_ways, [arrays, [jnp.array(each) for each in given]])


def _into(forward: Callable[..., Any], arrays: list[Array]) -> Call:
    """Donating the last result's buffer is JAX's `out=`."""
    jitted = jax.jit(lambda _, *xs: forward(*xs), donate_argnums=0, keep_unused=True)
    out = jnp.ones_like(arrays[0])

    def call() -> Array:
        nonlocal out
        out = jitted(out, *arrays)
        return out.block_until_ready()

    return call

"""Formula and `signature` ops on Dask arrays."""

from opsmith_runtime.bridges.dask.ops import Bridge

__all__ = ["Bridge"]

"""Through Dask: a fused formula on an array several times a worker's memory limit."""

import logging
import time
from typing import Any

import numpy as np

from benchmarks.cases import Suite, Target
from benchmarks.contestants import OURS
from benchmarks.race import Result

_LIMIT, _CHUNK, _CHUNKS = 512 << 20, 4 << 20, 256

PEERS = ("dask",)
SUITE = Suite(
    f"{_CHUNKS * _CHUNK * 4 >> 30} GiB of float32 an input, in chunks of {_CHUNK * 4 >> 20} MiB, on"
    f" two worker processes of one thread and {_LIMIT >> 20} MiB each. A name has their peak.",
    [],
    Target(least=2),
    PEERS,
)


def _chunk(block_id: tuple[int]) -> Any:
    """As cheap as a read from a fast disk."""
    return np.full(_CHUNK, np.sin(block_id[0] + 1), "float32")


def _peak() -> int:
    # `ru_maxrss` would start at the size of the process that spawned this one.
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) >> 10


def run(name_part: str) -> list[Result]:
    import dask.array as da
    from distributed import Client, LocalCluster

    import opsmith

    x = da.map_blocks(_chunk, chunks=((_CHUNK,) * _CHUNKS,), meta=np.empty(0, "float32"))
    inner = 0.7978845608 * (x + 0.044715 * x * x * x)
    cases = {
        "sum of swiglu": (opsmith.sum(opsmith.swiglu(x, x)), (x / (1 + da.exp(-x)) * x).sum()),
        "sum of gelu": (
            opsmith.sum(opsmith.gelu(x, "tanh")),
            (0.5 * x * (1 + da.tanh(inner))).sum(),
        ),
    }
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    results = []
    for name, graphs in cases.items():
        seconds, values, peaks = {}, [], []
        for who, graph in zip((OURS, "dask"), graphs, strict=True) if name_part in name else ():
            cluster = LocalCluster(
                n_workers=2, threads_per_worker=1, memory_limit=_LIMIT, **options
            )
            with cluster, Client(cluster) as client:
                for _ in range(3):
                    start = time.perf_counter()
                    values.append(graph.compute())
                    seconds[who] = min(seconds.get(who, np.inf), time.perf_counter() - start)
                peaks.append(max(client.run(_peak).values()))
        if seconds:
            np.testing.assert_allclose(values, values[0], rtol=1e-4)
            results.append(Result(f"{name} ({peaks[0]} MiB; Dask {peaks[1]})", seconds))
    return results

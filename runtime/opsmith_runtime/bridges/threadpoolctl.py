"""Lets `threadpoolctl.threadpool_limits` limit our threads, as it does those of BLAS."""

from typing import Any

import numpy  # noqa: F401 (It loads the library that the controller names.)
import threadpoolctl

from opsmith_runtime import loading


def register() -> None:
    if not hasattr(threadpoolctl, "register"):  # It came with version 3.2.
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "opsmith"
        # A controller needs a loaded shared library. We have none, but always use NumPy's.
        filename_prefixes = ("_multiarray_umath",)

        def get_num_threads(self) -> Any:
            return _threads().get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            _threads().limit(num_threads)

        def get_version(self) -> None:
            return None

    threadpoolctl.register(Controller)


def _threads() -> Any:
    """It reads the environment as it is loaded, so that waits for its first use."""
    return loading.load("opsmith_runtime.threads")

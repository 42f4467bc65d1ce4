"""Gives the tests a PoCL that knows this processor.

The one on PyPI cannot compile for processors newer than its LLVM, such as AMD's Zen 5. There,
conda-forge's is installed in this environment in its place, if `micromamba` is at hand.
"""

import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

PROBE = [sys.executable, "-c", "from opsmith_opencl.backend import load; load()"]

if subprocess.run(PROBE, capture_output=True).returncode:
    if not shutil.which("micromamba"):
        print("OpenCL has no device that works here, so its tests will be skipped.")
        sys.exit()
    home = Path(sys.prefix, "pocl")
    subprocess.run(
        ["micromamba", "create", "-qy", "-p", home, "-c", "conda-forge", "pocl-cpu"], check=True
    )
    drivers = Path(find_spec("pyopencl").origin).with_name(".libs")
    shutil.copy(home / "etc/OpenCL/vendors/pocl.icd", drivers)
    subprocess.run(PROBE, check=True)

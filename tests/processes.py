"""Scripts in an interpreter of their own, for what could crash, hang or change this one."""

import os
import subprocess
import sys
import textwrap

# Only a hang takes this long.
PATIENCE = 120


def start(script, *arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(script), *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, patience=PATIENCE):
    """What it printed. It must succeed."""
    with process:
        try:
            output, errors = process.communicate(timeout=patience)
        finally:
            process.kill()
    assert process.returncode == 0, errors
    return output.strip()


def run(script, *arguments, **environment):
    return finish(start(script, *arguments, **environment))

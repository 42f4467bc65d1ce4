import contextlib
import importlib
import io
import itertools
import sys
import textwrap

import pytest

import opsmith
from opsmith_codegen.cli import main
from opsmith_runtime import backends

pytest.register_assert_rewrite("tests.arrays", "tests.processes")


@pytest.fixture(scope="session")
def generate(tmp_path_factory):
    """A function from the text of a spec to its package, generated and imported."""
    out = tmp_path_factory.mktemp("packages")
    numbers = itertools.count()

    def generate(text, name="sample"):
        package = f"p{next(numbers)}_{name}"
        spec = out / f"{package}.yaml"
        spec.write_text(textwrap.dedent(text), encoding="utf-8")
        flags = ["--specs", str(spec), "--out", str(out / package), "--package", package]
        with contextlib.redirect_stderr(io.StringIO()) as errors:
            assert main(["gen", *flags]) == 0, errors.getvalue()
        sys.path.append(str(out / package))
        return importlib.import_module(package)

    yield generate
    sys.path[:] = [entry for entry in sys.path if not entry.startswith(str(out))]


@pytest.fixture
def set_threads():
    """`set_num_threads`, undone after the test."""
    before = opsmith.get_num_threads()
    yield opsmith.set_num_threads
    opsmith.set_num_threads(before)


DIFFERENTIATED = ("swiglu", "softmax", "rms_norm", "max", "cross_entropy", "rope")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A plug-in compiles slowly, so most generated tests on its backend wait for `test-slow`."""
    for item in items:
        suite, case = getattr(item.module, "suite", None), getattr(item, "callspec", None)
        if suite is None or case is None:
            continue
        key, schema = case.params.get("key"), suite.schema
        if (key.backend if key else case.params["backend"]) in backends.BUILT_IN:
            continue
        is_quick = not any(kernel.is_formula for kernel in schema.kernels)
        if key and key.dtype == "float32" and not is_quick:
            wanted = ["reference", *["gradient"] * (schema.name in DIFFERENTIATED)]
            is_quick = any(word in item.originalname for word in wanted)
        if not is_quick:
            item.add_marker(pytest.mark.slow)

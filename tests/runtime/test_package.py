"""The surface of a generated package: its registry, its names and what importing it loads."""

import pickle

import pytest
from tests.processes import run

import opsmith

HEAVY = ["numba", "llvmlite", "cupy", "jinja2", "yaml", "ml_dtypes", "pydantic", "opsmith_codegen"]


def loaded_after(statements):
    return run(
        f"import sys; {statements}; print(*(m for m in {HEAVY} if m in sys.modules))"
    ).split()


def test_importing_and_inferring_load_nothing_heavy():
    assert not loaded_after(
        "from opsmith import *; infer.gelu(Meta(('n',), 'float32')); registry.kernels('split')"
    )


def test_a_small_body_needs_no_compiler():
    assert not loaded_after("import opsmith; opsmith.split(opsmith.arange(4), 2)")


def test_a_formula_loads_only_the_compiler():
    assert loaded_after("import opsmith; opsmith.relu([1.0])") == ["llvmlite"]


def test_the_registry_lists_each_op_once_and_finds_aliases():
    ops = opsmith.registry.ops
    assert "arange" in list(ops) and "range" not in list(ops)
    assert len(ops) == len(dict(ops))
    assert all(schema.name == name for name, schema in ops.items())
    assert ops["range"] is ops["arange"]
    with pytest.raises(KeyError, match="no_such"):
        opsmith.registry.kernels("no_such")


def test_kernels_are_keyed_by_backend_layout_and_dtype():
    keys = opsmith.registry.kernels("unstack")
    assert len(keys) == len(set(keys))
    assert opsmith.KernelKey(backend="gpu", layout="any", dtype="bfloat16") in keys
    assert ("cpu", "any", "string") in keys


def test_every_listed_name_exists_and_no_other():
    assert all(hasattr(opsmith, name) for name in dir(opsmith))
    with pytest.raises(AttributeError, match="no_such"):
        opsmith.no_such  # noqa: B018


def test_functions_and_schemas_survive_pickling():
    for value in (opsmith.split, opsmith.range, opsmith.infer.gelu, opsmith.registry.ops["split"]):
        assert pickle.loads(pickle.dumps(value)) == value


def test_a_named_tuple_of_results_survives_pickling(generate):
    package = generate(
        "- {name: two_ways, inputs: [x], outputs: [count, b], dtypes: [int64],"
        " formula: count = x; b = -x}"
    )
    result = pickle.loads(pickle.dumps(package.two_ways(2)))
    assert (result.count, result.b) == (2, -2)


def test_a_package_for_another_interface_asks_to_be_regenerated(generate, monkeypatch):
    monkeypatch.setattr("opsmith_codegen.outputs.namespaces.INTERFACE", 0)
    with pytest.raises(ImportError, match="Regenerate"):
        generate("- {name: f, inputs: [x], dtypes: [int64], formula: x}")


def test_a_package_offers_names_from_a_module_written_by_hand(generate):
    ops = generate("""
        exports: {fractions: [Fraction], math: tau}
        ops: [{name: f, inputs: [x], dtypes: [float32], formula: x, reference: x}]
    """)
    assert (ops.Fraction(1, 2), round(ops.tau, 2)) == (0.5, 6.28)
    assert {"Fraction", "tau", "f"} <= set(ops.__all__)

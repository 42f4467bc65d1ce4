"""Imports point one way."""

import ast
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# From the bottom up. A bridge's `__init__` only recognises a library, and lies beneath them all.
LAYERS = ["formula", "backends", "dispatch", "bridges", "testing"]


def imports_by_module(home):
    """Those that run as a module is imported."""
    paths = {
        ".".join(path.relative_to(home.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in home.rglob("*.py")
    }
    return {
        module: {
            f"{node.module}.{each.name}" if f"{node.module}.{each.name}" in paths else node.module
            for node in ast.parse(path.read_text()).body
            if isinstance(node, ast.ImportFrom)
            for each in node.names
        }
        for module, path in paths.items()
    }


@pytest.mark.parametrize("home", ["runtime/opsmith_runtime", "codegen/opsmith_codegen"])
def test_no_modules_import_each_other(home):
    graph = imports_by_module(ROOT / home)
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(graph)


def test_no_layer_of_the_runtime_imports_a_higher_one():
    def height(module):
        parts = module.split(".")
        is_layered = parts[0] == "opsmith_runtime" and len(parts) > 2
        return LAYERS.index(parts[1]) if is_layered else None

    graph = imports_by_module(ROOT / "runtime/opsmith_runtime")
    pairs = [(a, b) for a in graph for b in graph[a] if None not in (height(a), height(b))]
    assert [(a, b) for a, b in pairs if height(a) < height(b)] == []
    assert not any(name.startswith("opsmith_codegen") for names in graph.values() for name in names)

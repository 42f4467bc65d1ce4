"""The generated tests catch nearly every small change to a formula of the standard library."""

import collections
import contextlib
import io
import json
import random
import runpy
from pathlib import Path

import pytest
from tests.generator import mutants

import opsmith
from opsmith_codegen import checks
from opsmith_codegen.problems import SpecError
from opsmith_runtime.schema import KernelKey

SPECS = Path(__file__).parents[2] / "specs"
SAMPLE = 400
NUMBERS = [("int",), ("float",)]


def plain(declaration):
    """An op's spec with its file's defaults, for the CPU alone."""
    spec = declaration.op.model_dump(exclude_unset=True, exclude={"aliases", "doc"}, warnings=False)
    return spec | {"backward": "none", "backends": {"gpu": {"dtypes": []}}}


def as_yaml(specs):
    return json.dumps(specs).replace("Infinity", ".inf").replace("NaN", ".nan")


def seeded_mutants(library):
    found = []
    for name, declaration in library.items():
        numbers = {n: a.default for n, a in declaration.op.attrs.items() if a.type in NUMBERS}
        found += mutants.mutants(name, declaration.op.formula, numbers)
    return random.Random(0).sample(found, min(SAMPLE, len(found)))


def accepted(library, folder):
    """By name, the mutants that `gen` takes, and their specs with those of the ops they call."""
    formulas = "".join(declaration.op.formula for declaration in library.values())
    called = [plain(declaration) for n, declaration in library.items() if f"ops.{n}(" in formulas]
    chosen, specs = {}, [*called]
    for number, mutant in enumerate(seeded_mutants(library)):
        spec = plain(library[mutant.op]) | {"name": f"m{number}", "formula": mutant.formula}
        (folder / "one.yaml").write_text(as_yaml([spec, *called * ("ops." in mutant.formula)]))
        with contextlib.suppress(SpecError):
            checks.load(folder / "one.yaml")
            chosen[spec["name"]] = mutant
            specs.append(spec)
    return chosen, specs


def leading_dtype(schema):
    names = schema.kernels[0].dtypes
    return next(name for name in ("float64", "int64", "bool") if name in names)


def changes_the_function(mutated, name):
    schema, original = opsmith.registry.ops[name], getattr(opsmith, name)
    return any(
        mutants.differ(mutants.outcome(mutated, *call), mutants.outcome(original, *call))
        for call in mutants.dense_calls(schema, leading_dtype(schema))
    )


def is_caught(test_file):
    """By the comparison with the reference in one dtype, and so by less than a user runs."""
    suite = runpy.run_path(str(test_file))["suite"]
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            suite.check_reference(KernelKey("cpu", "any", leading_dtype(suite.schema)))
    except Exception:
        return True
    return False


@pytest.mark.slow
def test_at_least_95_percent_of_the_mutants_that_change_a_function_are_caught(generate, tmp_path):
    library = {d.op.name: d for d in checks.load(SPECS).declarations if d.op.formula}
    chosen, specs = accepted(library, tmp_path)
    package = generate(as_yaml(specs), "mutants")
    tests = Path(package.__file__).parents[1] / "tests"
    generated = Path(opsmith.__file__).parents[1] / "tests"
    # A failure that the op has without the change would prove nothing.
    assert [name for name in library if is_caught(generated / f"test_{name}.py")] == []

    real = {n: m for n, m in chosen.items() if changes_the_function(getattr(package, n), m.op)}
    survivors = [mutant for n, mutant in real.items() if not is_caught(tests / f"test_{n}.py")]

    kinds = collections.Counter(mutant.kind for mutant in real.values())
    print(f"{len(chosen)} mutants generate, and {len(real)} change the function: {dict(kinds)}")
    print(f"{len(real) - len(survivors)} are caught. These are not:")
    print(*(f"{mutant.op}, {mutant.change}" for mutant in survivors), sep="\n")
    assert len(real) >= 200
    assert len(survivors) <= 0.05 * len(real)

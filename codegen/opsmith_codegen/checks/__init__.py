"""What the model alone cannot refuse. Each check yields the problems that it finds in one op."""

from pathlib import Path

from opsmith_codegen.checks import code, examples, formulas, keys, names
from opsmith_codegen.problems import Problem, SpecError, UsageError
from opsmith_codegen.spec import files
from opsmith_codegen.spec.declarations import Declaration


def load(specs: Path) -> list[Declaration]:
    """The checked ops of a spec file or folder, by name. Raises SpecError with every problem."""
    problems: list[Problem] = []
    declarations = files.read(specs, problems)
    problems += names.across(declarations)
    for declaration in declarations:
        # Code is checked against the op's names and types, so those must be sound first.
        basic = [*names.check(declaration), *keys.check(declaration)]
        problems += basic or [*code.check(declaration), *formulas.check(declaration)]
        problems += examples.check(declaration)
    if problems:
        raise SpecError(problems)
    if not declarations:
        raise UsageError(f"there is no op in {specs}")
    return sorted(declarations, key=lambda declaration: declaration.op.name)

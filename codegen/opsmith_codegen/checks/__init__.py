"""What the model alone cannot refuse. Each check yields the problems that it finds in one op."""

from pathlib import Path

from opsmith_codegen.checks import calls, code, dimensions, examples, formulas, keys, names
from opsmith_codegen.problems import Problem, SpecError, UsageError
from opsmith_codegen.spec import files
from opsmith_codegen.spec.files import Specs


def load(specs: Path) -> Specs:
    """The checked ops of a spec file or folder, by name. Raises SpecError with every problem."""
    problems: list[Problem] = []
    declarations, exports, extensions = files.read(specs, problems)
    all_were_read = not problems
    problems += names.across(declarations)
    problems += names.check_exports(exports, declarations)
    # Code is checked against the op's names and types, so those must be sound first.
    sound = set()
    for declaration in declarations:
        found = [
            *names.check(declaration),
            *keys.check(declaration),
            *dimensions.check(declaration),
        ]
        found = found or [*code.check(declaration), *formulas.check_syntax(declaration)]
        sound |= set() if found else {declaration}
        problems += [*found, *examples.check(declaration)] or examples.check_sizes(declaration)
    problems += keys.check_extensions(extensions)
    for extension in extensions:
        found = [*code.check(extension), *formulas.check_syntax(extension)]
        sound |= set() if found else {extension}
        problems += found
    everything = [*declarations, *extensions]
    for declaration in calls.callees_first(everything, sound, problems, all_were_read):
        found = list(formulas.check_types(declaration))
        sound -= {declaration} if found else set()
        problems += found
    if problems:
        raise SpecError(problems)
    if not everything:
        raise UsageError(f"there is no op in {specs}")
    return Specs(
        sorted(declarations, key=lambda declaration: declaration.op.name), exports, extensions
    )

"""`opsmith list`"""

import json
from argparse import Namespace
from typing import Any

from opsmith_codegen.commands import entries
from opsmith_codegen.project import Project
from opsmith_codegen.spec.declarations import Declaration
from opsmith_codegen.spec.extending import Extension
from opsmith_codegen.spec.programs import gradient_of
from opsmith_codegen.terminal import table
from opsmith_runtime.backends import BUILT_IN
from opsmith_runtime.dtypes import grouped


def run(arguments: Namespace) -> int:
    ops = list(map(summary, entries.chosen(Project(arguments), [])))
    if arguments.json:
        print(json.dumps(ops, indent=2))
        return 0
    names = list(dict.fromkeys([*BUILT_IN, *(k["backend"] for op in ops for k in op["kernels"])]))
    rows = [["op", "gradient", *names]]
    for op in ops:
        dtypes = {
            kernel["backend"]: ", ".join(grouped(kernel["dtypes"])) for kernel in op["kernels"]
        }
        name = op["name"] + "".join(f" ({alias})" for alias in op["aliases"])
        rows.append([name, "yes" if op["gradient"] else "-", *(dtypes.get(b, "-") for b in names)])
    print(table(rows))
    return 0


def summary(declaration: Declaration) -> dict[str, Any]:
    kernels = [
        {
            "backend": kernel.backend,
            "kind": "formula" if kernel.formula else "body",
            "layout": kernel.layout,
            "dtypes": kernel.dtypes,
        }
        for kernel in declaration.kernels
    ]
    gradient = gradient_of(declaration)
    if isinstance(declaration, Extension) and declaration.target.has_gradient:
        gradient = f"that of {declaration.target_name}"
    return {
        "name": entries.name_of(declaration),
        "aliases": declaration.op.aliases,
        "gradient": gradient,
        "kernels": kernels,
    }

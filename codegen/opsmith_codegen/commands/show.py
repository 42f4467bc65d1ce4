"""`opsmith show`"""

import json
import textwrap
from argparse import Namespace
from typing import Any

from opsmith_codegen.commands import entries
from opsmith_codegen.commands.listing import summary
from opsmith_codegen.outputs import signatures
from opsmith_codegen.project import Project
from opsmith_codegen.spec.declarations import Declaration
from opsmith_codegen.spec.extending import Extension
from opsmith_codegen.terminal import table
from opsmith_runtime.dtypes import grouped


def run(arguments: Namespace) -> int:
    project = Project(arguments)
    # Several entries may extend one op, each for its own backends.
    for declaration in entries.chosen(project, [arguments.op]):
        _show(project, declaration, as_json=arguments.json)
    return 0


def _show(project: Project, declaration: Declaration, *, as_json: bool) -> None:
    op, package = declaration.op, project.settings.package
    schema = declaration.schema(package)
    modules = [kernel.module for kernel in schema.kernels]
    if not isinstance(declaration, Extension):
        modules = [*filter(None, [schema.rule]), *modules, f"{package}._ops.{op.name}"]
    paths = [f"{module.replace('.', '/')}.py" for module in modules]
    parameters = ", ".join(signatures.parameters(schema, "", typed=False, out="out"))
    facts: dict[str, Any] = summary(declaration) | {
        "signature": f"{op.name}({parameters}) -> {', '.join(op.outputs)}",
        "dimensions": schema.signature,
        "doc": op.doc.strip(),
        "spec": str(declaration.tree.at),
        "source": {path: project.files[path] for path in paths},
    }
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    details = [[f"{key}:", facts[key] or "none"] for key in ("spec", "gradient")]
    details += [["dimensions:", schema.signature]] if schema.signature else []
    details += [["aliases:", ", ".join(op.aliases)]] if op.aliases else []
    kernels = [
        [k["backend"], k["kind"], k["layout"], ", ".join(grouped(k["dtypes"]))]
        for k in facts["kernels"]
    ]
    sections = [facts["signature"], textwrap.indent(facts["doc"], "    "), table(details)]
    sections.append(table([["backend", "kernel", "layout", "dtypes"], *kernels]))
    for path, text in facts["source"].items():
        sections.append(f"--- {project.settings.out / path}\n" + text.split("\n", 2)[2].strip())
    print("\n\n".join(filter(None, sections)))

"""`opsmith show`"""

import json
import textwrap
from argparse import Namespace
from typing import Any

from opsmith_codegen.commands.listing import summary
from opsmith_codegen.outputs import signatures
from opsmith_codegen.project import Project
from opsmith_codegen.terminal import table
from opsmith_runtime.dtypes import grouped


def run(arguments: Namespace) -> int:
    project = Project(arguments)
    (declaration,) = project.chosen([arguments.op])
    op, package = declaration.op, project.settings.package
    schema = declaration.schema(package)
    modules = [*filter(None, [schema.rule]), *(kernel.module for kernel in schema.kernels)]
    paths = [f"{module.replace('.', '/')}.py" for module in (*modules, f"{package}._ops.{op.name}")]
    parameters = ", ".join(signatures.parameters(schema, "", typed=False, out="out"))
    facts: dict[str, Any] = summary(declaration) | {
        "signature": f"{op.name}({parameters}) -> {', '.join(op.outputs)}",
        "dimensions": op.signature,
        "doc": op.doc.strip(),
        "spec": str(declaration.tree.at),
        "source": {path: project.files[path] for path in paths},
    }
    if arguments.json:
        print(json.dumps(facts, indent=2))
        return 0
    details = [[f"{key}:", facts[key] or "none"] for key in ("spec", "gradient")]
    details += [["dimensions:", op.signature]] if op.signature else []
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
    return 0

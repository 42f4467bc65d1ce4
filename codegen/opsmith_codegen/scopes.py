"""The names that a package exports and that a spec's code can use, and where each comes from."""

import opsmith_runtime
from opsmith_runtime import rules

_ERRORS = {n: "opsmith_runtime" for n in opsmith_runtime.__all__ if n.endswith("Error")}

PACKAGE_EXPORTS = {
    **_ERRORS,
    "FallbackWarning": "opsmith_runtime",
    "KernelKey": "opsmith_runtime.schema",
    "Meta": "opsmith_runtime.meta",
    "StringArray": "opsmith_runtime.strings",
    "get_num_threads": "opsmith_runtime.threads",
    "set_num_threads": "opsmith_runtime.threads",
    "to_device": "opsmith_runtime.devices",
    "infer": ".",
    "registry": ".",
    "vjp": ".",
}

RULE_SCOPE = {
    **_ERRORS,
    "Meta": "opsmith_runtime.meta",
    **dict.fromkeys(rules.__all__, "opsmith_runtime.rules"),
}

# Beside these, a rule, a body and a reference have `np`, and a body has `xp` and `ops`.
BODY_SCOPE = _ERRORS

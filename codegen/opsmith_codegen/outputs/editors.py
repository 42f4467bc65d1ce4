"""Writes `docs/spec.schema.json`, with which a YAML editor completes and checks specs."""

import json
from functools import cache
from typing import Any

from opsmith_codegen.outputs.rendering import Renderer
from opsmith_codegen.spec.files import Specs
from opsmith_codegen.spec.model import Extension, Op


def render(renderer: Renderer, specs: Specs) -> None:
    renderer.add_text("docs/spec.schema.json", json.dumps(json_schema(), indent=1) + "\n")


@cache
def json_schema() -> dict[str, Any]:
    keys = Op.model_json_schema(ref_template="#/definitions/{model}")
    definitions = keys.pop("$defs") | {"Keys": keys}
    del keys["required"]
    keys["properties"]["extends"] = Extension.model_json_schema()["properties"]["extends"]
    named = [{"required": ["name"]}, {"required": ["extends", "backends"]}]
    ops = {
        "type": "array",
        "items": {"allOf": [{"$ref": "#/definitions/Keys"}], "anyOf": named},
    }
    with_defaults = {
        "type": "object",
        "properties": {
            "defaults": {
                "description": "Keys that every op inherits.",
                "$ref": "#/definitions/Keys",
            },
            "ops": ops,
            "exports": {
                "description": "For each module written by hand, the names to offer from it.",
                "type": "object",
                "additionalProperties": {"type": ["array", "string"], "items": {"type": "string"}},
            },
        },
        "anyOf": [{"required": ["ops"]}, {"required": ["exports"]}],
        "additionalProperties": False,
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "An opsmith spec file",
        "anyOf": [ops, with_defaults],
        "definitions": definitions,
    }

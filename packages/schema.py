"""Prints the JSON Schema that both clients' types are generated from.

It joins docs/openapi.json and docs/batch-events.json, and gives each kind of event a name and a flat
list of fields.
"""

import json
import re
from pathlib import Path
from typing import Any

Schema = dict[str, Any]
DOCS = Path(__file__).parent.parent / "docs"
PLAIN_TYPES = ["Report", "Contract", "FileDiff", "Restored", "ItemResult", "BatchTotals"]
UNIONS = {"Event": ["Event", "GatewayEvent"], "BatchEvent": ["BatchEvent"]}


def read_schemas() -> dict[str, Schema]:
    schemas = {}
    for name in ["batch-events.json", "openapi.json"]:
        text = (DOCS / name).read_text(encoding="utf-8").replace("#/components/schemas/", "#/$defs/")
        schemas.update(json.loads(text)["components"]["schemas"])
    return schemas


def alternatives(schema: Schema, schemas: dict[str, Schema]) -> list[Schema]:
    """The object types that a tree of `oneOf` and `allOf` allows."""
    if "$ref" in schema:
        return alternatives(schemas[schema["$ref"].rpartition("/")[2]], schemas)
    if "oneOf" in schema:
        return [each for part in schema["oneOf"] for each in alternatives(part, schemas)]
    if "allOf" not in schema:
        return [schema]
    joined: list[Schema] = [{"properties": {}, "required": []}]
    for part in schema["allOf"]:
        joined = [
            {
                "type": "object",
                "properties": {**right["properties"], **left["properties"]},
                "required": sorted({*left["required"], *right.get("required", [])}),
            }
            for left in joined
            for right in alternatives(part, schemas)
        ]
    return joined


def main() -> None:
    schemas = read_schemas()
    named = {name: schemas[name] for name in PLAIN_TYPES}
    for union, sources in UNIONS.items():
        events = [each for source in sources for each in alternatives(schemas[source], schemas)]
        names = [each["properties"]["type"]["enum"][0].title().replace("_", "") + "Event" for each in events]
        named.update(zip(names, events, strict=True))
        named[union] = {"oneOf": [{"$ref": f"#/$defs/{name}"} for name in names]}
    while missing := set(re.findall(r"#/\$defs/(\w+)", json.dumps(named))) - set(named):
        named.update({name: schemas[name] for name in sorted(missing)})
    print(json.dumps({"title": "Schema", "$defs": named}, indent=2))


if __name__ == "__main__":
    main()

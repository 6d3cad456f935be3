"""The record's JSON Schema. `python -m selreport.audit.schema` prints it."""

import json
from typing import Any

from selreport.record.results import Record


def results_schema() -> dict[str, Any]:
    schema = Record.model_json_schema(mode="serialization")
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "selreport results record",
        "required": ["format_version", *schema["required"]],
    }


if __name__ == "__main__":
    print(json.dumps(results_schema(), indent=1))

"""Conformance cases. README.md, beside this file, gives their format and credit."""

import json
from pathlib import Path
from typing import Any


def load(name: str) -> list[dict[str, Any]]:
    """The cases of one file, such as `load("heap")`."""
    return json.loads(Path(__file__).with_name(name).with_suffix(".json").read_bytes())


def name_of(case: dict[str, Any]) -> str:
    """For `pytest.mark.parametrize(..., ids=name_of)`."""
    return case["name"]

"""The figures of one run: every sample, and the medians that are reported."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple, Self


class Cell(NamedTuple):
    table: str
    row: str
    column: str


Figure = tuple[Cell, float]


@dataclass
class Results:
    setting: dict[str, str]
    tables: dict[str, dict[str, dict[str, list[float]]]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def record(self, cell: Cell, value: float) -> None:
        row = self.tables.setdefault(cell.table, {}).setdefault(cell.row, {})
        row.setdefault(cell.column, []).append(value)

    def median(self, cell: Cell) -> float | None:
        samples = self.tables.get(cell.table, {}).get(cell.row, {}).get(cell.column)
        return statistics.median(samples) if samples else None

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_text()))

"""Files of items, in JSON Lines or CSV, as numbered mappings of `add`'s arguments."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from rq_prio import units
from rq_prio.cli.item_text import FIELD_PARSERS, parse_field, parse_json, parse_payload
from rq_prio.cli.output import note, safe
from rq_prio.cli.text_files import MOST_LINE_LENGTH, BadLine, read_lines
from rq_prio.errors import InvalidInput
from rq_prio.storage.entries import FIELD_NAMES

Rows = Iterator[tuple[int, dict[str, Any]]]

_HEADER_WITHIN_LINES = 30
_DELIMITERS = ",;\t|"
_TOTAL = re.compile(r"\s*(Grand )?(Totals?|TOTALS?|Sum|SUM):?\s*")


def read_items(
    name: str, encoding: str, file_format: str | None, delimiter: str | None, payload_kind: str | None
) -> Rows:
    lines = read_lines(name, encoding)
    head = list(islice(lines, _HEADER_WITHIN_LINES))
    lines = chain(head, lines)
    if (file_format or _format_of(name, head)) == "csv":
        return _csv_rows(name, head, lines, delimiter, payload_kind)
    return _json_rows(name, lines)


def _format_of(name: str, head: list[str]) -> str:
    first = next(filter(str.strip, head), "{")
    has_header = not first.lstrip().startswith(("{", "[")) and _fields_among(_cells(first, None))
    return "csv" if name.lower().endswith((".csv", ".tsv")) or has_header else "jsonl"


def _json_rows(name: str, lines: Iterator[str]) -> Rows:
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        try:
            fields = parse_json(line, "it")
            if type(fields) is not dict:
                raise InvalidInput(f"it is {units.shown(fields)}.")
        except InvalidInput as error:
            raise BadLine(name, number, f"{error}{_json_advice(line.strip())}") from None
        if None in fields.values():  # Like an empty cell, it leaves the field to its option or default.
            fields = {field: value for field, value in fields.items() if value is not None or field not in FIELD_NAMES}
        try:
            for field in fields:
                if field in FIELD_PARSERS:
                    if type(value := fields[field]) is str:
                        fields[field] = parse_field(field, value)
                    elif type(value) is float and value.is_integer():  # As data frames write whole numbers.
                        fields[field] = int(value)
        except InvalidInput as error:
            raise BadLine(name, number, error) from None
        yield number, fields


def _json_advice(line: str) -> str:
    if line.startswith("[") or line == "{":
        return " Each item must be one object on one line; `jq -c` writes them so."
    return "" if line.startswith("{") else ' Write lines like {"payload": 1}, or add --format csv.'


def _dialect(line: str, delimiter: str | None) -> dict[str, Any]:
    """Quoting is always the standard's: a guess at it would misread apostrophes."""
    try:
        found = csv.Sniffer().sniff(line[:1000], delimiter or _DELIMITERS)
    except csv.Error:  # It has one column.
        return {"delimiter": delimiter or ","}
    return {"delimiter": found.delimiter, "skipinitialspace": found.skipinitialspace}


def _cells(line: str, delimiter: str | None) -> list[str]:
    """Those that are not empty."""
    return [cell.strip() for cell in next(csv.reader([line[:10_000]], **_dialect(line, delimiter))) if cell.strip()]


def _field_name(header: str) -> str | None:
    name = re.sub(r"[\s-]+", "_", header.strip().lower())
    return name if name in FIELD_NAMES else None


def _fields_among(cells: list[str]) -> set[str]:
    return set(filter(None, map(_field_name, cells)))


def _header_line(name: str, head: list[str], delimiter: str | None) -> int | None:
    """Its number. Lines above it are passed over only when they are plainly titles."""
    rows = [(number, cells) for number, line in enumerate(head, 1) if (cells := _cells(line, delimiter))]
    if not rows:
        return None
    first, first_cells = rows[0]
    if _fields_among(first_cells):
        return first
    for place, (number, cells) in enumerate(rows):
        fields = _fields_among(cells)
        is_under_titles = len(cells) > 1 and place and all(len(above) == 1 for _, above in rows[:place])
        if fields and is_under_titles:
            note(f"Taking line {number} as the header, and what is above it as a title.")
            return number
        if is_under_titles or len(fields) > 1 or (fields & {"key", "payload"} and len(cells) == 1):
            advice = "Remove the lines above it. If they belong, name the --delimiter."
            if not delimiter:
                raise BadLine(name, number, f"this looks like the header. {advice}")
    return first


class _Columns:
    """What a header makes of a row."""

    def __init__(self, header: list[str], payload_kind: str | None) -> None:
        self._width, self._payload_kind = len(header), payload_kind
        self._fields: dict[str, int] = {}
        self._others: dict[str, int] = {}
        self._unnamed = [place for place, cell in enumerate(header) if not cell.strip()]
        for place, cell in enumerate(map(str.strip, header)):
            field = _field_name(cell)
            if (field or cell) in (self._fields if field else self._others):
                raise InvalidInput(f"two columns are named {units.shown(field or cell)}.")
            if cell:
                (self._fields if field else self._others)[field or cell] = place
        if "payload" in self._fields and self._others:
            other = units.shown(next(iter(self._others)))
            raise InvalidInput(f"{other} is no field, and cannot form the payload beside a payload column.")
        if not self._fields and any(re.fullmatch(r"[-+\d.:/ ]+|\S+@\S+|\w+://\S+", cell) for cell in self._others):
            raise InvalidInput("it holds values. The first row must name the columns.")
        self._least_width = max(chain(self._fields.values(), self._others.values())) + 1
        self._payload = self._fields.pop("payload", None)

    def __str__(self) -> str:
        payload = ", ".join(self._others) or ("none" if self._payload is None else "payload")
        return f"Columns that are fields: {', '.join(self._fields) or 'none'}. In the payload: {payload}."

    def read(self, row: list[str]) -> dict[str, Any]:
        if len(row) != self._width or self._unnamed:
            self._check_shape(row)
        fields = {
            field: parse_field(field, text) for field, place in self._fields.items() if (text := row[place].strip())
        }
        if self._others:
            fields["payload"] = {column: row[place] for column, place in self._others.items()}
        elif self._payload is not None and row[self._payload]:
            fields["payload"] = parse_payload(row[self._payload], self._payload_kind)
        return fields

    def _check_shape(self, row: list[str]) -> None:
        if len(row) < self._least_width or "".join(row[self._width :]).strip():
            raise InvalidInput(
                f"the header has {self._least_width} columns, and this row {len(row)}. "
                "Quote a cell that holds the delimiter, and remove notes and totals."
            )
        for place in self._unnamed:
            if place < len(row) and row[place].strip():
                raise InvalidInput(f"column {place + 1} holds a value, but has no name in the header.")


def _csv_rows(
    name: str, head: list[str], lines: Iterator[str], delimiter: str | None, payload_kind: str | None
) -> Rows:
    csv.field_size_limit(MOST_LINE_LENGTH)
    number = start = _header_line(name, head, delimiter) or len(head) + 1
    if start > len(head):
        if any(line.strip(_DELIMITERS + " \n") for line in lines):
            raise BadLine(name, 1, f"there is no header in the first {len(head)} lines.")
        return
    reader = csv.reader(islice(lines, start - 1, None), strict=True, **_dialect(head[start - 1], delimiter))
    try:
        header = next(reader)
        columns = _Columns(header, payload_kind)
        note(safe(str(columns)))
        number, last_number, last_row = start + reader.line_num, start, header
        for row in reader:
            # Files that were joined end to end repeat their header.
            if "".join(row).strip() and (row != header or len(row) == 1):
                yield number, columns.read(row)
                last_number, last_row = number, row
            number = start + reader.line_num
        if last_row is not header and _TOTAL.fullmatch(last_row[0]) and not all(last_row):
            raise BadLine(name, last_number, "this looks like a row of totals. Remove it, or move it if it is an item.")
    except BadLine:
        raise
    except InvalidInput as error:
        raise BadLine(name, number, error) from None
    except csv.Error as error:
        raise BadLine(name, number, f"its quotes do not pair up ({error}).") from None

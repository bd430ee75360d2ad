"""Checks and encodes a whole file of items into a temporary file, so that a bad line adds nothing."""

import marshal
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import IO, TYPE_CHECKING, Any

from rq_prio.cli.item_files import Rows
from rq_prio.cli.text_files import BadLine
from rq_prio.connection.drivers import run_blocking
from rq_prio.errors import InvalidInput
from rq_prio.operations import adding
from rq_prio.storage import entries
from rq_prio.storage.entries import Entry

if TYPE_CHECKING:
    from rq_prio import Queue

_MOST_ITEMS = 500
_Chunk = tuple[list[int], list[Entry]]


def _with_defaults(fields: dict[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    if "delay" in fields or "at" in fields:
        return {**defaults, "delay": None, "at": None, **fields}
    return {**defaults, **fields}


def _encoded(name: str, rows: Rows, action: int, defaults: Mapping[str, Any]) -> Iterator[_Chunk]:
    numbers, chunk, size = list[int](), list[Entry](), 0
    for number, fields in rows:
        try:
            entry = entries.encode(action, **(_with_defaults(fields, defaults) if defaults else fields))
        except InvalidInput as error:
            raise BadLine(name, number, error) from None
        except TypeError:
            raise BadLine(name, number, "the names of fields must be text.") from None
        numbers.append(number)
        chunk.append(entry)
        size += len(entry[1]) + len(entry[2])
        if size >= adding.MOST_BYTES or len(chunk) == _MOST_ITEMS:
            yield numbers, chunk
            numbers, chunk, size = [], [], 0
    if chunk:
        yield numbers, chunk


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.count = 0
        self.next_line = 1
        """That of the first item which is not known to be stored."""
        self._letters = Counter[int]()

    @property
    def outcomes(self) -> dict[str, int]:
        return {outcome: self._letters[letter] for letter, outcome in adding.OUTCOMES.items()}

    def fill(
        self, name: str, rows: Rows, if_exists: str, defaults: Mapping[str, Any], advance: Callable[[int], None]
    ) -> None:
        for numbers, chunk in _encoded(name, rows, entries.action(if_exists), defaults):
            marshal.dump(marshal.dumps((numbers, chunk)), self._file)  # As one value it is one read.
            self.count += len(chunk)
            advance(len(chunk))

    def add_to(self, queue: "Queue", advance: Callable[[int], None]) -> None:
        self._file.seek(0)
        while self._letters.total() < self.count:
            numbers, chunk = marshal.loads(marshal.load(self._file))
            while chunk:
                self.next_line = numbers[-len(chunk)]
                letters, refusal = run_blocking(adding.send(queue._address, chunk))
                self._letters.update(letters)
                advance(len(letters))
                chunk = chunk[len(letters) :]
                if refusal:
                    self.next_line = numbers[-len(chunk)]
                    raise refusal

"""What the processes of a run record: a file each, with one JSON line for each event."""

import json
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Add(NamedTuple):
    """An add that was confirmed."""

    queue: str
    key: str
    version: int
    outcome: str


class Run(NamedTuple):
    """Written as the handler ends, so before its item is acked."""

    queue: str
    key: str
    version: int
    lease_id: int
    started: float
    ended: float
    succeeded: bool
    flow: str | None
    seats: int
    gpus: float


class Ack(NamedTuple):
    lease_id: int
    queue: str
    accepted: bool
    known_at: float


class Fault(NamedTuple):
    name: str
    began: float
    ended: float
    recovery: float
    """Seconds from its end until the last worker had run a new item."""
    changes_primary: bool


@dataclass
class History:
    adds: list[Add] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    acks: list[Ack] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)


def now() -> float:
    """The machine's time, which is the servers' too, even in a process whose `time.time` is set wrong."""
    return time.clock_gettime(time.CLOCK_REALTIME)


class Recorder:
    """Writes past any buffer, so that a `kill -9` takes nothing back."""

    def __init__(self, folder: Path, name: str) -> None:
        self._file = os.open(folder / f"{name}.{os.getpid()}.jsonl", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def write(self, *events: Add | Run | Ack) -> None:
        os.write(self._file, json.dumps([type(events[0]).__name__, *events]).encode() + b"\n")


def _whole_lines(data: bytes) -> list[bytes]:
    """A process may be killed, or read, in the middle of a line."""
    return data.split(b"\n")[:-1]


def read(folder: Path) -> History:
    history = History()
    lists = {"Add": (Add, history.adds), "Run": (Run, history.runs), "Ack": (Ack, history.acks)}
    for path in folder.glob("*.jsonl"):
        for name, *events in map(json.loads, _whole_lines(path.read_bytes())):
            kind, found = lists[name]
            found += map(kind._make, events)
    return history


def latest_start(path: Path) -> float:
    """When the newest of the last runs in a file began."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 2**15, 0))
        lines = _whole_lines(file.read())[1:]
    return max((Run(*json.loads(line)[1]).started for line in lines if line.startswith(b'["Run"')), default=0)

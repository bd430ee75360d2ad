"""Child processes that report in JSON lines and never outlive their measurement."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).parent.parent
RQPRIO = str(Path(sys.executable).with_name("rqprio"))
LONGEST_LIFE = 600


class Child(subprocess.Popen[str]):
    def read(self) -> Any:
        assert self.stdout
        if line := self.stdout.readline():
            return json.loads(line)
        raise subprocess.CalledProcessError(self.wait(), self.args)

    def ask(self, action: str, **arguments: object) -> Any:
        print(json.dumps([action, arguments]), file=self.stdin, flush=True)
        return self.read()

    def family(self) -> list[psutil.Process]:
        if self.poll() is not None:
            return []
        process = psutil.Process(self.pid)
        return [process, *process.children(recursive=True)]

    def mebibytes(self) -> float:
        """Resident memory, with that of its own children."""
        return sum(member.memory_info().rss for member in self.family()) / 2**20

    def end(self) -> None:
        for member in self.family():
            with suppress(psutil.NoSuchProcess):
                member.kill()


@contextmanager
def spawn(command: Sequence[object], *, stdout: int = subprocess.PIPE, **env: object) -> Iterator[Child]:
    variables = {**os.environ, "PYTHONPATH": ROOT, **env}
    with Child(
        [str(word) for word in command],
        env={name: str(value) for name, value in variables.items()},
        stdin=subprocess.PIPE,
        stdout=stdout,
        text=True,
    ) as child:
        watchdog = threading.Timer(LONGEST_LIFE, child.end)
        watchdog.start()
        try:
            yield child
        finally:
            watchdog.cancel()
            child.end()


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], stdout=subprocess.DEVNULL, check=True)

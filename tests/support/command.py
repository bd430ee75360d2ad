"""Running `rqprio` as a user does, in a process of its own."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

from click.testing import CliRunner

from rq_prio.cli.group import rqprio

RQPRIO = [sys.executable, "-m", "rq_prio"]


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def json_lines(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


class Command:
    """`rqprio` with some environment variables set, such as `Command(RQPRIO_URL=url)`."""

    def __init__(self, **variables):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("RQPRIO_")}
        self.env = inherited | {name: str(value) for name, value in variables.items()}

    def start(self, *arguments, **options):
        """Starts it, with pipes of bytes unless `options` for `Popen` say otherwise."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([*RQPRIO, *map(str, arguments)], env=self.env, **pipes | options)

    def __call__(self, *arguments, stdin=b"", status=0, **options):
        """Runs it to its end, and checks the exit status and that there was no crash."""
        with self.start(*arguments, **options) as process:
            try:
                output = process.communicate(stdin.encode() if isinstance(stdin, str) else stdin, timeout=90)
            finally:
                process.kill()
        result = Result(process.returncode, *((stream or b"").decode() for stream in output))
        assert result.status == status, result
        assert "in exit_statuses" not in result.stderr and "in main\n" not in result.stderr, result.stderr
        return result

    def in_process(self, *arguments, stdin=b"", status=0):
        ended = CliRunner().invoke(rqprio, list(map(str, arguments)), stdin, self.env, catch_exceptions=False)
        result = Result(ended.exit_code, ended.stdout, ended.stderr)
        assert result.status == status, result
        return result

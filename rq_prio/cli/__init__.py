"""The `rqprio` command."""

import os
import sys
from contextlib import suppress


def main() -> None:
    if sys.argv[1:] in (["--help"], ["-h"]):  # Importing click takes longer than starting Python.
        from rq_prio.cli.overview import overview

        with suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), f"{overview()}\n".encode())
    else:
        from rq_prio.cli.group import rqprio

        rqprio(prog_name="rqprio")

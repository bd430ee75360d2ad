"""The `rqprio` command."""

import sys


def main() -> None:
    if sys.argv[1:] in (["--help"], ["-h"]):  # Importing click takes longer than starting Python.
        from rq_prio.cli.overview import overview

        print(overview())
    else:
        from rq_prio.cli.group import rqprio

        rqprio(prog_name="rqprio")

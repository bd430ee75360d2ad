"""The arguments, options and types of value that commands share."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from rq_prio import units
from rq_prio.errors import InvalidInput


def parse_moment(text: str) -> float:
    """Unix seconds, from those or from ISO 8601 with a time zone."""
    try:
        moment = datetime.fromisoformat(text.strip()) if ":" in text or "-" in text else float(text)
    except ValueError:
        raise InvalidInput(
            f"{units.shown(text)} is not a moment. Write one like 2030-01-31T09:00Z, or Unix seconds."
        ) from None
    if isinstance(moment, datetime) and moment.tzinfo is None:
        raise InvalidInput(f"{units.shown(text)} has no time zone. End it with Z or an offset like +02:00.")
    return units.moment(moment) / 1000


def parse_resources(text: str) -> dict[str, str]:
    """From text like `gpu=4,memory=64Gi`."""
    resources = {}
    for part in filter(str.strip, text.split(",")):
        name, equals, amount = map(str.strip, part.partition("="))
        if not equals:
            raise InvalidInput(f"{units.shown(text)} is not a list of resources like gpu=4,memory=64Gi.")
        if name in resources:
            raise InvalidInput(f"{units.shown(name)} is given twice.")
        resources[name] = amount
    units.resource_units("resources", resources)
    return resources


class _Parsed(click.ParamType[Any]):
    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except InvalidInput as error:
            self.fail(str(error), param, ctx)


DURATION = _Parsed("duration", units.parse_duration)
MOMENT = _Parsed("moment", parse_moment)
RESOURCES = _Parsed("resources", parse_resources)


def _complete_queue(context: click.Context, _: click.Parameter, start: str) -> list[str]:
    from rq_prio.cli.completion import queue_names

    with context.scope(cleanup=False):
        return queue_names(start)


queue_argument = click.argument("path", metavar="QUEUE", shell_complete=_complete_queue)
optional_queue_argument = click.argument("path", metavar="[QUEUE]", required=False, shell_complete=_complete_queue)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
recursive_option = click.option("-r", "--recursive", is_flag=True, help="Also in the queues below it.")
encoding_option = click.option(
    "--encoding",
    default="utf-8",
    metavar="NAME",
    help="That of a file with no byte-order mark, such as windows-1252. Default: utf-8.",
)

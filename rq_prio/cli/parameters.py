"""The arguments, options and types of value that commands share."""

import re
import sys
from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from rq_prio import units
from rq_prio.errors import InvalidInput

# Not 1.000, which is a thousand in much of the world.
_NUMBER = re.compile(r"(?![-+]?[1-9][0-9]{0,2}\.000$)[-+]?([0-9]{1,30}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
# As Unix seconds, 20300131 and a spreadsheet's count of days would be moments long past.
_LEAST_UNIX_SECONDS = 10**8


def parse_number(text: str) -> float:
    """An int if it is whole."""
    if len(text) < 19 and text.isdecimal():
        return int(text)
    if not _NUMBER.fullmatch(text):
        raise InvalidInput(f"{units.shown(text)} is not a plain number. Write one like 1000 or 2.5.")
    return int(number) if (number := float(text)).is_integer() else number


def parse_moment(text: str) -> float:
    """Unix seconds, from those or from ISO 8601 with a time zone."""
    try:
        moment = datetime.fromisoformat(text.strip()) if ":" in text or "-" in text else float(text)
        if isinstance(moment, float) and 0 < moment < _LEAST_UNIX_SECONDS:
            raise ValueError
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


def resources_option(name: str, description: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """It may be repeated, so that a second one does not silently drop the first."""

    def join(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> Any:
        return _Parsed("resources", parse_resources).convert(",".join(texts), parameter, context) if texts else None

    return click.option(name, multiple=True, callback=join, metavar="RESOURCES", help=description)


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
always_json_option = click.option("--json", is_flag=True, hidden=True, expose_value=False)
limit_option = click.option(
    "--limit", type=click.IntRange(1, sys.maxsize), metavar="N", help="Default: 100 in a table, and all with --json."
)
payload_kind_option = click.option(
    "--as", "payload_kind", type=click.Choice(["json", "text"]), help="Read the payload as this."
)
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask first. Only a terminal is asked.")


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def confirm(question: str, recursive: bool, yes: bool) -> None:
    if not yes and sys.stdin.isatty() and sys.stderr.isatty():
        click.confirm(question + " and of every queue below it" * recursive + "?", abort=True, err=True)

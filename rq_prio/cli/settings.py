"""`rqprio config` and `rqprio flow`."""

from collections.abc import Mapping
from dataclasses import asdict
from itertools import islice
from typing import Any

import click

from rq_prio import units
from rq_prio.cli.context import open_queue
from rq_prio.cli.output import note, print_json
from rq_prio.cli.parameters import json_option, limit_option, parse_number, parse_resources, queue_argument
from rq_prio.errors import InvalidInput
from rq_prio.phrases import quantity
from rq_prio.storage import settings
from rq_prio.storage.settings import Kind

_WORDS = {"none": None, "null": None, "true": True, "false": False}
_TABLE_ROWS = 100

_assignments_argument = click.argument("assignments", metavar="[SETTING=VALUE]...", nargs=-1)
_unset_option = click.option(
    "--unset", multiple=True, metavar="SETTING", help="Give it its default or inherited value back."
)


def _setting_name(text: str) -> str:
    return text.strip().lower().replace("-", "_")


def _parse_value(kind: Kind, text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if kind is settings.DURATION:
        return units.parse_duration(text)
    if kind is settings.RESOURCES:
        return parse_resources(text)
    try:
        return parse_number(text)
    except InvalidInput:
        return text  # A word or a rate, or else the library says what the setting takes.


def _parse(
    kinds: Mapping[str, Kind], assignments: tuple[str, ...], unset: tuple[str, ...]
) -> tuple[dict[str, Any], list[str]]:
    values, unset_names = dict[str, Any](), [_setting_name(name) for name in unset]
    settings.check_names(kinds, unset_names)
    for assignment in assignments:
        written_name, equals, text = assignment.partition("=")
        name = _setting_name(written_name)
        if not equals:
            raise click.UsageError(f"Write {units.shown(assignment)} as SETTING=VALUE, such as weight=2.")
        if name in values or name in unset_names:
            raise click.UsageError(f"{name} is given twice.")
        settings.check_names(kinds, [name])
        try:
            values[name] = _parse_value(kinds[name], text.strip())
        except InvalidInput as error:
            raise InvalidInput(f"{name}: {error}") from None
    return values, unset_names


def spelt(kind: Kind, value: Any) -> str:
    """A setting's value, as it would be typed."""
    if kind is settings.RESOURCES:
        return ",".join(f"{name}={quantity(amount)}" for name, amount in sorted(value.items())) or "none"
    if kind is settings.DURATION:
        return f"{value:.15g}s"
    return f"{value:.15g}" if isinstance(value, float) else str(value).lower()


def _print(kinds: Mapping[str, Kind], values: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(values)
    from rq_prio.cli.tables import show, table

    return show(table(["SETTING", "VALUE"], [(name, spelt(kinds[name], value)) for name, value in values.items()]))


@click.command()
@queue_argument
@_assignments_argument
@_unset_option
@json_option
def config(path: str, assignments: tuple[str, ...], unset: tuple[str, ...], as_json: bool) -> None:
    """Change the given settings of a queue, and print all that are in force.

    \b
      max_attempts  tries before an item is a dead letter, or none
      backoff       the first wait between tries; it doubles up to backoff_max
      max_waiting   how many items may wait, or none
      remember      how long `keep` still refuses a key that has ended
      order         priority or fair
      rate, burst   starts allowed, such as 10/s, and how many at once
      max           the most in use, such as seats=8,gpu=4
      guaranteed    what it is served first up to, likewise
      weight        its share beside its siblings
      placement     spread or pack, among hosts

    \b
      rqprio config emails
      rqprio config emails max_attempts=5 backoff=2s rate=10/s
      rqprio config 'org.*' max=gpu=4,memory=64Gi
      rqprio config emails --unset rate
    """
    values, unset_names = _parse(settings.QUEUE, assignments, unset)
    queue = open_queue(path)
    if values:
        queue.configure(**values)
    if unset_names:
        queue.unset(*unset_names)
    _print(settings.QUEUE, queue.settings(), as_json)


@click.command()
@queue_argument
@click.argument("name", metavar="[FLOW]", required=False)
@_assignments_argument
@_unset_option
@limit_option
@json_option
def flow(
    path: str, name: str | None, assignments: tuple[str, ...], unset: tuple[str, ...], limit: int | None, as_json: bool
) -> None:
    """List a queue's flows, busiest first, or change and print the settings of one.

    The settings of the flow '*' are the defaults for every flow.

    \b
      weight       its share beside other flows
      max_seats    the most that it runs at once, or none
      rate, burst  starts allowed, such as 10/s, and how many at once
      cooldown     how long an item's seats stay held after it ends
      max_waiting  how many of its items may wait, or none
      paused       true or false

    \b
      rqprio flow emails
      rqprio flow emails acme weight=3 rate=100/min
      rqprio flow crawl '*' max_seats=1 cooldown=2s
    """
    if name is None:
        if unset:
            raise click.UsageError("Name the flow.")
        return _list_flows(path, limit, as_json)
    if "=" in name and _setting_name(name.partition("=")[0]) in settings.FLOW:
        raise click.UsageError("Name the flow before its settings; '*' stands for every flow.")
    values, unset_names = _parse(settings.FLOW, assignments, unset)
    queue = open_queue(path)
    if values:
        queue.set_flow(name, **values)
    if unset_names:
        queue.unset_flow(name, *unset_names)
    return _print(settings.FLOW, queue.flow_settings(name), as_json)


def _list_flows(path: str, limit: int | None, as_json: bool) -> None:
    flows = open_queue(path).flows()
    if as_json:
        for one in islice(flows, limit):
            print_json(asdict(one))
    elif first := list(islice(flows, limit or _TABLE_ROWS)):
        from rq_prio.cli.stats_tables import flows_table
        from rq_prio.cli.tables import show

        show(flows_table(first))
        if next(flows, None):
            note(f"These are the busiest {len(first):,}. Raise --limit, or add --json to get all.")
    else:
        note(f"No flow of {path} has items.")

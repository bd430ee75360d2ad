"""Commands that read, change or remove items without running them."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, get_args

import click

from rq_prio.cli.context import open_queue
from rq_prio.cli.exits import NothingThere
from rq_prio.cli.item_text import parse_payload
from rq_prio.cli.output import json_line, note, print_json
from rq_prio.cli.parameters import (
    DURATION,
    MOMENT,
    always_json_option,
    given,
    json_option,
    limit_option,
    payload_kind_option,
    queue_argument,
)
from rq_prio.phrases import span
from rq_prio.records import State
from rq_prio.storage.json_payloads import item_to_json, to_json_value

if TYPE_CHECKING:
    from rq_prio import Item

_TABLE_ROWS, _CELL_LENGTH = 100, 60


def _clipped(text: str) -> str:
    return text if len(text) <= _CELL_LENGTH else text[: _CELL_LENGTH - 3] + "..."


def _state(item: "Item") -> str:
    if item.state == "delayed":
        return f"delayed {span(item.ready_at - time.time())}"
    return f"dead {span(time.time() - item.died_at)} ago" if item.died_at else item.state


def _row(item: "Item") -> dict[str, Any]:
    last_of_error = (item.error or "").strip().rpartition("\n")[2]
    return {
        "KEY": item.key,
        "QUEUE": item.queue,
        "STATE": _state(item),
        ">PRIORITY": item.priority,
        ">ATTEMPT": item.attempt,
        "FLOW": item.flow,
        "PAYLOAD": _clipped(json_line(to_json_value(item.payload))),
        "ERROR": _clipped(last_of_error),
    }


def print_items(path: str, items: "Iterator[Item]", limit: int | None, as_json: bool) -> None:
    if as_json:
        for item in islice(items, limit):
            print_json(item_to_json(item))
        return
    from rq_prio.cli.tables import show, sparse_table

    rows = [_row(item) for item in islice(items, limit or _TABLE_ROWS)]
    if not rows:
        note(f"There are no such items in {path}.")
        return
    show(sparse_table(rows, {"QUEUE": path, "FLOW": None, "ERROR": ""}))
    if next(items, None):
        note(f"These are the first {len(rows):,}. Raise --limit, or add --json to get all.")


@click.command()
@queue_argument
@always_json_option
def peek(path: str) -> None:
    """Print the item that pop would give, as JSON, without taking it.

    \b
      rqprio peek emails
    """
    if not (item := open_queue(path).peek()):
        raise NothingThere(f"Nothing is ready in {path}.")
    print_json(item_to_json(item))


@click.command()
@queue_argument
@click.argument("key")
@always_json_option
def get(path: str, key: str) -> None:
    """Print a key's live item, else its latest dead one, as JSON.

    \b
      rqprio get emails welcome:17
    """
    if not (item := open_queue(path).get(key)):
        raise NothingThere(f"There is no item {key!r} in {path}.")
    print_json(item_to_json(item))


@click.command()
@queue_argument
@click.option("--state", type=click.Choice(get_args(State)), help="Default: all but the dead.")
@limit_option
@json_option
def list_(path: str, state: State | None, limit: int | None, as_json: bool) -> None:
    """List the items of a queue and of those below it, without taking them.

    \b
      rqprio list emails --state delayed
      rqprio list emails --json | jq -r .key
    """
    print_items(path, open_queue(path).items(state), limit, as_json)


@click.command()
@queue_argument
@click.argument("key")
@click.option("--payload", help="JSON if it starts with { or [, else text.")
@payload_kind_option
@click.option("-p", "--priority", type=int, help="Higher or lower than before.")
@click.option("--delay", type=DURATION, help="Ready this long from now; 0 is at once.")
@click.option("--at", type=MOMENT, help="Ready at this moment, such as 2030-01-31T09:00Z.")
def update(path: str, key: str, payload_kind: str | None, **options: Any) -> None:
    """Set exactly the given fields of a waiting item.

    \b
      rqprio update emails welcome:17 --priority 100 --delay 0
    """
    if not (changes := given(options)):
        raise click.UsageError("Give --payload, --priority, --delay or --at.")
    if "delay" in changes and "at" in changes:
        raise click.UsageError("Give --delay or --at, not both.")
    if "payload" in changes:
        changes["payload"] = parse_payload(changes["payload"], payload_kind)
    if not open_queue(path).update(key, **changes):
        raise NothingThere(f"No item {key!r} waits in {path}.")


@click.command()
@queue_argument
@click.argument("key")
def delete(path: str, key: str) -> None:
    """Remove a key's waiting item, and revoke its lease if it is running.

    \b
      rqprio delete emails welcome:17
    """
    if not open_queue(path).delete(key):
        raise NothingThere(f"No item {key!r} waits or runs in {path}.")

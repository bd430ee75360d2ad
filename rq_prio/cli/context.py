"""Opening queues with the global options."""

import logging
from typing import TYPE_CHECKING, NamedTuple

import click

import rq_prio
from rq_prio.cli.exits import NothingThere

if TYPE_CHECKING:
    from rq_prio import Queue


class Server(NamedTuple):
    url: str | None
    """None leaves the choice to the library: `RQPRIO_URL`, else the local server."""
    prefix: str


def server() -> Server:
    """What `--url` and `--prefix` say. From here on, a start of the local server is announced on stderr."""
    logger = logging.getLogger("rq_prio.local")
    if not logger.handlers:
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.INFO)
        logger.propagate = False
    return Server(**click.get_current_context().find_root().params)


def open_queue(path: str) -> "Queue":
    url, prefix = server()
    return rq_prio.Queue(path, url, prefix=prefix)


def open_existing_queue(path: str) -> "Queue":
    """For commands that would otherwise succeed on a misspelt name."""
    queue = open_queue(path)
    if not queue.stats(flows=0).exists:
        raise NothingThere(f"There is no queue {path}. `rqprio stats` lists the queues.")
    return queue


def open_queue_or_all(path: str | None) -> "list[Queue]":
    """The named queue, else the root of every tree."""
    url, prefix = server()
    return [open_queue(name) for name in (rq_prio.list_trees(url, prefix=prefix) if path is None else [path])]

"""The handler that the deployment files run. Put your own in its place.

Try it with: rqprio enqueue jobs '{"seconds": 2}'
"""

import time

from rq_prio import Item


def handle(item: Item) -> None:
    """Returning acks the item; raising retries it later."""
    print(f"Started {item.key!r}", flush=True)
    if isinstance(item.payload, dict):
        time.sleep(item.payload.get("seconds", 0))
    print(f"Finished {item.key!r}", flush=True)

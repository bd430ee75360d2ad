"""What the dashboard reads, as JSON. Names and keys travel in the query, where any text fits."""

import hmac
import json
import time
from dataclasses import asdict
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from rq_prio.async_queue import AsyncQueue
from rq_prio.errors import InvalidInput
from rq_prio.operations import reading
from rq_prio.records import HISTOGRAM_BOUNDS, Stats
from rq_prio.storage.json_payloads import item_to_json
from rq_prio.storage.stored_item import StoredItem
from rq_prio.web.survey import Survey

API_PATHS = (
    "/api/queues",
    "/api/queue?queue={queue}",
    "/api/items?queue={queue}",
    "/api/items?queue={queue}&state=delayed",
    "/api/items?queue={queue}&state=dead",
    "/api/search?queue={queue}&key={key}",
    "/api/item?queue={queue}&key={key}",
)
"""One of each kind of question, for whoever wants to time them."""

_ITEMS_A_PAGE, _FLOWS_A_PAGE, _MOST_HOSTS = 50, 10, 200
_SECONDS_A_PAGE = 0.08
_PREVIEW_LENGTH, _DETAIL_LENGTH = 200, 2**16


def _item(item: StoredItem, length: int = _PREVIEW_LENGTH) -> dict[str, Any]:
    """The payload goes as text, since JavaScript would round its large integers."""
    fields = item_to_json(item)
    text = json.dumps(fields["payload"], ensure_ascii=False, indent=2 if length == _DETAIL_LENGTH else None)
    return fields | {"payload": text[:length] + "…" * (len(text) > length)}


def _row(stats: Stats) -> dict[str, Any]:
    return {name: value for name, value in vars(stats).items() if name not in ("wait_times", "run_times", "children")}


class Api:
    def __init__(self, anywhere: AsyncQueue, survey: Survey, allow_changes: bool, secret: bytes) -> None:
        self._anywhere, self._survey, self._allow_changes, self._secret = anywhere, survey, allow_changes, secret

    def routes(self) -> list[Route]:
        endpoints = (self.queues, self.queue, self.items, self.search, self.item)
        return [Route(f"/api/{endpoint.__name__}", endpoint) for endpoint in endpoints]

    def _queue(self, request: Request) -> AsyncQueue:
        return self._anywhere.at(request.query_params.get("queue", ""))

    async def queues(self, _: Request) -> Response:
        stats, is_complete = await self._survey.read()
        rows = [_row(each) | {"history": self._survey.history(each.queue, 4)} for each in stats]
        return JSONResponse({"queues": rows, "is_complete": is_complete, "allow_changes": self._allow_changes})

    async def queue(self, request: Request) -> Response:
        queue, page = self._queue(request), request.query_params.get("flows_page", "0")
        if not (page.isdecimal() and len(page) < 9):
            raise InvalidInput("flows_page must be a whole number.")
        stats = await queue.stats(flows=_FLOWS_A_PAGE, flows_offset=int(page) * _FLOWS_A_PAGE)
        hosts = await queue.hosts()
        more = {
            "history": self._survey.history(queue.path),
            "histogram_bounds": HISTOGRAM_BOUNDS,
            "flows_a_page": _FLOWS_A_PAGE,
            "host_count": len(hosts),
            "hosts": [asdict(host) for host in hosts[:_MOST_HOSTS]],
        }
        return JSONResponse(asdict(stats) | more)

    def _sealed(self, listing: str, cursor: str) -> str:
        """The scripts trust a cursor, so only one that they made for this listing may reach them."""
        return f"{cursor}.{hmac.digest(self._secret, f'cursor {listing} {cursor}'.encode(), 'sha256').hex()[:32]}"

    async def items(self, request: Request) -> Response:
        """A page ends early, with a cursor, when the items in the wanted state are few and far between."""
        queue, sealed = self._queue(request), request.query_params.get("cursor", "")
        state: Any = request.query_params.get("state") or None
        reading.check_state(state)
        listing, given = f"{queue.path} {state}", sealed.partition(".")[0]
        if sealed and not hmac.compare_digest(sealed.encode(), self._sealed(listing, given).encode()):
            raise InvalidInput("That cursor is not from this listing. Start again from the first page.")
        is_empty = state and not (await reading.summary(queue._address))[state]
        cursor = None if is_empty else bytes.fromhex(given)
        found: list[dict[str, Any]] = []
        deadline = time.monotonic() + _SECONDS_A_PAGE
        while cursor is not None and len(found) < _ITEMS_A_PAGE:
            page, cursor = await reading.items_page(queue._address, state, cursor, _ITEMS_A_PAGE - len(found))
            found += map(_item, page)
            if time.monotonic() > deadline:
                break
        return JSONResponse({"items": found, "cursor": None if cursor is None else self._sealed(listing, cursor.hex())})

    async def search(self, request: Request) -> Response:
        """Looks a key up in a queue and in those below it."""
        queue, key = self._queue(request), request.query_params.get("key", "")
        paths, is_complete = await self._survey.paths_from([queue.path])
        found = [_item(item) for path in paths if (item := await queue.at(path).get(key))]
        return JSONResponse({"items": found, "cursor": None, "is_partial": not is_complete})

    async def item(self, request: Request) -> Response:
        queue, key = self._queue(request), request.query_params.get("key", "")
        item, explanation = await queue.get(key), await queue.explain(key)
        return JSONResponse({"item": item and _item(item, _DETAIL_LENGTH), **asdict(explanation)})

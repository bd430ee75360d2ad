"""Reads request bodies, all of which are small."""

from starlette.requests import Request

_MOST_BYTES = 2**16


async def small_body(request: Request) -> bytes:
    """No bytes if it is too large to be ours."""
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_BYTES:
            return b""
    return body

"""The dashboard and the Prometheus metrics, as an ASGI app. They need the extra named `web`."""

from rq_prio.web.api import API_PATHS
from rq_prio.web.app import create_app

__all__ = ["API_PATHS", "create_app"]

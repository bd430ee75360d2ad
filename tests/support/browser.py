"""A real dashboard process, and headless Chromium to look at it."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

from tests.support.command import Command

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium() -> Iterator[Browser]:
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    assert path, "These tests need chromium on PATH."
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=_QUIET) as browser:
        yield browser


@contextmanager
def dashboard(url: str, *options: str, **variables: str) -> Iterator[str]:
    """Runs `rqprio serve` on a free port, and gives its address."""
    with Command(RQPRIO_URL=url, **variables).start("serve", "--port", 0, *options, stdout=subprocess.DEVNULL) as child:
        try:
            line = child.stderr.readline().decode()
            address = re.search(r"http://\S+", line)
            assert address, line + child.stderr.read().decode()
            yield address[0]
        finally:
            child.terminate()

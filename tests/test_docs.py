"""The examples in the docs run, their links lead somewhere, and the reference leaves out no public name."""

import dataclasses
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from urllib.parse import unquote

import pytest

import rq_prio
from rq_prio.storage import entries, settings

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^ *```(?P<language>\w*)\n(?P<code>.*?)^ *```$", re.MULTILINE | re.DOTALL)


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def program_of(page):
    """The page's Python, each line where it is on the page, so that a traceback points at it."""
    text, program = page.read_text(), ""
    for block in FENCE.finditer(text):
        if block["language"] == "python":
            program += "\n" * (text.count("\n", 0, block.start("code")) - program.count("\n"))
            program += textwrap.dedent(block["code"])
    return program


def prose_of(page):
    return FENCE.sub("", page.read_text())


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page([page for page in PAGES if program_of(page)])
def test_the_examples_run_from_top_to_bottom(page, url, tmp_path):
    (program := tmp_path / f"{page.stem}_page.py").write_text(program_of(page))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"RQPRIO_URL": url, "PATH": path}
    run = subprocess.run(
        [sys.executable, program], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60
    )
    assert run.returncode == 0, run.stderr


@each_page(PAGES)
def test_relative_links_lead_somewhere(page):
    def is_broken(link):
        file, _, anchor = unquote(link).partition("#")
        target = page.parent / file if file else page
        return not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors_of(target))

    links = re.findall(r'(?:\]\(|src="|href=")([^)"\s]+)', re.sub(r"`[^`\n]*`", "", prose_of(page)))
    assert [link for link in links if not re.match(r"\w+:", link) and is_broken(link)] == []


def test_the_reference_has_every_public_name():
    names = {*rq_prio.__all__, *entries.FIELD_NAMES, *settings.QUEUE, *settings.FLOW}
    for kind in (getattr(rq_prio, name) for name in rq_prio.__all__):
        if dataclasses.is_dataclass(kind):
            names.update(field.name for field in dataclasses.fields(kind))
        elif not (isinstance(kind, type) and issubclass(kind, Exception | tuple)):
            names.update(name for name in dir(kind) if not name.startswith("_"))
    quoted = " ".join(re.findall(r"`([^`]+)`", prose_of(ROOT / "docs" / "api.md")))
    assert names - set(re.findall(r"\w+", quoted)) == set()

"""Assembles each script in lua/ with the modules of lua/lib/ that it may require.

Redis runs a script's whole text on every call, so what it imports at its top is all that it always pays for. A
module that is required inside a function runs only if the call gets there.
`python -m rq_prio.storage.scripts FOLDER` writes the scripts out as Redis gets them.
"""

import hashlib
import re
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

_FOLDER = Path(__file__).parent.parent / "lua"
_REQUIRE = re.compile(r"\brequire\('([\w.]+)'\)")

_IMPORT_LINE = re.compile(r"^local [\w, ]+ = (?:require\('[\w.]+'\)(?:, |$))+$", re.MULTILINE)
_ANY_LINE = re.compile(".+")


class Script(NamedTuple):
    source: bytes
    sha: bytes


@cache
def _module(name: str) -> str:
    return (_FOLDER / "lib" / f"{name.replace('.', '/')}.lua").read_text("utf-8")


def _reachable(source: str, lines: re.Pattern[str], found: dict[str, None]) -> dict[str, None]:
    """The modules that such lines lead to, each after those that it needs."""
    for name in _REQUIRE.findall("\n".join(lines.findall(source))):
        if name not in found:
            found[name] = None
            _reachable(_module(name), lines, found)
            found[name] = found.pop(name)
    return found


def _assemble(body: str) -> str:
    shared = [name for name in _reachable(body, _IMPORT_LINE, {}) if name.isidentifier()]

    def linked(source: str) -> str:
        """Without the imports that the script's own locals make needless: each would cost an allocation."""

        def rewrite(line: re.Match[str]) -> str:
            pairs = zip(
                line[0].removeprefix("local ").split(" = ")[0].split(", "), _REQUIRE.findall(line[0]), strict=True
            )
            return " ".join(
                f"local {alias} = require('{name}')" for alias, name in pairs if alias != name or name not in shared
            )

        return _IMPORT_LINE.sub(rewrite, source)

    def run(name: str) -> str:
        return f"(function()\n{linked(_module(name))}end)()"

    on_demand = [name for name in _reachable(body, _ANY_LINE, {}) if name not in shared]
    return "\n".join(
        [
            f"local required, require = {{ {', '.join(f'{name} = false' for name in shared)} }}",
            f"local {', '.join(shared) or '_'}",
            "function require(wanted)",
            "local result = required[wanted]",
            "if result then return result",
            *(f"elseif wanted == '{name}' then result = {run(name)}" for name in on_demand),
            "end",
            "required[wanted] = result",
            "return result",
            "end",
            *(f"{name} = {run(name)}\nrequired.{name} = {name}" for name in shared),
            linked(body),
        ]
    )


@cache
def script(name: str) -> Script:
    source = _assemble((_FOLDER / f"{name}.lua").read_text("utf-8")).encode()
    return Script(source, hashlib.sha1(source, usedforsecurity=False).hexdigest().encode())


if __name__ == "__main__":
    for file in _FOLDER.glob("*.lua"):
        Path(sys.argv[1], file.name).write_bytes(script(file.stem).source)

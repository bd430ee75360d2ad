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


def _imported_by(source: str) -> list[str]:
    return [name for name in _reachable(source, _IMPORT_LINE, {}) if name.isidentifier()]


class _Linker:
    """Makes a local of the script out of each module that it imports, which all modules then share."""

    def __init__(self, body: str) -> None:
        self.shared = _imported_by(body)
        self._started: set[str] = set()

    def _aliases(self, line: re.Match[str]) -> str:
        """An alias for a shared local would only cost an allocation."""
        aliases = line[0].removeprefix("local ").partition(" = ")[0].split(", ")
        pairs = zip(aliases, _REQUIRE.findall(line[0]), strict=True)
        return " ".join(
            f"local {alias} = require('{name}')" for alias, name in pairs if alias != name or name not in self.shared
        )

    def expression(self, name: str) -> str:
        return f"(function()\n{_IMPORT_LINE.sub(self._aliases, _module(name))}end)()"

    def start_modules(self, line: re.Match[str]) -> str:
        """What an import line of the script itself becomes."""
        new = [name for name in _imported_by(line[0]) if name not in self._started]
        self._started.update(new)
        return "".join(f"{name} = {self.expression(name)} required.{name} = {name}\n" for name in new) + self._aliases(
            line
        )


def _assemble(body: str) -> str:
    linker = _Linker(body)
    on_demand = [name for name in _reachable(body, _ANY_LINE, {}) if name not in linker.shared]
    return "\n".join(
        [
            f"local required = {{ {', '.join(f'{name} = false' for name in linker.shared)} }}",
            f"local {', '.join(['require', *linker.shared])}",
            "function require(module_name)",
            "local result = required[module_name]",
            "if result then return result",
            *(f"elseif module_name == '{name}' then result = {linker.expression(name)}" for name in on_demand),
            "end",
            "required[module_name] = result",
            "return result",
            "end",
            _IMPORT_LINE.sub(linker.start_modules, body),
        ]
    )


@cache
def script(name: str) -> Script:
    source = _assemble((_FOLDER / f"{name}.lua").read_text("utf-8")).encode()
    return Script(source, hashlib.sha1(source, usedforsecurity=False).hexdigest().encode())


if __name__ == "__main__":
    for file in _FOLDER.glob("*.lua"):
        Path(sys.argv[1], file.name).write_bytes(script(file.stem).source)

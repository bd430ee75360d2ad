"""Assembles each script in lua/ with the modules of lua/lib/ that it may require.

Redis runs a script's whole text on every call, so a module's body runs only once the call requires it.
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


class Script(NamedTuple):
    source: bytes
    sha: bytes


@cache
def _module(name: str) -> str:
    return (_FOLDER / "lib" / f"{name.replace('.', '/')}.lua").read_text("utf-8")


def _assemble(body: str) -> str:
    names = list(dict.fromkeys(_REQUIRE.findall(body)))
    for name in names:
        names.extend(needed for needed in dict.fromkeys(_REQUIRE.findall(_module(name))) if needed not in names)
    branches = "".join(
        f"elseif wanted == '{name}' then result = (function()\n{_module(name)}end)()\n" for name in names
    )
    return (
        "local required = {}\n"
        "local function require(wanted)\n"
        "local result = required[wanted]\n"
        "if result then return result\n"
        f"{branches}end\n"
        "required[wanted] = result\n"
        "return result\n"
        f"end\n{body}"
    )


@cache
def script(name: str) -> Script:
    source = _assemble((_FOLDER / f"{name}.lua").read_text("utf-8")).encode()
    return Script(source, hashlib.sha1(source, usedforsecurity=False).hexdigest().encode())


if __name__ == "__main__":
    for file in _FOLDER.glob("*.lua"):
        Path(sys.argv[1], file.name).write_bytes(script(file.stem).source)

"""Run luacheck on the scripts as Redis gets them, and find library functions that no script uses."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parent.parent
WARNING = re.compile(r".*?:(?P<line>\d+):\d+: (?P<message>\((?P<code>[EW]\d+)\) .*)")
TOP_LEVEL_FUNCTION = re.compile(r"^local (?:function (\w+)|(\w+) = function)", re.MULTILINE)
# Never used, never set, never read, and changed but never read.
UNUSED_CODES = {"W211", "W221", "W231", "W241"}


def functions_in(source: str) -> set[str]:
    return {declared or assigned for declared, assigned in TOP_LEVEL_FUNCTION.findall(source)}


def luacheck(script: Path) -> list[re.Match[str]]:
    command = ["luacheck", "--config", ROOT / ".luacheckrc", "--formatter", "plain", "--codes", script]
    run = subprocess.run(command, capture_output=True, text=True)
    warnings = list(WARNING.finditer(run.stdout))
    if run.returncode and not warnings:
        sys.exit(f"luacheck failed: {run.stdout}{run.stderr}")
    return warnings


def problems(scripts: list[Path], libraries: list[Path]) -> Iterator[str]:
    """A script may leave a library's top-level locals unused, as long as each function has some user."""
    shared_locals = {
        line for library in libraries for line in library.read_text().splitlines() if line.startswith("local ")
    }
    used: set[str] = set()
    for script in scripts:
        source = script.read_text()
        lines = source.splitlines()
        unused: set[str] = set()
        for warning in luacheck(script):
            line = lines[min(int(warning["line"]), len(lines)) - 1]
            if warning["code"] in UNUSED_CODES and line in shared_locals:
                unused |= functions_in(line)
            else:
                yield f"{script.name}:{warning['line']}: {warning['message']}\n    {line.strip()}"
        used |= functions_in(source) - unused
    for library in libraries:
        for name in sorted(functions_in(library.read_text()) - used):
            yield f"lib/{library.name}: no script uses {name}"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "rq_prio.storage.scripts", folder], check=True)
        scripts = sorted(Path(folder).glob("*.lua"))
        if not scripts:
            sys.exit("No scripts were assembled.")
        if found := list(problems(scripts, sorted((ROOT / "lua" / "lib").rglob("*.lua")))):
            sys.exit("\n".join(found))
    print(f"luacheck: {len(scripts)} scripts are clean")


if __name__ == "__main__":
    main()

"""Run suites in interleaved rounds and print the medians."""

import json
import os
import platform
import signal
import traceback
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path

import click

from bench.contenders import CONTENDERS
from bench.lab import Case, Lab
from bench.processes import ROOT
from bench.report import markdown
from bench.results import Results
from bench.suites import DEFAULT_SUITES, SUITES
from bench.workload import Stopwatch


def versions(lab: Lab) -> str:
    with lab.server() as server:
        found = {"Redis": server.info("server")["redis_version"], "Python": platform.python_version()}
    found |= {each.name: each.version for each in distributions() if each.name.lower() in CONTENDERS}
    for manifest in ROOT.glob("bench/node_modules/bullmq/package.json"):
        found["bullmq"] = json.loads(manifest.read_text())["version"]
    return ", ".join(f"{name} {version}" for name, version in found.items())


def describe(lab: Lab, rounds: int, one_core: bool) -> dict[str, str]:
    return {
        "Machine": f"{platform.system()} {platform.machine()}, cores: {1 if one_core else os.cpu_count()}",
        "Network": f"loopback, {lab.delay_ms:g} ms added to a round trip",
        "Versions": versions(lab),
        "Rounds": f"{rounds}, at a fraction of the named sizes: verdicts mean little" if lab.quick else str(rounds),
    }


def run_case(name: str, case: Case, lab: Lab, results: Results) -> None:
    """A case that fails is reported, and does not cost the rest of a long run."""
    watch = Stopwatch()
    try:
        for cell, value in case(lab):
            results.record(cell, value)
    except Exception as error:
        traceback.print_exc()
        results.failures.append(f"{name}: {error!r}")
    click.echo(f"  {name}: {watch.seconds():.1f} s", err=True)


def parse_peers(_context: click.Context, _option: click.Parameter, text: str | None) -> set[str]:
    names = text.split(",") if text else CONTENDERS
    return {click.Choice(list(CONTENDERS), case_sensitive=False)(name.strip()) for name in names}


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(SUITES))
@click.option("--rounds", type=click.IntRange(min=1), show_default="3, or 1 if quick", help="Rounds to run.")
@click.option("--quick", is_flag=True, help="Tiny sizes, to see that everything runs.")
@click.option("--one-core", is_flag=True, help="Keep servers and clients on one core (Linux).")
@click.option("--delay-ms", type=click.FloatRange(min=0), default=0.0, help="Lengthen every round trip.")
@click.option("--only", metavar="PEER,...", callback=parse_peers, help=f"Any of {', '.join(CONTENDERS)}.")
@click.option("--json", "file", type=click.Path(dir_okay=False, path_type=Path), help="Save every sample.")
def main(
    suites: tuple[str, ...],
    rounds: int | None,
    quick: bool,
    one_core: bool,
    delay_ms: float,
    only: set[str],
    file: Path | None,
) -> None:
    """Benchmark rq-prio: the named suites, or all but `huge`.

    Every case gets a fresh Redis. Rates vary between runs, so only ratios from one run count.
    The exit status is 1 if a case failed to run; a missed target is only reported.

    \b
    Install the peers first:
      pip install -r bench/requirements.txt
      npm install --prefix bench
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers and workers are ended too
    if one_core:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    lab, rounds = Lab(quick, delay_ms), rounds or (1 if quick else 3)
    cases = {
        name: case
        for suite in suites or DEFAULT_SUITES
        for name, case in import_module(f"bench.suites.{suite}").CASES.items()
        if name in only or name not in CONTENDERS
    }
    results = Results(describe(lab, rounds, one_core))
    for number in range(1, rounds + 1):
        click.echo(f"Round {number} of {rounds}", err=True)
        for name, case in cases.items():
            run_case(name, case, lab, results)
            if file:
                results.save(file)
    click.echo(markdown(results))
    raise SystemExit(bool(results.failures))


if __name__ == "__main__":
    main(prog_name="python -m bench")

"""The examples of a tree do what they say."""

import re

from tests.flows.examples import ROOT, run_example
from tests.support.command import Command


def test_three_teams_are_served_within_their_quotas_and_the_capacities_of_the_hosts(url):
    rows = run_example("inference", url)
    assert [rows[team][0] for team in ("chat", "search", "research")] == [80, 60, 4]
    most_gpus = {name: row[2] for name, row in rows.items()}
    assert most_gpus["large"] == most_gpus["research"] == 4
    for name, limit in {"search": 2, "medium": 2, "small-1": 1, "small-2": 1}.items():
        assert 0 < most_gpus[name] <= limit


def test_the_file_in_the_manual_applies(url, make_real_queue):
    [text] = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / "operations.md").read_text(), re.DOTALL)
    Command(RQPRIO_URL=url)("apply", "-", stdin=text)
    vision = make_real_queue("org.vision")
    assert (vision.effective_max()["gpu"], vision.settings()["max_attempts"]) == (6, None)
    assert vision.flow_settings("acme.example")["weight"] == 3

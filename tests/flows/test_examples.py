"""The examples of flows do what they say."""

from xml.etree import ElementTree

from tests.flows.examples import run_example


def test_the_crawler_fetches_each_page_once_leaves_gaps_and_obeys_retry_after(url):
    sites = run_example("polite_crawler", url)
    assert {name: requests for name, (requests, _, _) in sites.items()} == {"quick": 7, "slow": 7, "touchy": 8}
    # The server's clock counts whole milliseconds.
    assert min(shortest_gap for _, shortest_gap, _ in sites.values()) >= 0.099
    assert sites["touchy"][2] >= 1


def test_flows_spare_the_quiet_tenants_the_wait_behind_the_noisy_one(url, tmp_path):
    waits = run_example("noisy_tenant", url, tmp_path / "chart.svg")
    for tenant in ("ada", "grace"):
        without_flows, with_flows = waits[tenant]
        assert with_flows < without_flows / 5
    assert ElementTree.parse(tmp_path / "chart.svg").getroot().tag.endswith("svg")

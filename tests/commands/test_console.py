"""`moorage console` on files, in a real Chromium."""

import json
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from browsers import MARKUP, chromium, console, sticks_out, tab
from builders import as_list, booking, cluster, deployment, policy, shard, tenant
from callers import call
from playwright.sync_api import expect

REGION = "topology.kubernetes.io/region"
FLEET = [cluster("a", 10, labels={REGION: "eu"}), cluster("b", 10, labels={REGION: MARKUP}), policy()]


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found


def write(*objects):
    Path("next").write_text(json.dumps(as_list(objects)))
    Path("next").replace("in.json")


@pytest.fixture
def served(cli, browser):
    def serve(*objects):
        write(*objects)
        address, process = stack.enter_context(console("-f", "in.json", "--now", "2027-03-01T12:00:00Z"))
        page = stack.enter_context(tab(browser, address))
        page.goto(address)
        return page, address, process

    with ExitStack() as stack:
        yield serve


def test_it_follows_the_files_and_says_when_it_has_lost_contact(served):
    page, _, process = served(*FLEET, deployment())
    expect(page.locator("h1")).to_have_text("Everything fits.")
    page.get_by_role("link", name="1 placed").focus()
    write(*FLEET, deployment(), deployment("huge", cpu=50))
    expect(page.locator(".problem")).to_contain_text("1 workload short of room")
    expect(page.get_by_role("link", name="1 placed")).to_be_focused()
    write(*FLEET, deployment(replicas=-1))
    expect(page.get_by_role("alert").last).to_contain_text("in.json")
    write(*FLEET)
    expect(page.locator("h1")).to_have_text("Everything fits.")
    process.kill()
    expect(page.locator("#contact")).to_contain_text("Lost contact")


def test_every_page_has_its_own_address_fits_a_phone_and_keeps_markup_as_text(served):
    picky = deployment("picky", pod={"nodeSelector": {"k": MARKUP}})
    page, address, _ = served(*FLEET, deployment(replicas=4), picky, booking(3), shard("s-1", 10), tenant())
    page.set_viewport_size({"width": 320, "height": 700})
    for path, words in {
        "": MARKUP,
        "clusters/a": "10 cpu, 1Ti memory",
        "clusters/none": 'No cluster is named "none"',
        "workloads?state=short": "Deployment default/picky",
        "workloads/default/Deployment/picky": MARKUP,
        "workloads/default/Deployment/web": "PlacementPolicy default/p (Weighted)",
        "reservations": "3 seats",
        "shards": "/10",
        "what-if?do=drain&cluster=a": "a: 2 → 0, b: 2 → 4",
        "what-if?do=lose&cluster=b": "Without b",
        "what-if?do=scale&workload=Deployment/web&replicas=6": "a: 2 → 3, b: 2 → 3",
        "what-if?do=scale&workload=Deployment/web&replicas=1.5": "must be a whole number",
    }.items():
        page.goto(address + path)
        expect(page.locator("main")).to_contain_text(words)
        assert (sticks_out(page), page.locator("img").count(), page.locator("script").count()) == (False, 0, 1), path


def test_the_keyboard_finds_one_of_many_workloads(served):
    page, address, _ = served(*FLEET, *(deployment(f"w{number}x", cpu="1m") for number in range(150)))
    page.goto(f"{address}workloads")
    expect(page.locator("tbody tr")).to_have_count(100)
    page.keyboard.press("/")
    page.keyboard.type("w149x\n")
    page.get_by_role("link", name="w149x").press("Enter")
    expect(page.locator("h1")).to_contain_text("Deployment default/w149x")


def test_it_is_closed_to_whoever_lacks_the_address_and_to_forms_of_other_sites(cli):
    write(*FLEET)
    with console("-f", "in.json") as (address, _):
        port, path = urlsplit(address).port, urlsplit(address).path
        assert [call(port, "GET", tried).status for tried in (path, "/", "/workloads", path[:-2])] == [200, *[404] * 3]
        for headers in ({}, {"Origin": "http://example.com"}, {"Sec-Fetch-Site": "same-site"}):
            assert call(port, "POST", f"{path}rollouts/default/web", "action=pause", headers=headers).status == 403

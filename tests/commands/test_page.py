"""The HTML page, in a real Chromium."""

import pytest
from browsers import MARKUP, chromium, tab
from builders import (
    booking,
    cluster,
    config_map,
    deployment,
    group,
    on,
    policy,
    record,
    shard,
    tenant,
    using,
)
from playwright.sync_api import expect

FLEET = [cluster("a", 10), cluster("b", 10), policy(), deployment(replicas=4), deployment("huge", cpu=50)]


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found


@pytest.fixture
def opened(cli, browser):
    path = cli.path / "page.html"

    def open_page(command, objects, *args):
        path.write_text(cli.on(command, objects, *args, "-o", "html").out, "utf-8")
        page.goto(path.as_uri())
        return page

    with tab(browser, path.as_uri()) as page:
        yield open_page


def test_the_map_shows_planned_reserved_and_free_room(opened):
    page = opened("plan", [*FLEET, booking(3, targets={"names": ["a"]}), shard("s-1", 10, used=4), tenant(replicas=2)])
    expect(page.locator("article").first).to_contain_text("2 planned, 3 reserved, 5 free")
    expect(page.locator("article", has_text="s-1")).to_contain_text("4 used, 2 planned, 4 free")
    bar = page.locator(".bar").first
    assert bar.locator(".reserved").bounding_box()["width"] / bar.bounding_box()["width"] == pytest.approx(
        0.3, abs=0.01
    )
    expect(page.locator(".calendar p")).to_contain_text("3 seats")


def test_the_keyboard_searches_and_opens_an_explanation(opened):
    page = opened("plan", FLEET)
    page.keyboard.press("/")
    page.keyboard.type("HUGE short")
    expect(page.locator(".item:visible")).to_have_count(1)
    page.locator("summary:visible").press("Enter")
    expect(page.locator(".why:visible")).to_contain_text("insufficient cpu (needs 50, best node has 8)")
    page.get_by_label("Search").fill("")
    expect(page.locator("details:visible")).to_have_count(2)


def test_it_follows_the_colour_scheme(opened):
    page = opened("plan", FLEET)
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 22, 29)")


def test_markup_stays_text(opened):
    tainted = cluster("b", taints=[{"key": "k", "value": MARKUP, "effect": "NoSchedule"}])
    objects = [cluster("a", labels={"site": MARKUP}), tainted, on("a"), deployment()]
    objects.append(deployment("picky", pod={"nodeSelector": {"k": MARKUP}}))
    for command, *more in (["plan"], ["drill", "--lose", "site"]):
        page = opened(command, objects, *more)
        assert MARKUP in page.locator("main").text_content()
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)


def test_a_search_finds_one_of_ten_thousand(opened):
    shards = [shard(f"s-{number}", 10_000) for number in range(6)]
    page = opened("plan", [*shards, policy("Scored"), *(tenant(f"t{number}x") for number in range(10_000))])
    page.get_by_label("Search").fill("t9876x")
    expect(page.locator("#found")).to_have_text("1 of 10006")
    expect(page.get_by_text("Tenant default/t9876x", exact=True)).to_be_visible()


@pytest.mark.parametrize("width", [320, 375, 700, 900, 1400])
def test_cards_are_readable_and_nothing_sticks_out_at_any_width(opened, width):
    page = opened("plan", [*FLEET, booking(3), deployment("a-very-long-name-" * 3 + "x")])
    page.set_viewport_size({"width": width, "height": 700})
    page.locator("summary").first.click()
    assert min(card.bounding_box()["width"] for card in page.locator("article").all()) > 280
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_links_take_the_keyboard_to_the_sections_that_have_matches(opened):
    page = opened("plan", FLEET)
    expect(page.locator("nav").get_by_role("link")).to_have_text(["Clusters", "Workloads"])
    for key in ("Tab", "Tab", "Enter", "Tab"):
        page.keyboard.press(key)
    expect(page.locator("summary").first).to_be_focused()
    page.get_by_label("Search").fill("huge")
    expect(page.locator("nav").get_by_role("link")).to_have_text(["Workloads"])


def test_a_search_finds_a_target_that_a_row_has_no_space_for(opened):
    fleet = [cluster(f"c{number}x") for number in range(20)]
    wide, narrow = deployment(replicas=20, pod=using("conf")), deployment("narrow")
    page = opened("plan", [*fleet, policy(), config_map(), wide, narrow, record(narrow, {"c0x": 1})])
    page.get_by_label("Search").fill("c19x")
    expect(page.locator("summary:visible b")).to_have_text(["Deployment default/web", "ConfigMap default/conf"])
    page.locator("summary:visible").first.click()
    expect(page.locator(".uncut:visible")).to_contain_text("c19x: 1")


def test_the_map_says_what_a_drain_releases(opened):
    web = deployment(replicas=4)
    page = opened("plan", [*FLEET[:3], web, record(web, {"a": 4})], "--drain", "a")
    expect(page.locator("article").first).to_contain_text("10 free (4 released)")


def test_a_large_page_has_verdicts_for_what_is_short_or_moves_and_the_policy_for_the_rest(opened):
    shards = [shard(f"s-{number}", 10) for number in range(100)]
    tenants = [tenant(f"t{number}x") for number in range(501)]
    records = [record(tenants[0], {"s-7": 1}), record(tenants[1], {"s-1": 1})]
    page = opened("plan", [*shards, policy("Scored"), *tenants, *records, deployment()], "--drain", "s-7")

    def told(name):
        return page.locator("details", has_text=f"default/{name}").locator(".why")

    expect(told("t0x")).to_contain_text("it is drained")
    expect(told("t1x")).to_contain_text("99 of 100 shards; drained: s-7")
    expect(told("web")).to_contain_text("(Scored")


def test_each_count_of_the_headline_leads_to_exactly_its_rows(opened):
    same, grown = deployment("same"), deployment("grown", replicas=2)
    preview = deployment("preview", cpu=50, annotations={"moorage.dev/dry-run": "true"})
    placed = [same, record(same, {"a": 1}), grown, record(grown, {"a": 1})]
    page = opened("plan", [*FLEET, *placed, preview, booking(2, "seats", cpu=50)])
    for words, names in {
        "1 to change": ["grown"],
        "1 unchanged": ["same"],
        "3 short of room": ["seats", "huge", "preview"],
        "1 only previewed": ["preview"],
    }.items():
        page.get_by_role("link", name=words).click()
        expect(page.locator(".item:visible")).to_have_count(len(names))
        expect(page.locator(".item:visible")).to_contain_text([f"default/{name}" for name in names])
    page.get_by_label("Search").fill("changed")
    expect(page.locator("summary:visible b")).to_have_text(["Deployment default/grown"])


def test_a_booking_reads_as_seats_nodes_and_cost_at_local_times(opened):
    window = {"start": "2027-03-02T09:00:00", "timeZone": "Asia/Tokyo", "duration": "8h"}
    priced = cluster("a", groups=[group(4, 0, maxNodes=9, hourlyCost=2)])
    page = opened("plan", [priced, booking(8, "r", window, leadTime="1h")])
    said = ["8 held", "2, of which 2 are new", "4.00 an hour", "Tue 2 Mar 2027, 09:00 to 17:00 (Asia/Tokyo)"]
    assert [words for words in said if words not in page.locator("#Reservations article").inner_text()] == []
    expect(page.locator(".made")).to_have_text("Made for Mon 1 Mar 2027, 12:00:00 UTC, from in.json.")


def test_a_drills_page_has_the_worst_loss_first(opened):
    objects = [cluster("a", 2), cluster("b", 4), cluster("c", 8), policy("Capacity"), deployment(replicas=11)]
    page = opened("drill", objects, "--lose", "cluster")
    expect(page.locator("article h3")).to_contain_text(["1. Without c", "2. Without b", "3. Without a"])


def test_a_drills_page_lists_and_finds_more_than_its_table(opened):
    fleet = [cluster("a"), cluster("b"), on("a"), *(deployment(f"w{number}x") for number in range(30))]
    page = opened("drill", fleet, "--lose", "cluster")
    page.get_by_label("Search").fill("w29x")
    page.get_by_text("The rest").click()
    assert page.locator("article:visible").inner_text().count("1 homeless") == 30

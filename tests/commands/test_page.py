"""The HTML page, in a real Chromium."""

import os
import shutil

import pytest
from builders import booking, cluster, deployment, on, policy, shard, tenant
from playwright.sync_api import expect, sync_playwright

MARKUP = '<img src=x onerror=alert(1)>"</pre></script><script>alert(2)</script>'
FLEET = [cluster("a", 10), cluster("b", 10), policy(), deployment(replicas=4), deployment("huge", cpu=50)]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(cli, browser):
    context, surprises = browser.new_context(), []

    def open_page(command, objects, *args):
        (cli.path / "page.html").write_text(cli.on(command, objects, *args, "-o", "html").out, "utf-8")
        page = context.new_page()
        page.on("request", lambda request: request.url.endswith("/page.html") or surprises.append(request.url))
        for event in ("console", "dialog", "pageerror"):
            page.on(event, lambda found: surprises.append(str(found)))
        page.goto((cli.path / "page.html").as_uri())
        return page

    yield open_page
    context.close()
    assert surprises == []


def test_the_map_shows_planned_reserved_and_free_room(opened):
    page = opened("plan", [*FLEET, booking(3, targets={"names": ["a"]}), shard("s-1", 10, used=4), tenant(replicas=2)])
    expect(page.locator("article").first).to_contain_text("2 planned, 3 reserved, 5 free")
    expect(page.locator("article", has_text="s-1")).to_contain_text("4 used, 2 planned, 4 free")
    bar = page.locator(".bar").first
    assert bar.locator(".reserved").bounding_box()["width"] / bar.bounding_box()["width"] == pytest.approx(
        0.3, abs=0.01
    )
    expect(page.locator(".timeline i")).to_be_visible()


def test_the_keyboard_searches_and_opens_an_explanation(opened):
    page = opened("plan", FLEET)
    page.keyboard.press("/")
    page.keyboard.type("HUGE short")
    expect(page.locator(".item:visible")).to_have_count(1)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("pre:visible")).to_contain_text("insufficient cpu (needs 50, best node has 8)")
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
    for page in (opened("plan", objects), opened("drill", objects, "--lose", "site")):
        assert MARKUP in page.locator("main").text_content()
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)


def test_a_search_finds_one_of_ten_thousand(opened):
    shards = [shard(f"s-{number}", 10_000) for number in range(6)]
    page = opened("plan", [*shards, policy("Scored"), *(tenant(f"t{number}x") for number in range(10_000))])
    page.get_by_label("Search").fill("t9876x")
    expect(page.locator("#found")).to_have_text("1 of 10006")
    expect(page.get_by_text("Tenant default/t9876x", exact=True)).to_be_visible()

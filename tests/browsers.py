"""A real Chromium, which reports whatever a page should not do."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

MARKUP = '<img src=x onerror=alert(1)>"</pre></script><script>alert(2)</script>'
expect.set_options(timeout=60_000)


@contextmanager
def chromium():
    """While it is open, this thread runs an event loop, so a command that needs one must be a process."""
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def tab(browser, prefix):
    """It must load nothing from outside `prefix`, and have no error, dialog or breach of its content policy."""
    context, surprises = browser.new_context(), []
    page = context.new_page()
    page.on("request", lambda request: request.url.startswith(prefix) or surprises.append(request.url))
    page.on("console", lambda told: told.text.startswith("Failed to load") or surprises.append(told.text))
    for event in ("dialog", "pageerror"):
        page.on(event, lambda found: surprises.append(str(found)))
    try:
        yield page
    finally:
        context.close()
    assert surprises == [], surprises


@contextmanager
def console(*args):
    """The address and the process of `moorage console`."""
    words = [sys.executable, "-m", "moorage", "console", *map(str, args)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.fullmatch(r"http://127\.0\.0\.1:\S+/", process.stdout.readline().strip())[0], process
        finally:
            process.kill()


def sticks_out(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")

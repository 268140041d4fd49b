"""How quick the HTML page and the console are in `chromium`, with 10,000 workloads on 100 clusters."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from figures import report
from fleets import cluster, policies, workloads
from playwright.sync_api import Page, expect, sync_playwright

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from browsers import console

# A timer set in an animation frame fires once that frame is laid out and painted.
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
KEYSTROKE = f"""async text => {{
  const search = document.getElementById("search"), start = performance.now();
  search.value = text;
  search.dispatchEvent(new Event("input"));
  return await {PAINTED} - start;
}}"""


def write_page(folder: Path, name: str, clusters: int, count: int) -> Path:
    objects = [cluster(number, 150) for number in range(clusters)] + workloads(count, 12)
    objects += policies(name)
    source, page = folder / "fleet.json", folder / f"{name}.html"
    source.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    with page.open("wb") as out:
        subprocess.run([sys.executable, "-m", "moorage", "plan", "-f", source, "-o", "html"], stdout=out, check=True)
    return page


def keystrokes(page: Page, query: str) -> list[float]:
    """Milliseconds for each letter of the query, typed and then deleted."""
    lengths = [*range(1, len(query) + 1), *reversed(range(len(query)))]
    return [page.evaluate(KEYSTROKE, query[:length]) for length in lengths]


def console_loads(page: Page, source: Path) -> str:
    with console("-f", source) as (address, _):
        page.goto(address)
        expect(page.locator("#total")).to_be_visible()
        times = []
        for path in ("", "workloads", "workloads?q=w-987", "clusters/c-42", "reservations", "what-if"):
            page.goto(address + path)
            times.append(page.evaluate(PAINTED))
    return f"a page loads in {statistics.median(times):.0f} ms, at worst {max(times):.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=100)
    parser.add_argument("--workloads", type=int, default=10_000)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name in ("Single", "Weighted"):
            path = write_page(Path(folder), name, args.clusters, args.workloads)
            page = browser.new_page()
            page.goto(path.as_uri())
            loaded = page.evaluate(PAINTED)
            times = [took for query in ("w-987", "c-42: new") for took in keystrokes(page, query)]
            page.close()
            typed = f"a key {statistics.median(times):.0f} ms, at worst {max(times):.0f}"
            result = f"{path.stat().st_size / 1e6:.1f} MB; loads in {loaded / 1000:.1f} s; {typed}"
            report(f"The page of {args.workloads:,} workloads in Chromium, {name}", result)
        report("The console on the same files", console_loads(browser.new_page(), Path(folder, "fleet.json")))


if __name__ == "__main__":
    main()

"""The controller on the sandbox: how soon a workload arrives, and what a restart with many of them costs."""

import argparse
import os
import queue
import sys
import tempfile
import time
from pathlib import Path

import psutil
from figures import percentiles, report
from playwright.sync_api import expect

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from browsers import chromium, console
from builders import cluster, deployment, policy, thing
from clusters import Api, eventually, run
from hubs import Running

import moorage
from moorage.cli import app
from moorage.kube.transport import Request
from moorage.sandbox.layout import Settings
from moorage.sandbox.lifecycle import Sandbox

CLUSTERS = [cluster(name, 64, 10) for name in "ab"]


def latency(hub: Api, members: list[Api], count: int, prefix: str) -> str:
    arrivals, seconds = queue.Queue(), []
    watches = [
        member.watching("Deployment", lambda found: arrivals.put((time.monotonic(), found[-1:]))) for member in members
    ]
    with watches[0], watches[1]:
        for number in range(count):
            name, start = f"{prefix}-{number}", time.monotonic()
            hub.create(deployment(name, cpu="10m"))
            while (arrival := arrivals.get(timeout=60))[1] == [] or arrival[1][0]["metadata"]["name"] != name:
                pass
            seconds.append(arrival[0] - start)
            eventually(
                lambda n=name: (hub.get("Placement", f"{n}-deployment") or {}).get("status", {}).get("ready") == "1/1"
            )
    return percentiles(seconds)


def console_delay(hub: Api, count: int) -> str:
    """From a Deployment's creation on the hub until an open page of the console lists it."""
    seconds = []
    with chromium() as browser, console() as (address, _):
        page = browser.new_page()
        page.goto(f"{address}workloads?q=shown")
        expect(page.locator(".chips")).to_be_visible()
        for number in range(count):
            start = time.monotonic()
            hub.create(deployment(f"shown-{number}", 0))
            page.wait_for_selector(f"text=shown-{number}")
            seconds.append(time.monotonic() - start)
    return percentiles(seconds)


def writes(apis: list[Api]) -> int:
    """By the API servers' own count."""
    pages = (run(api.client.transport.send(Request("GET", "/metrics", accept="*/*"))).decode() for api in apis)
    return sum(
        int(float(line.split()[-1]))
        for page in pages
        for line in page.splitlines()
        if line.startswith("apiserver_request_total")
        and any(f'verb="{v}"' in line for v in ("APPLY", "PATCH", "PUT", "POST", "DELETE"))
        if 'group="moorage.dev"' in line or 'verb="APPLY"' in line
    )


def is_at_rest(process: psutil.Process) -> bool:
    return process.cpu_percent(interval=1) < 3


def measure(sandbox: Sandbox, many: int) -> None:
    os.environ["KUBECONFIG"] = str(sandbox.kubeconfig)
    app(["install"], standalone_mode=False)
    hub, *members = (Api(sandbox.kubeconfig, name, "bench") for name in ("hub", "a", "b"))
    hub.create(thing("Namespace", "bench", api="v1", labels={"moorage.dev/fleet": "true"}))
    hub.create(*CLUSTERS, thing("Grant", "bench", {"namespaces": ["bench"]}), policy("Single"), deployment("first"))
    controller = Running("controller", "controller")
    try:
        eventually(lambda: any(member.ready() for member in members))
        report("From the hub to a member, 200 times", latency(hub, members, 200, "quick"))
        for first in range(0, many, 100):  # Without pods, which two cores cannot start in such numbers.
            hub.create(*(deployment(f"many-{number}", 0) for number in range(first, first + 100)))
        process = psutil.Process(controller.process.pid)
        eventually(
            lambda: controller.metric("writes_total") > many + 200 and all(is_at_rest(process) for _ in range(8)), 1800
        )
        report(f"The same beside {many:,} more, 100 times", latency(hub, members, 100, "later"))
        report("From the hub to the console, 20 times", console_delay(hub, 20))
        eventually(lambda: all(is_at_rest(process) for _ in range(8)), 300)
        controller.process.terminate()
        controller.process.wait()
        before, start = writes([hub, *members]), time.monotonic()
        controller = Running("controller", "controller")
        process = psutil.Process(controller.process.pid)
        eventually(lambda: controller.metric("plan_seconds_count") and is_at_rest(process), 300)
        seconds = time.monotonic() - start
        eventually(lambda: controller.metric("plan_seconds_count") > 2, 600)
        peak = next(
            line.split()[1] for line in Path(f"/proc/{process.pid}/status").read_text().splitlines() if "VmHWM" in line
        )
        made = writes([hub, *members]) - before
        report("A restart with those", f"at rest after {seconds:.0f} s; {int(peak) / 1e3:.0f} MB, {made} writes")
    finally:
        controller.end()
        for api in (hub, *members):
            api.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deployments", type=int, default=5000)
    many = parser.parse_args().deployments
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sandbox = Sandbox.up(Path("sandbox"), moorage.load(*CLUSTERS).targets, Settings())
        try:
            measure(sandbox, many)
        finally:
            sandbox.down()


if __name__ == "__main__":
    main()

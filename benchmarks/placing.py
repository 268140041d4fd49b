"""POST /v1/place on the sandbox, at a steady rate. Each request is timed from when it was due."""

import argparse
import asyncio
import os
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from urllib.request import urlopen

import aiohttp
import psutil
from figures import percentiles, report

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from builders import policy, shard, tenant, thing
from callers import account, call
from clusters import Api, eventually
from hubs import Running

from moorage.cli import app
from moorage.sandbox.layout import Settings
from moorage.sandbox.lifecycle import Sandbox


async def press(port: int, token: str, rate: int, seconds: int) -> list[tuple[int, float]]:
    async def ask(number: int, due: float) -> tuple[int, float]:
        async with session.post("/v1/place", json=tenant(f"t-{number}", namespace="bench")) as answer:
            await answer.read()
            return answer.status, time.monotonic() - due

    headers, asked, start = {"Authorization": f"Bearer {token}"}, [], time.monotonic()
    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", headers=headers) as session:
        for number in range(rate * seconds):
            due = start + number / rate
            await asyncio.sleep(due - time.monotonic())
            asked.append(asyncio.create_task(ask(number, due)))
        return await asyncio.gather(*asked)


def full_plans(port: int) -> int:
    with urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
        return int(re.findall(r'_count\{\w+="whole"\} (\d+)', answer.read().decode())[0])


def measure(sandbox: Sandbox, rate: int, seconds: int) -> None:
    os.environ["KUBECONFIG"] = str(sandbox.kubeconfig)
    app(["install"], standalone_mode=False)
    hub = Api(sandbox.kubeconfig, "hub", "bench")
    hub.create(thing("Namespace", "bench", api="v1", labels={"moorage.dev/fleet": "true"}))
    shards = [shard(f"s-{number}", rate * seconds) for number in range(20)]
    hub.create(*shards, thing("Grant", "bench", {"namespaces": ["bench"]}), policy("Scored"))
    token, trial = account(hub, "caller", {"tenants": ["create"]}), tenant(namespace="bench")
    controller = Running("controller", "controller")
    try:
        eventually(lambda: call(controller.port, "POST", "/v1/place?dryRun=true", trial, token).status == 200)
        process = psutil.Process(controller.process.pid)
        eventually(lambda: process.cpu_percent(interval=1) < 3)
        before = full_plans(controller.port)
        answers = asyncio.run(press(controller.port, token, rate, seconds))
        held = Counter(body["spec"]["targets"][0]["name"] for body in hub.list("Placement")).values()
        assert max(held) - min(held) <= 1
        failed = sum(status >= 300 for status, _ in answers)
        plans = full_plans(controller.port) - before
        result = f"{percentiles([took for _, took in answers])}; {failed} failed; {plans} full plans"
        report(f"`POST /v1/place`, {rate} a second for {seconds} s", result, "p99 50 ms")
    finally:
        controller.end()
        hub.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=200)
    parser.add_argument("--seconds", type=int, default=40, help="a whole plan comes every 30")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sandbox = Sandbox.up(Path("sandbox"), [], Settings())
        try:
            measure(sandbox, asked.rate, asked.seconds)
        finally:
            sandbox.down()


if __name__ == "__main__":
    main()

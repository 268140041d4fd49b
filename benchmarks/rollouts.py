"""Staged rollouts: the delay between waves, the writes of one that waits, and the controller's CPU beside AllAtOnce."""

import argparse
import asyncio
import gc
import logging
import os
import random
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from figures import percentiles, report

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from builders import cluster, policy, thing
from clusters import Api, eventually, is_ready
from hubs import Running
from simulation import server as simulated
from simulation import world as worlds
from simulation.rollouts import IMAGE, app, on_fleet, staged

import moorage
from moorage.cli import app as command
from moorage.hub.controller import Controller
from moorage.hub.settings import Settings
from moorage.kube.client import Client
from moorage.kube.tasks import stop
from moorage.model.core.objects import dig, with_value
from moorage.sandbox import layout
from moorage.sandbox.lifecycle import Sandbox

START_SECONDS = 2


def between_waves(changes: int) -> None:
    clusters = [cluster("a", 8), cluster("b", 8)]
    sandbox = Sandbox.up(Path("sandbox"), moorage.load(*clusters).targets, layout.Settings())
    os.environ["KUBECONFIG"] = str(sandbox.kubeconfig)
    hub, first, second = (Api(sandbox.kubeconfig, name, "shop") for name in ("hub", "a", "b"))
    ready, written = {}, {}

    def note_pods(pods: list) -> None:
        images = [dig(pod, "/spec/containers/0/image") for pod in pods if is_ready(pod)]
        for image in (image for image in images if images.count(image) == 2):
            ready.setdefault(image, time.monotonic())

    def note_copies(copies: list) -> None:
        for copy in copies:
            written.setdefault(dig(copy, IMAGE), time.monotonic())

    command(["install"], standalone_mode=False)
    controller = Running("controller", "controller")
    try:
        hub.create(thing("Namespace", "shop", api="v1", labels={"moorage.dev/fleet": "true"}))
        hub.create(*clusters, thing("Grant", "shop", {"namespaces": ["shop"]}), policy("Duplicate"), app("0"))
        with first.watching("Pod", note_pods), second.watching("Deployment", note_copies):
            for number in range(changes + 1):
                hub.patch("Deployment", "web", app(str(number)))
                eventually(lambda n=number: f"app:{n}" in written)
                eventually(lambda: dig(hub.get("Placement", "web-deployment"), "/status/conditions/1/status") == "True")
        delays = [written[f"app:{number}"] - ready[f"app:{number}"] for number in range(1, changes + 1)]
        report(f"From a wave's last ready pod to the next wave's write, {changes} times", percentiles(delays), "1 s")
    finally:
        controller.end()
        for api in (hub, first, second):
            api.close()
        sandbox.down()


@on_fleet()
async def while_waiting(fleet) -> None:
    await fleet.declare(staged({"name": "canary", "names": ["a"]}, {"name": "prod", "approval": True}), app("1"))
    await fleet.declare(app("2"))
    fleet.writes.clear()
    await fleet.wait(3600)
    report("A rollout that waits an hour for its approval, in virtual time", f"{len(fleet.writes)} writes", "none")


class Servers:
    """They share this process, so their CPU is counted apart."""

    def __init__(self) -> None:
        self.seconds, self.last_write = 0.0, 0.0

    def timed(self, work, *arguments):
        started = time.thread_time()
        try:
            return work(*arguments)
        finally:
            self.seconds += time.thread_time() - started

    async def start_pods(self, server) -> None:
        """A Deployment is ready two seconds after each change. It has no pods, which would cost both sides alike."""

        def become_ready(key: tuple[str, str]) -> None:
            body = server.objects["deployments"][key]
            counts = dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), body["spec"]["replicas"])
            server.store(
                "deployments", body, body | {"status": counts | {"observedGeneration": body["metadata"]["generation"]}}
            )

        def changed(plural: str) -> None:
            _, key, old, new = server.log[plural][-1]
            if plural == "deployments" and dig(old, "/metadata/generation") != new["metadata"]["generation"]:
                asyncio.get_running_loop().call_later(START_SECONDS, self.timed, become_ready, key)

        offered = {"cpu": "10000", "memory": "1Ti", "pods": "10000"}
        server.write("nodes", None, thing("Node", "node", {}, "v1", status={"allocatable": offered}))
        server.changed = changed


class Link:
    def __init__(self, servers: Servers, server) -> None:
        self.servers, self.server = servers, server

    async def send(self, request) -> bytes:
        await asyncio.sleep(0.002)
        if request.method != "GET" and "/leases" not in request.path:
            self.servers.last_write = time.monotonic()
        return self.servers.timed(self.server.handle, request)

    def stream(self, request):
        return self.server.events(request)

    async def close(self) -> None:
        pass


async def one_change(strategy: str, workloads: int, clusters: int) -> tuple[float, float]:
    """The controller's CPU-seconds, and the seconds that it took."""
    gc.set_threshold(200_000, 50, 50)  # As the command does.
    servers, dice = Servers(), random.Random(1)
    worlds.run_pods = servers.start_pods
    simulated.json.dumps = partial(servers.timed, simulated.json.JSONEncoder().encode)
    world = worlds.World(dice, None, members=[f"c-{number}" for number in range(clusters)])
    worlds.set_up(world)
    settings = Settings(
        identity="controller",
        kubeconfig=lambda: world.kubeconfig,
        lease_seconds=120,
        dial=lambda access: Link(servers, world.servers[access.server.server]),
    )

    async def settle(tag: str) -> None:
        def is_done(body) -> bool:
            is_current = dig(body, "/spec/rollout/revisions") and body["spec"]["rollout"]["revisions"][-1][
                "images"
            ] == [tag]
            return (
                is_current
                and dig(body, "/status/conditions/1/status") == "True"
                and str(dig(body, "/status/rollout/revision")) == tag[-1]
            )

        placements = world.hub.objects["placements"]
        while len(placements) < workloads or not servers.timed(lambda: all(map(is_done, placements.values()))):
            await world.pass_time(0.5)

    apps = [app("1", f"w-{number}", dice.randint(1, 50)) for number in range(workloads)]
    world.put(world.hub, staged(divide="Weighted", rollout={"strategy": strategy}), *apps)
    world.spawn(Controller(Client(Link(servers, world.hub)), settings).run())
    try:
        await settle("app:1")
        world.put(world.hub, *(with_value(body, IMAGE, "app:2") for body in apps))
        cpu, started = time.process_time() - servers.seconds, time.monotonic()
        await settle("app:2")
        return time.process_time() - servers.seconds - cpu, time.monotonic() - started
    finally:
        await stop(list(world.tasks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["delay", "idle", "cpu"])
    parser.add_argument("--workloads", type=int, default=1000)
    parser.add_argument("--clusters", type=int, default=100)
    asked = parser.parse_args()
    logging.disable(logging.INFO)
    if asked.only in (None, "delay"):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            between_waves(20)
    if asked.only in (None, "idle"):
        while_waiting()
    if asked.only in (None, "cpu"):
        costs = [asyncio.run(one_change(found, asked.workloads, asked.clusters)) for found in ("AllAtOnce", "Staged")]
        (at_once, _), (in_waves, seconds) = costs
        result = f"{in_waves:.0f} CPU-s in {seconds:.0f} s: {in_waves / at_once:.1f} times AllAtOnce"
        report(f"A staged change to {asked.workloads:,} workloads on {asked.clusters} clusters", result, "2 times")


if __name__ == "__main__":
    main()

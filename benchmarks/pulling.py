"""The controller, as a process of its own, with members that pull: its cost, its speed, and its load on the hub.

The hub and the members are in memory, and the agents are real. `--sandbox` counts the same on a real hub.
"""

import argparse
import asyncio
import gc
import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
import yaml
from figures import MOORAGE, percentiles, report
from pulling_fleet import Direct, new_hub, new_member, pod, serve, start_agent

# isort: split
from builders import config_map, container, deployment, policy, thing, using
from clusters import Api
from hubs import Running

from moorage.fleet.pull.desired import read_desired
from moorage.fleet.pull.names import namespace_of
from moorage.fleet.pull.parts import Parts, Stored
from moorage.install import joining
from moorage.kube.client import Client
from moorage.kube.config import untrusted_access
from moorage.kube.discovery import SECRETS
from moorage.kube.tasks import stop, together
from moorage.kube.transport import Request
from moorage.model.core.objects import dig
from moorage.sandbox.layout import Settings
from moorage.sandbox.lifecycle import Sandbox

NODES, WORKLOADS_EACH, TEAMS = 100, 10, 10
REST_SECONDS = 120
WRITES = ("POST", "PUT", "PATCH", "DELETE")


def write_kubeconfig(path, address):
    config = {"current-context": "c", "clusters": [{"name": "c", "cluster": {"server": address}}]}
    Path(path).write_text(yaml.safe_dump(config | {"contexts": [{"name": "c", "context": {"cluster": "c"}}]}))


def rules():
    names = [f"team-{number}" for number in range(TEAMS)]
    yield from (thing("Namespace", name, api="v1", labels={"moorage.dev/fleet": "true"}) for name in names)
    yield thing("Grant", "teams", {"namespaces": names})
    yield from (policy("Single", namespace=name, select=[{"kind": "Deployment"}]) for name in names)


def workload(name, number, replicas=3):
    team = {"namespace": f"team-{number % TEAMS}"}
    return config_map(name, **team), deployment(name, replicas, pod=using(name), **team)


async def wait_for(condition, seconds=1800):
    async with asyncio.timeout(seconds):
        while not await asyncio.to_thread(condition):
            await asyncio.sleep(0.5)


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def cpu(running):
    return sum(psutil.Process(running.process.pid).cpu_times()[:2])


def requests_in(counts, *verbs):
    return sum(count for key, count in counts.items() if key != "bytes" and (not verbs or key[0] in verbs))


def other_writes(counts):
    return requests_in(counts, *WRITES) - counts["PUT", "leases"]


def rates(counts, seconds):
    return f"{requests_in(counts) / seconds:.1f} requests/s, {requests_in(counts, *WRITES) / seconds:.1f} writes/s"


class Fleet:
    def __init__(self, size):
        self.size, self.hub, self.counts, self.ready, self.awaited = size, new_hub(), Counter(), set(), {}
        self.hub.stored, self.agents, self.controller = self.stored, [], None

    def stored(self, plural, old, new):
        if plural == "placements" and new:
            is_ready = dig(new, "/status/conditions/1/status") == "True"
            (self.ready.add if is_ready else self.ready.discard)(new["metadata"]["name"])
        if plural == "secrets" and self.awaited:
            namespace = new["metadata"]["namespace"]

            def find(name):
                return (body := self.hub.get(plural, namespace, name)) and Stored("", body["data"])

            document = Parts(None, SECRETS, (namespace, "desired"), find=find, note=None, label="").read()
            for order in read_desired(document).orders if document else ():
                if order.ref.kind == "Deployment" and order.ref.name in self.awaited:
                    self.awaited.pop(order.ref.name).set_result(time.monotonic())

    def start_controller(self):
        self.controller = Running("controller", "controller", "--kubeconfig", "hub", "--log-level", "info")

    async def quiet(self, seconds=15):
        """Until nothing but Leases has been written for so long. Gives the time of the last other write."""
        last, since = None, 0
        while last != (now := other_writes(self.counts)) or time.monotonic() - since < seconds:
            last, since = now, since if now == last else time.monotonic()
            await asyncio.sleep(0.2)
        return since

    async def fill(self):
        write_kubeconfig("hub", await serve(Direct(self.hub, self.counts)))
        for number in range(self.size):
            name = f"m{number}"
            self.hub.add(thing("Cluster", name, {"connection": {"pull": True}}))
            self.hub.add(thing("Namespace", namespace_of(name), api="v1"))
            self.agents.append(start_agent(name, Client(Direct(self.hub, self.counts)), new_member(name, NODES)))
        gc.freeze()
        gc.disable()  # A pause in this process would count as the controller's.
        self.start_controller()
        clusters = self.hub.objects["clusters"]
        await wait_for(lambda: all(dig(body, "/status/nodes") for body in list(clusters.values())))
        await self.quiet()
        start, many = time.monotonic(), self.size * WORKLOADS_EACH
        for body in (*rules(), *(body for number in range(many) for body in workload(f"app-{number}", number))):
            self.hub.add(body)
        await wait_for(lambda: len(self.ready) == many)
        self.say(f"{many:,} new workloads, until all are Ready", f"{time.monotonic() - start:.0f} s")
        await self.next_full_plan()
        await self.quiet()

    def say(self, work, result, aim=""):
        report(f"{self.size:,} members: {work}", result, aim)

    async def next_full_plan(self, *, hurried=True):
        def plans():
            return self.controller.metric('plan_seconds_count{scope="whole"}')

        before = await asyncio.to_thread(plans)
        if hurried:
            self.hub.add(config_map("moorage", str(before), namespace="moorage-system"))
        while await asyncio.to_thread(plans) == before:
            await asyncio.sleep(5)

    async def rest(self):
        """Until the end of a full plan, so that it counts."""
        before, used, start = self.counts.copy(), cpu(self.controller), time.monotonic()
        await asyncio.sleep(REST_SECONDS)
        await self.next_full_plan(hurried=False)
        seconds = time.monotonic() - start
        made, share = self.counts - before, (cpu(self.controller) - used) / seconds
        self.say("at rest", f"{share:.1%} of a core, {other_writes(made)} writes but heartbeats", "20%, 0")
        self.say("the hub at rest", f"{rates(made, seconds)}, {made['bytes'] / seconds / 1e3:.0f} kB/s")

    async def change(self, count):
        """One a second, whether or not the last has arrived: new workloads and scaled ones in turn."""

        async def one(number):
            await asyncio.sleep(number)
            name = f"app-{number}" if number % 2 else f"new-{number}"
            arrival = self.awaited[name] = asyncio.Future()
            start = time.monotonic()
            for body in workload(name, number, 4):
                self.hub.add(body)
            return await arrival - start

        before = self.counts.copy()
        seconds = await asyncio.gather(*map(one, range(count)))
        self.say(f"from a change to the desired state, {count} times", percentiles(seconds), "p99 1,000 ms")
        await self.next_full_plan()
        await self.quiet()
        made = self.counts - before
        self.say("the hub, for each change", f"{other_writes(made) / count:.1f} writes")
        self.say("peak memory", f"{peak_megabytes(self.controller.process.pid):,.0f} MB", "1,500 MB")

    async def restart(self):
        self.controller.process.terminate()
        await asyncio.to_thread(self.controller.process.wait)
        before, start = self.counts.copy(), time.monotonic()
        self.start_controller()
        await wait_for(
            lambda: (
                self.controller.metric("plan_seconds_count") and self.controller.metric("cluster_ready") == self.size
            )
        )
        seconds = time.monotonic() - start
        await self.quiet()
        made = self.counts - before
        self.say(
            "a restart",
            f"settled in {seconds:.0f} s, {other_writes(made)} writes, {made['bytes'] / 1e6:.0f} MB read",
            "60 s",
        )


async def in_memory(size, changes):
    fleet = Fleet(size)
    try:
        await fleet.fill()
        await fleet.rest()
        await fleet.change(min(changes, size * WORKLOADS_EACH))
        await fleet.restart()
    finally:
        fleet.controller.end()


async def large_agent(nodes=5000, pods=20_000):
    fleet, member = Fleet(1), new_member("m0", nodes)
    names = [key[1] for key in member.objects["nodes"]]
    for number in range(pods - nodes):
        app, spec = f"app-{number // 10}", {"containers": [container(f"{100 + number // 10 % 300}m")]}
        member.add(pod(f"{app}-{number}", f"ReplicaSet/{app}", names[number % nodes], spec, "default", {"app": app}))
    write_kubeconfig("hub", await serve(Direct(fleet.hub, fleet.counts)))
    write_kubeconfig("member", await serve(Direct(member)))
    fleet.hub.add(thing("Cluster", "m0", {"connection": {"pull": True}}))
    fleet.hub.add(thing("Namespace", namespace_of("m0"), api="v1"))
    fleet.start_controller()
    command = [*MOORAGE, "member", "--cluster", "m0", "--hub-kubeconfig", "hub", "--kubeconfig", "member"]
    agent = await asyncio.create_subprocess_exec(*command, stderr=subprocess.DEVNULL)
    try:
        await wait_for(lambda: dig(fleet.hub.get("clusters", "", "m0"), "/status/nodes") == nodes, 120)
        used = sum(psutil.Process(agent.pid).cpu_times()[:2])
        for number in range(600):
            moved = member.get("pods", "default", f"app-{number // 10}-{number}")
            member.add(moved | {"spec": moved["spec"] | {"nodeName": names[-number]}})
            await asyncio.sleep(0.1)
        share = (sum(psutil.Process(agent.pid).cpu_times()[:2]) - used) / 60
        stored = (body["binaryData"] for key, body in fleet.hub.objects["configmaps"].items() if "report" in key[1])
        size = max(sum(map(len, data.values())) for data in stored) * 3 / 4e3
        result = f"{peak_megabytes(agent.pid):.0f} MB, {share:.0%} of a core; its Snapshot is {size:.0f} kB"
        report(f"An agent for {nodes:,} nodes and {pods:,} pods, ten of which change a second", result, "250 MB")
    finally:
        agent.kill()
        fleet.controller.end()


async def on_sandbox(sandbox, size):
    async def served():
        page = (await admin.transport.send(Request("GET", "/metrics", accept="*/*"))).decode()
        counts = Counter()
        for line in page.splitlines():
            if line.startswith("apiserver_request_total") and (
                found := re.search(r'resource="(\w+)".*verb="(\w+)"', line)
            ):
                counts[found[2].replace("APPLY", "PATCH"), found[1]] += int(float(line.split()[-1]))
        return counts

    async def rate():
        before, used = await served(), sum(sum(p.cpu_times()[:2]) for p in stores)
        await asyncio.sleep(REST_SECONDS)
        return await served() - before, (sum(sum(p.cpu_times()[:2]) for p in stores) - used) / REST_SECONDS

    hub = Api(sandbox.kubeconfig, "hub")
    admin, stores = Client.to(hub.access), sandbox.processes(sandbox.plane("hub"))[:2]
    idle, idle_share = await rate()
    agents, clients = [], [admin]
    for name in (f"m{number}" for number in range(size)):
        invited = await joining.invite(admin, name, "default", joining.server_of(hub.access, None), "")
        clients.append(Client.to(untrusted_access(invited.kubeconfig.encode(), name)))
        agents.append(start_agent(name, clients[-1], new_member(name, NODES)))
    controller = Running("controller", "controller", "--kubeconfig", sandbox.kubeconfig)
    try:
        await wait_for(lambda: controller.metric("cluster_ready") == size)
        for body in (*rules(), *(b for n in range(size * WORKLOADS_EACH) for b in workload(f"app-{n}", n))):
            await asyncio.to_thread(hub.create, body)

        def ready():
            return sum(dig(body, "/status/conditions/1/status") == "True" for body in hub.list("Placement", ""))

        await wait_for(lambda: ready() == size * WORKLOADS_EACH)
        await asyncio.sleep(40)
        made, share = await rate()
        made -= idle
        result = f"{rates(made, REST_SECONDS)}, {other_writes(made)} other writes"
        report(f"{size} members: a real hub at rest, above its idle load", result)
        report(f"{size} members: its API server and etcd", f"{share:.1%} of a core, and {idle_share:.1%} when idle")
    finally:
        controller.end()
        hub.close()
        await stop(agents)
        await together(client.transport.close() for client in clients)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--members", type=int, nargs="*", default=[100, 1000])
    parser.add_argument("--changes", type=int, default=100)
    parser.add_argument("--sandbox", type=int, default=0, metavar="MEMBERS")
    parser.add_argument("--agent", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for size in options.members:
            asyncio.run(in_memory(size, options.changes))
        if options.agent:
            asyncio.run(large_agent())
        if options.sandbox:
            sandbox = Sandbox.up(Path("sandbox"), [], Settings())
            try:
                subprocess.run([*MOORAGE, "install", "--kubeconfig", sandbox.kubeconfig], check=True)
                asyncio.run(on_sandbox(sandbox, options.sandbox))
            finally:
                sandbox.down()


if __name__ == "__main__":
    main()

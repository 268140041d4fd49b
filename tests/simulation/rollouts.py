"""What the tests of rollouts do to a simulated fleet, and what they read from it."""

import itertools
import json
import random
from contextlib import contextmanager

from builders import config_map, container, deployment, policy, thing
from simulation.server import MORE
from simulation.world import SHOP, World, now, run, set_up

from moorage.kube.tasks import stop
from moorage.model.core.objects import dig

IMAGE = "/spec/template/spec/containers/0/image"
RECREATE = {"strategy": {"type": "Recreate"}}
_numbers = itertools.count()


def app(tag, name="web", replicas=2, *, uses=(), secrets=(), cpu=1, **fields):
    sources = [{"configMapRef": {"name": found}} for found in uses] + [{"secretRef": {"name": s}} for s in secrets]
    pod = {"containers": [container(cpu, image=f"app:{tag}", envFrom=sources)]}
    return deployment(name, replicas, pod=pod, **fields, **SHOP)


def conf(value, name="conf", **fields):
    return config_map(name, value, **fields, **SHOP)


def staged(*stages, divide="Duplicate", name="p", rollout=None, **spec):
    rollout = (rollout or {}) | ({"stages": list(stages)} if stages else {})
    return policy(divide, name, rollout=rollout, **spec, **SHOP)


class Fleet:
    """`changes` has each change of an image on a member: its time, the cluster, the workload and the new tag."""

    def __init__(self, seed, members, watching=None):
        self.changes, self.writes, self._watching = [], [], watching
        self.world = World(random.Random(seed), self._watch, MORE, members)
        self.hub, self.members = self.world.hub, self.world.members
        set_up(self.world)

    @contextmanager
    def _watch(self, server, request, is_late):
        plural, namespace, name, _ = server.route(request.path)
        name = name or json.loads(request.body)["metadata"]["name"]
        old = server.get(plural, namespace, name)
        yield
        if plural != "leases":
            self.writes.append((server.name, plural, name))
        new = server.get(plural, namespace, name)
        if plural == "deployments" and new and dig(new, IMAGE) != dig(old, IMAGE):
            self.changes.append((now(), server.name, name, dig(new, IMAGE).partition(":")[2]))
        if self._watching:
            self._watching(server, plural, old, new, is_late)

    async def declare(self, *objects, seconds=30):
        self.world.put(self.hub, *objects)
        await self.world.pass_time(seconds)

    async def wait(self, seconds):
        await self.world.pass_time(seconds)

    def tags(self, name="web"):
        found = ((cluster, server.get("deployments", "shop", name)) for cluster, server in self.members.items())
        return {cluster: dig(body, IMAGE).partition(":")[2] for cluster, body in found if body}

    def on(self, tag, name="web"):
        """The clusters that have it now, as one word."""
        return "".join(cluster for cluster, found in self.tags(name).items() if found == tag)

    def reached(self, tag):
        """The clusters that have ever got it, in order."""
        return "".join(dict.fromkeys(cluster for _, cluster, _, found in self.changes if found == tag))

    def counts(self, name="web"):
        found = ((cluster, server.get("deployments", "shop", name)) for cluster, server in self.members.items())
        return {cluster: body["spec"]["replicas"] for cluster, body in found if body}

    def values(self, name="conf"):
        found = ((cluster, server.get("configmaps", "shop", name)) for cluster, server in self.members.items())
        return {cluster: body["data"]["k"] for cluster, body in found if body}

    def holders(self, plural, name):
        return "".join(cluster for cluster, server in self.members.items() if server.get(plural, "shop", name))

    def placement(self, name="web"):
        return self.hub.get("placements", "shop", f"{name}-deployment")

    def rollout(self, name="web"):
        return dig(self.placement(name), "/status/rollout") or {}

    def condition(self, kind, name="web"):
        return next(found for found in self.placement(name)["status"]["conditions"] if found["type"] == kind)

    def events(self):
        return [event["reason"] for event in self.hub.objects["events"].values()]

    def request(self, action, name="web", **spec):
        spec = {"placement": f"{name}-deployment", "user": "ann", **spec}
        spec.setdefault("rolloutId", dig(self.placement(name), "/spec/rollout/id") or "")
        kind, spec = ("RolloutApproval", spec) if action == "Approve" else ("RolloutRequest", spec | {"action": action})
        return thing(kind, f"r{next(_numbers):06}", spec, **SHOP)

    async def ask(self, action, name="web", seconds=30, **spec):
        await self.declare(self.request(action, name, **spec), seconds=seconds)

    def break_images(self, cluster, *words):
        self.members[cluster].bad_images = set(words)
        self.members[cluster].changed("pods")

    def restart(self):
        self.world.stop()
        self.world.start(1)


def on_fleet(members="abcd"):
    def decorate(test):
        async def story():
            fleet = Fleet(0, members)
            fleet.world.start(1)
            try:
                await test(fleet)
            finally:
                await stop(list(fleet.world.tasks))

        return lambda: run(story())

    return decorate

"""Users who release good and bad revisions through stages, while everything else goes wrong.

What the members are sent is held to the rollout's promises by what they really run, not by the controller's word.
"""

import asyncio
import logging
import random

from builders import DRAINING, thing
from simulation.promises import available
from simulation.rollouts import IMAGE, RECREATE, Fleet, app, conf, staged
from simulation.world import now

from moorage.kube.tasks import stop
from moorage.model.core.objects import dig

MEMBERS = "abcd"
SOAK = 20
STAGES = (
    {"name": "canary", "names": ["d"], "soak": f"{SOAK}s"},
    {"name": "prod", "approval": True, "maxConcurrent": 2},
)


class Releases:
    def __init__(self, seed):
        self.dice, self.fleet = random.Random(seed), Fleet(seed, MEMBERS, self.check)
        self.world, self.has_stages = self.fleet.world, self.dice.random() < 0.5
        self.tag, self.replicas, self.spec = "1", 4, self.dice.choice([None, RECREATE])
        # When each tag was first seen ready, and on which cluster.
        self.ready, self.approved, self.failed = {}, set(), set()
        # Each cluster's tags, as the Placement has ever allowed them. Then the clusters that may rightly be skipped.
        self.allowed, self.excused = set(), set()

    def declare(self):
        self.world.put(self.fleet.hub, conf(self.tag, f"conf-{self.tag}"))
        self.world.put(self.fleet.hub, app(self.tag, replicas=self.replicas, uses=[f"conf-{self.tag}"], spec=self.spec))

    async def watch(self):
        while True:
            await asyncio.sleep(0.2)
            self.note_pods()

    def note_pods(self):
        for name, server in self.fleet.members.items():
            for pod in server.objects["pods"].values():
                if "status" in pod:
                    self.ready.setdefault(pod["spec"]["containers"][0]["image"][4:], {}).setdefault(name, now())

    def check(self, server, plural, old, new, is_late):
        if plural == "placements" and (state := dig(new, "/spec/rollout")):
            self.note_record(state)
        if plural != "deployments" or not new or dig(new, IMAGE) == dig(old, IMAGE):
            return
        tag, name = dig(new, IMAGE)[4:], server.name
        logging.info("%.2f %s gets %s", now() % 10**6, name, tag)
        self.note_pods()
        assert {(name, tag), ("*", tag)} & self.allowed, f"{name} got {tag} before its gate was recorded as open"
        assert server.get("configmaps", "shop", f"conf-{tag}"), f"{tag} came to {name} without its ConfigMap"
        if tag == "1":
            return
        assert is_late or tag not in self.failed, f"{tag} spread to {name} after it had failed"
        others = set(self.fleet.reached(tag)) - {name} - self.excused
        assert not others or self.ready.get(tag), f"{tag} went on from {others} to {name} unproven"
        if self.has_stages and name != "d":
            assert tag in self.approved, f"{name} got {tag} unapproved"
            if "d" not in self.excused:
                assert now() - self.ready[tag]["d"] >= SOAK - 1.5, f"{name} got {tag} before the canary's soak"

    def note_record(self, state):
        tags = {note["digest"]: note["images"][0][4:] for note in state["revisions"]}
        self.allowed |= {("*", tags[state["stable"]]), *((n, tags[d]) for n, d in state.get("clusters", {}).items())}
        assert "bad" not in tags[state["stable"]] or self.excused, "a bad revision became the good one"
        if "failure" in state:
            self.failed.add(tags[state["target"]])
        else:
            self.failed.discard(tags[state["target"]])  # It is tried again only if the hub has shown other inputs.
        logging.info("%.2f record: %s", now() % 10**6, {k: v for k, v in state.items() if k != "revisions"})

    def approve(self):
        state = dig(self.fleet.placement(), "/spec/rollout")
        if state.get("awaiting"):
            self.approved.update(n["images"][0][4:] for n in state["revisions"] if n["digest"] == state["target"])
            self.world.put(self.fleet.hub, self.fleet.request("Approve", stage=state["awaiting"]))

    async def play(self):
        dice, world, hub = self.dice, self.world, self.fleet.hub
        for turn in range(2, 10):
            action = dice.choice(["good", "good", "bad", "bad", "scale", "approve", "approve", "drain"])
            logging.info("%.2f user: %s", now() % 10**6, action)
            if action in ("good", "bad"):
                if dice.random() < 0.5:  # As Argo CD prunes it.
                    world.remove(hub, conf("", f"conf-{self.tag}"))
                self.tag = f"{action}{turn}"
            elif action == "scale":
                self.replicas = dice.randint(4, 9)
            elif action == "approve":
                self.approve()
            elif "drained" not in world.struck:
                world.struck.add("drained")
                self.excused.add(name := dice.choice(MEMBERS))
                world.put(hub, thing("Cluster", name, {"taints": DRAINING}))
            self.declare()
            await world.pass_time(dice.choice([0.1, 3, 15, 60]))

    async def partition(self):
        while True:
            await asyncio.sleep(self.dice.uniform(10, 80))
            self.world.struck.add("partition")
            self.world.partitioned = set(self.dice.sample([*MEMBERS, "hub"], self.dice.choice([1, 1, 2])))
            self.excused |= self.world.partitioned - {"hub"}
            try:
                await asyncio.sleep(self.dice.uniform(3, 80))
            finally:
                self.world.partitioned = set()

    def check_end(self):
        phase, tags = self.fleet.rollout()["phase"], set(self.fleet.tags().values())
        assert len(tags) == 1, f"it ends on {tags}"
        assert "bad" not in min(tags), f"it ends on {tags}"
        assert tags == {self.tag} or phase == "RolledBack", f"it ends {phase} on {tags}, not {self.tag}"
        assert "bad" in self.tag or tags == {self.tag}, f"{self.tag} was rolled back: {self.fleet.rollout()['message']}"
        assert available(self.world, "web") == self.replicas
        held = {name for server in self.fleet.members.values() for _, name in server.objects["configmaps"]}
        assert held == {f"conf-{min(tags)}"}, f"the members hold {held}"


async def live(seed, odds, *, with_partitions):
    story = Releases(seed)
    fleet, world = story.fleet, story.world
    world.start(2)
    spec = {"divide": "Weighted", "select": [{"kind": "Deployment"}], "rollout": {"deadline": "150s"}}
    world.put(fleet.hub, staged(*STAGES if story.has_stages else (), **spec))
    story.declare()
    try:
        await world.until(lambda: fleet.rollout() and fleet.condition("Ready")["status"] == "True")
        world.odds = odds
        world.spawn(story.watch())
        trouble = [world.spawn(story.partition())] if with_partitions else []
        await story.play()
        await stop(trouble)
        world.odds = {}
        for _ in range(30):
            count = len(fleet.writes)
            story.approve()
            await world.pass_time(45)
            if count == len(fleet.writes) and fleet.rollout()["phase"] in ("Complete", "RolledBack"):
                story.check_end()
                return fleet.writes, world.struck
        raise AssertionError(f"it never comes to rest: {fleet.rollout()}, {fleet.writes[-5:]}")
    finally:
        await stop(list(world.tasks))

"""Callers of the placement API, and declared Tenants, who together want more slots than there are."""

import asyncio
from collections import Counter
from contextlib import suppress

from builders import DRAINING, policy, shard, tenant, thing
from simulation.world import SHARDS, SLOTS

import moorage
from moorage.hub.scheduling.placement_service import RefusedError
from moorage.kube.lease import DeposedError

HOME = {"namespace": "tenants"}


class Callers:
    def __init__(self, world, dice):
        self.world, self.hub, self.dice = world, world.hub, dice
        # Those who were told that they have a place, and have not asked to give it up. And the declared ones' sizes.
        self.promised, self.declared = set(), {}

    async def play(self):
        home = thing("Namespace", "tenants", api="v1", labels={"moorage.dev/fleet": "true"})
        grant = thing("Grant", "tenants", {"namespaces": ["tenants"]})
        self.world.put(self.hub, home, grant, policy("Scored", **HOME), *(shard(name, SLOTS) for name in SHARDS))
        await asyncio.gather(self._administer(), *(self._call(f"t{number}") for number in range(2 * SLOTS)))
        self.world.put(self.hub, *(shard(name, SLOTS) for name in SHARDS))

    async def _administer(self):
        for _ in range(12):
            await asyncio.sleep(self.dice.choice([0.1, 1, 4, 12]))
            if self.dice.random() < 0.3:
                taints = self.dice.choice([[], DRAINING])
                self.world.put(self.hub, shard(self.dice.choice(SHARDS), SLOTS, taints=taints))
            else:
                name = self.dice.choice(["d1", "d2"])
                self.declared[name] = self.dice.randint(1, 3)
                self.world.put(self.hub, tenant(name, self.declared[name], **HOME))

    async def _call(self, name):
        (asked,) = moorage.load(tenant(name, **HOME)).workloads.values()
        for _ in range(8):
            await asyncio.sleep(self.dice.choice([0.1, 1, 4, 12]))
            awake = (p.controller for p in self.world.processes if p.awake.is_set() and not p.is_dead)
            leader = next((found for found in awake if found.term and found.elector.is_leader), None)
            with suppress(RefusedError, DeposedError):
                if leader and name in self.promised and self.dice.random() < 0.5:
                    self.promised.remove(name)
                    await leader.term.placement_service.release(asked.ref)
                elif leader:
                    await leader.term.placement_service.place(asked.manifest, dry_run=False)
                    self.promised.add(name)

    def check_end(self):
        held = Counter()
        for (namespace, _), body in self.hub.objects["placements"].items():
            if namespace == "tenants":
                held[body["spec"]["workload"]["name"]] += sum(entry["replicas"] for entry in body["spec"]["targets"])
        assert {name: held[name] for name in self.promised} == dict.fromkeys(self.promised, 1), "a place was lost"
        is_full = held.total() >= SLOTS * len(SHARDS)
        for name, size in self.declared.items():
            assert held[name] == size or (is_full and held[name] < size), f"{name} has {held[name]} of {size}"

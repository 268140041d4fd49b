"""A population of steady size on the hub, whose members come, change and go. No name is used twice."""

import itertools
import random
import time
from typing import NamedTuple

from builders import config_map, container, deployment, on, policy, reservation, secret, service, shard, tenant, thing

from moorage.model.core.units import format_time

FOLLOWERS = ("ConfigMap", "Secret", "Service")
# Of the roles, only "roaming" ever has a reason to leave a target.
KINDS = {"steady": "Deployment", "roaming": "Deployment", "tenant": "Tenant", "reserve": "Reservation"}
_POPULATION = {"steady": 8, "roaming": 4, "tenant": 20, "reserve": 4}


class Wish(NamedTuple):
    role: str
    count: int


class Churn:
    def __init__(self, hub, seed):
        self.hub, self.changes = hub, 0
        # Replaced, never changed, since another thread reads it.
        self.wishes: dict[str, Wish] = {}
        self._random, self._numbers = random.Random(seed), itertools.count()

    def populate(self):
        def of(role):
            return [{"kind": KINDS[role], "labelSelector": {"matchLabels": {"role": role}}}]

        self.hub.create(
            thing("Grant", "soak", {"namespaces": [self.hub.namespace]}),
            *(shard(f"s-{number}") for number in range(3)),
            policy("Weighted", "steady", select=of("steady")),
            policy("Scored", "tenant", select=of("tenant")),
            on("a", divide="Single", name="roaming", select=of("roaming")),
        )
        for role, size in _POPULATION.items():
            for _ in range(size):
                self._add(role)

    def step(self):
        name, draw = self._random.choice(list(self.wishes)), self._random.random()
        role = self.wishes[name].role
        if draw < 0.04:
            self.roam(self._random.choice("ab"))
        elif draw < 0.3 and role != "tenant":
            self._resize(name, Wish(role, self._random.randint(2, 4)))
        else:
            self.remove(name)
            self._add(role)
        self.changes += 1

    def roam(self, to):
        self.hub.patch("PlacementPolicy", "roaming", {"spec": {"targets": {"names": [to]}}})

    def remove(self, name):
        kind = KINDS[self.wishes[name].role]
        self.wishes = {other: wish for other, wish in self.wishes.items() if other != name}
        for each in (kind, *(FOLLOWERS if kind == "Deployment" else ())):
            self.hub.delete(each, name)

    def _resize(self, name, wish):
        field = "count" if wish.role == "reserve" else "replicas"
        self.hub.patch(KINDS[wish.role], name, {"spec": {field: wish.count}})
        self.wishes = self.wishes | {name: wish}

    def _add(self, role):
        # From two replicas on, shrinking never takes a cluster's last one.
        name, count, labels = f"{role}-{next(self._numbers)}", self._random.randint(2, 4), {"role": role}
        if role == "tenant":
            self.hub.create(tenant(name, count, labels=labels))
        elif role == "reserve":
            now = int(time.time())
            booked = {"mode": "Booking", "windows": [{"start": format_time(now), "end": format_time(now + 3600)}]}
            self.hub.create(reservation(count=count, name=name, **self._random.choice([{}, booked])))
        else:
            sources = [{"configMapRef": {"name": name}}, {"secretRef": {"name": name}}]
            self.hub.create(config_map(name), secret(name), service(name, name, {"clusterIP": "None"}))
            self.hub.create(deployment(name, count, pod={"containers": [container(envFrom=sources)]}, labels=labels))
        self.wishes = self.wishes | {name: Wish(role, count)}

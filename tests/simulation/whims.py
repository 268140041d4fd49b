"""Users who drain, hold, and delete all but workloads. Where that ends depends on timing, so no two runs compare."""

import logging
from asyncio import get_running_loop

from builders import CORDONED, DRAINING, config_map, container, deployment, override, policy, reservation, thing
from simulation.promises import SECRET
from simulation.world import MEMBERS

from moorage.model.core.objects import dig

SHOP = {"namespace": "shop"}
NAMES = ("w1", "w2", "w3")
MODES = ("Single", "Duplicate", "Weighted", "Capacity", "Pack", "Scored")
GRANT = thing("Grant", "shop", {"namespaces": ["shop"], "allow": ["Priorities"]})
MOVABLE = {"moorage.dev/movable": "true"}


class Whims:
    def __init__(self, world, promises, dice):
        self.world, self.hub, self.promises, self.dice = world, world.hub, promises, dice
        self.apps, self.policies = {}, {}
        # By what was disturbed, the object that puts it right.
        self.owed = {}

    async def play(self):
        self.world.put(self.hub, GRANT, thing("Secret", "shared", api="v1", data={"k": SECRET}, **SHOP))
        whims = [self.move, self.move, self.scale, self.release, self.annotate, self.annotate, self.taint, self.taint]
        whims += [self.take_away, self.put_right, self.put_right, self.edit, self.lose_record, self.suspend]
        whims += [self.gather, self.reserve]
        for _ in range(14):
            name = self.dice.choice(NAMES)
            whim = self.dice.choice(whims) if name in self.apps else self.create
            whim(name)
            logging.info("%.2f user: %s %s %s", get_running_loop().time(), whim.__name__, name, self.apps[name])
            await self.world.pass_time(self.dice.choice([0.1, 1, 4, 12]))
        self.world.put(self.hub, *self.owed.values())
        for name in self.apps:
            self.declare(name, annotations={})
        await self.world.pass_time(30)
        self.world.remove(self.hub, reservation(**SHOP))
        for name in self.promises.released:
            self.declare(name, annotations={"moorage.dev/release": ",".join(MEMBERS), **MOVABLE})

    def declare(self, name, **changes):
        app = self.apps[name] = self.apps.get(name, {}) | changes
        self.promises.least[name] = min(app["replicas"], self.promises.least.get(name, app["replicas"]))
        names = [{"configMapRef": {"name": f"{name}-{app['release']}"}}, {"secretRef": {"name": "shared"}}]
        pod = {"containers": [container(envFrom=names)]}
        if name in self.promises.released:
            pod["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
            self.promises.released[name] |= set(app["annotations"].get("moorage.dev/release", "").split(","))
        if not app["annotations"].keys() & {"moorage.dev/dry-run", "moorage.dev/reserved"}:
            self.promises.unstarted.discard(name)
        body = deployment(name, app["replicas"], pod=pod, annotations=app["annotations"], **SHOP)
        self.world.put(self.hub, config_map(f"{name}-{app['release']}", **SHOP), body)

    def create(self, name):
        self.move(name)
        key = self.dice.choice([None, None, None, "dry-run", "reserved"])
        annotations = {f"moorage.dev/{key}": "true"} if key else {}
        self.promises.unstarted.add(name)
        if self.dice.random() < 0.25:
            self.promises.released[name] = set()
        self.declare(name, replicas=self.dice.randint(2, 6), release=0, annotations=annotations)

    def move(self, name):
        dice = self.dice
        targets = {"names": dice.sample(MEMBERS, dice.randint(1, 3)), "max": dice.choice([None, None, 1, 2])}
        spec = {"select": [{"kind": "Deployment", "name": name}], "failover": dice.choice([None, {"after": "20s"}])}
        self.policies[name] = policy(dice.choice(MODES), name, targets=targets, **spec, **SHOP)
        self.owed.pop(("PlacementPolicy", name), None)
        self.world.put(self.hub, self.policies[name])

    def scale(self, name):
        self.declare(name, replicas=self.dice.randint(0, 7))

    def release(self, name):
        self.declare(name, release=self.apps[name]["release"] + 1)

    def annotate(self, name):
        key = self.dice.choice(["hold", "dry-run", "reserved", "movable", "movable", None])
        annotations = {f"moorage.dev/{key}": "true"} if key else {}
        if key == "movable" and self.dice.random() < 0.5:
            annotations["moorage.dev/release"] = self.dice.choice(MEMBERS)
        self.declare(name, annotations=annotations)

    def gather(self, name):
        """A policy outranks all others for a while."""
        divide, names = self.dice.choice(["Single", "Duplicate"]), self.dice.sample(MEMBERS, 2)
        spec = {"together": "Policy", "precedence": 1, "targets": {"names": names}, **SHOP}
        self.owed["PlacementPolicy", "all"] = policy(divide, "all", select=[{"name": "nothing"}], **spec)
        self.world.put(self.hub, policy(divide, "all", select=[{"kind": "Deployment"}], **spec))

    def reserve(self, _):
        targets = {"names": self.dice.sample(MEMBERS, self.dice.randint(1, 2))}
        self.world.put(self.hub, reservation(count=self.dice.randint(1, 3), targets=targets, **SHOP))

    def suspend(self, _):
        if self.dice.random() < 0.5:
            body = thing("ConfigMap", "moorage", api="v1", namespace="moorage-system", data={"paused": "true"})
            self.owed["ConfigMap", "moorage"] = body | {"data": {}}
        else:
            body = thing("Namespace", "shop", api="v1")
            self.owed["Namespace", "shop"] = thing("Namespace", "shop", api="v1", labels={"moorage.dev/fleet": "true"})
        self.world.put(self.hub, body)

    def edit(self, name):
        rule = {"targets": {"names": [self.dice.choice(MEMBERS)]}, "labels": {"edited": "yes"}}
        body = override(rule, select=[{"kind": "Deployment", "name": name}], name=name)
        self.world.put(self.hub, body | {"metadata": body["metadata"] | SHOP})

    def taint(self, _):
        name = self.dice.choice(MEMBERS)
        self.owed["Cluster", name] = thing("Cluster", name, {})
        self.world.put(self.hub, thing("Cluster", name, {"taints": self.dice.choice([CORDONED, DRAINING, DRAINING])}))

    def take_away(self, name):
        body = self.dice.choice([self.policies[name], thing("Cluster", self.dice.choice(MEMBERS), {}), GRANT])
        self.owed[body["kind"], body["metadata"]["name"]] = body
        self.world.remove(self.hub, body)

    def lose_record(self, name):
        self.world.remove(self.hub, thing("Placement", f"{name}-deployment", **SHOP))

    def put_right(self, _):
        if self.owed:
            self.world.put(self.hub, self.owed.pop(self.dice.choice(sorted(self.owed))))

    def check_end(self):
        maps = set()
        for name, app in self.apps.items():
            spec, rules = self.hub.get("placements", "shop", f"{name}-deployment")["spec"], self.policies[name]["spec"]
            found = {n: server.get("deployments", "shop", name) for n, server in self.world.members.items()}
            counts = {n: body["spec"]["replicas"] for n, body in found.items() if body}
            assert counts == {t["name"]: t["replicas"] for t in spec["targets"]}, f"{name} is not as recorded"
            assert not {"retiring", "stranded", "unplaced"} & spec.keys(), f"{name} is unfinished"
            names, most = rules["targets"]["names"], rules["targets"]["max"] or len(MEMBERS)
            copies = min(len(names), most) if rules["divide"] == "Duplicate" else 1
            assert sum(counts.values()) == copies * app["replicas"], f"{name} has {counts}"
            assert counts.keys() <= set(names), f"{name} has {counts}"
            assert len(counts) <= most or not app["replicas"], f"{name} has {counts}"
            wanted = f"{name}-{app['release']}"
            for cluster in counts:
                assert dig(found[cluster], "/spec/template/spec/containers/0/envFrom/0/configMapRef/name") == wanted
            maps |= {(cluster, wanted) for cluster in counts}
        for server in self.world.members.values():
            assert {key[0] for key in server.objects["deployments"]} <= {"shop"}, "reserved pods are left"
        held = {(n, key[1]) for n, server in self.world.members.items() for key in server.objects["configmaps"]}
        assert held == maps, f"it lacks {maps - held} and has {held - maps}"

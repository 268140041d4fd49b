"""An administrator who revokes rights, drops API versions, renames clusters, and deletes while no controller runs.

Nothing here is a reason to move a workload, so each deletion or lowered count on a member must have been asked for.
"""

import json
import logging
import random
from asyncio import get_running_loop, sleep
from contextlib import contextmanager

from builders import config_map, container, deployment, hook, hpa, job, of_release, on, policy, service, thing, using
from simulation.server import MORE, WIDGETS
from simulation.world import World

from moorage.kube.tasks import stop
from moorage.model.core.objects import dig

SHOP = {"namespace": "shop"}
RBAC = "rbac.authorization.k8s.io"
CRDS = "apiextensions.k8s.io"
FLEET = {"moorage.dev/fleet": "true"}
SCALED_TO = 4
IMAGE = "/spec/template/spec/containers/0/image"
REVOCABLE = (
    "deployments",
    "cronjobs",
    "jobs",
    "configmaps",
    "secrets",
    "services",
    "horizontalpodautoscalers",
    "rolebindings",
)
# What goes from the members with an object that leaves the hub.
FOLLOWERS = {("cronjobs", "nightly"): [("configmaps", "nightly"), ("secrets", "nightly")]}


def release(image):
    migrate, api = (
        hook(**of_release(), **SHOP),
        deployment("api", pod={"containers": [container()]}, **of_release(), **SHOP),
    )
    for body in (migrate, api):
        body["spec"]["template"]["spec"]["containers"][0]["image"] = image
    return api, migrate


def application():
    subjects = [{"kind": "ServiceAccount", "name": "default"}]
    nightly = job()["spec"]
    nightly["template"]["spec"] |= {
        "containers": [container(envFrom=[{"configMapRef": {"name": "nightly"}}, {"secretRef": {"name": "nightly"}}])]
    }
    return [
        *(config_map(name, **SHOP) for name in ("web", "nightly")),
        thing("Secret", "nightly", api="v1", data={"k": "dg=="}, **SHOP),
        thing(
            "RoleBinding",
            "web",
            api=f"{RBAC}/v1",
            roleRef={"kind": "ClusterRole", "name": "view"},
            subjects=subjects,
            **SHOP,
        ),
        service(spec={"type": "LoadBalancer"}, **SHOP),
        hpa() | {"metadata": {"name": "web", **SHOP}},
        deployment(replicas=None, pod=using("web"), **SHOP),
        thing("CronJob", "nightly", {"jobTemplate": {"spec": nightly}}, "batch/v1", **SHOP),
        thing("Widget", "w", {}, WIDGETS.api_version, **SHOP),
        *release("v0"),
    ]


class Chores:
    def __init__(self, seed):
        self.dice, self.writes, self.how = random.Random(seed), [], None
        self.world = World(random.Random(seed), self.watching, MORE)
        self.hub, self.members = self.world.hub, {name: self.world.members[name] for name in "ab"}
        self.names, self.deleted, self.is_scaled = {"a": "a", "b": "b"}, set(), False
        # The release's image by generation. By member, the images whose hook has passed, and those that it has run.
        self.images, self.migrated, self.ran = {}, {name: set() for name in "ab"}, {name: set() for name in "ab"}

    async def play(self, odds):
        world, self.how = self.world, self.dice.choice(["server-side", "client-side", "create"])
        widgets = policy("Duplicate", "w", kind="ClusterPlacementPolicy", select=[{"kind": "Widget"}], broadcast=True)
        world.put(self.hub, thing("Namespace", "shop", api="v1", labels=FLEET), widgets, *self.rules())
        world.put(self.hub, thing("CustomResourceDefinition", "widgets.example.com", api=f"{CRDS}/v1"))
        world.put(self.hub, thing("Grant", "shop", {"namespaces": ["shop"], "allow": ["RBAC"]}))
        world.put(self.hub, *application(), how=self.how)
        self.images[1] = "v0"
        world.start(1)
        world.spawn(self.run_hubs_controllers())
        await world.until(self.is_all_ready)
        for server in self.members.values():
            copy = server.get("deployments", "shop", "web")
            server.write("deployments", copy, copy | {"spec": copy["spec"] | {"replicas": SCALED_TO}})
        await world.until(lambda: dig(self.placement("web"), "/status/ready") == f"{2 * SCALED_TO}/{2 * SCALED_TO}")
        self.is_scaled, world.odds = True, odds
        chores = [self.revoke, self.revoke, self.restore, self.unserve, self.delete, self.delete, self.upgrade]
        chores += [self.rename, self.pause, self.restart, self.restart, self.edit]
        for chore in self.dice.choices(chores, k=6):
            logging.info("%.2f user: %s", get_running_loop().time(), chore.__name__)
            chore()
            await world.pass_time(self.dice.choice([0.1, 1, 4, 12]))
        self.put_right()
        await world.until(lambda: self.is_all_ready() and self.found() == self.declared(), seconds=300)

    def rules(self):
        clusters = (
            thing("Cluster", name, {"connection": {"context": context}}) for context, name in self.names.items()
        )
        return [
            *clusters,
            on(
                *self.names.values(),
                divide="Duplicate",
                failover={"after": "20s"},
                select=[{"kind": k} for k in ("Deployment", "CronJob")],
                **SHOP,
            ),
        ]

    async def run_hubs_controllers(self):
        """As on a hub that has no admission policy against them, and whose collector is late."""
        for number in range(5):
            await sleep(7)
            if owner := self.hub.get("cronjobs", "shop", "nightly"):
                made = thing(
                    "Job",
                    f"nightly-{number}",
                    owner["spec"]["jobTemplate"]["spec"],
                    "batch/v1",
                    **SHOP,
                    **of_release("x"),
                )
                if number % 2:
                    made["metadata"]["ownerReferences"] = [{"kind": "CronJob", "name": "nightly", "controller": True}]
                self.hub.write("jobs", None, made, manager=("kube-controller-manager", "Update"))

    def revoke(self):
        server = self.members[self.dice.choice("ab")]
        server.refused |= dict.fromkeys(self.dice.sample(REVOCABLE, self.dice.randint(1, 2)), 403)
        logging.info("%s refuses %s", server.name, server.refused)

    def restore(self):
        self.members[self.dice.choice("ab")].refused = {}

    def unserve(self):
        server = self.dice.choice([self.hub, *self.members.values()])
        if self.dice.random() < 0.5:
            server.refused["widgets"] = 500  # Its conversion webhook is down.
        else:
            server.resources["widgets"] = WIDGETS._replace(api_version="example.com/v1")

    def delete(self):
        choices = [
            ("rolebindings", "web"),
            ("horizontalpodautoscalers", "web"),
            ("cronjobs", "nightly"),
            ("services", "web"),
        ]
        plural, name = self.dice.choice(choices)
        logging.info("deleting %s/%s", plural, name)
        if old := self.hub.get(plural, "shop", name):
            self.deleted |= {(plural, name), *FOLLOWERS.get((plural, name), ())}
            self.hub.store(plural, old, None)

    def upgrade(self, image=None):
        image = image or f"v{self.hub.version}{self.dice.choice(['', '', '-failing'])}"
        self.world.put(self.hub, *release(image), how=self.how)
        self.images[self.hub.get("deployments", "shop", "api")["metadata"]["generation"]] = image

    def edit(self):
        self.world.put(self.hub, config_map("web", str(self.hub.version), **SHOP), how=self.how)

    def rename(self):
        """The policy goes on naming the old one."""
        context = self.dice.choice("ab")
        self.world.remove(self.hub, thing("Cluster", self.names[context]))
        self.names[context] += "x"
        self.world.put(self.hub, *self.rules()[:-1])

    def pause(self, paused="true"):
        self.world.put(
            self.hub, thing("ConfigMap", "moorage", api="v1", namespace="moorage-system", data={"paused": paused})
        )

    def restart(self):
        self.world.stop()
        self.delete()
        if self.dice.random() < 0.5:
            self.revoke()
        self.world.start(1)

    def put_right(self):
        self.world.odds = {}
        for server in (self.hub, *self.members.values()):
            server.refused = {}
        self.pause("false")
        self.world.put(self.hub, *self.rules())
        if "failing" in self.images[max(self.images)]:
            self.upgrade("mended")

    def placement(self, name):
        return self.hub.get("placements", "shop", f"{name}-deployment")

    def is_all_ready(self):
        placements = self.hub.objects["placements"].values()
        is_current = dig(self.placement("api"), "/status/workloadGeneration") == max(self.images)
        return is_current and all(dig(body, "/status/conditions/1/status") == "True" for body in placements)

    def declared(self):
        """Promise 10: all that is on the hub and was not made there is on each member, and nothing else is."""
        found = {key: value for key, value in self._contents(self.hub).items() if not key[1].startswith("nightly-")}
        return [{key: value for key, value in found.items() if key not in self.deleted}] * 2

    def found(self):
        held = (self._contents(server) for server in self.members.values())
        return [
            {key: value for key, value in found.items() if not key[1].startswith("moorage-hooks")} for found in held
        ]

    @staticmethod
    def _contents(server):
        objects = (
            (plural, key, body) for plural in (*REVOCABLE, "widgets") for key, body in server.objects[plural].items()
        )
        return {
            (plural, key[1]): (body.get("data"), dig(body, IMAGE)) for plural, key, body in objects if key[0] == "shop"
        }

    @contextmanager
    def watching(self, server, request, *, is_late):
        plural, _, name, part = server.route(request.path)
        if plural != "leases":
            self.writes.append((server.name, request.method, plural, name))
        if server is not self.hub:
            self._note_hook(server)
        yield
        body = json.loads(request.body)
        if server is self.hub:
            if (plural, name, part) == ("placements", "api-deployment", "status"):
                self._check_ready(body["status"])
            return
        logging.info("%.2f %s: %s %s %s", get_running_loop().time(), server.name, request.method, plural, name)
        assert not name.startswith("nightly-"), "a Job that the hub made was sent"
        if request.method == "DELETE":
            assert (plural, name) in self.deleted or name == "migrate", (
                f"{plural}/{name} was deleted from {server.name}"
            )
        if (plural, name) == ("deployments", "web") and self.is_scaled:
            assert server.get(plural, "shop", name)["spec"]["replicas"] == SCALED_TO, "an autoscaler's count was undone"
        if (plural, name) == ("deployments", "api") and (image := dig(body, IMAGE)):
            assert image in self.migrated[server.name], f"{image} reached {server.name} before its hook had passed"
            self.ran[server.name].add(image)

    def _note_hook(self, server):
        if dig(found := server.get("jobs", "shop", "migrate"), "/status/conditions/0/type") == "Complete":
            self.migrated[server.name].add(dig(found, IMAGE))

    def _check_ready(self, status):
        """Promise 9."""
        if status["conditions"][1]["status"] == "True":
            image = self.images[status["workloadGeneration"]]
            assert all(image in ran for ran in self.ran.values()), f"{image} is Ready, and has not run everywhere"


async def live(seed, odds):
    chores = Chores(seed)
    try:
        await chores.play(odds)
    except AssertionError:
        logging.info(
            "differing: %s",
            [{*map(str, held.items())} ^ {*map(str, chores.declared()[0].items())} for held in chores.found()],
        )
        logging.info("%s", [dig(body, "/status/conditions/1") for body in chores.hub.objects["placements"].values()])
        raise
    finally:
        await stop(list(chores.world.tasks))
    return chores.writes, chores.world.struck

import asyncio
import json
import os
import uuid
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from itertools import product
from pathlib import Path

import pytest
import yaml
from builders import ZONE, as_list, cluster, group, thing
from clusters import Api, eventually, run
from hubs import Hub, install

import moorage
from moorage.kube.http import HttpTransport
from moorage.model.api import reservations
from moorage.sandbox import binaries
from moorage.sandbox.layout import Settings
from moorage.sandbox.lifecycle import Sandbox

# An ordinary cluster as the hub is the harder case.
HUB_CONTROLLERS = os.environ.get("MOORAGE_TEST_HUB") != "bare"
PULLING = os.environ.get("MOORAGE_TEST_PULLING", "").replace(",", "")
ELASTIC = {"labels": {"pool": "elastic"}, "taints": [{"key": "elastic", "effect": "NoSchedule"}]}
CLUSTERS = [
    cluster("a", groups=[group(32, 2, f"zone-{zone}", labels={ZONE: zone}) for zone in "xyz"]),
    cluster(
        "b",
        groups=[
            group(32, 3, overhead={"cpu": "250m"}),
            group(4, 0, "elastic", "16Gi", maxNodes=8, hourlyCost=0.5, **ELASTIC),
        ],
    ),
]


@pytest.fixture(scope="session")
def sandbox(programs, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(binaries, "programs", lambda version: programs)
        # A real autoscaler looks every ten seconds. With two, a busy machine decides who wins a race against it.
        settings = Settings(
            node_delay=1, idle_after=3, new_pod_delay=5, dense_scheduler=True, hub_controllers=HUB_CONTROLLERS
        )
        running = Sandbox.up(tmp_path_factory.mktemp("sandbox"), moorage.load(*CLUSTERS).targets, settings)
    yield running
    running.down()


class Killed(BaseException):
    pass


class Fleet:
    """The sandbox's clusters a and b, with a namespace of this test's own."""

    clusters = CLUSTERS

    def __init__(self, sandbox, cli):
        self.sandbox, self.cli, self.namespace = sandbox, cli, f"t-{uuid.uuid4().hex[:8]}"
        self.hub, self.a, self.b = (Api(sandbox.kubeconfig, name, self.namespace) for name in ("hub", "a", "b"))
        self.writes, self.allowed_writes = [], None
        self.cleanup = ExitStack()

    def run(self, command, objects, *args, clusters=CLUSTERS):
        Path("in.json").write_text(json.dumps(as_list([*clusters, *objects]), indent=1))
        self.writes.clear()
        return self.cli.run(*command.split(), "-f", "in.json", "-n", self.namespace, *args)

    def plan(self, objects, *args, **options):
        return self.run("plan --live -o json", objects, *args, **options)

    def apply(self, objects, *args, status=0, **options):
        done = self.run("apply --yes --timeout 90s -o json", objects, *args, **options)
        assert done.status == status, done.err
        return done

    def killed(self, writes, objects, *args):
        """Whether apply was still at work after so many writes. It then dies, and does not hear the last answer."""
        self.allowed_writes = writes
        try:
            self.apply(objects, *args)
        except Killed:
            return True
        finally:
            self.allowed_writes = None
        return False

    @property
    def state(self):
        return json.loads(Path(".moorage-state.json").read_text())

    @contextmanager
    def broken(self, name, how):
        plane = self.sandbox.plane(name)
        getattr(self.sandbox, how)(plane)
        try:
            yield
        finally:
            run(asyncio.to_thread(self.sandbox.start, plane))  # A browser may occupy this thread's event loop.

    def restrict(self, api, rules, monkeypatch):
        """From now on, commands reach this cluster with only these rights."""
        name, config = f"{self.namespace}-{uuid.uuid4().hex[:4]}", yaml.safe_load(self.sandbox.kubeconfig.read_text())
        rbac = "rbac.authorization.k8s.io"
        binding = {"roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": name}}
        binding["subjects"] = [{"kind": "User", "name": name}]
        api.create(thing("ClusterRole", name, api=f"{rbac}/v1", rules=rules))
        api.create(thing("ClusterRoleBinding", name, api=f"{rbac}/v1", **binding))
        attributes = {"verb": rules[0]["verbs"][0], "resource": rules[0]["resources"][0]}
        review = thing(
            "SubjectAccessReview", "", {"user": name, "resourceAttributes": attributes}, "authorization.k8s.io/v1"
        )
        eventually(lambda: api.create(review)["status"]["allowed"])
        config["users"].append({"name": name, "user": config["users"][0]["user"] | {"as": name}})
        for context, server in zip(config["contexts"], config["clusters"], strict=True):
            if server["cluster"]["server"] == api.access.server.server:
                context["context"]["user"] = name
        Path("restricted").write_text(yaml.safe_dump(config))
        monkeypatch.setenv("KUBECONFIG", "restricted")

    def close(self):
        self.cleanup.close()
        # All tests share the namespace of reserved pods.
        for api, namespace in product((self.a, self.b), (self.namespace, reservations.NAMESPACE)):
            for kind in ("Deployment", "StatefulSet", "DaemonSet", "Job", "Pod"):
                for name in api.names(kind, namespace):
                    api.delete(kind, name, namespace, gracePeriodSeconds=0, propagationPolicy="Background")
            eventually(lambda api=api, namespace=namespace: not api.pods(namespace))
        for api in (self.hub, self.a, self.b):
            api.close()


@pytest.fixture
def fleet(sandbox, cli, monkeypatch):
    found, send = Fleet(sandbox, cli), HttpTransport.send

    async def tapped(transport, request):
        if request.method == "GET" or "dryRun" in request.query:
            return await send(transport, request)
        if found.allowed_writes is not None and len(found.writes) >= found.allowed_writes:
            raise Killed
        found.writes.append(request)
        answer = await send(transport, request)
        if found.allowed_writes is not None and len(found.writes) >= found.allowed_writes:
            raise Killed
        return answer

    monkeypatch.setattr(HttpTransport, "send", tapped)
    monkeypatch.setenv("KUBECONFIG", str(sandbox.kubeconfig))
    yield found
    found.close()


@pytest.fixture(scope="session")
def tokens(sandbox, programs):
    return install(sandbox, programs)


@pytest.fixture
def hub(fleet, tokens):
    found = Hub(fleet, tokens)
    yield found
    found.close()


@pytest.fixture
def shop(hub, request):
    """A running controller, both clusters, and a granted namespace. Its parameter names the clusters that pull."""
    pulling = getattr(request, "param", PULLING)
    hub.put(*deepcopy(CLUSTERS))
    hub.grant()
    for name in pulling:
        hub.join(name)
    hub.start([name for name in ("hub", "a", "b") if name not in pulling])
    eventually(lambda: all(hub.health(name).get("reason") == "Ready" for name in pulling))
    return hub

"""Virtual time, members that run pods, and controller processes on a network that misbehaves."""

import asyncio
import logging
import os
import random
import selectors
from contextlib import aclosing, asynccontextmanager, suppress

import yaml
from builders import thing
from simulation.server import HUB, MEMBER, Server

from moorage.fleet.pull.agent import Agent
from moorage.fleet.pull.names import namespace_of
from moorage.hub.controller import Controller
from moorage.hub.kinds import OWN_KINDS
from moorage.hub.settings import Settings
from moorage.kube.client import Client
from moorage.kube.config import Kubeconfig
from moorage.kube.errors import ApiError, UnreachableError
from moorage.model.core.objects import dig

EPOCH = 1_800_000_000
MEMBERS = ("a", "b", "c")
# The members that pull, where a story does not say. MOORAGE_TEST_PULLING=a,b runs every story so.
PULLING = set(os.environ.get("MOORAGE_TEST_PULLING", "").split(","))
SHOP = {"namespace": "shop"}
GPUS = 3
SHARDS, SLOTS = ("s1", "s2"), 3


def now():
    return EPOCH + asyncio.get_running_loop().time()


class VirtualLoop(asyncio.SelectorEventLoop):
    """Where a real loop would wait, this one moves its clock."""

    def __init__(self):
        loop, self._now = self, 1000.0

        class Selector(selectors.SelectSelector):
            def select(self, timeout=None):
                assert timeout is not None, "everything waits for ever"
                loop._now += timeout + 1e-6
                return []

        super().__init__(Selector())

    def time(self):
        return self._now


async def run_pods(server):
    """A Deployment's controller, a scheduler and a kubelet. Pods take two seconds to start, and one to stop."""
    clock, since, news = asyncio.get_running_loop().time, {}, asyncio.Event()
    server.changed = lambda plural: news.set()
    offered = {"cpu": "1000", "memory": "1Ti", "pods": "1000", "example.com/gpu": str(GPUS)}
    server.write("nodes", None, thing("Node", "node", {}, "v1", status={"allocatable": offered}))
    while True:
        if not since:
            await news.wait()
        await asyncio.sleep(0.25)
        news.clear()
        for deployment in list(server.objects["deployments"].values()):
            _control(server, deployment, since, clock())
        owners = {body["metadata"]["uid"] for body in server.objects["deployments"].values()}
        for job in list(server.objects.get("jobs", {}).values()):
            _run_job(server, job, since, clock())
        for pod in list(server.objects["pods"].values()):
            uid, is_leaving = pod["metadata"]["uid"], "deletionTimestamp" in pod["metadata"]
            if pod["metadata"]["labels"]["owner"] not in owners or (is_leaving and clock() > since[uid] + 1):
                server.store("pods", pod, None)
                since.pop(uid, None)
            elif not is_leaving and _fails(server, pod):
                since.pop(uid, None)
                server.write("pods", pod, {key: value for key, value in pod.items() if key != "status"})
            elif not is_leaving and "status" not in pod and clock() > since.setdefault(uid, clock()) + 2:
                del since[uid]
                server.write("pods", pod, pod | {"status": {"conditions": [{"type": "Ready", "status": "True"}]}})


def _fails(server, pod):
    """By its image's name, or because its cluster is bad for that image."""
    image = pod["spec"]["containers"][0]["image"]
    return any(word in image for word in ("bad", *server.bad_images))


def _run_job(server, job, since, now):
    """It takes two seconds, and is failing or endless if its image is called so."""
    uid, image = job["metadata"]["uid"], dig(job, "/spec/template/spec/containers/0/image")
    if "deletionTimestamp" in job["metadata"]:
        since.pop(uid, None)
        server.store("jobs", job, None)
    elif "status" not in job and image != "endless" and now > since.setdefault(uid, now) + 2:
        del since[uid]
        outcome = "Failed" if "failing" in image else "Complete"
        server.write("jobs", job, job | {"status": {"conditions": [{"type": outcome, "status": "True"}]}})


def _control(server, deployment, since, now):
    metadata, template = deployment["metadata"], deployment["spec"]["template"]
    wanted = 0 if "deletionTimestamp" in metadata else deployment["spec"]["replicas"]
    spec = template["spec"] | {"nodeName": "node"}
    pods = [pod for pod in server.objects["pods"].values() if pod["metadata"]["labels"]["owner"] == metadata["uid"]]
    running = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    current = sorted((pod for pod in running if pod["spec"] == spec), key=lambda pod: "status" not in pod)
    for number in range(wanted - len(current)):
        labels = template["metadata"]["labels"] | {"owner": metadata["uid"], "pod-template-hash": "h"}
        pod = thing("Pod", f"p{server.version}-{number}", spec, "v1", namespace=metadata["namespace"], labels=labels)
        pod["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": f"{metadata['name']}-h"}]
        since[server.write("pods", None, pod)["metadata"]["uid"]] = now
    ranked = sorted([*current, *(pod for pod in running if pod not in current)], key=lambda pod: "status" not in pod)
    is_recreated = dig(deployment, "/spec/strategy/type") == "Recreate"
    staying = current[:wanted] + [pod for pod in ranked[:wanted] if pod not in current and not is_recreated]
    for pod in running:
        if pod not in staying:
            since[pod["metadata"]["uid"]] = now
            server.store("pods", pod, pod | {"metadata": pod["metadata"] | {"deletionTimestamp": "now"}})
    if "deletionTimestamp" in metadata and not pods:
        server.store("deployments", deployment, None)
        return
    status = {
        "observedGeneration": metadata["generation"],
        "replicas": len(staying),
        "updatedReplicas": len(current[:wanted]),
    }
    server.write(
        "deployments",
        deployment,
        deployment | {"status": status | {"availableReplicas": sum("status" in p for p in staying)}},
    )


class Link:
    """One process's way to one server."""

    def __init__(self, process, server):
        self.process, self.server, self.world = process, server, process.world
        self.listed = set()

    async def _passable(self, seconds):
        await self.process.awake.wait()
        if self.process.is_cut_off_from(self.server):
            await asyncio.sleep(self.world.dice.choice([0.01, min(seconds, 30)]))
            raise UnreachableError("partitioned")

    def _may_be_stale(self, path):
        """A real server answers every list from its latest state. Moorage counts on that for pods, and for its first
        sight of a member.
        """
        is_first = path not in self.listed and self.server is not self.world.hub
        self.listed.add(path)
        return not is_first and self.server.route(path)[0] != "pods"

    async def send(self, request):
        world = self.world
        await self._passable(request.seconds)
        if request.method == "GET":
            await asyncio.sleep(world.latency())
            is_stale = "limit" in request.query and self._may_be_stale(request.path) and world.strikes("stale list")
            answer = self.server.handle(
                request, as_of=max(1, self.server.version - world.dice.randrange(30)) if is_stale else None
            )
        else:
            # A write that has left is carried out, whatever becomes of its sender.
            answer = await asyncio.shield(world.spawn(self._deliver(request)))
            if isinstance(answer, ApiError):
                raise answer
        await asyncio.sleep(world.latency())
        await self.process.awake.wait()
        if request.method != "GET" and world.strikes("lost reply"):
            raise UnreachableError("the reply was lost")
        return answer

    async def _deliver(self, request):
        world, is_lease = self.world, "/leases" in request.path
        if not is_lease and self.process.awake.is_set() and world.strikes("freeze"):
            world.spawn(self.process.freeze(world.dice.uniform(5, 40)))
        await asyncio.sleep(world.latency())
        await self.process.awake.wait()
        try:
            with world.watching(self.server, request, is_late=self.process.is_late):
                return self.server.handle(request)
        except ApiError as error:
            return error
        finally:
            if not is_lease and world.strikes("crash"):
                self.process.crash()

    async def stream(self, request):
        world = self.world
        await self._passable(request.seconds)
        with suppress(TimeoutError):
            async with aclosing(self.server.events(request)) as events:
                deadline = asyncio.get_running_loop().time() + int(request.query["timeoutSeconds"])
                while True:
                    async with asyncio.timeout_at(deadline):
                        line = await anext(events)
                    await asyncio.sleep(world.dice.uniform(1, 8) if world.strikes("lag") else 0.001)
                    await self._passable(request.seconds)
                    if world.strikes("dropped events"):
                        await asyncio.sleep(world.dice.uniform(0, 8))
                        line = b'{"type": "ERROR", "object": {"code": 410}}'
                    yield line

    async def close(self):
        pass


class _Program:
    def __init__(self, world, name):
        self.world, self.name, self.awake, self.is_dead = world, name, asyncio.Event(), False
        self.awake.set()

    async def freeze(self, seconds):
        async with self.frozen():
            await asyncio.sleep(seconds)

    @asynccontextmanager
    async def frozen(self):
        self.awake.clear()
        yield
        self.awake.set()


class AgentProcess(_Program):
    """A pulling member's agent, which is started again whenever it crashes. A partition leaves it its own cluster."""

    def __init__(self, world, name):
        super().__init__(world, name)
        hub, member = Client(Link(self, world.hub)), world.members[name]
        self.agent = Agent(name, hub, lambda: Client(Link(self, member)), now, lambda: world.accounts.get(name, ""))
        self.task, world.agents[name] = world.spawn(self.agent.run()), self

    @property
    def is_late(self):
        return self.is_dead

    def is_cut_off_from(self, server):
        return server is self.world.hub and not self.world.partitioned.isdisjoint(["hub", self.name])

    def crash(self, *, restart=True):
        if not self.is_dead:
            self.is_dead = True
            self.task.cancel()
            if restart:
                AgentProcess(self.world, self.name)


class Process(_Program):
    """A controller that is started again whenever it crashes."""

    def __init__(self, world, name):
        super().__init__(world, name)

        async def offload(job):
            await asyncio.sleep(world.latency() * 10)
            return job()

        settings = Settings(
            identity=name,
            kubeconfig=lambda: world.kubeconfig,
            now=now,
            dial=lambda access: Link(self, world.servers[access.server.server]),
            offload=offload,
            recovery_seconds=10,
            check_hosts=frozenset(["prometheus"]),
            ask=world.ask,
        )
        self.controller = Controller(Client(Link(self, world.hub)), settings)
        self.task = world.spawn(self.controller.run())

    @property
    def is_late(self):
        return not self.controller.elector.is_leader

    def is_cut_off_from(self, server):
        return server.name in self.world.partitioned

    def crash(self, *, restart=True):
        if not self.is_dead:
            self.is_dead, self.controller.elector._held = True, None  # It has no time to give up its Lease.
            self.task.cancel()
            if restart:
                self.world.processes.append(Process(self.world, f"{self.name}+"))


class World:
    """`odds` has the chance of each fault at each opportunity. `watching` wraps every write of a controller."""

    def __init__(self, dice, watching, more=(), members=MEMBERS, pulling=None):
        self.metrics = {}
        self.dice, self.watching, self.odds, self.struck = dice, watching, {}, set()
        self.hub, self.members = (
            Server("hub", [*HUB, *more], now),
            {name: Server(name, [*MEMBER, *more]) for name in members},
        )
        self.servers, self.partitioned, self.tasks, self.failures = self.members | {"hub": self.hub}, set(), set(), []
        self.kubeconfig, self.processes, self.agents, self.accounts = Kubeconfig(), [], {}, {}
        config = {"clusters": [{"name": name, "cluster": {"server": name}} for name in members]}
        config["contexts"] = [{"name": name, "context": {"cluster": name}} for name in members]
        self.kubeconfig.add(yaml.safe_dump(config).encode(), "kubeconfig")
        for server in self.servers.values():
            for name in ("default", "kube-system", "moorage-system"):
                self.put(server, thing("Namespace", name, api="v1"))
        names = (f"{own.resource.plural}.moorage.dev" for own in OWN_KINDS.values())
        self.put(self.hub, *(thing("CustomResourceDefinition", name, api="apiextensions.k8s.io/v1") for name in names))
        for server in self.members.values():
            self.spawn(run_pods(server))
        self.pulling = set()
        for name in sorted(self.members.keys() & set(PULLING if pulling is None else pulling)):
            self.join(name)

    async def ask(self, address, expression):
        await asyncio.sleep(self.latency())
        return self.metrics.get(expression, "the query gives no series")

    def join(self, name):
        """As `moorage join` does."""
        self.pulling.add(name)
        self.put(self.hub, thing("Namespace", namespace_of(name), api="v1"))
        if cluster := self.hub.get("clusters", "", name):
            self.put(self.hub, cluster)
        if name not in self.agents or self.agents[name].is_dead:
            AgentProcess(self, name)

    def start(self, count):
        self.processes += [Process(self, f"controller-{len(self.processes) + number}") for number in range(count)]

    def stop(self):
        for process in self.processes:
            process.crash(restart=False)

    def spawn(self, job):
        def ended(task):
            self.tasks.discard(task)
            if not task.cancelled() and task.exception():
                self.failures.append(task.exception())

        self.tasks.add(task := asyncio.ensure_future(job))
        task.add_done_callback(ended)
        return task

    def latency(self):
        return self.dice.uniform(0.001, 0.02)

    def strikes(self, fault):
        if fault in self.odds and self.dice.random() < self.odds[fault]:
            self.struck.add(fault)
            return True
        return False

    @staticmethod
    def _place(server, body):
        plural = next(plural for plural, resource in server.resources.items() if resource.kind == body["kind"])
        return plural, server.get(plural, body["metadata"].get("namespace", ""), body["metadata"]["name"])

    def _connected(self, body):
        if body["kind"] == "Cluster" and body["metadata"]["name"] in self.pulling:
            return body | {"spec": body["spec"] | {"connection": {"pull": True}}}
        return body

    def put(self, server, *bodies, how=None):
        for body in map(self._connected, bodies):
            plural, old = self._place(server, body)
            if how:
                server.submit(plural, old, body, how)
                continue
            server.write(plural, old, body | ({"status": old["status"]} if dig(old, "/status") else {}))

    def remove(self, server, body):
        plural, old = self._place(server, body)
        if old:
            server.store(plural, old, None)

    async def pass_time(self, seconds):
        await asyncio.sleep(seconds)
        if self.failures:
            raise self.failures[0]

    async def until(self, condition, seconds=600):
        for _ in range(seconds):
            if condition():
                return
            await self.pass_time(1)
        raise AssertionError("the condition never held")


def set_up(world):
    world.put(
        world.hub,
        thing("Namespace", "shop", api="v1", labels={"moorage.dev/fleet": "true"}),
        thing("Grant", "shop", {"namespaces": ["shop"]}),
        *(thing("Cluster", name, {}) for name in world.members),
    )


class _Raising(logging.Handler):
    """The controller outlives its own bugs, and only logs them."""

    def emit(self, record):
        if record.exc_info:
            self.failure = self.failure or record.exc_info[1]

    failure = None


def run(job):
    random.seed(0)
    logging.getLogger("moorage").addHandler(handler := _Raising())
    try:
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            return runner.run(job)
    finally:
        logging.getLogger("moorage").removeHandler(handler)
        if handler.failure:
            raise handler.failure

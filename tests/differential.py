"""Random clusters and pods that mix every rule of room, for the planner and the real kube-scheduler to judge alike.

benchmarks/scheduler.py runs many more seeds than the tests do.
"""

import random
from collections import Counter
from contextlib import ExitStack, suppress

from builders import HOST, ZONE, as_list, container, deployment, policy, thing
from clusters import eventually, run
from scheduling import KEY

import moorage
from moorage.fleet.observe.contact import snapshot
from moorage.fleet.observe.member import Member
from moorage.model.core.objects import dig

RACK, REQUIRED = "example.com/rack", "requiredDuringSchedulingIgnoredDuringExecution"
APPS, TIERS, DRA = ("red", "green", "blue"), ("front", "back"), "resource.k8s.io/v1"
SIZES = [(4, 16), (8, 32), (16, 64)]


class World:
    """Nodes that only its own pods may use, in two namespaces. Some have attach limits, and some have devices."""

    def __init__(self, seed, api):
        self.rng, self.api, self.mark = random.Random(seed), api, api.namespace
        self.namespaces, self.driver = [self.mark, f"{self.mark}-b"], f"{self.mark}.example.com"
        self.nodes = [self._node(number) for number in range(self.rng.randint(5, 9))]
        self._cleanup = ExitStack()

    def _node(self, number):
        rng, name = self.rng, f"{self.mark}-{number}"
        cpu, memory = rng.choice(SIZES)
        offered = {"cpu": str(cpu), "memory": f"{memory}Gi", "pods": "110"}
        status = {"capacity": offered, "allocatable": offered, "conditions": [{"type": "Ready", "status": "True"}]}
        labels = {KEY: self.mark, HOST: name, ZONE: "xyz"[number % 3]}
        labels |= {RACK: rng.choice("pq")} if rng.random() < 0.7 else {}
        taints = [{"key": KEY, "value": self.mark, "effect": "NoSchedule"}]
        return thing("Node", name, {"taints": taints}, "v1", labels=labels, status=status)

    def create(self, *bodies):
        for body in bodies:
            metadata = body["metadata"]
            self._cleanup.callback(self.api.delete, body["kind"], metadata["name"], metadata.get("namespace"))
        self.api.create(*bodies)

    def __enter__(self):
        rng, mark, driver = self.rng, self.mark, self.driver
        teams = [{"team": rng.choice("ab")} for _ in self.namespaces]
        self.create(*(thing("Namespace", n, api="v1", labels=t) for n, t in zip(self.namespaces, teams, strict=True)))
        self.create(*self.nodes)
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": rng.sample("xyz", 2)}]}]
        waiting = {"provisioner": driver, "volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": zones}
        selector = {"cel": {"expression": f'device.driver == "{driver}"'}}
        fixtures = [thing("StorageClass", mark, api="storage.k8s.io/v1", **waiting)]
        fixtures.append(thing("DeviceClass", mark, {"selectors": [selector]}, DRA))
        for name in (node["metadata"]["name"] for node in self.nodes):
            limit = {"allocatable": {"count": rng.randint(1, 3)}} if rng.random() < 0.7 else {}
            drivers = [{"name": driver, "nodeID": name, "topologyKeys": [ZONE], **limit}]
            fixtures.append(thing("CSINode", name, {"drivers": drivers}, "storage.k8s.io/v1"))
            if devices := [{"name": f"gpu-{n}"} for n in range(rng.choice([0, 0, 1, 2, 4]))]:
                pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
                fixtures.append(
                    thing(
                        "ResourceSlice",
                        name,
                        {"driver": driver, "nodeName": name, "pool": pool, "devices": devices},
                        DRA,
                    )
                )
        for namespace in self.namespaces:
            for count in (1, 2):
                requests = [{"name": "gpu", "exactly": {"deviceClassName": mark, "count": count}}]
                spec = {"spec": {"devices": {"requests": requests}}}
                fixtures.append(thing("ResourceClaimTemplate", f"gpus-{count}", spec, DRA, namespace=namespace))
        self.create(*fixtures)
        eventually(lambda: all(self.api.get("ServiceAccount", "default", name) for name in self.namespaces))
        eventually(lambda: all(len(n["spec"]["taints"]) == 1 for n in self.api.list("Node", labels=f"{KEY}={mark}")))
        return self

    def __exit__(self, *error):
        self._cleanup.close()

    def labels(self):
        return {"colour": self.rng.choice(APPS), "tier": self.rng.choice(TIERS)}

    def selector(self):
        rng = self.rng
        operator = rng.choice(["In", "In", "NotIn"])
        expression = {"matchExpressions": [{"key": "colour", "operator": operator, "values": rng.sample(APPS, 2)}]}
        return rng.choice([{"matchLabels": {"colour": rng.choice(APPS)}}] * 4 + [expression])

    def term(self):
        rng = self.rng
        by_team = {"matchLabels": {"team": rng.choice("ab")}, "matchExpressions": [self._of_ours()]}
        reach = [{}] * 4 + [{"namespaces": self.namespaces[1:]}, {"namespaceSelector": by_team}]
        keys = [{}] * 4 + [{"matchLabelKeys": ["tier"]}, {"mismatchLabelKeys": ["tier"]}]
        key = rng.choice([HOST, HOST, ZONE, RACK])
        return {"topologyKey": key, "labelSelector": self.selector()} | rng.choice(reach) | rng.choice(keys)

    def _of_ours(self):
        return {"key": "kubernetes.io/metadata.name", "operator": "In", "values": self.namespaces}

    def spread(self, key, selector):
        rng = self.rng
        rule = {"topologyKey": key, "maxSkew": rng.choice([1, 1, 2]), "whenUnsatisfiable": "DoNotSchedule"}
        options = [{"minDomains": 4}, {"nodeAffinityPolicy": "Ignore"}, {"nodeTaintsPolicy": "Honor"}]
        return rule | {"labelSelector": selector} | rng.choice([{}] * 4 + [*options, {"matchLabelKeys": ["tier"]}])

    def claim(self, mode="ReadWriteOnce"):
        return {"accessModes": [mode], "storageClassName": self.mark, "resources": {"requests": {"storage": "1Gi"}}}

    def pod_spec(self, cpu, memory=64):
        requests = {"requests": {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}}
        ours = {"nodeSelector": {KEY: self.mark}, "tolerations": [{"key": KEY, "value": self.mark}]}
        return {"containers": [container(0, resources=requests)], "terminationGracePeriodSeconds": 0, **ours}

    def residents(self):
        """Pods that are there already, wherever they like."""
        rng = self.rng
        for number in range(rng.randint(2, 8)):
            spec = self.pod_spec(rng.choice([100, 500, 1000])) | {
                "nodeName": rng.choice(self.nodes)["metadata"]["name"]
            }
            spec |= {"affinity": {"podAntiAffinity": {REQUIRED: [self.term()]}}} if rng.random() < 0.3 else {}
            yield thing("Pod", f"r{number}", spec, "v1", namespace=rng.choice(self.namespaces), labels=self.labels())

    def probe(self, name):
        """One pod with any mix of rules, often held to a few nodes so that each rule decides. Then what it names."""
        rng, namespace = self.rng, self.rng.choice(self.namespaces)
        spec, named = self.pod_spec(rng.choice([100, 100, 1000, 3000])), []
        node = rng.choice(self.nodes)["metadata"]["labels"]
        spec["nodeSelector"] |= rng.choice([{}, {ZONE: node[ZONE]}, {HOST: node[HOST]}, {HOST: node[HOST]}])
        for rule, odds in (("podAffinity", 0.3), ("podAntiAffinity", 0.35)):
            if rng.random() < odds:
                spec.setdefault("affinity", {})[rule] = {
                    REQUIRED: [self.term() for _ in range(rng.choice([1, 1, 1, 2]))]
                }
        if rng.random() < 0.35:
            keys = rng.sample([HOST, ZONE, RACK], rng.choice([1, 1, 2]))
            spec["topologySpreadConstraints"] = [self.spread(key, self.selector()) for key in keys]
        if rng.random() < 0.2:
            spec["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": f"gpus-{rng.choice([1, 2])}"}]
        if (draw := rng.random()) < 0.2:
            spec["volumes"] = [
                {"name": f"v{n}", "ephemeral": {"volumeClaimTemplate": {"spec": self.claim()}}}
                for n in range(rng.randint(1, 2))
            ]
        elif draw < 0.35:
            spec["volumes"] = [{"name": "v", "persistentVolumeClaim": {"claimName": name}}]
            named = list(self._bound_claim(name, namespace)) if draw < 0.33 else []
        return thing("Pod", name, spec, "v1", namespace=namespace, labels=self.labels()), named

    def _bound_claim(self, name, namespace):
        term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [self.rng.choice("xyz")]}]}
        volume = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": self.mark}
        volume |= {"csi": {"driver": self.driver, "volumeHandle": name}}
        volume_name = f"{self.mark}-{name}"
        yield thing(
            "PersistentVolume",
            volume_name,
            volume | {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}},
            "v1",
        )
        bound = {"namespace": namespace, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        yield thing("PersistentVolumeClaim", name, self.claim() | {"volumeName": volume_name}, "v1", **bound)

    def workloads(self, load):
        """They ask for `load` of the nodes' CPU. About half have a rule."""
        rng, made = self.rng, []
        left = load * sum(1000 * int(node["status"]["allocatable"]["cpu"]) for node in self.nodes)
        for number in range(200):
            cpu, name = rng.choice([250, 500, 500, 1000, 1000, 2000]), f"w{number}"
            if replicas := int(min(rng.randint(1, 8), left // cpu)):
                left -= replicas * cpu
                spec = self.pod_spec(cpu, cpu * rng.choice([1, 2, 4]))
                made.append(deployment(name, replicas, pod=spec | self._rule(name, made), namespace=self.mark))
        return made

    def _rule(self, name, made):
        rng = self.rng
        other = rng.choice(made)["metadata"]["name"] if made else name

        def about(app, key):
            return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}

        both = {"matchExpressions": [{"key": "app", "operator": "In", "values": [name, other]}]}
        rules = [
            {"affinity": {"podAntiAffinity": {REQUIRED: [about(name, HOST)]}}},
            {"affinity": {"podAntiAffinity": {REQUIRED: [about(other, HOST)]}}},
            {"affinity": {"podAffinity": {REQUIRED: [about(other, rng.choice([HOST, ZONE]))]}}},
            {"topologySpreadConstraints": [self.spread(ZONE, {"matchLabels": {"app": name}})]},
            {"topologySpreadConstraints": [self.spread(ZONE, both)]},
            {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpus-1"}]},
            {"volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": self.claim()}}}]},
        ]
        return rng.choice([{}] * len(rules) + rules)


def _is_refused(pod):
    return any(found.get("reason") == "Unschedulable" for found in dig(pod, "/status/conditions") or ())


def _refusal(pod):
    rules = [*pod["spec"].get("affinity", ()), *pod["spec"].keys() & {"topologySpreadConstraints", "resourceClaims"}]
    cpu, told = dig(pod, "/spec/containers/0/resources/requests/cpu"), dig(pod, "/status/conditions/0/message")
    return f"{pod['metadata']['labels']['app']}, cpu {cpu}, {rules}: {told.partition(' no new claims')[0]}"


def _patiently(condition, seconds):
    """The scheduler refuses a pod at first if it has yet to hear of something, and tries again when it does."""
    with suppress(AssertionError, TimeoutError):
        return eventually(condition, seconds)
    return False


def _judged(world, member, name):
    api, (pod, named) = world.api, world.probe(name)
    namespace = pod["metadata"]["namespace"]
    for body in named:
        world.create(body)
    if named:  # Until then, the volume is anyone's, and the claim may count as lost.
        eventually(lambda: dig(api.get("PersistentVolumeClaim", name, namespace), "/status/phase") == "Bound")
    run(member.observer.refresh())
    rules = [thing("Cluster", "a", {}), snapshot(member, 0, ()), policy(kind="ClusterPlacementPolicy")]
    (placement,) = moorage.plan(moorage.load(as_list([*rules, pod]))).placements
    api.create(pod)

    def node():
        return dig(api.get("Pod", name, namespace), "/spec/nodeName")

    if placement.unplaced:
        eventually(lambda: node() or _is_refused(api.get("Pod", name, namespace)))
    # One with claims is refused at first anyway, while they are being made.
    has_claims = "resourceClaims" in pod["spec"] or "volumes" in pod["spec"]
    if not (is_bound := bool(_patiently(node, 20 if not placement.unplaced else 1.5 if has_claims else 0))):
        api.delete("Pod", name, namespace, gracePeriodSeconds=0)
    return pod, placement, is_bound


def single_pods(seed, api, count=12):
    """For each pod in turn: the pod, its placement, and whether kube-scheduler binds it."""
    member = Member("a", api.client)
    with World(seed, api) as world:
        world.create(*world.residents())
        run(member.connect())
        return [_judged(world, member, f"p{number}") for number in range(count)]


def whole_plan(seed, api, apply, load=0.9):
    """The replicas that were planned, and the pods that found no node, by the scheduler's reason."""
    with World(seed, api) as world:
        placements = apply([policy(namespace=api.namespace), *world.workloads(load)])["placements"]
        planned = sum(target["replicas"] for placement in placements for target in placement["targets"])

        def unbound():
            return [pod for pod in api.pods() if "nodeName" not in pod["spec"]]

        eventually(lambda: len(api.pods()) == planned)
        _patiently(lambda: not unbound(), 6)
        eventually(lambda: all(map(_is_refused, unbound())))
        return planned, Counter(map(_refusal, unbound()))

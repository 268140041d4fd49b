"""The fleet and the workloads on which speed is measured. docs/performance.md describes them."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import moorage
from moorage.model.api.inputs import Inputs

API = "moorage.dev/v1alpha1"
REGION, ZONE = "topology.kubernetes.io/region", "topology.kubernetes.io/zone"
HOST, REQUIRED = "kubernetes.io/hostname", "requiredDuringSchedulingIgnoredDuringExecution"
TIME = "2027-03-01T12:00:00Z"
NOW = datetime.fromisoformat(TIME)
POLICIES = {
    "Single": {"divide": "Single"},
    "Duplicate to 3": {"divide": "Duplicate", "max": 3},
    "Weighted": {
        "divide": "Weighted",
        "preferences": [{"selector": {"matchLabels": {REGION: f"r{r}"}}, "weight": r + 1} for r in range(5)],
    },
    "Capacity": {"divide": "Capacity"},
    "Pack": {"divide": "Pack"},
    "Scored": {"divide": "Scored"},
    "Capacity, spread by region": {"divide": "Capacity", "max": 6, "spread": [{"topologyKey": REGION}]},
}
STORAGE_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "zonal"},
    "provisioner": "example.com",
    "allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": ["z0", "z1"]}]}],
}
_WORD = 2**64 - 1


def chance(topic: int, number: int) -> int:
    """splitmix64, so that a program in another language can build the same fleet."""
    mixed = ((topic << 32) + number + 0x9E3779B97F4A7C15) & _WORD
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 & _WORD
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB & _WORD
    return (mixed ^ mixed >> 31) >> 33


def thing(kind: str, name: str, spec: dict, api: str = API, **metadata: object) -> dict:
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def load(objects: Iterable[dict]) -> Inputs:
    return moorage.load({"apiVersion": "v1", "kind": "List", "items": list(objects)})


def _term(key: str, *apps: str) -> dict:
    return {
        "topologyKey": key,
        "labelSelector": {"matchExpressions": [{"key": "app", "operator": "In", "values": list(apps)}]},
    }


def _cores(cluster: int) -> int:
    return 16 << chance(1, cluster) % 3


def _allocatable(cluster: int) -> dict:
    return {"cpu": _cores(cluster), "memory": f"{4 * _cores(cluster)}Gi", "pods": 100}


def cluster(number: int, nodes: int = 0) -> dict:
    labels = {REGION: f"r{number % 5}", ZONE: f"r{number % 5}-z{number // 5 % 3}"}
    labels |= {f"g{bit}": str(number >> bit & 1) for bit in range(3)}
    groups = [{"name": "general", "nodes": nodes, "allocatable": _allocatable(number)}] if nodes else []
    return thing("Cluster", f"c-{number}", {"nodeGroups": groups}, labels=labels)


def _snapshot(number: int, names: list[str], pods: list[dict], zones: int = 1) -> dict:
    parts = {zone: names[zone::zones] for zone in range(zones)}
    nodes = [
        {"names": part, "allocatable": _allocatable(number), "labels": {ZONE: f"z{z}"}} for z, part in parts.items()
    ]
    return thing("Snapshot", f"c-{number}", {"time": TIME, "nodes": nodes, "pods": pods})


def busy_fleet(clusters: int, nodes: int = 100, zones: int = 1) -> Iterator[dict]:
    """Each node has its own share of CPU and of memory in use, from 0 to 80 percent."""
    for number in range(clusters):
        names, cores = [f"n-{node}" for node in range(nodes)], _cores(number)
        percents = {3: {"cpu": f"{cores * 10}m"}, 4: {"memory": (cores << 32) // 100}}
        pods = [
            {
                "namespace": "others",
                "requests": percent,
                "nodes": {
                    n: chance(2, number) % 41 + chance(topic, 8192 * number + k) % 41 for k, n in enumerate(names)
                },
            }
            for topic, percent in percents.items()
        ]
        yield from (cluster(number), _snapshot(number, names, pods, zones))


def crowded_snapshot(number: int, nodes: int, pods: int) -> dict:
    """As `moorage snapshot` writes it, for Deployments of 50 replicas, each pod on another node."""
    names = [f"ip-10-{number}-{node >> 8}-{node & 255}.internal" for node in range(nodes)]
    groups = [
        {
            "namespace": f"team-{app % 40}",
            "owners": [f"ReplicaSet/app-{app}-7d9c", f"Deployment/app-{app}"],
            "labels": {"app": f"app-{app}"},
            "requests": requests_of(app % 300) | {"pods": "1"},
            "scopes": {"NotBestEffort": "", "NotTerminating": ""},
            "nodes": {names[(chance(7, number << 16 | app) + pod * 97) % nodes]: 1 for pod in range(50)},
            "ready": 50,
        }
        | ({} if app % 5 else {"antiAffinity": [_term(HOST, f"app-{app}")]})
        for app in range(pods // 50)
    ]
    return _snapshot(number, names, groups, zones=3)


def requests_of(shape: int) -> dict:
    millicores = (100, 250, 500, 1000, 2000, 4000)[shape % 6]
    return {"cpu": f"{millicores}m", "memory": f"{millicores * (2048 << shape // 6 % 2) // 1000 + shape // 12}Mi"}


def deployment(number: int, shapes: int = 12) -> dict:
    name = f"w-{number}"
    container = {
        "name": "app",
        "image": f"example.com/{name}:1",
        "resources": {"requests": requests_of(number % shapes)},
    }
    spec = {
        "replicas": 1 + chance(6, number) % 50,
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}},
    }
    return thing("Deployment", name, spec, "apps/v1", labels={"group": str(chance(5, number) % 6)})


def workloads(count: int, shapes: int = 12) -> list[dict]:
    return [deployment(number, shapes) for number in range(count)]


def with_rules(workloads: list[dict]) -> list[dict]:
    """Every fifth gets a rule about the last one of its policy, about observed pods, or a volume. In turn."""
    last: dict[str, str] = {}
    for number, workload in enumerate(workloads):
        name, group = workload["metadata"]["name"], workload["metadata"]["labels"]["group"]
        other, last[group] = last.get(group, name), name
        claim = {"storageClassName": "zonal", "resources": {"requests": {"storage": "1Gi"}}}
        rules = [
            {"affinity": {"podAntiAffinity": {REQUIRED: [_term(HOST, name, other)]}}},
            {"affinity": {"podAntiAffinity": {REQUIRED: [_term(HOST, other, "app-1") | {"namespaceSelector": {}}]}}},
            {"affinity": {"podAffinity": {REQUIRED: [_term(ZONE, other)]}}},
            {"topologySpreadConstraints": [_term(ZONE, name, other) | {"maxSkew": 2}]},
            {"volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}]},
        ]
        workload["spec"]["template"]["spec"] |= {} if number % 5 else rules[number // 5 % 5]
    return workloads


def policies(name: str) -> Iterator[dict]:
    """Six, of which each selects half of the clusters."""
    for group in range(6):
        spec = dict(POLICIES[name])
        selector = {"matchLabels": {f"g{group // 2}": str(group % 2)}}
        spec["select"] = [{"labelSelector": {"matchLabels": {"group": str(group)}}}]
        spec["targets"] = {"selector": selector, "max": spec.pop("max", None)}
        yield thing("PlacementPolicy", f"p-{group}", spec)

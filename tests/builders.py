"""Small builders for the objects that tests need."""

import os
from datetime import UTC, datetime

import moorage
from moorage.engine.cycle.planner import decide, run_cycle
from moorage.engine.options import Options
from moorage.manifests.placements import records_of

API = "moorage.dev/v1alpha1"
ZONE = "topology.kubernetes.io/zone"
HOST = "kubernetes.io/hostname"
NOW = datetime(2027, 3, 1, 12, tzinfo=UTC)
DRAINING = [{"key": "maintenance", "effect": "NoExecute"}]
CORDONED = [{"key": "maintenance", "effect": "NoSchedule"}]


def seeds(count):
    """MOORAGE_TEST_EFFORT=50 runs fifty times as many."""
    return range(count * int(os.environ.get("MOORAGE_TEST_EFFORT", "1")))


def thing(kind, name, spec=None, api=API, *, namespace=None, labels=None, annotations=None, **top):
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    body = {"apiVersion": api, "kind": kind, "metadata": {key: value for key, value in metadata.items() if value}}
    return body | ({} if spec is None else {"spec": spec}) | top


def group(cpu=100, nodes=1, name="general", memory="1Ti", extra=None, **fields):
    return {"name": name, "nodes": nodes, "allocatable": {"cpu": cpu, "memory": memory, **(extra or {})}, **fields}


def cluster(name, cpu=100, nodes=1, *, groups=None, labels=None, taints=(), down_since=None, **fields):
    spec = {"nodeGroups": groups or [group(cpu, nodes, **fields)], "taints": list(taints)}
    down = {"status": {"conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": down_since}]}}
    return thing("Cluster", name, spec, labels=labels, **(down if down_since else {}))


def shard(name, capacity=100, *, labels=None, **spec):
    return thing("Shard", name, {"capacity": capacity, **spec}, labels=labels)


def policy(divide="Weighted", name="p", *, kind="PlacementPolicy", namespace=None, **spec):
    return thing(kind, name, {"select": [{}], "divide": divide, **spec}, namespace=namespace)


def override(*rules, select=({},), kind="OverridePolicy", name="o"):
    return thing(kind, name, {"select": list(select), "rules": list(rules)})


def container(cpu=1, name="app", **fields):
    resources = {"resources": {"requests": {"cpu": cpu}}} if cpu else {}
    return {"name": name, "image": "example.com/app:1", **resources, **fields}


def deployment(name="web", replicas=1, cpu=1, *, kind="Deployment", pod=None, spec=None, **metadata):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container(cpu)], **(pod or {})}}
    counted = {} if replicas is None else {"replicas": replicas}
    body = {**counted, "selector": {"matchLabels": {"app": name}}, "template": template, **(spec or {})}
    return thing(kind, name, body, "apps/v1", **metadata)


def daemon_set(name="logs", cpu=1, **fields):
    return deployment(name, None, cpu, kind="DaemonSet", **fields)


def database(name="db", replicas=3, cpu=1, **fields):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    spec = {"serviceName": name, "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]}
    return deployment(name, replicas, cpu, kind="StatefulSet", spec=spec, **fields)


def job(name="migrate", cpu=1, spec=None, *, pod=None, **fields):
    template = {"spec": {"restartPolicy": "Never", "containers": [container(cpu)], **(pod or {})}}
    return thing("Job", name, {"template": template, **(spec or {})}, "batch/v1", **fields)


def tenant(name="t", replicas=1, **metadata):
    return thing("Tenant", name, {"replicas": replicas}, **metadata)


def record(workload, targets, **spec):
    named = {"apiVersion": workload["apiVersion"], "kind": workload["kind"], "name": workload["metadata"]["name"]}
    spec = {"workload": named, "targets": [{"name": t, "replicas": n} for t, n in targets.items()], **spec}
    name = f"{named['name']}-{named['kind'].lower()}"
    return thing("Placement", name, spec, namespace=workload["metadata"].get("namespace"))


def config_map(name="conf", value="v", **metadata):
    return thing("ConfigMap", name, api="v1", data={"k": value}, **metadata)


def secret(name="key", value="hunter2", **metadata):
    return thing("Secret", name, api="v1", stringData={"k": value}, **metadata)


def service(name="web", app="web", spec=None, **metadata):
    return thing("Service", name, {"selector": {"app": app}, "ports": [{"port": 80}], **(spec or {})}, "v1", **metadata)


def hpa(target="web", least=1, most=10):
    scaled = {"apiVersion": "apps/v1", "kind": "Deployment", "name": target}
    spec = {"scaleTargetRef": scaled, "minReplicas": least, "maxReplicas": most}
    return thing("HorizontalPodAutoscaler", target, spec, "autoscaling/v2")


def using(*names, kind="configMapRef", cpu=1):
    """A pod that takes its environment from these ConfigMaps or Secrets."""
    return {"containers": [container(cpu, envFrom=[{kind: {"name": name}} for name in names])]}


def apart(app="web", key=HOST):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def near(app, key=HOST):
    return {"affinity": {"podAffinity": apart(app, key)["affinity"]["podAntiAffinity"]}}


def even(*keys, app="web", skew=1, **fields):
    rule = {"maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": app}}}
    return {"topologySpreadConstraints": [{"topologyKey": key, **rule, **fields} for key in keys]}


def as_list(objects):
    return {"apiVersion": "v1", "kind": "List", "items": list(objects)}


def started(*objects, drain=(), **options):
    """The arguments of a plan."""
    return moorage.load(as_list(objects)), Options(
        now=int(NOW.timestamp()), drain=frozenset(drain), with_nodes=True, **options
    )


def decision(*objects, **options):
    return decide(*started(*objects, **options))


def cycle(*objects, **options):
    """With the engine's working state."""
    return run_cycle(*started(*objects, **options), is_for_trials=True)


def plan(*objects, **options):
    return moorage.plan(moorage.load(as_list(objects)), now=NOW, **options)


def records(*objects, **options):
    return records_of(decision(*objects, **options))


def placed(*objects, **options):
    """The only placement."""
    (placement,) = plan(*objects, **options).placements
    return placement


def where(*objects, **options):
    return {p.workload.name: dict(p.targets) for p in plan(*objects, **options).placements}


def warnings(result, code):
    return [warning.message for warning in result.warnings if warning.code == code]


def pods_annotated(workload, **annotations):
    """With the sandbox's annotations on its pods: ready_after="2s" and the like."""
    marks = {f"sandbox.moorage.dev/{key.replace('_', '-')}": value for key, value in annotations.items()}
    workload["spec"]["template"].setdefault("metadata", {})["annotations"] = marks
    return workload


def on(*names, divide="Weighted", **spec):
    return policy(divide, targets={"names": list(names)}, **spec)


def bare_pod(name, cpu=1, labels=None, **spec):
    return thing("Pod", name, {"containers": [container(cpu)], **spec}, "v1", labels=labels)


def reservation(mode="Headroom", count=4, name="r", *, cpu=1, namespace=None, **spec):
    unit = {} if mode == "Nodes" else {"unit": {"requests": {"cpu": cpu}}}
    return thing("Reservation", name, {"mode": mode, "count": count, **unit, **spec}, namespace=namespace)


def day(number, start=9, end=17, **fields):
    """A window in March 2027. NOW is noon on the first."""
    return {"start": f"2027-03-{number:02}T{start:02}:00:00Z", "end": f"2027-03-{number:02}T{end:02}:00:00Z", **fields}


def booking(count=4, name="r", *windows, **spec):
    return reservation("Booking", count, name, windows=list(windows) or [day(1)], **spec)


def claiming(name="r"):
    return {"annotations": {"moorage.dev/claim": name}}


def of_release(name="shop", **labels):
    return {"labels": {"app.kubernetes.io/instance": name, **labels}}


def hook(name="migrate", events="pre-install,pre-upgrade", *, policy=None, weight=None, cpu=1, spec=None, **metadata):
    """A Job with Helm's annotations, or with Argo CD's if the events are spelt as there."""
    if events.islower():
        keys = {"helm.sh/hook": events, "helm.sh/hook-delete-policy": policy, "helm.sh/hook-weight": weight}
    else:
        keys = {f"argocd.argoproj.io/{k}": v for k, v in (("hook", events), ("hook-delete-policy", policy))}
        keys["argocd.argoproj.io/sync-wave"] = weight
    annotations = {key: str(value) for key, value in keys.items() if value is not None}
    return job(name, cpu, spec, annotations=annotations | metadata.pop("annotations", {}), **metadata)


def webhook(name="guard", service="web", namespace="default", rules=(), **metadata):
    calling = {"clientConfig": {"service": {"namespace": namespace, "name": service}}, "rules": list(rules)}
    entry = {"name": "guard.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], **calling}
    return thing(
        "ValidatingWebhookConfiguration", name, api="admissionregistration.k8s.io/v1", webhooks=[entry], **metadata
    )


def budget(name="web", app="web", **spec):
    return thing("PodDisruptionBudget", name, {"selector": {"matchLabels": {"app": app}}, **spec}, "policy/v1")


def scaled_object(target="web", **spec):
    return thing("ScaledObject", target, {"scaleTargetRef": {"name": target}, **spec}, "keda.sh/v1alpha1")


def fleet_quota(name="default", guaranteed=None, limit=None, **spec):
    """For the namespace of its own name. A bare number is of CPUs."""
    amounts = {"guaranteed": guaranteed, "limit": limit}
    amounts = {key: n if isinstance(n, dict) else {"cpu": str(n)} for key, n in amounts.items() if n is not None}
    return thing("FleetQuota", name, {"namespaces": [name], **amounts, **spec})


def created(body, minute):
    return body | {"metadata": body["metadata"] | {"creationTimestamp": f"2027-03-01T11:{minute:02}:00Z"}}


def governing(name, divide="Weighted", **spec):
    """A policy for the workloads that are `of_class` this name."""
    return policy(divide, name, select=[{"labelSelector": {"matchLabels": {"class": name}}}], **spec)


def of_class(name):
    return {"labels": {"class": name}}

"""The Nodes of a simulated cluster, and what else a cloud would have put there."""

from moorage.kube.client import Client
from moorage.kube.discovery import NODES, Resource
from moorage.kube.tasks import together
from moorage.model.api.targets import NODE_GROUP
from moorage.model.core.objects import Json
from moorage.model.core.units import quantities
from moorage.model.pods.shapes import HOSTNAME
from moorage.model.pods.storage import ANY_CLASS
from moorage.sandbox.layout import Group, Plane
from moorage.sandbox.provisioner import STORAGE_CLASSES

_DAEMON_SETS = Resource("apps/v1", "DaemonSet", "daemonsets")


def node_body(group: Group, name: str) -> Json:
    resources = quantities(group.allocatable.items())
    return {
        "metadata": {"name": name, "labels": group.labels | {HOSTNAME: name}},
        "spec": {"taints": [{"key": t.key, "value": t.value, "effect": t.effect} for t in group.taints]},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated"}],
        },
    }


async def create_fixtures(client: Client, plane: Plane) -> None:
    metadata = {
        "name": "standard",
        "annotations": {"storageclass.kubernetes.io/is-default-class": "true", ANY_CLASS: "true"},
    }
    await client.create(STORAGE_CLASSES, {"metadata": metadata, "provisioner": "sandbox.moorage.dev/volumes"})
    for group in plane.groups:
        await together(client.create(NODES, node_body(group, f"{group.name}-{i}")) for i in range(group.nodes))
        if group.overhead:
            await client.create(_DAEMON_SETS, _overhead(group))


def _overhead(group: Group) -> Json:
    """A group's declared overhead is a real DaemonSet, so that it can be measured."""
    labels = {"sandbox.moorage.dev/overhead": group.name}
    limits = quantities(item for item in group.overhead.items() if item[0] != "pods")
    pod = {
        "nodeSelector": {NODE_GROUP: group.name},
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "system-node-critical",
        "containers": [{"name": "overhead", "image": "simulated", "resources": {"limits": limits}}],
    }
    return {
        "metadata": {"name": f"overhead-{group.name}", "namespace": "kube-system"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }

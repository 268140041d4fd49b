"""What a sandbox's folder holds: its description, its credentials, and a subfolder for each cluster."""

import base64
import random
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from moorage.model.api.targets import DEFAULT_PODS, IMPLIED_LABELS, NODE_GROUP, ClusterSpec, NodeGroup, Target
from moorage.model.core.errors import InputError, Problem
from moorage.model.core.objects import Json
from moorage.model.core.selectors import Taint
from moorage.model.core.units import amounts
from moorage.sandbox.certificates import Authority
from moorage.sandbox.dense_packing import PROFILE
from moorage.sources.yaml_writer import write_documents

HUB = "hub"
DESCRIPTION = ".sandbox.json"
MOST_CLUSTERS = 20
MOST_NODES = 5_000


class Group(Struct, frozen=True):
    name: str
    nodes: int
    max_nodes: int
    allocatable: dict[str, int]
    overhead: dict[str, int]
    labels: dict[str, str]
    taints: tuple[Taint, ...]


class Plane(Struct, frozen=True):
    name: str
    context: str
    port: int
    etcd_ports: tuple[int, int]
    groups: tuple[Group, ...] = ()
    has_nodes: bool = True


class Settings(Struct, frozen=True):
    node_delay: float = 5
    idle_after: float = 60
    # As in cluster-autoscaler, a new pod is given a moment.
    new_pod_delay: float = 2
    pull_delay: float = 0
    dense_scheduler: bool = False
    hub_controllers: bool = False


class Description(Struct, frozen=True):
    planes: tuple[Plane, ...]
    programs: dict[str, str]
    settings: Settings


def read_description(folder: Path) -> Description:
    try:
        return msgspec.json.decode((folder / DESCRIPTION).read_bytes(), type=Description)
    except (OSError, msgspec.DecodeError):
        remedy = "Name the folder that was given to `moorage sandbox up`."
        raise InputError([Problem(str(folder), 0, "", "there is no sandbox here", remedy)]) from None


def planes_for(targets: Sequence[Target]) -> tuple[Plane, ...]:
    ports = _free_ports()
    planes = [Plane(HUB, HUB, next(ports), (next(ports), next(ports)), has_nodes=False)]
    for target in targets:
        if isinstance(target.spec, ClusterSpec):
            groups = tuple(_group(group, target) for group in target.spec.node_groups)
            context = target.spec.connection.context or target.name
            planes.append(Plane(target.name, context, next(ports), (next(ports), next(ports)), groups))
    faults = []
    if any(len({getattr(plane, field).lower() for plane in planes}) < len(planes) for field in ("name", "context")):
        faults.append(("two clusters have one name or context, or one is called hub", "Rename one."))
    if len(planes) > MOST_CLUSTERS + 1 or sum(g.nodes for plane in planes for g in plane.groups) > MOST_NODES:
        cause = f"the fleet passes a sandbox's limit of {MOST_CLUSTERS} clusters or {MOST_NODES:,} nodes"
        faults.append((cause, "Use a smaller fleet: each cluster takes about 450 MB."))
    if faults:
        raise InputError(Problem("", 0, "", *fault) for fault in faults)
    return tuple(planes)


def _group(group: NodeGroup, cluster: Target) -> Group:
    name = re.sub("[^a-z0-9]+", "-", group.name.lower()).strip("-")[:40] or "node"
    labels = IMPLIED_LABELS | cluster.labels | group.labels | {NODE_GROUP: name}
    allocatable = {"pods": DEFAULT_PODS, "ephemeral-storage": 2**44} | amounts(group.allocatable)
    return Group(name, group.nodes, group.ceiling, allocatable, amounts(group.overhead), labels, group.taints)


def _free_ports() -> Iterator[int]:
    """Below the range that outgoing connections use, so that a stopped server finds its port free again."""
    for port in random.SystemRandom().sample(range(15_000, 32_000), 2_000):
        with suppress(OSError):
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
            yield port


def write_folder(folder: Path, description: Description) -> None:
    (folder / DESCRIPTION).write_bytes(msgspec.json.encode(description))
    authority, keys = Authority(), folder / ".keys"
    keys.mkdir(mode=0o700)
    (keys / "ca.crt").write_bytes(authority.certificate)
    for name in ("server", "accounts"):
        pair = authority.issue(name)
        (keys / f"{name}.crt").write_bytes(pair.certificate)
        (keys / f"{name}.key").write_bytes(pair.key)
    _write_admission(keys)
    admin = authority.issue("admin", "system:masters")
    user = {"client-certificate-data": _text(admin.certificate), "client-key-data": _text(admin.key)}
    _write_kubeconfig(folder / "kubeconfig", description.planes, authority, user)
    for plane in description.planes:
        home_of(folder, plane).mkdir(mode=0o700, parents=True)
        _write_kubeconfig(home_of(folder, plane) / "kubeconfig", [plane], authority, user)
        scheduling = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"kubeconfig": "kubeconfig", "qps": 200, "burst": 400},
            "profiles": [
                {"schedulerName": "default-scheduler"},
                *([PROFILE] if description.settings.dense_scheduler else []),
            ],
        }
        (home_of(folder, plane) / "scheduler.yaml").write_text(write_documents([scheduling]))


def _write_admission(keys: Path) -> None:
    """The API servers call every webhook with the token in one file."""
    (keys / "webhook-token").write_text("sandbox")
    users = [{"name": "*", "user": {"tokenFile": str((keys / "webhook-token").resolve())}}]
    (keys / "webhooks.kubeconfig").write_text(write_documents([{"apiVersion": "v1", "kind": "Config", "users": users}]))
    version = {"apiVersion": "apiserver.config.k8s.io/v1"}
    calling = version | {
        "kind": "WebhookAdmissionConfiguration",
        "kubeConfigFile": str((keys / "webhooks.kubeconfig").resolve()),
    }
    plugins = [{"name": "MutatingAdmissionWebhook", "configuration": calling}]
    (keys / "admission.yaml").write_text(
        write_documents([{**version, "kind": "AdmissionConfiguration", "plugins": plugins}])
    )


def home_of(folder: Path, plane: Plane) -> Path:
    return folder / ".clusters" / plane.name


def _write_kubeconfig(path: Path, planes: Sequence[Plane], authority: Authority, user: Json) -> None:
    trust = {"certificate-authority-data": _text(authority.certificate)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": planes[0].context,
        "users": [{"name": "sandbox-admin", "user": user}],
        "clusters": [
            {"name": p.context, "cluster": {"server": f"https://127.0.0.1:{p.port}", **trust}} for p in planes
        ],
        "contexts": [{"name": p.context, "context": {"cluster": p.context, "user": "sandbox-admin"}} for p in planes],
    }
    path.touch(mode=0o600)
    path.write_text(write_documents([config]))


def _text(pem: bytes) -> str:
    return base64.b64encode(pem).decode()

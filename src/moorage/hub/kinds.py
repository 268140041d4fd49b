"""The kinds that a hub holds."""

from typing import NamedTuple

from moorage.kube.discovery import Resource
from moorage.model.api.bundles import BundleSpec
from moorage.model.api.fleet_quotas import FleetQuotaSpec
from moorage.model.api.grants import GrantSpec
from moorage.model.api.inputs import TenantSpec
from moorage.model.api.overrides import OverrideSpec
from moorage.model.api.placements import RecordSpec
from moorage.model.api.policies import PolicySpec
from moorage.model.api.reservations import ReservationSpec
from moorage.model.api.rollout_requests import ApprovalSpec, RequestSpec
from moorage.model.api.shard_pools import ShardPoolSpec
from moorage.model.api.targets import ClusterSpec, ShardSpec
from moorage.model.core.objects import API_VERSION
from moorage.model.pods.workload_kinds import WorkloadKind

DEFAULT_FLEET = "default"
# How the names of the ConfigMaps start in which the controller notes what the hub has held.
INVENTORY = "moorage-inventory-"
# And of those that hold revisions.
REVISION = "moorage-revision-"
# And of those that list what each bundle has held.
BUNDLED = "moorage-bundle-"


class OwnKind(NamedTuple):
    resource: Resource
    spec: type


def _own(kind: str, spec: type, *, namespaced: bool) -> tuple[str, OwnKind]:
    plural = f"{kind.lower()}s".replace("ys", "ies")
    return kind, OwnKind(Resource(API_VERSION, kind, plural, namespaced), spec)


OWN_KINDS = dict(
    [
        _own("Cluster", ClusterSpec, namespaced=False),
        _own("Shard", ShardSpec, namespaced=False),
        _own("ShardPool", ShardPoolSpec, namespaced=False),
        _own("Tenant", TenantSpec, namespaced=True),
        _own("PlacementPolicy", PolicySpec, namespaced=True),
        _own("ClusterPlacementPolicy", PolicySpec, namespaced=False),
        _own("OverridePolicy", OverrideSpec, namespaced=True),
        _own("ClusterOverridePolicy", OverrideSpec, namespaced=False),
        _own("WorkloadKind", WorkloadKind, namespaced=False),
        _own("Reservation", ReservationSpec, namespaced=True),
        _own("Grant", GrantSpec, namespaced=False),
        _own("FleetQuota", FleetQuotaSpec, namespaced=False),
        _own("Bundle", BundleSpec, namespaced=True),
        _own("ClusterBundle", BundleSpec, namespaced=False),
        _own("Placement", RecordSpec, namespaced=True),
        _own("RolloutApproval", ApprovalSpec, namespaced=True),
        _own("RolloutRequest", RequestSpec, namespaced=True),
    ]
)
# Orders to the controller, and not inputs of a plan.
REQUEST_KINDS = ("RolloutApproval", "RolloutRequest")
PLACEMENTS = OWN_KINDS["Placement"].resource

# The kinds whose status on the hub is summed from the members.
SUMMED_KINDS = (
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("batch", "Job"),
    ("batch", "CronJob"),
)

# The manifests that are always read, by API group: each kind with its plural. Others are read where the administrator
# names them, in a WorkloadKind or a ClusterPlacementPolicy.
MANIFEST_KINDS = {
    "": {
        "Namespace": "namespaces",
        "ConfigMap": "configmaps",
        "Secret": "secrets",
        "Service": "services",
        "Endpoints": "endpoints",
        "ServiceAccount": "serviceaccounts",
        "PersistentVolumeClaim": "persistentvolumeclaims",
        "ResourceQuota": "resourcequotas",
        "LimitRange": "limitranges",
    },
    "apps": {"Deployment": "deployments", "StatefulSet": "statefulsets", "DaemonSet": "daemonsets"},
    "batch": {"Job": "jobs", "CronJob": "cronjobs"},
    "autoscaling": {"HorizontalPodAutoscaler": "horizontalpodautoscalers"},
    "policy": {"PodDisruptionBudget": "poddisruptionbudgets"},
    "networking.k8s.io": {"Ingress": "ingresses", "NetworkPolicy": "networkpolicies"},
    "discovery.k8s.io": {"EndpointSlice": "endpointslices"},
    "gateway.networking.k8s.io": {"HTTPRoute": "httproutes", "GRPCRoute": "grpcroutes"},
    "rbac.authorization.k8s.io": {"Role": "roles", "RoleBinding": "rolebindings"},
    "scheduling.k8s.io": {"PriorityClass": "priorityclasses"},
}


def fleet_label(fleet: str) -> str:
    return "true" if fleet == DEFAULT_FLEET else fleet


def object_name(fleet: str) -> str:
    """Of a fleet's Lease, its ConfigMap of switches and its controller's Deployment."""
    return "moorage" if fleet == DEFAULT_FLEET else f"moorage-{fleet}"

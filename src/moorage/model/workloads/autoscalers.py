"""What sets a workload's count on each cluster: an HPA, or KEDA's ScaledObject."""

from typing import NamedTuple

from moorage.model.core import catalog
from moorage.model.core.decoding import Lenient, decode
from moorage.model.core.errors import FieldError
from moorage.model.core.objects import Manifest, dig, group_of
from moorage.model.core.units import MAX_COUNT, Count, Positive

# For each kind, the pointers to its floor and its ceiling.
BOUNDS = {
    catalog.HPA: ("/spec/minReplicas", "/spec/maxReplicas"),
    catalog.SCALED_OBJECT: ("/spec/minReplicaCount", "/spec/maxReplicaCount"),
}
_PAUSED = ("autoscaling.keda.sh/paused", "autoscaling.keda.sh/paused-replicas")


class Autoscaler(NamedTuple):
    """One that `may_idle` takes a running workload below its floor. `manifest` is None if it is not an input."""

    min_replicas: int = 0
    max_replicas: int = MAX_COUNT
    may_idle: bool = False
    manifest: Manifest | None = None


class _Target(Lenient, frozen=True):
    name: str
    kind: str = "Deployment"


class _Hpa(Lenient, frozen=True):
    scale_target_ref: _Target
    max_replicas: Positive
    min_replicas: Count = 1

    def __post_init__(self) -> None:
        if self.min_replicas > self.max_replicas:
            raise FieldError("minReplicas is above maxReplicas", "Lower minReplicas.", "minReplicas")


class _ScaledObject(Lenient, frozen=True):
    scale_target_ref: _Target
    min_replica_count: Count = 0
    max_replica_count: Count = 100
    idle_replica_count: Count | None = None

    def __post_init__(self) -> None:
        if self.min_replica_count > self.max_replica_count:
            raise FieldError("minReplicaCount is above maxReplicaCount", "Lower minReplicaCount.", "minReplicaCount")


def read_autoscaler(manifest: Manifest) -> tuple[tuple[str, str, str], Autoscaler]:
    """With the namespace, name and kind of its workload. Raises FieldError or InvalidFieldsError."""
    if manifest.ref.type == catalog.HPA:
        hpa = decode(_Hpa, manifest.body.get("spec"), "spec")
        target, found = hpa.scale_target_ref, Autoscaler(hpa.min_replicas, hpa.max_replicas, False, manifest)
    else:
        scaled = decode(_ScaledObject, manifest.body.get("spec"), "spec")
        may_idle = scaled.idle_replica_count is not None or any(key in manifest.annotations for key in _PAUSED)
        target = scaled.scale_target_ref
        found = Autoscaler(scaled.min_replica_count, scaled.max_replica_count, may_idle, manifest)
    return (manifest.ref.namespace, target.name, target.kind), found


def scales_a_tenant(manifest: Manifest) -> bool:
    """Such a one works on the hub, where the Tenant is, and sets its replicas as a person would."""
    target = dig(manifest.body, "/spec/scaleTargetRef") if manifest.ref.type in BOUNDS else None
    return (group_of(str(dig(target, "/apiVersion"))), dig(target, "/kind")) == catalog.TENANT

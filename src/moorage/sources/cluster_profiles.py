"""SIG Multicluster's ClusterProfiles as an inventory. They name clusters, and say nothing of nodes."""

from collections.abc import Iterable

from moorage.model.core.objects import API_VERSION, GROUP, Json, Manifest, Ref, dig_maps, ref_order

_PROFILE = ("multicluster.x-k8s.io", "clusterprofile")


def with_profiles(manifests: Iterable[Manifest]) -> list[Manifest]:
    """A Cluster of the same name adds its spec, and its labels and its own Ready condition win."""
    found = {manifest.ref: manifest for manifest in manifests}
    # A kind in another letter case would pass for an object to ship, and its cluster for healthy.
    profiles = sorted((ref for ref in found if (ref.group, ref.kind.lower()) == _PROFILE), key=ref_order)
    for profile in map(found.pop, profiles):
        ref = Ref("", profile.ref.name, "Cluster", GROUP)
        own = found.get(ref) or Manifest(ref, {"metadata": {"name": ref.name}, "spec": {}}, profile.origin)
        metadata = own.body["metadata"] | {"labels": profile.labels | own.labels}
        merged = {"metadata": metadata, "status": _status(own.body.get("status") or {}, profile)}
        found[ref] = Manifest(ref, {"apiVersion": API_VERSION, "kind": "Cluster"} | own.body | merged, own.origin)
    return list(found.values())


def _status(own: object, profile: Manifest) -> object:
    """A malformed status is left as it is, for the Cluster's own check to name."""
    if not (isinstance(own, dict) and isinstance(conditions := own.get("conditions") or [], list)):
        return own
    has_its_own = any(found.get("type") == "Ready" for found in dig_maps(own, "/conditions/*"))
    return own if has_its_own else own | {"conditions": conditions + _readiness(profile)}


def _readiness(profile: Manifest) -> list[Json]:
    conditions = dig_maps(profile.body, "/status/conditions/*")
    return [found | {"type": "Ready"} for found in conditions if found.get("type") == "ControlPlaneHealthy"]

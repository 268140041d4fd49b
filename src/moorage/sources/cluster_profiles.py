"""SIG Multicluster's ClusterProfiles as an inventory. They name clusters, and say nothing of nodes."""

from collections.abc import Iterable

from moorage.model.objects import API_VERSION, GROUP, Json, Manifest, Ref, dig_maps, ref_order

_PROFILE = ("multicluster.x-k8s.io", "ClusterProfile")


def with_profiles(manifests: Iterable[Manifest]) -> list[Manifest]:
    """A Cluster of the same name adds its spec, and its labels and status win."""
    found = {manifest.ref: manifest for manifest in manifests}
    for profile in [found.pop(ref) for ref in sorted(found, key=ref_order) if ref.type == _PROFILE]:
        ref = Ref("", profile.ref.name, "Cluster", GROUP)
        own = found.get(ref) or Manifest(ref, {"metadata": {"name": ref.name}, "spec": {}}, profile.origin)
        metadata = own.body["metadata"] | {"labels": profile.labels | own.labels}
        inherited = {"apiVersion": API_VERSION, "kind": "Cluster", "status": {"conditions": _readiness(profile)}}
        found[ref] = Manifest(ref, inherited | own.body | {"metadata": metadata}, own.origin)
    return list(found.values())


def _readiness(profile: Manifest) -> list[Json]:
    conditions = dig_maps(profile.body, "/status/conditions/*")
    return [found | {"type": "Ready"} for found in conditions if found.get("type") == "ControlPlaneHealthy"]

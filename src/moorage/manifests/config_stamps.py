"""For `restartOnConfigChange`: the annotation that makes pods start anew when their ConfigMaps change."""

import hashlib

import msgspec

from moorage.engine.inputs.resolver import Resolver
from moorage.engine.result.assignments import Assignment
from moorage.model.core.annotations import CONFIG_DIGEST
from moorage.model.core.objects import Manifest, dig
from moorage.model.workloads.workload import runs_to_completion

_STAMP = "/metadata/annotations/" + CONFIG_DIGEST.replace("/", "~1")


def config_stamps(
    resolver: Resolver, assignment: Assignment, manifest: Manifest, target: str
) -> tuple[tuple[str, str], ...]:
    """For the pod templates in one of the workload's objects. That of a Job cannot change."""
    workload = assignment.workload
    followers = resolver.following(workload, assignment.policy, target).found
    config_maps = [resolver.inputs.passive[ref] for ref in sorted(followers) if ref.type == ("", "ConfigMap")]
    if runs_to_completion(workload.kind) or not config_maps:
        return ()
    bodies = (resolver.object_at(config_map, target).body for config_map in config_maps)
    content = [(body.get("data"), body.get("binaryData")) for body in bodies]
    digest = hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:16]
    templates = (
        spec.template for spec in workload.kind.components if (spec.member or workload.ref.kind) == manifest.ref.kind
    )
    return tuple((at + _STAMP, digest) for at in templates if at and isinstance(dig(manifest.body, at), dict))

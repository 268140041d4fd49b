"""Follower rules for the objects that name another, such as the Ingress of a Service."""

from collections.abc import Iterator

from moorage.model.core import catalog
from moorage.model.core.objects import Manifest, Ref, dig, dig_maps
from moorage.model.followers.gateways import GRANT, ROUTES, parents_of
from moorage.model.followers.links import ANY_GROUP, GATEWAY_API, INGRESSES, KEDA, SERVICE, Link, linked, text

ANY_NAME = "*"

_BACKEND = Link("/spec/rules/*/backendRefs/*", "Service", typed=True, namespaced=True)
_BACKENDS: dict[tuple[str, str], tuple[Link, ...]] = {
    **dict.fromkeys(
        INGRESSES,
        (
            Link("/spec/defaultBackend/service", "Service"),
            Link("/spec/rules/*/http/paths/*/backend/service", "Service"),
        ),
    ),
    ("route.openshift.io", "Route"): (Link("/spec/to", "Service"), Link("/spec/alternateBackends/*", "Service")),
    **dict.fromkeys(ROUTES, (_BACKEND,)),
}
_FILTER_BACKENDS = tuple(
    _BACKEND._replace(pointer=f"{holder}/filters/*/{field}/backendRef")
    for holder in ("/spec/rules/*", _BACKEND.pointer)
    for field in ("requestMirror", "externalAuth")
)
_SCALED = {
    catalog.HPA: "/spec/scaleTargetRef",
    (KEDA, "ScaledObject"): "/spec/scaleTargetRef",
    ("autoscaling.k8s.io", "VerticalPodAutoscaler"): "/spec/targetRef",
}
_POLICY_TARGETS = (Link("/spec/targetRefs/*", "Service", typed=True), Link("/spec/targetRef", "Service", typed=True))
_PART_OF: dict[tuple[str, str], tuple[Link, ...]] = {
    ("discovery.k8s.io", "EndpointSlice"): (Link("/metadata/labels/kubernetes.io~1service-name", "Service"),),
    (GATEWAY_API, "BackendTLSPolicy"): _POLICY_TARGETS,
    ("gateway.networking.x-k8s.io", "XBackendTrafficPolicy"): _POLICY_TARGETS,
}
_TOKEN_OF = Link("/metadata/annotations/kubernetes.io~1service-account.name", "ServiceAccount")
_CLAIM = Link("/spec/claimRef", "PersistentVolumeClaim", namespaced=True)


def is_token(manifest: Manifest) -> bool:
    return manifest.body.get("type") == "kubernetes.io/service-account-token" and manifest.ref.type == catalog.SECRET


def account_of(manifest: Manifest) -> list[Ref]:
    """The ServiceAccount of a token Secret."""
    return _refs(manifest, _TOKEN_OF) if is_token(manifest) else []


def backends_of(manifest: Manifest) -> list[Ref]:
    """All that an Ingress or a route sends requests to."""
    in_filters = _FILTER_BACKENDS if manifest.ref.type in ROUTES else ()
    return _refs(manifest, *_BACKENDS.get(manifest.ref.type, ()), *in_filters)


def pointed_at(manifest: Manifest) -> Iterator[Ref]:
    """What an object is there for, and what works without it. The group may be ANY_GROUP, and the name ANY_NAME."""
    ref, body = manifest.ref, manifest.body
    if ref.type in _BACKENDS:
        yield from _refs(manifest, *_BACKENDS[ref.type])
        yield from (parent for parent, _ in parents_of(manifest) if parent.type == SERVICE)  # A mesh's route.
    elif ref.type in _SCALED:
        for scaled in _refs(manifest, Link(_SCALED[ref.type], "Deployment", ANY_GROUP, typed=True)):
            yield scaled._replace(group="apps") if scaled.group == "extensions" else scaled
    elif ref.group == catalog.RBAC:
        subjects = _refs(manifest, Link("/subjects/*", "", typed=True, namespaced=True))
        yield from (subject._replace(group="") for subject in subjects if subject.kind == "ServiceAccount")
    elif ref.type == GRANT:
        # One for a Secret comes with the Gateway that uses it, and not with every pod that has a Secret.
        for target in dig_maps(body, "/spec/to/*"):
            if target.get("kind") == "Service" and target.get("group") in (None, "", "core"):
                yield Ref(ref.namespace, text(target.get("name")) or ANY_NAME, "Service", "")
    else:
        yield from account_of(manifest)


def part_of(manifest: Manifest) -> list[Ref]:
    """What an object points at, and what does not work without it."""
    ref = manifest.ref
    if ref.type == ("", "Endpoints"):
        return [ref._replace(kind="Service")]
    if ref.type == ("", "PersistentVolume"):
        # A cluster that binds a volume writes the claim's uid. Without one, a user has set the volume aside for it.
        return [] if dig(manifest.body, "/spec/claimRef/uid") else _refs(manifest, _CLAIM)
    return _refs(manifest, *_PART_OF[ref.type]) if ref.type in _PART_OF else []


def _refs(manifest: Manifest, *links: Link) -> list[Ref]:
    return [reference.ref for reference in linked(manifest.body, links, manifest.ref.namespace)]

"""Follower rules of Gateway API: who may use a Gateway, and who may name an object in another namespace."""

from collections.abc import Iterator, Mapping

from moorage.model.core.objects import Json, Manifest, Ref, dig, dig_all, dig_maps
from moorage.model.followers.links import GATEWAY_API, Link, Reference, linked, read_link, selects, text

GATEWAY = (GATEWAY_API, "Gateway")
LISTENER_SETS = ((GATEWAY_API, "ListenerSet"), ("gateway.networking.x-k8s.io", "XListenerSet"))
WITH_LISTENERS = (GATEWAY, *LISTENER_SETS)
ROUTES = tuple((GATEWAY_API, f"{protocol}Route") for protocol in ("HTTP", "GRPC", "TLS", "TCP", "UDP"))
WITH_PARENTS = {*ROUTES, *LISTENER_SETS}
GRANT = (GATEWAY_API, "ReferenceGrant")

_PARENT = Link("", "Gateway", GATEWAY_API, typed=True, namespaced=True)
_CERTIFICATES = (Link("/tls/certificateRefs/*", "Secret", typed=True, namespaced=True),)


def listeners_of(manifest: Manifest) -> list[Json]:
    return list(dig_maps(manifest.body, "/spec/listeners/*")) if manifest.ref.type in WITH_LISTENERS else []


def certificates_of(listeners: list[Json], namespace: str) -> Iterator[Reference]:
    for listener in listeners:
        yield from linked(listener, _CERTIFICATES, namespace)


def parents_of(manifest: Manifest) -> Iterator[tuple[Ref, Json]]:
    """What a route or a ListenerSet attaches to, each with the field that says so."""
    if manifest.ref.type in WITH_PARENTS:
        for pointer in ("/spec/parentRefs/*", "/spec/parentRef"):
            for field in dig_maps(manifest.body, pointer):
                if parent := read_link(field, _PARENT, manifest.ref.namespace):
                    yield parent.ref, field


def listeners_used(child: Manifest, field: Json, parent: Manifest, labels: Mapping[str, str]) -> list[Json] | None:
    """None if the parent does not let the child in. `labels` are those of the child's namespace."""
    is_near = child.ref.namespace == parent.ref.namespace
    if child.ref.type in LISTENER_SETS:
        return [] if is_near or _admits(dig(parent.body, "/spec/allowedListeners/namespaces"), labels) else None
    hosts = [text(host) for host in dig_all(child.body, "/spec/hostnames/*")]
    used = [
        listener
        for listener in listeners_of(parent)
        if field.get("sectionName") in (None, listener.get("name"))
        and field.get("port") in (None, listener.get("port"))
        and (not hosts or any(_overlap(host, text(listener.get("hostname"))) for host in hosts))
        and (is_near or _admits(dig(listener, "/allowedRoutes/namespaces"), labels))
    ]
    return used if used or is_near else None


def _admits(namespaces: object, labels: Mapping[str, str]) -> bool:
    source = dig(namespaces, "/from")
    return source == "All" or (source == "Selector" and selects(dig(namespaces, "/selector"), labels))


def _overlap(host: str, served: str) -> bool:
    def covers(wildcard: str, name: str) -> bool:
        return wildcard.startswith("*.") and name.endswith(wildcard[1:])

    return served in ("", host) or covers(served, host) or covers(host, served)


def permits(grant: Manifest, referrer: Ref, named: Ref) -> bool:
    """For a ReferenceGrant in the namespace of `named`."""
    return any(
        _type_of(source) == referrer.type and source.get("namespace") == referrer.namespace
        for source in dig_maps(grant.body, "/spec/from/*")
    ) and any(
        _type_of(target) == named.type and text(target.get("name")) in ("", named.name)
        for target in dig_maps(grant.body, "/spec/to/*")
    )


def _type_of(entry: Json) -> tuple[str, str]:
    group = text(entry.get("group"))
    return "" if group == "core" else group, text(entry.get("kind"))

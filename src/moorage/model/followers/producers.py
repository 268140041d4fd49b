"""Follower rules for the objects that make a controller write a Secret or a ConfigMap."""

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

from moorage.model.core.objects import Manifest, Ref, dig, dig_all, group_of
from moorage.model.followers.gateways import WITH_LISTENERS, certificates_of, listeners_of
from moorage.model.followers.links import (
    BUNDLE,
    CERT_MANAGER,
    EXTERNAL_SECRETS,
    INGRESSES,
    SECRETS_STORE,
    Link,
    Reference,
    linked,
    selects,
    text,
)

_SECRET_NAMES = {
    (CERT_MANAGER, "Certificate"): "/spec/secretName",
    (SECRETS_STORE, "SecretProviderClass"): "/spec/secretObjects/*/secretName",
    ("bitnami.com", "SealedSecret"): "/metadata/name",
}


class Role(Enum):
    CREATES = auto()
    # It adds keys to an object that something else must create.
    MERGES = auto()
    # An Ingress or a Gateway, for which cert-manager makes a Certificate unless there is one.
    REQUESTS = auto()


class Product(NamedTuple):
    """That of a cluster-scoped producer has no namespace: ask `produces_in`."""

    ref: Ref
    role: Role


def products_of(manifest: Manifest) -> Iterator[Product]:
    ref, body = manifest.ref, manifest.body
    if pointer := _SECRET_NAMES.get(ref.type):
        yield from (Product(made.ref, Role.CREATES) for made in linked(body, [Link(pointer, "Secret")], ref.namespace))
    elif ref.type == (EXTERNAL_SECRETS, "ExternalSecret"):
        yield from _target(dig(body, "/spec/target"), ref.namespace, ref.name)
    elif ref.type == (EXTERNAL_SECRETS, "ClusterExternalSecret"):
        name = text(dig(body, "/spec/externalSecretName")) or ref.name
        yield from _target(dig(body, "/spec/externalSecretSpec/target"), "", name)
    elif ref.type == BUNDLE:
        for field, kind in (("configMap", "ConfigMap"), ("secret", "Secret")):
            if dig(body, f"/spec/target/{field}"):
                yield Product(Ref("", ref.name, kind, ""), Role.CREATES)
    elif ref.type in INGRESSES or ref.type in WITH_LISTENERS:
        # cert-manager writes only in the namespace of the object that asks.
        asked = (secret.ref for secret in _certificates_asked_for(manifest))
        yield from (Product(secret, Role.REQUESTS) for secret in asked if secret.namespace == ref.namespace)


def produces_in(producer: Manifest, namespace: str, labels: Mapping[str, str]) -> bool:
    """Whether a cluster-scoped producer writes to a namespace with these labels."""
    spec = producer.body.get("spec")
    selectors = [*dig_all(spec, "/namespaceSelector"), *dig_all(spec, "/namespaceSelectors/*")]
    if producer.ref.type == BUNDLE and not selectors:
        return True
    return namespace in dig_all(spec, "/namespaces/*") or any(selects(selector, labels) for selector in selectors)


def _target(target: object, namespace: str, default_name: str) -> Iterator[Product]:
    policy = dig(target, "/creationPolicy")
    if policy != "None":
        kind, version = text(dig(target, "/manifest/kind")), text(dig(target, "/manifest/apiVersion"))
        made = Ref(namespace, text(dig(target, "/name")) or default_name, kind or "Secret", group_of(version))
        yield Product(made, Role.MERGES if policy == "Merge" else Role.CREATES)


def _certificates_asked_for(manifest: Manifest) -> Iterator[Reference]:
    notes, namespace = manifest.annotations, manifest.ref.namespace
    has_issuer = notes.get(f"{CERT_MANAGER}/issuer") or notes.get(f"{CERT_MANAGER}/cluster-issuer")
    if manifest.ref.type in INGRESSES and (has_issuer or notes.get("kubernetes.io/tls-acme") == "true"):
        yield from linked(manifest.body, [Link("/spec/tls/*/secretName", "Secret")], namespace)
    elif has_issuer:
        yield from certificates_of(listeners_of(manifest), namespace)

"""Helpers for reading the fields by which one object names another."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError, InvalidFieldsError
from moorage.model.core.objects import Ref, dig_all, group_of
from moorage.model.core.selectors import LabelSelector

ANY_GROUP = "*"
CERT_MANAGER = "cert-manager.io"
EXTERNAL_SECRETS = "external-secrets.io"
GATEWAY_API = "gateway.networking.k8s.io"
KEDA = "keda.sh"
SECRETS_STORE = "secrets-store.csi.x-k8s.io"

SERVICE = ("", "Service")
ACCOUNT = ("", "ServiceAccount")
INGRESSES = (("networking.k8s.io", "Ingress"), ("extensions", "Ingress"))
BUNDLE = (f"trust.{CERT_MANAGER}", "Bundle")


class Reference(NamedTuple):
    """`ref` has the referrer's namespace, whatever the scope of its kind, unless the referrer gives another.

    A missing `required` one is warned about.
    """

    ref: Ref
    required: bool


class Link(NamedTuple):
    """A field that holds a name, or a mapping with a `name`."""

    pointer: str
    kind: str
    group: str = ""
    required: bool = False
    # The mapping may give another kind and group. Such an object is often the platform's, and so is never required.
    typed: bool = False
    # The mapping may give another namespace.
    namespaced: bool = False


def text(value: object) -> str:
    return value if isinstance(value, str) else ""


def linked(value: object, links: Iterable[Link], namespace: str) -> Iterator[Reference]:
    for link in links:
        for field in dig_all(value, link.pointer):
            if reference := read_link(field, link, namespace):
                yield reference


def read_link(field: object, link: Link, namespace: str) -> Reference | None:
    name, kind, group = field, link.kind, link.group
    if isinstance(field, dict):
        name = field.get("name")
        if link.namespaced:
            namespace = text(field.get("namespace")) or namespace
        if link.typed:
            kind = text(field.get("kind")) or kind
            given = text(field.get("group") or field.get("apiGroup")) or group_of(text(field.get("apiVersion")))
            group = "" if given == "core" or (kind == "Service" and not given) else given or group
    if not (name and isinstance(name, str) and kind):
        return None
    always_there = (kind, name) == ("ServiceAccount", "default")
    return Reference(Ref(namespace, name, kind, group), link.required and kind == link.kind and not always_there)


def selects(selector: object, labels: Mapping[str, str]) -> bool:
    """A selector that is absent or unreadable selects nothing."""
    try:
        return selector is not None and decode(LabelSelector, selector).matches(labels)
    except (FieldError, InvalidFieldsError):
        return False

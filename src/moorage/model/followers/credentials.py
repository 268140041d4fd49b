"""Follower rules for the Secrets that issuers, secret stores and KEDA triggers log in with.

They have hundreds of such fields, and each new provider adds some. So a field is known by its name and its shape.
"""

from collections.abc import Iterator

from moorage.model.core.objects import Json, Manifest
from moorage.model.followers.links import BUNDLE, CERT_MANAGER, EXTERNAL_SECRETS, KEDA, Link, Reference, read_link

GENERATORS = f"generators.{EXTERNAL_SECRETS}"
# Each kind, with the namespace in which its controller reads if that is not the object's own. That is a flag of the
# controller, and these are its values after the project's usual install.
_HOLDERS = {
    (CERT_MANAGER, "Issuer"): "",
    (CERT_MANAGER, "ClusterIssuer"): "cert-manager",
    BUNDLE: "cert-manager",
    (KEDA, "TriggerAuthentication"): "",
    (KEDA, "ClusterTriggerAuthentication"): "keda",
    (EXTERNAL_SECRETS, "SecretStore"): "",
    (EXTERNAL_SECRETS, "ClusterSecretStore"): "",
}
_KIND_BY_FIELD = {
    **dict.fromkeys(("serviceAccountRef", "serviceAccount"), "ServiceAccount"),
    **dict.fromkeys(("configMap", "configMapTargetRef", "credConfig"), "ConfigMap"),
    **dict.fromkeys(("secret", "clientCert"), "Secret"),
}
_KIND_BY_TEXT_FIELD = {"secretName": "Secret", "serviceAccountName": "ServiceAccount"}


def credentials_of(manifest: Manifest) -> Iterator[Reference]:
    ref = manifest.ref
    if ref.type not in _HOLDERS and ref.group != GENERATORS:
        return
    home = _HOLDERS.get(ref.type, "")
    for field, kind, value in _fields("spec", manifest.body.get("spec")):
        # cert-manager makes the key of an ACME account that has none.
        is_made = ref.group == CERT_MANAGER and field == "privateKeySecretRef"
        link = Link("", kind, required=not is_made, namespaced=not home)
        if reference := read_link(value, link, home or ref.namespace):
            yield reference


def _fields(field: str, value: object) -> Iterator[tuple[str, str, object]]:
    """Each field that names an object, at any depth, with that object's kind."""
    if isinstance(value, list):
        for entry in value:
            yield from _fields(field, entry)
    elif isinstance(value, dict):
        if "name" in value and (kind := _kind_of(field, value)):
            yield field, kind, value
        for key, entry in value.items():
            if key != "podTemplate":  # A solver's pods run in the namespace of each Certificate.
                yield from _fields(str(key), entry)
    elif field in _KIND_BY_TEXT_FIELD:
        yield field, _KIND_BY_TEXT_FIELD[field], value


def _kind_of(field: str, selector: Json) -> str:
    if field == "caProvider":
        return "ConfigMap" if selector.get("type") == "ConfigMap" else "Secret"
    return _KIND_BY_FIELD.get(field, "Secret" if "key" in selector or field.endswith("Ref") else "")

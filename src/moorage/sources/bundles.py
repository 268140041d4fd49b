"""Packs manifests into a bundle's objects, and takes them out again."""

import base64
import binascii
import hashlib
from collections.abc import Callable, Iterator, Sequence

import msgspec

from moorage.model.api.bundles import (
    BUNDLES,
    MOST_OBJECTS,
    SECRET_TYPE,
    BundleSpec,
    is_secret_part,
    part_ref,
    secret_ref,
)
from moorage.model.core import catalog
from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError, InputError, InvalidFieldsError, Problem
from moorage.model.core.objects import API_VERSION, GROUP, HOME, Json, Manifest, Origin, Ref, dig, is_too_deep
from moorage.sources.documents import Document
from moorage.sources.identities import identify

# etcd takes 1.5 MiB for one object, and a Secret's values may have 1 MiB.
_PART_BYTES = 700_000
_MOST_BYTES = {"Secret": 1_000_000, "": 1_400_000}
# A client-side apply would copy each part into an annotation, which has room for a quarter of a MiB.
_SERVER_SIDE = {"argocd.argoproj.io/sync-options": "ServerSideApply=true"}
_AGAIN = "Apply all that `moorage bundle` printed."


class IncompleteError(InputError):
    """A part is missing, or is of another version of the bundle."""


def pack(bundle: Ref, manifests: Sequence[Manifest], labels: Json) -> list[Json]:
    """The bundle itself comes last, so that its parts are there before it. Raises InputError."""
    if problems := [problem for manifest in manifests for problem in _refusals(bundle, manifest)]:
        raise InputError(problems)
    if len(manifests) > MOST_OBJECTS:
        raise InputError([Problem("", 0, str(bundle), f"it passes the limit of {MOST_OBJECTS:,} objects", "Split it.")])
    secrets = [manifest for manifest in manifests if manifest.ref.type == catalog.SECRET]
    others = [manifest for manifest in manifests if manifest.ref.type != catalog.SECRET]
    first, *parts = list(_in_parts(others)) or [[]]
    secret_parts = list(_in_parts(secrets))
    digest = _digest([first, parts, [secret.body["metadata"] for secret in secrets], len(secret_parts)])

    def whole(ref: Ref, **fields: object) -> Json:
        metadata = {"name": ref.name, "namespace": ref.namespace, "labels": labels, "annotations": _SERVER_SIDE}
        api_version = API_VERSION if ref.group else "v1"
        return {"apiVersion": api_version, "kind": ref.kind, "metadata": _filled(metadata), **fields}

    def secret(number: int, bodies: list[Json]) -> Json:
        data = {"digest": digest.encode(), "values": values.encode(), "manifests": msgspec.json.encode(bodies)}
        encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
        return whole(secret_ref(bundle, number), type=SECRET_TYPE, data=encoded)

    values = _digest(secret_parts)
    return [
        *(secret(number, bodies) for number, bodies in enumerate(secret_parts, 1)),
        *(
            whole(part_ref(bundle, number), spec={"partOf": bundle.name, "digest": digest, "manifests": bodies})
            for number, bodies in enumerate(parts, 1)
        ),
        whole(
            bundle, spec={"digest": digest, "parts": len(parts), "secretParts": len(secret_parts), "manifests": first}
        ),
    ]


def _filled(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value}


def _digest(content: object) -> str:
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:16]


def _in_parts(manifests: Sequence[Manifest]) -> Iterator[list[Json]]:
    part, room = list[Json](), _PART_BYTES
    for manifest in manifests:
        size = len(msgspec.json.encode(manifest.body))
        if size > (most := _MOST_BYTES.get(manifest.ref.kind, _MOST_BYTES[""])):
            raise InputError(manifest.problems(FieldError(f"it passes the limit of {most:,} bytes", "Split it.")))
        if part and size > room:
            yield part
            part, room = [], _PART_BYTES
        part.append(manifest.body)
        room -= size
    if part:
        yield part


def _refusals(bundle: Ref, manifest: Manifest) -> list[Problem]:
    ref = manifest.ref
    if ref.group == GROUP or is_secret_part(manifest):
        fault = FieldError("a bundle cannot hold Moorage's own kinds", "Put it on the hub as it is.")
    elif HOME in (ref.namespace, ref.type == catalog.NAMESPACE and ref.name):
        fault = FieldError(f"{HOME} is Moorage's own namespace", "Use another.")
    elif bundle.namespace and ref.namespace != bundle.namespace:
        cause = f"a Bundle holds only objects of its own namespace, {bundle.namespace}"
        fault = FieldError(cause, "An administrator can make it a ClusterBundle.")
    else:
        return []
    return manifest.problems(fault)


def is_part(manifest: Manifest) -> bool:
    return is_secret_part(manifest) or (manifest.ref.type in BUNDLES and bool(dig(manifest.body, "/spec/partOf")))


def unpack(bundle: Manifest, find: Callable[[Ref], Manifest | None]) -> list[Manifest]:
    """All that it holds. Raises IncompleteError, or another InputError."""
    spec = _spec(bundle)
    if max(spec.parts, spec.secret_parts) > MOST_OBJECTS:
        raise InputError(bundle.problems(FieldError(f"it passes the limit of {MOST_OBJECTS:,} parts", "Split it.")))

    def part(ref: Ref, digest_of: Callable[[Manifest], str]) -> Manifest:
        if (found := find(ref)) is None or digest_of(found) != spec.digest:
            lacking = "is of another version" if found else "is not there"
            raise IncompleteError(bundle.problems(FieldError(f"its part {ref} {lacking}", _AGAIN)))
        return found

    parts = [part(part_ref(bundle.ref, n), lambda found: _spec(found).digest) for n in range(1, spec.parts + 1)]
    secrets = [
        part(secret_ref(bundle.ref, n), lambda found: _value(found, "digest").decode(errors="replace"))
        for n in range(1, spec.secret_parts + 1)
    ]
    if len({_value(found, "values") for found in secrets}) > 1:
        raise IncompleteError(bundle.problems(FieldError("its Secrets are of different versions", _AGAIN)))
    namespace = bundle.ref.namespace or "default"
    documents = [(document, namespace) for found in (bundle, *parts) for document in _open_documents(found)]
    documents += [(document, namespace) for found in secrets for document in _secret_documents(found)]
    if len(documents) > MOST_OBJECTS:
        raise InputError(bundle.problems(FieldError(f"it passes the limit of {MOST_OBJECTS:,} objects", "Split it.")))
    if any(is_too_deep(document.body) for document, _ in documents):
        raise InputError(bundle.problems(FieldError("one of its objects is nested too deeply", "Flatten it.")))
    manifests, problems = identify(documents)
    if problems := problems + [problem for manifest in manifests for problem in _refusals(bundle.ref, manifest)]:
        raise InputError(problems)
    return manifests


def _spec(bundle: Manifest) -> BundleSpec:
    try:
        return decode(BundleSpec, bundle.body.get("spec"), "spec")
    except (FieldError, InvalidFieldsError) as error:
        raise InputError(bundle.problems(error)) from None


def _value(secret: Manifest, key: str) -> bytes:
    try:
        return base64.b64decode(str(dig(secret.body, f"/data/{key}") or "")) if is_secret_part(secret) else b""
    except (binascii.Error, ValueError):
        return b""


def _is_secret(body: Json) -> bool:
    return (body.get("apiVersion"), body.get("kind")) == ("v1", "Secret")


def _open_documents(part: Manifest) -> Iterator[Document]:
    file, find_line, prefix = part.origin.file, part.origin.find_line, part.origin.prefix
    for index, body in enumerate(_spec(part).manifests):
        if _is_secret(body):
            fault = FieldError(
                "a Secret's values belong in a Secret", "Use `moorage bundle`.", "spec", "manifests", index
            )
            raise InputError(part.problems(fault))
        yield Document(body, Origin(file, find_line, (*prefix, "spec", "manifests", index)))


def _secret_documents(part: Manifest) -> list[Document]:
    try:
        bodies = msgspec.json.decode(_value(part, "manifests"), type=list[Json])
    except (msgspec.DecodeError, RecursionError):
        bodies = []
    if not (bodies and all(map(_is_secret, bodies))):
        raise InputError(part.problems(FieldError("it does not hold a list of Secrets", _AGAIN)))
    return [Document(body, Origin(part.origin.file)) for body in bodies]


def unpacked(manifests: Sequence[Manifest]) -> tuple[list[Manifest], list[Problem]]:
    """For files: with each bundle's objects in its place."""
    bundles = [manifest for manifest in manifests if manifest.ref.type in BUNDLES and not is_part(manifest)]
    found = {manifest.ref: manifest for manifest in manifests}
    plain = {ref: m for ref, m in found.items() if ref.type not in BUNDLES and not is_secret_part(m)}
    problems: list[Problem] = []
    for bundle in bundles:
        try:
            for manifest in unpack(bundle, found.get):
                if (first := plain.setdefault(manifest.ref, manifest)).body != manifest.body:
                    twice = FieldError(f"defined twice: it is also in {first.origin.file}", "Keep one of them.")
                    problems += manifest.problems(twice)
        except InputError as error:
            problems += error.problems
    named = {(bundle.ref.type, bundle.ref.namespace, bundle.ref.name) for bundle in bundles}
    for part in (manifest for manifest in manifests if manifest.ref.type in BUNDLES and is_part(manifest)):
        if (part.ref.type, part.ref.namespace, str(part.body["spec"]["partOf"])) not in named:
            problems += part.problems(FieldError("its bundle is not among the inputs", "Add it.", "spec", "partOf"))
    return list(plain.values()), problems

"""One object of the hub, as the cache holds it."""

from functools import cached_property
from typing import NamedTuple

import msgspec

from moorage.delivery.copies import MANAGER
from moorage.hub.kinds import SUMMED_KINDS
from moorage.kube.decoding import decoded
from moorage.kube.discovery import Resource
from moorage.manifests.cleaning import tells_authors_apart
from moorage.model.core.authorship import CONTROLLERS, is_count_written, is_made_by_kubernetes, without_count
from moorage.model.core.objects import GROUP, Json, Manifest, Origin, Ref, dig


class _Parts(NamedTuple):
    manifest: Manifest
    status: Json = {}
    version: str = ""
    generation: int = 0
    has_count_in_doubt: bool = False
    status_writer: str = ""
    replicas: int | None = None


class Entry:
    """It stays bytes until it is asked for, which those outside the fleet never are."""

    def __init__(self, resource: Resource, raw: bytes) -> None:
        self.resource, self._raw = resource, raw

    @cached_property
    def _parts(self) -> _Parts:
        resource = self.resource
        body = decoded(msgspec.json.decode, self._raw) | {"apiVersion": resource.api_version, "kind": resource.kind}
        self._raw = b""
        metadata, status = body["metadata"], body.pop("status", None) or {}
        version, generation = metadata.pop("resourceVersion", ""), metadata.pop("generation", 0)
        ref = Ref(metadata.get("namespace", ""), metadata["name"], resource.kind, resource.group)
        if ref.type in ((GROUP, "Shard"), (GROUP, "ShardPool")):  # The next plan starts from these.
            body["status"] = {
                key: status[key] for key in ("load", "loads", "slackSince", "compactingTo") if key in status
            }
            body["status"]["conditions"] = [c for c in status.get("conditions", ()) if c.get("type") == "Ready"]
        manifest = Manifest(ref, body, Origin(origin_of(ref)))
        is_written, is_made = is_count_written(manifest), is_made_by_kubernetes(body)
        # These are large, and change with each write, so only what is asked of them later stays.
        entries = metadata.pop("managedFields", None) or []
        if is_made:
            metadata["managedFields"] = [{"manager": CONTROLLERS}]
        elif tells_authors_apart(ref.type):
            written = (entry for entry in entries if entry.get("subresource") != "status")
            metadata["managedFields"] = [{key: v for key, v in entry.items() if key != "time"} for entry in written]
        is_summed = ref.type in SUMMED_KINDS
        return _Parts(
            manifest=without_count(manifest) if is_written is False else manifest,
            status=status if is_summed or resource.group == GROUP else {},
            version=version,
            generation=generation,
            has_count_in_doubt=is_written is None,
            status_writer=_last_to_write_status(entries) if is_summed else "",
            replicas=dig(body, "/spec/replicas") if is_summed else None,
        )

    @property
    def manifest(self) -> Manifest:
        """Without its status, and without the fields that change whenever that does."""
        return self._parts.manifest

    @property
    def status(self) -> Json:
        return self._parts.status

    @property
    def version(self) -> str:
        return self._parts.version

    @property
    def generation(self) -> int:
        return self._parts.generation

    @property
    def has_count_in_doubt(self) -> bool:
        return self._parts.has_count_in_doubt

    @property
    def has_foreign_status(self) -> bool:
        """Whether another controller was the last to write its status."""
        return self._parts.status_writer not in ("", MANAGER)

    @property
    def has_own_status(self) -> bool:
        return self._parts.status_writer == MANAGER

    @property
    def replicas(self) -> int | None:
        """As the hub has them, even if that is only its default."""
        return self._parts.replicas

    @property
    def uid(self) -> str:
        return str(self.manifest.body["metadata"].get("uid", ""))

    @property
    def is_deleting(self) -> bool:
        return "deletionTimestamp" in self.manifest.body["metadata"]


class Contained(Entry):
    """An object inside a bundle, or a hook inside the Secret of a Helm release. That is its `holder`."""

    def __init__(self, manifest: Manifest, holder: Ref) -> None:
        ref = manifest.ref
        super().__init__(Resource(manifest.api_version, ref.kind, ""), b"")
        self._parts, self.holder = _Parts(Manifest(ref, manifest.body, Origin(origin_of(ref)))), holder


def _last_to_write_status(entries: list[Json]) -> str:
    """Times are in whole seconds, and a tie goes to the other."""
    writers = [entry for entry in entries if entry.get("subresource") == "status"]
    last = max(writers, key=lambda entry: (entry.get("time", ""), entry.get("manager") != MANAGER), default=None)
    return str(last.get("manager")) if last else ""


def origin_of(ref: Ref) -> str:
    """Stands where a file's name would, so that a problem leads back to its object."""
    return f"{ref.kind}.{ref.group}/{ref.path}"

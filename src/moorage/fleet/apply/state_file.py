"""The state file of `apply`: where each workload is, and which clusters and objects are this fleet's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from moorage.fleet.files.staging import File, replace_files
from moorage.model.api.inputs import assemble
from moorage.model.api.node_groups import ObservedGroup, lasting
from moorage.model.api.placements import Record
from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError, InputError, InvalidFieldsError, Problem
from moorage.model.core.objects import Json, Origin, Ref, dig_all
from moorage.sources.documents import Document
from moorage.sources.identities import identify

FORMAT = 1


class _Stored(Struct):
    format: int
    fleet: str
    clusters: dict[str, str]
    kinds: list[tuple[str, str]]
    placements: list[dict[str, Any]]


@dataclass
class State:
    """`fleet` is empty if there is no file. `clusters` has each one's UID, and `kinds` all that were ever sent."""

    path: Path
    fleet: str = ""
    clusters: dict[str, str] = field(default_factory=dict)
    kinds: set[tuple[str, str]] = field(default_factory=set)
    records: dict[Ref, Record] = field(default_factory=dict)
    node_groups: dict[str, Sequence[ObservedGroup]] = field(default_factory=dict)
    # By digest.
    revisions: dict[str, str] = field(default_factory=dict)
    _written: Json = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "State":
        """Raises InputError."""
        try:
            written = msgspec.json.decode(path.read_bytes().removeprefix(b"\xef\xbb\xbf"), type=dict)
            if isinstance(written.get("format"), int) and written["format"] > FORMAT:
                raise InputError([Problem(str(path), 0, "", "a later release wrote this state", "Upgrade Moorage.")])
            stored = msgspec.convert(written, _Stored)
            groups = decode(dict[str, tuple[ObservedGroup, ...]], written.get("nodeGroups"), "nodeGroups")
            revisions = decode(dict[str, str], written.get("revisions"), "revisions")
        except FileNotFoundError:
            return cls(path)
        except OSError as error:
            raise _failure(path, "read", error) from None
        except (msgspec.DecodeError, RecursionError, FieldError, InvalidFieldsError) as error:
            remedy = "Restore it, or move it away to have it rebuilt from the clusters."
            raise InputError([Problem(str(path), 0, "", f"this is not a state file: {error}", remedy)]) from None
        manifests, unidentified = identify(
            [(Document(body, Origin(str(path))), "default") for body in stored.placements]
        )
        inputs, unsound = assemble(manifests)
        if unidentified or unsound:
            raise InputError(unidentified + unsound)
        kinds = set(stored.kinds)
        return cls(path, stored.fleet, stored.clusters, kinds, inputs.records, dict(groups), revisions, written)

    def save(self, records: list[Json]) -> None:
        """Writes nothing if nothing differs, and keeps fields that it does not know."""
        stored = _Stored(FORMAT, self.fleet, dict(sorted(self.clusters.items())), sorted(self.kinds), records)
        written = self._written | msgspec.json.decode(msgspec.json.encode(stored))
        if groups := {name: lasting(found) for name, found in sorted(self.node_groups.items()) if found}:
            written["nodeGroups"] = groups
        kept = {digest for record in records for digest in dig_all(record, "/spec/rollout/revisions/*/digest")}
        if kept or "revisions" in written:
            written["revisions"] = {digest: self.revisions[digest] for digest in sorted(kept & self.revisions.keys())}
        if written != self._written:
            text = msgspec.json.format(msgspec.json.encode(written), indent=1).decode() + "\n"
            try:
                replace_files([File(self.path.resolve(), text)], durable=True)
            except OSError as error:
                raise _failure(self.path, "write", error) from None
            self._written = written


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The operating system lets go of the lock when its holder dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(f"{path.resolve()}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            [Problem(str(path), 0, "", "another apply is using this state", "Wait for it to end.")]
        ) from None
    except OSError as error:
        raise _failure(path, "lock", error) from None
    try:
        yield
    finally:
        lock.release()


def _failure(path: Path, verb: str, error: OSError) -> InputError:
    cause = f"cannot {verb} it: {(error.strerror or 'unknown error').lower()}"
    return InputError([Problem(str(path), 0, "", cause, "Check the path, its permissions and the free space.")])

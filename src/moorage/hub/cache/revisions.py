"""Revisions on the hub. They are ConfigMaps in Moorage's own namespace, where no namespace's user can forge one."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from moorage.hub.cache.notes import write_note
from moorage.hub.cache.store import Store
from moorage.hub.kinds import REVISION
from moorage.kube.client import Version
from moorage.kube.discovery import CONFIG_MAPS
from moorage.kube.errors import ApiError, KubeError
from moorage.kube.tasks import in_batches
from moorage.model.api.placements import Record
from moorage.model.core.objects import HOME, Json, Ref

_PART_CHARACTERS = 900_000
# A Placement that is lost, or is being restored, gets this long to come back.
_LINGER_SECONDS = 3600


class Revisions(Mapping[str, str]):
    """By digest. A revision never changes, so a plan's thread may read it from the cache."""

    def __init__(self, store: Store, check: Callable[[], None]) -> None:
        self._store, self._check = store, check
        self._prefix = f"{REVISION}{store.label}."
        self._unused_since: dict[str, float] = {}

    def _ref(self, digest: str, part: int) -> Ref:
        return Ref(HOME, f"{self._prefix}{digest}" + (f".{part}" if part else ""), "ConfigMap", "")

    def _part(self, digest: str, part: int) -> Json:
        if (entry := self._store.find(self._ref(digest, part))) is None:
            raise KeyError(digest)
        return entry.manifest.body.get("data") or {}

    def __getitem__(self, digest: str) -> str:
        count = str(self._part(digest, 0)["parts"])
        return "".join(self._part(digest, part)["content"] for part in range(int(count) if count.isdecimal() else 0))

    def __iter__(self) -> Iterator[str]:
        names = (entry.manifest.ref.name for entry in self._store.at_home(("", "ConfigMap")))
        digests = (name.removeprefix(self._prefix) for name in names if name.startswith(self._prefix))
        return iter(dict.fromkeys(digest.partition(".")[0] for digest in digests))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    async def save(self, revisions: Mapping[str, str], namespaces: Mapping[str, str]) -> set[str]:
        """Gives the digests of those that could not be stored. `namespaces` has that of each one's workloads."""
        failed = set()

        async def save_one(digest: str) -> None:
            text = revisions[digest]
            parts = [text[start : start + _PART_CHARACTERS] for start in range(0, len(text), _PART_CHARACTERS)]
            try:
                for number, part in reversed(list(enumerate(parts))):  # The first tells that all are there.
                    data = {"content": part, "parts": str(len(parts)), "namespace": namespaces.get(digest, "")}
                    await self._write(self._ref(digest, number), data)
            except KubeError:
                failed.add(digest)

        await in_batches(map(save_one, revisions), at_once=min(16, len(revisions)))
        return failed

    async def _write(self, ref: Ref, data: Mapping[str, str]) -> None:
        try:
            await write_note(self._store, ref, data, self._check)
        except ApiError as error:
            if error.status != 409 or not (raw := await self._store.client.get(CONFIG_MAPS, HOME, ref.name)):
                raise
            self._store.note(CONFIG_MAPS, raw)  # An earlier try got through.

    async def forget(self, records: Iterable[Record], now: float) -> None:
        """Deletes those that no Placement has kept for a while. A namespace that is outside the fleet keeps its own."""
        kept = {note.digest for record in records if record.spec.rollout for note in record.spec.rollout.revisions}
        self._unused_since = {digest: self._unused_since.get(digest, now) for digest in self if digest not in kept}
        over = {digest for digest, since in self._unused_since.items() if now - since > _LINGER_SECONDS}
        for entry in self._store.at_home(("", "ConfigMap")) if over else ():
            ref, data = entry.manifest.ref, entry.manifest.body.get("data") or {}
            namespace = Ref("", data.get("namespace", ""), "Namespace", "")
            is_away = self._store.stored(namespace) is not None and namespace.name not in self._store.namespaces
            if ref.name.removeprefix(self._prefix).partition(".")[0] in over and not is_away:
                self._check()
                with suppress(ApiError):
                    await self._store.client.delete(CONFIG_MAPS, HOME, ref.name, Version(entry.uid, entry.version))

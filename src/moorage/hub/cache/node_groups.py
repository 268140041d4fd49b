"""What the controller remembers of node groups, so that one with no nodes left is still room.

It is kept in each Cluster's status. A hub that is its own fleet has no Cluster, and gets a ConfigMap.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from moorage.hub.cache.notes import write_note
from moorage.hub.cache.own_cluster import LOCAL
from moorage.hub.cache.store import Store
from moorage.hub.kinds import INVENTORY
from moorage.model.api.node_groups import ObservedGroup, lasting
from moorage.model.api.snapshots import SnapshotSpec
from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError, InvalidFieldsError
from moorage.model.core.objects import GROUP, HOME, Json, Ref, dig

KEY = "nodeGroups"


class NodeGroups:
    def __init__(self, store: Store, check: Callable[[], None]) -> None:
        self._store, self._check = store, check
        self._note = Ref(HOME, f"{INVENTORY}{store.label}-node-groups", "ConfigMap", "")
        self._known: dict[str, Sequence[ObservedGroup]] = {}

    def of(self, clusters: Iterable[str]) -> dict[str, Sequence[ObservedGroup]]:
        self._known = {name: self._known[name] if name in self._known else self._stored(name) for name in clusters}
        return dict(self._known)

    def _stored(self, cluster: str) -> Sequence[ObservedGroup]:
        entry = self._store.find(Ref("", cluster, "Cluster", GROUP))
        with suppress(FieldError, InvalidFieldsError, ValueError):
            stored = entry.status.get(KEY, []) if entry else json.loads(self._noted())
            return decode(tuple[ObservedGroup, ...], stored)
        return ()

    def _noted(self) -> str:
        entry = self._store.find(self._note)
        return str((entry and dig(entry.manifest.body, f"/data/{KEY}")) or "[]")

    def shown(self, cluster: str) -> list[Json] | None:
        """None until it has been read."""
        return lasting(self._known[cluster]) if cluster in self._known else None

    async def take(self, snapshots: Mapping[str, SnapshotSpec], *, is_own_fleet: bool) -> None:
        """Raises KubeError."""
        self._known |= {name: snapshot.node_groups for name, snapshot in snapshots.items()}
        if is_own_fleet and LOCAL in snapshots and (text := json.dumps(self.shown(LOCAL))) != self._noted():
            await write_note(self._store, self._note, {KEY: text}, self._check)

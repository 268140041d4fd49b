"""Clusters that are back under another name, known by the UID of their kube-system namespace.

A deleted Cluster takes its status with it, so the UIDs are kept in a ConfigMap for as long as a Placement has the name.
"""

from collections.abc import Callable, Mapping

from moorage.hub.cache.notes import write_note
from moorage.hub.cache.store import Store
from moorage.hub.kinds import INVENTORY
from moorage.model.api.placements import Record
from moorage.model.core.objects import HOME, Ref


class Renames:
    def __init__(self, store: Store, check: Callable[[], None]) -> None:
        self._store, self._check = store, check
        self._ref = Ref(HOME, f"{INVENTORY}{store.label}", "ConfigMap", "")

    async def find(self, uids: Mapping[str, str], records: Mapping[Ref, Record], *, notes: bool) -> dict[str, str]:
        """The new name for each old one. `uids` has every Cluster, with "" if it does not answer. Raises KubeError."""
        entry = self._store.find(self._ref)
        noted = dict(entry.manifest.body.get("data") or {}) if entry else {}
        if gone := noted.keys() - uids.keys():
            gone &= {target.name for record in records.values() for target in record.spec.entries}
        wanted = {name: uid for name, uid in noted.items() if name in uids or name in gone}
        wanted |= {name: uid for name, uid in uids.items() if uid}
        if notes and wanted != noted:
            await write_note(self._store, self._ref, wanted, self._check)
        names = {uid: name for name, uid in uids.items() if uid}
        return {name: names[noted[name]] for name in gone if noted[name] in names}

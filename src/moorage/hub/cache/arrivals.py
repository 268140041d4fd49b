"""Releases that are still being written to the hub. kubectl sends one object at a time, and Helm prints hooks last."""

from moorage.model.core.objects import Manifest
from moorage.model.core.releases import instance_of
from moorage.model.workloads.hooks import is_hook

_QUIET_SECONDS = 2.0
# One whose objects never stop changing must still be planned.
_LONGEST_SECONDS = 30.0


class Arrivals:
    """A release is known by its label. A hook without one stands for its namespace."""

    def __init__(self) -> None:
        self._changes: dict[tuple[str, str], tuple[float, float]] = {}

    def note(self, manifest: Manifest, now: float) -> None:
        if (name := instance_of(manifest)) or is_hook(manifest):
            self.note_release(manifest.ref.namespace, name, now)

    def note_release(self, namespace: str, name: str, now: float) -> None:
        first, _ = self._changes.get((namespace, name), (now, now))
        self._changes[namespace, name] = first, now

    def unsettled(self, now: float) -> dict[tuple[str, str], float]:
        """Each namespace and name, with the moment at which to look again."""
        due = {
            key: min(last + _QUIET_SECONDS, first + _LONGEST_SECONDS) for key, (first, last) in self._changes.items()
        }
        self._changes = {key: times for key, times in self._changes.items() if due[key] > now}
        return {key: due[key] for key in self._changes}

"""What is known of one member cluster, whether this process watches it or its agent reports it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection

from moorage.delivery.copies import Copy, Inventory, Kind, Unknown
from moorage.kube.discovery import NAMESPACES, Discovery
from moorage.kube.errors import KubeError
from moorage.model.core.objects import Ref
from moorage.model.pods.failures import PodFailure


class MemberCache(ABC):
    """Nothing may be concluded from what it seems to lack, unless it `is_current` and the kind is not `unknown`.

    `kinds` are those of which the fleet's objects are wanted.
    """

    def __init__(self, name: str, fleet: str) -> None:
        self.name, self.fleet = name, fleet
        self.served = Discovery()
        self.own: dict[Ref, Copy] = {}
        self.foreign: dict[Ref, Copy] = {}
        self.kinds: set[Kind] = set()
        self.on_copy: Callable[[Ref, Copy | None, Copy | None], None] = lambda ref, old, new: None

    @property
    @abstractmethod
    def trouble(self) -> KubeError | None: ...

    @property
    @abstractmethod
    def unknown(self) -> dict[Kind, Unknown]:
        """The kinds that cannot be listed now: a right is missing, or their API or conversion webhook is broken."""

    @property
    @abstractmethod
    def node_count(self) -> int: ...

    @abstractmethod
    def is_listed(self, kind: Kind) -> bool: ...

    @abstractmethod
    def tracks(self, kinds: Collection[Kind]) -> bool: ...

    @abstractmethod
    def newest_failure(self, owner: str) -> PodFailure | None:
        """Among the pods of NAMESPACE/KIND/NAME."""

    @abstractmethod
    async def probe(self) -> None:
        """Finds out whether it answers, and tracks what is new among `kinds`. A failure shows in `trouble`."""

    @property
    def is_current(self) -> bool:
        return self.trouble is None

    @property
    def uid(self) -> str:
        """What tells one cluster from another, whatever it is called."""
        system = self.find(Ref("", "kube-system", NAMESPACES.kind, ""))
        return system.uid if system else ""

    def find(self, ref: Ref) -> Copy | None:
        return self.own.get(ref) or self.foreign.get(ref)

    def inventory(self) -> Inventory:
        return Inventory(dict(self.own), dict(self.foreign), self.unknown)

    def _replace(self, ref: Ref, old: Copy | None, new: Copy | None) -> None:
        self.own.pop(ref, None)
        self.foreign.pop(ref, None)
        if new:
            (self.own if new.fleet == self.fleet else self.foreign)[ref] = new
        self.on_copy(ref, old, new)

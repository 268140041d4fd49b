"""Finds which selectors select which pods, without trying each on all."""

from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from moorage.engine.arrays import Mask
from moorage.engine.fleet import Fleet
from moorage.model.api.inputs import Inputs
from moorage.model.core.objects import Ref
from moorage.model.core.selectors import Labels
from moorage.model.pods.terms import PodSelector

T = TypeVar("T")
# A namespace, a label's key and its value. Empty for any.
_Key = tuple[str, str, str]


def _keys_of_selector(selector: PodSelector) -> list[_Key]:
    """Every pod that it selects has one of these."""
    wanted = next((found for found in selector.requirements if found.operator == "In"), None)
    pairs = [(wanted.key, value) for value in set(wanted.values)] if wanted else [("", "")]
    namespaces = set(selector.namespaces) if selector.of_namespace is None else {""}
    return [(namespace, *pair) for namespace in namespaces for pair in pairs]


def _keys_of_pod(namespace: str, labels: Labels) -> list[_Key]:
    return [(scope, key, value) for scope in (namespace, "") for key, value in (("", ""), *labels.items())]


class Selectors(Generic[T]):
    """Selectors, each with something of the caller's. It does not look at a namespace's labels."""

    def __init__(self) -> None:
        self._by_key: dict[_Key, list[tuple[PodSelector, T]]] = {}
        self._scopes: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def add(self, selector: PodSelector, value: T) -> None:
        for key in _keys_of_selector(selector):
            self._by_key.setdefault(key, []).append((selector, value))
            self._scopes.add(key[0])

    def may_select(self, namespace: str) -> bool:
        return namespace in self._scopes or "" in self._scopes

    def selecting(self, namespace: str, labels: Labels) -> Iterator[tuple[PodSelector, T]]:
        for found in filter(None, map(self._by_key.get, _keys_of_pod(namespace, labels))):
            yield from (pair for pair in found if pair[0].matches(labels))


class Labelled(NamedTuple):
    """Like pods. Those of a Snapshot that belong to no planned workload have no `owner`."""

    namespace: str
    labels: Labels
    owner: Ref | None


class PodsByLabel:
    """The other way round: the pods that one more selector would select."""

    def __init__(self, pods: Iterable[Labelled]) -> None:
        self._by_key: dict[_Key, list[Labelled]] = {}
        for found in pods:
            self.add(found)

    def add(self, pods: Labelled) -> None:
        for key in _keys_of_pod(pods.namespace, pods.labels):
            self._by_key.setdefault(key, []).append(pods)

    def selected_by(self, selector: PodSelector) -> Iterator[Labelled]:
        for key in _keys_of_selector(selector):
            yield from (pods for pods in self._by_key.get(key, ()) if selector.matches(pods.labels))


class Namespaces:
    """A namespace has the labels that a cluster is seen to give it, and those of a Namespace among the inputs."""

    def __init__(self, inputs: Inputs, fleet: Fleet) -> None:
        self._inputs, self._fleet = inputs, fleet
        self._covered: dict[tuple[object, ...], Mask] = {}

    def covered(self, selectors: Iterable[PodSelector], namespace: str) -> Mask | None:
        """The targets on which all these selectors cover the namespace. None: on all."""
        among = None
        for selector in selectors:
            if namespace not in selector.namespaces:
                among = both(among, self._covered_by(selector, namespace))
        return None if among is None or among.all() else among

    def _covered_by(self, selector: PodSelector, namespace: str) -> Mask:
        if (key := (selector.of_namespace, namespace)) not in self._covered:
            written = self._inputs.passive.get(Ref("", namespace, "Namespace", ""))
            labels = written.labels if written else {}
            covered = self._covered[key] = np.full(self._fleet.size, selector.covers(namespace, labels))
            for name, snapshot in self._inputs.snapshots.items() if selector.reads_namespace_labels else ():
                if seen := (snapshot.namespaces or {}).get(namespace):
                    covered[self._fleet.index[name]] = selector.covers(namespace, seen | labels)
        return self._covered[key]


def both(one: Mask | None, other: Mask | None) -> Mask | None:
    """None stands for all targets."""
    return other if one is None else one if other is None else one & other

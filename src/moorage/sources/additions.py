"""Learns what admission adds to pods: from a pod that went through it, beside the template that it was made of."""

from collections.abc import Collection, Iterable, Mapping

import msgspec

from moorage.model.core.objects import Json
from moorage.sources.controller_facts import ControllerFact, NamespaceFact
from moorage.sources.facts import PodKind, capped

_CONTAINER_LISTS = ("containers", "initContainers")
# Every pod gets these, and they let it stay on a node for a while, not come to one.
_DEFAULT_TOLERATIONS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def _containers_beyond(pod: Json, written: Collection[str]) -> Json:
    def sized(container: Json) -> Json:
        resources = container.get("resources") or {}
        amounts = {side: capped(resources[side]) for side in ("requests", "limits") if resources.get(side)}
        policy = {"restartPolicy": "Always"} if container.get("restartPolicy") == "Always" else {}
        return {"resources": amounts, **policy}

    return {key: [sized(c) for c in pod.get(key) or () if c.get("name") not in written] for key in _CONTAINER_LISTS}


def _filled(added: Json) -> Json:
    return {key: value for key, value in added.items() if value}


def added_in_dry_run(sent: Json, admitted: Json) -> Json:
    """Of two pod specs. The result is an `Added`."""
    names = {container.get("name") for key in _CONTAINER_LISTS for container in sent.get(key) or ()}
    selector, tolerated = sent.get("nodeSelector") or {}, {t.get("key") for t in sent.get("tolerations") or ()}
    tolerations = (
        t for t in admitted.get("tolerations") or () if t.get("key") not in (*tolerated, *_DEFAULT_TOLERATIONS)
    )
    others = {
        "nodeSelector": {
            key: value for key, value in (admitted.get("nodeSelector") or {}).items() if key not in selector
        },
        "tolerations": list(tolerations),
        "priorityClassName": "" if sent.get("priorityClassName") else admitted.get("priorityClassName"),
    }
    return _filled(_containers_beyond(admitted, names) | others)


def added_to_pods(
    kinds: Iterable[PodKind], controllers: Mapping[str, ControllerFact], namespaces: Mapping[str, NamespaceFact]
) -> dict[str, Json]:
    """For a Snapshot's `added`. A new workload is taken to get what most of its namespace's workloads got."""
    seen: dict[str, dict[str, Json]] = {}
    default_class = ""
    for kind in kinds:
        key = next((key for owner in kind.owners if (key := f"{kind.namespace}/{owner}") in controllers), None)
        if key is None or not controllers[key].containers:
            continue
        added = _filled(_containers_beyond(msgspec.json.decode(kind.containers or b"{}"), controllers[key].containers))
        # While pods are replaced, the old ones may have a container that the template has lost.
        earlier = seen.setdefault(kind.namespace, {}).get(key, added)
        seen[kind.namespace][key] = min(added, earlier, key=lambda found: (len(str(found)), str(found)))
        if not controllers[key].priority_class:
            default_class = max(default_class, dict(kind.shape.scopes).get("PriorityClass", ""))
    found: dict[str, Json] = {}
    for namespace in sorted(seen.keys() | namespaces.keys()):
        selector = namespaces[namespace].node_selector if namespace in namespaces else {}
        common, workloads = (
            _filled({"nodeSelector": selector, "priorityClassName": default_class}),
            seen.get(namespace, {}),
        )
        usual = _majority(list(workloads.values()))
        if usual or common:
            found[namespace] = usual | common
        found |= {key: added | common for key, added in sorted(workloads.items()) if added != usual}
    return found


def _majority(additions: list[Json]) -> Json:
    middle = sorted(additions, key=str)[len(additions) // 2] if any(additions) else {}
    return middle if 2 * additions.count(middle) > len(additions) else {}

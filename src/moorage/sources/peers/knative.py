"""Knative Eventing's scheduler and descheduler ConfigMaps."""

import json
from typing import Any

from moorage.model.api.policies import TARGET_KEY
from moorage.model.core.objects import API_VERSION, Json
from moorage.sources.peers.fields import Fields, pruned

_NODE, _ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
_SCORE_DOMAINS = {"EvenPodSpread": TARGET_KEY, "AvailabilityNodePriority": _NODE, "AvailabilityZonePriority": _ZONE}
_REMOVE_DOMAINS = {
    "RemoveWithEvenPodSpreadPriority": TARGET_KEY,
    "RemoveWithAvailabilityNodePriority": _NODE,
    "RemoveWithAvailabilityZonePriority": _ZONE,
}
_MAX_WEIGHT = 10


def is_policy(body: Json) -> bool:
    data = body.get("data")
    keys = {"predicates", "priorities"} & {*data} if isinstance(data, dict) else set()
    return len(keys) >= (1 if body.get("kind") == "ConfigMap" else 2)  # With both keys, the kind is mistyped.


def policy_part(data: Fields, *, removes: bool) -> Json:
    """What one ConfigMap says. A scheduler and its descheduler make one policy."""
    # On a shortfall, Knative keeps the old placement.
    spec: Json = {"select": [{"apiVersion": API_VERSION, "kind": "Tenant"}], "divide": "Scored", "partial": False}
    data.ignore("_example")  # Knative's ConfigMaps keep their documentation under this key.
    for entry in _entries(data, "predicates"):
        name = entry.required("name")
        if name == "NoMaxResourceCount" and not removes:
            spec["targets"] = {"max": _argument(entry, "numpartitions")}
        elif name == "EvenPodSpread" and not removes:
            skew = _argument(entry, "maxskew")
            spec["spread"] = [{"topologyKey": TARGET_KEY, "maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule"}]
            entry.lose("", "a shard that other tenants have filled counts in the skew, which in Knative it does not")
        elif name != "PodFitsResources":  # Moorage always checks room.
            entry.skip()
            entry.lose("", f'the filter "{name}" has no counterpart')
        data.losses.extend(entry.unknown())
    plugins = []
    for entry in _entries(data, "priorities"):
        if plugin := _plugin(entry, removes=removes):
            plugins.append(plugin)
        data.losses.extend(entry.unknown())
    return spec | {"plugins": pruned({"remove" if removes else "score": plugins})}


def _plugin(entry: Fields, *, removes: bool) -> Json:
    name, weight = entry.required("name"), entry.get("weight", int, 0)
    if not 0 <= weight <= _MAX_WEIGHT:
        raise entry.fault("weight", f"Knative allows weights from 0 to {_MAX_WEIGHT}")
    if domain := (_REMOVE_DOMAINS if removes else _SCORE_DOMAINS).get(name):
        _argument(entry, "maxskew")  # Knative only logs a skew that passes it. Its score is the same for any value.
        return {"name": "EvenSpread", "weight": weight, "args": {"topologyKey": domain}}
    if name == ("RemoveWithHighestOrdinalPriority" if removes else "LowestOrdinalPriority"):
        return {"name": "HighestOrdinal" if removes else "LowestOrdinal", "weight": weight}
    entry.skip()
    entry.lose("", f'the {"removal" if removes else "score"} plugin "{name}" has no counterpart')
    return {}


def _entries(data: Fields, key: str) -> list[Fields]:
    entries = _parsed(data, key)
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise data.fault(key, "expected a JSON array of objects")
    return [Fields(entry, (*data.path, key, index), data.losses) for index, entry in enumerate(entries)]


def _argument(entry: Fields, key: str) -> int:
    args = _parsed(entry, "args")
    if not isinstance(args, dict) or args.keys() != {key} or type(args[key]) is not int or args[key] < 1:
        raise entry.fault("args", f"expected only {key}, a whole number of 1 or more")
    return int(args[key])


def _parsed(fields: Fields, key: str) -> Any:
    text = fields.required(key)
    try:
        # Go reads JSON keys in any case.
        return json.loads(text, object_pairs_hook=lambda pairs: {name.lower(): value for name, value in pairs})
    except (ValueError, RecursionError):
        raise fields.fault(key, "it is not valid JSON") from None

"""The order in which a ReplicaSet should give up its pods, so that any scale-down keeps their spread."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from moorage.model.api.policies import TARGET_KEY, PolicySpec
from moorage.model.api.targets import ZONE
from moorage.model.core.selectors import Labels
from moorage.model.pods.shapes import HOSTNAME

# Far from zero, which is the cost of a pod that has none: a newcomer then goes first.
_HIGHEST = 1_000_000


class Running(NamedTuple):
    name: str
    node: str
    cost: str | None


def spread_keys(policy: PolicySpec) -> tuple[str, ...]:
    """The policy's spread and its EvenSpread removal plugins, then zones, and last nodes."""
    keys = [spread.topology_key for spread in policy.spread]
    keys += [str(use.args.get("topologyKey", ZONE)) for use in policy.plugins.remove if use.name == "EvenSpread"]
    return (*(key for key in dict.fromkeys([*keys, ZONE]) if key not in (TARGET_KEY, HOSTNAME)), HOSTNAME)


def new_costs(
    pods: Sequence[Running], nodes: Mapping[str, Labels], keys: Sequence[str], keep: Mapping[str, int] = {}
) -> dict[str, str]:
    """For the pods whose cost must change. None does if somebody else has set costs of their own.

    The first to go are those on the nodes in `keep`, beyond the number that may stay there.
    """
    if not all(
        pod.cost is None or (pod.cost.isdecimal() and _HIGHEST // 2 < int(pod.cost) <= _HIGHEST) for pod in pods
    ):
        return {}

    def place(pod: Running) -> tuple[str, ...]:
        return tuple(pod.node if key == HOSTNAME else nodes.get(pod.node, {}).get(key, "") for key in keys)

    # Ties keep the order that the pods already have, so that few costs change.
    ranked = sorted(pods, key=lambda pod: (-int(pod.cost or 0), pod.name))
    order = _dealt([(rank, place(pod)) for rank, pod in enumerate(ranked)], 0)
    seen, staying, evicted = Counter[str](), list[_Seat](), list[_Seat]()
    for seat in order:
        node = ranked[seat[0]].node
        seen[node] += 1
        (evicted if seen[node] > keep.get(node, len(pods)) else staying).append(seat)
    order = staying + evicted
    costs = {ranked[rank].name: str(_HIGHEST - turn) for turn, (rank, _) in enumerate(order)}
    return {pod.name: costs[pod.name] for pod in pods if pod.cost != costs[pod.name]}


_Seat = tuple[int, tuple[str, ...]]


def _dealt(seats: list[_Seat], depth: int) -> list[_Seat]:
    """Round the domains in turn, so that every start of the list is as level as these pods allow."""
    if len(seats) < 2 or depth == len(seats[0][1]):
        return seats
    domains: dict[str, list[_Seat]] = {}
    for seat in seats:
        domains.setdefault(seat[1][depth], []).append(seat)
    turns = [(turn, seat) for inside in domains.values() for turn, seat in enumerate(_dealt(inside, depth + 1))]
    return [seat for _, seat in sorted(turns)]

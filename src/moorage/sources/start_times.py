"""How long nodes took to come, and images to be pulled, as the times on nodes and pods show."""

from collections.abc import Iterable, Mapping
from statistics import median_high
from typing import NamedTuple

from moorage.model.api.node_groups import Timing
from moorage.model.core.units import Duration, Time
from moorage.sources.facts import PodFact
from moorage.sources.node_facts import NodeFact

# A longer wait was for something else, such as a raised ceiling. A later Ready is a node that has come back.
_LONGEST_WAIT = 3600
_LONGEST_BOOT = 1800
# A long time counts for this long, so that a quick node does not shorten a lead time that is under way.
_KEEP_SECONDS = 30 * 86_400


class Samples(NamedTuple):
    """Seconds, by the node's name."""

    node_starts: dict[str, float]
    image_pulls: dict[str, float]


def samples_of(nodes: Iterable[NodeFact], pods: Iterable[PodFact | None]) -> Samples:
    """A node's time runs from when the first pod that waited for it was made, until that pod was bound."""
    created, starts, pulls = dict[str, float](), dict[str, float](), dict[str, float]()
    for node in nodes:
        created[node.name] = node.created
        if node.created and 0 < node.ready - node.created <= _LONGEST_BOOT:
            starts[node.name] = node.ready - node.created
    for pod in pods:
        if pod and pod.waited:
            since, until = pod.waited
            born = created.get(pod.node, 0)
            if since <= born <= until and until - born <= _LONGEST_BOOT and until - since <= _LONGEST_WAIT:
                starts[pod.node] = max(starts.get(pod.node, 0), until - since)
        if pod and 0 < pod.pull_seconds <= _LONGEST_WAIT:
            pulls[pod.node] = max(pulls.get(pod.node, 0), pod.pull_seconds)
    return Samples(starts, pulls)


def longest(samples: Mapping[str, float], nodes: Iterable[str], before: Timing | None, now: int) -> Timing | None:
    """The median of these nodes, unless a longer one was seen lately."""
    if not (seconds := [samples[name] for name in nodes if name in samples]):
        return before
    took = Duration(round(median_high(seconds)))
    if before and before.took >= took and now - before.at < _KEEP_SECONDS:
        return before
    return Timing(took, Time(now))

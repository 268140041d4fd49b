"""Divides what goes with a divided workload: a Job's completions, an autoscaler's bounds, a PDB."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from moorage.engine.result.assignments import Assignment, Replicas, summed
from moorage.model.core import catalog
from moorage.model.core.objects import Json, Manifest, dig, natural, with_value
from moorage.model.workloads.autoscalers import BOUNDS
from moorage.model.workloads.passive import autoscaler_of

# Values for a copy, by JSON Pointer.
Shares = tuple[tuple[str, int | str], ...]
COMPLETIONS = "/spec/completions"
_MIN_AVAILABLE, _MAX_UNAVAILABLE = "/spec/minAvailable", "/spec/maxUnavailable"
_FALLBACK = "/spec/fallback/replicas"
_PAUSED = "/metadata/annotations/autoscaling.keda.sh~1paused-replicas"
_KEDAS_CEILING = 100
_order = lru_cache(maxsize=4096)(natural)


def share_of(whole: int, weights: Replicas, target: str) -> int:
    """By largest remainder, so that the shares add up."""
    weights = weights if any(weights.values()) else dict.fromkeys(weights, 1)
    total = sum(weights.values())
    spare = whole - sum(whole * weight // total for weight in weights.values())
    favoured = sorted(weights, key=lambda t: (-(whole * weights[t] % total), _order(t)))[:spare]
    share = whole * weights[target] // total
    return share + 1 if target in favoured else share


def completions(assignment: Assignment, counts: Replicas, target: str) -> Shares:
    """Of a Job or a CronJob."""
    pointer = (assignment.workload.components[0].pointer or "").replace("/parallelism", "/completions")
    whole = dig(assignment.workload.manifest.body, pointer) if pointer.endswith(COMPLETIONS) else None
    return ((pointer, share_of(whole, counts, target)),) if isinstance(whole, int) and len(counts) > 1 else ()


def bounds(manifest: Manifest, counts: Replicas, target: str) -> Shares:
    """A floor of 0 stays 0. Any other is at least 1, since a copy below that would serve nothing."""
    autoscaler = autoscaler_of(manifest)
    floor, ceiling = BOUNDS[manifest.ref.type]
    weights = {t: max(count, 1) for t, count in counts.items()}
    least = max(1, share_of(autoscaler.min_replicas, weights, target)) if autoscaler.min_replicas else 0
    shares: list[tuple[str, int | str]] = [
        (floor, least),
        (ceiling, max(1, least, share_of(autoscaler.max_replicas, weights, target))),
    ]
    if isinstance(fallback := dig(manifest.body, _FALLBACK), int) and fallback:
        shares.append((_FALLBACK, max(1, share_of(fallback, weights, target))))
    if (paused := str(dig(manifest.body, _PAUSED))).isdecimal():
        shares.append((_PAUSED, str(share_of(int(paused[:9]), weights, target))))
    return tuple(shares)


def budget(manifest: Manifest, selected: Sequence[tuple[Assignment, Replicas]], target: str) -> Shares:
    """For a PodDisruptionBudget over the pods of these workloads. Percentages mean the same everywhere."""
    counts = summed(found for _, found in selected)
    pods = sum(counts.values())
    if not pods or target not in counts:
        return ()
    if isinstance(most := dig(manifest.body, _MAX_UNAVAILABLE), int):
        return ((_MAX_UNAVAILABLE, max(1, share_of(most, counts, target)) if most else 0),)
    if not isinstance(least := dig(manifest.body, _MIN_AVAILABLE), int):
        return ()
    share = -(-least * counts[target] // pods)
    if sum(_fewest(assignment, found, None) for assignment, found in selected) > least:
        here = sum(_fewest(assignment, found, target) for assignment, found in selected)
    elif pods > least:
        here = counts[target]
    else:
        return ((_MIN_AVAILABLE, share),)
    return ((_MIN_AVAILABLE, min(share, max(0, here - 1))),)


def _fewest(assignment: Assignment, counts: Replicas, target: str | None) -> int:
    """The replicas that can be counted on, in all or on one target. An autoscaler may go down to its floor."""
    if target is not None and target not in counts:
        return 0
    if assignment.autoscaler and (floor := assignment.autoscaler.min_replicas):
        return floor if target is None else max(1, share_of(floor, counts, target))
    return sum(counts.values()) + assignment.unplaced if target is None else counts[target]


def with_shares(body: Json, shares: Iterable[tuple[str, int | str]], kind: tuple[str, str]) -> Json:
    """`shares` lacks the fields that an override has set. A bound among those wins over its divided partner."""
    shared = dict(shares)
    for pointer, share in shared.items():
        body = with_value(body, pointer, share)
    if kind in BOUNDS:
        floor, ceiling = BOUNDS[kind]
        least, most = dig(body, floor), dig(body, ceiling)
        if isinstance(least, int) and isinstance(most, int) and least > most:
            body = with_value(body, ceiling, least) if ceiling in shared else with_value(body, floor, most)
    return body


def under_ceiling(body: Json, most: int, kind: tuple[str, str]) -> Json:
    """No autoscaler takes a ceiling of 0."""
    floor, ceiling = BOUNDS[kind]
    own, most = dig(body, ceiling), max(1, most)
    body = with_value(body, ceiling, min(own if isinstance(own, int) else _KEDAS_CEILING, most))
    return dict(with_value(body, floor, min(least, most))) if isinstance(least := dig(body, floor), int) else body


def keeping_completions(body: Json, shares: Shares, there: Manifest | None) -> Json:
    """A Job that exists keeps its share, which no cluster would let change."""
    if there and there.ref.type == catalog.JOB and COMPLETIONS in dict(shares):
        return dict(with_value(body, COMPLETIONS, dig(there.body, COMPLETIONS)))
    return body

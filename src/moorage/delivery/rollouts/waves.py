"""Chooses the clusters of the next wave."""

from collections.abc import Iterable, Iterator, Sequence, Set
from enum import IntEnum
from typing import NamedTuple

from moorage.model.api.rollout_specs import LAST_STAGE, RolloutSpec, StageSpec
from moorage.model.core.objects import natural


class Health(IntEnum):
    """Of the changed workloads on a cluster, before its turn. Clusters take their turns in this order."""

    # An earlier attempt has already touched it, so it is the least to lose.
    TOUCHED = 0
    READY = 1
    DEGRADED = 2
    ARRIVING = 3
    # These prove nothing: no pod was ready, or there are no pods.
    FAILING = 4
    IDLE = 5
    SILENT = 6


class Candidate(NamedTuple):
    """A cluster that lacks the new revision. `changed` are the workloads with pods for which it is new there."""

    name: str
    stage: StageSpec
    health: Health
    replicas: int
    changed: frozenset[str]

    @property
    def can_prove(self) -> bool:
        return self.health < Health.FAILING


def stages_of(spec: RolloutSpec) -> tuple[StageSpec, ...]:
    return (*spec.stages, LAST_STAGE)


def next_wave(
    spec: RolloutSpec, stage: StageSpec, pending: Sequence[Candidate], size: int, proven: Set[str], proving_waves: int
) -> list[Candidate]:
    """Of a stage with `size` clusters in all. `pending` are those of every stage."""
    ordered = sorted(
        (found for found in pending if found.stage is stage and found.health is not Health.SILENT),
        key=lambda found: (found.health, found.replicas, natural(found.name)),
    )
    most = stage.at_once(size)
    # Only a first stage that a person has chosen may be the first to try a revision on several clusters at once.
    is_chosen = bool(spec.stages) and stage is spec.stages[0]
    wave, on_trial = list[Candidate](), set[str]()
    for candidate in (found for found in ordered if found.can_prove):
        if len(wave) >= (most if spec.stages else 2**proving_waves):
            break
        if is_chosen or on_trial.isdisjoint(candidate.changed):
            wave.append(candidate)
            on_trial |= candidate.changed - proven
    others = [found for found in ordered if not found.can_prove]
    if proven or is_chosen:
        return [*wave, *others][:most]
    if wave or not others:
        return wave
    # Where it fails everywhere, a fix can still show itself on one.
    is_last_resort = others[0].health is Health.FAILING and not any(found.can_prove for found in pending)
    return others[: 1 if is_last_resort else most]


def projected(
    spec: RolloutSpec, pending: Iterable[Candidate], opened: Iterable[StageSpec], proven: Set[str], proving_waves: int
) -> Iterator[list[Candidate]]:
    """The waves to come, if all goes well. `opened` has the stage of each cluster that has had its turn."""
    left = list(pending)
    stages = [*opened, *(found.stage for found in left)]
    for stage in stages_of(spec):
        size = sum(other is stage for other in stages)
        while wave := next_wave(spec, stage, left, size, proven, proving_waves):
            yield wave
            names = {found.name for found in wave}
            left = [found for found in left if found.name not in names]
            if proof := {path for found in wave for path in found.changed}:
                proven, proving_waves = proven | proof, proving_waves + 1

"""Tells the engine of the revision before, so that a plan leaves room for whichever pods a cluster will run."""

from collections.abc import Mapping
from dataclasses import replace

from moorage.delivery.rollouts.revisions import Item, RevisionStore
from moorage.delivery.rollouts.views import earlier_workload
from moorage.engine.result.assignments import Assignment
from moorage.model.api.inputs import Inputs
from moorage.model.api.rollout_states import RolloutState
from moorage.model.core.objects import Json, dig_maps


def stable_pods(assignment: Assignment, state: RolloutState) -> list[Json] | None:
    """For a Placement's `stablePods`."""
    if state.is_settled or assignment.record is None:
        return [] if assignment.counts_two_revisions else None
    spec = assignment.record.manifest.body["spec"]
    if spec.get("stablePods"):
        return list(spec["stablePods"])
    alike: dict[str, Json] = {}
    for entry in spec["targets"]:
        for pods in dig_maps(entry, "/pods/*"):
            noted = {"component": pods.get("component") or "", "requests": pods.get("requests") or {}}
            alike.setdefault(repr(noted), noted | {"targets": []})["targets"].append(entry["name"])
    return list(alike.values()) or None


def with_reverted(inputs: Inputs, stored: Mapping[str, str]) -> Inputs:
    """A manifest that was rolled back runs nowhere, so its pods must not decide where replicas may go."""
    store, reverted = RevisionStore(stored), {}
    for ref, record in inputs.records.items():
        state, workload = record.spec.rollout, inputs.workloads.get(ref)
        if not (state and workload) or state.is_settled or state.clusters:
            continue
        if state.target == state.inputs and not state.failure:
            continue
        stable, refused = store.get(state.stable), store.get(state.inputs).items.get(ref)
        # Today's overrides are applied to it, so they must be those that it had.
        if not (refused and ref in stable.items and stable.items[ref].rules == refused.rules):
            continue
        is_unchanged = Item(workload.manifest, refused.rules, refused.counts).digest == refused.digest
        earlier = earlier_workload(workload, stable) if is_unchanged else None
        if earlier and [c.name for c in earlier.components] == [c.name for c in workload.components]:
            reverted[ref] = earlier
    return replace(inputs, reverted=reverted)

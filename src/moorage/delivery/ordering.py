"""Holds back writes on each member: releases wait for their hooks, and webhooks for their pods."""

import re
from collections.abc import Collection, Iterable, Iterator

import msgspec

from moorage.delivery.copies import Unknown, listings
from moorage.delivery.desired_objects import Delivery
from moorage.delivery.differences import differences
from moorage.delivery.hook_progress import Progress, progress_ref
from moorage.delivery.pruning import PruneCandidates
from moorage.delivery.readiness import readiness
from moorage.delivery.release_sync import Sync
from moorage.delivery.sending import Sender
from moorage.delivery.steps import Blocker, Prospect, Stage, Step
from moorage.engine.decision import Decision
from moorage.engine.inputs.releases import Release
from moorage.manifests.shipments import backends_of
from moorage.model.core import catalog
from moorage.model.core.objects import Ref, dig, dig_all, natural
from moorage.model.followers.webhooks import CLIENT_CONFIGS, services_called
from moorage.model.workloads.hooks import Hook, Phase


class Ordering:
    """For these `clusters`. `blockers` says, by cluster, why each workload is not whole there yet."""

    def __init__(
        self,
        decision: Decision,
        delivery: Delivery,
        sender: Sender,
        clusters: Collection[str],
        *,
        retry: Collection[tuple[str, int]],
    ) -> None:
        self._decision, self._delivery, self._members, self._sender = decision, delivery, sender.members, sender
        self.blockers: dict[str, dict[Ref, Blocker]] = {name: {} for name in clusters}
        self._waiting = {name: set(self._late_webhooks(name)) for name in clusters}
        self.syncs: list[Sync] = []
        for release in (release for release in decision.resolver.releases if release.is_ordered):
            staying = self._clusters_of(release.workloads)
            sources = self._sources_of(release, staying)
            for name in (name for name in staying if name in clusters):
                # Whether it has changed can be told only from all of it.
                if isinstance(held := self._members[name].of(self._kinds_of(release, name)), Unknown):
                    self.blockers[name] |= dict.fromkeys(release.workloads, Blocker(Prospect.FAILED, held.reason))
                    self._waiting[name] |= self._objects_of(release, name)
                    continue
                conflicts, late = sender.conflicts.get(name, {}), set(self._waiting[name])
                self.syncs.append(
                    Sync(
                        decision,
                        delivery,
                        release,
                        name,
                        held,
                        fleet=sender.fleet,
                        conflicts=conflicts,
                        late=late,
                        retry=retry,
                        sources=sources,
                    )
                )
        in_use: dict[str, set[Ref]] = {name: set() for name in clusters}
        for sync in self.syncs:
            in_use[sync.cluster].update(hook.ref for hook in sync.due())
        self._turns = [(sync, sync.turn(in_use[sync.cluster])) for sync in self.syncs]
        for sync, turn in self._turns:
            if turn.blocker:
                self.blockers[sync.cluster] |= {assignment.workload.ref: turn.blocker for assignment in sync.workloads}
        self._blocked = {name: set(self._without_followers(name)) for name in clusters}

    def _sources_of(self, release: Release, staying: Collection[str]) -> list[Progress]:
        ref = progress_ref(release)
        notes = {name: Progress.of(held.own.get(ref)) for name, held in listings(self._members, [ref.type]).items()}
        remaining = (note for name, note in notes.items() if note and name in staying)
        if any(note.phase is Phase.DONE or "pre-install" not in note.events for note in remaining):
            return []
        return [note for name, note in notes.items() if note and name not in staying]

    def _objects_of(self, release: Release, name: str) -> set[Ref]:
        resolver, found = self._decision.resolver, {*release.objects, *(hook.ref for hook in release.hooks)}
        for assignment in (self._decision.assignments[ref] for ref in release.workloads):
            found |= {assignment.workload.ref, *(member.ref for member in assignment.workload.members)}
            found |= resolver.following(assignment.workload, assignment.policy, name).found
        return found

    def _kinds_of(self, release: Release, name: str) -> Iterator[tuple[str, str]]:
        yield "", "ConfigMap"
        yield from (ref.type for ref in self._objects_of(release, name))

    def _without_followers(self, name: str) -> Iterator[Ref]:
        """Each workload with a follower that could not be sent: it is somebody else's, or its kind is unknown."""
        resolver, unknown = self._decision.resolver, self._sender.unknown.get(name, {})
        unsendable = unknown.keys() | {ref for ref in self._sender.conflicts.get(name, ()) if ref.namespace}
        for ref, assignment in self._decision.assignments.items() if unsendable else ():
            if name in assignment.counts and not (assignment.paused or assignment.reserved):
                followers = resolver.following(assignment.workload, assignment.policy, name).found
                if lacking := [ref] if ref in unknown else sorted(followers & unsendable):
                    cause = unknown.get(lacking[0]) or Unknown(f"{lacking[0]} is somebody else's")
                    prospect = Prospect.WAITING if cause.is_pending else Prospect.FAILED
                    self.blockers[name][ref] = Blocker(prospect, cause.reason)
                    yield ref

    def _clusters_of(self, workloads: Iterable[Ref]) -> list[str]:
        assignments = (self._decision.assignments[ref] for ref in workloads)
        targets = {
            t for assignment in assignments if not (assignment.paused or assignment.reserved) for t in assignment.counts
        }
        return sorted(targets & self._members.keys(), key=natural)

    def _late_webhooks(self, name: str) -> Iterator[Ref]:
        """A CRD is never late: the pods behind its webhook seldom start without it."""
        sent = self._delivery.sent[name]
        webhooks = {ref: shipment for ref, shipment in sent.items() if _is_webhook(ref) and not shipment.hook}
        own = self._members[name].seen_by_ref if webhooks else {}
        for ref, shipment in webhooks.items():
            if ref in own:
                continue
            for service in services_called(shipment.manifest):
                backends = [h.workload for h in backends_of(self._decision, service) if name in h.counts]
                is_served = any(readiness(own.get(w.ref), w.kind).replicas for w in backends)
                hooks = [
                    h for w in backends for r in self._decision.resolver.releases.of_workload(w.ref) for h in r.hooks
                ]
                if backends and not is_served and not _is_needed_sooner(ref, hooks):
                    blocker = Blocker(Prospect.WAITING, f"{ref} waits for a ready pod", backends[0].ref)
                    self.blockers[name] |= {workload.ref: blocker for workload in backends}
                    yield ref

    def arrange(self, name: str, steps: list[Step]) -> list[Step]:
        """Of all the steps that a member's differences call for: those that are due now, with those of its hooks."""
        turns = [turn for sync, turn in self._turns if sync.cluster == name]
        blocked = self._blocked[name]
        steps = [step for step in steps if not (step.leader in blocked and _starts_something(step))]
        if waiting := self._waiting[name].union(*(turn.waiting for turn in turns)):
            # A follower that it shares with a workload which does not wait must come all the same.
            others = (step for step in steps if step.leader and step.leader not in waiting)
            needed = {ref for step in others for ref in step.needs if not _is_webhook(ref)}
            waiting -= {step.ref for step in steps if step.verb == "create" and step.ref in needed}
            steps = [step for step in steps if step.ref not in waiting]
        hook_steps = [step for turn in turns for step in turn.steps]
        if waiting or hook_steps:
            busy = {step.ref for step in hook_steps}
            steps = [step for step in steps if step.ref not in busy] + hook_steps
            steps = [step._replace(needs=[ref for ref in step.needs if ref not in waiting]) for step in steps]
        return self._webhooks_first(name, steps)

    def _webhooks_first(self, name: str, steps: list[Step]) -> list[Step]:
        """A webhook goes when the last pods behind it may go, and they go once it has."""
        if not any(step.stage is Stage.SHRINK or _is_webhook(step.ref) for step in steps):
            return steps
        held = self._members[name].seen_by_ref
        if any(kind in CLIENT_CONFIGS and kind != catalog.CRD for kind in self._members[name].unknown):
            called = {s for found in self._decision.inputs.passive.values() for s in services_called(found)}
            behind = {
                assignment.workload.ref for service in called for assignment in backends_of(self._decision, service)
            }
            steps = [step for step in steps if not (step.stage is Stage.SHRINK and step.ref in behind)]
        leaving = [ref for ref in held if _is_webhook(ref) and ref not in self._delivery.objects[name]]
        if not leaving:
            return steps
        candidates, by_ref = PruneCandidates(self._decision, {}, name, held), {step.ref: step for step in steps}
        outlived: dict[Ref, list[Ref]] = {}
        for ref in leaving:
            backends = [found for service in services_called(held[ref]) for found in candidates.backends(service)]
            shrinking = [by_ref[found] for found in backends if found in by_ref and by_ref[found].stage is Stage.SHRINK]
            for step in shrinking:
                outlived.setdefault(step.ref, []).append(ref)
            if ref in by_ref and services_called(held[ref]):
                awaits = tuple(goal for step in shrinking for goal in step.awaits)
                leader = shrinking[0].ref if shrinking else None
                by_ref[ref] = Step(Stage.WEBHOOK, "delete", ref, held[ref], awaits=awaits, leader=leader)
        arranged = (by_ref[step.ref] if step.ref in leaving else step for step in steps)
        return [step._replace(outlives=outlived.get(step.ref, ())) for step in arranged]


def _is_webhook(ref: Ref) -> bool:
    return ref.type in CLIENT_CONFIGS and ref.type != catalog.CRD


def _starts_something(step: Step) -> bool:
    """Whether pods may start from a spec that the cluster does not run yet. A copy may still be scaled."""
    if step.body is None:
        return False
    return step.seen is None or any(found.path != "spec.replicas" for found in differences(step.seen, step.body))


def _is_needed_sooner(webhook: Ref, hooks: Collection[Hook]) -> bool:
    """Whether a hook that runs with or after the release names it, or has the right to edit its kind."""
    for hook in hooks:
        if not (hook.on_install | hook.on_upgrade) - {Phase.PRE_SYNC}:
            continue
        body = hook.manifest.body
        containers = msgspec.json.encode([dig(body, "/spec/template/spec/containers"), dig(body, "/spec/containers")])
        if webhook.name in re.findall(r"[\w.-]+", containers.decode()):
            return True
        if f"{webhook.kind.lower()}s" in dig_all(body, "/rules/*/resources/*"):
            return True
    return False

"""What must wait on each member: releases for their hooks and waves, and webhooks for the pods behind them."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

import msgspec

from moorage.engine.decision import Decision
from moorage.manifests.copies import Copy, Inventory
from moorage.manifests.delivery import Delivery
from moorage.manifests.holdovers import Holdovers
from moorage.manifests.readiness import readiness
from moorage.manifests.shipments import backends_of
from moorage.manifests.steps import Lack, Prospect, Stage, Step
from moorage.manifests.syncing import Sync
from moorage.model import catalog
from moorage.model.hooks import Hook, Phase
from moorage.model.objects import Ref, dig, dig_all
from moorage.model.webhooks import CLIENT_CONFIGS, services_called


class Ordering:
    """`lacks` says, by cluster, why each workload is not whole there yet."""

    def __init__(
        self,
        decision: Decision,
        delivery: Delivery,
        members: Mapping[str, Inventory],
        *,
        fleet: str,
        conflicts: Mapping[str, Mapping[Ref, Copy]],
        retry: Collection[tuple[str, int]],
    ) -> None:
        self._decision, self._delivery, self._members = decision, delivery, members
        self.lacks: dict[str, dict[Ref, Lack]] = {name: {} for name in members}
        self._late = {name: set(self._late_webhooks(name)) for name in members}
        self.syncs = [
            Sync(
                decision,
                delivery,
                release,
                name,
                members[name],
                fleet=fleet,
                conflicts=conflicts.get(name, {}),
                late=self._late[name],
                retry=retry,
            )
            for release in decision.scene.releases
            if release.is_ordered
            for name in self._clusters_of(release.workloads)
        ]
        self._turns = [(sync, sync.turn()) for sync in self.syncs]
        for sync, turn in self._turns:
            for holding in sync.workloads if turn.lack else ():
                assert turn.lack
                self.lacks[sync.cluster][holding.workload.ref] = turn.lack

    def _clusters_of(self, workloads: Iterable[Ref]) -> list[str]:
        names, holdings = self._decision.scene.fleet.names, (self._decision.holdings[ref] for ref in workloads)
        targets = {t for holding in holdings if not (holding.paused or holding.reserved) for t in holding.counts()}
        return [names[target] for target in sorted(targets) if names[target] in self._members]

    def _late_webhooks(self, name: str) -> Iterator[Ref]:
        """A CRD is never late: the pods behind its webhook seldom start without it."""
        own = self._members[name].own
        for ref, shipment in self._delivery.sent[name].items():
            if ref.type not in CLIENT_CONFIGS or ref.type == catalog.CRD or ref in own or shipment.hook:
                continue
            for service in services_called(shipment.manifest):
                backends = [
                    h.workload
                    for h in backends_of(self._decision, service)
                    if h.workload.ref in self._delivery.objects[name]
                ]
                is_served = any(readiness(own.get(w.ref), w.kind).replicas for w in backends)
                hooks = [h for w in backends for r in self._decision.scene.releases.of_workload(w.ref) for h in r.hooks]
                if backends and not is_served and not _is_needed_sooner(ref, hooks):
                    lack = Lack(Prospect.WAITING, f"{ref} waits for a ready pod", backends[0].ref)
                    self.lacks[name] |= {workload.ref: lack for workload in backends}
                    yield ref

    def arrange(self, name: str, steps: list[Step]) -> list[Step]:
        """Of all the steps that a member's differences call for: those that are due now, with those of its hooks."""
        turns = [turn for sync, turn in self._turns if sync.cluster == name]
        if waiting := self._late[name].union(*(turn.waiting for turn in turns)):
            # A follower that it shares with a workload which does not wait must come all the same.
            owners = {
                ref
                for sync, turn in self._turns
                if sync.cluster == name and turn.lack
                for ref in sync.release.workloads
            }
            others = (step for step in steps if step.leader and step.leader not in owners)
            waiting -= {ref for step in others for ref in step.needs if ref not in self._members[name].own}
            steps = [step for step in steps if step.ref not in waiting]
        hook_steps = [step for turn in turns for step in turn.steps]
        if waiting or hook_steps:
            busy = {step.ref for step in hook_steps}
            steps = [step for step in steps if step.ref not in busy] + hook_steps
            steps = [step._replace(needs=[ref for ref in step.needs if ref not in waiting]) for step in steps]
        return self._webhooks_first(name, steps)

    def _webhooks_first(self, name: str, steps: list[Step]) -> list[Step]:
        """A webhook goes when the last pods behind it may go, and they go once it has."""
        held = self._members[name].own
        leaving = [
            ref
            for ref in held
            if ref.type in CLIENT_CONFIGS and ref.type != catalog.CRD and ref not in self._delivery.objects[name]
        ]
        if not leaving:
            return steps
        holdovers, by_ref = Holdovers(self._decision, {}, name, held), {step.ref: step for step in steps}
        outlived: dict[Ref, list[Ref]] = {}
        for ref in leaving:
            backends = [found for service in services_called(held[ref]) for found in holdovers.backends(service)]
            shrinking = [by_ref[found] for found in backends if found in by_ref and by_ref[found].stage is Stage.SHRINK]
            for step in shrinking:
                outlived.setdefault(step.ref, []).append(ref)
            if ref in by_ref and services_called(held[ref]):
                awaits = tuple(goal for step in shrinking for goal in step.awaits)
                leader = shrinking[0].ref if shrinking else None
                by_ref[ref] = Step(Stage.WEBHOOK, "delete", ref, held[ref], awaits=awaits, leader=leader)
        arranged = (by_ref[step.ref] if step.ref in leaving else step for step in steps)
        return [step._replace(outlives=outlived.get(step.ref, ())) for step in arranged]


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

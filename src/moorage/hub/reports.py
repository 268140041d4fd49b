"""The status of each of Moorage's objects, from the last plan and the members as they are now."""

from collections.abc import Collection, Iterator, Mapping

from moorage.hub.placements import Placements
from moorage.hub.reporter import Report
from moorage.hub.roster import CLUSTER, Roster
from moorage.hub.settings import Settings
from moorage.hub.status import Event, Standing, Verdict, conditions, events_of, status_of
from moorage.hub.store import Entry, Store
from moorage.hub.tenancy import Fault
from moorage.manifests.readiness import readiness
from moorage.manifests.rounds import Course, Round
from moorage.model import annotations, catalog
from moorage.model.builtin_kinds import BUILT_IN_KINDS
from moorage.model.errors import Notice
from moorage.model.inputs import Kinds
from moorage.model.objects import GROUP, Json, Manifest, Ref
from moorage.model.units import format_time

_UNSELECTED = Fault("Unselected", "no policy selects it, or no Grant lists its namespace")


class Reports:
    def __init__(self, store: Store, placements: Placements, roster: Roster, settings: Settings) -> None:
        self._store, self._placements, self._roster, self._settings = store, placements, roster, settings
        self.verdicts: dict[Ref, Verdict] = {}
        self.faults: Mapping[Ref, Fault] = {}
        self.generations: dict[Ref, int] = {}
        self.withheld: Collection[Ref] = ()
        self._kinds: Kinds = BUILT_IN_KINDS
        self._shards: set[str] = set()
        self._conflicts: dict[Ref, dict[str, Ref]] = {}

    def take(self, course: Course, found: Round, unplaced: Collection[Ref] = ()) -> None:
        """Notes what a plan, whole or amended, says of its workloads."""
        decision, scene = course.decision, course.decision.scene
        self._kinds, self._shards = scene.inputs.kinds, {t.name for t in scene.inputs.targets if t.is_shard}
        for ref in unplaced:
            self.verdicts[ref] = Verdict(None, self.faults.get(ref, _UNSELECTED), self.generations.get(ref, 0))
        for placement in decision.plan.placements:
            ref, holding = placement.workload, decision.holdings.get(placement.workload)
            if holding is None and ref in unplaced and not placement.targets:
                continue
            warnings = list(self._warnings(course, ref)) if holding else []
            self.verdicts[ref] = Verdict(placement, self.faults.get(ref), self.generations.get(ref, 0), warnings)
            self._conflicts.pop(ref, None)
            for name in placement.targets.keys() & found.conflicts.keys() if holding else ():
                assert holding
                followers = scene.following(holding.workload, holding.rules.policy, scene.fleet.index[name]).found
                if taken := sorted(found.conflicts[name].keys() & {ref, *followers}):
                    self._conflicts.setdefault(ref, {})[name] = ref if ref in taken else taken[0]

    @staticmethod
    def _warnings(course: Course, ref: Ref) -> Iterator[Notice]:
        holding = course.decision.holdings[ref]
        if not holding.paused and annotations.switch(holding.workload.manifest, annotations.DRY_RUN):
            yield Notice("DryRunSkipped", f"it is already placed; {annotations.HOLD} previews a change")
        if holding.workload.references:
            for absent, _ in course.decision.scene.following(holding.workload, holding.rules.policy, None).missing:
                yield Notice("MissingFollower", f"{absent} is not on the hub, or is not accepted")

    def __call__(self, ref: Ref) -> Report | None:
        now = int(self._settings.now())
        if (verdict := self.verdicts.get(ref)) and (entry := self._placements.entry(ref)):
            status = status_of(verdict, self._standings(ref, verdict), entry.status, now)
            status |= {"witness": entry.uid} if self._placements.is_witnessed(ref, entry) else {}
            subject = (self._store.find(ref) or entry).manifest
            return entry, status, [(subject, event) for event in events_of(entry.status, status)]
        if ref.group != GROUP or ref.type == catalog.TENANT or not (entry := self._store.find(ref)):
            return None
        told = []
        if ref in self.generations:
            fault = self.faults.get(ref)
            told.append(("Accepted", not fault, *(fault or ("Accepted", ""))))
        if ref.type == CLUSTER:
            return self._cluster(entry, told, now)
        if ref.kind == "Shard":  # Whoever runs a shard says whether it is Ready.
            others = [c for c in entry.status.get("conditions", ()) if c.get("type") != "Accepted"]
            return entry, entry.status | {"conditions": others + conditions(entry.status, now, *told)}, []
        status = {"observedGeneration": self.generations.get(ref), "conditions": conditions(entry.status, now, *told)}
        return (entry, status, []) if told else None

    def _standings(self, ref: Ref, verdict: Verdict) -> dict[str, Standing]:
        placement, record = verdict.placement, self._placements.record(ref)
        standings = {
            name: self._standing(ref, name, count) for name, count in (placement.targets if placement else {}).items()
        }
        why = "the deletion budget holds back its deletion" if ref in self.withheld else "it is retiring there"
        for entry in record.spec.retiring if record else ():
            there = standings.get(entry.name, Standing(0))
            standings[entry.name] = there._replace(lack=there.lack or why)
        return standings

    def _standing(self, ref: Ref, name: str, count: int) -> Standing:
        seat = self._roster.seats.get(name)
        if name in self._shards:
            return Standing(count)
        if not (seat and seat.member and seat.courier):
            return Standing(0, "it does not answer" if seat else "it is not in the fleet")
        record, kind = self._placements.record(ref), self._kinds.get(ref.type)
        found = readiness(seat.member.own.get(ref), kind) if kind else None
        ready = found.replicas if found else 0
        if taken := self._conflicts.get(ref, {}).get(name):
            return Standing(ready, f"{taken} exists and is not this fleet's; see {annotations.ADOPT}", is_conflict=True)
        if delay := seat.courier.delays.get(ref):
            cause = next((d for r in delay.step.needs if (d := seat.courier.delays.get(r))), delay)
            return Standing(ready, f"cannot {cause.step.verb} {cause.step.ref}: {cause.message}")
        if any((ref, verb) in seat.courier.steps for verb in ("create", "update")):
            return Standing(ready, "it is being sent")
        return Standing(
            ready, found.lack if found and not (record and record.spec.finished and not found.has_failed) else ""
        )

    def _cluster(self, entry: Entry, told: list[tuple[str, bool, str, str]], now: int) -> Report | None:
        seat, earlier = self._roster.seats.get(entry.manifest.ref.name), entry.status
        # One failed probe is no outage.
        if not (seat and seat.tried.is_set()) or (seat.failing_since and not seat.down_since):
            return None
        reason = "Ready" if not seat.trouble else "Unreachable" if seat.down_since else "Misconfigured"
        reason = "HubCutOff" if seat.down_since and self._roster.is_cut_off else reason
        status: Json = earlier | {
            "conditions": conditions(earlier, now, ("Ready", not seat.trouble, reason, seat.trouble), *told)
        }
        if seat.down_since:
            status["conditions"][0]["lastTransitionTime"] = format_time(seat.down_since)
        if member := seat.member:
            kinds = {f"{ref.kind}.{ref.group}".rstrip(".") for ref in member.own} | set(earlier.get("kinds", ()))
            status |= {"uid": member.uid, "nodes": len(member.observer.mirrors["Node"].items), "kinds": sorted(kinds)}
        was = next((c.get("reason") for c in earlier.get("conditions", ()) if c.get("type") == "Ready"), "Ready")
        events: list[tuple[Manifest, Event]] = [
            (entry.manifest, Event(reason, seat.trouble or "It answers again", bool(seat.trouble)))
        ]
        return entry, status, events * (reason != was)

"""Finding out which objects on the members are this fleet's, with or without a state file."""

import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace

from moorage.delivery.change_sets import SyncPlan
from moorage.delivery.copies import Copy, Inventory, Kind, Listing
from moorage.delivery.desired_objects import Delivery
from moorage.delivery.recovery import recovered
from moorage.delivery.rollouts.capacity import with_reverted
from moorage.delivery.rollouts.evidence import Evidence
from moorage.engine.result.plan import Change
from moorage.fleet.apply.state_file import State
from moorage.fleet.observe.contact import Contact, observed
from moorage.fleet.observe.dry_runs import with_dry_runs
from moorage.fleet.observe.member import Member
from moorage.kube.errors import ApiError, KubeError
from moorage.kube.tasks import together
from moorage.manifests import placeholders
from moorage.model.api.inputs import Inputs
from moorage.model.api.placements import Record
from moorage.model.api.policies import targets_named
from moorage.model.api.reservations import OWNER
from moorage.model.api.targets import ClusterSpec
from moorage.model.core import annotations, catalog
from moorage.model.core.errors import FieldError, InputError, Problem, listed
from moorage.model.core.objects import GROUP, Ref
from moorage.model.core.warnings import Notice, Warn
from moorage.model.workloads.hooks import wave_of


class Survey:
    """If it is `for_writing`, whatever would be a guess is an error. A plan only warns."""

    def __init__(self, members: Contact, state: State, *, for_writing: bool) -> None:
        self.members, self.state, self._for_writing = members, state, for_writing
        self._notices: list[Notice] = []
        self._renames: dict[str, str] = {}

    def inventory(self) -> dict[str, Inventory]:
        return {name: member.inventory() for name, member in self.members.items() if member.is_current}

    async def starting_point(self, inputs: Inputs, now: int, *, fleet: str | None, adopt: bool) -> Inputs:
        state, is_new = self.state, not self.state.fleet
        named = {
            *inputs.reservations,
            *inputs.workloads,
            *inputs.passive,
            *inputs.hooks,
            *(m.ref for w in inputs.workloads.values() for m in w.members),
        }
        kinds = {ref.type for ref in (*named, *inputs.records, *state.records) if ref.group != GROUP}
        is_reserving = any(annotations.RESERVED in w.manifest.annotations for w in inputs.workloads.values())
        kinds |= placeholders.KINDS if inputs.reservations or is_reserving else set()
        if inputs.reservations and any(
            isinstance(t.spec, ClusterSpec) and t.spec.capacity_buffers for t in inputs.targets
        ):
            kinds |= placeholders.BUFFER_KINDS
        kinds |= {("", "ConfigMap")} if inputs.pools or inputs.hooks or _has_waves(inputs) else set()
        if fleet and state.fleet not in ("", fleet):
            raise self._error(
                f'this is the state of the fleet "{state.fleet}"', "Leave out --fleet, or use another --state."
            )
        if is_new:
            await self._rebuild(named, kinds, fleet)

        async def track(member: Member) -> None:
            member.fleet = state.fleet
            await member.track(kinds | state.kinds)
            for kind, unknown in member.unknown.items():
                if unknown.is_forbidden and (self._for_writing or kind in inputs.kinds):
                    raise KubeError(unknown.reason)
                reason = Warn.KIND_FORBIDDEN if unknown.is_forbidden else Warn.KIND_UNREACHABLE
                self._notices.append(reason.about(member.name, kind=kind[1], cause=unknown.reason))

        await self._on_each(track)
        if is_new and (silent := [member for member in self.members.values() if not member.is_current]):
            cause = f"there is no state yet, and what {silent[0].name} holds cannot be read"
            if self._for_writing:
                raise self._error(
                    f"{cause}: {silent[0].trouble}", "Restore the file, or try again when every cluster answers."
                )
            self._notices.append(Warn.NO_STATE.about(silent[0].name))
        records = self._identify(inputs.records | state.records, adopt=adopt)
        inputs = observed(
            replace(inputs, records=records, notices=[*inputs.notices, *self._notices]),
            self.members,
            now,
            state.node_groups,
        )
        inputs = await with_dry_runs(inputs, self.members)
        state.node_groups |= {name: seen.node_groups for name, seen in inputs.snapshots.items() if name in self.members}
        inventory = self.inventory()
        # Whoever only plans may lack rights that whoever applies has.
        broken = {
            name: [k for k, why in held.unknown.items() if not why.is_forbidden] for name, held in inventory.items()
        }
        inputs.unlisted = {name: kinds for name, kinds in broken.items() if kinds}
        self._check_renames(inputs)
        return with_reverted(recovered(inputs, inventory), state.revisions)

    def _check_renames(self, inputs: Inputs) -> None:
        rules = [policy.manifest for policy in inputs.policies] + [override.manifest for override in inputs.overrides]
        rules += (reservation.manifest for reservation in inputs.reservations.values())
        problems = [
            problem
            for old, new in self._renames.items()
            for rule in rules
            if old in targets_named(rule)
            for problem in rule.problems(
                FieldError(f'it names "{old}", which is now called "{new}"', "Use the new name.")
            )
        ]
        if problems:
            raise InputError(problems)

    async def preview(self, sync_plan: SyncPlan) -> Delivery:
        """Raises KubeError if a member stops answering, since the decision counts on it."""
        inventory, evidence = self.inventory(), Evidence(now=int(time.time()), retries_hooks=True)
        unknown = [c for c in sync_plan.preview(inventory, evidence).changes if c.action == "create"]
        for placement in sync_plan.decision.plan.placements:
            seen = placement.previous.keys() & inventory.keys() - placement.targets.keys()
            for name in seen:
                held = inventory[name].of([placement.workload.type])
                if isinstance(held, Listing) and placement.workload not in held.own:
                    unknown.append(Change(name, "delete", placement.workload))
        resolver = sync_plan.decision.resolver
        for assignment in sync_plan.decision.assignments.values():
            for ref in resolver.withheld(assignment.workload, assignment.policy):
                unknown += [Change(target, "create", ref) for target in assignment.counts]
        await together(
            self.members[name].look_up([c.object for c in unknown if c.target == name]) for name in inventory
        )
        delivery = sync_plan.preview(self.inventory(), evidence)
        delivery.notices += self._unserved(delivery)
        delivery.notices += map(Warn.DRAINED_UNSEEN.about, sorted(resolver.missing & sync_plan.decision.options.drain))
        return delivery

    def _unserved(self, delivery: Delivery) -> Iterator[Notice]:
        for name, ref in ((change.target, change.object) for change in delivery.changes if change.action == "create"):
            if name in self.members:
                objects, served = delivery.objects[name], self.members[name].served
                version = objects[ref]["apiVersion"]
                if (version, ref.kind) not in served.by_version and not any(
                    other.type == catalog.CRD and other.name.partition(".")[2] == ref.group for other in objects
                ):
                    yield Warn.NOT_SERVED.about(ref, cluster=name, version=version)

    async def rehearse(self, delivery: Delivery) -> None:
        """Followers change first, so a workload's change that is refused must be found out before any.

        Raises InputError.
        """
        problems = []

        async def try_out(change: Change) -> None:
            member, body = self.members[change.target], delivery.objects[change.target][change.object]
            try:
                await member.client.impose(
                    member.served.exact(body["apiVersion"], change.object.kind), body, dry_run=True
                )
            except KubeError as error:
                if isinstance(error, ApiError) and error.status in (400, 422):
                    remedy = (
                        "Correct it. To change an immutable field, give the object a new name. Nothing was changed."
                    )
                    problems.append(Problem(change.target, 0, str(change.object), str(error), remedy))

        edits = (c for c in delivery.changes if any(f.path != "spec.replicas" for f in c.fields))
        await together(map(try_out, edits))
        if problems:
            raise InputError(problems)

    async def _on_each(self, job: Callable[[Member], Awaitable[None]]) -> None:
        async def attempt(member: Member) -> None:
            try:
                await job(member)
            except KubeError as error:
                member.error = error

        await together(attempt(member) for member in self.members.values() if member.is_current)

    async def _rebuild(self, named: set[Ref], kinds: set[Kind], fleet: str | None) -> None:
        """The fleet is the one whose label the inputs' own copies carry."""
        found: list[Copy] = []

        async def search(member: Member) -> None:
            found.extend(await member.fleets_present(kinds if self._for_writing else ()))

        await self._on_each(search)
        owners = {ref.digest for ref in named}
        labels = sorted(
            {
                c.fleet or ""
                for c in found
                if (c.ref in named or c.labels.get(OWNER) in owners) and c.ref.type != catalog.NAMESPACE
            }
        )
        if len(labels) > 1 and not fleet:
            raise self._error(
                f"there is no state, and the inputs belong to the fleets {listed(labels)}", "Name one with --fleet."
            )
        self.state.fleet = fleet or (labels[0] if labels else secrets.token_hex(6))
        self.state.kinds = {copy.ref.type for copy in found if copy.fleet == self.state.fleet}
        if self.state.kinds:
            self._notices.append(Warn.STATE_REBUILT.about(str(self.state.path), fleet=self.state.fleet))

    def _identify(self, records: dict[Ref, Record], *, adopt: bool) -> dict[Ref, Record]:
        """Two names for one cluster would make a move from one to the other delete the only copy."""
        known, names = self.state.clusters, dict[str, str]()
        for name, member in self.members.items():
            if not (member.is_current and member.uid):
                continue
            other = names.setdefault(member.uid, name)
            earlier = next((old for old, uid in known.items() if uid == member.uid and old != name), None)
            if other != name or earlier in self.members:
                raise self._error(f"{earlier or other} and {name} lead to the same cluster", "Check their contexts.")
            if known.get(name, member.uid) != member.uid and not adopt:
                remedy = "Check the kubeconfig. If the cluster was built anew, go on with --adopt."
                raise self._error(f"{name} is not the cluster that this state knows by that name", remedy)
            if earlier:
                del known[earlier]
                self._renames[earlier] = name
                records = {ref: record.renamed({earlier: name}) for ref, record in records.items()}
                self._notices.append(Warn.RENAMED.about(name, earlier=earlier))
            known[name] = member.uid
        return records

    def _error(self, cause: str, remedy: str) -> InputError:
        return InputError([Problem(str(self.state.path), 0, "", cause, remedy)])


def _has_waves(inputs: Inputs) -> bool:
    return any(map(wave_of, (*inputs.passive.values(), *(workload.manifest for workload in inputs.workloads.values()))))

"""What each FleetQuota's workloads and reservations use."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from copy import copy

from moorage.engine.commit.placements import is_removed
from moorage.engine.fit.nodes import is_optional
from moorage.engine.queueing.requests import Requests, affordable, at_both_sizes, lacking, recorded_use, times, used_by
from moorage.engine.reserving.holds import Hold
from moorage.engine.reserving.manager import ReservationManager
from moorage.engine.result.plan import QuotaUse
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.api.fleet_quotas import FleetQuota
from moorage.model.api.reserved_units import requests_of
from moorage.model.core.objects import Ref
from moorage.model.core.units import amounts, format_amount
from moorage.model.core.warnings import Notice, Warn
from moorage.model.workloads.workload import runs_to_completion


def unit_of(hold: Hold) -> Counter[str]:
    return requests_of((piece.shape, piece.replicas) for piece in hold.pieces)


class Account:
    """One FleetQuota. `awaited` is kept, under the limit, for the gang at the head of its queue."""

    def __init__(self, quota: FleetQuota) -> None:
        self.ref, self.weight = quota.manifest.ref, quota.spec.weight
        guaranteed = amounts(quota.spec.guaranteed)
        self.limit = guaranteed | amounts(quota.spec.limit)
        self.guaranteed = dict.fromkeys(self.limit, 0) | guaranteed
        self.awaited: Requests = {}
        self.holds: list[Hold] = []
        self._by_workload: dict[Ref, Requests] = {}
        self._of_workloads = dict.fromkeys(self.limit, 0)
        self.jobs: set[Ref] = set()
        self._of_jobs = dict.fromkeys(self.limit, 0)

    def charge(self, ref: Ref, requests: Requests) -> None:
        """In place of what the workload used before."""
        before, self._by_workload[ref] = self._by_workload.get(ref, {}), requests
        for name in self.limit:
            self._of_workloads[name] += (more := requests.get(name, 0) - before.get(name, 0))
            self._of_jobs[name] += more if ref in self.jobs else 0

    def used_by(self, ref: Ref) -> Requests:
        return self._by_workload.get(ref, {})

    @property
    def used(self) -> Requests:
        used = self._of_workloads
        for hold in self.holds:
            held = times(unit_of(hold), hold.units)
            used = {name: amount + held.get(name, 0) for name, amount in used.items()}
        return used

    def room(self, *, borrowing: bool, freed: Requests | None = None) -> dict[str, int]:
        """`freed` is what would be given back first. Below zero if the quota has been lowered."""
        used, awaited = self.used, self.awaited
        room = {name: most - used[name] - awaited.get(name, 0) for name, most in self.limit.items()}
        if not borrowing:
            room = {name: min(left, self.guaranteed[name] - used[name]) for name, left in room.items()}
        return {name: left + freed.get(name, 0) for name, left in room.items()} if freed else room

    def will_admit(self, needed: Requests) -> bool:
        """Once its running Jobs have ended."""
        used = self.used
        return not lacking(needed, {name: most - used[name] + self._of_jobs[name] for name, most in self.limit.items()})

    def borrowed(self) -> dict[str, int]:
        return {name: amount - self.guaranteed[name] for name, amount in self.used.items()}

    def refusal(self, name: str, needed: int) -> str:
        used, limit, more = (format_amount(name, n) for n in (self.used[name], self.limit[name], needed))
        return f"{self.ref} has {used} of its {limit} {name} in use, and this needs {more} more"

    def copy(self) -> "Account":
        other = copy(self)
        other._by_workload, other._of_workloads = dict(self._by_workload), dict(self._of_workloads)
        other._of_jobs, other.awaited = dict(self._of_jobs), {}
        return other


class Accounts:
    def __init__(self, state: CycleState, infos: Mapping[Ref, WorkloadInfo], manager: ReservationManager) -> None:
        inputs, self._ledger, self._claims = state.inputs, state.ledger, manager.claims
        quotas = () if state.is_narrowed else inputs.quotas
        by_quota = {quota: Account(quota) for quota in quotas}
        self.all = list(by_quota.values())
        self._by_namespace = {name: by_quota[quota] for name, quota in inputs.quota_of.items() if quotas}
        # Whether reservations may grow beyond their guarantees in the step that is under way.
        self.may_borrow = False
        if not quotas:
            return
        manager.admit = self._admit
        for hold in manager.holds:
            if account := self._by_namespace.get(hold.reservation.ref.namespace):
                account.holds.append(hold)
        for ref, info in infos.items():
            if runs_to_completion(info.workload.kind) and not info.workload.is_suspended and (account := self.of(info)):
                account.jobs.add(ref)
        for ref, record in inputs.records.items():
            is_frozen = infos[ref].paused if ref in infos else not is_removed(record, state.options)
            account = self._by_namespace.get(ref.namespace)
            if account and is_frozen and ref not in inputs.reservations and not record.spec.finished:
                is_daemon = ref in infos and infos[ref].workload.is_daemon
                used = at_both_sizes(infos[ref])[0] if is_daemon else recorded_use(record)
                account.charge(ref, used or (used_by(infos[ref]) if ref in infos else {}))
        self.update(info for info in infos.values() if info.record)

    def of(self, info: WorkloadInfo) -> Account | None:
        """Tenants take slots, which no quota counts."""
        return None if info.rules.for_shards else self._by_namespace.get(info.workload.ref.namespace)

    def update(self, infos: Iterable[WorkloadInfo]) -> None:
        for info in infos if self.all else ():
            if not info.paused and (account := self.of(info)):
                account.charge(info.workload.ref, used_by(info))

    def _admit(self, hold: Hold, kept: int) -> tuple[int, str] | None:
        if (account := self._by_namespace.get(hold.reservation.ref.namespace)) is None:
            return None
        self.update(self._claims.claimants.get(hold.reservation.ref, ()))
        unit = unit_of(hold)
        room = account.room(borrowing=self.may_borrow, freed=times(unit, hold.units))
        most = affordable(unit, room)
        name = lacking(times(unit, most + 1), room)
        if not name:
            return None
        return max(
            most, kept
        ), f"{account.ref} admits no more: its limit is {format_amount(name, account.limit[name])} {name}"

    def share_of(self, account: Account) -> float:
        """Its dominant share: the largest part of any resource of the fleet that it borrows, over its weight."""
        shares = (amount / max(self._capacity(name), 1) for name, amount in account.borrowed().items())
        return max(0, *shares) / account.weight

    def _capacity(self, name: str) -> int:
        ledger = self._ledger
        return int(ledger.capacity[ledger.row_of[name]].sum()) if name in ledger.resources else 0

    def for_trial(self) -> "Accounts":
        other, copies = copy(self), {account: account.copy() for account in self.all}
        other.all = list(copies.values())
        other._by_namespace = {name: copies[account] for name, account in self._by_namespace.items()}
        return other

    def uses(self, infos: Iterable[WorkloadInfo]) -> tuple[QuotaUse, ...]:
        waiting = Counter(self.of(info) for info in infos if info.unplaced or info.withheld) if self.all else Counter()
        namespaces: dict[Account, list[str]] = {account: [] for account in self.all}
        for name, account in sorted(self._by_namespace.items()):
            namespaces[account].append(name)
        return tuple(
            QuotaUse(a.ref.name, tuple(names), a.guaranteed, a.limit, dict(a.used), waiting[a])
            for a, names in namespaces.items()
        )

    def notices(self) -> Iterator[Notice]:
        promised = sum((Counter(account.guaranteed) for account in self.all), Counter[str]())
        for name, amount in promised.items() if self._ledger.nodes.size else ():
            if amount > (capacity := self._capacity(name)) and not is_optional(name):
                yield Warn.QUOTA_OVERSOLD.about(
                    resource=name, guaranteed=format_amount(name, amount), capacity=format_amount(name, capacity)
                )

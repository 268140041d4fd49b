"""A shortcut for Tenants that stay exactly where they are: they are charged in one step, and get no working state."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from moorage.engine.inputs.rules import Rules
from moorage.engine.result.assignments import AssignedPods, Assignment, Replicas
from moorage.engine.result.plan import Placement
from moorage.engine.state.cycle_state import CycleState
from moorage.model.api.placements import Record, RecordSpec
from moorage.model.api.policies import WHOLE_MODES
from moorage.model.core import catalog
from moorage.model.core.objects import API_VERSION, Ref
from moorage.model.pods.shapes import SLOT, SLOTS
from moorage.model.workloads.workload import Workload

# What it supports. Any other Tenant takes the long way.
_POLICY_FIELDS = frozenset(
    ("select", "divide", "targets", "preferences", "spread", "plugins", "partial", "followers", "broadcast",
     "failover", "priority", "precedence")
)  # fmt: skip
_OTHER_RECORD_FIELDS = tuple(set(RecordSpec.__struct_fields__) - {"workload", "targets", "policy", "tenant"})


class Settled(NamedTuple):
    rules: Rules
    counts: Replicas


class SettledTenants(dict[Ref, Settled]):
    def __init__(self, state: CycleState, *, is_wanted: bool) -> None:
        """While the ledger is still empty."""
        self._state, inputs, options = state, state.inputs, state.options
        is_plain = not (options.rebalance or options.moves or options.explain or inputs.overrides or inputs.mailboxes)
        if not (is_wanted and options.shortcuts and is_plain and SLOTS in state.ledger.resources):
            return
        self._roomy = self._shards_with_room()
        alike: dict[object, Settled] = {}
        for ref, record in inputs.records.items():
            if ref.type == catalog.TENANT and (rules := self._rules_if_settled(inputs.workloads.get(ref), record)):
                counts = {state.fleet.index[entry.name]: entry.replicas for entry in record.spec.targets}
                key = (rules, *counts.items())
                self[ref] = alike.get(key) or alike.setdefault(key, Settled(rules, state.fleet.named(counts)))
        self._charge(self.values(), 1)

    def _shards_with_room(self) -> set[str]:
        """Where all that is recorded fits, the order of charging makes no difference."""
        ledger, recorded = self._state.ledger, Counter[str]()
        for record in self._state.inputs.records.values():
            for entry in record.spec.entries:
                recorded[entry.name] += entry.replicas
        free = (ledger.capacity - ledger.used)[ledger.row_of[SLOTS]].tolist()
        return {name for name, room in zip(ledger.fleet.names, free, strict=True) if recorded[name] <= room}

    def _rules_if_settled(self, workload: Workload | None, record: Record) -> Rules | None:
        state, spec = self._state, record.spec
        if workload is None or workload.manifest.annotations or not spec.targets:
            return None
        if not (policy := state.resolver.selection.policy_of(workload.manifest)) or policy.spec.divide in WHOLE_MODES:
            return None
        rules = state.rules(policy, for_shards=True)
        is_supported = rules.uses <= _POLICY_FIELDS and not (rules.has_floors or rules.has_maxima)
        if not is_supported or any(getattr(spec, field) for field in _OTHER_RECORD_FIELDS):
            return None
        stays = all(
            entry.replicas and entry.name in self._roomy and state.fleet.index[entry.name] not in rules.evicts
            for entry in spec.targets
        )
        is_complete = sum(entry.replicas for entry in spec.targets) == workload.replicas
        is_within_policy = spec.policy.digest in ("", rules.digest) and len(spec.targets) <= (
            policy.spec.targets.max or len(spec.targets)
        )
        return rules if stays and is_complete and is_within_policy else None

    def _charge(self, tenants: Iterable[Settled], sign: int) -> None:
        ledger, slots = self._state.ledger, Counter[int]()
        for _, counts in tenants:
            for name, count in counts.items():
                slots[ledger.nodes.bounds[ledger.fleet.index[name]]] += count
        ledger.charge(ledger.pods(SLOT, ""), slots, sign=sign)

    def release(self, ref: Ref) -> None:
        if ref in self:
            self._charge([self.pop(ref)], -1)

    def placements(self) -> Iterator[tuple[Ref, Placement]]:
        for ref, (rules, counts) in self.items():
            policy = rules.policy.ref
            yield (
                ref,
                Placement(
                    workload=ref,
                    api_version=API_VERSION,
                    state="Placed",
                    targets=counts,
                    previous=counts,
                    policy=policy,
                ),
            )

    def assignment(self, ref: Ref) -> Assignment:
        inputs, (rules, counts) = self._state.inputs, self[ref]
        return _assignment(inputs.workloads[ref], inputs.records[ref], rules, counts)


def _assignment(tenant: Workload, record: Record, rules: Rules, counts: Replicas) -> Assignment:
    pods = AssignedPods(name="", counts=counts, previous=counts, shape=SLOT)
    return Assignment(
        workload=tenant,
        policy=rules.policy,
        digest=rules.digest,
        record=record,
        pod_sets=(pods,),
        counts=counts,
        wanted=tenant.replicas,
        for_shards=True,
        is_divided=True,
    )

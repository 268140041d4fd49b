"""Holds a namespace's reservations to the budget of its Grants."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from moorage.hub.tenancy.grants import Fault, Refusal, Tenancy
from moorage.model.api.grants import Budget
from moorage.model.api.inputs import Inputs
from moorage.model.api.reservations import RESERVATION, Reservation
from moorage.model.api.reserved_units import mirrored, requests_of
from moorage.model.core.errors import InputError
from moorage.model.core.objects import Ref
from moorage.model.core.units import amounts, format_amount
from moorage.model.workloads.pod_defaults import PodDefaults

_NODES = "nodes"


def over_budget(inputs: Inputs, tenancy: Tenancy, faults: Collection[Ref]) -> dict[Ref, Fault]:
    """What is new or edited gets what the others leave.

    One that is refused keeps what it held, in an amount that its manifest no longer shows. Nothing may grow beside it.
    """
    bound = [r for ref, r in inputs.reservations.items() if _budgets(ref, tenancy)]
    settled = {ref for ref, said in tenancy.accepted.items() if said.is_current}
    # A mirror grows with no edit of its own.
    bound.sort(
        key=lambda r: (
            r.ref not in settled,
            bool(r.spec.unit and r.spec.unit.workloads),
            str(r.manifest.body["metadata"].get("creationTimestamp")),
        )
    )
    refused = dict(_beyond(bound, inputs, tenancy))
    unaccepted = (ref for ref in (*refused, *faults) if ref.type == RESERVATION and ref in inputs.records)
    stuck = {ref.namespace: ref for ref in unaccepted if inputs.records[ref].spec.targets}
    for ref in (reservation.ref for reservation in bound if reservation.ref not in settled):
        if other := stuck.get(ref.namespace):
            refused.setdefault(
                ref, Fault(Refusal.NOT_GRANTED, f"{other} holds room and is not accepted: fix or delete it")
            )
    return refused


def _budgets(ref: Ref, tenancy: Tenancy) -> list[Budget]:
    """Empty if there is no limit."""
    budgets = [grant.reservations for grant in tenancy.grants.get(ref.namespace, ())]
    return [budget for budget in budgets if budget is not None] if None not in budgets else []


def _beyond(reservations: Sequence[Reservation], inputs: Inputs, tenancy: Tenancy) -> Iterator[tuple[Ref, Fault]]:
    """Each counts at its highest, whenever that is."""
    spent: dict[str, Counter[str]] = {}
    defaults = PodDefaults(inputs.passive)
    for reservation in reservations:
        ref = reservation.ref
        if any(window.is_calendar and window.max_count is None for window in reservation.spec.windows):
            yield ref, Fault(Refusal.NOT_GRANTED, "under a budget, a calendar needs a maxCount")
            continue
        limits, asked = _limits(_budgets(ref, tenancy)), _asked(reservation, inputs, defaults)
        total = spent.get(ref.namespace, Counter()) + asked
        if name := next((name for name in limits if total[name] > limits[name]), None):
            figures = (
                f"{format_amount(name, total[name])} {name}, and its budget is {format_amount(name, limits[name])}"
            )
            yield ref, Fault(Refusal.NOT_GRANTED, f"with it, the namespace would reserve {figures}")
        else:
            spent[ref.namespace] = total


def _limits(budgets: Sequence[Budget]) -> dict[str, int]:
    limits = {_NODES: sum(budget.nodes for budget in budgets)}
    for name, amount in (item for budget in budgets for item in amounts(budget.requests).items()):
        limits[name] = limits.get(name, 0) + amount
    return limits


def _asked(reservation: Reservation, inputs: Inputs, defaults: PodDefaults) -> Counter[str]:
    spec = reservation.spec
    targets = [target for target in inputs.targets if not target.is_shard and spec.targets.matches(target)]
    times = (
        len(targets)
        if spec.divide == "Duplicate"
        else len({t.labels.get(spec.per) for t in targets})
        if spec.per
        else 1
    )
    if spec.mode == "Nodes" or not spec.unit:
        return Counter({_NODES: spec.most * times})
    try:
        workloads = [reservation.own] if reservation.own else mirrored(reservation, inputs.workloads)
    except InputError:
        workloads = []  # The plan says what is wrong.
    pods = ((c.admitted(*defaults.read(c)), c.replicas) for workload in workloads for c in workload.components)
    unit = requests_of(pods) or Counter(amounts(spec.unit.requests) | {"pods": 1})
    return Counter({name: amount * spec.most * times for name, amount in unit.items()})

"""Holding a namespace's reservations to the budget of its Grants."""

from collections import Counter
from collections.abc import Iterator, Sequence

from moorage.engine.reserving.units import mirrored, requests_of
from moorage.hub.tenancy import Fault, Tenancy
from moorage.model.errors import InputError
from moorage.model.grants import Budget
from moorage.model.inputs import Inputs
from moorage.model.objects import Ref
from moorage.model.reservations import Reservation
from moorage.model.units import amounts, format_amount

_NODES = "nodes"


def over_budget(inputs: Inputs, tenancy: Tenancy) -> Iterator[tuple[Ref, Fault]]:
    """Each counts at its highest, whenever that is. The older come first."""
    spent: dict[str, Counter[str]] = {}
    for reservation in sorted(
        inputs.reservations.values(), key=lambda r: str(r.manifest.body["metadata"].get("creationTimestamp"))
    ):
        ref = reservation.ref
        budgets = [grant.reservations for grant in tenancy.grants.get(ref.namespace, ())]
        if not budgets or None in budgets:
            continue
        if any(window.is_calendar and window.max_count is None for window in reservation.spec.windows):
            yield ref, Fault("NotGranted", "under a budget, a calendar needs a maxCount")
            continue
        limits, asked = _limits([budget for budget in budgets if budget]), _asked(reservation, inputs)
        total = spent.get(ref.namespace, Counter()) + asked
        if name := next((name for name in limits if total[name] > limits[name]), None):
            figures = (
                f"{format_amount(name, total[name])} {name}, and its budget is {format_amount(name, limits[name])}"
            )
            yield ref, Fault("NotGranted", f"with it, the namespace would reserve {figures}")
        else:
            spent[ref.namespace] = total


def _limits(budgets: Sequence[Budget]) -> dict[str, int]:
    limits = {_NODES: sum(budget.nodes for budget in budgets)}
    for name, amount in (item for budget in budgets for item in amounts(budget.requests).items()):
        limits[name] = limits.get(name, 0) + amount
    return limits


def _asked(reservation: Reservation, inputs: Inputs) -> Counter[str]:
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
    unit = requests_of((c.shape, c.replicas) for w in workloads for c in w.components) or Counter(
        amounts(spec.unit.requests) | {"pods": 1}
    )
    return Counter({name: amount * spec.most * times for name, amount in unit.items()})

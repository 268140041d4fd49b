"""What each format says of FleetQuotas and preemptions."""

from collections.abc import Sequence

from moorage.engine.result.plan import Preemption, QuotaUse
from moorage.model.core.objects import Json, Ref
from moorage.model.core.units import format_amount
from moorage.report.text import counted


def quota_data(use: QuotaUse) -> Json:
    """Amounts are quantities, as in the FleetQuota itself."""
    borrowed = {name: max(0, amount - use.guaranteed[name]) for name, amount in use.used.items()}
    figures = {"used": use.used, "guaranteed": use.guaranteed, "borrowed": borrowed, "limit": use.limit}
    return {"name": use.name, "namespaces": list(use.namespaces), "waiting": use.waiting} | {
        key: {name: format_amount(name, amount) for name, amount in found.items()} for key, found in figures.items()
    }


def quota_line(use: QuotaUse) -> str:
    return ", ".join(f"{n} {format_amount(n, use.used[n])}/{format_amount(n, most)}" for n, most in use.limit.items())


def quota_table(uses: Sequence[QuotaUse]) -> list[list[str]]:
    rows = []
    for use in uses:
        for index, name in enumerate(use.limit):
            figures = (format_amount(name, found[name]) for found in (use.used, use.guaranteed, use.limit))
            rows.append([use.name, name, *figures, "" if index else f"{use.waiting:,}"])
    return [["QUOTA", "RESOURCE", "USED", "GUARANTEED", "LIMIT", "WAITING"], *rows] if rows else []


def preemption_line(found: Preemption) -> str:
    return f"{found.workload}: {counted(found.replicas, 'replica')} on {found.target}, for {found.by}"


def preemption_data(found: Preemption, api_versions: dict[Ref, str]) -> Json:
    def named(ref: Ref) -> Json:
        return {"apiVersion": api_versions[ref], "kind": ref.kind, "namespace": ref.namespace, "name": ref.name}

    return {
        "workload": named(found.workload),
        "target": found.target,
        "replicas": found.replicas,
        "by": named(found.by),
    }

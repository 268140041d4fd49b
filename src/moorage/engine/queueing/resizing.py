"""Holds an edit that would pass a FleetQuota's limit and cannot be admitted in part, such as larger pods."""

from collections.abc import Iterable

from moorage.engine.inputs.rules import DRAINED, FAILED_OVER
from moorage.engine.queueing.accounts import Accounts
from moorage.engine.queueing.entries import age_of
from moorage.engine.queueing.requests import at_both_sizes, lacking, recorded_use
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.core.objects import Ref


def hold_oversized(infos: Iterable[WorkloadInfo], accounts: Accounts, now: int) -> dict[Ref, str]:
    """Gives the reason for each workload that it puts on hold. One that must leave a cluster is never held."""
    grown = []
    for info in infos if accounts.all else ():
        account = accounts.of(info)
        if account is None or info.record is None or info.paused or info.finished:
            continue
        before, after = recorded_use(info.record), account.used_by(info.workload.ref)
        is_known = all(entry.pods or not entry.replicas for entry in info.record.spec.targets)
        if info.workload.is_daemon or (info.autoscaler and len(info.pod_sets) == 1):
            before, after = at_both_sizes(info)
        counts = info.counts()
        staying = info.wanted() if info.is_divided else sum(min(n, info.whole(t)) for t, n in counts.items())
        if info.is_scalable and staying < (placed := sum(counts.values())):
            after = {name: amount * staying // placed for name, amount in after.items()}
        growth = {name: after.get(name, 0) - before[name] for name in account.limit}
        must_move = any(info.rules.evicts.get(target) in (FAILED_OVER, DRAINED) for target in counts)
        if is_known and not must_move and max(growth.values()) > 0:
            account.charge(info.workload.ref, before)
            grown.append((info, account, after, growth))
        else:
            account.charge(info.workload.ref, after)
    held = {}
    for info, account, after, growth in sorted(grown, key=lambda g: (-g[0].rules.spec.priority, age_of(g[0], now))):
        if name := lacking(growth, account.room(borrowing=True)):
            info.paused, held[info.workload.ref] = "Held", account.refusal(name, growth[name])
        else:
            account.charge(info.workload.ref, after)
    return held

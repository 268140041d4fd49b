"""Shares what is left of each FleetQuota among its autoscalers, which scale on the members without asking."""

from collections.abc import Iterable

from moorage.engine.queueing.accounts import Account, Accounts
from moorage.engine.queueing.requests import replica_of, share_out, times
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.core.units import MAX_COUNT


def set_ceilings(infos: Iterable[WorkloadInfo], accounts: Accounts, *, has_overrides: bool) -> None:
    """An override may raise an autoscaler's own ceiling, so beside overrides every autoscaler gets one."""
    scaled: dict[Account, list[WorkloadInfo]] = {}
    for info in (info for info in infos if info.has_hpa and info.pod_sets[0].count):
        if info.evictions and info.unplaced:  # Its floor would bring back the pods for which there is no room.
            info.ceilings = {target: max(1, count) for target, count in info.pod_sets[0].count.items()}
        elif account := accounts.of(info):  # One that is held goes on scaling, so it keeps its share.
            scaled.setdefault(account, []).append(info)
    for account, members in scaled.items():
        room, wanted, costs = account.room(borrowing=True), [], []
        for info in members:
            assert info.autoscaler
            counts = info.pod_sets[0].count
            has = sum(counts.values()) if info.is_divided else min(counts.values())
            wanted.append(max(0, info.autoscaler.max_replicas - has))
            costs.append(times(replica_of(info.pod_sets[0]), 1 if info.is_divided else len(counts)))
        granted = share_out(wanted, costs, room)
        spare = share_out([MAX_COUNT if has_overrides else 0] * len(members), costs, room)
        for info, asked, more, beyond in zip(members, wanted, granted, spare, strict=True):
            if not info.paused and (more < asked or has_overrides or info.withheld):
                counts = info.pod_sets[0].count
                each, odd = divmod(more + beyond, len(counts)) if info.is_divided else (more + beyond, 0)
                info.ceilings = {
                    t: counts[t] + each + (1 if rank < odd else 0) for rank, t in enumerate(sorted(counts))
                }

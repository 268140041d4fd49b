"""Counts the units of each reservation that workloads and observed pods have claimed."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

from moorage.engine.reserving.units import share_of
from moorage.engine.state.cycle_state import CycleState
from moorage.engine.state.workload_info import WorkloadInfo
from moorage.model.api.reservations import Reservation
from moorage.model.api.reserved_units import Piece, is_compound, requests_of
from moorage.model.api.snapshots import PodGroup
from moorage.model.core import annotations
from moorage.model.core.errors import closest
from moorage.model.core.objects import GROUP, Ref
from moorage.model.core.warnings import Notice, Warn


class Claims:
    def __init__(self, state: CycleState, infos: Iterable[WorkloadInfo]) -> None:
        self._state = state
        self.notices: list[Notice] = []
        self.claimed_by: dict[WorkloadInfo, Ref] = {}
        self.claimants: dict[Ref, list[WorkloadInfo]] = {}
        for info in infos:
            if (claim := info.workload.manifest.annotations.get(annotations.CLAIM) or info.rules.spec.claim) and (
                ref := self._resolve(info, str(claim).strip())
            ):
                self.claimed_by[info] = ref
                self.claimants.setdefault(ref, []).append(info)

    def _resolve(self, info: WorkloadInfo, claim: str) -> Ref | None:
        inputs, own = self._state.inputs, info.workload.ref
        namespace, _, name = claim.rpartition("/")
        ref = Ref(namespace or own.namespace, name, "Reservation", GROUP)
        if (reservation := inputs.reservations.get(ref)) is None:
            near = closest(name, (other.name for other in inputs.reservations if other.namespace == ref.namespace))
            hint = f'; did you mean "{near}"?' if near else ""
            self.notices.append(Warn.UNKNOWN_RESERVATION.about(own, reservation=ref.path, hint=hint))
            return None
        home = inputs.passive.get(Ref("", own.namespace, "Namespace", ""))
        if own.namespace != ref.namespace and not reservation.spec.claimants.include(
            own.namespace, home.labels if home else {}
        ):
            self.notices.append(Warn.CLAIM_REFUSED.about(own, reservation=ref.path))
            return None
        return None if info.workload.is_daemon or info.rules.for_shards or reservation.spec.mode == "Nodes" else ref

    def shares(self, reservation: Reservation, pieces: Sequence[Piece]) -> dict[int, Fraction]:
        """The units that workloads and bound pods take on each target, as the plan stands."""
        shares: dict[int, Fraction] = {}
        claims: dict[tuple[int, object], Counter[str]] = {}
        for info in self.claimants.get(reservation.ref, ()):
            # A unit of several pods is one instance, so the workloads of a namespace claim it together.
            claimant = info.workload.ref.namespace if is_compound(pieces) else info
            for target in () if info.finished else info.counts():
                asked = requests_of(
                    (pod_set.at(target).pods.shape, pod_set.count.get(target, 0)) for pod_set in info.pod_sets
                )
                claims.setdefault((target, claimant), Counter()).update(asked)
        for (target, _), asked in claims.items():
            shares[target] = shares.get(target, 0) + share_of(asked, pieces)
        for target, group in self.pods(reservation):
            asked = Counter({name: amount * sum(group.nodes.values()) for name, amount in group.shape().requests})
            shares[target] = shares.get(target, 0) + share_of(asked, pieces)
        return shares

    def arriving(self, reservation: Reservation, pieces: Sequence[Piece]) -> int:
        """The units that claimants' pods which have no node yet come to."""
        asked = requests_of((group.shape(), group.pending) for _, group in self.pods(reservation))
        return math.ceil(share_of(asked, pieces))

    def pods(self, reservation: Reservation) -> Iterator[tuple[int, PodGroup]]:
        selector, state = reservation.spec.claimants.pod_selector, self._state
        for name, groups in state.pod_owners.foreign.items() if selector and reservation.spec.mode != "Nodes" else ():
            for group in groups:
                if group.namespace in reservation.pod_namespaces and selector and selector.matches(group.labels):
                    yield state.fleet.index[name], group

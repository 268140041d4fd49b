"""Which reserved pods a plan puts on each cluster, for reservations and for reserved workloads."""

from collections.abc import Iterator, Sequence
from typing import TypedDict

from moorage.engine.decision import Decision
from moorage.engine.holdings import Holding, total
from moorage.engine.parts import Counts
from moorage.engine.reserving.holds import Hold
from moorage.engine.reserving.units import Piece, uses_buffers
from moorage.engine.scene import Scene
from moorage.manifests.placeholders import Placeholders
from moorage.model.errors import listed
from moorage.model.snapshots import SnapshotSpec
from moorage.model.targets import ClusterSpec, Target
from moorage.model.warnings import Notice, Warn


class _Cluster(TypedDict):
    cluster: ClusterSpec
    assigns_users: bool


def placeholders_of(decision: Decision, *, recorded: bool = False) -> Iterator[tuple[int, Placeholders]]:
    """With `recorded`, those that the records imply."""
    scene = decision.scene

    def on(target: int) -> _Cluster:
        found = scene.fleet.targets[target]
        spec = found.spec if isinstance(found.spec, ClusterSpec) else ClusterSpec()
        return {"cluster": spec, "assigns_users": _is_openshift(found, scene.inputs.snapshots.get(found.name))}

    for ref, holds in decision.holds.items():
        hold, spec, record = holds[0], holds[0].reservation.spec, scene.inputs.records.get(ref)
        counts = (
            total([*(h.shown for h in holds), *(_probing(h, scene) for h in holds)]) if hold.schedule.is_active else {}
        )
        if recorded:
            counts = (
                {scene.fleet.index[e.name]: e.replicas for e in record.spec.targets}
                if record and record.spec.reserved
                else {}
            )
        for target, tranches in _tranches(holds, counts).items():
            keeps_nodes = spec.mode != "Headroom" and not hold.schedule.is_always
            yield (
                target,
                Placeholders(
                    owner=ref,
                    pieces=hold.pieces,
                    tranches=tranches,
                    scheduler=spec.scheduler_name,
                    pre_pull=spec.pre_pull,
                    keeps_nodes=keeps_nodes,
                    uses_buffers=uses_buffers(hold.reservation, target, scene),
                    **on(target),
                ),
            )
    for ref, holding in decision.holdings.items():
        as_recorded = recorded or bool(holding.paused)
        if is_reserved(holding, recorded=as_recorded) and not holding.rules.for_shards:
            for target in total(part.previous if as_recorded else part.count for part in holding.parts):
                counted = (
                    (part, (part.previous if as_recorded else part.count).get(target, 0)) for part in holding.parts
                )
                pieces = [Piece(part.name, count, part.at(target).pods.shape) for part, count in counted if count]
                yield (
                    target,
                    Placeholders(owner=ref, pieces=pieces, tranches=[(1, None)], is_one_unit=True, **on(target)),
                )


def _is_openshift(target: Target, snapshot: SnapshotSpec | None) -> bool:
    nodes = snapshot.nodes if snapshot else ()
    return target.labels.get("vendor") == "OpenShift" or any("node.openshift.io/os_id" in n.labels for n in nodes)


def _probing(hold: Hold, scene: Scene) -> Counts:
    """Units that lack room still ask a group whose nodes were never seen. Its first node shows how many fit.

    Where known nodes suit them too, only one asks: more could take the room that another reservation holds.
    """
    for target, states in scene.growth.states.items() if hold.held.unplaced else ():
        if hold.rules.eligible[target] and any(state.may_add_unknown_nodes for state in states):
            nodes = scene.ledger.nodes
            has_suited = any(nodes.allowed(piece.shape.needs)[nodes.of(target)].any() for piece in hold.pieces)
            return {target: 1 if has_suited else hold.held.unplaced}
    return {}


def is_reserved(holding: Holding, *, recorded: bool) -> bool:
    return bool(holding.record and holding.record.spec.reserved) if recorded else holding.reserved


def _tranches(holds: Sequence[Hold], counts: Counts) -> dict[int, list[tuple[int, int | None]]]:
    """Claims come out of the longest-lived units, since they outlast the windows."""
    found: dict[int, list[tuple[int, int | None]]] = {}
    for hold in holds:
        ends = [end for _, end in hold.schedule.tranches]
        left = [units for units, _ in hold.schedule.tranches]
        for target, count in counts.items():
            if count and target not in found and (target in hold.shown or hold is holds[-1]):
                shares = [0] * len(ends)
                for rank in reversed(range(1, len(ends))):
                    shares[rank] = min(left[rank], count - sum(shares))
                    left[rank] -= shares[rank]
                shares[0] = count - sum(shares)
                found[target] = list(zip(shares, ends, strict=True))
    return found


def controller_notices(decision: Decision) -> Iterator[Notice]:
    """For a plan that is carried out once, and not kept up."""
    timed = [
        ref.path
        for ref, holds in decision.holds.items()
        if holds[0].schedule.windows or holds[0].reservation.spec.mode == "Booking"
    ]
    if timed:
        yield Warn.NEEDS_CONTROLLER.about(reservations=listed(timed))

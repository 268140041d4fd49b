"""--fail-on: the conditions on which a pipeline stops a change."""

from collections.abc import Collection, Iterator, Mapping

from moorage.model.api.placements import Record
from moorage.model.api.reservations import NAMESPACE
from moorage.model.core.objects import Ref
from moorage.report.summary import Report, action, moves


def tripped(gates: Collection[str], report: Report, records: Mapping[Ref, Record]) -> dict[str, list[str]]:
    """For each gate that trips, the objects that trip it."""
    found = {gate: list(dict.fromkeys(map(str, _culprits(gate, report, records)))) for gate in gates}
    return {gate: culprits for gate, culprits in found.items() if culprits}


def _culprits(gate: str, report: Report, records: Mapping[Ref, Record]) -> Iterator[Ref]:
    if gate == "preemption":
        yield from (found.workload for found in report.plan.preemptions)
        return
    for placement in report.plan.placements:
        record = records.get(placement.workload)
        was_short = record.spec.unplaced + record.spec.stranded if record else 0
        loses_a_target = not placement.previous.keys() <= {*placement.targets, *placement.retiring}
        trips = {
            "new-shortfall": placement.unplaced + placement.stranded > was_short,
            "removal": loses_a_target and not moves(placement),
            "move": moves(placement),
            "change": bool(action(placement)),
        }
        if trips[gate]:
            yield placement.workload
    for reserved in report.plan.reservations if gate == "new-shortfall" else ():
        record = records.get(reserved.reservation)
        if reserved.unplaced + reserved.stranded > (record.spec.unplaced + record.spec.stranded if record else 0):
            yield reserved.reservation
    for change in report.changes:
        if gate == "change" or (
            gate == "removal"
            and change.action == "delete"
            and not change.remains
            and change.object.namespace != NAMESPACE
        ):
            yield change.object

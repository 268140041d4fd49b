"""The FleetQuotas in force on a hub. One that is malformed or overlaps another stays as it was last accepted."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from msgspec import structs

from moorage.hub.tenancy.grants import Accepted
from moorage.model.api.fleet_quotas import FleetQuota, FleetQuotaSpec, assign_quotas, overlap_problems
from moorage.model.api.inputs import Inputs, assemble, namespaces_of
from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError, InvalidFieldsError, Problem
from moorage.model.core.objects import Manifest, Ref


def add_quotas(inputs: Inputs, manifests: Iterable[Manifest], accepted: Mapping[Ref, Accepted]) -> list[Problem]:
    """If a namespace has come into two that are both accepted, the older has it."""
    manifests = sorted(manifests, key=lambda m: (str(m.body["metadata"].get("creationTimestamp")), m.ref))
    if not manifests:
        return []
    namespaces, problems = namespaces_of(inputs), list[Problem]()
    in_force: dict[Ref, FleetQuota] = {}
    last_good: dict[Ref, FleetQuota] = {}
    for manifest in manifests:
        read, invalid = assemble([manifest])
        problems += invalid
        if spec := manifest.ref in accepted and accepted[manifest.ref].spec:
            with suppress(FieldError, InvalidFieldsError):
                earlier = structs.replace(manifest, body=manifest.body | {"spec": spec})
                last_good[manifest.ref] = FleetQuota(earlier, decode(FleetQuotaSpec, spec))
        if quota := read.quotas[0] if read.quotas else last_good.get(manifest.ref):
            in_force[manifest.ref] = quota

    def is_edited(quota: FleetQuota) -> bool:
        return quota.manifest.ref not in last_good or last_good[quota.manifest.ref].spec != quota.spec

    while True:
        inputs.quota_of, overlaps = assign_quotas(sorted(in_force.values(), key=is_edited), namespaces)
        if not (edited := next((overlap for overlap in overlaps if is_edited(overlap[0])), None)):
            inputs.quotas = list(in_force.values())
            return problems + [problem for overlap in overlaps for problem in overlap_problems(*overlap)]
        problems += overlap_problems(*edited)
        if (ref := edited[0].manifest.ref) in last_good:
            in_force[ref] = last_good[ref]
        else:
            del in_force[ref]

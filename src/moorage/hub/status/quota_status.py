"""A FleetQuota's status: what is in use, and the spec that is in force."""

from moorage.engine.decision import Decision
from moorage.hub.tenancy.grants import ACCEPTED_SPEC
from moorage.model.core.objects import Json, Ref
from moorage.report.quotas import quota_data, quota_line


def quota_statuses(decision: Decision) -> dict[Ref, Json]:
    manifests = {quota.manifest.ref.name: quota.manifest for quota in decision.inputs.quotas}
    statuses = {}
    for use in decision.plan.quotas:
        manifest, data = manifests[use.name], quota_data(use)
        del data["name"]
        statuses[manifest.ref] = data | {"usage": quota_line(use), ACCEPTED_SPEC: manifest.body["spec"]}
    return statuses

"""Whether a kind is namespaced. Its name says nothing about that."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from moorage.model.api.inputs import Inputs, split_workloads
from moorage.model.core import catalog
from moorage.model.core.objects import Manifest, Ref, dig, group_of, with_value
from moorage.model.workloads.builtin_kinds import BUILT_IN_KINDS

Kind = tuple[str, str]


class Scopes:
    """By a definition among the objects, then by what is known of the kind, then by the objects' own namespaces."""

    def __init__(self, bodies: Iterable[object]) -> None:
        self._defined: dict[Kind, bool] = {}
        self._shown: dict[Kind, bool] = {}
        for body in bodies:
            if not (isinstance(body, dict) and isinstance(body.get("metadata"), dict)):
                continue
            kind = group_of(str(body.get("apiVersion"))), str(body.get("kind"))
            if kind == catalog.CRD:
                defined = str(dig(body, "/spec/group")), str(dig(body, "/spec/names/kind"))
                self._defined[defined] = dig(body, "/spec/scope") == "Cluster"
            elif body["metadata"].get("namespace"):
                self._shown[kind] = False
            elif body["metadata"].get("uid"):
                self._shown.setdefault(kind, True)

    def is_cluster_scoped(self, kind: Kind) -> bool | None:
        """None if nothing tells."""
        if kind in self._defined:
            return self._defined[kind]
        if (known := catalog.is_cluster_scoped(*kind)) is not None:
            return known
        return False if kind in BUILT_IN_KINDS else self._shown.get(kind)


def unscoped_among(scopes: Scopes, inputs: Inputs) -> set[Kind]:
    kinds = {ref.type for ref in (*inputs.passive, *inputs.hooks)} - inputs.kinds.keys()
    return {kind for kind in kinds if scopes.is_cluster_scoped(kind) is None}


def rescope(inputs: Inputs, is_namespaced: Mapping[Kind, bool]) -> None:
    """Takes the namespace off the objects whose kinds the clusters serve without one."""
    inputs.unscoped -= is_namespaced.keys()

    def scoped(manifest: Manifest) -> Manifest:
        if not manifest.ref.namespace or is_namespaced.get(manifest.ref.type, True):
            return manifest
        body = with_value(manifest.body, "/metadata/namespace", None)
        return Manifest(manifest.ref._replace(namespace=""), body, manifest.origin)

    inputs.passive = {found.ref: found for found in map(scoped, inputs.passive.values())}
    hooks = (replace(hook, manifest=scoped(hook.manifest)) for hook in inputs.hooks.values())
    inputs.hooks = {hook.ref: hook for hook in hooks}
    moved: dict[Ref, Manifest] = {}
    for ref in [ref for ref, workload in inputs.workloads.items() if scoped(workload.manifest).ref != ref]:
        workload = inputs.workloads.pop(ref)
        moved |= {found.ref: found for found in map(scoped, (workload.manifest, *workload.members))}
    workloads, passive, _ = split_workloads(moved, inputs.kinds)
    inputs.workloads |= workloads
    inputs.passive |= passive

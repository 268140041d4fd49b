"""Checks each object against the Grants of its namespace, whose users are not administrators."""

from collections.abc import Container, Iterable, Mapping
from enum import StrEnum
from typing import NamedTuple, TypeVar

from msgspec import structs

from moorage.delivery.copies import Inventory, listings
from moorage.hub.tenancy.rights import rights_taken
from moorage.model.api.grants import GrantSpec, Right
from moorage.model.api.inputs import Inputs
from moorage.model.api.policies import Policy
from moorage.model.api.reservations import Reservation
from moorage.model.api.targets import ClusterSpec, Target
from moorage.model.core import catalog
from moorage.model.core.errors import dotted
from moorage.model.core.objects import GROUP, Json, Manifest, Ref, with_value
from moorage.model.core.selectors import LabelSelector, Requirement

Placing = TypeVar("Placing", Policy, Reservation)
_ENFORCE = "pod-security.kubernetes.io/enforce"
# The field of a status that says whether a Grant has ever listed the object's namespace.
WAS_GRANTED = "wasGranted"
ACCEPTED_SPEC = "acceptedSpec"
_NO_TARGET = LabelSelector(match_expressions=(Requirement("moorage.dev/no-target", "Exists"),))


class Refusal(StrEnum):
    """Why an object is set aside. These are the reasons of its Accepted condition, and the states of its Placement."""

    INVALID = "Invalid"
    NOT_GRANTED = "NotGranted"
    HELD = "Held"
    INCOMPLETE = "Incomplete"
    PENDING = "Pending"
    NOT_SENT = "NotSent"
    UNSELECTED = "Unselected"


class Fault(NamedTuple):
    reason: Refusal
    message: str


class Accepted(NamedTuple):
    """What an object's status says. `is_current`: it was accepted, and in this generation."""

    was_granted: bool
    is_current: bool
    # For a FleetQuota: the last spec that was accepted.
    spec: Json | None = None

    @classmethod
    def of(cls, status: Json, generation: int) -> "Accepted":
        said: Json = next((c for c in status.get("conditions") or () if c.get("type") == "Accepted"), {})
        is_current = said.get("status") == "True" and status.get("observedGeneration") == generation
        was_granted = status[WAS_GRANTED] if WAS_GRANTED in status else _migrated_was_granted(said)
        return cls(was_granted, is_current, status.get(ACCEPTED_SPEC))


def _migrated_was_granted(accepted: Json) -> bool:
    """A status that 0.1.0 stored has this fact only in these words."""
    return bool(accepted) and not accepted.get("message", "").startswith("it does nothing until a Grant")


class Tenancy:
    def __init__(
        self, grants: Iterable[GrantSpec], accepted: Mapping[Ref, Accepted], trusted: Container[Ref] = ()
    ) -> None:
        """The `trusted` objects are in ClusterBundles."""
        self.accepted, self._trusted = accepted, trusted
        self.grants: dict[str, list[GrantSpec]] = {}
        for grant in grants:
            for namespace in grant.namespaces:
                self.grants.setdefault(namespace, []).append(grant)

    def allows(self, namespace: str, right: Right) -> bool:
        return any(right in grant.allow for grant in self.grants.get(namespace, ()))

    def objection(self, namespace: str, body: Json) -> str:
        """Empty if the object may be. Cluster-scoped objects are the administrator's."""
        for right, path in rights_taken(body) if namespace else ():
            if not self.allows(namespace, right):
                return f"{dotted(path)} takes a Grant that allows {right} (in spec.allow) for the namespace {namespace}"
        return ""

    def _is_administrators(self, ref: Ref) -> bool:
        """In a namespace that has a Grant, its users' overrides could change even these."""
        return ref in self._trusted and (ref.namespace or ref.name) not in self.grants

    def _lacks_grant(self, ref: Ref) -> bool:
        is_rule = ref.group == GROUP and ref.type != catalog.TENANT
        return is_rule and bool(ref.namespace) and ref.namespace not in self.grants

    def is_idle(self, ref: Ref) -> bool:
        """What was never granted has never acted, so nothing depends on it."""
        return self._lacks_grant(ref) and not (ref in self.accepted and self.accepted[ref].was_granted)

    def fault(self, manifest: Manifest) -> Fault | None:
        ref = manifest.ref
        if self.is_idle(ref):
            return Fault(Refusal.NOT_GRANTED, f"it does nothing until a Grant lists the namespace {ref.namespace}")
        if self._lacks_grant(ref):
            return Fault(Refusal.NOT_GRANTED, f"no Grant lists the namespace {ref.namespace} any more")
        objection = "" if self._is_administrators(ref) else self.objection(ref.namespace, manifest.body)
        return Fault(Refusal.NOT_GRANTED, objection) if objection else None

    def confine(self, inputs: Inputs, members: Mapping[str, Inventory]) -> None:
        """Narrows policies to the granted targets, and closes the namespaces on members that are somebody else's."""
        inputs.policies = [self._confined(policy, inputs.targets) for policy in inputs.policies]
        inputs.reservations = {ref: self._confined(found, inputs.targets) for ref, found in inputs.reservations.items()}
        inputs.hubs = {t.name for t in inputs.targets if isinstance(t.spec, ClusterSpec) and t.spec.connection.local}
        homes = {policy.ref.namespace for policy in inputs.policies} - {""}
        inputs.without_priorities = {name for name in homes if not self.allows(name, "Priorities")}
        namespaces = listings(members, [catalog.NAMESPACE])
        for ref, manifest in inputs.passive.items():
            if ref.type != catalog.NAMESPACE or self._is_administrators(ref):
                continue
            if not self.allows(ref.name, "ExistingNamespaces"):
                inputs.foreign_namespaces[ref.name] = {name for name, held in namespaces.items() if ref in held.foreign}
            if not self.allows(ref.name, "Privileged") and manifest.labels.get(_ENFORCE) != "restricted":
                # The member then checks the pods that operators make, too.
                labelled = with_value(manifest.body, "/metadata/labels", manifest.labels | {_ENFORCE: "baseline"})
                inputs.passive[ref] = structs.replace(manifest, body=labelled)

    def _confined(self, policy: Placing, targets: Iterable[Target]) -> Placing:
        grants, chosen = self.grants.get(policy.ref.namespace, ()), policy.spec.targets
        if not grants or any(grant.targets.is_empty for grant in grants):
            return policy
        names = tuple(t.name for t in targets if chosen.matches(t) and any(g.targets.matches(t) for g in grants))
        chosen = structs.replace(chosen, names=names) if names else structs.replace(chosen, selector=_NO_TARGET)
        return structs.replace(policy, spec=structs.replace(policy.spec, targets=chosen))

    def step_objection(self, ref: Ref, body: Json, is_foreign_home: bool) -> str:
        """The last check, on the copy as overrides have left it and the member as it is now."""
        if self._is_administrators(ref):
            return ""
        if is_foreign_home and not self.allows(ref.namespace, "ExistingNamespaces"):
            return f"Moorage did not create the namespace {ref.namespace} there, and no Grant allows ExistingNamespaces"
        return self.objection(ref.namespace, body)

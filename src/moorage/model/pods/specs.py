"""The fields of a pod template that decide where its pods fit."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from moorage.model.core.decoding import Lenient, Strict
from moorage.model.core.selectors import Labels, LabelSelector, Requirement, Toleration
from moorage.model.core.units import Quantity


class Resources(Strict, frozen=True, omit_defaults=True):
    """Strict, because a misspelt `requests` would make every pod look free."""

    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}
    claims: tuple[dict[str, str], ...] = ()


class Port(Lenient, frozen=True):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class Container(Lenient, frozen=True, omit_defaults=True):
    resources: Resources = Resources()
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""


class NodeTerm(Lenient, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    def matches(self, labels: Labels, name: str) -> bool:
        return (
            bool(self.match_expressions or self.match_fields)
            and all(requirement.matches(labels) for requirement in self.match_expressions)
            and all(requirement.matches({"metadata.name": name}) for requirement in self.match_fields)
        )


class NodeTerms(Lenient, frozen=True):
    node_selector_terms: tuple[NodeTerm, ...] = ()


class NodeAffinity(Lenient, frozen=True):
    required: NodeTerms | None = field(default=None, name="requiredDuringSchedulingIgnoredDuringExecution")


class PodRule(Lenient, frozen=True):
    topology_key: str
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PodTerm(PodRule, frozen=True):
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class _Reach(Lenient, frozen=True):
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class _Preferred(Lenient, frozen=True):
    """Only a quota's scope looks at it."""

    pod_affinity_term: _Reach = _Reach()


class PodAffinity(Lenient, frozen=True):
    required: tuple[PodTerm, ...] = field(default=(), name="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: tuple[_Preferred, ...] = field(default=(), name="preferredDuringSchedulingIgnoredDuringExecution")

    @property
    def crosses_namespaces(self) -> bool:
        terms: list[PodTerm | _Reach] = [*self.required, *(found.pod_affinity_term for found in self.preferred)]
        return any(term.namespaces or term.namespace_selector for term in terms)


class Affinity(Lenient, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class TopologySpread(PodRule, frozen=True):
    max_skew: Annotated[int, Meta(ge=1, le=2**31)] = 1
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"
    min_domains: int = 1
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"


class ClaimSpec(Lenient, frozen=True, omit_defaults=True):
    """Of a PersistentVolumeClaim. Without a class it gets the default one, and with an empty one it gets none."""

    access_modes: tuple[str, ...] = ()
    storage_class_name: str | None = None
    volume_name: str = ""
    resources: Resources = Resources()


class ClaimTemplate(Lenient, frozen=True):
    spec: ClaimSpec = ClaimSpec()


class _Ephemeral(Lenient, frozen=True):
    volume_claim_template: ClaimTemplate = ClaimTemplate()


class _NamedClaim(Lenient, frozen=True):
    claim_name: str = ""


class PodVolume(Lenient, frozen=True):
    name: str = ""
    persistent_volume_claim: _NamedClaim | None = None
    ephemeral: _Ephemeral | None = None
    # Disks that are named without a claim.
    aws_elastic_block_store: dict[str, Any] | None = None
    azure_disk: dict[str, Any] | None = None
    gce_persistent_disk: dict[str, Any] | None = None
    iscsi: dict[str, Any] | None = None
    rbd: dict[str, Any] | None = None

    @property
    def is_inline_disk(self) -> bool:
        return any((self.aws_elastic_block_store, self.azure_disk, self.gce_persistent_disk, self.iscsi, self.rbd))


class PodDeviceClaim(Lenient, frozen=True):
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class PodSpec(Lenient, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, Quantity] = {}
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[TopologySpread, ...] = ()
    scheduling_gates: tuple[dict[str, str], ...] = ()
    host_network: bool = False
    runtime_class_name: str = ""
    priority_class_name: str = ""
    active_deadline_seconds: int | None = None
    scheduler_name: str = ""
    volumes: tuple[PodVolume, ...] = ()
    resource_claims: tuple[PodDeviceClaim, ...] = ()

"""What decides where a pod's volumes can be: claims, volumes and storage classes, written or observed.

The readers raise FieldError or InvalidFieldsError.
"""

from typing import Any

from moorage.model.core.decoding import Lenient, decode
from moorage.model.core.objects import Json, dig
from moorage.model.core.selectors import Requirement
from moorage.model.core.units import Quantity
from moorage.model.pods.specs import ClaimSpec, NodeTerm, NodeTerms

# Kubernetes' name for a node's limit on the volumes of one CSI driver, which follows it.
ATTACHABLE = "attachable-volumes-csi-"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
# On a class that also serves claims which name a class that is not there, as the sandbox's does.
ANY_CLASS = "moorage.dev/any-class"
_DEFAULT_CLASS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
_ZONE_LABELS = {
    f"{prefix}/{name}": f"topology.kubernetes.io/{name}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for name in ("zone", "region")
}
# The CSI drivers that have replaced built-in plugins, by a volume's field and by a class's provisioner.
_MIGRATED = {
    name: driver
    for driver, names in {
        "ebs.csi.aws.com": ("awsElasticBlockStore", "kubernetes.io/aws-ebs"),
        "pd.csi.storage.gke.io": ("gcePersistentDisk", "kubernetes.io/gce-pd"),
        "disk.csi.azure.com": ("azureDisk", "kubernetes.io/azure-disk"),
    }.items()
    for name in names
}


class Volume(Lenient, frozen=True, omit_defaults=True):
    """A node must meet one term of each list in `nodes`. The last three are only for one that no claim has yet."""

    driver: str = ""
    nodes: tuple[tuple[NodeTerm, ...], ...] = ()
    free: Quantity | None = None
    storage_class_name: str = ""
    access_modes: tuple[str, ...] = ()


class StorageClass(Lenient, frozen=True, omit_defaults=True):
    provisioner: str = ""
    nodes: tuple[NodeTerm, ...] = ()
    is_default: bool = False
    serves_any: bool = False


class _VolumeAffinity(Lenient, frozen=True):
    required: NodeTerms | None = None


class _VolumeSpec(Lenient, frozen=True):
    capacity: dict[str, Quantity] = {}
    access_modes: tuple[str, ...] = ()
    storage_class_name: str = ""
    node_affinity: _VolumeAffinity = _VolumeAffinity()
    claim_ref: dict[str, Any] | None = None


class _Values(Lenient, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class _Topology(Lenient, frozen=True):
    match_label_expressions: tuple[_Values, ...] = ()


class _Class(Lenient, frozen=True):
    provisioner: str = ""
    allowed_topologies: tuple[_Topology, ...] = ()


def read_claim(body: Json) -> ClaimSpec:
    return decode(ClaimSpec, body.get("spec"), "spec")


def read_volume(body: Json) -> Volume:
    spec = decode(_VolumeSpec, body.get("spec"), "spec")
    nodes = [spec.node_affinity.required.node_selector_terms] if spec.node_affinity.required else []
    for label, zones in (dig(body, "/metadata/labels") or {}).items():
        if key := _ZONE_LABELS.get(label):  # A node without such a label suits it too.
            choices = Requirement(key, "In", tuple(str(zones).split("__"))), Requirement(key, "DoesNotExist")
            nodes.append(tuple(NodeTerm(match_expressions=(choice,)) for choice in choices))
    built_in = next((_MIGRATED[field] for field in body.get("spec") or () if field in _MIGRATED), "")
    driver = str(dig(body, "/spec/csi/driver") or built_in)
    if spec.claim_ref:
        return Volume(driver, tuple(nodes))
    size = spec.capacity.get("storage", Quantity(0))
    return Volume(driver, tuple(nodes), size, spec.storage_class_name, spec.access_modes)


def read_storage_class(body: Json) -> StorageClass:
    spec, notes = decode(_Class, body), dig(body, "/metadata/annotations") or {}
    nodes = (
        NodeTerm(match_expressions=tuple(Requirement(e.key, "In", e.values) for e in term.match_label_expressions))
        for term in spec.allowed_topologies
    )
    return StorageClass(
        provisioner=_MIGRATED.get(spec.provisioner, spec.provisioner),
        nodes=tuple(nodes),
        is_default=any(notes.get(key) == "true" for key in _DEFAULT_CLASS),
        serves_any=notes.get(ANY_CLASS) == "true",
    )

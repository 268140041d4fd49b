"""Placement: the record of where one workload is."""

from msgspec import Struct

from moorage.model.decoding import Lenient
from moorage.model.errors import FieldError
from moorage.model.objects import Manifest, Ref, group_of
from moorage.model.targets import Count
from moorage.model.units import Quantity


class RecordedPods(Lenient, frozen=True):
    """One component's pods on one target: what each asks for, and which nodes hold them."""

    replicas: Count
    component: str = ""
    shape: str = ""
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}
    nodes: dict[str, Count] = {}


class RecordedTarget(Lenient, frozen=True):
    name: str
    replicas: Count
    pods: tuple[RecordedPods, ...] = ()


class RecordedWorkload(Lenient, frozen=True):
    api_version: str
    kind: str
    name: str
    cluster_scoped: bool = False


class RecordedPolicy(Lenient, frozen=True):
    kind: str = ""
    name: str = ""
    digest: str = ""


class RecordSpec(Lenient, frozen=True):
    workload: RecordedWorkload
    targets: tuple[RecordedTarget, ...]
    retiring: tuple[RecordedTarget, ...] = ()
    policy: RecordedPolicy = RecordedPolicy()
    finished: bool = False
    unplaced: Count = 0
    stranded: Count = 0

    def __post_init__(self) -> None:
        for field in ("targets", "retiring"):
            names = [target.name for target in getattr(self, field)]
            if len(set(names)) < len(names):
                raise FieldError("a target is listed twice", "Merge the entries.", field)


class Record(Struct, frozen=True):
    manifest: Manifest
    spec: RecordSpec

    @property
    def workload(self) -> Ref:
        named = self.spec.workload
        namespace = "" if named.cluster_scoped else self.manifest.ref.namespace
        return Ref(namespace, named.name, named.kind, group_of(named.api_version))

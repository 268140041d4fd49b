"""The kind Placement: the stored record of where one workload is."""

import re
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from moorage.model.api.rollout_states import FailoverState, RolloutState, StablePods
from moorage.model.core.decoding import Lenient, decode
from moorage.model.core.errors import FieldError
from moorage.model.core.objects import API_VERSION, GROUP, HOME, Json, Manifest, Origin, Ref, dig, group_of, with_value
from moorage.model.core.units import Count, Quantity, Time

# The maps in a spec whose keys are the names of targets.
_BY_TARGET = {
    "rollout": ("/clusters", "/progress/opened", "/progress/before", "/wentBack/clusters"),
    "failover": ("/unhealthy", "/limits"),
    "preemption": ("/targets",),
}

# On a Placement in Moorage's own namespace, for a ClusterBundle's workload whose namespace the hub does not have.
WORKLOAD_NAMESPACE = "moorage.dev/workload-namespace"


class RecordedPods(Lenient, frozen=True):
    """One component's pods on one target: what each asks for, and which nodes hold them."""

    replicas: Count
    component: str = ""
    shape: str = ""
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}
    nodes: dict[str, Count] = {}


class RecordedLevel(Lenient, frozen=True):
    """What a reservation holds on one target at the times when it needs `count` in all. `nodes` is by component."""

    count: Count
    replicas: Count
    nodes: dict[str, dict[str, Count]] = {}


class RecordedTarget(Lenient, frozen=True):
    name: str
    replicas: Count
    pods: tuple[RecordedPods, ...] = ()
    # On a shard with a live load: when it last gained replicas there.
    since: Time | None = None
    # Only for a reservation, whose replicas are the units that it holds. It has levels if its windows differ in count.
    claimed: Count | None = None
    levels: tuple[RecordedLevel, ...] = ()


class RecordedWindow(Lenient, frozen=True):
    window: Count
    start: Time
    end: Time
    count: Count
    # A digest of the calendar's event.
    event: str = ""


class RecordedWorkload(Lenient, frozen=True):
    api_version: str
    kind: str
    name: str
    cluster_scoped: bool = False


class RecordedPolicy(Lenient, frozen=True):
    kind: str = ""
    name: str = ""
    digest: str = ""


class RecordedTenant(Lenient, frozen=True):
    labels: dict[str, str] = {}
    replicas: Count = 1


class Eviction(Lenient, frozen=True, omit_defaults=True):
    """`keep` has the nodes that must be vacated, each with the number of the workload's pods that may stay there."""

    by: str
    time: Time | None = None
    keep: dict[str, Count] = {}


class RecordedPreemption(Lenient, frozen=True):
    targets: dict[str, Eviction] = {}


class RecordSpec(Lenient, frozen=True):
    workload: RecordedWorkload
    targets: tuple[RecordedTarget, ...]
    retiring: tuple[RecordedTarget, ...] = ()
    policy: RecordedPolicy = RecordedPolicy()
    # The release with whose other workloads it was placed as one.
    release: str = ""
    # Names under which its clusters were known, before they were renamed.
    former_targets: tuple[str, ...] = ()
    # An autoscaler has set its count, and no person has since.
    autoscaled: bool = False
    finished: bool = False
    unplaced: Count = 0
    stranded: Count = 0
    # The targets that must be ready before anything retires, and those on which a Job is known to have been created.
    awaiting: tuple[str, ...] = ()
    started: tuple[str, ...] = ()
    # The retiring copies hold data.
    awaits_release: bool = False
    # Its removal was decided, and some copies have not been seen gone.
    removed: bool = False
    # Whether reserved pods stand on its targets.
    reserved: bool = False
    # A Tenant that was placed on request has no object of its own.
    tenant: RecordedTenant | None = None
    # What a reservation's calendars last booked.
    calendar: tuple[RecordedWindow, ...] | None = None
    # A person asks for it to be divided anew, with at most so many moves. The next plan takes this away.
    rebalance: Count = 0
    rollout: RolloutState | None = None
    # Empty just after a rollout, while `targets` still note the larger of two revisions' requests.
    stable_pods: tuple[StablePods, ...] | None = None
    failover: FailoverState | None = None
    # Until it is whole again, and the evicted pods are gone.
    preemption: RecordedPreemption | None = None
    # Since when it has waited, if its manifest has no creation time.
    queued_at: Time | None = None

    @property
    def evictions(self) -> Mapping[str, Eviction]:
        return self.preemption.targets if self.preemption else {}

    @property
    def entries(self) -> tuple[RecordedTarget, ...]:
        return (*self.targets, *self.retiring)

    def __post_init__(self) -> None:
        for field in ("targets", "retiring"):
            names = [target.name for target in getattr(self, field)]
            if len(set(names)) < len(names):
                raise FieldError("a target is listed twice", "Merge the entries.", field)
        if self.rollout and not self.rollout.is_sound:
            force_setattr(self, "rollout", None)  # The running copies then tell where it stands.


class Record(Struct, frozen=True):
    manifest: Manifest
    spec: RecordSpec

    @property
    def workload(self) -> Ref:
        named = self.spec.workload
        namespace = "" if named.cluster_scoped else self.manifest.ref.namespace
        if namespace == HOME:
            namespace = self.manifest.annotations.get(WORKLOAD_NAMESPACE, HOME)
        return Ref(namespace, named.name, named.kind, group_of(named.api_version))

    def with_spec(self, **fields: object) -> "Record":
        """A field that is None or empty goes, but for `targets`. All others stay as they were written."""
        spec = {
            k: v for k, v in (self.manifest.body["spec"] | fields).items() if k not in fields or v or k == "targets"
        }
        return Record(replace(self.manifest, body=self.manifest.body | {"spec": spec}), decode(RecordSpec, spec))

    def renamed(self, names: Mapping[str, str]) -> "Record":
        """With each target that is in `names` under its new name."""
        former = {entry.name for entry in self.spec.entries} & names.keys()
        if not former:
            return self
        spec, fields = self.manifest.body["spec"], dict[str, object]()
        for key in ("targets", "retiring"):
            by_name = {entry["name"]: entry for entry in spec.get(key) or ()}
            moved = {names[name]: entry | {"name": names[name]} for name, entry in by_name.items() if name in names}
            entries = moved | {name: entry for name, entry in by_name.items() if name not in names}
            fields[key] = [entries[name] for name in sorted(entries)]
        for key in ("awaiting", "started"):
            fields[key] = sorted({names.get(name, name) for name in spec.get(key) or ()})
        for key, maps in _BY_TARGET.items():
            fields[key] = spec.get(key)
            for pointer in (pointer for pointer in maps if dig(fields[key], pointer)):
                by_name = {names.get(name, name): value for name, value in dig(fields[key], pointer).items()}
                fields[key] = with_value(fields[key], pointer, by_name)
        return self.with_spec(formerTargets=sorted({*former, *self.spec.former_targets}), **fields)

    def with_counts(self, counts: Mapping[str, int]) -> "Record":
        """Its targets become these. What was noted about one that stays is kept."""
        earlier = {entry["name"]: entry for entry in self.manifest.body["spec"]["targets"]}
        return self.with_spec(targets=[earlier.get(n, {}) | {"name": n, "replicas": counts[n]} for n in counts])


def read_record(body: Json) -> Record:
    """Raises FieldError or InvalidFieldsError."""
    ref = Ref(body["metadata"]["namespace"], body["metadata"]["name"], "Placement", GROUP)
    return Record(Manifest(ref, body, Origin("")), decode(RecordSpec, body["spec"]))


def record_name(ref: Ref) -> str:
    name = f"{ref.name}-{ref.kind.lower()}"
    return name if re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,252}", name) else unique_record_name(ref)


def unique_record_name(ref: Ref) -> str:
    return f"{re.sub('[^a-z0-9]+', '-', f'{ref.name}-{ref.kind}'.lower())[:200].strip('-')}-{ref.digest}"


def envelope_for(ref: Ref) -> Json:
    metadata = {"name": record_name(ref), "namespace": ref.namespace or "default"}
    return {"apiVersion": API_VERSION, "kind": "Placement", "metadata": metadata}


def presumed_record(ref: Ref, api_version: str, counts: Mapping[str, int], earlier: Record | None = None) -> Record:
    """The record of a workload that is known only by where it is found."""
    if earlier:
        return earlier.with_counts(counts)
    workload: Json = {"apiVersion": api_version, "kind": ref.kind, "name": ref.name}
    workload |= {} if ref.namespace else {"clusterScoped": True}
    spec = {"workload": workload, "targets": [{"name": name, "replicas": count} for name, count in counts.items()]}
    own = Ref(ref.namespace or "default", record_name(ref), "Placement", GROUP)
    return Record(Manifest(own, envelope_for(ref) | {"spec": spec}, Origin("")), decode(RecordSpec, spec))

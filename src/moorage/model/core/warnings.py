"""Every warning that Moorage gives: its code, its sentence, and what to do about it.

To add one, add a member to `Warn` and, for a new code, a line to `ADVICE`. Then give it with `Warn.NAME.about(...)`.
Code tells warnings apart by their `reason` and `subject`, never by their sentence.
"""

from collections.abc import Iterable
from enum import Enum

from msgspec import Struct

from moorage.model.core.objects import Ref


class Warn(Enum):
    """Each is a code, which is promised to users, and a sentence, which may change. `{subject}` is what it is about."""

    BAD_EVENT = "BadEvent", "{subject}: {fault}"
    CALENDAR_FAILED = "CalendarFailed", "{subject}: {cause}. Its last good windows are kept"
    LATER_EVENTS_UNCHECKED = "CalendarFailed", "{subject}: its later events are not checked for room: {cause}"
    CLAIM_REFUSED = "ClaimRefused", "{subject} may not claim {reservation}: its claimants leave out that namespace"
    CLAIMANT_QUOTA = (
        "ClaimantQuota",
        "the quota {quota} on {cluster} admits only {admitted} of the {units} units of {subject}",
    )
    OF_ANOTHER_FLEET = "Conflict", '{subject} on {cluster} belongs to the fleet "{fleet}"; --adopt takes it over'
    OF_NO_FLEET = "Conflict", "{subject} on {cluster} was not made by Moorage; --adopt takes it over"
    COUNT_DROPPED = (
        "CountDropped",
        "a sync would cut these to one replica, as their copies lose the count: {copies}. "
        "Give up the field on each cluster first, as the manual's GitOps page shows",
    )
    DAEMON_SET_SHORT = "DaemonSetShort", "{subject} does not fit on {nodes} of the nodes of {cluster}"
    DRY_RUN_SKIPPED = (
        "DryRunSkipped",
        "{subject} is already placed, so it is handled as usual; moorage.dev/hold previews a change",
    )
    EMPTY_STAGE = "EmptyStage", '{place}the stage "{stage}" of {subject} matches no cluster{cause}'
    EMPTY_FILE = "EmptyFile", "{subject} is empty"
    FAILED_OVER = "FailedOver", "{subject} stayed unhealthy on {clusters}, so its replicas move where they can"
    OWNERS_DROPPED = "FieldDropped", "{subject} loses its ownerReferences, since a UID holds on one cluster only"
    ALLOCATIONS_DROPPED = (
        "FieldDropped",
        "nothing shows who chose these in an export, so each cluster allocates its own: {fields}. "
        "To keep yours, export with --show-managed-fields",
    )
    USE_FORBIDDEN = "Forbidden", "{subject} does not let its {kinds} be listed"
    KIND_FORBIDDEN = "Forbidden", "changes to {kind} objects on {subject} are not shown, since {cause}"
    FOREIGN_AUTOSCALER = (
        "ForeignAutoscaler",
        "an HPA that is not among the inputs scales {subject}, so its count is the observed one",
    )
    HELM_HOOK = "HelmHook", "{subject} is left out: an install does not run this hook"
    ARGO_HOOK = "HelmHook", "{subject} is left out: only Argo CD runs this hook, from a rendered folder"
    HOLD_WITHOUT_COPY = (
        "HoldWithoutCopy",
        "{subject} is on hold, but there is no earlier copy for {cluster} to keep, so the inputs are used",
    )
    HOOK_SHORT = "HookShort", "{hook} will find no room beside {release} on {clusters}"
    OVER_QUOTA = "OverQuota", "the change to {subject} is held: {cause}"
    QUOTA_OVERSOLD = "QuotaOversold", "the FleetQuotas guarantee {guaranteed} {resource}, and the fleet has {capacity}"
    QUOTA_PER_CLUSTER = (
        "QuotaPerCluster",
        "{subject} holds on each of its {clusters} clusters, and not on their total. A FleetQuota limits the total",
    )
    IN_USE = "InUse", "{message}"
    KEPT_UNTIL_PRUNED = "Leftover", "no longer sent, and kept until --prune: {copies}"
    KEPT_UNTIL_NAMED = "Leftover", "no longer sent, and kept until --delete names it: {copies}"
    KEPT_UNTIL_REPLACED = "Leftover", "{subject} is removed once the change to its release has rolled out"
    MISSING_FOLLOWER = "MissingFollower", "{subject} is not among the inputs; named by {referrers}"
    FOLLOWER_RUNS_PODS = "MissingFollower", "{subject} runs pods, and so cannot follow; named by {referrers}"
    FOLLOWER_NOT_ON_HUB = "MissingFollower", "{subject} is not on the hub, or is not accepted"
    NEEDS_CONTROLLER = (
        "NeedsController",
        "only the controller can start windows on time, and shrink a Booking as pods arrive: {reservations}",
    )
    NOT_OBSERVED = "NotObserved", "no nodes are known of {clusters}. Add --live, a Snapshot or nodeGroups"
    NO_REQUESTS = "NoRequests", "pods without requests count only as pod slots: {workloads}"
    NO_STATE = (
        "NoState",
        "there is no state yet, and what {subject} holds cannot be read, so this plan may place again what runs there",
    )
    NODE_GROUP_DIFFERS = (
        "NodeGroupDiffers",
        "the nodes of {group} on {subject} have {differences}; new ones will be like them",
    )
    NOT_A_POLICY = "NotAPolicy", "left as they are: {objects}"
    NOT_OURS = "NotOurs", "{subject} keeps running on {cluster}: it is not this fleet's to take away"
    NOT_ACCEPTED = "NotAccepted", "{subject} is {reason}: {message}"
    NOT_OF_FLEET = "NotAccepted", "the controller would not read {subject}: {cause}"
    NOT_SENT = "NotSent", "{objects}: {cause}"
    SCALES_A_TENANT = "NotSent", "{subject}: it scales a Tenant, which it can do only on a hub"
    NOT_SERVED = "NotServed", "{cluster} does not serve {version}, so {subject} and what it follows cannot go there"
    DUMP_WITHOUT_PODS = "PartialDump", "the dump holds no pods, so every node looks empty"
    DUMP_LACKS_NODES = "PartialDump", "some pods are on nodes that the dump lacks, and take no room: {nodes}"
    PAUSED = "Paused", "the fleet is paused, so the controller carries out none of this"
    RELEASE_HELD = "ReleaseHeld", "{message}"
    RENAMED = "Renamed", "{subject} is the cluster that was called {earlier}"
    RESERVED_SKIPPED = "ReservedSkipped", "{subject} already runs, so it is handled as usual"
    ROLLOUT_FAILED = "RolloutFailed", "{subject}: {message}"
    ROLLOUT_PAUSED = "RolloutPaused", "the rollout of {subject} is paused, and goes on after `moorage rollout resume`"
    ROLLOUT_SKIPS = "RolloutSkips", "the rollout of {subject} does not wait for {cluster}, since {cause}"
    ROLLOUT_UNDONE = "RolloutUndone", "{subject}: {message}"
    SECRETS_LEFT_OUT = "SecretsLeftOut", "Secrets are rendered only with --with-secrets: {secrets}"
    SHORT_LEAD_TIME = (
        "ShortLeadTime",
        "{subject}: its leadTime is {given}, and the nodes of {group} have taken {seen} to be ready",
    )
    SKIPPED_CONTEXT = "SkippedContext", 'the context "{subject}" is left out: {cause}'
    NOT_MANIFESTS = "SkippedFile", "not manifests, or Moorage's own output: {files}"
    KUSTOMIZATION = "SkippedFile", "{subject} is not applied ({edits}); pipe `kubectl kustomize` into -f - for that"
    UNREADABLE_KUBECONFIG = "SkippedFile", "{subject}: {cause}"
    SPLIT_RELEASE = "SplitApplication", "{release} is split, as {subject} is not on {clusters}: {cause}"
    ABSENT_SERVICE = (
        "SplitApplication",
        "{subject} names {service}, which will not be on {clusters}. "
        "Place them together, unless a mesh joins the clusters",
    )
    STALE_SNAPSHOT = "StaleSnapshot", "the Snapshot of {subject} is {age} old"
    STATE_REBUILT = "StateRebuilt", '{subject} is missing, so the fleet "{fleet}" is read from the clusters'
    STUCK_UPDATE = (
        "StuckUpdate",
        "the rolling update of {subject} cannot start on {cluster}: it may take no pod away, and no more fits",
    )
    SUSPICIOUS_QUANTITY = (
        "SuspiciousQuantity",
        "{subject} has {size} bytes of {resource}, since m is a thousandth and no unit is a byte; "
        "did you mean {meant}?",
    )
    UNCHECKED = "Unchecked", "{subject} may not fit as planned, since this was not checked: {what}"
    UNKNOWN_KIND = "UnknownKind", "no WorkloadKind describes {subject}, so any pods of {objects} are not counted"
    UNKNOWN_LOAD = "UnknownLoad", "{subject} is chosen only when no other shard can be, since {cause}"
    UNKNOWN_NODE_SHAPE = (
        "UnknownNodeShape",
        "{groups} on {subject} can grow, but no node of it was ever seen, so it is not room. "
        "Declare its allocatable in nodeGroups",
    )
    POOL_NOT_READ = "UnknownPool", "{subject} has shards only with --live"
    POOL_UNREADABLE = "UnknownPool", "{subject}: {cause}"
    UNKNOWN_RESERVATION = "UnknownReservation", "{subject} claims {reservation}, which is not among the inputs{hint}"
    UNKNOWN_SCOPE = (
        "UnknownScope",
        "nothing says whether {subject} is namespaced, so it is taken to be. "
        "Add its CRD to the inputs, give it a namespace, or use --live",
    )
    UNKNOWN_SELECTOR = (
        "UnknownSelector",
        '{subject} selects the kind "{kind}", which nothing has; did you mean "{meant}"?',
    )
    UNKNOWN_SHAPE = "UnknownShape", "{subject} is not charged: its record does not say what its pods ask for"
    UNKNOWN_SPREAD_KEY = "UnknownSpreadKey", '{subject} spreads by "{key}", which no target has as a label; {hint}'
    UNKNOWN_NAME = "UnknownTarget", '{subject} names "{name}", which is not among the inputs{hint}'
    UNKNOWN_IN_STAGE = (
        "UnknownTarget",
        '{place}the stage "{stage}" of {subject} names "{name}", which is not among the inputs{hint}',
    )
    TARGET_LEFT_OUT = "UnknownTarget", "{subject} is not among the inputs; {what} there until --drain {subject}"
    DRAINED_UNSEEN = (
        "UnknownTarget",
        "{subject} is drained but is not among the inputs, so what runs there is not removed",
    )
    UNUSED_SNAPSHOT = "UnknownTarget", "the Snapshot {subject} is not used: no Cluster has that name"
    UNREACHABLE = "Unreachable", "{subject} cannot be read, and is left as it is: {cause}"
    KIND_UNREACHABLE = "Unreachable", "changes to {kind} objects on {subject} are not shown, since {cause}"
    UNSELECTED = "Unselected", "no policy selects {subject}"
    UNUSED_POLICY = "UnusedPolicy", "{subject} governs no object"

    def __init__(self, code: str, sentence: str) -> None:
        self.code, self.sentence = code, sentence

    def about(self, subject: Ref | str | None = None, /, **parts: object) -> "Notice":
        """`subject` is an object, or the name of a cluster, a kind or a file."""
        return Notice(self, subject, tuple((name, str(part)) for name, part in parts.items()))


class Notice(Struct, frozen=True):
    """A warning: the plan stands, but its reader should know this."""

    reason: Warn
    subject: Ref | str | None
    parts: tuple[tuple[str, str], ...]

    @property
    def code(self) -> str:
        return self.reason.code

    @property
    def message(self) -> str:
        return self.reason.sentence.format(subject=self.subject, **dict(self.parts))


def in_order(notices: Iterable[Notice]) -> list[Notice]:
    """By code and sentence, each once."""
    by_text = {(notice.code, notice.message): notice for notice in notices}
    return [by_text[text] for text in sorted(by_text)]


# For each code: what it means, and what to do. The manual's reference is made from this.
ADVICE = {
    "BadEvent": "One event of a calendar cannot be read, or its count is unclear. Correct the event.",
    "CalendarFailed": "A calendar cannot be fetched or read. Check its address and its size.",
    "ClaimRefused": "The reservation does not admit this namespace. Add it to `claimants`.",
    "ClaimantQuota": "A ResourceQuota would refuse claimants before they use the reserved room. Raise the quota.",
    "Conflict": "An object of that name is on the cluster and is not this fleet's. Rename yours, or use `--adopt`.",
    "CountDropped": "A rendered copy no longer sets `replicas`, so a sync would reset it. See the GitOps guide.",
    "DaemonSetShort": "Some nodes have no room for the DaemonSet's pod. Lower its requests, or free those nodes.",
    "DryRunSkipped": "A dry run is for a workload that is not placed yet. Use `moorage.dev/hold` to preview a change.",
    "EmptyStage": "A stage of a rollout has no cluster, so nothing is tried there first. Check its names and selector.",
    "EmptyFile": "An input file is empty, as after a failed export. `--prune` refuses to run with one.",
    "FailedOver": "`failover.unhealthyAfter` has passed on a cluster. Find out why the pods fail there, and rebalance.",
    "FieldDropped": "A field of the input is left out of the copies, because it holds on one cluster only.",
    "Forbidden": "The credentials may not list some kind on a cluster, so the plan sees less. Grant the right.",
    "ForeignAutoscaler": "An HPA on the cluster sets the count. Add it to the inputs to have its bounds divided.",
    "HelmHook": "A hook for tests, deletions, rollbacks or failures is not run by this command.",
    "HoldWithoutCopy": "A held workload has no earlier copy in the folder, so the present inputs are rendered.",
    "HookShort": "A hook's pod will find no node while its release runs. Free some room, or lower its requests.",
    "InUse": "An object that should go is still used by a pod or a workload. It goes with a later `apply`.",
    "Leftover": "A copy is no longer sent and stays. Remove it with `--prune`, or `--delete` if it holds data.",
    "MissingFollower": "A workload names an object that Moorage cannot send. Add it, unless the clusters have it.",
    "NeedsController": "Windows start on time only under the controller. Use it, or run the command on a schedule.",
    "NotObserved": "A Cluster declares no nodes, and was not read. Add `--live`, a Snapshot or `nodeGroups`.",
    "NoRequests": "Pods without requests seem to fit anywhere. Set requests, or add a LimitRange to the inputs.",
    "NoState": "There is no state file and a cluster does not answer. Restore the file, or wait for the cluster.",
    "NodeGroupDiffers": "A declared node group is unlike its real nodes, which win. Correct the declaration.",
    "NotAPolicy": "`import` found objects that are not another scheduler's policies, and converted none of them.",
    "NotOurs": "The workload should leave a cluster where Moorage did not create it. Delete it there, or adopt it.",
    "NotAccepted": "The hub's controller sets this object aside, or would. What depends on it stays as it is.",
    "NotSent": "A selected object goes to no cluster. The message says why.",
    "NotServed": "A cluster does not serve an object's API version. Install its CRD, or use another version.",
    "PartialDump": "A dump lacks pods or nodes, so room is overstated. Dump both, from all namespaces.",
    "Paused": "The fleet's pause switch is on, so nothing is written to its clusters.",
    "ReleaseHeld": "A release is not changed while one of its workloads or hooks is on hold.",
    "OverQuota": "A change would take its FleetQuota past the limit, so the workload stays as it is. Raise the limit.",
    "QuotaOversold": "Not all guarantees can be met at once. Lower some, or add nodes.",
    "QuotaPerCluster": "A ResourceQuota is copied whole to each cluster. Add a FleetQuota to limit the sum.",
    "Renamed": "A cluster was recognised under a new name, and its Placements follow it. Nothing moves.",
    "ReservedSkipped": "`moorage.dev/reserved` has no effect on a workload that runs. Remove the annotation.",
    "RolloutFailed": "The inputs' revision failed, and is not sent. Change the inputs, or use `moorage rollout retry`.",
    "RolloutPaused": "A person has paused the rollout. Use `moorage rollout resume`.",
    "RolloutSkips": "A cluster is down, or was failing before. It gets the change, but holds up no other cluster.",
    "RolloutUndone": "A person has undone the inputs' revision. Change the inputs, or use `moorage rollout retry`.",
    "SecretsLeftOut": "Secrets are not written to a folder by default. Add `--with-secrets`, or deliver them apart.",
    "ShortLeadTime": "Nodes have taken longer to start than `leadTime` allows. Raise it, or leave it out.",
    "SkippedContext": "`init` left out a context that is a hub, or that leads to the same server as another.",
    "SkippedFile": "A file was not read as manifests. The message says why.",
    "SplitApplication": "Parts of one application will be on different clusters. Place them `together`.",
    "StaleSnapshot": "A Snapshot is over an hour old. Take another, or use `--live`.",
    "StateRebuilt": "The state file is missing, so it was rebuilt from the clusters. Check the plan with care.",
    "StuckUpdate": "A new pod needs the place of an old one. Set `maxUnavailable` to 1, or make room for one more pod.",
    "SuspiciousQuantity": "A size is under one mebibyte, which is nearly always a missing or wrong unit.",
    "Unchecked": "The pods ask for something that the plan cannot see. Use `--live`, or add it to the inputs.",
    "UnknownKind": "A custom resource may run pods that are not counted. Describe it with a WorkloadKind.",
    "UnknownLoad": "A shard's load cannot be read, so it is the last choice. Check its `load` source.",
    "UnknownNodeShape": "A group can grow, but its size of node is unknown. Declare it in `nodeGroups`.",
    "UnknownPool": "A ShardPool's shards were not read. Use `--live`, and check what the pool points at.",
    "UnknownReservation": "A workload claims a reservation that does not exist. Correct the name.",
    "UnknownScope": "A kind is assumed to be namespaced. Add its CRD to the inputs, or use `--live`.",
    "UnknownSelector": "A selector names a kind that looks like a misspelling.",
    "UnknownShape": "A held or orphaned workload takes room that cannot be counted. Use `--live` or a Snapshot.",
    "UnknownSpreadKey": "No target has the label that a spread names, so it spreads nothing.",
    "UnknownTarget": "A policy, a Placement or a Snapshot names a cluster or shard that is not among the inputs.",
    "Unreachable": "A cluster, or one kind on it, cannot be read. It keeps what it has, and takes nothing new.",
    "Unselected": "No policy selects this workload, so it goes nowhere.",
    "UnusedPolicy": "A policy selects nothing. Check its `select` and its namespace.",
}

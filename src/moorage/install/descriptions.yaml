# What `kubectl explain` and editors say. A key is a kind, a field of one class as Class.field, or a field of any class.
Cluster: A target with nodes. It takes workloads.
Shard: A target with counted slots. It takes Tenants.
ShardPool: Shards that are discovered, from a StatefulSet's pods or from kcp.
Tenant: A workload that needs slots on Shards.
PlacementPolicy: Which objects of its own namespace go where.
ClusterPlacementPolicy: Which objects of any namespace go where.
OverridePolicy: Per-target edits to objects of its own namespace.
ClusterOverridePolicy: Per-target edits to objects of any namespace.
WorkloadKind: Teaches Moorage which pods a custom resource runs.
Reservation: Capacity that is held, and kept warm, for work that has not arrived.
Grant: What the users of some namespaces of the hub may do.
FleetQuota: What some namespaces may request, summed over the whole fleet.
Bundle: Manifests of one namespace, which the hub holds as inert data. `moorage bundle` prints it.
ClusterBundle: Manifests of any scope, which the hub holds as inert data. It is for administrators.
Placement: The record of where one workload or reservation is. Moorage writes it.
RolloutApproval: Lets a rollout go on to one stage. `moorage rollout approve` makes it, and the controller deletes it.
RolloutRequest: Pauses, resumes, retries or undoes a rollout. `moorage rollout` makes it, and the controller deletes it.
Snapshot: One cluster's observed nodes and usage. Moorage writes it, and only to a file.

after: How long a target must have been not Ready before it is emptied.
allocatable: What one node offers to pods.
allow: Rights beyond those of ordinary workloads.
annotations: Annotations to set. A null value removes one.
apiVersion: The API group and version. Only the group is compared.
append: Arguments to add at the end.
args: The plugin's arguments.
awaiting: The targets that must be ready before anything retires.
awaitsRelease: Whether the retiring copies hold data, and so stay until they are released.
broadcast: Sends selected objects that run no pods to every eligible cluster.
calendar: An iCalendar feed, by address or as configmap:NAME/KEY. In a file, also a path from that file.
capacityBuffers: Keep headroom with CapacityBuffers in place of pause pods, if the cluster serves them.
capacity: The number of slots.
claim: The Reservation that these workloads use, as NAME or NAMESPACE/NAME.
claimants: Who may use the reserved room.
components: The sets of like pods.
condition: The type of the condition that is True when the object is ready.
connection: How the cluster is reached.
containers: The containers to edit. Default, all.
context: A context of the kubeconfig that Moorage runs with. For a Cluster, the default is its name.
count: How many units, or nodes.
cron: When each window starts, as a cron expression.
digest: The image's new digest.
divide: How replicas are shared among targets.
divisible: Whether its replicas may be shared among targets.
duration: How long each window lasts.
effect: What the taint does.
end: When the window ends. That moment is outside it.
env: Environment variables, as a mapping or a list of edits.
failover: Moves replicas off a target that is not Ready, or on which they are unhealthy. Left out, none move.
filter: Plugins that rule targets out.
finished: Whether the Job has ended.
followers: Whether ConfigMaps, Secrets and the like go with a workload.
equals: The value that the field at when must have.
exclude: Targets to leave out, by name.
from: The JSON Pointer to move or copy from.
group: The API group.
hourlyCost: The price of one node for an hour.
images: Edits to container images.
inherit: The part of the owner that gives a member's missing fields.
key: The label's or taint's key.
kind: The kind of object.
label: The label that holds the owner's name.
labelSelector: Selects objects by their labels.
kubectlImage: The image with which a rendered CronJob ends reserved pods.
leadTime: How long before a window its nodes are warmed. Default, 30m, or longer if nodes were seen to be slow.
load: Where the number of slots in use is read from.
local: The cluster that the controller runs against, or the current context.
match: A regular expression that an event's title must fit.
matchExpressions: Requirements that must all hold.
matchLabels: Labels that must all be there.
max: The most replicas on each of these targets.
maxCount: The most that one event may book.
maxNodes: The autoscaler's ceiling. Default, what its autoscaler reports, or else nodes.
maxSkew: The greatest difference between two domains. Default, 1.
member: The kind of member that describes these pods.
members: Objects that are placed with this one, as one.
merge: A JSON merge patch.
metadata: The JSON Pointer to the pods' metadata.
min: The fewest replicas on each of these targets.
mode: Headroom keeps units free, Booking keeps units in all, and Nodes keeps nodes.
name: The name.
names: Targets, by name.
namespace: The namespace.
namespaceSelector: Other namespaces that may claim, by their labels.
nodeGroups: The kinds of node that the cluster has or may add.
nodeSelector: Labels that the reserved nodes must have.
nodes: How many nodes there are.
op: The operation.
operator: How the value is compared.
overhead: What DaemonSets that are not among the inputs take on each node.
partial: If false, a workload grows by all that is missing or not at all.
patch: JSON Patch operations.
path: A JSON Pointer.
pauseImage: The image of reserved pods.
per: A label of targets. The count is held for each of its values.
plugins: Filter, score and removal plugins.
pod: The JSON Pointer to the pod's spec.
podNamespaces: The namespaces in which podSelector looks. Default, its own.
podSelector: Bound pods that count as claims.
policy: The policy that placed it.
prePull: Images to have on the warm nodes.
precedence: The higher wins an object that several policies select.
preferences: Weights, bounds and tiers. The first entry that matches a target applies.
priority: The higher gets scarce room first.
ready: How to tell that it is ready.
registry: The image's new registry.
removed: Set to true to remove the copies of an orphan.
replicas: How many.
repository: The image's new repository.
requests: Amounts of resources.
reservations: The most that each namespace may reserve. Left out, there is no limit.
reserved: Whether reserved pods stand on its targets.
resources: The containers' resources, or JSON Pointers to them.
retiring: Copies on their way out.
rules: The edits, in order.
schedulerName: The scheduler that places the reserved pods.
score: Plugins that choose where the next replica goes.
pull: The cluster's own agent dials the hub, which then needs no way to it. See `moorage join`.
secretRef: A Secret on the hub whose key kubeconfig holds a kubeconfig.
select: Which objects. An empty entry is everything in scope.
selector: Targets, by their labels.
set: Arguments to use in place of the present ones.
softLimit: At this load, it is chosen only when every other candidate is at its own.
spread: Keeps the replicas level over the values of a label of targets.
start: When the window starts.
started: The targets on which the Job was created.
stateful: Whether it has data, and so is not moved unless it is annotated as movable.
stranded: Replicas that should move and cannot.
tag: The image's new tag.
taints: NoSchedule keeps what is there and takes no more. NoExecute drains.
targets: Which clusters or shards.
template: The pod template.
tier: Lower tiers fill first and empty last.
timeAdded: When the taint was added.
timeZone: An IANA or Windows time zone, such as Europe/Berlin.
times: The JSON Pointer to a factor on the replicas.
together: Places the workloads of a release (the default), of a namespace or of the policy on the same targets.
formerTargets: Names under which its clusters were known before they were renamed.
autoscaled: Whether an autoscaler has set its count, and no person has since.
release: The release with whose other workloads it was placed as one.
tolerationSeconds: Ignored for targets.
tolerations: The taints that are no obstacle.
topologyKey: The label whose values are the domains.
unit: What one reserved unit is.
unplaced: Replicas that found no room.
urlSecretRef: A Secret whose key url holds the feed's address.
used: Slots taken by what Moorage did not place.
value: The value.
valueFrom: Where the value comes from, as in a container.
values: The values.
weight: Its share, relative to the others.
when: The component exists only if this JSON Pointer leads to a value.
whenUnsatisfiable: Whether the skew is a wish or a limit.
windows: When the capacity is needed. Left out, always.
workload: The object that this records.
workloads: Workloads among the inputs whose pods the unit mirrors.
AddressRef.key: The Secret's key. Default, url.
RecordSpec.calendar: What the reservation's calendars last booked.
Budget.nodes: The most nodes that its Nodes reservations may hold.
ComponentSpec.labels: Labels that the operator gives the pods. {name} is the object's, and {entry} that of the entry at *.
ComponentSpec.replicas: The number of pods, or the JSON Pointer to it. A * makes a component for each entry.
Resources.limits: The most that a container may use.
Resources.claims: The resource claims that a container uses.
FollowerSpec.name: The JSON Pointer to its name.
MemberSpec.name: The JSON Pointer to its name.
Claimants.namespaces: Other namespaces that may claim.
GrantSpec.namespaces: The namespaces in which policies and reservations then act.
ComponentSpec.template: The JSON Pointer to the pod template.
PluginUse.weight: What the plugin's scores are multiplied by in the sum.
NodeGroup.taints: Taints of its nodes, which pods must tolerate.
NodeGroup.labels: Labels of its nodes. They also match observed nodes to the group.
Plugins.remove: Plugins that choose where the next replica is taken away.
PolicyTargets.max: The most targets that one workload may use.
ArgsEdit.remove: Arguments to take out.
EnvEdit.remove: Takes the variable out.
EnvEdit.when: The edit is skipped unless the variable is Present, or Absent.
ImageEdit.mode: Whether the parts given replace the old ones, fill in absent ones, or are appended to them.
ImageEdit.path: A JSON Pointer to the images to edit, in which * stands for each entry of a list or a map.
PatchStep.when: The step is skipped unless its path is Present, or Absent.
Rule.command: A container's command, as a list of words or of edits.
Rule.args: Container arguments, as a list of words or of edits.
Rule.labels: Labels to set. A null value removes one.
WorkloadKind.followers: Objects that it names, and that go with it.

autoscale: Lets the controller size the StatefulSet.
ca: The file of the authority that the server's certificate is from.
cert: The file of the client's certificate.
cluster: The Cluster that it runs on. Default, local.
compactAfter: How long fewer pods must have been enough before the pool shrinks. Default, 5m.
endpoint: A JSON answer over HTTP, as moorage agent gives.
index: Moorage counts objects of this kind itself.
kcp: A kcp installation's root, or its admin API.
metric: The metric's name.
metrics: A Prometheus metric, summed over its other labels.
staleAfter: How old a report may be, and how long it may take to show a decision. Default, 2m.
statefulSet: The StatefulSet whose pods are the shards.
status: A field of an object.
tenant: The Tenant, if it was placed on request.
tls: Certificates, as files. On a hub they are in the controller's --shard-credentials-dir.
token: A bearer token. On a hub, use secretRef.
tokenFile: The file of a bearer token. On a hub it is in the controller's --shard-credentials-dir.
url: The address.
Autoscale.max: The most pods.
Autoscale.min: The fewest pods. Default, 1.
EndpointSource.secretRef: &forShards A Secret in moorage-system, labelled moorage.dev/shard-credentials=true, with the keys hosts and any of token, ca.crt, tls.crt and tls.key.
MetricsSource.labels: Labels that a series must have.
MetricsSource.secretRef: *forShards
Tls.key: The file of the client's key.

# Rollouts.
PolicySpec.rollout: How a change reaches the clusters. By default one gets it first, and a failure stops it.
RolloutSpec.strategy: Staged sends a change in waves. AllAtOnce sends it to every cluster at once, and never rolls back.
RolloutSpec.stages: A cluster is in the first stage that matches it. The others form a last stage.
RolloutSpec.deadline: How long a cluster may take to become ready, or a check go unanswered, before the rollout fails.
RolloutSpec.onFailure: Default, Rollback. It is Halt for stateful workloads, upgrade hooks, and changes to CRDs or claims.
RolloutSpec.restartOnConfigChange: Stamps the pod templates with a digest of their ConfigMaps, so that a change restarts the pods.
StageSpec.soak: How long the stage must stay healthy before the next begins.
StageSpec.maxConcurrent: The most clusters in one wave, as a number or a share such as 25%. Default, the whole stage.
StageSpec.approval: Wait for a person before this stage.
StageSpec.checks: Queries that must stay within their bounds all through the soak.
Check.prometheus: An instant query to Prometheus.
PrometheusCheck.url: Its address, without /api/v1. On a hub, its host must be given with --check-host.
PrometheusCheck.query: The PromQL expression. $cluster stands for each cluster of the stage.
PrometheusCheck.min: The least that any series may be.
PrometheusCheck.max: The most that any series may be.
Failover.unhealthyAfter: How long replicas must have been unhealthy on a cluster before they move.
RecordSpec.rollout: Its revisions, and how far their rollout has come.
RecordSpec.stablePods: What its pods asked for before the rollout that is under way.
RecordSpec.failover: Where it is unhealthy, and which clusters it has left for that.
placement: The name of the workload's Placement.
rolloutId: The Placement's spec.rollout.id. If another rollout has begun since, nothing is done.
stage: The stage's name.
user: Who asks. The hub accepts only the name by which it knows the sender.
action: What to do.
toRevision: For Undo, the revision's number. Default, the last good one.
ClusterSpec.limits: What the autoscaler lets all the cluster's nodes add up to. It replaces what is read from cluster-autoscaler's flags.
ClusterLimits.nodes: The most nodes.
ClusterLimits.cpu: The most cores.
ClusterLimits.memory: The most memory.
BundleSpec.manifests: The objects. Policies select them as if they stood on the hub. None may be a Secret.
BundleSpec.digest: Tells which parts belong to one version of the bundle.
BundleSpec.parts: How many further bundles, named NAME.part-1 and so on, hold the rest.
BundleSpec.secretParts: How many Secrets, named NAME.secrets-1 and so on, hold its Secrets.
BundleSpec.partOf: The bundle of which this is only a part.
RecordSpec.rebalance: Asks for the workload to be divided anew, moving at most this many replicas.
FleetQuotaSpec.namespaces: The namespaces that it covers. A namespace may be in only one FleetQuota.
FleetQuotaSpec.namespaceSelector: Covers namespaces by their labels, too.
FleetQuotaSpec.guaranteed: Requests that are placed before any borrowed work, and for which preemptible borrowers are evicted.
FleetQuotaSpec.limit: The most that may be requested. Default, what is guaranteed. What lies between is borrowed.
FleetQuotaSpec.weight: Its part of what can be borrowed, beside other FleetQuotas.
PolicySpec.preemptible: Whether its workloads may be evicted, for a higher priority or for another quota's guarantee.
RecordSpec.preemption: Where it has made way for other work.
RecordSpec.queuedAt: Since when it has waited, if its manifest has no creation time.
RecordedPreemption.targets: Its evictions, by target.
Eviction.by: The workload for which it made way.
Eviction.keep: The nodes that it must vacate, each with the number of its pods that may stay there.
Eviction.time: When it was decided.

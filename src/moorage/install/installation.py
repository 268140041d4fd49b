"""What `moorage install` puts on a hub, or on a member. The Helm chart gives the same objects."""

from collections.abc import Sequence

from moorage.fleet.pull.names import PREFIX
from moorage.hub.kinds import MANIFEST_KINDS, OWN_KINDS, REQUEST_KINDS, SUMMED_KINDS, object_name
from moorage.install.definitions import definitions
from moorage.install.objects import READ, binding, confined_pod, manifest, role, rule
from moorage.manifests.placeholders import FIXTURES
from moorage.model.api.reservations import NAMESPACE
from moorage.model.core.annotations import FLEET, INERT
from moorage.model.core.catalog import RBAC
from moorage.model.core.objects import GROUP, HOME, Json

PORT = 8080
MEMBER_ACCOUNT = "moorage-member"
_WRITE = (*READ, "create", "patch", "delete")
_ADMISSION = "admissionregistration.k8s.io/v1"
_HUBS_CONTROLLERS = (
    "system:kube-controller-manager",
    "system:serviceaccount:kube-system:cronjob-controller",
    "system:serviceaccount:kube-system:statefulset-controller",
)


def _account(name: str, rules: list[Json]) -> list[Json]:
    """Its rights are gathered by a label, so that a role for one more kind can join them."""
    label = {f"{GROUP}/aggregate-to": name}
    gathering = {"clusterRoleSelectors": [{"matchLabels": label}]}
    return [
        manifest("v1", "ServiceAccount", name, HOME),
        role(f"{name}-base", rules, labels=label),
        manifest(f"{RBAC}/v1", "ClusterRole", name, aggregationRule=gathering),
        binding(name, name),
    ]


def home() -> Json:
    return manifest("v1", "Namespace", HOME, labels={"pod-security.kubernetes.io/enforce": "restricted"})


def shared_objects() -> list[Json]:
    """Those that all the fleets of a hub share, beside the definitions."""
    plurals = {kind: own.resource.plural for kind, own in OWN_KINDS.items()}
    namespaced = [plurals[kind] for kind, own in OWN_KINDS.items() if own.resource.namespaced]
    rules = [
        *(rule(group, kinds.values(), READ) for group, kinds in MANIFEST_KINDS.items()),
        rule(GROUP, plurals.values(), READ),
        rule(GROUP, [f"{plural}/status" for plural in plurals.values()], ["update", "patch"]),
        *(rule(group, [f"{MANIFEST_KINDS[group][kind]}/status"], ["patch"]) for group, kind in SUMMED_KINDS),
        rule(GROUP, ["placements"], ["create", "update", "delete"]),
        rule(GROUP, [plurals[kind] for kind in REQUEST_KINDS], ["delete"]),
        rule("authentication.k8s.io", ["tokenreviews"], ["create"]),
        rule("authorization.k8s.io", ["subjectaccessreviews"], ["create"]),
        rule("", ["events"], ["get", "create"]),
        rule("coordination.k8s.io", ["leases"], ["list", "watch"]),
        rule("apiextensions.k8s.io", ["customresourcedefinitions"], READ),
    ]
    own_namespace = [
        rule("coordination.k8s.io", ["leases"], ["get", "create", "update"]),
        rule("", ["configmaps"], ["create", "update", "delete"]),
    ]
    written = [plural for plural in namespaced if plural not in ("placements", "rolloutapprovals")] + ["tenants/scale"]
    return [
        *_account("moorage", rules),
        role("moorage", own_namespace, HOME),
        binding("moorage", "moorage", HOME),
        # Whoever asks for a status must be able to tell whether a controller is there to keep it true.
        role("moorage-status", [rule("coordination.k8s.io", ["leases"], ["get"])], HOME),
        binding("moorage-status", "", HOME)
        | {"subjects": [{"apiGroup": RBAC, "kind": "Group", "name": "system:authenticated"}]},
        role("moorage-view", [rule(GROUP, namespaced, READ)], labels={f"{RBAC}/aggregate-to-view": "true"}),
        role("moorage-edit", [rule(GROUP, written, [*_WRITE, "update"])], labels={f"{RBAC}/aggregate-to-edit": "true"}),
        # No default role includes it: whoever may edit a workload may not for that reason approve it.
        role(
            "moorage-approver",
            [rule(GROUP, ["rolloutapprovals"], [*READ, "create"]), rule(GROUP, ["placements"], READ)],
        ),
        *_admission_policies(),
        *_own_cluster_objects(),
    ]


def _observing_rules() -> list[Json]:
    kinds = {
        "": ["persistentvolumes"],
        "storage.k8s.io": ["storageclasses", "csinodes"],
        "resource.k8s.io": ["deviceclasses", "resourceslices", "resourceclaims", "resourceclaimtemplates"],
        "node.k8s.io": ["runtimeclasses"],
        "karpenter.sh": ["nodepools"],
        "cluster.x-k8s.io": ["machinedeployments"],
    }
    return [rule(group, plurals, READ) for group, plurals in kinds.items()]


def _buffer_rules(verbs: Sequence[str]) -> list[Json]:
    return [rule("", ["podtemplates"], verbs), rule("autoscaling.x-k8s.io", ["capacitybuffers"], verbs)]


def _own_cluster_objects() -> list[Json]:
    """Enough to keep reservations on the hub itself."""
    reading = [rule("", ["nodes", "pods"], READ), *_observing_rules()]
    writing = [
        rule("apps", ["deployments", "daemonsets"], _WRITE),
        rule("batch", ["jobs"], _WRITE),
        *_buffer_rules(_WRITE),
    ]
    return [
        *(fixture.body for fixture in FIXTURES.values()),
        role("moorage-own-cluster", [*reading, *_buffer_rules(READ)], labels={f"{GROUP}/aggregate-to": "moorage"}),
        role("moorage", writing, NAMESPACE),
        binding("moorage", "moorage", NAMESPACE),
    ]


def _admission_policies() -> list[Json]:
    def policy(name: str, rules: list[Json], expression: str, message: str, **matching: object) -> list[Json]:
        spec = {
            "failurePolicy": "Fail",
            "matchConstraints": {"resourceRules": rules, **matching},
            "validations": [{"expression": expression, "message": message}],
        }
        return [
            manifest(_ADMISSION, "ValidatingAdmissionPolicy", name, spec=spec),
            manifest(
                _ADMISSION,
                "ValidatingAdmissionPolicyBinding",
                name,
                spec={"policyName": name, "validationActions": ["Deny"]},
            ),
        ]

    def writes(group: str, resources: list[str], *operations: str) -> Json:
        return {"apiGroups": [group], "apiVersions": ["*"], "resources": resources, "operations": list(operations)}

    def may(group: str, resource: str, verb: str) -> str:
        """Asked without a namespace, so that no Role is enough."""
        return f"authorizer.group('{group}').resource('{resource}').check({verb}).allowed()"

    in_fleet = {"matchExpressions": [{"key": FLEET, "operator": "Exists"}]}
    runs_pods = {"key": INERT, "operator": "NotIn", "values": ["false"]}
    return [
        *policy(
            "moorage-inert",
            [writes("", ["pods"], "CREATE"), writes("apps", ["replicasets"], "CREATE")],
            "false",
            "The objects of this namespace run on the fleet's clusters, not on the hub.",
            namespaceSelector={"matchExpressions": [*in_fleet["matchExpressions"], runs_pods]},
        ),
        *policy(
            "moorage-inert-controllers",
            [writes("batch", ["jobs"], "CREATE"), writes("", ["persistentvolumeclaims"], "CREATE")],
            f"!(request.userInfo.username in {list(_HUBS_CONTROLLERS)})",
            "The CronJobs and StatefulSets of this namespace run on the fleet's clusters, not on the hub.",
            namespaceSelector={"matchExpressions": [*in_fleet["matchExpressions"], runs_pods]},
        ),
        *policy(
            "moorage-placements",
            [writes(GROUP, ["placements", "placements/status"], "CREATE", "UPDATE", "DELETE")],
            may(GROUP, "placements", "request.operation == 'DELETE' ? 'delete' : 'update'"),
            "Only Moorage and the hub's administrators write Placements.",
        ),
        *policy(
            "moorage-rollouts",
            [writes(GROUP, ["rolloutapprovals", "rolloutrequests"], "CREATE", "UPDATE")],
            "object.spec.user == request.userInfo.username",
            "spec.user must be the name by which the hub knows you.",
        ),
        *policy(
            "moorage-bundles",
            [writes(GROUP, ["bundles", "clusterbundles"], "CREATE", "UPDATE")],
            "!object.?spec.?manifests.orValue([]).exists(m, "
            "m.?apiVersion.orValue('') == 'v1' && m.?kind.orValue('') == 'Secret')",
            "The values of a Secret belong in a Secret. `moorage bundle` puts them there.",
        ),
        *policy(
            "moorage-members",
            [writes("", ["namespaces"], "CREATE")],
            f"!object.metadata.name.startsWith('{PREFIX}') || " + may(GROUP, "clusters", "'update'"),
            "A namespace of this name holds a member's Secrets, so only `moorage join` makes one.",
        ),
        *policy(
            "moorage-namespaces",
            [writes("", ["namespaces", "namespaces/status", "namespaces/finalize"], "UPDATE")],
            "(object.metadata.labels == oldObject.metadata.labels && "
            "object.metadata.?annotations.orValue({}) == oldObject.metadata.?annotations.orValue({})) || "
            + may("", "namespaces", "'update'"),
            "Only the hub's administrators label or annotate a fleet's namespace.",
            objectSelector=in_fleet,
        ),
    ]


def deployment(fleet: str, image: str, replicas: int = 2) -> Json:
    labels = {"app.kubernetes.io/name": "moorage", "app.kubernetes.io/instance": fleet}
    container = {
        "name": "controller",
        "image": image,
        "args": ["controller", "--in-cluster", f"--fleet={fleet}", f"--listen=0.0.0.0:{PORT}"],
        "env": [{"name": "KUBECONFIG", "value": "/etc/moorage/kubeconfig"}],
        "ports": [{"name": "http", "containerPort": PORT}],
        "livenessProbe": {"httpGet": {"path": "/healthz", "port": "http"}, "timeoutSeconds": 5, "failureThreshold": 6},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "http"}, "timeoutSeconds": 5},
        "resources": {"requests": {"cpu": "200m", "memory": "384Mi"}},
    }
    pod = confined_pod("moorage", container, {"secretName": f"{object_name(fleet)}-kubeconfig", "optional": True})
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    return manifest("apps/v1", "Deployment", object_name(fleet), HOME, spec=spec)


def hub_objects(fleet: str, image: str) -> list[Json]:
    return [*definitions(), home(), *shared_objects(), deployment(fleet, image)]


def member_objects(*, all_kinds: bool = False) -> list[Json]:
    """An account for the controller, and a Secret that the cluster fills with its token."""
    token = manifest("v1", "Secret", MEMBER_ACCOUNT, HOME, type="kubernetes.io/service-account-token")
    token["metadata"]["annotations"] = {"kubernetes.io/service-account.name": MEMBER_ACCOUNT}
    return [*member_account(all_kinds=all_kinds), token]


def member_account(*, all_kinds: bool) -> list[Json]:
    """The rights on a member are the same, whether the controller or the agent uses them."""
    sent = {group: [p for kind, p in kinds.items() if kind != "Namespace"] for group, kinds in MANIFEST_KINDS.items()}
    rules = [
        *(rule(group, plurals, _WRITE) for group, plurals in sent.items()),
        rule("", ["namespaces"], [*READ, "create", "patch"]),
        rule("apiextensions.k8s.io", ["customresourcedefinitions"], [*READ, "create", "patch"]),
        rule("apps", ["statefulsets/scale"], ["patch"]),
        rule("", ["pods"], [*READ, "patch"]),
        rule("", ["nodes"], READ),
        *_observing_rules(),
        *_buffer_rules(_WRITE),
    ]
    everything = role(
        "moorage-member-all-kinds",
        [rule("*", ["*"], ["*"]), {"nonResourceURLs": ["*"], "verbs": ["*"]}],
        labels={f"{GROUP}/aggregate-to": MEMBER_ACCOUNT},
    )
    return [home(), *_account(MEMBER_ACCOUNT, rules), *([everything] if all_kinds else [])]

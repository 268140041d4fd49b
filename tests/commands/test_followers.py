import pytest
from builders import (
    CORDONED,
    cluster,
    config_map,
    container,
    database,
    deployment,
    hpa,
    override,
    policy,
    record,
    secret,
    service,
    thing,
    using,
)

A, B = cluster("a"), cluster("b")
ONLY_WEB = policy("Single", select=[{"name": "web", "kind": "Deployment"}], targets={"names": ["a"]})
RBAC = "rbac.authorization.k8s.io/v1"


def binding(kind, name, role_kind, namespace=None):
    subjects = [{"kind": "ServiceAccount", "name": "sa", "namespace": "default"}]
    return thing(
        kind, name, api=RBAC, namespace=namespace, subjects=subjects, roleRef={"kind": role_kind, "name": name}
    )


def test_followers_through_any_number_of_hops(cli):
    backend = {"backend": {"service": {"name": "front"}}}
    pod = {
        "serviceAccountName": "sa",
        "initContainers": [container(env=[{"name": "X", "valueFrom": {"secretKeyRef": {"name": "env", "key": "k"}}}])],
        "volumes": [{"name": "v", "projected": {"sources": [{"configMap": {"name": "conf"}}]}}],
    }
    followers = [
        config_map(),
        config_map("listed"),
        *map(secret, ("env", "pull", "tls")),
        service("front"),
        hpa(),
        thing("ServiceAccount", "sa", api="v1", imagePullSecrets=[{"name": "pull"}]),
        thing(
            "Ingress",
            "in",
            {"tls": [{"secretName": "tls"}], "rules": [{"http": {"paths": [backend]}}]},
            "networking.k8s.io/v1",
        ),
        thing("HTTPRoute", "route", {"rules": [{"backendRefs": [{"name": "front"}]}]}, "gateway.networking.k8s.io/v1"),
        thing("NetworkPolicy", "all", {"podSelector": {}}, "networking.k8s.io/v1"),
        thing("Certificate", "cert", {}, "cert-manager.io/v1"),
        binding("RoleBinding", "reader", "Role"),
        thing("Role", "reader", api=RBAC),
    ]
    strangers = [
        secret("other"),
        service("back", "api"),
        config_map(namespace="other"),
        thing("Service", "manual", {}, "v1"),
    ]
    web = deployment(
        pod=pod, annotations={"moorage.dev/followers": "ConfigMap/listed, Certificate.cert-manager.io/cert"}
    )

    done = cli.render([A, B, ONLY_WEB, web, *followers, *strangers])

    assert cli.rendered("a").keys() == {"Deployment/web", *(f"{o['kind']}/{o['metadata']['name']}" for o in followers)}
    assert (cli.rendered("b"), done.codes) == ({}, set())


@pytest.mark.parametrize(("kind", "follow"), [("PlacementPolicy", False), ("ClusterPlacementPolicy", True)])
def test_objects_outside_the_namespace_follow_only_under_a_cluster_policy(cli, kind, follow):
    outside = [
        thing("PriorityClass", "hi", api="scheduling.k8s.io/v1", value=1),
        binding("RoleBinding", "far", "Role", "other"),
        binding("ClusterRoleBinding", "wide", "ClusterRole"),
        thing("ClusterRole", "wide", api=RBAC),
    ]
    cli.render(
        [
            A,
            policy(kind=kind, select=[{"name": "web"}]),
            deployment(pod={"serviceAccountName": "sa", "priorityClassName": "hi"}),
            *outside,
        ]
    )
    expected = {"PriorityClass/hi", "RoleBinding/far", "Namespace/other", "ClusterRoleBinding/wide", "ClusterRole/wide"}
    assert cli.rendered("a").keys() - {"Deployment/web"} == (expected if follow else set())


def test_a_namespace_is_made_where_missing_and_taken_from_the_inputs_if_there(cli):
    given = thing("Namespace", "given", api="v1", labels={"team": "x"})
    cli.render(
        [
            A,
            policy(kind="ClusterPlacementPolicy", select=[{"kind": "Deployment"}]),
            given,
            *(deployment(n, namespace=n) for n in ("given", "made", "kube-system")),
        ]
    )
    assert {name: body for name, body in cli.rendered("a").items() if "Namespace" in name} == {
        "Namespace/given": given,
        "Namespace/made": thing("Namespace", "made", api="v1"),
    }


def test_only_required_followers_are_missed(cli):
    pod = {
        "serviceAccountName": "default",
        "containers": [
            container(envFrom=[{"secretRef": {"name": "a", "optional": True}}, {"secretRef": {"name": "b"}}])
        ],
    }
    db = database(pod={"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]})
    assert cli.render([A, policy(), deployment(pod=pod), db]).json["warnings"] == [
        {"code": "MissingFollower", "message": "Secret default/b is not among the inputs; named by Deployment web"}
    ]


def test_what_a_cluster_makes_for_itself_or_was_opted_out_is_never_shipped(cli):
    owned = deployment("web-5d4", kind="ReplicaSet")
    owned["metadata"]["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "controller": True}
    ]
    local = [
        config_map("kube-root-ca.crt"),
        config_map("mine", annotations={"moorage.dev/follow": "false"}),
        owned,
        secret("web-token-x7k2b", annotations={"kubernetes.io/service-account.name": "web"})
        | {"type": "kubernetes.io/service-account-token"},
        secret("release") | {"type": "helm.sh/release.v1"},
        deployment("cleanup", annotations={"helm.sh/hook": "pre-delete"}),
    ]
    assert cli.render([A, policy(), deployment(pod=using("kube-root-ca.crt", "mine")), *local]).codes == {
        "HelmHook",
        "NotSent",
    }
    assert cli.rendered("a").keys() == {"Deployment/web"}


def test_a_selected_object_follows_its_leader_or_else_the_policy(cli):
    cli.render(
        [A, B, policy("Single"), deployment(pod=using("conf")), deployment("api"), config_map(), config_map("loose")]
    )
    assert cli.rendered("a").keys() == {"Deployment/api", "ConfigMap/loose"}
    assert cli.rendered("b").keys() == {"Deployment/web", "ConfigMap/conf", "ConfigMap/loose"}


def test_broadcast_reaches_eligible_clusters_and_keeps_cordoned_ones(cli):
    world = [policy("Duplicate", broadcast=True), config_map(), cluster("c", taints=CORDONED)]
    assert cli.render([A, B, *world]).changes == {"create ConfigMap/conf a", "create ConfigMap/conf b"}
    assert cli.render([cluster("a", taints=CORDONED), B, *world], "--drain", "b").changes == {"delete ConfigMap/conf b"}


def test_followers_are_found_after_overrides(cli):
    edit = {
        "targets": {"names": ["b"]},
        "env": [{"name": "K", "valueFrom": {"secretKeyRef": {"name": "key", "key": "k"}}}],
    }
    cli.render([A, B, policy("Duplicate", select=[{"name": "web"}]), deployment(), secret(), override(edit)])
    assert ("Secret/key" in cli.rendered("a"), "Secret/key" in cli.rendered("b")) == (False, True)


def test_a_dry_run_ships_neither_followers_nor_a_namespace(cli):
    trying = deployment("try", pod=using("conf"), namespace="new", annotations={"moorage.dev/dry-run": "true"})
    cli.render(
        [
            A,
            policy(kind="ClusterPlacementPolicy"),
            deployment(),
            trying,
            config_map(namespace="new"),
            thing("Namespace", "new", api="v1"),
        ]
    )
    assert cli.rendered("a").keys() == {"Deployment/web"}


def test_a_dry_run_on_a_placed_workload_is_skipped(cli):
    web = deployment(pod=using("conf"), annotations={"moorage.dev/dry-run": "true"})
    assert cli.render([A, policy(), web, config_map(), record(web, {"a": 1})]).codes == {"DryRunSkipped"}
    assert cli.rendered("a").keys() == {"Deployment/web", "ConfigMap/conf"}


def test_hold_freezes_the_copy_and_its_followers_shared_ones_too(cli):
    api = deployment("api", pod=using("conf"))
    cli.render([A, policy(), deployment(pod=using("conf", "old")), api, config_map(), config_map("old")])
    before = cli.files()
    held = deployment(replicas=5, pod=using("conf", "new"), annotations={"moorage.dev/hold": "true"})

    done = cli.render([A, policy(), held, api, config_map(value="changed"), config_map("new")], "--prune")

    assert (cli.files(), done.changes) == (before, set())
    assert done.json["placements"][1]["preview"] == [{"name": "a", "replicas": 5}]


def test_a_workload_at_zero_keeps_its_followers(cli):
    cli.render([A, B, ONLY_WEB, deployment(pod=using("conf")), config_map()])
    assert cli.render([A, B, ONLY_WEB, deployment(replicas=0, pod=using("conf")), config_map()]).changes == {
        "update Deployment/web a"
    }


@pytest.mark.parametrize(("mode", "bounds"), [("Weighted", [(4, 8), (1, 2)]), ("Duplicate", [(5, 10), (5, 10)])])
def test_the_bounds_of_an_hpa_are_divided_with_its_workload(cli, mode, bounds):
    cli.render([A, B, policy(mode, preferences=[{"names": ["a"], "weight": 4}]), deployment(replicas=9), hpa(least=5)])
    specs = [cli.rendered(name)["HorizontalPodAutoscaler/web"]["spec"] for name in "ab"]
    assert [(spec["minReplicas"], spec["maxReplicas"]) for spec in specs] == bounds
    assert "replicas" not in cli.rendered("a")["Deployment/web"]["spec"]


def test_a_divided_bound_is_never_below_one(cli):
    cli.render([A, B, policy(), deployment(), hpa(least=1, most=2), record(deployment(), {"a": 9, "b": 1})])
    spec = cli.rendered("b")["HorizontalPodAutoscaler/web"]["spec"]
    assert (spec["minReplicas"], spec["maxReplicas"]) == (1, 1)

"""Hooks, sync waves and webhooks, by `apply` and by the controller."""

import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import yaml
from builders import (
    config_map,
    container,
    deployment,
    hook,
    of_release,
    on,
    pods_annotated,
    policy,
    service,
    thing,
    using,
    webhook,
)
from clusters import eventually
from hubs import also_pulling

from moorage.model.core.objects import dig

SHOP = of_release()
RBAC = "rbac.authorization.k8s.io"
WEBHOOKS = "ValidatingWebhookConfiguration"
EVERYWHERE = {"kind": "ClusterPlacementPolicy"}


@contextmanager
def history(api, kinds=("Job", "Deployment", "Secret", "ServiceAccount")):
    """Gives a list that ends up with each creation, change of spec and end of a Job, in the cluster's own order."""
    events, found = {}, []

    def note(kind, bodies):
        for body in bodies:
            metadata = body["metadata"]
            if metadata["name"] != "default" and not metadata["name"].startswith("sh.helm"):
                is_over = kind == "Job" and bool(dig(body, "/status/succeeded"))
                key = metadata["uid"], metadata.get("generation") if kind == "Deployment" else is_over
                told = "workloads" if kind == "Deployment" else f"{metadata['name']}{' ends' * is_over}"
                events.setdefault(key, (int(metadata["resourceVersion"]), told))

    with ExitStack() as stack:
        for kind in kinds:
            stack.enter_context(api.watching(kind, lambda bodies, kind=kind: note(kind, bodies)))
        before = set(events)
        yield found
    told = [what for _, what in sorted(event for key, event in events.items() if key not in before)]
    found += [what for index, what in enumerate(told) if told[index - 1 : index] != [what]]


def contents(api):
    """What is in the namespace, without what the tool or the cluster adds."""
    found = {}
    for kind in ("Deployment", "Job", "Secret", "Service", "ServiceAccount"):
        for body in api.list(kind):
            spec = {key: value for key, value in body.get("spec", {}).items() if not key.startswith("clusterIP")}
            if kind == "Job":
                spec = spec | {"selector": None, "template": spec["template"]["spec"]}
            if body.get("type") != "helm.sh/release.v1":
                found[kind, body["metadata"]["name"]] = spec, body.get("data")
    return found


@pytest.mark.parametrize("chart", ["shop", "operator"])
@pytest.mark.slow
def test_a_chart_is_installed_and_upgraded_as_helm_does_it(fleet, programs, chart):
    def helm(verb, version, *more):
        words = [verb, chart, Path(__file__).with_name("charts") / chart, "-n", fleet.namespace, *more]
        command = [programs["helm"], *words, "--set-string", f"version={version}", "--kube-context", "b"]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    for api in (fleet.a, fleet.b):
        fleet.cleanup.callback(api.delete, WEBHOOKS, f"{fleet.namespace}-{chart}")
    for verb, version, more in (("install", 1, ["--create-namespace"]), ("upgrade", 2, [])):
        objects = [on("a", **EVERYWHERE), *filter(None, yaml.safe_load_all(helm("template", version)))]
        with history(fleet.b) as helms:
            helm(verb, version, *more)
        with history(fleet.a) as ours:
            assert "All is ready" in fleet.apply(objects).err
        assert ours == helms
        assert len(ours) >= 3
        eventually(lambda: contents(fleet.a) == contents(fleet.b))
        assert (fleet.apply(objects).changes, fleet.writes) == (set(), [])


def app(version, **hook_pods):
    pod = {"containers": [container(envFrom=[{"configMapRef": {"name": "conf"}}]) | {"image": f"app:{version}"}]}
    migrate = hook(spec={"backoffLimit": 0, "ttlSecondsAfterFinished": 0}, **SHOP)
    return [
        deployment(replicas=2, pod=pod, **SHOP),
        config_map(value=version),
        pods_annotated(migrate, **{"run_for": "1s"} | hook_pods),
    ]


def version(api):
    return dig(api.get("Deployment", "web"), "/spec/template/spec/containers/0/image"), dig(
        api.get("ConfigMap", "conf"), "/data/k"
    )


@pytest.mark.slow
def test_a_failed_hook_stops_the_change_until_it_passes_and_a_scale_runs_none(fleet):
    fleet.apply([on("a"), *app("1")])
    done = fleet.apply([on("a"), *app("2", fail_after="1s")], status=1)
    assert ("migrate has failed: Job has reached the specified backoff limit" in done.err, version(fleet.a)) == (
        True,
        ("app:1", "1"),
    )
    with history(fleet.a) as again:
        fleet.apply([on("a"), *app("2", fail_after="1s")], status=1)
    assert again == ["migrate"]
    fleet.apply([on("a"), *app("2")])
    assert version(fleet.a) == ("app:2", "2")
    with history(fleet.a) as first, history(fleet.b) as second:
        fleet.apply([on("a", "b"), *app("2")], "--rebalance")
    assert (first, second) == (["workloads"], ["migrate", "migrate ends", "workloads"])


def test_killed_at_any_write_it_runs_each_hook_once(fleet):
    objects = [on("a"), *app("1"), hook("seed", "post-install", policy="hook-succeeded", **SHOP)]
    with history(fleet.a) as seen:
        while fleet.killed(1, objects):
            pass
    assert seen == ["migrate", "migrate ends", "workloads", "seed", "seed ends"]


def test_argos_waves_and_phases_wait_for_health(fleet):
    def wave(number):
        return {"annotations": {"argocd.argoproj.io/sync-wave": str(number)}}

    slow = pods_annotated(deployment("db", **wave(-1)), ready_after="2s")
    objects = [
        on("a"),
        slow,
        hook("schema", "Sync"),
        deployment(**wave(1)),
        hook("smoke", "PostSync"),
        hook("x", "SyncFail"),
    ]
    fleet.apply(objects)

    def version_of(name):
        (pod,) = fleet.a.list("Pod", labels=f"app={name}")
        return int(pod["metadata"]["resourceVersion"])

    def created(name):
        return fleet.a.get("Job", name)["metadata"]["creationTimestamp"]

    ready = {
        p["metadata"]["labels"]["app"]: dig(p, "/status/conditions/0/lastTransitionTime")
        for p in fleet.a.pods(labels="app")
    }
    assert ready["db"] <= created("schema") < ready["web"] <= created("smoke")
    assert version_of("db") < int(fleet.a.get("Job", "schema")["metadata"]["resourceVersion"]) < version_of("web")
    assert fleet.a.names("Job") == ["schema", "smoke"]


def test_a_webhook_is_there_only_while_its_service_has_a_ready_pod(fleet):
    name, ingress = (
        fleet.namespace,
        thing("Ingress", "i", {"defaultBackend": {"resource": {"kind": "X", "name": "x"}}}, "networking.k8s.io/v1"),
    )
    rule = {
        "apiGroups": ["networking.k8s.io"],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": ["ingresses"],
    }
    objects = [pods_annotated(deployment(), ready_after="2s"), service(), webhook(name, namespace=name, rules=[rule])]
    for api in (fleet.a, fleet.b):
        fleet.cleanup.callback(api.delete, WEBHOOKS, name)
    fleet.apply([on("a", **EVERYWHERE), *objects])
    (pod,) = fleet.a.ready()
    assert int(pod["metadata"]["resourceVersion"]) < int(fleet.a.get(WEBHOOKS, name)["metadata"]["resourceVersion"])
    fleet.apply([on("b", **EVERYWHERE), *objects])
    deleted = [request.path.split("/")[-2] for request in fleet.writes if request.method == "DELETE"]
    assert list(dict.fromkeys(deleted)) == ["validatingwebhookconfigurations", "deployments", "services"]
    eventually(lambda: fleet.a.create(ingress))
    assert fleet.b.get(WEBHOOKS, name)


def test_what_was_placed_or_sent_in_part_is_not_all_ready(fleet):
    binding = thing(
        "ClusterRoleBinding",
        fleet.namespace,
        api=f"{RBAC}/v1",
        roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": "view"},
    )
    binding["subjects"] = [{"kind": "ServiceAccount", "name": "default", "namespace": fleet.namespace}]
    assert "only a ClusterPlacementPolicy reaches it" in fleet.apply([on("a"), deployment(), binding], status=1).err
    assert "not all was" in fleet.apply([on("a"), deployment(), deployment("huge", cpu=999)], status=3).err


def test_discovery_tells_the_scope_of_a_kind(fleet):
    group = f"{fleet.namespace}.example.com"
    fleet.a.create(definition(group, "Cluster"))
    fleet.cleanup.callback(fleet.a.delete, "CustomResourceDefinition", f"widgets.{group}")
    objects = [on("a", broadcast=True, **EVERYWHERE), thing("Widget", "w", api=f"{group}/v1")]
    eventually(lambda: "UnknownScope" not in fleet.plan(objects).codes)
    assert [change["namespace"] for change in fleet.apply(objects).json["changes"]] == [""]


def definition(group, scope="Namespaced"):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    spec = {"group": group, "scope": scope, "names": {"kind": "Widget", "plural": "widgets"}, "versions": versions}
    return thing("CustomResourceDefinition", f"widgets.{group}", spec, "apiextensions.k8s.io/v1")


@also_pulling
def test_the_controller_runs_hooks_though_they_reach_the_hub_last(shop, fleet):
    def put(*objects):
        shop.api.delete("Job", "migrate", propagationPolicy="Background")
        shop.put(*objects)

    with history(fleet.a) as seen:
        put(on("a"), *app("1"))
        shop.ready("a: 2")
    assert (seen, shop.api.names("Placement")) == (["migrate", "migrate ends", "workloads"], ["web-deployment"])
    put(*app("2", fail_after="1s"))
    eventually(lambda: dig(shop.status(), "/conditions/1/reason") == "Failed")
    assert ("migrate has failed" in dig(shop.status(), "/conditions/1/message"), version(fleet.a)) == (
        True,
        ("app:1", "1"),
    )
    put(*app("3"))
    eventually(lambda: version(fleet.a) == ("app:3", "3"))
    with history(fleet.b) as seen:
        shop.put(on("b"))
        shop.ready("b: 2")
    assert seen == ["migrate", "migrate ends", "workloads"]
    assert fleet.cli.run("status", "--wait", "--fleet", fleet.namespace).status == 0
    eventually(lambda: fleet.a.names("ConfigMap") == fleet.a.names("Job") == [])


def test_a_failed_hook_holds_up_no_revocation_and_no_deletion_outside_its_release(shop, fleet):
    def binding(name, **metadata):
        role = {"apiGroup": RBAC, "kind": "Role", "name": "reader"}
        subjects = [{"kind": "ServiceAccount", "name": "app"}]
        return thing("RoleBinding", name, api=f"{RBAC}/v1", roleRef=role, subjects=subjects, **metadata)

    shop.grant("RBAC")
    shop.put(thing("Role", "reader", api=f"{RBAC}/v1"), binding("own", **SHOP), binding("other"))
    shop.put(on("a", broadcast=True), config_map("notes"), *app("1"))
    shop.ready("a: 2")
    eventually(lambda: fleet.a.names("RoleBinding") == ["other", "own"] and fleet.a.get("ConfigMap", "notes"))
    shop.api.delete("Job", "migrate", propagationPolicy="Background")
    shop.put(*app("2", fail_after="1s"))
    eventually(lambda: dig(shop.status(), "/conditions/1/reason") == "Failed")
    for kind, name in (("RoleBinding", "other"), ("ConfigMap", "notes"), ("RoleBinding", "own")):
        shop.api.delete(kind, name)
        eventually(lambda kind=kind, name=name: not fleet.a.get(kind, name))
    assert version(fleet.a) == ("app:1", "1")


@pytest.mark.slow
def test_a_workload_whose_role_or_hook_is_withheld_is_not_ready(shop, fleet):
    role = thing(
        "Role", "app", api=f"{RBAC}/v1", rules=[{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]
    )
    binding = thing("RoleBinding", "app", api=f"{RBAC}/v1", roleRef={"apiGroup": RBAC, "kind": "Role", "name": "app"})
    binding["subjects"] = [{"kind": "ServiceAccount", "name": "app"}]
    hooked = role | {"metadata": {"name": "hooked", "annotations": {"helm.sh/hook": "pre-install"}, **SHOP}}
    shop.put(on("a"), role, binding, thing("ServiceAccount", "app", api="v1"), hooked)
    shop.put(deployment(pod={"serviceAccountName": "app"}), deployment("api", **SHOP))
    for name in ("web", "api"):
        eventually(
            lambda name=name: "allows RBAC (in spec.allow)" in (dig(shop.status(name), "/conditions/1/message") or "")
        )
        assert dig(shop.status(name), "/conditions/1/status") == "False"
    assert fleet.a.get("Deployment", "api") is None
    shop.grant("RBAC")
    for name in ("web", "api"):
        shop.ready("a: 1", name)


def test_on_a_hub_a_labelled_definition_follows_its_resources(hub, fleet):
    group = f"{fleet.namespace}.example.com"
    rules = [{"apiGroups": [group], "resources": ["widgets"], "verbs": ["*"]}]
    for api, account in ((fleet.hub, "moorage"), (fleet.a, "moorage-member")):
        api.create(
            thing("ClusterRole", group, api=f"{RBAC}/v1", labels={"moorage.dev/aggregate-to": account}, rules=rules)
        )
        fleet.cleanup.callback(api.delete, "ClusterRole", group)
        eventually(lambda api=api, account=account: rules[0] in api.get("ClusterRole", account)["rules"])
    fleet.cleanup.callback(fleet.a.delete, "CustomResourceDefinition", f"widgets.{group}")
    hub.put(
        thing("Cluster", "a", {}),
        definition(group),
        policy(name=fleet.namespace, **EVERYWHERE),
        deployment(pod=using()),
    )
    hub.start()

    eventually(lambda: hub.api.serves("Widget") and hub.api.create(thing("Widget", "w", api=f"{group}/v1")))
    eventually(lambda: fleet.a.serves("Widget") and fleet.a.get("Widget", "w"))

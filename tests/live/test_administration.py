"""Ordinary administration loses nothing, and no status tells of health that was not seen."""

import json
import subprocess
from copy import deepcopy

import pytest
from builders import (
    config_map,
    database,
    deployment,
    hpa,
    job,
    on,
    pods_annotated,
    policy,
    secret,
    service,
    thing,
    using,
)
from clusters import eventually
from hubs import token_of

from moorage.model.core.objects import dig

RBAC = "rbac.authorization.k8s.io"
CRD = "CustomResourceDefinition"
ON_A = [on("a")]


def cron_job(pod=None):
    spec = job()["spec"]
    spec["template"]["spec"] |= pod or {}
    return thing("CronJob", "nightly", {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": spec}}, "batch/v1")


def condition(body, kind):
    return next((found for found in dig(body, "/status/conditions") or () if found["type"] == kind), {})


def restart(hub):
    hub.controllers[-1].process.terminate()
    hub.controllers[-1].process.wait()
    return hub.start


def status(fleet, *args):
    return fleet.cli.run("status", "--fleet", fleet.namespace, *args)


def caught_up(fleet):
    """The controller has planned all that the hub has now."""
    eventually(lambda: not any(words in status(fleet).out for words in ("not caught up", "No controller")))


def use_own_account(hub, api, rules):
    """From its next start, the controller reaches this member with these rights. Gives the role's name."""
    name = f"{hub.namespace}-account"
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "default"}]
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
    api.create(
        thing("ServiceAccount", name, api="v1", namespace="default"),
        thing("ClusterRole", name, api=f"{RBAC}/v1", rules=rules),
    )
    api.create(thing("ClusterRoleBinding", name, api=f"{RBAC}/v1", roleRef=role, subjects=subjects))
    hub.tokens["a"] = api, token_of(api, name, "default")
    return name


def test_a_refused_list_deletes_nothing_and_shows_on_the_cluster(shop, fleet):
    followers = [hpa(), service(spec={"type": "LoadBalancer"}), config_map(), secret()]
    pod = {
        "containers": [using("conf")["containers"][0], using("key", kind="secretRef")["containers"][0] | {"name": "b"}]
    }
    shop.put(policy(targets={"names": ["a"]}, failover={"after": "1s"}), *followers, deployment(), cron_job(pod))
    assert status(fleet, "--wait").status == 0
    start, rules = restart(shop), fleet.a.get("ClusterRole", "moorage-member-base")["rules"]
    narrowed = [
        rule | {"resources": [r for r in rule["resources"] if r not in ("deployments", "cronjobs")]} for rule in rules
    ]
    role = use_own_account(shop, fleet.a, narrowed)
    start()
    eventually(
        lambda: (
            "CronJob objects cannot be listed" in condition(shop.api.get("Cluster", "a"), "Listed").get("message", "")
        )
    )
    caught_up(fleet)
    assert condition(shop.api.get("Cluster", "a"), "Ready")["status"] == "True"
    assert (status(fleet, "--wait", "--timeout", "0").status, shop.controllers[-1].metric("writes_total")) == (1, 0)
    fleet.a.patch("ClusterRole", role, {"rules": rules})
    assert status(fleet, "--wait").status == 0
    assert all(fleet.a.get(body["kind"], body["metadata"]["name"]) for body in followers)
    assert shop.controllers[-1].metric("writes_total") == 0


def test_deleting_an_autoscaler_keeps_its_count_however_the_workload_was_written(shop, fleet, programs):
    ways = {"created": ["create"], "applied": ["apply"], "imposed": ["apply", "--server-side"]}
    shop.put(*ON_A)
    for name, words in ways.items():
        command = [programs["kubectl"], *words, "-n", fleet.namespace, "-f", "-"]
        for body in (hpa(name, least=2), deployment(name, None, "10m")):
            subprocess.run(command, input=json.dumps(body), text=True, check=True, capture_output=True)
    for name in ways:
        shop.ready("a: 2", name)
        fleet.a.patch("Deployment", name, {"spec": {"replicas": 8}}, "scale")
    for name in ways:
        shop.ready("a: 8", name)
        shop.api.delete("HorizontalPodAutoscaler", name)
    eventually(lambda: not fleet.a.names("HorizontalPodAutoscaler"))
    assert status(fleet, "--wait").status == 0
    assert [fleet.a.replicas(name) for name in ways] == [8, 8, 8]
    shop.api.patch("Deployment", "created", {"spec": {"replicas": 3}})
    eventually(lambda: fleet.a.replicas("created") == 3)


def test_what_the_hubs_controllers_make_is_never_sent(hub, fleet):
    if not hub.runs_controllers:
        pytest.skip("the hub runs no workload controllers")
    # As before the admission policy was installed.
    hub.api.patch("Namespace", fleet.namespace, {"metadata": {"labels": {"moorage.dev/inert": "false"}}})
    hub.put(deepcopy(fleet.clusters[0]), *ON_A)
    hub.grant()
    owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly", "controller": True}
    owner["uid"] = hub.api.create(cron_job())["metadata"]["uid"]
    made = job("nightly-1")
    made["metadata"] |= {"ownerReferences": [owner], "finalizers": ["example.com/slow"]}
    hub.put(made)
    eventually(lambda: hub.api.get("StatefulSet", "db") or hub.api.create(database(replicas=1)))
    eventually(lambda: hub.api.names("PersistentVolumeClaim"))
    hub.api.patch("Namespace", fleet.namespace, {"metadata": {"labels": {"moorage.dev/inert": None}}})
    hub.start()
    hub.ready("a: 1", "db", kind="statefulset")
    hub.api.delete("CronJob", "nightly", propagationPolicy="Background")
    eventually(lambda: not fleet.a.names("CronJob"))
    assert status(fleet, "--wait").status == 0
    assert (fleet.a.names("Job"), fleet.a.names("PersistentVolumeClaim", labels="moorage.dev/managed-by")) == ([], [])
    hub.put(database("second", 1))
    eventually(
        lambda: any(
            "not on the hub" in e["message"] for e in hub.api.list("Event") if "second" in e["metadata"]["name"]
        )
    )
    assert hub.api.names("PersistentVolumeClaim") == ["data-db-0"]
    hub.api.patch("Job", "nightly-1", {"metadata": {"finalizers": None}})


def test_a_renamed_cluster_keeps_its_workloads_until_their_policy_is_changed(shop, fleet):
    shop.put(on("a", "b"), deployment(replicas=4))
    shop.ready("a: 2, b: 2")
    shop.api.delete("Cluster", "a")
    shop.put(thing("Cluster", "east", {"connection": {"context": "a"}}))
    eventually(lambda: "has been renamed" in shop.status().get("reason", ""))
    assert (shop.status()["state"], fleet.a.replicas(), fleet.b.replicas()) == ("Held", 2, 2)
    shop.put(on("east", "b"))
    shop.ready("b: 2, east: 2")


def test_apply_stops_at_a_policy_that_has_a_clusters_old_name(fleet):
    fleet.apply([on("a", "b"), deployment(replicas=4)])
    renamed = [thing("Cluster", "east", {"connection": {"context": "a"}}), fleet.clusters[1]]
    done = fleet.apply([on("a", "b"), deployment(replicas=4)], clusters=renamed, status=1)
    assert ('it names "a", which is now called "east"' in done.err, fleet.writes) == (True, [])


def test_without_a_cluster_nothing_is_sent_to_the_hub_itself(hub, fleet):
    hub.grant()
    hub.put(policy("Duplicate", broadcast=True), config_map(), deployment())
    running = hub.start()
    eventually(lambda: "only for reservations" in hub.status().get("reason", ""))
    caught_up(fleet)
    assert running.metric("writes_total") == 0
    assert ("NotSent", "conf") in hub.events()


@pytest.mark.slow
def test_a_kind_that_changes_version_or_breaks_is_no_outage(hub, fleet):
    group, name = f"{fleet.namespace}.example.com", f"widgets.{fleet.namespace}.example.com"

    def versions(**served):
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        return [
            {"name": v, "served": is_served, "storage": v == "v1", "schema": schema} for v, is_served in served.items()
        ]

    spec = {"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}}
    for api, account in ((fleet.hub, "moorage"), (fleet.a, "moorage-member")):
        rules = [{"apiGroups": [group], "resources": ["widgets"], "verbs": ["*"]}]
        api.create(
            thing("ClusterRole", group, api=f"{RBAC}/v1", labels={"moorage.dev/aggregate-to": account}, rules=rules)
        )
        api.create(thing(CRD, name, spec | {"versions": versions(v1=True, v2=True)}, "apiextensions.k8s.io/v1"))
        for kind, made in (("ClusterRole", group), (CRD, name)):
            fleet.cleanup.callback(api.delete, kind, made)
        eventually(lambda api=api, account=account, rules=rules: rules[0] in api.get("ClusterRole", account)["rules"])
        eventually(lambda api=api: condition(api.get(CRD, name), "Established").get("status") == "True")
    wide = policy(
        "Duplicate", fleet.namespace, kind="ClusterPlacementPolicy", select=[{"kind": "Widget"}], broadcast=True
    )
    hub.put(thing("Cluster", "a", {}), wide, policy(select=[{"kind": "Deployment"}]), deployment())
    hub.grant()
    eventually(lambda: hub.api.serves("Widget"))
    hub.api.create(thing("Widget", "w", api=f"{group}/v2"))
    running = hub.start()
    eventually(lambda: fleet.a.serves("Widget") and fleet.a.get("Widget", "w"))

    def listed():
        return condition(hub.api.get("Cluster", "a"), "Listed").get("status")

    calling = {
        "clientConfig": {"service": {"namespace": "default", "name": "absent"}},
        "conversionReviewVersions": ["v1"],
    }
    fleet.a.patch(CRD, name, {"spec": {"conversion": {"strategy": "Webhook", "webhook": calling}}})
    eventually(lambda: listed() == "False", seconds=120)
    hub.put(deployment(replicas=2))
    hub.ready("a: 2")
    # Its objects are stored as v1, so that version needs no conversion.
    fleet.a.patch(CRD, name, {"spec": {"versions": versions(v1=True, v2=False)}})
    eventually(lambda: listed() == "True")
    assert "Unreachable" not in {reason for reason, _ in hub.events()}
    assert running.metric("cluster_ready") == 1


def test_access_that_is_revoked_while_no_controller_runs_ends(shop, fleet):
    subjects, role = [{"kind": "User", "name": "leaver"}], {"apiGroup": RBAC, "kind": "Role", "name": "absent"}
    shop.grant("RBAC")
    shop.put(
        thing("Role", "absent", api=f"{RBAC}/v1"),
        thing("RoleBinding", "access", api=f"{RBAC}/v1", roleRef=role, subjects=subjects),
    )
    shop.put(*ON_A, secret(), config_map(), deployment())
    eventually(
        lambda: (
            fleet.a.get("RoleBinding", "access") and fleet.a.get("Secret", "key") and fleet.a.get("ConfigMap", "conf")
        )
    )
    start = restart(shop)
    done = status(fleet, "--wait", "--timeout", "0")
    assert (done.status, "No controller is running" in done.out, "All is ready" in done.out) == (1, True, False)
    shop.api.delete("RoleBinding", "access")
    shop.api.delete("Secret", "key")
    start()
    eventually(lambda: fleet.a.names("RoleBinding") == fleet.a.names("Secret") == [])

    # A hub that has lost its notes, as an emptied one has, deletes nothing.
    start = restart(shop)
    shop.api.delete("ConfigMap", "conf")
    shop.api.delete("ConfigMap", f"moorage-inventory-{fleet.namespace}.{fleet.namespace}", "moorage-system")
    start()
    eventually(lambda: dig(shop.api.get("Cluster", "a"), "/status/leftovers") == f"ConfigMap {fleet.namespace}/conf")
    assert fleet.a.names("ConfigMap") == ["conf"]


def test_workloads_that_outlive_their_cluster_or_their_namespace_are_in_the_status(shop, fleet):
    other = f"{fleet.namespace}-2"
    shop.add_namespace(other)
    shop.grant(namespaces=[other])
    shop.put(*ON_A, deployment(), on("b", namespace=other), deployment("api", cpu="1m", namespace=other))
    assert status(fleet, "--wait").status == 0
    for kind, name in (("Cluster", "a"), ("PlacementPolicy", "p"), ("Deployment", "web"), ("Namespace", other)):
        shop.api.delete(kind, name)
    eventually(
        lambda: all(
            words in status(fleet).out for words in ("runs on there until that Cluster is back", f"{other}/api")
        )
    )
    assert fleet.a.replicas() == 1
    shop.put(deepcopy(fleet.clusters[0]))
    eventually(lambda: not (fleet.a.names("Deployment") or shop.api.names("Placement")))
    fleet.b.delete("Namespace", other)


def test_jobs_and_followers_are_told_as_they_are(shop, fleet):
    failing = pods_annotated(job("failing", spec={"backoffLimit": 0}), fail_after="1s")
    shop.put(*ON_A, job("passing"), failing, config_map(), deployment(pod=using("conf")))
    eventually(
        lambda: [shop.status(name, "job").get("state") for name in ("passing", "failing")] == ["Completed", "Failed"]
    )
    assert shop.status("passing", "job")["ready"] == "1/1"
    shop.ready("a: 1")
    placement = shop.api.get("Placement", "web-deployment")
    assert placement["status"]["observedGeneration"] == placement["metadata"]["generation"]
    fleet.a.patch("ConfigMap", "conf", {"immutable": True})
    shop.put(config_map(value="new"))
    eventually(lambda: "cannot update ConfigMap" in dig(shop.status(), "/conditions/1/message"))


def test_a_workload_waits_for_a_follower_that_is_somebody_elses_and_a_members_restart_stands(shop, fleet):
    def restarted(year):
        return {
            "spec": {
                "template": {
                    "metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": f"{year}-01-01T00:00:00Z"}}
                }
            }
        }

    def year():
        return dig(
            fleet.a.get("Deployment", "web"), "/spec/template/metadata/annotations/kubectl.kubernetes.io~1restartedAt"
        )[:4]

    shop.grant("ExistingNamespaces")
    fleet.a.enter()
    fleet.a.create(config_map(value="theirs"))
    shop.put(*ON_A, config_map(), deployment(pod=using("conf")))
    shop.api.patch("Deployment", "web", restarted(2020))
    eventually(lambda: dig(shop.status(), "/conditions/1/reason") == "Conflict")
    caught_up(fleet)
    assert fleet.a.names("Deployment") == []
    shop.put(config_map(annotations={"moorage.dev/adopt": "true"}))
    shop.ready("a: 1")
    fleet.a.patch("Deployment", "web", restarted(2021))
    shop.api.patch("Deployment", "web", {"spec": {"replicas": 2}})
    shop.ready("a: 2")
    assert year() == "2021"
    shop.api.patch("Deployment", "web", restarted(2022))
    eventually(lambda: year() == "2022")

"""What each cluster gets of an application: hooks, webhooks, shares, and a word about whatever goes nowhere."""

import pytest
from builders import (
    budget,
    cluster,
    config_map,
    deployment,
    hook,
    hpa,
    job,
    of_release,
    on,
    override,
    policy,
    record,
    scaled_object,
    secret,
    service,
    thing,
    using,
    webhook,
)

from moorage.model.core.objects import dig

A, B, C = (cluster(name) for name in "abc")
SHOP = of_release()
EVERYWHERE = {"kind": "ClusterPlacementPolicy"}
RBAC = "rbac.authorization.k8s.io/v1"


def said(done, code):
    return " ".join(warning["message"] for warning in done.json["warnings"] if warning["code"] == code)


def field(cli, name, pointer, clusters="ab"):
    return [dig(cli.rendered(cluster)[name], pointer) for cluster in clusters]


def test_hooks_and_labelled_objects_go_with_their_release_and_leave_with_it(cli):
    migrate = hook(**SHOP)
    migrate["spec"]["template"]["spec"] |= using("only-the-hooks")
    role = thing("ClusterRole", "reader", api=RBAC, **SHOP)
    other = deployment("other", 3)
    world = [A, B, C, policy(**EVERYWHERE), deployment(**SHOP), migrate, config_map("only-the-hooks"), role, other]
    done = cli.render(world)
    assert [p["workload"]["name"] for p in done.json["placements"]] == ["other", "web"]
    (home,) = (name for name in "abc" if "Deployment/web" in cli.rendered(name))
    release = {"Deployment/web", "Job/migrate", "ClusterRole/reader"}
    assert [cli.rendered(name).keys() & release for name in "abc"] == [release if n == home else set() for n in "abc"]
    world[3] = policy(**EVERYWHERE, targets={"exclude": [home]}, select=[{"name": "web"}, {"name": "reader"}])
    done = cli.render([*world, policy(name="rest", select=[{"name": "other"}])])
    assert cli.rendered(home).keys() & release == set()
    assert sum(cli.rendered(name).keys() >= {*release, "ConfigMap/only-the-hooks"} for name in "abc") == 1


def test_argo_gets_its_hooks_and_helms_idle_ones_stay_out(cli):
    generated = hook("x", "PreSync")
    generated["metadata"] = {"generateName": "migrate-", "annotations": generated["metadata"]["annotations"]}
    done = cli.render([A, policy(), deployment(), generated, hook("wipe", "PostDelete", cpu=500), hook("test", "test")])
    jobs = {body["metadata"].get("generateName", name) for name, body in cli.rendered("a").items() if "Job" in name}
    assert (jobs, done.codes, done.status) == ({"migrate-", "Job/wipe"}, {"HelmHook"}, 0)
    assert cli.render([A, policy(), deployment(), generated, hook("wipe", "PostDelete", cpu=500)]).changes == set()


def test_a_hook_that_was_once_placed_as_a_workload_is_no_orphan(cli):
    done = cli.on("plan -o json", [A, B, policy(), deployment(), hook(), record(hook(), {"b": 1})])
    assert [p["workload"]["name"] for p in done.json["placements"]] == ["web"]


def test_a_label_does_not_let_a_hook_into_another_namespaces_release(cli):
    intruder = hook(namespace="other", **SHOP)
    done = cli.render([A, policy(**EVERYWHERE, select=[{"namespace": "default"}]), deployment(**SHOP), intruder])
    assert (cli.rendered("a").keys(), "Job other/migrate" in said(done, "NotSent")) == ({"Deployment/web"}, True)


def api_service():
    return thing(
        "APIService", "v1.x.io", {"service": {"namespace": "default", "name": "web"}}, "apiregistration.k8s.io/v1"
    )


def converting():
    client = {"clientConfig": {"service": {"namespace": "default", "name": "web"}}}
    spec = {"group": "x.io", "names": {"kind": "X"}, "conversion": {"strategy": "Webhook", "webhook": client}}
    return thing("CustomResourceDefinition", "xs.x.io", spec, "apiextensions.k8s.io/v1")


@pytest.mark.parametrize("caller", [webhook(), api_service(), converting()], ids=lambda body: body["kind"])
def test_what_calls_a_service_goes_only_where_it_has_pods(cli, caller):
    name, wide = f"{caller['kind']}/{caller['metadata']['name']}", policy("Duplicate", broadcast=True, **EVERYWHERE)

    def render(target, replicas=1):
        placing = on(target, name="web", select=[{"kind": "Deployment"}], **EVERYWHERE)
        return cli.render([A, B, wide, placing, deployment(replicas=replicas), service(), caller])

    render("a")
    assert [name in cli.rendered(cluster) for cluster in "ab"] == [True, False]
    is_precious = caller["kind"] == "CustomResourceDefinition"
    assert ("Leftover" in render("b").codes, name in cli.rendered("a")) == (is_precious, is_precious)
    assert name in cli.rendered("b")
    assert "has pods on no cluster" in said(render("b", 0), "NotSent")
    assert (name in cli.rendered("b")) == is_precious


def test_a_webhook_follows_unselected_stays_through_a_move_and_is_kept_if_it_leaves_the_inputs(cli):
    guard = webhook()

    def render(target, *args, more=(guard,)):
        placing = on(target, select=[{"kind": "Deployment"}], **EVERYWHERE)
        return cli.render([A, B, placing, deployment(), service(), *more], *args)

    render("a")
    render("b", "--grow-only")
    assert ["ValidatingWebhookConfiguration/guard" in cli.rendered(name) for name in "ab"] == [True, True]
    done = render("b", more=())
    assert ("guard on b" in said(done, "Leftover"), cli.rendered("a")) == (True, {})


def test_a_webhook_without_its_service_is_not_sent(cli):
    done = cli.render([A, policy(**EVERYWHERE), deployment(), webhook()])
    assert "Service default/web, which is not among the inputs" in said(done, "NotSent")
    assert cli.rendered("a").keys() == {"Deployment/web"}


DIVISIBLE = {"annotations": {"moorage.dev/divisible": "true"}}
ONE_TO_THREE = policy(preferences=[{"names": ["b"], "weight": 3}])


def test_a_divided_job_does_its_work_once_and_keeps_its_shares(cli):
    def work(parallelism):
        return job("work", spec={"parallelism": parallelism, "completions": 21}, **DIVISIBLE)

    cli.render([A, B, ONE_TO_THREE, work(4)])
    assert field(cli, "Job/work", "/spec/completions") == [5, 16]
    for parallelism in (9, 1):
        cli.render([A, B, C, ONE_TO_THREE, work(parallelism)])
        assert (field(cli, "Job/work", "/spec/completions"), cli.rendered("c")) == ([5, 16], {})
    done = cli.render([A, B, C, ONE_TO_THREE, work(4)], "--drain", "a")
    assert (done.status, "stays until it has finished" in done.json["placements"][0]["reason"]) == (3, True)


def test_a_divided_cron_job_shares_its_completions(cli):
    template = {"spec": job(spec={"parallelism": 4, "completions": 8})["spec"]}
    cli.render(
        [
            A,
            B,
            ONE_TO_THREE,
            thing("CronJob", "c", {"schedule": "@daily", "jobTemplate": template}, "batch/v1", **DIVISIBLE),
        ]
    )
    assert field(cli, "CronJob/c", "/spec/jobTemplate/spec/completions") == [2, 6]


@pytest.mark.parametrize(
    ("key", "written", "shares"),
    [
        ("minAvailable", 4, [1, 3]),
        ("minAvailable", 7, [1, 5]),
        ("minAvailable", 8, [2, 6]),
        ("minAvailable", 1, [1, 1]),
        ("minAvailable", "50%", ["50%", "50%"]),
        ("maxUnavailable", 1, [1, 1]),
        ("maxUnavailable", 4, [1, 3]),
        ("maxUnavailable", 0, [0, 0]),
    ],
)
def test_a_disruption_budget_is_divided(cli, key, written, shares):
    cli.render([A, B, ONE_TO_THREE, deployment(replicas=8), budget(**{key: written})])
    assert field(cli, "PodDisruptionBudget/web", f"/spec/{key}") == shares


def test_a_budget_counts_all_that_it_selects_and_is_whole_on_whole_copies(cli):
    everyone = budget(minAvailable=6)
    everyone["spec"]["selector"] = {}
    cli.render([A, B, policy(), deployment(replicas=4), deployment("api", 4), everyone])
    assert field(cli, "PodDisruptionBudget/web", "/spec/minAvailable") == [3, 3]
    cli.render([A, B, policy("Duplicate"), deployment(replicas=4), deployment("api", 4), everyone])
    assert field(cli, "PodDisruptionBudget/web", "/spec/minAvailable") == [6, 6]


def test_a_scaled_object_is_an_autoscaler(cli):
    done = cli.render(
        [A, B, policy(), deployment(replicas=2), scaled_object(minReplicaCount=5, fallback={"replicas": 6})]
    )
    assert [target["replicas"] for target in done.json["placements"][0]["targets"]] == [3, 2]
    assert field(cli, "Deployment/web", "/spec/replicas") == [None, None]
    found = [
        field(cli, "ScaledObject/web", f"/spec/{at}")
        for at in ("minReplicaCount", "maxReplicaCount", "fallback/replicas")
    ]
    assert found == [[3, 2], [60, 40], [4, 2]]


def test_a_floor_of_zero_stays_zero_and_an_idle_copy_stays(cli):
    world = [A, B, policy(), deployment(replicas=2), scaled_object(maxReplicaCount=8)]
    cli.render(world)
    assert field(cli, "ScaledObject/web", "/spec/minReplicaCount") == [0, 0]
    (placement,) = cli.on("plan -o json", [*world, record(deployment(), {"a": 0, "b": 3})]).json["placements"]
    assert placement["targets"] == [{"name": "a", "replicas": 0}, {"name": "b", "replicas": 3}]


@pytest.mark.parametrize("floor", [4, 12])
def test_an_override_is_not_divided_and_is_counted(cli, floor):
    edits = [
        override({"targets": {"names": ["b"]}, "merge": {"spec": {key: value}}}, select=[{"kind": kind}], name=key)
        for kind, key, value in (
            ("HorizontalPodAutoscaler", "minReplicas", floor),
            ("PodDisruptionBudget", "minAvailable", 3),
        )
    ]
    world = [A, B, policy(), deployment(), hpa(least=4, most=14), budget(minAvailable=3), *edits]
    assert [target["replicas"] for target in cli.render(world).json["placements"][0]["targets"]] == [2, floor]
    least, most = (field(cli, "HorizontalPodAutoscaler/web", f"/spec/{key}Replicas", "b")[0] for key in ("min", "max"))
    assert (least, most >= floor, field(cli, "PodDisruptionBudget/web", "/spec/minAvailable", "b")) == (
        floor,
        True,
        [3],
    )
    assert cli.render(world).changes == set()


def test_whatever_goes_nowhere_is_named(cli):
    quota = thing("ResourceQuota", "team", {"hard": {"pods": "9"}}, "v1", namespace="ml")
    klass = thing("PriorityClass", "high", api="scheduling.k8s.io/v1", value=9)
    trial = deployment("trial", pod=using("key", kind="secretRef"), annotations={"moorage.dev/dry-run": "true"})
    world = [A, policy(), policy(namespace="ml"), quota, klass, deployment(pod={"priorityClassName": "high"})]
    told = said(cli.on("plan -o json", [*world, trial, secret()]), "NotSent")
    assert "ResourceQuota ml/team: it goes with the workloads of PlacementPolicy ml/p" in told
    assert "PriorityClass high: Deployment default/web needs it, and only a ClusterPlacementPolicy" in told
    assert "Secret default/key: it follows Deployment default/trial, which is only previewed" in told
    assert "PriorityClass" not in said(
        cli.on("plan -o json", [*world, policy(broadcast=True, **EVERYWHERE)]), "NotSent"
    )


def test_the_policy_of_init_keeps_plain_manifests_whole(cli, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "none")
    cli.run("init")
    parts = [deployment("web", 4), deployment("db", namespace="data"), hook()]
    placements = cli.on("plan -o json", parts, "-f", "fleet.yaml").json["placements"]
    assert {tuple(t["name"] for t in p["targets"]) for p in placements if p["state"] == "Placed"} == {("east",)}


def test_a_job_that_has_all_its_completions_on_one_cluster_grows_there(cli):
    for parallelism in (1, 3):
        cli.render([A, B, policy(), job("work", spec={"parallelism": parallelism, "completions": 9}, **DIVISIBLE)])
    assert (cli.rendered("a")["Job/work"]["spec"]["parallelism"], cli.rendered("b")) == (3, {})


def test_a_paused_count_is_divided(cli):
    paused = scaled_object(minReplicaCount=2)
    paused["metadata"]["annotations"] = {"autoscaling.keda.sh/paused-replicas": "6"}
    cli.render([A, B, policy(), deployment(), paused])
    assert field(cli, "ScaledObject/web", "/metadata/annotations/autoscaling.keda.sh~1paused-replicas") == ["3", "3"]


def test_a_resource_goes_only_where_its_converting_definition_does(cli):
    placing = on("a", name="web", select=[{"kind": "Deployment"}], **EVERYWHERE)
    wide = policy("Duplicate", broadcast=True, **EVERYWHERE)
    cli.render([A, B, wide, placing, deployment(), service(), converting(), thing("X", "x", api="x.io/v1")])
    assert ["X/x" in cli.rendered(name) for name in "ab"] == [True, False]

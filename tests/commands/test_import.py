"""An imported policy does what the original did, or the difference is named."""

import json
from pathlib import Path

import pytest
from builders import (
    HOST,
    ZONE,
    as_list,
    cluster,
    config_map,
    container,
    deployment,
    override,
    policy,
    records,
    shard,
    tenant,
    thing,
    where,
)

from moorage.sources.yaml_reader import read_documents

KARMADA, KUBEADMIRAL = "policy.karmada.io/v1alpha1", "core.kubeadmiral.io/v1alpha1"
DEPLOYMENTS = [{"apiVersion": "apps/v1", "kind": "Deployment"}]
REGION = "topology.kubernetes.io/region"
FLEET = [cluster("a", labels={"tier": "gold", REGION: "eu"}), cluster("b", labels={"tier": "iron"}), cluster("c")]
NAMED = {"kubeadmiral.io/propagation-policy-name": "p", "kubeadmiral.io/override-policy-name": "p"}


def karmada(placement=None, name="p", kind="PropagationPolicy", **spec):
    return thing(kind, name, {"resourceSelectors": DEPLOYMENTS, "placement": placement, **spec}, KARMADA)


def karmada_override(name="p", select=DEPLOYMENTS, **overriders):
    rule = {"targetCluster": {"exclude": ["b"]}, "overriders": overriders}
    return thing("OverridePolicy", name, {"resourceSelectors": select, "overrideRules": [rule]}, KARMADA)


def admiral(kind="PropagationPolicy", **spec):
    return thing(kind, "p", {"disableFollowerScheduling": True, **spec}, KUBEADMIRAL)


def knative(name, predicates=(), priorities=()):
    data = {"predicates": json.dumps(predicates), "priorities": json.dumps(priorities)}
    return thing("ConfigMap", name, api="v1", data=data)


def weights(*entries):
    listed = [{"targetCluster": target, "weight": weight} for target, weight in entries]
    return {"replicaScheduling": {"weightPreference": {"staticWeightList": listed}}}


def run(cli, *objects):
    Path("peer.json").write_text(json.dumps(as_list(objects)))
    return cli.run("import", "-f", "peer.json")


def imported(cli, *objects, status=0):
    done = run(cli, *objects)
    assert done.status == status, done.err
    return list(read_documents(done.out))


def counts(cli, *objects, replicas=6, status=0):
    return where(*FLEET, deployment(replicas=replicas, labels=NAMED), *imported(cli, *objects, status=status))["web"]


@pytest.mark.parametrize(
    ("placement", "expected"),
    [
        (None, {"a": 6, "b": 6, "c": 6}),
        ({"clusterAffinity": {"exclude": ["b"]}}, {"a": 6, "c": 6}),
        ({"clusterAffinity": {"clusterNames": ["a", "b"], "exclude": ["b"]}}, {"a": 6}),
        ({"replicaScheduling": {}}, {"a": 2, "b": 2, "c": 2}),
        (weights(({"clusterNames": ["a"]}, 1), ({"clusterNames": ["b"]}, 2)), {"a": 2, "b": 4}),
        (weights(({}, 1), ({"labelSelector": {"matchLabels": {"tier": "gold"}}}, 4)), {"a": 4, "b": 1, "c": 1}),
        ({"replicaScheduling": {"replicaDivisionPreference": "Aggregated"}}, {"a": 6}),
        ({"spreadConstraints": [{"maxGroups": 2}]}, {"a": 6, "b": 6}),
    ],
)
def test_karmadas_placement(cli, placement, expected):
    assert counts(cli, karmada(placement)) == expected


def test_overflow_groups_fill_in_order(cli):
    group = {"affinityName": "own", "clusterNames": ["c"], "overflowAffinities": [{"clusterNames": ["a"]}]}
    dynamic = {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}
    original = karmada({"clusterAffinities": [group], "replicaScheduling": dynamic})
    assert counts(cli, original, replicas=105) == {"c": 100, "a": 5}


@pytest.mark.parametrize(
    "placement",
    [
        {"clusterAffinities": [{"clusterNames": ["a"]}, {"clusterNames": ["b"]}]},
        {
            "clusterAffinity": {
                "fieldSelector": {"matchExpressions": [{"key": "region", "operator": "NotIn", "values": ["us"]}]}
            }
        },
    ],
)
def test_what_has_no_exact_form_selects_fewer_clusters(cli, placement):
    assert counts(cli, karmada(placement), status=3) == {"a": 6}


def test_a_namespaced_policy_beats_a_cluster_policy_of_higher_priority(cli):
    wide = karmada({"clusterAffinity": {"clusterNames": ["b"]}}, kind="ClusterPropagationPolicy", priority=9)
    assert counts(cli, wide, karmada({"clusterAffinity": {"clusterNames": ["a"]}})) == {"a": 6}


def test_a_selected_config_map_ships_and_an_unselected_one_does_not(cli):
    select = [*DEPLOYMENTS, {"apiVersion": "v1", "kind": "ConfigMap", "name": "alone"}]
    web = deployment(pod={"volumes": [{"name": "v", "configMap": {"name": "conf"}}]})
    cli.render([*FLEET, web, config_map(), config_map("alone"), *imported(cli, karmada(resourceSelectors=select))])
    assert {name for name in cli.rendered("c") if "ConfigMap" in name} == {"ConfigMap/alone"}


@pytest.mark.parametrize(
    ("original", "field"),
    [
        (karmada({"clusterAffinity": {"clusterName": ["a"]}}), "spec.placement.clusterAffinity.clusterName"),
        (karmada(clusterAffinity={"clusterNames": ["a"]}), "spec.clusterAffinity"),
        (karmada(resourceSelectors=[DEPLOYMENTS[0] | {"nam": "web"}]), "spec.resourceSelectors[0].nam"),
        (karmada(resourceSelectors=[]), "spec.resourceSelectors"),
        (karmada(suspension={"dispatching": True}), "spec.suspension"),
        (karmada({"workloadAffinity": {"antiAffinity": {"groupByLabelKey": "x"}}}), "spec.placement.workloadAffinity"),
        (karmada({"clusterAffinity": "a"}), "spec.placement.clusterAffinity"),
        (
            karmada(
                {"spreadConstraints": [{"maxGroups": 1}]},
                resourceSelectors=[{"apiVersion": "apps/v1", "kind": "DaemonSet"}],
            ),
            "spec.placement.spreadConstraints",
        ),
        (
            karmada_override(fieldOverrider=[{"fieldPath": "/data/x"}]),
            "spec.overrideRules[0].overriders.fieldOverrider",
        ),
        (karmada_override(plaintext=[{"operator": "remove", "path": "/metadata/name"}]), "spec.overrideRules[0]"),
        (admiral(clusterAffinity=[{}]), "spec.clusterAffinity[0]"),
        (admiral(placements=[{"cluster": "a"}]), "spec.placements"),
        (thing("FederatedResourceQuota", "p", {}, KARMADA), "kind"),
        (knative("p", priorities=[{"Name": "LowestOrdinalPriority", "Weight": 11}]), "data.priorities[0].weight"),
        (knative("p", [{"Name": "EvenPodSpread", "Args": "{"}]), "data.predicates[0].args"),
        (knative("descheduler"), "metadata.name"),
        (karmada(name="my policy"), "metadata"),
        (admiral() | {"metadata": {"name": "p", "namespace": "Shop"}}, "metadata"),
    ],
)
def test_a_policy_that_could_do_more_than_the_original_is_left_out(cli, original, field):
    done = run(cli, original)
    assert (done.status, done.out) == (3, "")
    assert f": {field}: " in done.err
    assert "is not imported" in done.err


def test_a_loss_is_named_with_its_line_and_the_rest_is_imported(cli):
    text = f"""apiVersion: {KARMADA}
kind: PropagationPolicy
metadata: {{name: web}}
spec:
  resourceSelectors: [{{apiVersion: apps/v1, kind: Deployment}}]
  activationPreference: Lazy
  colour: red
"""
    done = cli.run("import", "-f", "-", "-n", "shop", stdin=text)
    assert done.status == 3
    assert done.err.splitlines()[:2] == [
        "<stdin>:6: PropagationPolicy web: spec.activationPreference: a changed policy takes effect at the next plan",
        "<stdin>:7: PropagationPolicy web: spec.colour: unknown field",
    ]
    assert next(read_documents(done.out))["metadata"] == {"name": "web", "namespace": "shop"}


@pytest.mark.parametrize(
    ("objects", "told"),
    [
        ([karmada(), karmada(priority=1)], "another policy in peer.json has this name"),
        (
            [karmada_override("a", [DEPLOYMENTS[0] | {"name": "web"}]), karmada_override("b")],
            "applies before the less specific b",
        ),
        ([admiral(), deployment(annotations={"kubeadmiral.io/maxClusters": "1"})], "kubeadmiral.io/maxClusters"),
        ([karmada() | {"metadata": {"name": "p", "uid": "1", "lables": {}}}], "metadata.lables: unknown field"),
        ([karmada(), deployment(labels={"resourcetemplate.karmada.io/retain-replicas": "true"})], "to an HPA"),
        ([karmada(), karmada(name="q") | {"apiVersion": "policy.karmada.oi/v1alpha1"}], "has no converter"),
        ([knative("scheduler"), knative("descheduler") | {"kind": "Configmap"}], "has no converter"),
        ([karmada({"spreadConstraints": [{"minGroups": 1}]})], "Karmada selects no cluster"),
        ([karmada(failover={"cluster": {"purgeMode": "Directly"}})], "both may run at once"),
        ([karmada({"clusterTolerations": [{"key": "cluster.karmada.io/not-ready"}]})], "not Ready"),
        ([knative("one"), knative("two")], "each selects every Tenant"),
        ([knative("one", [{"Name": "Homemade"}])], 'the filter "Homemade" has no counterpart'),
    ],
)
def test_other_differences_are_named(cli, objects, told):
    done = run(cli, *objects)
    assert done.status == 3
    assert told in done.err


def test_input_without_policies_is_an_error(cli):
    assert run(cli, deployment())[:2] == (1, "")


def copies(cli, original):
    app = container(command=["run", "-v"], env=[{"name": "OLD", "value": "1"}])
    pod = {"containers": [app], "initContainers": [container(name="init")]}
    web = deployment(pod=pod, labels=NAMED | {"old": "1", "gone": "1"})
    assert cli.render([*FLEET, web, policy("Duplicate"), *imported(cli, original)]).status == 0
    edited, untouched = (cli.rendered(name)["Deployment/web"] for name in "ab")
    assert untouched["spec"]["template"]["spec"] == pod
    labels = {key: value for key, value in edited["metadata"]["labels"].items() if "moorage" not in key}
    return edited["spec"]["template"]["spec"], {key: value for key, value in labels.items() if key not in NAMED}


def test_karmadas_overriders(cli):
    original = karmada_override(
        imageOverrider=[
            {"component": "Registry", "operator": "add", "value": ".cn"},
            {"component": "Tag", "operator": "replace", "value": "2"},
        ],
        commandOverrider=[
            {"containerName": "app", "operator": "add", "value": ["--eu"]},
            {"containerName": "app", "operator": "remove", "value": ["-v"]},
        ],
        labelsOverrider=[
            {"operator": "add", "value": {"x.io/new": "1"}},
            {"operator": "replace", "value": {"old": "2", "absent": "2"}},
            {"operator": "remove", "value": {"gone": "", "never": ""}},
        ],
        plaintext=[{"operator": "add", "path": "/spec/template/spec/hostname", "value": "h"}],
    )
    pod, labels = copies(cli, original)
    assert (pod["containers"][0]["image"], pod["containers"][0]["command"]) == ("example.com.cn/app:2", ["run", "--eu"])
    assert (pod["initContainers"][0]["image"], pod["hostname"]) == ("example.com/app:1", "h")
    assert labels == {"old": "2", "x.io/new": "1"}


def test_kubeadmirals_overriders(cli):
    operations = [
        {"imageComponent": "Registry", "operator": "addIfAbsent", "value": "unused.io"},
        {"imageComponent": "Repository", "value": "other"},
    ]
    overriders = {
        "image": [{"containerNames": ["app"], "operations": operations}],
        "command": [{"containerName": "app", "value": ["sleep"]}],
        "envs": [
            {"containerName": "app", "value": [{"name": "OLD", "value": "2"}, {"name": "ABSENT", "value": "2"}]},
            {"containerName": "app", "operator": "addIfAbsent", "value": [{"name": "NEW", "value": "3"}]},
        ],
        "labels": [{"value": {"old": "2", "absent": "2"}}, {"operator": "delete", "value": {"gone": ""}}],
    }
    rule = {"targetClusters": {"clusterSelector": {"tier": "gold"}}, "overriders": overriders}
    pod, labels = copies(cli, thing("OverridePolicy", "p", {"overrideRules": [rule]}, KUBEADMIRAL))
    app = pod["containers"][0]
    assert (app["image"], app["command"], labels) == ("example.com/other:1", ["sleep"], {"old": "2"})
    assert app["env"] == [{"name": "OLD", "value": "2"}, {"name": "NEW", "value": "3"}]


def tier_in(*values):
    return {"matchExpressions": [{"key": "tier", "operator": "In", "values": list(values)}]}


def test_kubeadmirals_weights_leave_out_unweighted_clusters(cli):
    placement = [{"cluster": name, "preferences": {"weight": weight}} for name, weight in (("a", 1), ("b", 2))]
    original = admiral(schedulingMode="Divide", placement=[*placement, {"cluster": "c"}])
    assert counts(cli, original) == {"a": 2, "b": 4}


def test_kubeadmirals_alternatives_on_one_label_are_joined(cli):
    assert counts(cli, admiral(clusterAffinity=[tier_in("gold"), tier_in("iron")])) == {"a": 6, "b": 6}


def test_kubeadmirals_policy_selects_only_what_names_it(cli):
    world = [*FLEET, deployment(labels=NAMED), deployment("other"), *imported(cli, admiral(maxClusters=1), status=3)]
    cli.render(world)
    found = [name for target in "abc" for name in cli.rendered(target) if "Deployment" in name]
    assert found == ["Deployment/web"]


def test_knatives_two_config_maps_make_one_policy(cli):
    skew = json.dumps({"MaxSkew": 2})
    scheduler = knative(
        "kafka-scheduler",
        [{"Name": "PodFitsResources"}, {"Name": "NoMaxResourceCount", "Args": '{"NumPartitions": 2}'}],
        [{"Name": "LowestOrdinalPriority", "Weight": 2}],
    )
    removal = [{"Name": "RemoveWithAvailabilityZonePriority", "Weight": 10, "Args": skew}]
    (result,) = imported(cli, knative("kafka-descheduler", priorities=removal), scheduler)
    zones = {"topologyKey": "topology.kubernetes.io/zone"}
    assert result["spec"]["plugins"]["remove"] == [{"name": "EvenSpread", "weight": 10, "args": zones}]
    shards = [shard(f"s-{number}", 4) for number in range(3)]
    assert where(*shards, tenant(replicas=6), result)["t"] == {"s-0": 4, "s-1": 2}
    assert where(*shards, tenant(replicas=9), result)["t"] == {}


@pytest.mark.parametrize("ordinal_weight", [0, 2, 10])
def test_knatives_removal_plugins_keep_as_many_nodes_as_there_are_replicas(cli, ordinal_weight):
    def plugin(name, weight=10):
        return {"Name": name, "Weight": weight, "Args": '{"MaxSkew": 2}'}

    removal = [plugin("RemoveWithAvailabilityNodePriority"), plugin("RemoveWithAvailabilityZonePriority")]
    removal.append({"Name": "RemoveWithHighestOrdinalPriority", "Weight": ordinal_weight})
    scheduler = knative("scheduler", priorities=[plugin("AvailabilityNodePriority")])
    (result,) = imported(cli, scheduler, knative("descheduler", priorities=removal))
    shards = [shard(f"s-{n}", 20, labels={HOST: f"n{n}", ZONE: "xyyy"[n]}) for n in range(4)]
    assert set(where(*shards, tenant(replicas=4), result)["t"].values()) == {1}
    before = records(*shards, tenant(replicas=12), result)
    for replicas in range(1, 12):
        left = where(*shards, tenant(replicas=replicas), result, *before)["t"]
        assert (len(left), replicas == 1 or "s-0" in left) == (min(replicas, 4), True), left


def test_an_image_path_must_be_a_pointer(cli):
    done = cli.on("plan", [override({"images": [{"path": "spec.image", "tag": "2"}]})])
    assert (done.status, "is not a JSON Pointer" in done.err) == (1, True)


PIN = "sha256:" + "ab" * 32


def edited_image(cli, original, image, status=0):
    web = deployment(pod={"containers": [container(image=image)]}, labels=NAMED)
    assert cli.render([*FLEET, web, policy("Duplicate"), *imported(cli, original, status=status)]).status == 0
    return cli.rendered("a")["Deployment/web"]["spec"]["template"]["spec"]["containers"][0]["image"]


def admiral_override(**overriders):
    return thing("OverridePolicy", "p", {"overrideRules": [{"overriders": overriders}]}, KUBEADMIRAL)


@pytest.mark.parametrize(
    ("image", "operator", "value", "expected"),
    [
        ("app:1", "add", "-eu", "app:1-eu"),
        ("app", "add", "-eu", "app"),
        ("app", "add", "2", "app:2"),
        (f"app@{PIN}", "add", "eu", f"app@{PIN}"),
        (f"app@{PIN}", "replace", "2", "app:2"),
        ("app:1", "replace", PIN, f"app@{PIN}"),
        (f"app@{PIN}", "remove", "", "app"),
        (f"app:1@{PIN}", "remove", "", "app"),
    ],
)
def test_karmadas_tag_is_a_tag_or_a_digest(cli, image, operator, value, expected):
    original = karmada_override(imageOverrider=[{"component": "Tag", "operator": operator, "value": value}])
    assert edited_image(cli, original, image) == expected


@pytest.mark.parametrize("value", ["", ":2", "sha256:short"])
def test_a_tag_that_karmada_ignores_changes_nothing(cli, value):
    edits = [
        {"component": part, "operator": "replace", "value": v} for part, v in (("Tag", value), ("Repository", "b"))
    ]
    assert edited_image(cli, karmada_override(imageOverrider=edits), "app:1", status=3) == "b:1"


@pytest.mark.parametrize(
    ("image", "operator", "expected"),
    [
        ("app:1", "overwrite", "app:2"),
        (f"app:1@{PIN}", "overwrite", f"app:2@{PIN}"),
        (f"app@{PIN}", "addIfAbsent", f"app:2@{PIN}"),
        (f"app:1@{PIN}", "delete", f"app@{PIN}"),
    ],
)
def test_kubeadmirals_tag_keeps_the_digest(cli, image, operator, expected):
    original = admiral_override(image=[{"operations": [{"imageComponent": "Tag", "operator": operator, "value": "2"}]}])
    assert edited_image(cli, original, image) == expected


def test_kubeadmirals_replace_creates_a_key_and_inserts_into_no_list(cli):
    steps = [
        {"path": "/spec/template/spec/hostname", "value": "h"},
        {"path": "/spec/template/spec/containers/0", "value": container(name="new")},
    ]
    cli.render(
        [*FLEET, deployment(labels=NAMED), policy("Duplicate"), *imported(cli, admiral_override(jsonpatch=steps))]
    )
    pod = cli.rendered("a")["Deployment/web"]["spec"]["template"]["spec"]
    assert (pod["hostname"], [each["name"] for each in pod["containers"]]) == ("h", ["new"])


@pytest.mark.parametrize("select", [[], [*DEPLOYMENTS, {"apiVersion": "batch/v1", "kind": "CronJob"}]])
def test_karmada_edits_no_container_of_a_cron_job(cli, select):
    args = [{"containerName": "app", "operator": "add", "value": ["-q"]}]
    (result,) = imported(cli, karmada_override(select=select, argsOverrider=args))
    kinds = {entry["kind"] for entry in result["spec"]["select"]}
    assert ("Deployment" in kinds, "CronJob" in kinds) == (True, False)
    labels = [{"operator": "add", "value": {"a": "1"}}]
    done = run(cli, karmada_override(select=select, argsOverrider=args, labelsOverrider=labels))
    assert (done.status, "Karmada edits containers only in" in done.err) == (3, True)


def test_an_override_without_selectors_ranks_with_one_by_kind(cli):
    assert len(imported(cli, karmada_override("a"), karmada_override("b", select=[]))) == 2


DYNAMIC = {"replicaScheduling": {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}}
GOLD, IRON = ({"labelSelector": {"matchLabels": {"tier": tier}}} for tier in ("gold", "iron"))
LONG_AGO = "2001-01-01T00:00:00Z"


def names(*clusters):
    return {"clusterNames": list(clusters)}


def placed(cli, fleet, original, replicas=6, status=3):
    return where(*fleet, deployment(replicas=replicas, labels=NAMED), *imported(cli, original, status=status))["web"]


def test_overflow_groups_may_be_selectors(cli):
    original = karmada({"clusterAffinities": [IRON | {"overflowAffinities": [GOLD]}], **DYNAMIC})
    assert counts(cli, original, replicas=105) == {"b": 100, "a": 5}
    assert counts(cli, original, replicas=201) == {}


@pytest.mark.parametrize(
    ("division", "status"),
    [(DYNAMIC, 3), ({"replicaScheduling": {}}, 3), ({"spreadConstraints": [{"maxGroups": 1}]}, 0)],
)
def test_a_fallback_group_serves_only_when_the_first_cannot(cli, division, status):
    original = karmada({"clusterAffinities": [names("c"), IRON], **division})
    assert placed(cli, FLEET, original, status=status) == {"c": 6}
    assert placed(cli, [*FLEET[:2], cluster("c", down_since=LONG_AGO)], original, status=status) == {"b": 6}


def test_each_fallback_group_keeps_its_static_weights(cli):
    shares = weights((GOLD, 2), (names("b", "d"), 1))
    original = karmada({"clusterAffinities": [names("d", "e"), names("a", "b", "c")], **shares})
    assert placed(cli, [*FLEET, cluster("d"), cluster("e")], original) == {"d": 6}
    assert placed(cli, FLEET, original) == {"a": 4, "b": 2}


def test_nothing_ships_to_an_idle_fallback_group(cli):
    select = [*DEPLOYMENTS, {"apiVersion": "v1", "kind": "ConfigMap"}]
    original = karmada({"clusterAffinities": [GOLD, IRON], **DYNAMIC}, resourceSelectors=select)
    cli.render([*FLEET, deployment(), config_map(), *imported(cli, original, status=3)])
    assert [name for name in "abc" if "ConfigMap/conf" in cli.rendered(name)] == ["a"]


@pytest.mark.parametrize("division", [DYNAMIC, {"replicaScheduling": {"replicaDivisionPreference": "Aggregated"}}])
def test_short_of_room_karmada_places_nothing(cli, division):
    assert counts(cli, karmada(division), replicas=301) == {}


def test_a_limit_on_regions_does_not_limit_replicas(cli):
    fleet = [*(cluster(name, labels={REGION: name}) for name in "bcd"), cluster("a")]
    constraints = [{"spreadByField": "region", "maxGroups": 2}, {"spreadByField": "cluster", "maxGroups": 4}]
    result = placed(cli, fleet, karmada({"spreadConstraints": constraints, **DYNAMIC}))
    assert (sorted(result.values()), "a" in result) == ([3, 3], False)


def test_karmada_counts_no_zones(cli):
    fleet = [cluster(name, labels={"topology.kubernetes.io/zone": name}) for name in "abc"]
    constraints = [{"spreadByField": "zone", "maxGroups": 1}, {"maxGroups": 3}]
    assert placed(cli, fleet, karmada({"spreadConstraints": constraints})) == {"a": 6, "b": 6, "c": 6}


def test_tolerating_an_outage_for_a_while_is_a_failover(cli):
    tolerated = [
        {"key": f"cluster.karmada.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}
        for key, seconds in (("not-ready", 300), ("unreachable", 90))
    ]
    original = karmada({"clusterTolerations": tolerated}, failover={"cluster": {"purgeMode": "Gracefully"}})
    (result,) = imported(cli, original, status=3)
    assert (result["spec"]["failover"], "targets" in result["spec"]) == ({"after": "90s"}, False)
    assert "spec.failover" not in run(cli, original).err


def test_kubeadmirals_tolerations_never_expire(cli):
    fleet = [cluster("a", taints=[{"key": "k", "effect": "NoExecute"}])]
    original = admiral(tolerations=[{"key": "k", "operator": "Exists", "tolerationSeconds": 5}])
    assert placed(cli, fleet, original, status=0) == {"a": 6}


@pytest.mark.parametrize(
    ("spec", "replicas", "expected", "status"),
    [
        ({"schedulingMode": "Divide", "replicasStrategy": "Binpack"}, 205, {"c": 100, "a": 100, "b": 5}, 0),
        ({"schedulingMode": "Divide", "maxClusters": 2}, 6, {"c": 3, "a": 3}, 3),
        ({"schedulingMode": "Divide"}, 6, {"a": 2, "b": 2, "c": 2}, 0),
        ({"maxClusters": 1}, 6, {"c": 6}, 3),
    ],
)
def test_kubeadmiral_prefers_the_higher_priority_then_the_first_name(cli, spec, replicas, expected, status):
    placement = [{"cluster": "b"}, {"cluster": "a"}, {"cluster": "c", "preferences": {"priority": 5}}]
    assert counts(cli, admiral(placement=placement, **spec), replicas=replicas, status=status) == expected


def test_an_imported_policy_makes_its_namespace(cli):
    cli.render([*FLEET, deployment(namespace="shop"), *imported(cli, karmada(kind="ClusterPropagationPolicy"))])
    assert "Namespace/shop" in cli.rendered("a")


def test_under_divide_kubeadmiral_copies_all_but_deployments(cli):
    placement = [{"cluster": name, "preferences": {"weight": weight}} for name, weight in (("a", 1), ("b", 2))]
    policies = imported(cli, admiral(schedulingMode="Divide", placement=placement))
    workloads = [
        deployment(name, 3, kind=kind, labels=NAMED) for name, kind in (("w", "Deployment"), ("s", "StatefulSet"))
    ]
    assert where(*FLEET, *workloads, *policies) == {"w": {"a": 1, "b": 2}, "s": {"a": 3, "b": 3}}

from builders import (
    HOST,
    ZONE,
    apart,
    booking,
    cluster,
    config_map,
    container,
    day,
    deployment,
    even,
    policy,
    reservation,
    using,
)

from moorage.model.core.objects import dig


def reserved(cli, cluster_name="a"):
    return [body for name, body in sorted(cli.rendered(cluster_name).items()) if name.startswith("Deployment/")]


def test_they_take_the_effective_requests_and_node_constraints_and_nothing_else(cli):
    limits = {"limits": {"nvidia.com/gpu": 1}}
    pod = (
        apart()
        | even(ZONE)
        | {
            "initContainers": [container(3, "init")],
            "containers": [
                container(
                    0,
                    resources=limits,
                    ports=[{"containerPort": 80, "hostPort": 80}],
                    env=[{"name": "A", "value": "hunter2"}],
                )
            ],
            "tolerations": [{"key": "gpu", "operator": "Exists"}],
            "serviceAccountName": "powerful",
        }
    )
    nodes = cluster("a", nodes=2, extra={"nvidia.com/gpu": 2}, labels={ZONE: "x"})
    nodes["spec"]["pauseImage"] = "mirror.example.com/pause:1"
    cli.render([nodes, deployment(replicas=2, pod=pod), reservation(count=1, unit={"workloads": [{"name": "web"}]})])
    (template,) = (body["spec"]["template"] for body in reserved(cli))
    spec, asked = template["spec"], {"cpu": "3", "nvidia.com/gpu": "1"}
    assert [(c["image"], c["resources"]) for c in spec["containers"]] == [
        ("mirror.example.com/pause:1", {"requests": asked, "limits": asked})
    ]
    assert (spec["tolerations"], spec["terminationGracePeriodSeconds"]) == (pod["tolerations"], 0)
    assert [
        term["topologyKey"]
        for term in dig(spec, "/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution")
    ] == [HOST] * 2
    assert spec["topologySpreadConstraints"][0]["topologyKey"] == ZONE
    assert all(key.startswith("moorage.dev/") for key in template["metadata"]["labels"])
    assert not any(word in str(template) for word in ("'app'", "hunter2", "powerful", "hostPort"))
    assert {key: cli.rendered("a")["PriorityClass/moorage-reserved"][key] for key in ("value", "preemptionPolicy")} == {
        "value": -10,
        "preemptionPolicy": "Never",
    }


def test_only_a_booking_tells_autoscalers_to_keep_its_nodes(cli):
    done = cli.render([cluster("a"), booking(2, "b"), reservation(name="h")])
    assert [bool(dig(body, "/spec/template/metadata/annotations")) for body in reserved(cli)] == [True, False]
    assert [w["message"].rpartition(" ")[2] for w in done.json["warnings"] if w["code"] == "NeedsController"] == [
        "default/b"
    ]


def test_units_that_end_at_different_times_are_different_deployments(cli):
    cli.render([cluster("a"), booking(2, "r", day(1), day(1, 10, 13, count=5))])
    assert sorted(body["spec"]["replicas"] for body in reserved(cli)) == [2, 3]


def test_they_go_with_their_window_but_stay_for_a_reservation_that_is_missing(cli):
    objects = [cluster("a"), booking()]
    cli.render(objects)
    assert cli.render(objects).changes == cli.render(objects[:1]).changes == set()
    assert len(reserved(cli)) == 1
    cli.run("render", "-f", "in.json", "--out", "out", "--prune")
    assert reserved(cli) == []
    cli.render(objects)
    cli.run("render", "-f", "in.json", "--out", "out", "--now", "2027-03-01T17:00:00Z")
    assert sorted(name for name in cli.rendered("a") if not name.endswith("/moorage-expiry")) == [
        "Namespace/moorage-reserved",
        "NetworkPolicy/no-traffic",
        "PriorityClass/moorage-reserved",
    ]


def test_a_reserved_workload_ships_its_followers_only_once_it_is_real(cli):
    objects = [cluster("a"), policy(), config_map()]
    cli.render([*objects, deployment(pod=using("conf"), annotations={"moorage.dev/reserved": "true"})])
    assert "ConfigMap/conf" not in cli.rendered("a")
    cli.render([*objects, deployment(pod=using("conf"))])
    assert ("ConfigMap/conf" in cli.rendered("a"), [body["metadata"]["name"] for body in reserved(cli)]) == (
        True,
        ["web"],
    )


def test_images_are_pulled_wherever_a_pod_of_the_unit_may_run(cli):
    small = deployment("small", pod={"tolerations": [{"key": "gpu", "operator": "Exists"}]})
    unit = {"workloads": [{"kind": "Deployment"}]}
    cli.render([cluster("a"), deployment(cpu=4), small, reservation(count=1, unit=unit, prePull=["x/a:1"])])
    pullers = [body for name, body in cli.rendered("a").items() if name.startswith("DaemonSet/")]
    assert sorted(len(dig(body, "/spec/template/spec/tolerations") or ()) for body in pullers) == [0, 1]


def test_they_are_named_after_their_workload_and_name_no_user_on_openshift(cli):
    held = reservation(count=1, prePull=["big"], unit={"workloads": [{"name": "broker"}]}, windows=[day(1)])
    cli.render([cluster("a", labels={"vendor": "OpenShift"}), held, deployment("broker")])
    assert [body["metadata"]["name"][:9] for body in reserved(cli)] == ["r-broker-"]
    assert "runAsUser" not in repr(cli.rendered("a"))

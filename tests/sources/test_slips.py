"""A safety annotation never fails open, and other slips are named with what was likely meant."""

import pytest
from builders import (
    ZONE,
    cluster,
    config_map,
    container,
    deployment,
    hook,
    override,
    plan,
    policy,
    thing,
    warnings,
)

from moorage import InputError

DRY = {"moorage.dev/dry-run": "true"}


def with_template(metadata):
    body = deployment()
    body["spec"]["template"]["metadata"] |= metadata
    return body


def pool(**metadata):
    member = thing("KafkaNodePool", "p", {}, "kafka.strimzi.io/v1", labels={"strimzi.io/cluster": "k"}, **metadata)
    return [thing("Kafka", "k", {}, "kafka.strimzi.io/v1"), member]


@pytest.mark.parametrize(
    ("objects", "told"),
    [
        ([with_template({"annotations": DRY})], 'Put "moorage.dev/dry-run" in the annotations at the top'),
        ([with_template({"annotations": {"moorage.dev/dryrun": "true"}})], "moorage.dev/dry-run"),
        ([with_template({"labels": {"moorage.dev/hold": "true"}})], 'Put "moorage.dev/hold"'),
        ([deployment(labels={"moorage.io/dry-run": "true"})], "this is not a label"),
        ([deployment(spec={"annotations": DRY})], "it has no effect here"),
        ([thing("X", "x", {"pod": {"metadata": {"annotations": DRY}}}, "x.io/v1")], "it has no effect here"),
        *(
            ([deployment(annotations={key: "true"})], 'Write "moorage.dev/dry-run"')
            for key in ("moorage.io/dry-run", "moorage/dry-run", "Moorage.dev/DryRun", "kubeadmiral.io/dry-run")
        ),
        ([thing("X", "x", {}, "x.io/v1", annotations={"moorage.dev/reserved": "true"})], "WorkloadKind"),
        ([config_map(annotations={"moorage.dev/reserved": "true"})], "nothing to reserve"),
        ([hook(annotations={"moorage.dev/reserved": "true"})], "a hook holds no room"),
        (pool(annotations=DRY), "this is placed with Kafka default/k"),
        ([thing("PlacementPolicy", "q", policy()["spec"], annotations=DRY)], "no effect on a PlacementPolicy"),
        ([override({"annotations": DRY})], "an override cannot set moorage.dev/dry-run"),
        ([policy(name="q") | {"apiVersion": "v1alpha1"}], 'Did you mean "moorage.dev/v1alpha1"'),
        ([hook(events="Presync")], 'Did you mean "PreSync"'),
    ],
)
def test_it_is_an_error(objects, told):
    with pytest.raises(InputError) as raised:
        plan(cluster("a"), policy(), *objects)
    assert told in str(raised.value)


def test_labels_of_moorages_and_the_sandboxes_annotations_are_no_slips():
    body = with_template({"annotations": {"sandbox.moorage.dev/run-for": "2s"}})
    body["spec"]["template"]["spec"]["nodeSelector"] = {"moorage.dev/node-group": "general"}
    assert plan(cluster("a"), policy(), body).warnings == ()


def memory(value):
    return deployment(pod={"containers": [container(0, resources={"requests": {"memory": value}})]})


@pytest.mark.parametrize(
    ("objects", "code", "meant"),
    [
        ([policy(), memory("2048m")], "SuspiciousQuantity", '"2048Mi"'),
        ([policy(), memory(512)], "SuspiciousQuantity", '"512Mi"'),
        ([policy(select=[{"kind": "deployment"}]), deployment()], "UnknownSelector", '"Deployment"'),
        ([policy(select=[{"kind": "statefulsets"}]), deployment()], "UnknownSelector", '"StatefulSet"'),
        ([policy(), deployment(), override({}, select=[{"kind": "Deploymnet"}])], "UnknownSelector", '"Deployment"'),
        ([policy(spread=[{"topologyKey": "zone"}]), deployment()], "UnknownSpreadKey", f'"{ZONE}"'),
    ],
)
def test_it_is_a_warning(objects, code, meant):
    (warning,) = warnings(plan(cluster("a", labels={ZONE: "x"}), *objects), code)
    assert warning.endswith(f"did you mean {meant}?")

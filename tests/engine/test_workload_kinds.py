"""What a WorkloadKind finds in an object."""

import pytest
from builders import as_list, cluster, container, deployment, job, override, policy, thing

import moorage
from moorage.model.core.errors import InputError

POOL = {"name": "pool", "replicas": "/spec/pools/*/size", "template": "/spec/pools/*/pod"}


def definition(*components, **fields):
    return thing(
        "WorkloadKind", "k", {"group": "example.com", "kind": "Grid", "components": list(components), **fields}
    )


def grid(**spec):
    return thing("Grid", "g", spec, "example.com/v1")


def pool(size, cpu=1, **fields):
    return {"size": size, "pod": {"spec": {"containers": [container(cpu)]}}, **fields}


def read(*objects):
    (workload,) = moorage.load(as_list([cluster("a"), *objects])).workloads.values()
    return workload


def pods(*objects):
    return {c.name: (c.replicas, dict(c.shape.requests).get("cpu")) for c in read(*objects).components}


def error(*objects):
    with pytest.raises(InputError) as caught:
        moorage.load(as_list([cluster("a"), *objects]))
    return str(caught.value)


@pytest.mark.parametrize(
    ("pools", "names"),
    [
        ([pool(2, name="a"), pool(3, 2, name="b")], ("a", "b")),
        ([pool(3, 2, name="b"), pool(2, name="a")], ("a", "b")),
        ([pool(2, key="a"), pool(3, 2, groupName="b")], ("a", "b")),
        ({"b": pool(3, 2), "a/1": pool(2), "gone": None}, ("a/1", "b")),
        ([pool(2), pool(3, 2)], ("0", "1")),
        ([pool(2, name="a"), pool(3, 2, name="a")], ("0", "1")),
    ],
)
def test_each_entry_is_a_component(pools, names):
    assert pods(definition(POOL), grid(pools=pools)) == {f"pool/{names[0]}": (2, 1000), f"pool/{names[1]}": (3, 2000)}


def test_a_count_is_written_into_its_own_entry():
    (component,) = read(definition(POOL | {"labels": {"p": "{name}-{entry}"}}), grid(pools={"a/1": pool(2)})).components
    assert (component.pointer, component.labels) == ("/spec/pools/a~11/size", {"p": "g-a/1"})


def test_a_count_that_entries_share_is_never_written():
    found = read(definition(POOL | {"replicas": "/spec/size"}), grid(size=4, pools=[pool(1), pool(1)]))
    assert [(c.replicas, c.pointer) for c in found.components] == [(4, None), (4, None)]


def test_lists_nest_and_when_filters_entries():
    rack = "/spec/zones/*/racks/*"
    component = {"name": "n", "replicas": f"{rack}/size", "resources": "/spec/zones/*/needs", "when": f"{rack}/up"}
    racks = {"x": {"size": 2, "up": True}, "y": {"size": 5, "up": False}}
    zones = [{"name": "a", "needs": {"requests": {"cpu": 3}}, "racks": racks}, {"name": "b"}]
    assert pods(definition(component | {"equals": True}), grid(zones=zones)) == {"n/a/x": (2, 3000)}


def test_entries_count_towards_the_limit_of_components():
    assert read(definition(POOL), grid(pools=[pool(1)] * 100)).replicas == 100
    assert "spec.pools: the components pass the limit of 100" in error(definition(POOL), grid(pools=[pool(1)] * 101))


def test_a_fault_names_its_entry():
    assert "spec.pools[1].size: -1 is too small" in error(definition(POOL), grid(pools=[pool(1), pool(-1)]))
    assert "spec.pools: expected a list or a mapping" in error(definition(POOL), grid(pools="all"))


@pytest.mark.parametrize(
    ("profile", "found"), [("small", {"small": (0, 1000)}), ("2", {"large": (3, 2500)}), (None, {"": (0, None)})]
)
def test_sizes_come_from_a_profile(profile, found):
    small = {"name": "small", "equals": "small", "replicas": 0, "resources": {"requests": {"cpu": 1}}}
    large = {"name": "large", "equals": 2, "replicas": "3", "resources": [{"limits": {"cpu": 2}}, "/spec/sidecar"]}
    kind = definition(*(component | {"when": "/spec/profile"} for component in (small, large)))
    assert pods(kind, grid(profile=profile, sidecar={"requests": {"cpu": "500m"}})) == found


@pytest.mark.parametrize(
    ("component", "fields", "told"),
    [
        (POOL | {"times": "/spec/zones/*/n"}, {}, "go over both /spec/zones and /spec/pools"),
        ({"replicas": "/spec/pools[*]/size"}, {}, "is not a step of its own"),
        ({"replicas": "spec.pools[*].size"}, {}, 'Did you mean "/spec/pools/*/size"?'),
        ({"replicas": -1}, {}, "-1 is too small"),
        ({"resources": {"cpu": 1}}, {}, 'unknown field "cpu"'),
        ({"equals": "big"}, {}, "equals needs a field to compare"),
        ({"inherit": "/spec/*"}, {}, "inherit names one part of the owner"),
        ({"labels": {"a": "{entry}"}}, {}, "{entry} needs a *"),
        ({"replicas": 3}, {"divisible": True}, "only a kind with one replica count can be divided"),
        (POOL, {"divisible": True}, "only a kind with one replica count can be divided"),
    ],
)
def test_a_bad_definition(component, fields, told):
    assert told in error(definition({"name": "c"} | component, **fields))


def test_overrides_reach_each_entry_once(cli):
    kind = definition(POOL, {"name": "spare", "template": "/spec/pools/a/pod"})
    edits = override({"images": [{"repository": "-arm", "mode": "Append"}], "env": {"SITE": "a"}})
    cli.render([cluster("a"), policy("Single"), kind, edits, grid(pools={"a": pool(1), "b": pool(2)})])
    found = [entry["pod"]["spec"]["containers"][0] for entry in cli.rendered("a")["Grid/g"]["spec"]["pools"].values()]
    assert [(c["image"].count("-arm"), c["env"]) for c in found] == [(1, [{"name": "SITE", "value": "a"}])] * 2


@pytest.mark.parametrize(("mode", "divisible"), [("Indexed", False), ("NonIndexed", True)])
def test_an_indexed_job_is_never_divided(mode, divisible):
    marked = {"moorage.dev/divisible": "true"}
    once = job(spec={"parallelism": 4, "completions": 8, "completionMode": mode}, annotations=marked)
    nightly = thing("CronJob", "n", {"jobTemplate": {"spec": once["spec"]}}, "batch/v1", annotations=marked)
    assert (read(once).divisible, read(nightly).divisible) == (divisible, divisible)


def with_spec(**spec):
    return deployment() | {"spec": spec}


@pytest.mark.parametrize(
    ("workload", "at", "right"),
    [
        (with_spec(Replicas=3, template=pool(1)["pod"]), "spec.Replicas", "replicas"),
        (with_spec(Template=pool(1)["pod"]), "spec.Template", "template"),
        (deployment(pod={"NodeSelector": {"a": "b"}}), "spec.NodeSelector", "nodeSelector"),
        (deployment(pod={"containers": [{"Resources": {}}]}), "containers[0].Resources", "resources"),
        (deployment(pod={"containers": [{"ports": [{"hostport": 80}]}]}), "ports[0].hostport", "hostPort"),
        (deployment(pod={"affinity": {"NodeAffinity": {}}}), "affinity.NodeAffinity", "nodeAffinity"),
        (deployment(pod={"Volumes": []}), "spec.Volumes", "volumes"),
        (job(spec={"CompletionMode": "Indexed"}), "spec.CompletionMode", "completionMode"),
    ],
)
def test_a_field_in_the_wrong_case(workload, at, right):
    assert f'{at}: unknown field "{at.rpartition(".")[2]}". Did you mean "{right}"?' in error(workload)


def test_the_keys_of_labels_are_no_fields():
    assert pods(deployment(pod={"nodeSelector": {"Resources": "big"}, "Novelty": 1})) == {"": (1, 1000)}

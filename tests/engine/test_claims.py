"""Volumes and devices."""

import pytest
from builders import ZONE, cluster, database, deployment, group, placed, plan, policy, thing, warnings
from observations import DRIVER, claim, claim_spec, node, pods, seen, storage_class

DRA = "resource.k8s.io/v1"
NODES = [node(f"n{n}", labels={ZONE: zone}) for n, zone in enumerate("xxy")]
GPUS = "deviceclass.resource.kubernetes.io/gpu"


def volume(zone, name="pv", **spec):
    terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]
    spec |= {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "fast"}
    spec |= {
        "csi": {"driver": DRIVER, "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": terms}},
    }
    return thing("PersistentVolume", name, spec, "v1")


def attach_limit(name, count):
    return thing("CSINode", name, {"drivers": [{"name": DRIVER, "allocatable": {"count": count}}]}, "storage.k8s.io/v1")


def mounting(name="data"):
    return {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": name}}]}


def scratch(count=1, **spec):
    template = {"volumeClaimTemplate": {"spec": claim_spec(**spec)}}
    return {"volumes": [{"name": f"v{n}", "ephemeral": template} for n in range(count)]}


def fitting(*observed, pod, written=()):
    found = placed(seen("a", *NODES, *observed), policy("Weighted"), deployment(replicas=99, pod=pod), *written)
    return 99 - found.unplaced, found.reason


def one_pod(*observed, pod, zone):
    return placed(seen("a", *NODES, *observed), policy(), deployment(pod=pod | {"nodeSelector": {ZONE: zone}}))


@pytest.mark.parametrize(("zone", "state"), [("x", "Unplaced"), ("y", "Placed")])
def test_a_bound_claim_holds_its_pod_to_the_volumes_zone(zone, state):
    bound = [storage_class(), claim(volumeName="pv"), volume("y", claimRef={"name": "data"})]
    assert one_pod(*bound, pod=mounting(), zone=zone).state == state


def test_a_class_provisions_only_in_its_topologies():
    assert fitting(storage_class("y"), pod=scratch())[0] == 10
    assert fitting(storage_class(), pod=scratch())[0] == 30


def test_a_free_volume_serves_one_pod_outside_its_classs_topologies():
    assert one_pod(storage_class("x"), volume("y"), pod=scratch(), zone="y").state == "Placed"
    assert fitting(storage_class("x"), volume("y"), pod=scratch())[0] == 20


def test_a_written_class_counts_on_a_declared_cluster_and_the_default_one_serves_claims_without_a_name():
    zones = cluster("a", groups=[group(2, 1, zone, labels={ZONE: zone}) for zone in "xy"])
    default = storage_class("y", annotations={"storageclass.kubernetes.io/is-default-class": "true"})
    assert placed(zones, policy("Single"), database()).state == "Placed"
    assert placed(zones, policy("Single"), database(), default).state == "Unplaced"


def test_what_a_cluster_is_seen_to_lack_is_named():
    listed = [storage_class(name="slow"), claim("other"), volume("x", claimRef={"name": "other"})]
    assert "there is no StorageClass fast" in fitting(*listed, pod=scratch())[1]
    assert "there is no claim data" in fitting(*listed, pod=mounting())[1]


def test_claims_that_were_not_listed_are_unchecked_and_never_missing():
    found = plan(seen("a", *NODES), policy(), deployment(pod=mounting()))
    assert found.fits
    assert ["the claim data" in told for told in warnings(found, "Unchecked")] == [True]


@pytest.mark.parametrize(
    ("size", "zone", "state"), [("1Gi", "y", "Placed"), ("1Gi", "x", "Unplaced"), ("2Gi", "y", "Unplaced")]
)
def test_a_class_without_a_provisioner_needs_a_free_volume_that_is_large_enough(size, zone, state):
    local = storage_class(provisioner="kubernetes.io/no-provisioner")
    assert one_pod(local, volume("y"), pod=scratch(size=size), zone=zone).state == state


def test_attach_limits_count_new_volumes_and_those_in_use():
    limits = [storage_class(), *(attach_limit(f"n{n}", 3) for n in range(3))]
    assert fitting(*limits, pod=scratch())[0] == 9
    assert fitting(*limits, pod=scratch(2))[0] == 3
    in_use = [claim(volumeName="pv"), volume("x", claimRef={"name": "data"}), *pods(1, "n0", **mounting())]
    assert fitting(*limits, *in_use, pod=scratch())[0] == 8


def test_a_claim_for_one_pod_serves_no_second():
    only = [storage_class(), claim(mode="ReadWriteOncePod")]
    assert one_pod(*only, pod=mounting(), zone="x").state == "Placed"
    assert one_pod(*only, *pods(1, "n0", **mounting()), pod=mounting(), zone="x").state == "Unplaced"


def devices(on, count):
    pool = {"name": on, "generation": 1, "resourceSliceCount": 1}
    spec = {
        "driver": "gpu.example.com",
        "nodeName": on,
        "pool": pool,
        "devices": [{"name": f"d{n}"} for n in range(count)],
    }
    return thing("ResourceSlice", on, spec, DRA)


def device_class(expression='device.driver == "gpu.example.com"'):
    return thing("DeviceClass", "gpu", {"selectors": [{"cel": {"expression": expression}}]}, DRA)


def template(count=1, **request):
    requests = [{"name": "r", "exactly": {"deviceClassName": "gpu", "count": count, **request}}]
    return thing("ResourceClaimTemplate", "gpus", {"spec": {"devices": {"requests": requests}}}, DRA)


WAITING = thing("ResourceClaim", "waiting", {}, DRA)
ASKING = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpus"}]}


@pytest.mark.parametrize(("count", "fits"), [(1, 5), (2, 2), (4, 1), (5, 0)])
def test_devices_are_counted_by_class_node_by_node(count, fits):
    assert (
        fitting(device_class(), devices("n0", 4), devices("n1", 1), WAITING, pod=ASKING, written=[template(count)])[0]
        == fits
    )


@pytest.mark.parametrize("users", [0, 1, 2])
def test_allocated_devices_are_taken_once_however_many_pods_use_them(users):
    results = [{"request": "r", "driver": "gpu.example.com", "pool": "n0", "device": f"d{n}"} for n in range(3)]
    taken = thing("ResourceClaim", "other", {}, DRA, status={"allocation": {"devices": {"results": results}}})
    running = pods(users, "n0", resourceClaims=[{"name": "gpu", "resourceClaimName": "other"}])
    assert fitting(device_class(), devices("n0", 4), taken, *running, pod=ASKING, written=[template()])[0] == 1


def test_a_declared_cluster_offers_devices_as_a_resource():
    fleet = [cluster("a", 10, 2, extra={GPUS: 2}), cluster("b", 10, 2)]
    assert placed(*fleet, policy(), template(), deployment(replicas=9, pod=ASKING)).targets == {"a": 4}


@pytest.mark.parametrize(
    ("observed", "asked", "unchecked"),
    [
        (device_class(), template(selectors=[{"cel": {"expression": "true"}}]), "beyond a class and a count"),
        (device_class('device.attributes["x"].memory > 3'), template(), "the devices of the class gpu"),
    ],
)
def test_what_takes_cel_to_decide_is_named_as_unchecked(observed, asked, unchecked):
    found = plan(seen("a", *NODES, observed, devices("n0", 4), WAITING), policy(), asked, deployment(pod=ASKING))
    assert found.fits
    assert [unchecked in told for told in warnings(found, "Unchecked")] == [True]

import subprocess
from pathlib import Path

import pytest
from builders import cluster, config_map, decision, deployment, hpa, on, policy, thing, using

from moorage.sources.yaml_reader import read_documents

FLEET = [cluster("a"), cluster("b"), config_map(), deployment(pod=using("conf"))]


def test_kustomize_builds_what_was_rendered_also_after_a_move(cli, programs):
    def built(name):
        done = subprocess.run([programs["kubectl"], "kustomize", f"out/{name}"], capture_output=True, check=True)
        return sorted(body["kind"] for body in read_documents(done.stdout.decode()))

    cli.render([*FLEET, on("a")], "--kustomize")
    assert built("a") == ["ConfigMap", "Deployment"]
    cli.render([*FLEET, on("b")])
    assert (built("a"), built("b")) == ([], ["ConfigMap", "Deployment"])
    assert cli.render([*FLEET, on("b")]).changes == set()


def test_somebody_elses_kustomization_is_never_overwritten(cli):
    cli.render([*FLEET, on("a")])
    Path("out/a/kustomization.yaml").write_text("resources: [mine.yaml]")
    assert [cli.render([*FLEET, on("a")], *flags).status for flags in ([], ["--kustomize"])] == [0, 1]
    assert Path("out/a/kustomization.yaml").read_text() == "resources: [mine.yaml]"


@pytest.mark.parametrize(("before", "is_told"), [(6, True), (1, False)])
def test_a_count_that_a_sync_would_reset_is_told_once(cli, before, is_told):
    objects = [cluster("a"), on("a"), deployment(replicas=before)]
    assert "CountDropped" not in cli.render(objects).codes
    assert ["CountDropped" in cli.render([*objects, hpa()]).codes for _ in range(2)] == [is_told, False]


def test_cluster_profiles_are_an_inventory_and_are_never_shipped():
    def profile(name, is_healthy):
        status = {"conditions": [{"type": "ControlPlaneHealthy", "status": str(is_healthy)}]}
        return thing("ClusterProfile", name, {}, "multicluster.x-k8s.io/v1alpha1", labels={"site": "x"}, status=status)

    labelled = policy(targets={"selector": {"matchLabels": {"site": "x"}}})
    profiles = [profile("a", True), profile("b", False), profile("d", True)]
    decided = decision(*map(cluster, "abc"), *profiles, labelled, deployment(replicas=4))
    assert [usage.target for usage in decided.plan.usage] == ["a", "b", "c", "d"]
    assert (decided.plan.placements[0].targets, decided.inputs.passive) == ({"a": 4}, {})


@pytest.mark.parametrize("kind", ["ClusterProfile", "clusterprofile"])
@pytest.mark.parametrize(
    ("condition", "own", "note"),
    [
        ("ControlPlaneHealthy", {}, "not Ready"),
        ("ControlPlaneHealthy", {"conditions": [{"type": "Audited", "status": "True"}]}, "not Ready"),
        ("ControlPlaneHealthy", {"conditions": [{"type": "Ready", "status": "True"}]}, ""),
        ("Joined", {}, ""),
    ],
)
def test_only_a_clusters_own_ready_condition_hides_an_unhealthy_profile(kind, condition, own, note):
    status = {"conditions": [{"type": condition, "status": "False"}]}
    profile = thing(kind, "a", {}, "multicluster.x-k8s.io/v1alpha1", status=status)
    assert decision(cluster("a") | {"status": own}, profile).plan.usage[0].note == note

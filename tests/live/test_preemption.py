"""Preemption, with the real kube-scheduler as the judge."""

from builders import config_map, deployment, governing, job, of_class, pods_annotated, using
from clusters import eventually

from moorage.model.core.objects import dig

ON_A = {"targets": {"names": ["a"]}}
POLICIES = [governing("low", preemptible=True, **ON_A), governing("high", priority=1, **ON_A)]


def urgent(cpu):
    return pods_annotated(job("urgent", cpu, **of_class("high")), run_for="3s")


def test_an_urgent_job_displaces_replicas_on_one_node_and_they_return(shop, fleet):
    shop.grant("Priorities")
    shop.put(*POLICIES, deployment("batch", 24, 8, **of_class("low")))
    shop.ready("a: 24", "batch")
    first = set(fleet.a.names("Pod"))
    shop.put(urgent(24))
    eventually(lambda: shop.status("urgent", "job").get("state") == "Completed")
    shop.ready("a: 24", "batch")
    assert (len(first - set(fleet.a.names("Pod"))), ("Preempted", "batch") in shop.events()) == (3, True)


def test_an_evicted_job_keeps_its_followers_and_is_started_again(shop, fleet):
    batch = job("batch", spec={"parallelism": 6}, pod=using("conf", cpu=32), **of_class("low"))
    shop.grant("Priorities")
    shop.put(*POLICIES, config_map(), pods_annotated(batch, run_for="never"))
    eventually(lambda: len(fleet.a.ready()) == 6)
    before = [fleet.a.get(*named)["metadata"]["uid"] for named in (("Job", "batch"), ("ConfigMap", "conf"))]
    shop.put(urgent(1))
    eventually(lambda: shop.status("urgent", "job").get("state") == "Completed")
    eventually(lambda: dig(fleet.a.get("Job", "batch"), "/metadata/uid") not in (None, before[0]))
    eventually(lambda: len(fleet.a.ready()) == 6)
    assert fleet.a.get("ConfigMap", "conf")["metadata"]["uid"] == before[1]

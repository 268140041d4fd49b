"""Trials of the planner against the real kube-scheduler. benchmarks/scheduler.py runs many more of them."""

import random

from builders import HOST, ZONE, apart, container, deployment, even, policy, thing
from clusters import eventually

from moorage.model.core.objects import dig

SIZES = [(4, 16), (8, 32), (8, 64), (16, 64)]
KEY = "trial"


def nodes_for(rng, mark):
    """Nodes that only this trial's pods may use."""
    kinds = rng.sample(SIZES, 2)
    for number in range(rng.randint(6, 12)):
        cpu, memory = rng.choice(kinds)
        name, offered = f"{mark}-{number}", {"cpu": str(cpu), "memory": f"{memory}Gi", "pods": "110"}
        status = {"capacity": offered, "allocatable": offered, "conditions": [{"type": "Ready", "status": "True"}]}
        taints = [{"key": KEY, "value": mark, "effect": "NoSchedule"}]
        yield thing(
            "Node",
            name,
            {"taints": taints},
            "v1",
            labels={KEY: mark, HOST: name, ZONE: "xyz"[number % 3]},
            status=status,
        )


def workload(name, replicas, cpu, memory, mark, rule=None):
    requests = {"requests": {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}}
    pod = {
        "containers": [container(0, resources=requests)],
        "nodeSelector": {KEY: mark},
        "tolerations": [{"key": KEY, "value": mark}],
    }
    return deployment(name, replicas, pod=pod | (rule or {}))


def workloads_for(rng, nodes, mark, load):
    """They ask for `load` of whichever of CPU and memory runs out first."""
    cpu_left = load * sum(1000 * int(node["status"]["allocatable"]["cpu"]) for node in nodes)
    memory_left = load * sum(1024 * int(node["status"]["allocatable"]["memory"][:-2]) for node in nodes)
    for number in range(200):
        cpu = rng.choice([250, 500, 500, 1000, 1000, 2000, 3000])
        name, memory = f"w{number}", int(cpu * rng.choice([1, 2, 4, 4, 8]) * 1.024)
        if replicas := int(min(rng.randint(1, 12), cpu_left // cpu, memory_left // memory)):
            cpu_left, memory_left = cpu_left - replicas * cpu, memory_left - replicas * memory
            rule = rng.choice([None] * 6 + [apart(name), even(ZONE, app=name)])
            yield workload(name, replicas, cpu, memory, mark, rule)


def settled(api, wanted):
    """The pods, once each has a node or has been refused one."""

    def decided(pod):
        return "nodeName" in pod["spec"] or dig(pod, "/status/conditions/0/reason") == "Unschedulable"

    return eventually(lambda: len(pods := api.pods()) == wanted and all(map(decided, pods)) and (pods,))[0]


def trial(seed, api, apply, load=0.9):
    """The replicas planned and bound; then how many more the plan says would fit, and how many of 40 do when forced."""
    rng, mark = random.Random(seed), api.namespace
    nodes = list(nodes_for(rng, mark))
    api.create(*nodes)
    eventually(lambda: all(len(node["spec"]["taints"]) == 1 for node in api.list("Node", labels=f"{KEY}={mark}")))
    objects = [policy(), *workloads_for(rng, nodes, mark, load)]
    try:
        planned = sum(
            t["replicas"] for placement in apply("apply", objects)["placements"] for t in placement["targets"]
        )
        bound = sum("nodeName" in pod["spec"] for pod in settled(api, planned))

        extra = workload("extra", 40, 1000, 2048, mark)
        fits = (
            40
            - next(p for p in apply("plan", [*objects, extra])["placements"] if p["workload"]["name"] == "extra")[
                "unplaced"
            ]
        )
        api.create(extra)
        forced = sum(
            "nodeName" in p["spec"] for p in settled(api, planned + 40) if p["metadata"]["labels"]["app"] == "extra"
        )
        return planned, bound, fits, forced
    finally:
        for name in api.names("Deployment"):
            api.delete("Deployment", name)
        for node in nodes:
            api.delete("Node", node["metadata"]["name"])

"""Builders for what a cluster holds, and for the Snapshot that is made of it."""

import json

from builders import NOW, ZONE, container, thing

from moorage.sources.observation import READERS, snapshot_of

DRIVER = "disks.example.com"
CLUSTER_SCOPED = {"Node", "Namespace", "PersistentVolume", "StorageClass", "CSINode", "DeviceClass", "ResourceSlice"}


def node(name, cpu=10, labels=None, spec=None, ready="True"):
    status = {"allocatable": {"cpu": str(cpu), "memory": "1Ti", "pods": "110"}}
    status["conditions"] = [{"type": "Ready", "status": ready}]
    return thing("Node", name, spec or {}, "v1", labels=labels, status=status)


def pods(count, on="n1", cpu=1, owner="ReplicaSet/other-h", phase="Running", since=None, metadata=None, **spec):
    kind, name = owner.split("/")
    status = {"phase": phase, "conditions": [{"reason": "Unschedulable", "lastTransitionTime": since}] * bool(since)}
    found = [
        thing(
            "Pod",
            f"{name}-{on}-{phase}-{i}",
            {"containers": [container(cpu)], "nodeName": on, **spec},
            "v1",
            status=status,
        )
        for i in range(count)
    ]
    for pod in found:
        pod["metadata"] |= {"labels": {"pod-template-hash": "h"}, "ownerReferences": [{"kind": kind, "name": name}]}
        pod["metadata"] |= metadata or {}
    return found


def storage_class(*zones, name="fast", provisioner=DRIVER, **metadata):
    topologies = [{"matchLabelExpressions": [{"key": ZONE, "values": list(zones)}]}] if zones else []
    fields = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": topologies}
    return thing("StorageClass", name, api="storage.k8s.io/v1", **fields, **metadata)


def claim_spec(mode="ReadWriteOnce", size="1Gi", **spec):
    return {"accessModes": [mode], "storageClassName": "fast", "resources": {"requests": {"storage": size}}, **spec}


def claim(name="data", **spec):
    return thing("PersistentVolumeClaim", name, claim_spec(**spec), "v1")


def seen(name, *objects, time=NOW):
    facts, readers = {}, {kind: read for (_, kind), read in READERS.items()}
    for body in objects:
        namespace = "" if body["kind"] in CLUSTER_SCOPED else body["metadata"].get("namespace", "default")
        key = (namespace, body["metadata"]["name"])
        facts.setdefault(body["kind"], {})[key] = readers[body["kind"]](json.dumps(body).encode())
    return snapshot_of(name, facts, int(time.timestamp()))

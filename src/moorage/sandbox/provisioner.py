"""Makes a volume for each claim, where its StorageClass allows one."""

import msgspec

from moorage.kube.client import Client
from moorage.kube.discovery import Resource
from moorage.model.api.targets import ZONE
from moorage.model.core.objects import Json, dig
from moorage.model.pods.storage import NO_PROVISIONER

STORAGE_CLASSES = Resource("storage.k8s.io/v1", "StorageClass", "storageclasses", namespaced=False)
_VOLUMES = Resource("v1", "PersistentVolume", "persistentvolumes", namespaced=False)
_NODES = Resource("v1", "Node", "nodes", namespaced=False)


def selected_node(claim: Json) -> str:
    return str((claim["metadata"].get("annotations") or {}).get("volume.kubernetes.io/selected-node", ""))


async def provision(client: Client, claim: Json) -> None:
    """A class that is not there counts as one without rules."""

    async def read(resource: Resource, name: str) -> Json:
        found: Json = msgspec.json.decode((name and await client.get(resource, "", name)) or b"{}")
        return found

    metadata, spec, node = claim["metadata"], claim["spec"], selected_node(claim)
    storage_class = await read(STORAGE_CLASSES, spec.get("storageClassName", ""))
    driver = storage_class.get("provisioner", "sandbox.moorage.dev/volumes")
    if driver == NO_PROVISIONER or (storage_class.get("volumeBindingMode") == "WaitForFirstConsumer" and not node):
        return
    volume = {key: spec[key] for key in ("accessModes", "storageClassName", "volumeMode") if key in spec} | {
        "capacity": spec["resources"]["requests"],
        "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
        "csi": {"driver": driver.partition("/")[0], "volumeHandle": metadata["uid"]},
    }
    allowed = dig(storage_class, "/allowedTopologies/0/matchLabelExpressions") or ()
    place = {found["key"]: found["values"][0] for found in allowed}
    if node:
        labels = dig(await read(_NODES, node), "/metadata/labels") or {}
        place = {ZONE: labels[ZONE]} if ZONE in labels else {}
    if place:
        term = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]} for key, value in place.items()]}
        volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    await client.create(_VOLUMES, {"metadata": {"name": f"pvc-{metadata['uid']}"}, "spec": volume})
